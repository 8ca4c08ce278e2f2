"""Text classification, with any number of labels for each text."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from afrilm.core.example import Example
from afrilm.eval.metrics import Scores, accuracy, percent
from afrilm.eval.tasks.base import Outcome, RawText
from afrilm.eval.tasks.classify import Classify, by_probability

if TYPE_CHECKING:
    from afrilm.eval.baselines import Baseline
    from afrilm.eval.decoding import Decoder
    from afrilm.eval.heads.base import Head


class MultiLabel(Classify):
    name = "multilabel"
    can_be_taught = has_linear_teacher = False

    def why_meaningless(self, examples: Sequence[Example], split: str) -> str | None:
        if not self.labels(examples):
            return f"no text of the {split} split has a label; check the file and --label_column"
        return super().why_meaningless(examples, split)

    def head_arguments(self, train: Sequence[Example], as_in_paper: bool) -> dict[str, Any]:
        labels = sorted(self.labels(train))
        return {"labels": labels, "thresholds": [0.5] * len(labels)}

    def head_class(self) -> type[Head]:
        from afrilm.eval.heads.sequence import MultiLabelHead

        return MultiLabelHead

    def decoder(self, arguments: dict[str, Any]) -> Decoder:
        from afrilm.eval.decoding import MultiLabelDecoder

        return MultiLabelDecoder(**arguments)

    def score(self, gold: Sequence[Example], predicted: Sequence[Example], strict: bool = False) -> Scores:
        """`f1`, `precision` and `recall` are macro averages. For `accuracy`, all of a text's labels must be right."""
        from sklearn.metrics import precision_recall_fscore_support as averages

        labels = sorted(self.labels([*gold, *predicted]))
        # One more column, which is never scored, or scikit-learn would take a single label for two classes.
        true, guessed = (
            [[label in example.tags for label in (*labels, None)] for example in side] for side in (gold, predicted)
        )
        (precision, recall, f1, _), (_, _, micro_f1, _) = (
            averages(true, guessed, labels=range(len(labels)), average=average, zero_division=0)
            for average in ("macro", "micro")
        )
        scores = {"f1": f1, "precision": precision, "recall": recall, "micro_f1": micro_f1}
        return {**{name: percent(value) for name, value in scores.items()}, "accuracy": accuracy(true, guessed)}

    def baseline(self, train: Sequence[Example]) -> Baseline:
        from afrilm.eval.baselines import character_ngrams

        return character_ngrams(train, several_labels=True)

    def outcomes(self, gold: Example, predicted: Example, labels: Sequence[str], strict: bool) -> Iterator[Outcome]:
        chances = dict(zip(labels, predicted.probabilities, strict=False))
        for label in sorted({*gold.tags, *predicted.tags}):
            true, guess = (label if label in side.tags else None for side in (gold, predicted))
            yield Outcome(0, 1, true, guess, chances.get(label, 0) if guess else 1 - chances.get(label, 1))

    def answer(self, raw: RawText, labels: Sequence[str]) -> dict[str, Any]:
        scores = by_probability(raw, labels)
        return {"labels": [label for label in scores if label in raw.sentences[0].tags], "scores": scores}
