"""A teacher's labels for unlabelled lines. They are made within a time budget, and kept part by part."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import batched
from pathlib import Path
from typing import Self

import numpy as np

from afrilm.core.console import Meter, clock, say
from afrilm.core.example import Example
from afrilm.core.formats.words import split_words
from afrilm.core.records import VersionedRecord
from afrilm.eval.jobs import FinetuneJob
from afrilm.eval.teaching.teacher import Teacher

_MOST_LINES = 100_000  # A student's run has no steps for more.
_LINES_A_PART, _MOST_WORDS = 256, 100
_USES_THAT_TEACH, _COMMON, _NAME_WEIGHT = 2, 5, 3


class LabelledPart(VersionedRecord):
    """`part-N.json`, or `dev.json`"""

    KIND = "labels"

    seconds: float
    words: list[tuple[str, ...]]
    tags: list[tuple[str, ...]]
    probabilities: list[tuple[float, ...]]

    @classmethod
    def at(cls, path: Path, teacher: Teacher, examples: Sequence[Example]) -> Self:
        """What is stored there, if anything is."""
        if path.exists():
            return cls.read(path)
        teacher.get_ready()
        start, labelled = time.perf_counter(), teacher.label(examples)
        columns = {name: [getattr(each, name) for each in labelled] for name in ("words", "tags", "probabilities")}
        part = cls(seconds=round(time.perf_counter() - start, 3), **columns)
        part.write(path)
        return part

    def examples(self) -> Iterator[Example]:
        for words, tags, probabilities in zip(self.words, self.tags, self.probabilities, strict=True):
            yield Example(words, tags, probabilities=probabilities)


def most_useful_first(examples: Sequence[Example], train: Sequence[Example]) -> list[Example]:
    """By what each adds for its length: the first uses of words that the training split lacks, names above all."""
    sentences = [each.text.split() for each in examples]
    counts = Counter(word for words in sentences for word in words)
    uses, worth = Counter(word for each in train for word in each.text.split()), []
    for words in sentences:
        gain = 0
        for position, word in enumerate(words):
            if uses[word] < _USES_THAT_TEACH:
                uses[word] += 1
                gain += min(counts[word], _COMMON) * (_NAME_WEIGHT if position and word[0].isupper() else 1)
        worth.append(gain / (len(words) + 10))
    return [examples[index] for index in np.argsort(-np.array(worth), kind="stable").tolist()]


def label_lines(
    teacher: Teacher, job: FinetuneJob, lines: Sequence[str], seconds: float, folder: Path
) -> list[Example]:
    """The time that the stored parts took counts towards `seconds`. Of those, only what is among `lines` is used."""
    by_word = job.task.head_class().by_word
    sample = (lines[index] for index in np.random.default_rng(0).permutation(len(lines))[:_MOST_LINES].tolist())
    shortened = (" ".join(line.split()[:_MOST_WORDS]) for line in sample)
    texts = (split_words(line, teacher.splitting) if by_word else (line,) for line in shortened)
    wanted = {words: Example(words) for words in texts if words}

    def parts() -> Iterator[LabelledPart]:
        stored = sorted(folder.glob("part-*.json"))
        yield from map(LabelledPart.read, stored)
        left = most_useful_first(list(wanted.values()), job.examples("train"))
        first = int(stored[-1].stem.removeprefix("part-")) + 1 if stored else 0
        for number, examples in enumerate(batched(left, _LINES_A_PART, strict=False), first):
            yield LabelledPart.at(folder / f"part-{number:05}.json", teacher, examples)

    labelled: list[Example] = []
    spent, total = 0.0, len(wanted)
    with Meter(f"{teacher.name} labels text for {job.trained_on}") as meter:
        for part in parts():
            labelled += [each for each in part.examples() if wanted.pop(each.words, None)]
            spent += part.seconds
            meter.update(min(1, max(spent / seconds, len(labelled) / total)), f"{len(labelled):,} lines")
            if spent >= seconds:
                break
    say(f"{job.trained_on} {job.task.name}: {teacher.name} has labelled {len(labelled):,} lines, in {clock(spent)}")
    return labelled
