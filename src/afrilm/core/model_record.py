"""`afrilm.json`: how a model was made. It holds no local path, since it is published with the model."""

from typing import Annotated

from pydantic import ConfigDict, Field, JsonValue

from afrilm.core.exclusion import ExcludedSplit
from afrilm.core.manifest import Request
from afrilm.core.records import Record, VersionedRecord

_STORED_BY_ALIAS = ConfigDict(validate_by_name=True, serialize_by_alias=True)


class Lineage(Record):
    model_config = _STORED_BY_ALIAS

    excluded: list[ExcludedSplit]  # Kept out of every stage.
    # A model from elsewhere that training began from, whose text is unknown.
    external_source: Annotated[str | None, Field(alias="foreign_source")] = None
    earlier_languages: list[str] = Field(default=[])  # Those that afrilm trained it on before this stage.


class Tokenization(Record):
    model_config = _STORED_BY_ALIAS

    tokens_per_word: Annotated[float, Field(alias="tokens_a_word")]
    unknown: float  # The share of tokens.


class VocabularyStats(Record):
    languages: dict[str, Tokenization]  # On held-out text.
    vocab_size: int
    parameters: int


class TransferStats(Record):
    request: dict[str, JsonValue]  # What must be the same for this output to stand.
    languages: list[str]
    before: VocabularyStats
    after: VocabularyStats
    shared: int  # Tokens in both vocabularies.

    @property
    def settings(self) -> dict[str, JsonValue]:
        return Request.model_validate(self.request).settings


class ModelRecord(Lineage, VersionedRecord):
    """A model from `transfer` has `transfer`, and its source's `recipe`. A trained one has the rest."""

    KIND = "model"

    transfer: TransferStats | None = None
    languages: dict[str, int] = Field({})  # Training tokens.
    hub_dataset: str | None = None
    recipe: dict[str, JsonValue] = Field({})
    precision: str | None = None  # Of the first step.
    architecture: str = ""
    parameters: int = 0
    steps: int = 0
    tokens: int = 0
    held_out_loss: dict[str, float] = Field({})
    extended_at: list[int] = Field([])  # The steps from which it went on under a longer schedule.
