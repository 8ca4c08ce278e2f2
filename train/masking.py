"""Masks sequences, and cuts them into micro-batches without changing what is masked."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from afrilm.core.ragged import Ragged
from afrilm.core.tokenization import word_starts
from afrilm.train.sampled_softmax import Candidates

NO_TARGET = -100


@dataclass(frozen=True)
class MaskedBatch:
    inputs: Ragged  # With the first and last special token.
    targets: np.ndarray  # For each input token, the id to predict there or NO_TARGET.
    candidates: Candidates | None = None  # What the softmax is over, if not the whole vocabulary.

    @cached_property
    def chosen(self) -> np.ndarray:
        return np.flatnonzero(self.targets != NO_TARGET)

    def take(self, rows: np.ndarray) -> MaskedBatch:
        places = self.inputs.locate(rows)
        inputs = Ragged(self.inputs.values[places.values], places.offsets)
        return MaskedBatch(inputs, self.targets[places.values], self.candidates)

    def micro_batches(self, rank: int, ranks: int, budget: int) -> list[MaskedBatch]:
        """This rank's. Each has at most `budget` tokens, or one sequence, and every rank has as many.

        Sequences of like length go together, which makes attention cheap.
        """
        lengths = self.inputs.lengths
        order = np.argsort(-lengths, kind="stable")
        middles = np.cumsum(lengths[order]) - lengths[order] / 2
        count = ranks * -(-lengths.sum() // (ranks * budget))
        while True:
            piece = (middles * count / lengths.sum()).astype(int)
            if ((np.bincount(piece, lengths[order]) <= budget) | (np.bincount(piece) == 1)).all():
                break
            count += ranks
        pieces = np.split(order, np.flatnonzero(np.diff(piece)) + 1)
        own = [self.take(rows) for rows in pieces[rank::ranks]]
        # ZeRO's collectives need every rank to run as many passes, so a rank that is short runs one with no targets.
        idle = MaskedBatch(Ragged.of([self.inputs[0][:1].tolist()]), np.array([NO_TARGET]))
        return own + [idle] * (-(-len(pieces) // ranks) - len(own))


class Masker:
    """Of the chosen tokens, 80% become the mask token, 10% a random token, and 10% stay."""

    def __init__(self, tokenizer: Any) -> None:
        self._first, self._last, self._mask = tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.mask_token_id
        self._ordinary = np.setdiff1d(np.arange(len(tokenizer)), tokenizer.all_special_ids)
        self._starts_word = word_starts(tokenizer)

    def __call__(
        self, sequences: Ragged, rate: float, whole_words: bool, generator: np.random.Generator
    ) -> MaskedBatch:
        inputs = sequences.framed(self._first, self._last)
        ids = inputs.values
        draws = generator.random(len(ids))
        if whole_words:
            draws = draws[np.cumsum(self._starts_word[ids] | (inputs.positions <= 1)) - 1]
        draws[inputs.offsets[:-1]] = draws[inputs.offsets[1:] - 1] = 1
        chosen = np.flatnonzero((draws < rate) | (draws == draws.min()))  # Never none, or the loss would be 0 / 0.
        targets = np.full(len(ids), NO_TARGET)
        targets[chosen] = ids[chosen]
        treatment = generator.random(len(chosen))
        ids[chosen] = np.select(
            [treatment < 0.8, treatment < 0.9], [self._mask, generator.choice(self._ordinary, len(chosen))], ids[chosen]
        )
        return MaskedBatch(inputs, targets)
