"""The examples with a teacher's labels that one run trains on."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from afrilm.core.example import Example
from afrilm.eval.config import Hyperparameters
from afrilm.eval.jobs import FinetuneJob
from afrilm.eval.teaching.lessons import Lesson

_WEIGHTS = 0.25, 0.5, 0.75, 1.0


def _chances(examples: Sequence[Example]) -> np.ndarray:
    return np.array([each.probabilities for each in examples])


def teachers_weight(teacher: np.ndarray, linear: np.ndarray, gold: np.ndarray) -> float:
    """In the blend of their probabilities that comes nearest to the `gold` indicators."""

    def squared_error(weight: float) -> float:
        errors = weight * teacher + (1 - weight) * linear - gold
        return np.square(errors).sum()

    return min(_WEIGHTS, key=squared_error)


def silver_examples(job: FinetuneJob, lesson: Lesson, plan: Hyperparameters) -> Sequence[Example]:
    if not plan.linear_teacher:
        return lesson.labelled
    from afrilm.eval.teaching.linear import LinearTeacher, practice_texts

    train, dev, lines = job.examples("train"), job.examples("dev"), lesson.lines
    linear = LinearTeacher.fit(train, lines)
    count = plan.epochs * math.ceil(len(train) / plan.batch_size) * plan.silver_batch_size
    if not lesson.labelled:
        return linear.label(practice_texts(train, lines, count))

    def linear_chances(examples: Sequence[Example]) -> np.ndarray:
        return _chances(linear.label([each.text for each in examples]))

    gold = np.array([[label in each.tags for label in linear.labels] for each in dev])
    weight = teachers_weight(_chances(lesson.on_dev), linear_chances(dev), gold)
    blend = weight * _chances(lesson.labelled) + (1 - weight) * linear_chances(lesson.labelled)
    taught = [
        replace(each, probabilities=tuple(row)) for each, row in zip(lesson.labelled, blend.tolist(), strict=True)
    ]
    repeats = max(1, round(weight * count / len(taught)))
    return taught * repeats + linear.label(practice_texts(train, lines, round((1 - weight) * count)))
