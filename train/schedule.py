"""What changes over a run: the learning rates, the masking rate and dropout."""

from dataclasses import dataclass
from typing import NamedTuple

from afrilm.train.config import TrainConfig


class Rates(NamedTuple):
    body: float
    embeddings: float
    dropout: float


@dataclass(frozen=True)
class Schedule:
    """Each method describes the step that follows `step` steps and `seconds` of training."""

    config: TrainConfig

    def progress(self, step: int, seconds: float) -> float:
        """The share of the run that is done."""
        return step / self.config.steps if self.config.steps else seconds / (self.config.time or 1)

    def is_decaying(self, step: int, seconds: float) -> bool:
        return self.progress(step, seconds) >= 1 - self.config.decay

    def mask_rate(self, step: int, seconds: float) -> float:
        first, last = self.config.first_mask_rate, self.config.mask_rate
        return last + (first - last) * max(0, 1 - self.progress(step, seconds))

    def _learning_rate(self, step: int, seconds: float, begins_at: float) -> float:
        """0 until the share `begins_at` of the run, then a linear warm-up, a plateau and a linear decay."""
        config, mean_step_seconds = self.config, seconds / max(step, 1)
        start, end = self.progress(step, seconds), self.progress(step + 1, seconds + mean_step_seconds)
        if start < begins_at:
            return 0.0
        rising = (end - begins_at) / config.warmup if config.warmup else 1
        falling = (1 - start) / config.decay if config.decay else 1
        return config.learning_rate * max(0, min(1, rising, falling))

    def rates(self, step: int, seconds: float, epochs: float = 0) -> Rates:
        """`epochs` is how often the most repeated language has been seen."""
        config = self.config
        return Rates(
            body=self._learning_rate(step, seconds, config.embeddings_first),
            embeddings=self._learning_rate(step, seconds, 0) * config.embedding_boost,
            dropout=config.dropout if epochs >= config.dropout_after else 0,
        )

    @property
    def full_dropout(self) -> float:
        """The rate once dropout has begun, which is also the exported model's."""
        return self.config.dropout
