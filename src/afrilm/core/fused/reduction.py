"""Column sums in fp32 and in a fixed order, for the gradients of biases and layer norms."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from afrilm.core.fused.launch import launch_kernel

_TILE_ROWS, _TILE_COLUMNS = 128, 64
_ROWS_PER_PROGRAM = 1024


@triton.jit(do_not_specialize=["row_count"])
def _sum_rows_kernel(
    values: tl.tensor,
    output: tl.tensor,
    row_count: tl.tensor,
    width: tl.tensor,
    CHUNK: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    columns, chunk = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS), tl.program_id(1)
    total = tl.zeros([ROWS, COLUMNS], tl.float32)
    for first_row in range(chunk * CHUNK, tl.minimum(row_count, (chunk + 1) * CHUNK), ROWS):
        rows = (first_row + tl.arange(0, ROWS)).to(tl.int64)[:, None]
        total += tl.load(values + rows * width + columns[None, :], (rows < row_count) & (columns[None, :] < width), 0.0)
    tl.store(output + chunk * width + columns, tl.sum(total, 0), columns < width)


def _sum_chunks(values: Tensor, dtype: torch.dtype) -> Tensor:
    row_count, width = values.shape
    output = values.new_empty(max(1, triton.cdiv(row_count, _ROWS_PER_PROGRAM)), width, dtype=dtype)
    launch_kernel(
        _sum_rows_kernel,
        (triton.cdiv(width, _TILE_COLUMNS), len(output)),
        values,
        output,
        row_count,
        width,
        _ROWS_PER_PROGRAM,
        _TILE_ROWS,
        _TILE_COLUMNS,
        num_warps=8,
    )
    return output


def sum_rows(values: Tensor, dtype: torch.dtype) -> Tensor:
    """Return `values.sum(0)` in `dtype`, for a contiguous matrix.

    Only the last stage reads fp32 and writes `dtype`, so the same kernels are compiled for any row count.
    """
    while len(values) > _ROWS_PER_PROGRAM or values.dtype != torch.float32:
        values = _sum_chunks(values, torch.float32)
    return _sum_chunks(values, dtype)[0]
