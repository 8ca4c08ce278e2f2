"""Attention within each sequence of a packed batch, on a CPU.

Sequences of like length form a bucket, which is padded for the attention products alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from afrilm.core.kernels import keep_mask
from afrilm.core.ragged import Ragged

_SHORTEST_SHARE = 0.7  # A bucket takes sequences down to this share of its longest.


class Attention(Protocol):
    def __call__(self, query: Tensor, key: Tensor, value: Tensor, rate: float, window: int | None = None) -> Tensor: ...


@dataclass(frozen=True)
class Buckets:
    """Where each (token, head) row of a packed batch lies in the buckets, each [sequences, heads, width]."""

    heads: int
    real: list[Tensor]  # For each bucket, [sequences, width]: false at padding.
    spread: Tensor  # The packed row for each bucket row.
    gather: Tensor  # The bucket row for each packed row.
    padding: Tensor  # The bucket rows that are padding.

    @classmethod
    def of(cls, sequences: Ragged, heads: int) -> Buckets:
        lengths = sequences.lengths
        left = np.argsort(-lengths, kind="stable")
        real, rows = [], []
        while len(left):
            width = -(-lengths[left[0]] // 8) * 8
            count = max(1, int((lengths[left] > (width * _SHORTEST_SHARE if width > 16 else 0)).sum()))
            members, left = left[:count], left[count:]
            inside = np.arange(width) < lengths[members, None]
            tokens = sequences.offsets[members, None] + np.arange(width)
            rows.append(np.where(inside[:, None], tokens[:, None] * heads + np.arange(heads)[:, None], -1).ravel())
            real.append(torch.from_numpy(inside))
        spread = np.concatenate(rows)
        used = np.flatnonzero(spread >= 0)
        gather = np.empty(len(used), np.int64)
        gather[spread[used]] = used
        indices = np.maximum(spread, 0), gather, np.flatnonzero(spread < 0)
        return cls(heads, real, *map(torch.from_numpy, indices))

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, rate: float, window: int | None = None) -> Tensor:
        """Self-attention over packed tokens. With `window`, a token sees only that many neighbours on each side."""
        outputs = []
        for real, q, k, v in zip(self.real, *(_Split.apply(self, each) for each in (query, key, value)), strict=True):
            allowed = real[:, None, None, :]
            if window is not None and real.shape[1] > window + 1:
                places = torch.arange(real.shape[1])
                # Padding may look at any real token: a row with nothing to see would be NaN.
                allowed = allowed & (((places[:, None] - places).abs() <= window) | ~real[:, None, :, None])
            bias = q.new_zeros(allowed.shape).masked_fill_(~allowed, -torch.inf)
            outputs.append(_attend(q, k, v, bias, rate))
        return _Merge.apply(self, *outputs)

    def split(self, packed: Tensor, zero_padding: bool) -> tuple[Tensor, ...]:
        rows = packed.reshape(len(self.gather), -1).index_select(0, self.spread)
        if zero_padding:
            rows.index_fill_(0, self.padding, 0)
        parts = rows.split([real.numel() * self.heads for real in self.real])
        return tuple(
            part.view(len(real), self.heads, real.shape[1], -1) for part, real in zip(parts, self.real, strict=True)
        )

    def merge(self, parts: Sequence[Tensor]) -> Tensor:
        rows = parts[0].new_empty(len(self.spread), parts[0].shape[-1])
        for place, part in zip(rows.split([real.numel() * self.heads for real in self.real]), parts, strict=True):
            place.view_as(part).copy_(part)  # On a CPU, `torch.cat` takes ten times as long.
        return rows.index_select(0, self.gather).view(len(self.gather) // self.heads, -1)


class _Split(torch.autograd.Function):
    """Splitting and merging are each other's gradient, so neither needs a scatter into zeros."""

    @staticmethod
    def forward(ctx: Any, buckets: Buckets, packed: Tensor) -> tuple[Tensor, ...]:
        ctx.buckets, ctx.shape = buckets, packed.shape
        return buckets.split(packed, zero_padding=False)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, Tensor]:
        return None, ctx.buckets.merge(gradients).view(ctx.shape)


class _Merge(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, buckets: Buckets, *parts: Tensor) -> Tensor:
        ctx.buckets = buckets
        return buckets.merge(parts)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return None, *ctx.buckets.split(gradient, zero_padding=True)


def _attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor, rate: float) -> Tensor:
    """On a CPU, two batched products are about three times as fast as torch's fused kernel, forward and backward."""
    scale = query.shape[-1] ** -0.5
    weights = torch.add(bias, query @ key.mT, alpha=scale).softmax(-1)
    if rate < 2**-16:
        return weights @ value
    return (weights * keep_mask(weights, rate)) @ value / (1 - rate)
