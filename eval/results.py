"""The result of one fine-tuning run on one test set, and those that a folder holds."""

from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path
from typing import Literal

from afrilm.core.layout.folders import ScoresFolder, SeedFolder
from afrilm.core.migrations.results import EncoderState
from afrilm.core.records import Record, VersionedRecord
from afrilm.eval.analysis import Analysis
from afrilm.eval.config import Hyperparameters, TrainingSettings
from afrilm.eval.metrics import Scores

type ScoredSplit = Literal["dev", "test"]

RESULT_FILES = f"{ScoresFolder.runs}/*/*/*/seed-*/{SeedFolder.result}"


class DataHashes(Record):
    """Of the words and labels of each split."""

    train: str
    dev: str
    test: str


class BaselineScores(Record):
    """Of a cheap method that needs no pretraining, on the same splits."""

    name: str
    dev: Scores
    test: Scores | None


class TeacherScores(Record):
    """Of the model that labelled text for this one, on the same splits."""

    name: str
    dev: Scores
    test: Scores | None
    lines: int = 0
    # Whether its fine-tuning items were known, and so checked against these splits. None in a result of format 4.
    training_items_checked: bool | None = None
    excluded: bool | None
    dev_excluded: bool | None


def _worse(one: bool | None, other: bool | None) -> bool | None:
    return False if False in (one, other) else one and other


class Result(VersionedRecord):
    KIND = "results"
    FORMAT = 5

    # Names, for people. `dataset` and `trained_on` are equal only if the test set is the training data's own.
    model: str
    dataset: str
    task: str
    seed: int
    dev: Scores
    test: Scores | None
    trained_on: str
    zero_shot: bool = False  # The test set belongs to none of the datasets that were trained on.
    epoch: int
    plan: Hyperparameters
    precision: str | None = None
    baseline: BaselineScores | None = None  # None for a task that has none, or until `evaluate` has seen an older run.
    teacher: TeacherScores | None = None

    # What the scores are of.
    model_id: str
    settings: TrainingSettings
    strict: bool
    data: DataHashes
    test_id: str  # Of the test text alone.

    # How far they can be trusted.
    excluded: bool | None  # Whether the test split was kept out of pretraining. None is unknown.
    dev_excluded: bool | None
    test_items_in_train: int
    test_items_in_pretraining: int | None = None  # Counted if it was not excluded, and the shards were at hand.
    unknown_tokens: float | None = None  # In percent of the test text's tokens.
    test_hidden: bool = False  # Its predictions were written, but it has no labels to score them by.
    encoder: EncoderState = "whole"

    @property
    def key(self) -> Hashable:
        """Equal for copies of one run, whatever their names."""
        return self.model_id, self.settings, self.task, self.strict, self.data, self.seed

    @property
    def in_domain(self) -> bool:
        return self.dataset == self.trained_on

    @property
    def is_valid(self) -> bool:
        return self.encoder != "random_embeddings"

    @property
    def was_tested(self) -> bool:
        return self.test is not None or self.test_hidden

    def with_teachers_marks(self) -> Result:
        """What a teacher may have seen, its student may have learnt."""
        if not self.teacher:
            return self
        marks = {
            name: _worse(getattr(self, name), getattr(self.teacher, name)) for name in ("excluded", "dev_excluded")
        }
        return self.model_copy(update=marks)

    def scores(self, split: ScoredSplit) -> Scores | None:
        return self.dev if split == "dev" else self.test


def read_all(out: Path) -> dict[Path, Result]:
    """By the folder of each finished run, and with those that are not valid."""
    return {path.parent: Result.read(path) for path in sorted(out.glob(RESULT_FILES))}


def read_analyses(runs: Mapping[Path, Result]) -> dict[Hashable, Analysis]:
    """By the `key` of each run that has one."""
    files = {
        result.key: SeedFolder(path).analysis for path, result in runs.items() if SeedFolder(path).analysis.exists()
    }
    return {key: Analysis.read(file) for key, file in files.items()}


def in_order(results: Iterable[Result]) -> list[Result]:
    return sorted(
        results, key=lambda each: (each.model, each.dataset, each.task, each.trained_on, each.strict, each.seed)
    )


def read(out: Path) -> list[Result]:
    return in_order(result for result in read_all(out).values() if result.is_valid)
