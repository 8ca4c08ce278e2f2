"""Muon's update of one of ZeRO's flat partitions, which holds pieces of matrices."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from afrilm.core.cuda_graphs import GraphedCall
from afrilm.train.distributed import Distributed

_QUINTIC = 3.4445, -4.7750, 2.0315

type _Spans = list[tuple[int, int, int]]  # Where a matrix lies in the ranks' partitions, as (rank, start, end).


def orthogonalise(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Five Newton-Schulz steps take the singular values of each of a stack of `matrices` to about 1 (Jordan, 2024).

    The products are in `dtype`. Once normalised, every value is within fp16's range.
    """
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT.contiguous(), dtype).mT
    a, b, c = _QUINTIC
    norms = torch.linalg.matrix_norm(matrices.float(), keepdim=True).clamp(1e-7)
    matrices = (matrices / norms.to(matrices.dtype)).to(dtype)
    for _ in range(5):
        gram = torch.bmm(matrices, matrices.mT)
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal(0, 1, 2).add_(a)
        matrices = torch.bmm(factor, matrices)
    return matrices


def _find_spans(marks: Tensor) -> dict[int, _Spans]:
    spans = defaultdict(list)
    for rank, own_marks in enumerate(marks):
        numbers, counts = own_marks.unique_consecutive(return_counts=True)
        for number, count, end in zip(numbers.tolist(), counts.tolist(), counts.cumsum(0).tolist(), strict=True):
            if number:
                spans[int(number) - 1].append((rank, end - count, end))
    return spans


class MuonUpdate:
    """As `torch.optim.Muon` with `match_rms_adamw`, so that it can share a learning rate with AdamW."""

    def __init__(
        self,
        partition: Tensor,
        marks: Tensor,
        shapes: Sequence[torch.Size],
        dtype: torch.dtype,
        distributed: Distributed,
        is_graphed: bool,
    ) -> None:
        """`marks` is laid out like `partition`, with the number of each element's matrix, counted from 1.

        With `is_graphed`, the orthogonalisation is a CUDA graph of its own, and `partition` must stay in place.
        """
        self._partition, self._dtype, self._distributed = partition, dtype, distributed
        self._by_shape: dict[torch.Size, list[_Spans]] = defaultdict(list)
        for number, spans in _find_spans(distributed.stack(marks)).items():
            if any(rank == distributed.rank for rank, _, _ in spans):
                self._by_shape[shapes[number]].append(spans)
        # Not fp16, in which small gradients would vanish.
        self._direction_dtype = dtype if dtype == torch.bfloat16 else torch.float32
        self._rate = partition.new_zeros((), dtype=torch.float64)
        self._graph = GraphedCall(partition.device) if is_graphed else None
        graph_inputs = (distributed.size, partition.numel()) if is_graphed else (0,)
        self._graph_inputs = partition.new_zeros(graph_inputs, dtype=self._direction_dtype)

    @torch.no_grad()
    def _subtract_orthogonalised(self, directions: Tensor) -> None:
        for shape, matrices in self._by_shape.items():
            spans = [span for matrix in matrices for span in matrix]
            stack = torch.cat([directions[rank, start:end] for rank, start, end in spans]).view(-1, *shape)
            updates = orthogonalise(stack, self._dtype).flatten().to(self._partition.device)
            step_size = (self._rate * 0.2 * max(shape) ** 0.5).float()
            for (rank, start, end), update in zip(spans, updates.split([b - a for _, a, b in spans]), strict=True):
                if rank == self._distributed.rank:
                    self._partition.view(-1)[start:end].addcmul_(update, step_size, value=-1)

    def apply(self, direction: Tensor, rate: Tensor | float) -> None:
        """`direction` is this rank's part of the gradient with Nesterov momentum."""
        directions = self._distributed.stack(direction.to(self._direction_dtype))
        self._rate.fill_(rate)
        if self._graph:
            self._graph.run(partial(self._subtract_orthogonalised, self._graph_inputs.copy_(directions)))
        else:
            self._subtract_orthogonalised(directions)
