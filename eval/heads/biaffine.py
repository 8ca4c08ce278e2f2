"""A biaffine parser (Dozat and Manning, 2017), decoded to the best tree with one root."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from ufal.chu_liu_edmonds import chu_liu_edmonds

from afrilm.core.errors import UserError
from afrilm.core.example import Example
from afrilm.core.packing import to_device
from afrilm.core.ragged import Ragged, offsets_of, split_by_budget
from afrilm.eval.decoding import softmax
from afrilm.eval.heads.base import Head

LONGEST_SENTENCE = 4096  # Words. Scoring every pair of them takes memory by the square.
_ARC, _RELATION, _FARTHEST = 384, 96, 20
_PREDICTION_WORDS = {"cpu": 256, "cuda": 2048}  # Scored against each other at a time, whatever their sentences.
_IMPOSSIBLE = -1e4


def best_tree(scores: np.ndarray) -> list[int]:
    """Heads from `scores` [word, root and words]. The tree may be non-projective."""
    graph = np.full((scores.shape[1], scores.shape[1]), np.nan)  # NaN is no arc. The root's own row has none.
    graph[1:] = np.where(np.isfinite(scores), scores, np.nan)
    # With this much off each arc from the root, no second one can pay for itself.
    graph[:, 0] -= 1 + len(graph) * (np.nanmax(graph) - np.nanmin(graph))
    return chu_liu_edmonds(graph)[0][1:]


def _describe_words(lengths: Sequence[int]) -> np.ndarray:
    """Return two columns: each word's index in its sentence, and that sentence's length."""
    if max(lengths) > LONGEST_SENTENCE:
        raise UserError(
            f"a sentence of {max(lengths):,} words is over the parser's {LONGEST_SENTENCE:,}; "
            "put one sentence on each line"
        )
    words = Ragged(np.empty(sum(lengths)), offsets_of(lengths))
    return np.column_stack([words.positions, np.repeat(lengths, lengths)])


class BiaffineHead(Head):
    auto_class = "AutoModel"

    def __init__(self, labels: list[str], width: int) -> None:
        super().__init__(labels, width)
        self.roles = nn.Sequential(
            nn.Dropout(0.1), nn.Linear(width, 2 * (_ARC + _RELATION)), nn.GELU(), nn.Dropout(0.2)
        )
        self.root = nn.Parameter(torch.randn(1, _ARC + _RELATION) * 0.1)
        self.arcs = nn.Linear(_ARC, _ARC)
        self.distances = nn.Linear(_ARC, 2 * _FARTHEST + 1)  # How far away, and on which side, a word expects its head.
        self.relations = nn.Linear(_RELATION, len(labels) * (_RELATION + 1))
        for layer in self.arcs, self.distances, self.relations:
            nn.init.zeros_(layer.weight)

    def _score_arcs(self, outputs: Tensor, positions: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return arc scores [words, 1 + words], the words as dependents, and the root and the words as heads.

        The words are those of several sentences. Arcs between sentences, and from a word to itself, are masked.
        """
        dependents, heads = self.roles(outputs).chunk(2, -1)
        sources, candidates = dependents[:, :_ARC], torch.cat([self.root, heads])
        columns = torch.arange(len(candidates), device=outputs.device)
        offsets, is_word = columns - columns[1:, None], columns > 0
        scores = self.distances(sources).gather(1, offsets.clamp(-_FARTHEST, _FARTHEST) + _FARTHEST) * is_word
        scores = torch.addmm(scores, self.arcs(sources), candidates[:, :_ARC].T, alpha=_ARC**-0.25)
        is_excluded = (offsets < -positions[:, None]) | (offsets >= (lengths - positions)[:, None]) | (offsets == 0)
        return scores.masked_fill(is_excluded & is_word, _IMPOSSIBLE), dependents[:, _ARC:], candidates[:, _ARC:]

    def _score_relations(self, dependents: Tensor, candidates: Tensor, columns: Tensor) -> Tensor:
        weights = self.relations(dependents).view(len(dependents), len(self.labels), -1)
        return (weights * functional.pad(candidates.index_select(0, columns), (0, 1), value=1)[:, None]).sum(-1)

    @staticmethod
    def _find_columns(heads: Tensor, positions: Tensor) -> Tensor:
        """Map each word's head, counted within its sentence, to its column of the arc scores."""
        return (torch.arange(len(heads), device=heads.device) - positions + heads) * (heads > 0)

    def encode_labels(self, examples: Sequence[Example]) -> np.ndarray:
        heads = [head for example in examples for head in example.heads]
        relations = [self._label_ids[relation] for example in examples for relation in example.relations]
        return np.column_stack([_describe_words([len(example.words) for example in examples]), heads, relations])

    def build_targets(self, labels: np.ndarray, anchor_counts: np.ndarray) -> np.ndarray:
        return labels

    def compute_loss(self, outputs: Tensor, targets: Tensor, agreement: float) -> Tensor:
        positions, lengths, heads, labels = targets.long().T
        arcs, dependents, candidates = self._score_arcs(outputs, positions, lengths)
        columns = self._find_columns(heads, positions)
        pairs = (arcs, columns), (self._score_relations(dependents, candidates, columns), labels)
        arc_losses, relation_losses = (
            functional.cross_entropy(logits, gold, reduction="none") for logits, gold in pairs
        )
        return ((arc_losses + relation_losses) * (lengths > 0)).sum()

    def _parse(self, outputs: Tensor, lengths: Sequence[int], examples: Sequence[Example]) -> list[Example]:
        positions, sentence_lengths = to_device(_describe_words(lengths), outputs.device).T
        arcs, dependents, candidates = self._score_arcs(outputs, positions, sentence_lengths)
        on_host, bounds = arcs.cpu().numpy(), pairwise(offsets_of(lengths).tolist())
        scores = [np.hstack([on_host[first:end, :1], on_host[first:end, first + 1 : end + 1]]) for first, end in bounds]
        trees = list(map(best_tree, scores))
        heads = to_device(np.concatenate(trees), outputs.device)
        relations = self._score_relations(dependents, candidates, self._find_columns(heads, positions))
        if "root" in self.labels:
            relations[:, self.labels.index("root")] = torch.where(heads == 0, torch.inf, -torch.inf)
        names = (self.labels[label] for label in relations.argmax(1).tolist())
        return [
            replace(
                example,
                heads=tuple(tree),
                relations=tuple(next(names) for _ in tree),
                probabilities=tuple(softmax(own)[np.arange(len(tree)), tree].tolist()),
            )
            for example, tree, own in zip(examples, trees, scores, strict=True)
        ]

    def predict(self, outputs: Tensor, anchor_counts: Sequence[int], examples: Sequence[Example]) -> list[Example]:
        offsets, parsed = offsets_of(anchor_counts).tolist(), []
        for first, end in pairwise(split_by_budget(offsets, 0, len(examples), _PREDICTION_WORDS[outputs.device.type])):
            parsed += self._parse(outputs[offsets[first] : offsets[end]], anchor_counts[first:end], examples[first:end])
        return parsed
