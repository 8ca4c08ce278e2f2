"""Which sequences a step trains on: a pure function of the data, the seed and the step."""

from collections.abc import Mapping

import numpy as np

from afrilm.core.ragged import Ragged
from afrilm.train.config import TrainConfig


class LanguageSampler:
    """Batches of one language each, with the languages interleaved as evenly as their shares allow."""

    def __init__(self, shards: Mapping[str, Ragged], config: TrainConfig) -> None:
        self.languages, self._shards, self._config = list(shards), list(shards.values()), config
        self._sizes = np.array([len(shard) for shard in self._shards])
        weights = self._sizes**config.language_exponent
        self.shares = weights / weights.sum()
        self._phases = np.random.default_rng([config.seed, 0]).random(len(shards))
        self._orders: dict[int, tuple[int, np.ndarray]] = {}

    def epochs(self, steps: float) -> dict[str, float]:
        """How many times each language's text is seen in so many steps."""
        sequences = steps * self._config.batches_per_step * self._config.batch_size
        return dict(zip(self.languages, (sequences * self.shares / self._sizes).tolist(), strict=True))

    def turns(self, first: int, count: int) -> list[tuple[int, int]]:
        """For `count` batches from number `first`: the language, and how many batches it has had before.

        A language's n-th batch is due at time (n + phase) / share, and batches go in order of that time. Batch b is due
        within as many time units of b as there are languages, so only that window needs sorting.
        """
        margin = 2 * len(self.shares)
        low, high = (
            np.ceil(max(0, time) * self.shares - self._phases).astype(int)
            for time in (first - margin, first + count + margin)
        )
        due = sorted(
            ((turn + self._phases[language]) / share, language, turn)
            for language, share in enumerate(self.shares)
            for turn in range(low[language], high[language])
        )
        return [(language, turn) for _, language, turn in due[first - low.sum() :][:count]]

    def _order(self, language: int, epoch: int) -> np.ndarray:
        if self._orders.get(language, (None,))[0] != epoch:
            generator = np.random.default_rng([self._config.seed, 1, language, epoch])
            self._orders[language] = epoch, generator.permutation(self._sizes[language])
        return self._orders[language][1]

    def _rows(self, language: int, turn: int) -> np.ndarray:
        size = self._config.batch_size
        epochs, places = np.divmod(np.arange(turn * size, (turn + 1) * size), self._sizes[language])
        rows = [self._order(language, epoch)[places[epochs == epoch]] for epoch in range(epochs[0], epochs[-1] + 1)]
        return np.concatenate(rows)

    def _step(self, step: int) -> list[tuple[Ragged, np.ndarray]]:
        count = self._config.batches_per_step
        turns = self.turns((step - 1) * count, count)
        return [(self._shards[language], self._rows(language, turn)) for language, turn in turns]

    def batches(self, step: int) -> list[Ragged]:
        """Steps count from 1."""
        return [shard.take(rows) for shard, rows in self._step(step)]

    def languages_of(self, step: int) -> list[str]:
        count = self._config.batches_per_step
        return [self.languages[language] for language, _ in self.turns((step - 1) * count, count)]

    def lengths(self, step: int) -> np.ndarray:
        """Of the step's sequences, without reading their tokens."""
        return np.concatenate([shard.offsets[rows + 1] - shard.offsets[rows] for shard, rows in self._step(step)])
