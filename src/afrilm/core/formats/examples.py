"""What every labelled format is read into."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from pydantic import Field

from afrilm.core.errors import UserError
from afrilm.core.example import Example, text_key
from afrilm.core.options import Options
from afrilm.core.outputs import hash_json

TaskName = str
InputFormat = Literal["text", "table", "json", "conll", "conllu", "fasttext"]  # For `predict --input_format`.
# The tasks whose labels a file can be seen to hold. Any other is named by --task, and takes the labels as they are.
KNOWN_TASKS = ("ner", "classify", "multilabel", "pos", "parse")
TEXT_TASKS = ("classify", "multilabel")  # Their examples are whole texts.
LARGEST_FILE = 2**30  # Bytes, once decompressed. A file is read whole.


class NoExamples(UserError):
    def __init__(self, place: str) -> None:
        super().__init__(f"{place}: there are no examples in it")


class NoLabels(UserError):
    """The file has text, but no labels at all."""


class ReadOptions(Options):
    """What to do where a file does not speak for itself."""

    task: TaskName | None = Field(default=None, description=f"{', '.join(KNOWN_TASKS)} (default: what the data holds)")
    text_column: str | None = Field(
        default=None, coerce_numbers_to_str=True, description="the column of the text or the words, by name or number"
    )
    label_column: str | None = Field(
        default=None, coerce_numbers_to_str=True, description="the column of the labels, by name or number"
    )
    split_seed: int = Field(default=0, description="seeds the dev and test splits of data that comes without them")


@dataclass(frozen=True)
class Split:
    """The examples of one file, or of one split of a data set."""

    place: str
    examples: Sequence[Example]
    tasks: tuple[TaskName, ...]
    layout: str  # How the file was understood, for the user to check.
    suffix: str
    dump: Callable[[Sequence[Example]], str]  # As a file of the same format, which has that suffix.
    hidden: bool = False  # A test split that came without its labels. Its examples have none.
    cut_from: str | None = None  # The text fingerprint of the whole, if this is a seeded part of a file.
    label_column: str | None = None
    indicator_columns: tuple[str, ...] = ()  # The 0/1 column of each label, if there is no `label_column`.
    text_column: str | None = None  # Set for records only.
    second_task: TaskName | None = None  # One that the file has other labels for, which --task reads.


class DataFile(Protocol):
    """A file whose format is known. That is decided once, and alike for every command."""

    @property
    def place(self) -> str: ...

    @property
    def columns(self) -> Sequence[str]:
        """The names that --text_column and --label_column choose from."""

    def split(self, options: ReadOptions, labelled: bool) -> Split:
        """The examples. Unless they must be `labelled`, their labels are not looked at."""

    def text_columns(self, options: ReadOptions) -> list[list[str]]:
        """All that any options could take for the text. The column that these options take is first."""


def fingerprint_texts(texts: Iterable[str]) -> str:
    return hash_json(sorted(set(map(text_key, texts))))


def text_fingerprint(split: Split) -> str:
    """Names the text of a split, whatever its file, order, format or labels."""
    return fingerprint_texts(example.text for example in split.examples)


def content_fingerprint(*splits: Split) -> str:
    """Names the examples of some splits in their order, with their labels."""
    return hash_json([(e.words, e.tags, e.heads, e.relations) for split in splits for e in split.examples])


def clean_label(label: object) -> str:
    return unicodedata.normalize("NFC", str(label)).strip()


def tasks_of(split: Split, asked: TaskName | None) -> list[TaskName]:
    if not split.tasks or asked not in (None, *split.tasks):
        has = f"labels for {' and '.join(split.tasks)}" if split.tasks else "no labels"
        raise UserError(f"{split.place} has {has}{f', none for {asked}' if asked else ''}; check the file and --task")
    return [asked] if asked else list(split.tasks)
