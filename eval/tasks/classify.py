"""Text classification, with one label for each text."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from afrilm.core.example import Example
from afrilm.eval.metrics import Scores, accuracy, percent
from afrilm.eval.tasks.base import Outcome, RawText, Task

if TYPE_CHECKING:
    from afrilm.eval.baselines import Baseline
    from afrilm.eval.decoding import Decoder
    from afrilm.eval.heads.base import Head


def by_probability(raw: RawText, labels: Sequence[str]) -> dict[str, float]:
    """The likeliest first."""
    pairs = [pair for each in raw.sentences for pair in zip(labels, each.probabilities, strict=True)]
    return {label: round(chance, 4) for label, chance in sorted(pairs, key=lambda pair: -pair[1])}


class Classify(Task):
    name = "classify"
    metrics = ("f1",)
    macro_averaged = True
    baseline_name = "a linear SVM on character n-grams"
    hub_task = "text-classification"
    can_be_taught = has_linear_teacher = True
    paper_epochs = 25
    paper_batch_size = 32
    paper_warmup_steps = 100

    def why_meaningless(self, examples: Sequence[Example], split: str) -> str | None:
        if split == "train" and len({example.tags for example in examples}) < 2:
            return "every example has the same label; check --label_column"
        return None

    def head_class(self) -> type[Head]:
        from afrilm.eval.heads.sequence import SequenceHead

        return SequenceHead

    def decoder(self, arguments: dict[str, Any]) -> Decoder:
        from afrilm.eval.decoding import ClassDecoder

        return ClassDecoder(**arguments)

    def score(self, gold: Sequence[Example], predicted: Sequence[Example], strict: bool = False) -> Scores:
        """`f1`, `precision` and `recall` are macro averages."""
        from sklearn.metrics import f1_score, precision_recall_fscore_support

        true, guessed = ([example.tags[0] for example in side] for side in (gold, predicted))
        precision, recall, f1, _ = precision_recall_fscore_support(true, guessed, average="macro", zero_division=0)
        return {
            "f1": percent(f1),
            "precision": percent(precision),
            "recall": percent(recall),
            "weighted_f1": percent(f1_score(true, guessed, average="weighted", zero_division=0)),
            "accuracy": accuracy(true, guessed),
        }

    def baseline(self, train: Sequence[Example]) -> Baseline:
        from afrilm.eval.baselines import character_ngrams

        return character_ngrams(train, several_labels=False)

    def outcomes(self, gold: Example, predicted: Example, labels: Sequence[str], strict: bool) -> Iterator[Outcome]:
        yield Outcome(0, 1, gold.tags[0], predicted.tags[0], max(predicted.probabilities, default=0))

    def answer(self, raw: RawText, labels: Sequence[str]) -> dict[str, Any]:
        scores = by_probability(raw, labels)
        label, score = next(iter(scores.items()), (None, 0.0))
        return {"label": label, "score": score, "scores": scores}
