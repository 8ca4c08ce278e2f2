"""All that the rest of afrilm knows of a task: its labels, head, metrics and output."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from afrilm.core.example import Example
from afrilm.core.formats.words import Span
from afrilm.eval.metrics import Scores

if TYPE_CHECKING:
    from afrilm.core.formats.examples import Split
    from afrilm.eval.baselines import Baseline
    from afrilm.eval.decoding import Decoder
    from afrilm.eval.heads.base import Head


class Outcome(NamedTuple):
    """One thing that is scored, such as an entity, over the words from `first` to before `end`."""

    first: int
    end: int
    gold: str | None  # None for one that was predicted and is not there.
    predicted: str | None  # None for one that was missed.
    confidence: float


class RawText(NamedTuple):
    """A text as it was given, with the model's prediction for each of its sentences. A blank one has none."""

    text: str
    spans: Sequence[Sequence[Span]]  # Of each sentence's words.
    sentences: Sequence[Example]

    def labelled(self) -> Iterator[tuple[Sequence[Span], Example]]:
        return zip(self.spans, self.sentences, strict=True)

    def part(self, start: int, end: int, label: str, score: float) -> dict[str, Any]:
        return {"text": self.text[start:end], "label": label, "start": start, "end": end, "score": round(score, 4)}


class Task(ABC):
    name: ClassVar[str]  # For --task.
    metrics: ClassVar[tuple[str, ...]]  # Those that tables show. The first chooses the epoch.
    has_strict_mode: ClassVar[bool] = False
    macro_averaged: ClassVar[bool] = False  # Whether the first metric is the mean of the labels' F1s, or F1 over all.
    baseline_name: ClassVar[str] = ""

    answer_key: ClassVar[str] = "answer"  # Where an answer that is a list goes in a row or a JSON object.
    whole_sentences: ClassVar[bool] = False  # Whether even a short text is cut into its sentences.

    hub_task: ClassVar[str]
    has_pipeline: ClassVar[bool] = True  # Whether `transformers.pipeline(hub_task)` runs its models.
    tags_pieces: ClassVar[bool] = False  # That pipeline reads a tag from each piece of a word, so each is taught one.
    made_up_names: ClassVar[float] = 0  # The share of `name_words` that get random pieces, for a small model.
    agreement: ClassVar[float] = 0  # The weight of `Head.disagreement` in the loss.

    can_be_taught: ClassVar[bool] = False  # Whether --teacher serves it.
    has_linear_teacher: ClassVar[bool] = False

    relative_steps: ClassVar[int] = 1  # How many times the default recipe's steps it needs.
    paper_epochs: ClassVar[int] = 50
    paper_batch_size: ClassVar[int] = 16
    paper_warmup_steps: ClassVar[int] = 0

    @property
    def headline(self) -> str:
        return self.metrics[0]

    def why_meaningless(self, examples: Sequence[Example], split: str) -> str | None:
        """Why nothing could be learnt from this split, or measured on it, and what to do."""
        return None

    def labels(self, examples: Sequence[Example]) -> set[str]:
        return {tag for example in examples for tag in example.tags}

    def name_words(self, example: Example) -> list[bool]:
        """Which words could be swapped for made-up ones, and keep their tags."""
        return [False] * len(example.words)

    def head_arguments(self, train: Sequence[Example], as_in_paper: bool) -> dict[str, Any]:
        """For the head's constructor, besides the encoder's width. They are saved with the model, as JSON."""
        return {"labels": sorted(self.labels(train))}

    @abstractmethod
    def head_class(self) -> type[Head]: ...

    def decoder(self, arguments: dict[str, Any]) -> Decoder | None:
        """That of its head, from `head_arguments`, with no torch. Only a task that has one can run from ONNX."""
        return None

    @abstractmethod
    def score(self, gold: Sequence[Example], predicted: Sequence[Example], strict: bool = False) -> Scores: ...

    def outcomes(self, gold: Example, predicted: Example, labels: Sequence[str], strict: bool) -> Iterable[Outcome]:
        """What the first metric counts in one item. Intervals, tests and the report's errors come from these."""
        return ()

    def collect_outcomes(
        self, gold: Sequence[Example], predicted: Sequence[Example], labels: Sequence[str], strict: bool
    ) -> list[list[Outcome]]:
        """Return the `outcomes` of each item. A task overrides this if they depend on the whole gold split."""
        return [list(self.outcomes(*pair, labels, strict)) for pair in zip(gold, predicted, strict=True)]

    def baseline(self, train: Sequence[Example]) -> Baseline | None:
        return None

    def answer(self, raw: RawText, labels: Sequence[str]) -> Any:
        """What a loaded model gives for a text. `labels` are the model's."""
        return [tag for sentence in raw.sentences for tag in sentence.tags]

    def write_predictions(self, gold: Split, predicted: Sequence[Example]) -> str:
        """The text of a file like the gold one."""
        return gold.dump(predicted)
