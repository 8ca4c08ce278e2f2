"""Every name of DeepSpeed's that afrilm uses and that is not in its documentation. A test fails when one moves."""

import gc
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import deepspeed
import torch
import torch.distributed as dist
from deepspeed.runtime.config import DeepSpeedConfig, DeepSpeedConfigError
from deepspeed.runtime.precision_config import DeepSpeedFP16Config
from deepspeed.runtime.utils import all_gather_dp_groups
from deepspeed.runtime.zero.config import DeepSpeedZeroConfig
from deepspeed.utils import groups
from torch import Tensor

from afrilm.core.errors import UserError
from afrilm.core.flat_optimizer import DeviceLossScaler, LossScaling

SCALER_STATE = "cur_scale", "cur_iter", "last_overflow_iter", "cur_hysteresis"


def join_process_group() -> None:
    # Or it probes each of its extensions, with a warning for each, and on a CPU builds one that needs a compiler.
    deepspeed.ops.__compatible_ops__ = {}
    deepspeed.init_distributed(dist.get_backend(), dist_init_required=False)
    # Or it makes a copy of the group that waits half an hour for a dead rank, whatever --timeout says.
    groups._WORLD_GROUP = dist.group.WORLD


def release_process_group() -> None:
    groups._WORLD_GROUP = None
    gc.collect()  # Engines hold it too, and are in reference cycles.


def release_parameters(parameters: Iterable[Tensor]) -> None:
    """ZeRO hangs its state and the process group on each parameter, in cycles that the collector cannot break."""
    for parameter in parameters:
        vars(parameter).clear()


def check_config(config: dict[str, Any]) -> None:
    try:
        DeepSpeedConfig(config)
    except (AssertionError, DeepSpeedConfigError, TypeError, ValueError) as error:
        raise UserError(f"DeepSpeed refuses its configuration: {' '.join(str(error).split())[:300]}") from None


def list_section_keys() -> dict[str, list[str]]:
    """Return the keys, with their aliases, of the sections that a misplaced key most often belongs in."""
    models = {"zero_optimization": DeepSpeedZeroConfig, "fp16": DeepSpeedFP16Config}
    return {
        name: [*model.model_fields, *(field.alias for field in model.model_fields.values() if field.alias)]
        for name, model in models.items()
    }


def skip_all_reduce(engine: Any) -> None:
    """Over one rank, it would copy every gradient twice."""
    engine.enable_backward_allreduce = False


def is_partitioned(parameter: Tensor) -> bool:
    """As under ZeRO-3."""
    return hasattr(parameter, "ds_id")


def get_weight_partitions(zero_optimizer: Any) -> list[Tensor]:
    """Return this rank's partition of each group's weights, in the dtype that the model computes in."""
    return [partitions[dist.get_rank()] for partitions in zero_optimizer.parallel_partitioned_bit16_groups]


def replace_step(zero_optimizer: Any, update: Callable[[list[Tensor]], None]) -> None:
    """ZeRO-1 or 2 still reduces the gradients and gathers the weights. Between those, `update` gets this rank's."""

    def step() -> None:
        gradients = []
        for index in range(len(zero_optimizer.param_groups)):
            parts = [each.flatten() for each in zero_optimizer.averaged_gradients[index]]  # With ZeRO's own padding.
            gradients.append(parts[0] if len(parts) == 1 else torch.cat(parts))
            zero_optimizer.averaged_gradients[index] = zero_optimizer.all_grad_tensors[index] = None
        update(gradients)
        zero_optimizer._release_preflattened_grad_buffers()
        all_gather_dp_groups(
            zero_optimizer.bit16_groups_flat,
            zero_optimizer.parallel_partitioned_bit16_groups,
            zero_optimizer.real_dp_process_group,
            zero_optimizer.nccl_start_alignment_factor,
            zero_optimizer.allgather_bucket_size,
        )

    zero_optimizer.step = step


class LossScaler:
    """fp16's loss scale."""

    def __init__(self, zero_optimizer: Any) -> None:
        self._scaler = zero_optimizer.loss_scaler
        self._scaler.raise_error_at_min_scale = False  # The trainer counts skipped steps, and explains.
        self._names = [name for name in SCALER_STATE if hasattr(self._scaler, name)]  # Only the first, if it is static.
        self._device_state: Tensor | None = None

    def move_to_device(self, device: torch.device) -> DeviceLossScaler:
        """From then on the returned scaler holds the state, and DeepSpeed's own is not updated."""
        scaler, settings = self._scaler, None
        if scaler.dynamic:
            settings = LossScaling(
                scaler.scale_window, scaler.min_scale, scaler.delayed_shift, scaler.consecutive_hysteresis
            )
        on_device, state = DeviceLossScaler(scaler.cur_scale, device, settings), self.state_dict()
        self._device_state = on_device.state
        self.load_state_dict(state)
        return on_device

    @property
    def scale(self) -> float:
        return self.state_dict()[SCALER_STATE[0]]

    def state_dict(self) -> dict[str, float]:
        if self._device_state is None:
            return {name: getattr(self._scaler, name) for name in self._names}
        return dict(zip(self._names, self._device_state.tolist(), strict=False))

    def load_state_dict(self, state: Mapping[str, float]) -> None:
        """Does nothing if the run was, or now is, in another precision or at a static scale."""
        if not set(state) == set(self._names) == set(SCALER_STATE):
            return
        vars(self._scaler).update(state)
        if self._device_state is not None:
            self._device_state.copy_(torch.tensor([state[name] for name in SCALER_STATE], dtype=torch.float64))
