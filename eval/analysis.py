"""`analysis.json`: a run's test split item by item, for intervals and tests, and what the model got wrong in it."""

import heapq
from collections import Counter
from collections.abc import Sequence
from typing import Self

from afrilm.core.example import Example, text_key
from afrilm.core.records import Record, VersionedRecord
from afrilm.eval.tasks import Task
from afrilm.eval.tasks.base import Outcome

_MISTAKES, _CONTEXT = 20, 120  # Characters on each side.

type _Outcomes = Sequence[Sequence[Outcome]]


class ItemCounts(Record):
    """A row for each test item and label. F1 is twice the hits over the totals; a macro average has several labels."""

    size: int
    items: list[int]
    labels: list[str]
    hits: list[int]
    totals: list[int]  # Of the gold and the predicted together.

    @classmethod
    def of(cls, outcomes: _Outcomes, by_label: bool) -> Self:
        hits, totals = Counter[tuple[int, str]](), Counter[tuple[int, str]]()
        for item, own in enumerate(outcomes):
            for outcome in own:
                for label in filter(None, (outcome.gold, outcome.predicted)):
                    totals[item, label if by_label else ""] += 1
                if outcome.gold and outcome.gold == outcome.predicted:
                    hits[item, outcome.gold if by_label else ""] += 1
        return cls(
            size=len(outcomes),
            items=[item for item, _ in totals],
            labels=[label for _, label in totals],
            hits=[hits[key] for key in totals],
            totals=list(totals.values()),
        )


class Mistake(Record):
    line: int
    before: str
    text: str
    after: str
    gold: str | None
    predicted: str | None
    confidence: float

    @classmethod
    def of(cls, example: Example, outcome: Outcome) -> Self:
        first, end, gold, predicted, confidence = outcome
        before, text, after = map(" ".join, (example.words[:first], example.words[first:end], example.words[end:]))
        return cls(
            line=example.line_of(first),
            before=before if len(before) <= _CONTEXT else f"…{before[-_CONTEXT:]}",
            text=text if len(text) <= 2 * _CONTEXT else f"{text[: 2 * _CONTEXT]}…",
            after=after if len(after) <= _CONTEXT else f"{after[:_CONTEXT]}…",
            gold=gold,
            predicted=predicted,
            confidence=round(confidence, 4),
        )


def _key(example: Example, outcome: Outcome) -> str:
    return text_key(" ".join(example.words[outcome.first : outcome.end]))


class Analysis(VersionedRecord):
    KIND = "analysis"

    counts: ItemCounts
    baseline_counts: ItemCounts | None
    confusion: list[tuple[str | None, str | None, int]]  # Gold, predicted, and how often.
    seen: tuple[int, int]  # Hits and gold items, among those whose words are labelled in the training data too.
    unseen: tuple[int, int]
    mistakes: list[Mistake]  # The most confident first.

    @classmethod
    def of(
        cls,
        task: Task,
        train: Sequence[Example],
        gold: Sequence[Example],
        predicted: Sequence[Example],
        baseline: Sequence[Example] | None,
        labels: Sequence[str],
        strict: bool,
    ) -> Self | None:
        """None for a task that names no outcomes."""
        outcomes = task.collect_outcomes(gold, predicted, labels, strict)
        pairs = [(example, outcome) for example, own in zip(gold, outcomes, strict=True) for outcome in own]
        if not pairs:
            return None
        train_outcomes = zip(train, task.collect_outcomes(train, train, labels, strict), strict=True)
        known = {_key(example, outcome) for example, outcomes in train_outcomes for outcome in outcomes}
        seen, unseen = (
            [
                each.gold == each.predicted
                for example, each in pairs
                if each.gold and (_key(example, each) in known) == side
            ]
            for side in (True, False)
        )
        wrong = (pair for pair in pairs if pair[1].gold != pair[1].predicted)
        confusion = Counter((outcome.gold, outcome.predicted) for _, outcome in pairs)
        theirs = task.collect_outcomes(gold, baseline, labels, strict) if baseline else None
        return cls(
            counts=ItemCounts.of(outcomes, task.macro_averaged),
            baseline_counts=ItemCounts.of(theirs, task.macro_averaged) if theirs else None,
            confusion=[(*pair, count) for pair, count in confusion.most_common()],
            seen=(sum(seen), len(seen)),
            unseen=(sum(unseen), len(unseen)),
            mistakes=[Mistake.of(*pair) for pair in heapq.nlargest(_MISTAKES, wrong, lambda pair: pair[1].confidence)],
        )
