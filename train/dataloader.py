"""The masked micro-batches of each training step, and of the held-out text."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from afrilm.core.fixed_batch import Shape
from afrilm.core.ragged import Ragged
from afrilm.core.shards import PreparedData
from afrilm.train.config import TrainConfig
from afrilm.train.masking import MaskedBatch, Masker
from afrilm.train.objective import MicroBatch
from afrilm.train.sampled_softmax import CandidateSampler, is_worthwhile
from afrilm.train.sampler import LanguageSampler
from afrilm.train.schedule import Schedule
from afrilm.train.shapes import choose_largest_shape, pad_batch

_HELD_OUT_RATE = 0.15  # Whatever the settings and the seed, so that the losses of different runs can be compared.
_STEPS_SAMPLED = 128


@dataclass(frozen=True)
class StepBatch:
    micro_batches: Sequence[MicroBatch]  # This rank's.
    targets: int  # Over all ranks, as are the tokens.
    tokens: int


class DataLoader:
    def __init__(
        self,
        data: PreparedData,
        tokenizer: Any,
        config: TrainConfig,
        rank: int,
        ranks: int,
        micro_batch_tokens: int,
        fixed_shapes: bool = False,
        allows_sampling: bool = True,
    ) -> None:
        """Without `allows_sampling`, the softmax is over the whole vocabulary, whatever `config` says."""
        self.sampler = LanguageSampler(data.shards("train"), config)
        self._data, self._masker, self._config = data, Masker(tokenizer), config
        self._rank, self._ranks, self._micro_batch_tokens = rank, ranks, micro_batch_tokens
        self._fixed_shapes, self._candidates = fixed_shapes, None
        if is_worthwhile(config.sampled_softmax, len(tokenizer)) and allows_sampling:
            self._candidates = CandidateSampler(data.shards("train"), len(tokenizer), config.sampled_softmax)

    @property
    def samples_softmax(self) -> bool:
        return self._candidates is not None

    def estimate_largest_shape(self) -> Shape:
        totals = (int((self.sampler.lengths(step) + 2).sum()) for step in range(1, _STEPS_SAMPLED + 1))
        rate, max_length = max(self._config.mask_rate, self._config.first_mask_rate), self._data.manifest.max_length
        return choose_largest_shape(max(totals) // self._ranks, rate, self._micro_batch_tokens, max_length)

    def _step_batch(self, masked: MaskedBatch) -> StepBatch:
        budget, token_count = self._micro_batch_tokens, len(masked.targets)
        is_one_pass = self._fixed_shapes and self._ranks == 1 and token_count <= budget
        parts = [masked] if is_one_pass else masked.micro_batches(self._rank, self._ranks, budget)
        max_length = self._data.manifest.max_length
        micro_batches = [pad_batch(part, budget, max_length) if self._fixed_shapes else part for part in parts]
        return StepBatch(micro_batches, len(masked.chosen), token_count)

    def step(self, step: int, seconds: float = 0) -> StepBatch:
        """Every rank masks the whole step, which costs little and spares a collective to count the targets."""
        config = self._config
        generator = np.random.default_rng([config.seed, 2, step])
        sequences, rate = Ragged.join(self.sampler.batches(step)), Schedule(config).mask_rate(step - 1, seconds)
        masked = self._masker(sequences, rate, config.whole_word_masking, generator)
        if self._candidates:
            candidates = self._candidates(self.sampler.languages_of(step), masked.targets[masked.chosen], generator)
            masked = replace(masked, candidates=candidates)
        return self._step_batch(masked)

    def held_out(self, tokens: int) -> dict[str, StepBatch]:
        """About `tokens` tokens of each language, with masks that never change."""
        sets = {}
        for language, shard in self._data.shards("eval").items():
            generator = np.random.default_rng(0)
            rows = generator.permutation(len(shard))
            rows = rows[: np.searchsorted(np.cumsum(shard.lengths[rows]), tokens) + 1]
            sets[language] = self._step_batch(self._masker(shard.take(rows), _HELD_OUT_RATE, False, generator))
        return sets
