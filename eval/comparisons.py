"""The intervals of a table's scores, and the differences between its models."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import combinations, groupby
from typing import NamedTuple

from afrilm.eval.analysis import Analysis
from afrilm.eval.significance import Difference, Resampled, paired_test
from afrilm.eval.tables import BASELINE, Summary

HEADER = ["data set", "test score", "model", "against", "difference", "95% interval", "p"]
NOTE = (
    "A paired test over the test items and the seeds, with no correction for the number of rows. "
    "It needs two seeds of each model."
)
_MOST_FOR_ALL_PAIRS = 4  # With more models, each is set against the best.


class Comparison(NamedTuple):
    summary: Summary
    against: Summary | None  # None for the baseline.
    mean: float
    tested: Difference | None  # None where a model has one seed.

    def cells(self) -> list[str]:
        own, tested = self.summary, self.tested
        against = self.against.label if self.against else BASELINE
        cells = [own.dataset, f"{own.task} {own.metric}", own.label, against, f"{self.mean:+.1f}"]
        if not tested:
            return [*cells, "", ""]
        p_value = f"{tested.p_value:.3f}" if tested.p_value >= 0.001 else "<0.001"
        return [*cells, "[{:+.1f}, {:+.1f}]".format(*tested.interval), p_value]


class Statistics:
    """It keeps what it has resampled, since a folder's tables are written anew after each run."""

    def __init__(self, analyses: Mapping[Hashable, Analysis]) -> None:
        self._analyses = analyses  # By `Result.key`.
        self._resampled: dict[Hashable, Resampled] = {}

    def analyses(self, summary: Summary) -> list[Analysis]:
        """Of each seed, or none: only a headline score on test has them, and no run of afrilm 0.3 or earlier."""
        found = [self._analyses[run.key] for run in summary.runs if run.key in self._analyses]
        return found if summary.is_headline and summary.split == "test" and len(found) == len(summary.runs) else []

    def _of(self, summary: Summary, baseline: bool = False) -> Resampled:
        key, analyses = (baseline, *(run.key for run in summary.runs)), self.analyses(summary)
        if key not in self._resampled:
            own = analyses[0].baseline_counts if baseline else None
            self._resampled[key] = Resampled.of([own] if own else [each.counts for each in analyses])
        return self._resampled[key]

    def interval(self, summary: Summary) -> tuple[float, float] | None:
        return self._of(summary).interval if self.analyses(summary) else None

    def _compare(self, one: Summary, other: Summary | None) -> Comparison:
        ours, theirs = self._of(one), self._of(other or one, baseline=other is None)
        has_seeds = all(len(each.runs) > 1 for each in (one, other) if each)
        mean = float(ours.scores.mean() - theirs.scores.mean())
        return Comparison(one, other, mean, paired_test(ours, theirs) if has_seeds else None)

    def comparisons(self, summaries: Sequence[Summary]) -> Iterator[Comparison]:
        """Within each line of the table, the better model first."""
        for _, line in groupby(filter(self.analyses, summaries), lambda each: (each.task, each.metric, each.dataset)):
            best, *others = ranked = sorted(line, key=lambda each: -each.mean)
            pairs = combinations(ranked, 2) if len(ranked) <= _MOST_FOR_ALL_PAIRS else ((best, each) for each in others)
            yield from (self._compare(*pair) for pair in pairs)
            yield from (self._compare(each, None) for each in ranked if self.analyses(each)[0].baseline_counts)
