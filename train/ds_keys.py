"""The keys of a DeepSpeed file that have an effect. DeepSpeed validates its own sections, but not the top level."""

import difflib
from collections.abc import Mapping
from typing import Any

from afrilm.core.errors import UserError

# Those that DeepSpeedConfig reads. A test compares this list with the installed release.
TOP_LEVEL_KEYS = """
    activation_checkpointing aio amp autotuning bf16 bfloat16 checkpoint comet comms_logger communication_data_type
    compile compression_training csv_monitor curriculum_learning data_efficiency data_types dataloader_drop_last
    datastates_ckpt deterministic_mode disable_allgather disable_python_gc dump_state eigenvalue elasticity
    expert_parallel flops_profiler fp16 gradient_accumulation_steps gradient_allreduce_op gradient_clipping
    gradient_predivide_factor graph_harvesting hifloat8 hybrid_engine log_level low_precision
    managed_gradient_accumulation memory_breakdown nebula optimizer pipeline prescale_gradients progressive_layer_drop
    quantization quantize_training scheduler seq_parallel_communication_data_type sequence_parallel_size
    sparse_attention sparse_gradients steps_per_print tensor_parallel tensorboard timers torch_autocast train_batch_size
    train_micro_batch_size_per_gpu use_data_before_expert_parallelism vocabulary_size wall_clock_breakdown wandb
    weight_quantization zero_allow_untested_optimizer zero_force_ds_cpu_optimizer zero_optimization
"""
# afrilm reads `optimizer` and `scheduler` itself. `torch_adam` and `fused` describe the optimizer that it always uses.
_KEYS_BY_SECTION = {
    "": TOP_LEVEL_KEYS.split(),
    "optimizer": ["type", "params"],
    "optimizer.params": ["lr", "betas", "eps", "weight_decay", "adam_w_mode", "torch_adam", "fused"],
    "scheduler": ["type", "params"],
    "scheduler.params": ["warmup_min_lr", "warmup_max_lr", "warmup_num_steps", "warmup_type", "total_num_steps"],
    "data_types": ["grad_accum_dtype", "param_dtype", "buffer_dtype", "keep_in_fp32_modules"],
}


def _suggest_fix(key: str, section: str) -> str:
    from afrilm.train.deepspeed_internals import list_section_keys

    sections = _KEYS_BY_SECTION | list_section_keys()
    if (parent := next((name for name, keys in sections.items() if key in keys), None)) is not None:
        return f"{key} belongs inside {parent}" if parent else f"{key} belongs at the top level"
    close = difflib.get_close_matches(key, sections[section], 1)
    return f"did you mean {close[0]}?" if close else "remove it"


def validate_keys(file_name: str, config: Mapping[str, Any], section: str = "") -> None:
    """Raise UserError for a key that would be ignored. One that starts with `_` or `#` is a comment."""
    for key, value in config.items():
        path = f"{section}.{key}".removeprefix(".")
        if key not in _KEYS_BY_SECTION[section] and not key.startswith(("_", "#")):
            raise UserError(f"{file_name}: {path} would be ignored; {_suggest_fix(key, section)}")
        if path and path in _KEYS_BY_SECTION and isinstance(value, dict):
            validate_keys(file_name, value, path)
