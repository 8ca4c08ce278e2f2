"""A batch as the packed encoder takes it: sequences laid end to end."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import torch
from torch import Tensor

from afrilm.core import hardware
from afrilm.core.attention import Attention, Buckets
from afrilm.core.banded_attention import BandedAttention
from afrilm.core.ragged import Ragged

if TYPE_CHECKING:
    from afrilm.core.operators import Operators


def pin_for_device(values: np.ndarray, device: torch.device) -> Tensor:
    """Return a host tensor that can be copied to `device` without blocking."""
    tensor = torch.from_numpy(values)
    return tensor.pin_memory() if device.type == "cuda" else tensor


def to_device(values: np.ndarray, device: torch.device) -> Tensor:
    return pin_for_device(values, device).to(device, non_blocking=True)


@dataclass(frozen=True)
class PackedInputs:
    ids: Tensor  # [tokens]
    positions: Tensor  # Within each sequence, from 0.
    sequence_ends: Tensor  # For each token, the exclusive end index of its sequence.
    max_length: int
    attention: Attention  # For `operators` that have no attention kernel of their own.
    operators: Operators

    @classmethod
    def from_sequences(cls, sequences: Ragged, heads: int, device: torch.device, operators: Operators) -> Self:
        ids, positions, ends = to_device(np.stack([sequences.values, sequences.positions, sequences.ends]), device)
        max_length = int(sequences.lengths.max())
        attention = BandedAttention(ends, max_length) if hardware.is_gpu(device) else Buckets.of(sequences, heads)
        return cls(ids, positions, ends, max_length, attention, operators)
