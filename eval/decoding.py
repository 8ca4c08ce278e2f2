"""From a model's logits to its labels, in numpy. The harness and a model served from ONNX both use these."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from afrilm.core.example import Example
from afrilm.eval.tagging_schemes import may_follow, with_ends

# The logits have a row for each word, or for each window of a text.
type Decoder = Callable[[np.ndarray, Example], Example]


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def viterbi(logits: np.ndarray, penalties: np.ndarray) -> list[int]:
    """The best path. `penalties` has a row for each previous label, and a last one for the start of the sentence."""
    greedy = logits.argmax(1)
    if not penalties[np.append(-1, greedy[:-1]), greedy].any():
        return greedy.tolist()
    best, pointers = logits[0] + penalties[-1], []
    for row in logits[1:]:
        ways = best[:, None] + penalties[:-1]
        pointers.append(ways.argmax(0))
        best = ways.max(0) + row
    path = [int(best.argmax())]
    for pointer in reversed(pointers):
        path.append(int(pointer[path[-1]]))
    return path[::-1]


class TagDecoder:
    def __init__(self, labels: Sequence[str], constrained: bool = False, restore_ends: bool = False) -> None:
        """`constrained` gives well-formed entities only. `restore_ends` gives IOBES from a model that learnt IOB2."""
        self._labels, self._restore_ends = labels, restore_ends
        allowed = [[not constrained or may_follow(before, tag) for tag in labels] for before in (*labels, "O")]
        self._penalties = np.where(allowed, 0, -np.inf)

    def __call__(self, logits: np.ndarray, example: Example) -> Example:
        path = viterbi(logits, self._penalties)
        tags, chances = [self._labels[label] for label in path], softmax(logits)[np.arange(len(path)), path]
        tags = with_ends(tags) if self._restore_ends else tags
        return replace(example, tags=tuple(tags), probabilities=tuple(chances.tolist()))


class ClassDecoder:
    def __init__(self, labels: Sequence[str]) -> None:
        self._labels = labels

    def __call__(self, logits: np.ndarray, example: Example) -> Example:
        chances = softmax(logits.mean(0))
        return replace(example, tags=(self._labels[int(chances.argmax())],), probabilities=tuple(chances.tolist()))


class MultiLabelDecoder:
    def __init__(self, labels: Sequence[str], thresholds: Sequence[float]) -> None:
        self._labels, self.thresholds = labels, list(thresholds)

    def with_labels(self, example: Example) -> Example:
        """Those whose probabilities reach their thresholds."""
        rows = zip(self._labels, example.probabilities, self.thresholds, strict=True)
        return replace(example, tags=tuple(label for label, chance, threshold in rows if chance >= threshold))

    def __call__(self, logits: np.ndarray, example: Example) -> Example:
        chances = (1 + np.tanh(logits.mean(0) / 2)) / 2  # The sigmoid, in a form that cannot overflow.
        return self.with_labels(replace(example, probabilities=tuple(chances.tolist())))
