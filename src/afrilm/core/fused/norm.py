"""`layer_norm(residual + dropout(branch))`, with one pass over memory in each direction."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from afrilm.core.fused.dropout import compute_dropout_factors
from afrilm.core.fused.launch import launch_kernel
from afrilm.core.fused.reduction import sum_rows

_TILE_ELEMENTS = 2048
_MAX_BACKWARD_PROGRAMS = 528  # Four for each multiprocessor of an H100. Each writes one row of partial sums.


@triton.jit(do_not_specialize=["row_count"])
def _forward_kernel(
    branch: tl.tensor,
    residual: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    total: tl.tensor,
    output: tl.tensor,
    moments: tl.tensor,
    seed: tl.tensor,
    row_count: tl.tensor,
    rate: tl.tensor,
    epsilon: tl.tensor,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    rows = (tl.program_id(0) * ROWS + tl.arange(0, ROWS)).to(tl.int64)[:, None]
    columns = tl.arange(0, COLUMNS)[None, :]
    offsets, mask = rows * WIDTH + columns, (rows < row_count) & (columns < WIDTH)
    values = tl.load(branch + offsets, mask, 0.0).to(tl.float32)
    if residual is not None:
        skipped = tl.load(residual + offsets, mask, 0.0)
        if rate > 0:
            values *= compute_dropout_factors(seed, rows, columns, rate)
        rounded = (values + skipped).to(total.dtype.element_ty)
        tl.store(total + offsets, rounded, mask)
        values = rounded.to(tl.float32)
    mean = tl.sum(values, 1, keep_dims=True) / WIDTH
    centred = tl.where(mask, values - mean, 0.0)
    inverse_deviation = tl.rsqrt(tl.sum(centred * centred, 1, keep_dims=True) / WIDTH + epsilon)
    result = centred * inverse_deviation * tl.load(weight + columns, columns < WIDTH, 0.0)
    if bias is not None:
        result += tl.load(bias + columns, columns < WIDTH, 0.0)
    tl.store(output + offsets, result, mask)
    tl.store(moments + 2 * rows, mean, rows < row_count)
    tl.store(moments + 2 * rows + 1, inverse_deviation, rows < row_count)


@triton.jit(do_not_specialize=["row_count"])
def _backward_kernel(
    output_gradient: tl.tensor,
    total_gradient: tl.tensor,
    total: tl.tensor,
    weight: tl.tensor,
    moments: tl.tensor,
    input_gradient: tl.tensor,
    branch_gradient: tl.tensor,
    partial_sums: tl.tensor,
    seed: tl.tensor,
    row_count: tl.tensor,
    rate: tl.tensor,
    HAS_BIASES: tl.constexpr,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Write the input gradients, and this program's share of those of the weight, the bias and the branch's bias."""
    columns = tl.arange(0, COLUMNS)[None, :]
    scale = tl.load(weight + columns, columns < WIDTH, 0.0).to(tl.float32)
    weight_sum = tl.zeros([ROWS, COLUMNS], tl.float32)
    bias_sum = tl.zeros([ROWS, COLUMNS], tl.float32)
    branch_sum = tl.zeros([ROWS, COLUMNS], tl.float32)
    for first_row in range(tl.program_id(0) * ROWS, row_count, tl.num_programs(0) * ROWS):
        rows = (first_row + tl.arange(0, ROWS)).to(tl.int64)[:, None]
        offsets, mask = rows * WIDTH + columns, (rows < row_count) & (columns < WIDTH)
        incoming = tl.load(output_gradient + offsets, mask, 0.0).to(tl.float32)
        inverse_deviation = tl.load(moments + 2 * rows + 1, rows < row_count, 0.0)
        normal = tl.load(total + offsets, mask, 0.0) - tl.load(moments + 2 * rows, rows < row_count, 0.0)
        normal *= inverse_deviation
        scaled = incoming * scale
        correction = tl.sum(scaled, 1, keep_dims=True) + normal * tl.sum(scaled * normal, 1, keep_dims=True)
        gradient = (scaled - correction / WIDTH) * inverse_deviation
        if total_gradient is not None:
            gradient += tl.load(total_gradient + offsets, mask, 0.0)
        tl.store(input_gradient + offsets, gradient, mask)
        if rate > 0:
            gradient *= compute_dropout_factors(seed, rows, columns, rate)
            tl.store(branch_gradient + offsets, gradient, mask)
        weight_sum += incoming * normal
        if HAS_BIASES:
            bias_sum += incoming
            branch_sum += gradient
    partial_sums += tl.program_id(0) * (3 if HAS_BIASES else 1) * WIDTH + columns
    tl.store(partial_sums, tl.sum(weight_sum, 0, keep_dims=True), columns < WIDTH)
    if HAS_BIASES:
        tl.store(partial_sums + WIDTH, tl.sum(bias_sum, 0, keep_dims=True), columns < WIDTH)
        tl.store(partial_sums + 2 * WIDTH, tl.sum(branch_sum, 0, keep_dims=True), columns < WIDTH)


def _choose_tile(width: int) -> dict[str, int]:
    columns = triton.next_power_of_2(width)
    rows = max(1, _TILE_ELEMENTS // columns)
    return {"WIDTH": width, "ROWS": rows, "COLUMNS": columns, "num_warps": min(16, max(1, rows * columns // 512))}


class AddAndNormalize(torch.autograd.Function):
    """Returns the sum (None without `residual`) and its layer norm.

    `branch_bias` was already added to `branch`. It is an input only to receive its gradient.
    """

    @staticmethod
    def forward(
        ctx: Any,
        branch: Tensor,
        branch_bias: Tensor | None,
        residual: Tensor | None,
        weight: Tensor,
        bias: Tensor | None,
        seed: Tensor,
        rate: float,
        epsilon: float,
    ) -> tuple[Tensor | None, Tensor]:
        row_count, width = branch.shape
        total = branch if residual is None else torch.empty_like(branch)
        output, moments = torch.empty_like(branch), branch.new_empty(row_count, 2, dtype=torch.float32)
        tile = _choose_tile(width)
        launch_kernel(
            _forward_kernel,
            (triton.cdiv(row_count, tile["ROWS"]),),
            branch,
            residual,
            weight,
            bias,
            total,
            output,
            moments,
            seed,
            row_count,
            rate,
            epsilon,
            **tile,
        )
        ctx.save_for_backward(total, weight, moments, seed)
        ctx.set_materialize_grads(False)
        ctx.rate, ctx.has_biases = rate, bias is not None or branch_bias is not None
        return None if residual is None else total, output

    @staticmethod
    def backward(ctx: Any, total_gradient: Tensor | None, output_gradient: Tensor) -> tuple[Tensor | None, ...]:
        total, weight, moments, seed = ctx.saved_tensors
        row_count, width = total.shape
        tile, input_gradient = _choose_tile(width), torch.empty_like(total)
        branch_gradient = torch.empty_like(total) if ctx.rate else input_gradient
        program_count = min(_MAX_BACKWARD_PROGRAMS, triton.cdiv(row_count, tile["ROWS"]))
        partial_sums = total.new_empty(program_count, (3 if ctx.has_biases else 1) * width, dtype=torch.float32)
        launch_kernel(
            _backward_kernel,
            (program_count,),
            output_gradient.contiguous(),
            None if total_gradient is None else total_gradient.contiguous(),
            total,
            weight,
            moments,
            input_gradient,
            branch_gradient,
            partial_sums,
            seed,
            row_count,
            ctx.rate,
            ctx.has_biases,
            **tile,
        )
        sums = sum_rows(partial_sums, weight.dtype).split(width)
        gradients = branch_gradient, sums[-1], input_gradient, sums[0], sums[len(sums) // 2], None, None, None
        return tuple(each if needed else None for each, needed in zip(gradients, ctx.needs_input_grad, strict=True))
