"""Labels for a whole text, by the architecture's own head. A long text gets the mean of its windows' logits."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from afrilm.core.example import Example
from afrilm.eval.decoding import ClassDecoder, MultiLabelDecoder
from afrilm.eval.heads.base import LogitsHead, average_groups

_THRESHOLDS = np.array(sorted(np.arange(2, 99, 2) / 100, key=lambda each: abs(each - 0.5)))  # Ties go to the first.
_FEWEST_FOR_OWN_THRESHOLD = 10  # Dev texts that have the label.


class SequenceHead(LogitsHead):
    auto_class = "AutoModelForSequenceClassification"
    by_word = False

    def __init__(self, labels: list[str], width: int) -> None:
        super().__init__(labels, width, ClassDecoder(labels))

    def encode_labels(self, examples: Sequence[Example]) -> np.ndarray:
        """An example that a teacher has labelled has its probabilities."""
        rows = [each.probabilities or [label == each.tags[0] for label in self.labels] for each in examples]
        return np.array(rows, np.float32)

    def compute_loss(self, outputs: Tensor, targets: Tensor, agreement: float) -> Tensor:
        losses = functional.cross_entropy(average_groups(outputs, targets[:, :2]), targets[:, 2:], reduction="none")
        return (losses * targets[:, 1]).sum()


def choose_thresholds(gold: np.ndarray, chances: np.ndarray) -> list[float]:
    """For the best F1 of each label. One with few examples takes the best for all labels together."""
    chosen = chances >= _THRESHOLDS[:, None, None]  # [thresholds, texts, labels]
    doubled_hits, totals = 2 * (chosen & gold).sum(1), chosen.sum(1) + gold.sum(0)
    own, shared = (doubled_hits / totals.clip(1)).argmax(0), (doubled_hits.sum(1) / totals.sum(1).clip(1)).argmax()
    return _THRESHOLDS[np.where(gold.sum(0) >= _FEWEST_FOR_OWN_THRESHOLD, own, shared)].tolist()


class MultiLabelHead(LogitsHead):
    auto_class = "AutoModelForSequenceClassification"
    by_word = False
    problem_type = "multi_label_classification"
    decoder: MultiLabelDecoder

    def __init__(self, labels: list[str], width: int, thresholds: list[float]) -> None:
        super().__init__(labels, width, MultiLabelDecoder(labels, thresholds))

    def encode_labels(self, examples: Sequence[Example]) -> np.ndarray:
        return np.array([[label in example.tags for label in self.labels] for example in examples])

    def compute_loss(self, outputs: Tensor, targets: Tensor, agreement: float) -> Tensor:
        """ZLPR (Su et al., 2022): a text's labels are to score above 0, and the others below.

        Under binary cross-entropy the many absent labels drown the few present, and a small model may learn nothing.
        """
        logits, present = average_groups(outputs, targets[:, :2]), targets[:, 2:] > 0
        sides = torch.stack([logits.masked_fill(present, -torch.inf), (-logits).masked_fill(~present, -torch.inf)])
        return functional.pad(sides, (0, 1)).logsumexp(2).sum(0) @ targets[:, 1]

    def calibrate(self, dev: Sequence[Example], predicted: list[Example]) -> list[Example]:
        chances = np.array([each.probabilities for each in predicted])
        self.decoder.thresholds = choose_thresholds(self.encode_labels(dev), chances)
        return list(map(self.decoder.with_labels, predicted))

    def calibration(self) -> dict[str, Any]:
        return {"thresholds": self.decoder.thresholds}
