"""What goes wrong, for one model on one test set."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from afrilm.eval import tasks
from afrilm.eval.analysis import Analysis, Mistake
from afrilm.eval.metrics import percent
from afrilm.eval.tables import Summary

_MOST_LABELS = 16  # In the confusion matrix. The rest are put together.
NONE, OTHERS = "(none)", "(others)"

type _Confusion = Counter[tuple[str, str]]


def _by_label(confusion: _Confusion, seeds: int) -> list[list[object]]:
    """The worst first."""
    gold, predicted = Counter[str](), Counter[str]()
    for (true, guess), count in confusion.items():
        gold[true] += count
        predicted[guess] += count
    lines = []
    for label in gold.keys() - {NONE}:
        hits = confusion[label, label]
        scores = (
            percent(2 * hits, gold[label] + predicted[label]),
            percent(hits, predicted[label]),
            percent(hits, gold[label]),
        )
        lines.append((scores, label, gold[label] // seeds))
    return [[label, *(f"{each:.1f}" for each in scores), count] for scores, label, count in sorted(lines)]


def _matrix(confusion: _Confusion) -> tuple[list[str], list[tuple[str, list[int]]]]:
    """The columns, and each row with its counts. Of many labels, those in the most mistakes are shown."""
    mistakes = Counter[str]()
    for pair, count in confusion.items():
        for label in pair:
            mistakes[label] += count if pair[0] != pair[1] else 0
    shown = {label for label, _ in mistakes.most_common(_MOST_LABELS)} | {NONE}
    cells: _Confusion = Counter()
    for (true, guess), count in confusion.items():
        if true in shown or guess in shown:
            cells[true if true in shown else OTHERS, guess if guess in shown else OTHERS] += count
    rows, columns = (sorted({pair[side] for pair in cells}, key=lambda name: (name[0] == "(", name)) for side in (0, 1))
    return columns, [(row, [cells[row, column] for column in columns]) for row in rows]


@dataclass(frozen=True)
class MistakesSection:
    """The figures are over all seeds together. The examples are the first seed's."""

    title: str
    seeds: int
    by_label: list[list[object]]
    by_novelty: list[list[object]]
    columns: list[str]
    matrix: list[tuple[str, list[int]]]
    examples: Sequence[Mistake]

    @classmethod
    def of(cls, summary: Summary, analyses: Sequence[Analysis]) -> Self:
        confusion: _Confusion = Counter()
        for analysis in analyses:
            confusion.update({(true or NONE, guess or NONE): count for true, guess, count in analysis.confusion})
        things, by_novelty = tasks.named(summary.task).answer_key, []
        for name in ("seen", "unseen") if things != tasks.Task.answer_key else ():
            hits, total = map(sum, zip(*(getattr(each, name) for each in analyses), strict=True))
            if total:
                by_novelty.append(
                    [f"{things} {name} in training", f"{percent(hits, total):.1f}", total // len(analyses)]
                )
        title = f"{summary.dataset}, {summary.task} {summary.metric}: {summary.model}"
        by_label = _by_label(confusion, len(analyses))
        return cls(title, len(analyses), by_label, by_novelty, *_matrix(confusion), analyses[0].mistakes)
