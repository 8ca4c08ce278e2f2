"""Unscaling, clipping, AdamW and the 16-bit copy of the weights, in one pass over memory."""

import math

import triton
import triton.language as tl
from torch import Tensor

from afrilm.core.flat_optimizer import AdamWGroup
from afrilm.core.fused.launch import launch_kernel

_BLOCK = 2048


@triton.jit(do_not_specialize_on_alignment=["step", "learning_rate", "divisor", "overflow"])
def _update_kernel(
    master: tl.tensor,
    weights: tl.tensor,
    gradient: tl.tensor,
    first_moment: tl.tensor,
    second_moment: tl.tensor,
    step: tl.tensor,
    learning_rate: tl.tensor,
    divisor: tl.tensor,
    overflow: tl.tensor,
    element_count: tl.tensor,
    first_decay: tl.tensor,
    second_decay: tl.tensor,
    log_beta1: tl.tensor,
    log_beta2: tl.tensor,
    epsilon: tl.tensor,
    weight_decay: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    if tl.load(overflow) == 0:
        offsets = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
        mask = offsets < element_count
        unscaled = tl.load(gradient + offsets, mask, 0.0).to(tl.float32) / tl.load(divisor)
        first, second = tl.load(first_moment + offsets, mask, 0.0), tl.load(second_moment + offsets, mask, 0.0)
        values, rate, count = tl.load(master + offsets, mask, 0.0), tl.load(learning_rate), tl.load(step)
        first += first_decay * (unscaled - first)
        second += second_decay * (unscaled * unscaled - second)
        denominator = tl.sqrt(second / _compute_bias_correction(count * log_beta2)) + epsilon
        values -= rate * (weight_decay * values + first / _compute_bias_correction(count * log_beta1) / denominator)
        tl.store(first_moment + offsets, first, mask)
        tl.store(second_moment + offsets, second, mask)
        tl.store(master + offsets, values, mask)
        if weights is not None:
            tl.store(weights + offsets, values, mask)


@triton.jit
def _compute_bias_correction(exponent: tl.tensor) -> tl.tensor:
    """Return 1 - exp(exponent), by its series near 0, where the subtraction would cancel."""
    series = -exponent * (1 + exponent / 2 * (1 + exponent / 3 * (1 + exponent / 4)))
    return tl.where(exponent > -0.05, series, 1 - tl.exp(exponent))


def apply_adamw(group: AdamWGroup, divisor: Tensor, overflow: Tensor) -> None:
    group.step.add_(1 - overflow)
    launch_kernel(
        _update_kernel,
        (triton.cdiv(len(group.master), _BLOCK),),
        group.master,
        None if group.weights is group.master else group.weights,
        group.gradient,
        group.first_moment,
        group.second_moment,
        group.step,
        group.learning_rate,
        divisor,
        overflow,
        len(group.master),
        *(1.0 - beta for beta in group.betas),
        *(math.log(max(beta, 1e-30)) for beta in group.betas),
        float(group.epsilon),
        float(group.weight_decay),
        _BLOCK,
        num_warps=8,
    )
