"""Part-of-speech tagging."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

from afrilm.core.example import Example
from afrilm.eval.metrics import Scores, accuracy
from afrilm.eval.tasks.base import Outcome, RawText, Task

if TYPE_CHECKING:
    from afrilm.eval.baselines import Baseline
    from afrilm.eval.decoding import Decoder
    from afrilm.eval.heads.base import Head


def _tags(examples: Sequence[Example]) -> list[str]:
    return [tag for example in examples for tag in example.tags]


class Pos(Task):
    name = "pos"
    metrics = ("accuracy",)
    baseline_name = "each word's most frequent tag"
    answer_key = "words"
    hub_task = "token-classification"
    tags_pieces = True
    agreement = 0.5
    can_be_taught = True

    def why_meaningless(self, examples: Sequence[Example], split: str) -> str | None:
        if split == "train" and len(set(_tags(examples))) < 2:
            return "every word has the same tag; check --label_column"
        return None

    def head_class(self) -> type[Head]:
        from afrilm.eval.heads.tagging import TaggingHead

        return TaggingHead

    def decoder(self, arguments: dict[str, Any]) -> Decoder:
        from afrilm.eval.decoding import TagDecoder

        return TagDecoder(**arguments)

    def score(self, gold: Sequence[Example], predicted: Sequence[Example], strict: bool = False) -> Scores:
        return {"accuracy": accuracy(_tags(gold), _tags(predicted))}

    def baseline(self, train: Sequence[Example]) -> Baseline:
        from afrilm.eval.baselines import most_frequent_tag

        return most_frequent_tag(train)

    def outcomes(self, gold: Example, predicted: Example, labels: Sequence[str], strict: bool) -> Iterator[Outcome]:
        for word, (true, guess, chance) in enumerate(zip_longest(gold.tags, predicted.tags, predicted.probabilities)):
            yield Outcome(word, word + 1, true, guess, chance or 0)

    def answer(self, raw: RawText, labels: Sequence[str]) -> list[dict[str, Any]]:
        return [
            raw.part(*span, tag, chance)
            for spans, sentence in raw.labelled()
            for span, tag, chance in zip(spans, sentence.tags, sentence.probabilities, strict=True)
        ]
