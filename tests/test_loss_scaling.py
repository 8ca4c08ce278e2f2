"""The loss scale that stays on the device, against DeepSpeed's own."""

from unittest.mock import patch

import torch
from hypothesis import given
from hypothesis import strategies as st

from afrilm.core.flat_optimizer import DeviceLossScaler, LossScaling


@given(st.lists(st.booleans(), max_size=40), st.integers(1, 4), st.integers(1, 3), st.booleans())
def test_it_follows_deepspeeds_dynamic_scaler(overflows, window, hysteresis, refills):
    from deepspeed.runtime.fp16.loss_scaler import DynamicLossScaler

    expected = DynamicLossScaler(64, window, 4, hysteresis, refills, raise_error_at_min_scale=False)
    actual = DeviceLossScaler(64, torch.device("cpu"), LossScaling(window, 4, hysteresis, refills))
    for overflow in overflows:
        with patch("deepspeed.comm.get_rank", return_value=1):
            expected.update_scale(overflow)
        actual.update(torch.tensor(float(overflow)))
        state = [expected.cur_scale, expected.cur_iter, expected.last_overflow_iter, expected.cur_hysteresis]
        assert actual.state.tolist() == state
