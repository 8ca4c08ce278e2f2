"""A model's parameters as one flat parameter for each of the optimizer's groups.

DeepSpeed spends several operators on each parameter that it sees, which on a GPU would leave the host behind.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from afrilm.core.flat_tensors import bind_parameters, flatten


class _GivenGradients(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gradients: Sequence[Tensor], *parameters: Tensor) -> Tensor:
        ctx.gradients = gradients
        return gradients[0].new_empty((), dtype=torch.float32)

    @staticmethod
    def backward(ctx: Any, _: Tensor) -> tuple[Tensor | None, ...]:
        return None, *(each.detach() for each in ctx.gradients)  # A fresh view is adopted; a shared tensor is copied.


class FlatParameters(torch.nn.Module):
    """What DeepSpeed trains in the model's place."""

    def __init__(self, groups: Sequence[Sequence[Tensor]]) -> None:
        super().__init__()
        self.groups = groups
        self.flat = torch.nn.ParameterList(flatten([each.detach() for each in group]) for group in groups)

    def share_memory_with_model(self) -> None:
        """Call this once DeepSpeed has cast and moved the flat parameters."""
        for flat, group in zip(self.flat, self.groups, strict=True):
            bind_parameters(group, flat.data)

    def forward(self, gradients: Sequence[Tensor]) -> Tensor:
        """Return a stand-in for the loss, whose backward pass gives `gradients` as they are, without scaling."""
        return _GivenGradients.apply(gradients, *self.flat)
