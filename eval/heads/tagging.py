"""A tag for each word, by a linear layer on its first piece."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from afrilm.core.example import Example
from afrilm.core.ragged import offsets_of
from afrilm.eval.decoding import TagDecoder
from afrilm.eval.heads.base import LogitsHead, average_groups, describe_groups
from afrilm.eval.tagging_schemes import entity_tags, inside_tag, without_ends


def piece_weights(pieces_per_word: np.ndarray) -> np.ndarray:
    """A word's later pieces together count as much as its first, which a long word's would otherwise drown."""
    weights = np.repeat(1 / np.maximum(pieces_per_word - 1, 1), pieces_per_word).astype(np.float32)
    weights[offsets_of(pieces_per_word)[:-1][pieces_per_word > 0]] = 1
    return weights


class TaggingHead(LogitsHead):
    auto_class = "AutoModelForTokenClassification"

    def __init__(self, labels: list[str], width: int, constrained: bool = False, restore_ends: bool = False) -> None:
        super().__init__(labels, width, TagDecoder(labels, constrained, restore_ends))

    def gold_tags(self, example: Example) -> Sequence[str]:
        return example.tags

    def later_piece_tag(self, tag: str) -> str:
        return tag

    def type_logits(self, logits: Tensor) -> Tensor:
        """What all the pieces of a span should agree on."""
        return logits

    def span_starts(self, example: Example) -> list[bool]:
        return [True] * len(example.words)

    def encode_labels(self, examples: Sequence[Example]) -> np.ndarray:
        """For each word: the label of its first piece, that of its later pieces, and whether it starts a span."""
        ids = self._label_ids
        # The paper's recipe labels first pieces alone, so its labels may lack those of later ones.
        later_ids = np.array([ids.get(self.later_piece_tag(tag), index) for tag, index in ids.items()])
        first = np.array([ids[tag] for example in examples for tag in self.gold_tags(example)])
        starts = [start for example in examples for start in self.span_starts(example)]
        return np.column_stack([first, later_ids[first], starts])

    def build_targets(self, labels: np.ndarray, anchor_counts: np.ndarray) -> np.ndarray:
        """For each piece: `describe_groups` of the spans, its label, and its weight."""
        first, later, starts = labels.T
        piece_labels = np.repeat(later, anchor_counts)
        piece_labels[offsets_of(anchor_counts)[:-1][anchor_counts > 0]] = first[anchor_counts > 0]
        spans = describe_groups(np.add.reduceat(anchor_counts, np.flatnonzero(starts)))
        return np.column_stack([spans, piece_labels, piece_weights(anchor_counts)])

    def compute_disagreement(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Return the variance of the logits within each span, averaged over the types and summed over the spans.

        Probabilities would not do: on training words, which the model is sure of, those agree already.
        """
        logits = self.type_logits(outputs)
        logits = logits - logits.mean(1, keepdim=True)
        return (logits - average_groups(logits, targets[:, :2])).square().mean(1) @ targets[:, 1]

    def compute_loss(self, outputs: Tensor, targets: Tensor, agreement: float) -> Tensor:
        loss = functional.cross_entropy(outputs, targets[:, 2].long(), reduction="none") @ targets[:, 3]
        return loss + agreement * self.compute_disagreement(outputs, targets) if agreement else loss


class EntityHead(TaggingHead):
    def __init__(self, labels: list[str], width: int, constrained: bool, restore_ends: bool = False) -> None:
        super().__init__(labels, width, constrained, restore_ends)
        self._restore_ends = restore_ends
        types = np.array([tag[2:] for tag in labels])
        not_of_type = np.where(np.unique(types)[:, None] == types, 0, -np.inf).astype(np.float32)
        self._not_of_type = torch.nn.Buffer(torch.from_numpy(not_of_type), persistent=False)

    def gold_tags(self, example: Example) -> Sequence[str]:
        return without_ends(entity_tags(example)) if self._restore_ends else entity_tags(example)

    def later_piece_tag(self, tag: str) -> str:
        return inside_tag(tag)

    def type_logits(self, logits: Tensor) -> Tensor:
        """`B-` and `I-` together."""
        return (logits[:, None] + self._not_of_type).logsumexp(2)

    def span_starts(self, example: Example) -> list[bool]:
        """A span is an entity, or a word outside any."""
        pairs = pairwise(["O", *self.gold_tags(example)])
        return [tag == "O" or tag != inside_tag(before) for before, tag in pairs]
