"""A packed batch padded to a rounded shape, so that one CUDA graph serves many batches.

Each padding token is a sequence of its own, and padding rows have no target, so neither changes the loss or a gradient.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from afrilm.core.banded_attention import BandedAttention
from afrilm.core.operators import Operators
from afrilm.core.packing import PackedInputs
from afrilm.core.ragged import Ragged


def round_up(count: int, sizes_per_doubling: int, min_step: int) -> int:
    """Round up to a grid of `sizes_per_doubling` (a power of two) sizes in each doubling, `min_step` or more apart."""
    step = max(min_step, (1 << count.bit_length()) // (2 * sizes_per_doubling))
    return max(step, count + -count % step)


class Shape(NamedTuple):
    token_count: int
    row_count: int  # Tokens whose outputs are read.
    max_length: int

    def unpack(self, values: Tensor, operators: Operators) -> tuple[PackedInputs, Tensor, Tensor]:
        """Split a `FixedBatch`'s values into the encoder's inputs, the rows to read, and their fp32 targets."""
        sizes = [self.token_count] * 3 + [self.row_count]
        ids, positions, ends, rows = values[: sum(sizes)].long().split(sizes)
        inputs = PackedInputs(ids, positions, ends, self.max_length, BandedAttention(ends, self.max_length), operators)
        return inputs, rows, values[sum(sizes) :].view(torch.float32).view(self.row_count, -1)


@dataclass(frozen=True)
class FixedBatch:
    shape: Shape
    values: np.ndarray  # One int32 array, which takes one copy to the device.

    @classmethod
    def from_sequences(cls, shape: Shape, sequences: Ragged, rows: np.ndarray, targets: np.ndarray, fill: int) -> Self:
        """`targets` is [rows, columns]. Padding rows have `fill` in each column."""
        length, used = shape.token_count, len(sequences.values)
        values = np.zeros(3 * length + shape.row_count * (1 + targets.shape[1]), np.int32)
        ids, positions, ends = values[: 3 * length].reshape(3, length)
        ids[:used], positions[:used], ends[:used] = sequences.values, sequences.positions, sequences.ends
        ends[used:] = np.arange(used + 1, length + 1)
        padded_rows = values[3 * length : 3 * length + shape.row_count]
        # Padding rows are distinct, so that their zero gradients do not contend for one address.
        padded_rows[: len(rows)], padded_rows[len(rows) :] = rows, np.arange(shape.row_count - len(rows)) % length
        padded_targets = values[3 * length + shape.row_count :].view(np.float32).reshape(shape.row_count, -1)
        padded_targets[: len(rows)], padded_targets[len(rows) :] = targets, fill
        return cls(shape, values)
