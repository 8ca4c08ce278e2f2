"""The encoder's operators on the Triton kernels."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from afrilm.core.flat_optimizer import AdamWGroup
from afrilm.core.fused import adamw
from afrilm.core.fused.activation import Gelu
from afrilm.core.fused.attention import PackedAttention
from afrilm.core.fused.dropout import draw_seed
from afrilm.core.fused.linear import Linear, view_adjacent
from afrilm.core.fused.loss import CrossEntropy
from afrilm.core.fused.norm import AddAndNormalize
from afrilm.core.operators import AttentionSettings, Operators, get_rotary_frequencies
from afrilm.core.packing import PackedInputs

_NO_WINDOW = 2**30


class FusedAttentionOperators(Operators):
    """Only attention is fused. Weights are still reached by calling their modules, as ZeRO-3 requires."""

    uses_triton = True

    def attend(
        self, hidden: Tensor, projections: Sequence[nn.Linear], inputs: PackedInputs, settings: AttentionSettings
    ) -> Tensor:
        qkv = self.project(hidden, *projections).unflatten(1, (3, settings.heads, -1))
        base, device, rate = settings.rotary_base, hidden.device, float(settings.dropout)
        frequencies = None if base is None else get_rotary_frequencies(base, qkv.shape[3], device)
        window = _NO_WINDOW if settings.window is None else settings.window
        seed = draw_seed(rate, device)
        return PackedAttention.apply(qkv, inputs.positions, inputs.sequence_ends, seed, frequencies, window, rate)


class FusedOperators(FusedAttentionOperators):
    def _multiply(
        self, hidden: Tensor, linears: Sequence[nn.Linear], detach_bias: bool = False, pad: bool = False
    ) -> Tensor:
        """With `detach_bias`, the kernel that follows computes the bias's gradient, in a pass that it makes anyway."""
        weights = [linear.weight for linear in linears]
        biases = [linear.bias.detach() if detach_bias else linear.bias for linear in linears if linear.bias is not None]
        buffers = [self.gradient_buffers[weight] for weight in weights if weight in self.gradient_buffers]
        destination = view_adjacent(buffers) if len(buffers) == len(weights) else None
        return Linear.apply(hidden, destination, pad, len(weights), *weights, *biases)

    def project(self, hidden: Tensor, *linears: nn.Linear) -> Tensor:
        return self._multiply(hidden, linears)

    def normalize(self, hidden: Tensor, norm: nn.Module) -> Tensor:
        if not isinstance(norm, nn.LayerNorm):
            return norm(hidden)
        seed = draw_seed(0, hidden.device)
        return AddAndNormalize.apply(hidden.contiguous(), None, None, norm.weight, norm.bias, seed, 0.0, norm.eps)[1]

    def add_and_normalize(
        self, hidden: Tensor, linear: nn.Linear, rate: float, residual: Tensor, norm: nn.LayerNorm
    ) -> tuple[Tensor, Tensor]:
        branch, seed = self._multiply(hidden, [linear], detach_bias=True), draw_seed(rate, hidden.device)
        return AddAndNormalize.apply(branch, linear.bias, residual, norm.weight, norm.bias, seed, float(rate), norm.eps)

    def apply_gelu(self, hidden: Tensor, linear: nn.Linear) -> Tensor:
        projected = self._multiply(hidden, [linear], detach_bias=True)
        return Gelu.apply(projected, linear.bias, False, draw_seed(0, hidden.device), 0.0)

    def apply_gated_gelu(self, hidden: Tensor, linear: nn.Linear, rate: float) -> Tensor:
        return Gelu.apply(self.project(hidden, linear), None, True, draw_seed(rate, hidden.device), float(rate))

    def compute_cross_entropy(self, hidden: Tensor, linear: nn.Linear, targets: Tensor) -> Tensor:
        logits = self._multiply(hidden, [linear], detach_bias=True, pad=True)
        return CrossEntropy.apply(logits, linear.bias, targets, linear.out_features)

    @torch.no_grad()
    def apply_adamw(self, group: AdamWGroup, divisor: Tensor, overflow: Tensor) -> None:
        adamw.apply_adamw(group, divisor, overflow)
