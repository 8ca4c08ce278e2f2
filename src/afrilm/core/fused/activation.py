"""The exact GELU, optionally gated and followed by dropout, with the preceding bias's gradient."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from afrilm.core.fused.dropout import compute_dropout_factors
from afrilm.core.fused.launch import launch_kernel
from afrilm.core.fused.reduction import sum_rows

_TILE = {"ROWS": 8, "COLUMNS": 256, "num_warps": 4}
_BACKWARD_ROWS = 64  # For each program, where it also writes one row of partial sums for the bias.


@triton.jit
def _evaluate_normal(values: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Return the standard normal CDF and PDF, from one exponential (Abramowitz and Stegun 26.2.17; error < 1e-7)."""
    density = tl.exp2(values * values * -0.7213475204444817) * 0.3989422804014327
    t = 1 / (1 + 0.2316419 * tl.abs(values))
    tail = density * t * (0.319381530 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))))
    return tl.where(values > 0, 1 - tail, tail), density


@triton.jit(do_not_specialize=["row_count"])
def _forward_kernel(
    inputs: tl.tensor,
    output: tl.tensor,
    seed: tl.tensor,
    row_count: tl.tensor,
    rate: tl.tensor,
    WIDTH: tl.constexpr,
    INPUT_WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    rows = (tl.program_id(0) * ROWS + tl.arange(0, ROWS)).to(tl.int64)[:, None]
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    offsets, mask = rows * INPUT_WIDTH + columns, (rows < row_count) & (columns < WIDTH)
    values = tl.load(inputs + offsets, mask, 0.0).to(tl.float32)
    probability, _ = _evaluate_normal(values)
    result = values * probability
    if INPUT_WIDTH > WIDTH:
        result *= tl.load(inputs + offsets + WIDTH, mask, 0.0)
    if rate > 0:
        result *= compute_dropout_factors(seed, rows, columns, rate)
    tl.store(output + rows * WIDTH + columns, result, mask)


@triton.jit(do_not_specialize=["row_count"])
def _backward_kernel(
    inputs: tl.tensor,
    output_gradient: tl.tensor,
    input_gradient: tl.tensor,
    partial_sums: tl.tensor,
    seed: tl.tensor,
    row_count: tl.tensor,
    rate: tl.tensor,
    WIDTH: tl.constexpr,
    INPUT_WIDTH: tl.constexpr,
    CHUNK: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    total = tl.zeros([ROWS, COLUMNS], tl.float32)
    for first_row in range(0, CHUNK, ROWS):
        rows = (tl.program_id(0) * CHUNK + first_row + tl.arange(0, ROWS)).to(tl.int64)[:, None]
        offsets, mask = rows * INPUT_WIDTH + columns, (rows < row_count) & (columns < WIDTH)
        values = tl.load(inputs + offsets, mask, 0.0).to(tl.float32)
        gradient = tl.load(output_gradient + rows * WIDTH + columns, mask, 0.0).to(tl.float32)
        if rate > 0:
            gradient *= compute_dropout_factors(seed, rows, columns, rate)
        probability, density = _evaluate_normal(values)
        if INPUT_WIDTH > WIDTH:
            gate = tl.load(inputs + offsets + WIDTH, mask, 0.0)
            tl.store(input_gradient + offsets + WIDTH, gradient * values * probability, mask)
            gradient *= gate
        gradient *= probability + values * density
        tl.store(input_gradient + offsets, gradient, mask)
        total += gradient
    if partial_sums is not None:
        tl.store(partial_sums + tl.program_id(0) * WIDTH + columns, tl.sum(total, 0, keep_dims=True), columns < WIDTH)


class Gelu(torch.autograd.Function):
    """With `is_gated`, the second half of each row multiplies the first half's GELU, and `bias` must be None.

    `bias` was already added to `inputs`. It is an input only to receive its gradient.
    """

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, bias: Tensor | None, is_gated: bool, seed: Tensor, rate: float) -> Tensor:
        row_count, input_width = inputs.shape
        width = input_width // 2 if is_gated else input_width
        output = inputs.new_empty(row_count, width)
        grid = triton.cdiv(row_count, _TILE["ROWS"]), triton.cdiv(width, _TILE["COLUMNS"])
        launch_kernel(_forward_kernel, grid, inputs, output, seed, row_count, rate, width, input_width, **_TILE)
        ctx.save_for_backward(inputs, seed)
        ctx.rate = rate
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, seed = ctx.saved_tensors
        (row_count, width), has_bias = gradient.shape, ctx.needs_input_grad[1]
        chunk = _BACKWARD_ROWS if has_bias else _TILE["ROWS"]
        grid = triton.cdiv(row_count, chunk), triton.cdiv(width, _TILE["COLUMNS"])
        result = torch.empty_like(inputs)
        sums = inputs.new_empty(grid[0], width, dtype=torch.float32) if has_bias else None
        launch_kernel(
            _backward_kernel,
            grid,
            inputs,
            gradient.contiguous(),
            result,
            sums,
            seed,
            row_count,
            ctx.rate,
            width,
            len(result.T),
            chunk,
            **_TILE,
        )
        return result, None if sums is None else sum_rows(sums, inputs.dtype), None, None, None
