"""Scores in percent, from gold and predicted labels that line up."""

from collections.abc import Sequence, Set

type Scores = dict[str, float | dict[str, dict[str, int | float]]]  # A figure, or several for each type of entity.


def percent(part: float, whole: float = 1) -> float:
    return round(100 * float(part) / whole, 4) if whole else 0.0


def accuracy[T](gold: Sequence[T], predicted: Sequence[T]) -> float:
    return percent(sum(true == guess for true, guess in zip(gold, predicted, strict=True)), len(gold))


def overlap_scores[T](gold: Set[T], predicted: Set[T]) -> dict[str, float]:
    right = len(gold & predicted)
    return {
        "f1": percent(2 * right, len(gold) + len(predicted)),
        "precision": percent(right, len(predicted)),
        "recall": percent(right, len(gold)),
    }


def value_of(scores: Scores, metric: str) -> float:
    value = scores[metric]
    assert not isinstance(value, dict)
    return value
