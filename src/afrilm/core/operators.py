"""The operators that architectures are written in. These call stock modules; `fused/` overrides them for a GPU."""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.adamw import adamw

from afrilm.core.flat_optimizer import AdamWGroup
from afrilm.core.kernels import dropout, fusable, summed_cross_entropy
from afrilm.core.packing import PackedInputs


class AttentionSettings(NamedTuple):
    heads: int
    dropout: float
    window: int | None = None  # Neighbours on each side.
    rotary_base: float | None = None


@functools.cache
def get_rotary_frequencies(base: float, head_size: int, device: torch.device) -> Tensor:
    """The model's own frequency buffers are not used: casting the model rounds them to 16 bits."""
    return (1 / base ** (torch.arange(0, head_size, 2) / head_size)).to(device)


def _rotate(heads: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = heads.float().chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(heads.dtype)


@fusable
def _apply_rotary(qkv: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return queries, keys and values from `qkv` [tokens, 3, heads, size], at angles [tokens, 1, size / 2]."""
    query, key, value = qkv.unbind(1)
    return _rotate(query, cos, sin), _rotate(key, cos, sin), value.contiguous()


@fusable
def _apply_gated_gelu(both: Tensor) -> Tensor:
    values, gate = both.chunk(2, -1)
    return functional.gelu(values.contiguous()) * gate  # Or each direction makes a copy of its own.


class Operators:
    """Each weight is reached by calling the module that owns it, which is what lets ZeRO-3 fetch it."""

    uses_triton = False

    def __init__(self, gradient_buffers: Mapping[Tensor, Tensor] | None = None) -> None:
        """An operator may write a parameter's gradient straight into its entry of `gradient_buffers`."""
        self.gradient_buffers = gradient_buffers or {}

    def project(self, hidden: Tensor, *linears: nn.Linear) -> Tensor:
        """Return the outputs of `linears` side by side."""
        return linears[0](hidden) if len(linears) == 1 else torch.cat([linear(hidden) for linear in linears], 1)

    def attend(
        self, hidden: Tensor, projections: Sequence[nn.Linear], inputs: PackedInputs, settings: AttentionSettings
    ) -> Tensor:
        """`projections` give the queries, keys and values: one layer for each, or one for all."""
        heads: Sequence[Tensor]
        if settings.rotary_base is None and len(projections) == 3:
            heads = [linear(hidden).unflatten(1, (settings.heads, -1)) for linear in projections]
        else:
            qkv = self.project(hidden, *projections).unflatten(1, (3, settings.heads, -1))
            heads = qkv.unbind(1)
            if settings.rotary_base is not None:
                frequencies = get_rotary_frequencies(settings.rotary_base, qkv.shape[3], qkv.device)
                angles = torch.arange(inputs.max_length, device=qkv.device)[:, None, None] * frequencies
                cos, sin = (table.index_select(0, inputs.positions) for table in (angles.cos(), angles.sin()))
                heads = _apply_rotary(qkv, cos, sin)
        query, key, value = heads
        return inputs.attention(query, key, value, settings.dropout, settings.window)

    def normalize(self, hidden: Tensor, norm: nn.Module) -> Tensor:
        return norm(hidden)

    def add_and_normalize(
        self, hidden: Tensor, linear: nn.Linear, rate: float, residual: Tensor, norm: nn.LayerNorm
    ) -> tuple[Tensor, Tensor]:
        """Return `residual + dropout(linear(hidden))`, and its `norm`."""
        total = dropout(linear(hidden), rate, residual)
        return total, norm(total)

    def apply_gelu(self, hidden: Tensor, linear: nn.Linear) -> Tensor:
        return functional.gelu(linear(hidden))

    def apply_gated_gelu(self, hidden: Tensor, linear: nn.Linear, rate: float) -> Tensor:
        return dropout(_apply_gated_gelu(linear(hidden)), rate)

    def compute_cross_entropy(self, hidden: Tensor, linear: nn.Linear, targets: Tensor) -> Tensor:
        """Return the summed loss of the logits `linear(hidden)`. It is called from within `linear`'s own `forward`."""
        return summed_cross_entropy(functional.linear(hidden, linear.weight, linear.bias), targets)

    @torch.no_grad()
    def apply_adamw(self, group: AdamWGroup, divisor: Tensor, overflow: Tensor) -> None:
        """Update `group` with its gradient over `divisor`, unless `overflow` is 1. It may overwrite the gradient."""
        adamw(
            [group.master],
            [group.gradient.float()],
            [group.first_moment],
            [group.second_moment],
            [],
            [group.step],
            fused=True,
            grad_scale=divisor,
            found_inf=overflow,
            amsgrad=False,
            beta1=group.betas[0],
            beta2=group.betas[1],
            lr=group.learning_rate,
            weight_decay=group.weight_decay,
            eps=group.epsilon,
            maximize=False,
        )
        if group.weights is not group.master:
            group.weights.copy_(group.master)
