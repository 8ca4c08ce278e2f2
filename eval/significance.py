"""Bootstrap intervals over test items, and a paired test of two models that allows for their seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse, stats

from afrilm.eval.analysis import ItemCounts

RESAMPLES, CONFIDENCE = 2000, 0.95
_DRAWS_AT_ONCE = 2**22


@dataclass(frozen=True)
class Resampled:
    """A model's scores on one test set. Any two on that set were resampled alike, so they can be paired."""

    scores: np.ndarray  # [seeds]
    resamples: np.ndarray  # [seeds, resamples]

    @classmethod
    def of(cls, seeds: Sequence[ItemCounts], resamples: int = RESAMPLES) -> Self:
        size, matrices = seeds[0].size, []
        for counts in seeds:
            names, labels = np.unique(counts.labels, return_inverse=True)
            places, shape = (counts.items, labels), (size, len(names))
            matrices.append([sparse.csr_array((each, places), shape, float) for each in (counts.hits, counts.totals)])

        def score(items: np.ndarray, axis: int = -1) -> np.ndarray:
            """[seeds, draws], from the items of each draw. As in scikit-learn, an absent label does not count."""
            times, found = np.array([np.bincount(row, minlength=size) for row in np.atleast_2d(items)]), []
            for hits, totals in ((times @ each for each in pair) for pair in matrices):
                found.append(100 * (2 * hits / totals.clip(1)).sum(1) / (totals > 0).sum(1).clip(1))
            return np.reshape(found, (len(seeds), *items.shape[:-1]))

        items, batch = np.arange(size), max(1, _DRAWS_AT_ONCE // size)
        if size == 1:
            return cls(score(items), score(items)[:, None].repeat(resamples, 1))
        drawn = stats.bootstrap((items,), score, n_resamples=resamples, batch=batch, method="percentile", rng=0)
        return cls(score(items), drawn.bootstrap_distribution)

    @property
    def interval(self) -> tuple[float, float]:
        """Of the mean over these seeds, had the test set been another sample of the same size."""
        low, high = np.quantile(self.resamples.mean(0), [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
        return float(low), float(high)

    @property
    def seed_variance(self) -> float:
        """Of the mean, from the choice of seeds. It leaves out their differences item by item, which resampling has."""
        if (count := len(self.scores)) == 1:
            return 0.0
        by_item = (self.resamples - self.resamples.mean(0)).var(1).sum() / (count - 1)
        return max(0.0, float(self.scores.var(ddof=1) - by_item)) / count


@dataclass(frozen=True)
class Difference:
    mean: float
    interval: tuple[float, float]
    p_value: float


def paired_test(one: Resampled, other: Resampled) -> Difference:
    """A t-test, whose variance is that of resampling the items for both at once, and that of each one's seeds.

    A side with one run is taken to have no seed, as a baseline has none.
    """
    mean = float(one.scores.mean() - other.scores.mean())
    variance = (one.resamples.mean(0) - other.resamples.mean(0)).var() + one.seed_variance + other.seed_variance
    if variance < 1e-12:
        return Difference(mean, (mean, mean), float(abs(mean) < 1e-6))
    # Satterthwaite's degrees of freedom: the items are many, and the seeds few.
    seeded = [each.scores for each in (one, other) if len(each.scores) > 1]
    uncertainty = sum((scores.var(ddof=1) / len(scores)) ** 2 / (len(scores) - 1) for scores in seeded)
    null = stats.t(max(1, variance**2 / max(uncertainty, 1e-12)), scale=variance**0.5)
    low, high = mean + np.array(null.interval(CONFIDENCE))
    return Difference(mean, (float(low), float(high)), float(2 * null.sf(abs(mean))))
