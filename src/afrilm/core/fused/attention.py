"""Self-attention within each sequence of a packed batch, with dropout and sliding windows.

Each program takes one head and one block of tokens, and visits only the keys that those tokens attend to. The cost
therefore depends on neither the sequence count nor `max_length`. No kernel uses atomics.
"""

import functools
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from afrilm.core.fused.dropout import compute_dropout_factors
from afrilm.core.fused.launch import launch_kernel
from afrilm.core.fused.rotary import rotate_in_place

_compile_kernel = triton.jit(
    do_not_specialize=["token_count", "window"], do_not_specialize_on_alignment=["positions", "sequence_ends"]
)
_LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def _load_key_range(
    positions: tl.tensor, sequence_ends: tl.tensor, tokens: tl.tensor, token_count: tl.tensor, window: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """Return the half-open range of keys for each of `tokens`. Both bounds are non-decreasing in the token."""
    before = tl.load(positions + tokens, tokens < token_count, 0).to(tl.int32)
    end = tl.load(sequence_ends + tokens, tokens < token_count, 0).to(tl.int32)
    return tokens - tl.minimum(before, window), tl.minimum(end, tokens + window + 1)


@triton.jit
def _locate_block(
    positions: tl.tensor, sequence_ends: tl.tensor, token_count: tl.tensor, window: tl.tensor, ROWS: tl.constexpr
) -> tuple[tl.tensor, ...]:
    """Return this program's tokens, the key range of each, and the union of those ranges."""
    first = tl.program_id(1) * ROWS
    rows = first + tl.arange(0, ROWS)
    starts, ends = _load_key_range(positions, sequence_ends, rows, token_count, window)
    low, _ = _load_key_range(positions, sequence_ends, first, token_count, window)
    _, high = _load_key_range(positions, sequence_ends, tl.minimum(first + ROWS, token_count) - 1, token_count, window)
    return rows, starts[:, None], ends[:, None], low, high


@triton.jit
def _load_rows(
    pointer: tl.tensor, rows: tl.tensor, limit: tl.tensor, STRIDE: tl.constexpr, SIZE: tl.constexpr, PAD: tl.constexpr
) -> tl.tensor:
    rows, columns = rows[:, None], tl.arange(0, PAD)[None, :]
    return tl.load(pointer + rows.to(tl.int64) * STRIDE + columns, (rows < limit) & (columns < SIZE), 0.0)


@triton.jit
def _store_rows(
    pointer: tl.tensor, values: tl.tensor, rows: tl.tensor, limit: tl.tensor, STRIDE: tl.constexpr, SIZE: tl.constexpr
) -> None:
    rows, columns = rows[:, None], tl.arange(0, values.shape[1])[None, :]
    tl.store(pointer + rows.to(tl.int64) * STRIDE + columns, values, (rows < limit) & (columns < SIZE))


@triton.jit
def _multiply(left: tl.tensor, right: tl.tensor) -> tl.tensor:
    return tl.dot(left.to(right.dtype), right, input_precision="ieee")


@_compile_kernel
def _forward_kernel(
    qkv: tl.tensor,
    output: tl.tensor,
    log_sums: tl.tensor,
    positions: tl.tensor,
    sequence_ends: tl.tensor,
    seed: tl.tensor,
    token_count: tl.tensor,
    window: tl.tensor,
    rate: tl.tensor,
    scale: tl.tensor,
    HEADS: tl.constexpr,
    SIZE: tl.constexpr,
    PAD: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    width: tl.constexpr = HEADS * SIZE
    head = tl.program_id(0)
    rows, starts, ends, low, high = _locate_block(positions, sequence_ends, token_count, window, ROWS)
    qkv += head * SIZE
    query = _load_rows(qkv, rows, token_count, 3 * width, SIZE, PAD)
    maximum, total = tl.full([ROWS], -1e30, tl.float32), tl.zeros([ROWS], tl.float32)
    result = tl.zeros([ROWS, PAD], tl.float32)
    for first_column in range(low, high, COLUMNS):
        columns = first_column + tl.arange(0, COLUMNS)
        key = _load_rows(qkv + width, columns, high, 3 * width, SIZE, PAD)
        value = _load_rows(qkv + 2 * width, columns, high, 3 * width, SIZE, PAD)
        allowed = (columns[None, :] >= starts) & (columns[None, :] < ends)
        scores = tl.where(allowed, _multiply(query, tl.trans(key)) * (scale * _LOG2_E), float("-inf"))
        new_maximum = tl.maximum(maximum, tl.max(scores, 1))
        weights, correction = tl.exp2(scores - new_maximum[:, None]), tl.exp2(maximum - new_maximum)
        total, maximum = total * correction + tl.sum(weights, 1), new_maximum
        if rate > 0:
            weights *= compute_dropout_factors(seed, rows[:, None] * HEADS + head, columns[None, :], rate)
        result = result * correction[:, None] + _multiply(weights, value)
    total = tl.maximum(total, 1e-30)
    _store_rows(output + head * SIZE, result * (1 / total)[:, None], rows, token_count, width, SIZE)
    tl.store(log_sums + head * token_count + rows, maximum + tl.log2(total), rows < token_count)


@_compile_kernel
def _query_gradient_kernel(
    qkv: tl.tensor,
    output: tl.tensor,
    output_gradient: tl.tensor,
    qkv_gradient: tl.tensor,
    log_sums: tl.tensor,
    deltas: tl.tensor,
    positions: tl.tensor,
    sequence_ends: tl.tensor,
    seed: tl.tensor,
    token_count: tl.tensor,
    window: tl.tensor,
    rate: tl.tensor,
    scale: tl.tensor,
    HEADS: tl.constexpr,
    SIZE: tl.constexpr,
    PAD: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Also write `deltas`, the product of each output row with its gradient, for the key gradient's kernel."""
    width: tl.constexpr = HEADS * SIZE
    head = tl.program_id(0)
    rows, starts, ends, low, high = _locate_block(positions, sequence_ends, token_count, window, ROWS)
    qkv += head * SIZE
    query = _load_rows(qkv, rows, token_count, 3 * width, SIZE, PAD)
    incoming = _load_rows(output_gradient + head * SIZE, rows, token_count, width, SIZE, PAD)
    delta = tl.sum(incoming.to(tl.float32) * _load_rows(output + head * SIZE, rows, token_count, width, SIZE, PAD), 1)
    tl.store(deltas + head * token_count + rows, delta, rows < token_count)
    log_sum = tl.load(log_sums + head * token_count + rows, rows < token_count, 0.0)
    result = tl.zeros([ROWS, PAD], tl.float32)
    for first_column in range(low, high, COLUMNS):
        columns = first_column + tl.arange(0, COLUMNS)
        key = _load_rows(qkv + width, columns, high, 3 * width, SIZE, PAD)
        value = _load_rows(qkv + 2 * width, columns, high, 3 * width, SIZE, PAD)
        allowed = (columns[None, :] >= starts) & (columns[None, :] < ends)
        scores = _multiply(query, tl.trans(key)) * (scale * _LOG2_E) - log_sum[:, None]
        weights = tl.exp2(tl.where(allowed, scores, float("-inf")))
        weight_gradients = _multiply(incoming, tl.trans(value))
        if rate > 0:
            weight_gradients *= compute_dropout_factors(seed, rows[:, None] * HEADS + head, columns[None, :], rate)
        result += _multiply(weights * (weight_gradients - delta[:, None]), key)
    _store_rows(qkv_gradient + head * SIZE, result * scale, rows, token_count, 3 * width, SIZE)


@_compile_kernel
def _key_value_gradient_kernel(
    qkv: tl.tensor,
    output_gradient: tl.tensor,
    qkv_gradient: tl.tensor,
    log_sums: tl.tensor,
    deltas: tl.tensor,
    positions: tl.tensor,
    sequence_ends: tl.tensor,
    seed: tl.tensor,
    token_count: tl.tensor,
    window: tl.tensor,
    rate: tl.tensor,
    scale: tl.tensor,
    HEADS: tl.constexpr,
    SIZE: tl.constexpr,
    PAD: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Rows are keys here, and columns queries: attending is a symmetric relation, so the ranges are the same."""
    width: tl.constexpr = HEADS * SIZE
    head = tl.program_id(0)
    rows, starts, ends, low, high = _locate_block(positions, sequence_ends, token_count, window, ROWS)
    qkv += head * SIZE
    key = _load_rows(qkv + width, rows, token_count, 3 * width, SIZE, PAD)
    value = _load_rows(qkv + 2 * width, rows, token_count, 3 * width, SIZE, PAD)
    key_gradient, value_gradient = tl.zeros([ROWS, PAD], tl.float32), tl.zeros([ROWS, PAD], tl.float32)
    for first_column in range(low, high, COLUMNS):
        columns = first_column + tl.arange(0, COLUMNS)
        query = _load_rows(qkv, columns, high, 3 * width, SIZE, PAD)
        incoming = _load_rows(output_gradient + head * SIZE, columns, high, width, SIZE, PAD)
        delta = tl.load(deltas + head * token_count + columns, columns < high, 0.0)
        log_sum = tl.load(log_sums + head * token_count + columns, columns < high, 0.0)
        allowed = (columns[None, :] >= starts) & (columns[None, :] < ends)
        scores = _multiply(key, tl.trans(query)) * (scale * _LOG2_E) - log_sum[None, :]
        weights = tl.exp2(tl.where(allowed, scores, float("-inf")))
        weight_gradients, dropped = _multiply(value, tl.trans(incoming)), weights
        if rate > 0:
            dropped *= compute_dropout_factors(seed, columns[None, :] * HEADS + head, rows[:, None], rate)
        value_gradient += _multiply(dropped, incoming)
        key_gradient += _multiply(dropped * weight_gradients - weights * delta[None, :], query)
    qkv_gradient += head * SIZE
    _store_rows(qkv_gradient + width, key_gradient * scale, rows, token_count, 3 * width, SIZE)
    _store_rows(qkv_gradient + 2 * width, value_gradient, rows, token_count, 3 * width, SIZE)


@functools.cache
def _has_tensor_cores(device: torch.device) -> bool:
    """Triton multiplies on tensor cores only from Ampere on."""
    return device.type != "cuda" or torch.cuda.get_device_capability(device) >= (8, 0)


def _choose_tile(qkv: Tensor) -> dict[str, int]:
    padded_size = max(16, triton.next_power_of_2(qkv.shape[3]))
    if (qkv.is_cuda and qkv.dtype == torch.float32) or padded_size > 128 or not _has_tensor_cores(qkv.device):
        return {
            "PAD": padded_size,
            "ROWS": 16,
            "COLUMNS": 16,
            "num_warps": 8 if padded_size > 64 else 4,
            "num_stages": 1,
        }
    return {"PAD": padded_size, "ROWS": 64, "COLUMNS": 32, "num_warps": 4, "num_stages": 1}


def _launch(kernel: Any, qkv: Tensor, *tensors: Tensor, window: int, rate: float) -> None:
    token_count, _, heads, size = qkv.shape
    tile = _choose_tile(qkv)
    grid = heads, triton.cdiv(token_count, tile["ROWS"])
    launch_kernel(kernel, grid, qkv, *tensors, token_count, window, rate, size**-0.5, heads, size, **tile)


class PackedAttention(torch.autograd.Function):
    """Maps `qkv` [tokens, 3, heads, size] to [tokens, heads * size]. With `frequencies`, `qkv` is rotated in place.

    A token attends to at most `window` neighbours on each side. `sequence_ends` has each token's exclusive end index.
    """

    @staticmethod
    def forward(
        ctx: Any,
        qkv: Tensor,
        positions: Tensor,
        sequence_ends: Tensor,
        seed: Tensor,
        frequencies: Tensor | None,
        window: int,
        rate: float,
    ) -> Tensor:
        token_count, _, heads, size = qkv.shape
        if frequencies is not None:
            rotate_in_place(qkv, positions, frequencies, 1.0)
        output = qkv.new_empty(token_count, heads * size)
        log_sums = qkv.new_empty(heads, token_count, dtype=torch.float32)
        _launch(_forward_kernel, qkv, output, log_sums, positions, sequence_ends, seed, window=window, rate=rate)
        ctx.save_for_backward(qkv, output, log_sums, frequencies, positions, sequence_ends, seed)
        ctx.options = {"window": window, "rate": rate}
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        qkv, output, log_sums, frequencies, *layout = ctx.saved_tensors
        result = torch.empty_like(qkv)
        tensors = gradient.contiguous(), result, log_sums, torch.empty_like(log_sums), *layout
        _launch(_query_gradient_kernel, qkv, output, *tensors, **ctx.options)
        _launch(_key_value_gradient_kernel, qkv, *tensors, **ctx.options)
        if frequencies is not None:
            rotate_in_place(result, layout[0], frequencies, -1.0)
        return result, *[None] * 6
