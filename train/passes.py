"""A step's forward and backward passes as CUDA graphs, which leave their sum in flat gradients."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from afrilm.core.cuda_graphs import GraphedPasses
from afrilm.core.fixed_batch import FixedBatch, Shape
from afrilm.core.flat_tensors import FlatGradients
from afrilm.train.objective import MaskedLM
from afrilm.train.shapes import build_empty_batch


class GradientPasses:
    def __init__(self, objective: MaskedLM, groups: Sequence[Sequence[Tensor]]) -> None:
        """`groups` hold the model's parameters, already in the dtype that it computes in."""
        self._objective, self.gradients = objective, FlatGradients(groups)
        objective.operators.gradient_buffers = self.gradients.views
        self._device = groups[0][0].device
        self._scale, self.loss = (torch.zeros((), device=self._device) for _ in range(2))

    def _run_pass(self, shape: Shape, values: Tensor) -> None:
        loss = self._objective.compute_fixed_loss(shape, values)
        self.gradients.store(loss, self._scale)
        self.loss.add_(loss.detach())

    def reset_graphs(self, largest: Shape) -> None:
        """Required before `run`, and after a change of dropout. Smaller shapes reuse the memory of `largest`."""
        self._graphs = GraphedPasses(self._device)
        self._graphs.run(self._run_pass, build_empty_batch(largest))

    def run(self, micro_batches: Sequence[FixedBatch], weight: float, loss_scale: Tensor | float | None = None) -> None:
        """Set `loss` to the summed loss, and `gradients` to those of `weight * loss_scale * loss`."""
        self._scale.fill_(weight)
        if loss_scale is not None:
            self._scale.mul_(loss_scale)
        self.loss.zero_()
        self.gradients.accumulate(partial(self._graphs.run, self._run_pass), micro_batches)
