"""Attention within each sequence of a packed batch, in static shapes, for a GPU on which Triton does not work."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class BandedAttention:
    """Each block of tokens attends to itself and to the block on either side, which together hold its keys."""

    sequence_ends: Tensor  # Each token's exclusive end index, which identifies its sequence.
    max_length: int

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, rate: float, window: int | None = None) -> Tensor:
        window = min(self.max_length, self.max_length if window is None else window)
        token_count, size = len(query), max(8, window + -window % 8)
        block_count = -(-token_count // size)

        def split_blocks(values: Tensor) -> tuple[Tensor, Tensor]:
            """Return the blocks alone, and with their neighbours."""
            padding = (0, 0) * (values.ndim - 1) + (size, (block_count + 1) * size - token_count)
            padded = functional.pad(values, padding).unflatten(0, (block_count + 2, size))
            return padded[1:-1], torch.cat([padded[:-2], padded[1:-1], padded[2:]], 1)

        query_ends, key_ends = split_blocks(self.sequence_ends)  # The padding's end index is 0, a sequence of its own.
        offsets = torch.arange(-size, 2 * size, device=query.device)
        in_window = (offsets[size : 2 * size, None] - offsets).abs() <= window
        attended = functional.scaled_dot_product_attention(
            split_blocks(query)[0].transpose(1, 2),
            split_blocks(key)[1].transpose(1, 2),
            split_blocks(value)[1].transpose(1, 2),
            ((query_ends[:, :, None] == key_ends[:, None]) & in_window)[:, None],
            rate,
        )
        return attended.transpose(1, 2).flatten(0, 1)[:token_count].flatten(1)
