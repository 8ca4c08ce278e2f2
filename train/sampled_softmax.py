"""A softmax over a sample of the vocabulary, most of which belongs to other languages than a step's.

Each piece is drawn with a known chance, and its logit is raised by the log of one over that chance. The softmax's
denominator is then an unbiased estimate of the full one. A step's own targets are always drawn.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from afrilm.core.kernels import summed_cross_entropy
from afrilm.core.operators import Operators
from afrilm.core.ragged import Ragged

_COUNTED = 1_000_000  # Tokens of each language, at most.


class Candidates(NamedTuple):
    ids: np.ndarray  # Sorted.
    corrections: np.ndarray


def is_worthwhile(count: int, vocab_size: int) -> bool:
    return 0 < count < vocab_size / 2


class CandidateSampler:
    """A piece's chance goes with the square root of its frequency in the step's languages."""

    def __init__(self, shards: Mapping[str, Ragged], vocab_size: int, count: int) -> None:
        self._count, self._frequencies = count, {}
        for language, shard in shards.items():
            sample = shard.take(np.arange(0, len(shard), len(shard.values) // _COUNTED + 1)).values
            self._frequencies[language] = (np.bincount(sample, minlength=vocab_size) + 0.5) / len(sample)

    def __call__(self, languages: Iterable[str], targets: np.ndarray, generator: np.random.Generator) -> Candidates:
        weights = np.sum([self._frequencies[language] for language in languages], axis=0) ** 0.5
        chances = np.minimum(1, self._count * weights / weights.sum())
        chances[targets] = 1
        ids = np.flatnonzero(generator.random(len(chances)) < chances)
        return Candidates(ids, -np.log(chances[ids]).astype(np.float32))


class OutputLayer(torch.nn.Linear):
    """Takes the place of a stock model's output layer, which is the last module of each masked-language-model head."""

    _request: tuple[Operators, Tensor, Candidates | None] | None = None

    @contextmanager
    def returning_loss(self, operators: Operators, targets: Tensor, candidates: Candidates | None) -> Iterator[None]:
        """Make `forward` return the summed loss in place of logits. With `candidates`, `targets` index into them."""
        self._request = operators, targets, candidates
        try:
            yield
        finally:
            self._request = None

    def forward(self, input: Tensor) -> Tensor:
        if self._request is None:
            return super().forward(input)
        operators, targets, candidates = self._request
        if candidates is None:
            return operators.compute_cross_entropy(input, self, targets)
        ids, bias = (torch.from_numpy(each).to(input.device) for each in candidates)
        if self.bias is not None:
            bias = bias + self.bias.index_select(0, ids)
        logits = functional.linear(input, self.weight.index_select(0, ids), bias.to(input.dtype))
        return summed_cross_entropy(logits, targets)
