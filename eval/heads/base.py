"""What the fine-tuning loop needs from a head."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from afrilm.core.example import Example
from afrilm.core.ragged import Ragged, offsets_of
from afrilm.eval.decoding import Decoder


def describe_groups(sizes: np.ndarray) -> np.ndarray:
    """For consecutive groups of rows, return two columns: a row's index in its group, and 1 / the group's size."""
    rows = Ragged(np.empty(sizes.sum()), offsets_of(sizes))
    return np.column_stack([rows.positions, 1 / np.repeat(sizes, sizes)])


def average_groups(values: Tensor, groups: Tensor) -> Tensor:
    """Give each row of `values` the mean of its group, as `describe_groups` describes it. Padding rows get zeros."""
    first_rows = torch.arange(len(values), device=values.device) - groups[:, 0].long()
    return torch.zeros_like(values).index_add(0, first_rows, values * groups[:, 1:]).index_select(0, first_rows)


class Head(torch.nn.Module, ABC):
    """`outputs` has a row for each anchor of each example, end to end. A unit is a word if `by_word`, else a text."""

    auto_class: ClassVar[str]  # The transformers class that makes the outputs: logits, or hidden states.
    by_word: ClassVar[bool] = True  # Or by text.
    problem_type: ClassVar[str | None] = None  # For the transformers configuration.

    def __init__(self, labels: list[str], width: int) -> None:
        super().__init__()
        self.labels = labels
        self._label_ids = {label: number for number, label in enumerate(labels)}

    @abstractmethod
    def encode_labels(self, examples: Sequence[Example]) -> np.ndarray:
        """Return a row of numbers for each unit of `examples`. It is called once for a training split."""

    def build_targets(self, labels: np.ndarray, anchor_counts: np.ndarray) -> np.ndarray:
        """Return a row for each anchor, from an epoch's units. By default, `describe_groups` and the unit's labels."""
        return np.column_stack([describe_groups(anchor_counts), np.repeat(labels, anchor_counts, 0)])

    @abstractmethod
    def compute_loss(self, outputs: Tensor, targets: Tensor, agreement: float) -> Tensor:
        """Return the loss, summed over units. `agreement` weighs a penalty for outputs that should be alike.

        A CUDA graph records it, so it must not wait for the device. Rows of zeros in `targets` are padding.
        """

    @abstractmethod
    def predict(self, outputs: Tensor, anchor_counts: Sequence[int], examples: Sequence[Example]) -> list[Example]: ...

    def calibrate(self, dev: Sequence[Example], predicted: list[Example]) -> list[Example]:
        """Fits what is chosen on dev, such as thresholds, and returns the predictions as they then are."""
        return predicted

    def calibration(self) -> dict[str, Any]:
        """What `calibrate` chose, as arguments for the constructor."""
        return {}


class LogitsHead(Head):
    """The transformers model gives the logits, so a decoder is all that prediction needs."""

    def __init__(self, labels: list[str], width: int, decoder: Decoder) -> None:
        super().__init__(labels, width)
        self.decoder = decoder

    def predict(self, outputs: Tensor, anchor_counts: Sequence[int], examples: Sequence[Example]) -> list[Example]:
        logits = Ragged(outputs.cpu().numpy(), offsets_of(anchor_counts))
        return [self.decoder(logits[index], example) for index, example in enumerate(examples)]
