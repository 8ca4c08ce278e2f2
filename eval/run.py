"""One fine-tuning run: a job with one seed. It may be in a worker process, so it writes only to a scratch folder."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from afrilm.core import models
from afrilm.core.allocator import keep_freed_memory
from afrilm.core.console import Meter
from afrilm.core.example import Example
from afrilm.core.interleaving import Coroutine
from afrilm.core.layout.folders import SeedFolder
from afrilm.core.outputs import write_text
from afrilm.eval.analysis import Analysis
from afrilm.eval.config import FinetuneConfig, Hyperparameters
from afrilm.eval.finetune import BestEpoch, fine_tune
from afrilm.eval.jobs import FinetuneJob
from afrilm.eval.metrics import Scores
from afrilm.eval.model import TaskModel
from afrilm.eval.predictor import predict
from afrilm.eval.results import Result
from afrilm.eval.task_record import TaskRecord
from afrilm.eval.teaching.lessons import Lesson
from afrilm.eval.teaching.recipe import plan_with_teaching
from afrilm.eval.teaching.silver import silver_examples
from afrilm.eval.training_data import TrainingData


@dataclass(frozen=True)
class Run:
    model: str
    job: FinetuneJob  # With only the targets that are left.
    seed: int
    settings: FinetuneConfig
    precision: str
    scratch: Path
    save_model: bool
    plan: Hyperparameters | None  # That of the seeds that are there, even if this release would make another.
    saved: tuple[Path, Result] | None  # The model that this very run kept earlier, which needs only testing.
    baselines: list[list[Example] | None]  # The baseline's predictions for each target.
    lesson: Lesson = field(default_factory=Lesson)
    worker_threads: int | None = None  # Given if other runs are going on beside it.

    def staged(self, target: int) -> SeedFolder:
        return SeedFolder(self.scratch / str(target))


@dataclass(frozen=True)
class Outcome:
    plan: Hyperparameters
    best: BestEpoch
    tests: list[Scores | None]  # For each target.


class SharedInputs:
    """What the runs of one process would each compute alike, such as a job's tokenized splits."""

    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}

    def get_or_build[T](self, key: Hashable, build: Callable[[], T]) -> T:
        if key not in self._values:
            self._values[key] = build()
        return self._values[key]


def _train(run: Run, shared: SharedInputs) -> Coroutine[tuple[TaskModel, Hyperparameters, BestEpoch]]:
    job, settings, train = run.job, run.settings, run.job.examples("train")
    key = job.task.name, job.training_hashes, id(run.lesson)
    tokenizer = shared.get_or_build(run.model, lambda: models.load_tokenizer(run.model))
    record = shared.get_or_build((key, "record"), lambda: TaskRecord.of(job.task, train, settings.recipe == "paper"))
    torch.manual_seed(run.seed)
    model = TaskModel(run.model, record, tokenizer=tokenizer).place(run.precision)
    plan = run.plan or plan_with_teaching(settings.training, job, run.lesson, model.body_parameters)
    data = shared.get_or_build(
        (key, plan), lambda: TrainingData(model, train, silver_examples(job, run.lesson, plan), plan)
    )
    dev = shared.get_or_build((key, "dev"), lambda: model.features(job.examples("dev")))
    with Meter(f"{job.trained_on} {job.task.name}, seed {run.seed}", beside_others=bool(run.worker_threads)) as meter:
        best = yield from fine_tune(model, data, dev, plan, seed=run.seed, strict=job.is_strict(settings), meter=meter)
    return model, plan, best


def _test(run: Run, model: TaskModel, index: int) -> Scores | None:
    target, folder, task = run.job.targets[index], run.staged(index), run.job.task
    gold, strict = target.splits["test"], run.job.is_strict(run.settings)
    predicted = predict(model, model.features(gold.examples))
    write_text(folder.predictions(gold.suffix), task.write_predictions(gold, predicted))
    if gold.hidden:
        return None
    if "test" in target.carved or not Path(gold.place).exists():  # There is no file to score them against.
        write_text(folder.gold(gold.suffix), gold.dump(gold.examples))
    train, baseline = run.job.examples("train"), run.baselines[index]
    if analysis := Analysis.of(task, train, gold.examples, predicted, baseline, model.head.labels, strict):
        analysis.write(folder.analysis)
    return task.score(gold.examples, predicted, strict)


def perform(run: Run, shared: SharedInputs) -> Coroutine[Outcome]:
    keep_freed_memory()
    if run.worker_threads:
        torch.set_num_threads(run.worker_threads)
    if run.saved:
        folder, earlier = run.saved
        model = TaskModel.load(folder).place(run.precision)
        plan, best = earlier.plan, BestEpoch(earlier.epoch, earlier.dev)
    else:
        model, plan, best = yield from _train(run, shared)
    tests = []
    for index in range(len(run.job.targets)):
        run.staged(index).path.mkdir(parents=True)
        tests.append(None if run.settings.dev_only else _test(run, model, index))
        yield
    if run.save_model:
        model.save(run.staged(0).model)
    return Outcome(plan, best, tests)
