"""The libraries' private names that afrilm uses. Setting one that has moved would do nothing, silently."""

import inspect
import re

import pytest
from helpers import ROOT


def test_deepspeeds():
    from deepspeed.comm.torch import build_shm_op
    from deepspeed.runtime.engine import DeepSpeedEngine
    from deepspeed.runtime.fp16.loss_scaler import DynamicLossScaler
    from deepspeed.runtime.zero.partition_parameters import Init
    from deepspeed.runtime.zero.stage_1_and_2 import DeepSpeedZeroOptimizer as Zero
    from deepspeed.utils import groups

    from afrilm.train.deepspeed_internals import SCALER_STATE

    read_in = {
        build_shm_op: ["deepspeed.ops.__compatible_ops__.get("],
        groups: ["return _WORLD_GROUP"],
        Init: ["param.ds_id ="],
        DynamicLossScaler: [f"self.{name}" for name in (*SCALER_STATE, "raise_error_at_min_scale")],
        DynamicLossScaler.update_scale: ["self.scale_window", "self.delayed_shift", "self.consecutive_hysteresis"],
        Zero.step: [
            "self.averaged_gradients[i] = None",
            "self.all_grad_tensors[i] = None",
            "self._release_preflattened_grad_buffers(",
            "self.parallel_partitioned_bit16_groups[i]",
            "all_gather_dp_groups(groups_flat=self.bit16_groups_flat",
        ],
        DeepSpeedEngine.step: ["self.enable_backward_allreduce"],
        DeepSpeedEngine: ["overflow = self.optimizer.overflow", "self.optimizer.step()"],
    }
    for owner, names in read_in.items():
        source = inspect.getsource(owner)
        assert [name for name in names if name not in source] == [], owner


@pytest.mark.parametrize(
    ("pattern", "home"),
    [
        (r"__compatible_ops__|_WORLD_GROUP|deepspeed\.runtime|\bds_id\b|cur_scale", "train/deepspeed_internals.py"),
        (r"torch\.ops\.", "eval/int8.py"),
        (r"torch\._dynamo|torch\.fx\.experimental", "src/afrilm/core/kernels.py"),
    ],
)
def test_each_sits_in_one_file(pattern, home):
    folders = "data_prep", "train", "eval", "src/afrilm/core", "src/afrilm/app"
    files = [path for folder in folders for path in (ROOT / folder).rglob("*.py")]
    assert [path for path in files if re.search(pattern, path.read_text())] == [ROOT / home]
