"""The paths in each output folder. docs/formats.md says what the files hold."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self, overload


class _Inside:
    """A path within a folder. Read from the class, it is the relative name."""

    def __init__(self, name: str) -> None:
        self._name = name

    @overload
    def __get__(self, folder: None, owner: type) -> str: ...
    @overload
    def __get__(self, folder: Folder, owner: type) -> Path: ...
    def __get__(self, folder: Folder | None, owner: type) -> str | Path:
        return self._name if folder is None else folder.path / self._name


@dataclass(frozen=True)
class Folder:
    path: Path


class DataFolder(Folder):
    """Of `prepare`."""

    manifest = _Inside("manifest.json")
    tokenizer = _Inside("tokenizer")
    shards = _Inside("shards")
    review = _Inside("review")

    def tokens(self, language: str, split: str) -> Path:
        return self.shards / f"{language}.{split}.tokens"

    def offsets(self, language: str, split: str) -> Path:
        return self.shards / f"{language}.{split}.offsets"


class ModelFolder(Folder):
    """A stock transformers checkpoint, with what afrilm adds to it."""

    config = _Inside("config.json")
    weights = _Inside("model.safetensors")
    tokenizer_config = _Inside("tokenizer_config.json")
    card = _Inside("README.md")
    record = _Inside("afrilm.json")
    task_record = _Inside("afrilm-task.json")
    task_head = _Inside("afrilm-head.safetensors")


class OnnxFolder(Folder):
    """Of `export --onnx`."""

    graph = _Inside("model.onnx")
    tokenizer = _Inside("tokenizer.json")
    record = _Inside("afrilm-onnx.json")
    card = _Inside("README.md")


class CheckpointFolder(Folder):
    state = _Inside("state.json")

    def tensors(self, moment: str | None) -> Path:
        """The file of one of the optimizer's moments, or of the weights."""
        return self.path / f"{moment or 'weights'}.safetensors"


class RunFolder(Folder):
    """Of `pretrain`."""

    record = _Inside("run.json")
    base = _Inside("base")  # The configuration and tokenizer: with these, a checkpoint needs no data or source model.
    checkpoints = _Inside("checkpoints")
    metrics = _Inside("metrics.jsonl")
    tensorboard = _Inside("tensorboard")
    model = _Inside("model")
    extension = _Inside("extension")  # While a finished run is made longer. It then becomes `earlier/N`.
    earlier = _Inside("earlier")

    @classmethod
    def of_checkpoint(cls, checkpoint: Path) -> Self:
        return cls(checkpoint.parent.parent)


class ExtensionFolder(Folder):
    """Holds what a longer run has made until that is complete, and from then on what it has replaced."""

    new = _Inside("new")
    new_model = _Inside("new/run/model")
    new_scores = _Inside("new/scores")
    model = _Inside("model")
    metrics = _Inside("metrics.jsonl")
    scores = _Inside("scores")


class ScoresFolder(Folder):
    """Of `evaluate`."""

    results = _Inside("results.json")
    table = _Inside("results.md")
    csv = _Inside("results.csv")
    latex = _Inside("results.tex")
    comparisons_csv = _Inside("comparisons.csv")
    comparisons_latex = _Inside("comparisons.tex")
    runs = _Inside("runs")  # MODEL/DATASET/TASK/seed-N
    invalid = _Inside("invalid")  # Runs whose scores turned out to be wrong.
    labels = _Inside("labels")  # A teacher's, for each data set.
    unlabelled = _Inside("unlabelled")  # Prepared from a corpus that was given as --unlabelled.


class SeedFolder(Folder):
    """One fine-tuning run in a `ScoresFolder`."""

    result = _Inside("result.json")
    analysis = _Inside("analysis.json")
    model = _Inside("model")

    def predictions(self, suffix: str) -> Path:
        return self.path / f"predictions{suffix}"

    def gold(self, suffix: str) -> Path:
        return self.path / f"gold{suffix}"


class PipelineFolder(Folder):
    """Of `run`. A sweep's prepared data and its cells have the same parts."""

    plan = _Inside("plan.json")
    transferred = _Inside("transferred")
    data = _Inside("data")
    run = _Inside("run")
    scores = _Inside("scores")
    report = _Inside("report.html")
    log = _Inside("log.txt")  # The messages of a sweep's cell that ran beside others.


class SweepFolder(Folder):
    record = _Inside("sweep.json")
    table = _Inside("sweep.md")
    prepared = _Inside("prepared")
    cells = _Inside("cells")


class DemoFolder(Folder):
    corpus = _Inside("corpus")
    entities = _Inside("entities")
    pipeline = _Inside("sample")
