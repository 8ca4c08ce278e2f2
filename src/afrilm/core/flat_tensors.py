"""Groups of parameters, and their gradients, as views of one flat tensor for each group."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

_ALIGNMENT = 64  # Elements. Tensor cores are slow on a matrix that starts between two 16-byte boundaries.


def _get_padded_size(shape: torch.Size) -> int:
    return shape.numel() + -shape.numel() % _ALIGNMENT


def flatten(tensors: Sequence[Tensor]) -> Tensor:
    paddings = (_get_padded_size(each.shape) - each.numel() for each in tensors)
    return torch.cat([functional.pad(each.flatten(), (0, pad)) for each, pad in zip(tensors, paddings, strict=True)])


def unflatten(flat: Tensor, shapes: Sequence[torch.Size]) -> list[Tensor]:
    """Return views of `flat`."""
    parts = flat.split([_get_padded_size(shape) for shape in shapes])
    return [part[: shape.numel()].view(shape) for part, shape in zip(parts, shapes, strict=True)]


def bind_parameters(parameters: Sequence[Tensor], flat: Tensor) -> None:
    """Make each of `parameters` a view of `flat`."""
    for parameter, view in zip(parameters, unflatten(flat, [each.shape for each in parameters]), strict=True):
        parameter.data = view


class FlatGradients:
    """A flat gradient for each group of parameters, in the group's dtype."""

    def __init__(self, groups: Sequence[Sequence[Tensor]]) -> None:
        self._groups = groups
        self.flat = [group[0].new_zeros(sum(_get_padded_size(each.shape) for each in group)) for group in groups]
        self.views: dict[Tensor, Tensor] = {}
        for group, flat in zip(groups, self.flat, strict=True):
            self.views.update(zip(group, unflatten(flat, [each.shape for each in group]), strict=True))

    def store(self, loss: Tensor, scale: Tensor) -> None:
        """Overwrite the gradients with those of `scale * loss`. Those written in place are not copied."""
        gradients = iter(torch.autograd.grad(loss, list(self.views), scale, materialize_grads=True))
        for group in self._groups:
            pairs = [(self.views[parameter], next(gradients)) for parameter in group]
            if pairs := [(view, gradient) for view, gradient in pairs if view.data_ptr() != gradient.data_ptr()]:
                torch._foreach_copy_([view for view, _ in pairs], [gradient for _, gradient in pairs])

    def accumulate[T](self, run_pass: Callable[[T], None], batches: Sequence[T]) -> None:
        """Leave the sum, taken in fp32, of the gradients that `run_pass` stores for each of `batches`."""
        totals: list[Tensor] = []
        for batch in batches[:-1]:
            run_pass(batch)
            if totals:
                for total, flat in zip(totals, self.flat, strict=True):
                    total.add_(flat)
            else:
                totals = [flat.to(torch.float32, copy=True) for flat in self.flat]
        run_pass(batches[-1])
        for total, flat in zip(totals, self.flat, strict=False):
            flat.add_(total)
