"""Rotary position embeddings, applied in place to the queries and keys of a fused projection."""

import triton
import triton.language as tl
from torch import Tensor

from afrilm.core.fused.launch import launch_kernel

_TILE_ELEMENTS = 1024


@triton.jit(do_not_specialize=["token_count"], do_not_specialize_on_alignment=["positions"])
def _rotate_kernel(
    qkv: tl.tensor,
    positions: tl.tensor,
    frequencies: tl.tensor,
    token_count: tl.tensor,
    direction: tl.tensor,
    HEADS: tl.constexpr,
    HALF: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    rows = (tl.program_id(1) * ROWS + tl.arange(0, ROWS)).to(tl.int64)[:, None]
    columns = tl.arange(0, COLUMNS)[None, :]
    angles = tl.load(positions + rows, rows < token_count, 0) * tl.load(frequencies + columns, columns < HALF, 0.0)
    cos, sin, mask = tl.cos(angles), direction * tl.sin(angles), (rows < token_count) & (columns < HALF)
    for part in tl.static_range(2):  # The queries, then the keys.
        pointers = qkv + ((3 * rows + part) * HEADS + tl.program_id(0)) * (2 * HALF) + columns
        first, second = tl.load(pointers, mask, 0.0), tl.load(pointers + HALF, mask, 0.0)
        tl.store(pointers, first * cos - second * sin, mask)
        tl.store(pointers + HALF, second * cos + first * sin, mask)


def rotate_in_place(qkv: Tensor, positions: Tensor, frequencies: Tensor, direction: float) -> None:
    """Rotate `qkv` [tokens, 3, heads, size]. `direction` -1 is the inverse, which is also the gradient."""
    token_count, _, heads, size = qkv.shape
    columns = triton.next_power_of_2(size // 2)
    rows = max(1, _TILE_ELEMENTS // columns)
    grid = heads, triton.cdiv(token_count, rows)
    launch_kernel(
        _rotate_kernel, grid, qkv, positions, frequencies, token_count, direction, heads, size // 2, rows, columns
    )
