"""Dependency parsing."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

from afrilm.core.example import Example
from afrilm.eval.metrics import Scores, accuracy
from afrilm.eval.tasks.base import Outcome, RawText, Task

if TYPE_CHECKING:
    from afrilm.eval.baselines import Baseline
    from afrilm.eval.heads.base import Head


def _arcs(examples: Sequence[Example]) -> list[tuple[int, str]]:
    return [
        (head, relation.partition(":")[0])
        for example in examples
        for head, relation in zip(example.heads, example.relations, strict=True)
    ]


class Parse(Task):
    name = "parse"
    metrics = "las", "uas"
    baseline_name = "each word's neighbour as its head"
    answer_key = "words"
    whole_sentences = True
    hub_task = "dependency-parsing"
    has_pipeline = False
    relative_steps = 2

    def labels(self, examples: Sequence[Example]) -> set[str]:
        return {relation for example in examples for relation in example.relations}

    def head_class(self) -> type[Head]:
        from afrilm.eval.heads.biaffine import BiaffineHead

        return BiaffineHead

    def score(self, gold: Sequence[Example], predicted: Sequence[Example], strict: bool = False) -> Scores:
        """As in CoNLL 2018: every word counts, punctuation too, and a relation's subtype is ignored."""
        true, guessed = _arcs(gold), _arcs(predicted)
        uas = accuracy([head for head, _ in true], [head for head, _ in guessed])
        return {"uas": uas, "las": accuracy(true, guessed)}

    def baseline(self, train: Sequence[Example]) -> Baseline:
        from afrilm.eval.baselines import adjacent_head

        return adjacent_head(train)

    def outcomes(self, gold: Example, predicted: Example, labels: Sequence[str], strict: bool) -> Iterator[Outcome]:
        words = zip_longest(_arcs([gold]), _arcs([predicted]), predicted.probabilities)
        for word, ((true_head, true), (head, guess), chance) in enumerate(words):
            yield Outcome(word, word + 1, true, guess if head == true_head else "(another head)", chance or 0)

    def answer(self, raw: RawText, labels: Sequence[str]) -> list[dict[str, Any]]:
        """A head is a word's number in the list, from 1. Each sentence's root has 0."""
        words: list[dict[str, Any]] = []
        for spans, sentence in raw.labelled():
            before = len(words)
            arcs = zip(spans, sentence.heads, sentence.relations, sentence.probabilities, strict=True)
            for span, head, relation, chance in arcs:
                words.append(raw.part(*span, relation, chance) | {"head": head and head + before, "relation": relation})
        return words
