"""The configuration that DeepSpeed is given: the user's file, with what afrilm needs."""

import copy
from typing import Any

from afrilm.core import hardware
from afrilm.train.config import TrainConfig
from afrilm.train.distributed import Distributed
from afrilm.train.ds_config import BATCH_KEYS, DeepSpeedFile

_BUCKET = 2**24  # Elements. DeepSpeed's default buffer is 2 GB, several times these models.


def zero_stage(file: DeepSpeedFile) -> int:
    return file.config.get("zero_optimization", {}).get("stage", 1)


def engine_config(
    file: DeepSpeedFile, config: TrainConfig, precision: str, distributed: Distributed, flat_parameters: bool
) -> dict[str, Any]:
    """afrilm supplies the optimizer and the schedule, and says where each step ends."""
    ours = "optimizer", "scheduler", *BATCH_KEYS
    ds_config = {key: copy.deepcopy(value) for key, value in file.config.items() if key not in ours}
    zero = ds_config.setdefault("zero_optimization", {})
    zero["stage"] = zero_stage(file)
    zero.setdefault("reduce_bucket_size", _BUCKET)
    if zero["stage"] != 2 or flat_parameters:
        zero["overlap_comm"] = False  # Only stage 2 allows it when the caller ends the steps.
    if "offload_optimizer" in zero:
        zero["offload_optimizer"].setdefault("pin_memory", distributed.device.type == "cuda")
    for kind in "fp16", "bf16":
        ds_config.setdefault(kind, {})["enabled"] = precision == kind
    ds_config["bf16"].setdefault("immediate_grad_update", True)  # No 16-bit gradients are kept beside the fp32 ones.
    ds_config.setdefault("data_types", {}).setdefault("grad_accum_dtype", "fp32")
    if flat_parameters and "offload_optimizer" not in zero:
        ds_config["data_types"]["grad_accum_dtype"] = precision  # It gets one gradient a step, summed in fp32.
        if distributed.size == 1:
            ds_config["communication_data_type"] = precision
    ds_config.setdefault("communication_data_type", "fp32")
    ds_config.setdefault("log_level", "ERROR")
    ds_config.setdefault("timers", {"throughput": {"enabled": False}})  # It waits for the device at each pass.
    is_alone = distributed.size == 1 and not hardware.is_gpu(distributed.device)
    if is_alone and precision == "fp32" and zero["stage"] == 1 and "offload_optimizer" not in zero:
        # With nothing to partition and no master weights to keep, ZeRO would only copy the gradients and weights.
        ds_config["zero_optimization"] = zero = {"stage": 0}
    return ds_config | {
        "train_micro_batch_size_per_gpu": 1,
        "managed_gradient_accumulation": False,
        "gradient_clipping": config.clip if zero["stage"] else 0,  # Without ZeRO, the optimizer clips.
        "zero_force_ds_cpu_optimizer": False,
        "zero_allow_untested_optimizer": True,
    }
