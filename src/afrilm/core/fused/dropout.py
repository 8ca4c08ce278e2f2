"""Dropout masks as a hash of (seed, row, column), so that the backward pass recomputes them instead of storing them."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from afrilm.core.fused.launch import launch_kernel


@triton.jit
def _mix_bits(bits: tl.tensor) -> tl.tensor:
    """Apply MurmurHash3's 32-bit finalizer."""
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6B
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35
    return bits ^ (bits >> 16)


@triton.jit
def compute_dropout_factors(seed: tl.tensor, rows: tl.tensor, columns: tl.tensor, rate: tl.tensor) -> tl.tensor:
    """Return 0 with probability `rate`, else 1 / (1 - rate), for `rows` broadcast against `columns`.

    Rows and columns are hashed separately, which leaves two multiplications for each element.
    """
    key = tl.load(seed)
    bits = _mix_bits(rows.to(tl.uint32) + key.to(tl.uint32))
    bits = (bits ^ _mix_bits(columns.to(tl.uint32) + (key >> 32).to(tl.uint32))) * 0x9E3779B1
    bits = (bits ^ (bits >> 15)) * 0x85EBCA6B
    threshold = tl.full([1, 1], rate * 4294967296.0, tl.float32).to(tl.uint32)
    return tl.where(bits >= threshold, 1 / (1 - rate), 0.0)


def draw_seed(rate: float, device: torch.device) -> Tensor:
    """Draw from torch's generator, which CUDA graphs and checkpointing track. With `rate` 0 the seed is never read."""
    if rate:
        return torch.randint(2**63 - 1, (1,), device=device)
    return torch.empty(1, dtype=torch.int64, device=device)


@triton.jit(do_not_specialize=["row_count", "column_count"])
def _write_factors(
    output: tl.tensor,
    seed: tl.tensor,
    row_count: tl.tensor,
    column_count: tl.tensor,
    rate: tl.tensor,
    TILE: tl.constexpr,
) -> None:
    rows = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    factors = compute_dropout_factors(seed, rows, columns, rate)
    tl.store(output + rows * column_count + columns, factors, (rows < row_count) & (columns < column_count))


def build_dropout_factors(seed: Tensor, row_count: int, column_count: int, rate: float) -> Tensor:
    """Materialise the factors that the kernels apply, so that a reference implementation can use the same mask."""
    output = torch.empty(row_count, column_count, device=seed.device)
    tile = 32 if seed.is_cuda else 256  # Triton's interpreter takes its time for each program, whatever its size.
    grid = triton.cdiv(row_count, tile), triton.cdiv(column_count, tile)
    launch_kernel(_write_factors, grid, output, seed, row_count, column_count, rate, tile)
    return output
