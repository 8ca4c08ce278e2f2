"""`manifest.json`: what prepared data was made from, and what it holds."""

from pydantic import Field, JsonValue

from afrilm.core.exclusion import ExcludedSplit
from afrilm.core.records import Record, VersionedRecord


class SplitCounts(Record):
    lines: int
    sequences: int
    tokens: int


class LanguageStats(Record):
    read: int  # Lines.
    kept: int
    dropped: dict[str, int]  # By reason.
    suspect: int  # Kept, though they seem to be in another language.
    examples: dict[str, list[str]]  # Of the dropped lines, by reason.
    samples: list[str]  # Of the held-out lines.
    words: int
    train: SplitCounts
    eval: SplitCounts
    tokens: int
    unknown_tokens: int
    vocabulary_share: float


class Request(Record):
    """What must be the same for an earlier output of `prepare` or `transfer` to stand."""

    inputs: dict[str, str]  # A hash of each.
    settings: dict[str, JsonValue]
    excluded: list[ExcludedSplit]


class Manifest(Request, VersionedRecord):
    KIND = "manifest"
    FORMAT = 2

    vocab_size: int
    token_type: str
    languages: dict[str, LanguageStats]
    files: dict[str, str]  # A hash of each shard and tokenizer file.
    hub_dataset: str | None
    skipped: dict[str, str] = Field({})  # The reason for each file of the corpus that was not used.
    literal_exclusion: bool = False  # Matching ignored no markup or double encoding, so excluded text may remain.

    @property
    def max_length(self) -> int:
        return int(str(self.settings["max_length"]))
