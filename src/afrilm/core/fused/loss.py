"""Summed cross-entropy, with no fp32 copy of the logits: the backward pass overwrites them with their gradient."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from afrilm.core.fused.launch import launch_kernel
from afrilm.core.fused.reduction import sum_rows

_FORWARD_COLUMNS = 4096
_BACKWARD_TILE = {"CHUNK": 128, "ROWS": 8, "COLUMNS": 512, "num_warps": 4}


@triton.jit(do_not_specialize_on_alignment=["targets"])
def _forward_kernel(
    logits: tl.tensor,
    targets: tl.tensor,
    log_sums: tl.tensor,
    losses: tl.tensor,
    CLASSES: tl.constexpr,
    WIDTH: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    logits += row * WIDTH
    maximum, total = tl.full([1], -1e30, tl.float32), tl.zeros([COLUMNS], tl.float32)
    for first_column in range(0, WIDTH, COLUMNS):
        columns = first_column + tl.arange(0, COLUMNS)
        values = tl.where(columns < CLASSES, tl.load(logits + columns, columns < WIDTH, 0.0).to(tl.float32), -1e30)
        new_maximum = tl.maximum(maximum, tl.max(values, 0))
        total = total * tl.exp(maximum - new_maximum) + tl.exp(values - new_maximum)
        maximum = new_maximum
    log_sum, target = tl.max(maximum, 0) + tl.log(tl.sum(total, 0)), tl.load(targets + row)
    tl.store(log_sums + row, log_sum)
    tl.store(losses + row, tl.where(target >= 0, log_sum - tl.load(logits + tl.maximum(target, 0)), 0.0))


@triton.jit(do_not_specialize=["row_count"], do_not_specialize_on_alignment=["targets", "scale"])
def _backward_kernel(
    logits: tl.tensor,
    targets: tl.tensor,
    log_sums: tl.tensor,
    scale: tl.tensor,
    partial_sums: tl.tensor,
    row_count: tl.tensor,
    CLASSES: tl.constexpr,
    WIDTH: tl.constexpr,
    CHUNK: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    columns, chunk = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)[None, :], tl.program_id(1).to(tl.int64)
    total, factor = tl.zeros([ROWS, COLUMNS], tl.float32), tl.load(scale)
    for first_row in range(0, CHUNK, ROWS):
        rows = chunk * CHUNK + first_row + tl.arange(0, ROWS)[:, None]
        pointers, mask = logits + rows * WIDTH + columns, (rows < row_count) & (columns < WIDTH)
        target = tl.load(targets + rows, rows < row_count, -1).to(tl.int32)
        shifted = tl.load(pointers, mask, 0.0) - tl.load(log_sums + rows, rows < row_count, 0.0)
        gradient = (tl.exp(tl.minimum(shifted, 0.0)) - tl.where(columns == target, 1.0, 0.0)) * factor
        gradient = tl.where((target >= 0) & (columns < CLASSES), gradient, 0.0)
        tl.store(pointers, gradient, mask)
        total += gradient
    tl.store(partial_sums + chunk * WIDTH + columns, tl.sum(total, 0, keep_dims=True), columns < WIDTH)


class CrossEntropy(torch.autograd.Function):
    """Rows with a negative target, and columns from `class_count` on, are ignored.

    `bias` was already added to `logits`. It is an input only to receive its gradient.
    """

    @staticmethod
    def forward(ctx: Any, logits: Tensor, bias: Tensor | None, targets: Tensor, class_count: int) -> Tensor:
        row_count, width = logits.shape
        log_sums, losses = (logits.new_empty(row_count, dtype=torch.float32) for _ in range(2))
        launch_kernel(
            _forward_kernel, (row_count,), logits, targets, log_sums, losses, class_count, width, _FORWARD_COLUMNS
        )
        ctx.save_for_backward(logits, targets, log_sums)
        ctx.class_count = class_count
        return losses.sum()

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        logits, targets, log_sums = ctx.saved_tensors
        row_count, width = logits.shape
        grid = triton.cdiv(width, _BACKWARD_TILE["COLUMNS"]), triton.cdiv(row_count, _BACKWARD_TILE["CHUNK"])
        sums = logits.new_empty(grid[1], width, dtype=torch.float32)
        launch_kernel(
            _backward_kernel,
            grid,
            logits,
            targets,
            log_sums,
            scale,
            sums,
            row_count,
            ctx.class_count,
            width,
            **_BACKWARD_TILE,
        )
        bias_gradient = sum_rows(sums, logits.dtype)[: ctx.class_count] if ctx.needs_input_grad[1] else None
        return logits.detach(), bias_gradient, None, None
