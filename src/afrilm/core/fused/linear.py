"""Several linear layers over one input as one matrix product, with the weight gradient written to its final buffer."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from afrilm.core.fused.reduction import sum_rows

_ALIGNMENT = 16  # Output columns. cuBLAS falls back to slow kernels for rows that are not 16-byte aligned.


def view_adjacent(tensors: Sequence[Tensor]) -> Tensor | None:
    """Return the concatenation of `tensors` as a view, or None unless they are adjacent in one storage."""
    first = tensors[0]
    for left, right in pairwise(tensors):
        is_next = right.data_ptr() == left.data_ptr() + left.nbytes
        if not is_next or right.untyped_storage().data_ptr() != first.untyped_storage().data_ptr():
            return None
    return first.as_strided((sum(map(len, tensors)), *first.shape[1:]), first.stride())


def _concatenate(tensors: Sequence[Tensor], dtype: torch.dtype, padding: int) -> Tensor:
    joined = view_adjacent(tensors)
    joined = (torch.cat(list(tensors)) if joined is None else joined).to(dtype)
    return functional.pad(joined, (0, 0) * (joined.ndim - 1) + (0, padding)) if padding else joined


class Linear(torch.autograd.Function):
    """`parameters` are `count` weights, then their biases if any. A detached bias is added but gets no gradient.

    `destination`, if given, receives the weights' gradient. `pad` appends zero columns up to an aligned width.
    """

    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, destination: Tensor | None, pad: bool, count: int, *parameters: Tensor
    ) -> Tensor:
        ctx.sizes = [len(weight) for weight in parameters[:count]]
        padding = -sum(ctx.sizes) % _ALIGNMENT if pad else 0
        weight = _concatenate(parameters[:count], inputs.dtype, padding)
        bias = _concatenate(parameters[count:], inputs.dtype, padding) if parameters[count:] else None
        ctx.inputs_and_weight = inputs.detach(), weight
        ctx.destination = None if padding or destination is None or destination.dtype != inputs.dtype else destination
        return functional.linear(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, weight), ctx.inputs_and_weight = ctx.inputs_and_weight, None
        count, width, needed = len(ctx.sizes), sum(ctx.sizes), ctx.needs_input_grad[4:]
        gradients: list[Tensor | None] = [None] * len(needed)
        if any(needed[count:]):
            gradients[count:] = sum_rows(gradient.contiguous(), inputs.dtype)[:width].split(ctx.sizes)
        if any(needed[:count]):
            gradients[:count] = torch.mm(gradient.T, inputs, out=ctx.destination)[:width].split(ctx.sizes)
        return gradient @ weight if ctx.needs_input_grad[0] else None, None, None, None, *gradients
