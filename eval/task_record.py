"""The record that a fine-tuned model stores about its task."""

from collections.abc import Sequence
from typing import Any, Self

from pydantic import Field

from afrilm.core.example import Example
from afrilm.core.formats.words import learn_splitting
from afrilm.core.records import VersionedRecord
from afrilm.eval import tasks


class TaskRecord(VersionedRecord):
    """`afrilm-task.json`"""

    KIND = "task"
    FORMAT = 4

    task: str
    arguments: dict[str, Any]  # For its head.
    splitting: dict[str, str] = Field(default={})  # Of the training data's words: see `learn_splitting`.
    longest_sentence: int = 100  # In words. A longer text is cut into sentences.
    # Hashes of the labelled items that it, its source or its teacher was trained on. None if they are unknown.
    training_items: list[str] | None = None

    @classmethod
    def of(cls, task: tasks.Task, train: Sequence[Example], as_in_paper: bool) -> Self:
        sentences = [example.words for example in train]
        return cls(
            task=task.name,
            arguments=task.head_arguments(train, as_in_paper),
            splitting=learn_splitting(sentences) if task.head_class().by_word else {},
            longest_sentence=max(map(len, sentences)),
        )
