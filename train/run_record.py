"""`run.json`: the values that a run used, and the data that it began on."""

from pydantic import Field, JsonValue

from afrilm.core.errors import UserError
from afrilm.core.layout.folders import RunFolder
from afrilm.core.manifest import LanguageStats, Manifest
from afrilm.core.model_record import Lineage
from afrilm.core.outputs import require_same
from afrilm.core.records import Record, VersionedRecord
from afrilm.train.config import RuntimeConfig, TrainConfig


class RunOrigin(Lineage):
    languages: dict[str, int]  # Training tokens.
    hub_dataset: str | None


class RunStart(Record):
    """How the first step was run. A resumed run may differ."""

    runtime: RuntimeConfig
    ranks: int
    deepspeed: dict[str, JsonValue]  # The file's definite values.


class RunRecord(VersionedRecord):
    KIND = "run"
    FORMAT = 6

    recipe: TrainConfig  # Its `from_model` is that model's identity, not its path.
    start: RunStart | None  # Unknown for a run of an earlier release.
    defaults: dict[str, JsonValue] = Field(default={})  # Those that the run began under, where they are not today's.
    extended_at: list[int] = Field(default=[])  # The steps from which it went on under a longer schedule.
    data: dict[str, str]  # The manifest's hashes.
    about: RunOrigin
    corpus: dict[str, LanguageStats]

    @classmethod
    def if_trained(cls, run: RunFolder) -> RunRecord | None:
        """The record of a run that has something to lose. Any other may start again with other settings."""
        has_trained = run.model.exists() or any(run.checkpoints.glob("step-*"))
        if has_trained and run.record.exists():
            return cls.read(run.record)
        if has_trained and run.base.exists():
            raise UserError(f"{run.record} is missing, so this run cannot go on; put it back, or give another --out")
        return None

    def require_recipe(self, run: RunFolder, recipe: TrainConfig) -> None:
        require_same(run.path, {"recipe": self.recipe.model_dump()}, {"recipe": as_recorded(recipe).model_dump()})

    def require_data(self, run: RunFolder, manifest: Manifest) -> None:
        require_same(run.path, {"data": self.data}, {"data": manifest.files})


def as_recorded(recipe: TrainConfig) -> TrainConfig:
    """A source model goes by its contents, wherever it has been moved to."""
    from afrilm.core import models

    return recipe.model_copy(update={"from_model": models.identity(recipe.from_model)}) if recipe.from_model else recipe


def defaults_of(run: RunFolder) -> dict[str, JsonValue]:
    record = RunRecord.if_trained(run)
    return record.defaults if record else {}
