"""`afrilm evaluate`: fine-tunes a model on each data set with each seed, and tests it once."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from transformers.utils import cached_file

from afrilm.core import hardware, models
from afrilm.core.console import say, show_table
from afrilm.core.layout.folders import ModelFolder, RunFolder, SeedFolder
from afrilm.core.outputs import claim, scratch_in
from afrilm.eval import comparisons, tables
from afrilm.eval.card import write_card
from afrilm.eval.caveats import CaveatFinder
from afrilm.eval.column_names import choose_column_name
from afrilm.eval.config import EvalConfig, FinetuneConfig, TeacherConfig
from afrilm.eval.job_baselines import JobBaselines
from afrilm.eval.jobs import Benchmark, FinetuneJob
from afrilm.eval.metrics import value_of
from afrilm.eval.names import DatasetNames
from afrilm.eval.results import RESULT_FILES, Result
from afrilm.eval.run import Outcome, Run
from afrilm.eval.scheduling import count_workers, perform_runs
from afrilm.eval.store import ResultStore
from afrilm.eval.teaching.lessons import Lessons
from afrilm.eval.training_items import read_training_items, record_training_items, validate_training_items

_MIN_SECONDS_BETWEEN_SUMMARIES = 30  # On a GPU, writing the tables can take longer than a run.


class Evaluation:
    """One model's jobs, set against the results that a folder already holds."""

    def __init__(
        self,
        model: str,
        store: ResultStore,
        settings: FinetuneConfig,
        options: EvalConfig,
        teaching: TeacherConfig,
        teachers: ResultStore,
        *,
        needs_models: bool = False,
        compared_models: Sequence[str] = (),
    ) -> None:
        """With `needs_models`, a job whose runs kept no model has its first one made again."""
        self._model, self._store, self._settings, self._options = model, store, settings, options
        self._teaching, self._teachers, self._needs_models = teaching, teachers, needs_models
        self._model_id, self._compared_models = models.identity(model), compared_models
        self._precision = hardware.resolve_precision(options.precision)
        self._finder = CaveatFinder(model, options.pretraining_data)
        store.set_aside_invalid(self._model_id, Path(cached_file(model, ModelFolder.config)).parent)
        if Path(model).is_dir():
            store.rename_earlier_models(RunFolder(Path(model).resolve().parent))
        self._baselines = JobBaselines(settings)
        self._known: dict[tuple[Any, ...], dict[str, Any]] = {}  # Of each job's target, before any training.
        self._resolved_jobs: Sequence[FinetuneJob] = ()  # Those of `complete`, with their names and teachers.

    def _own_runs(self, job: FinetuneJob) -> dict[Path, Result]:
        return {
            path: result
            for path, result in self._store.runs.items()
            if result.model_id == self._model_id and job.trained_alike(result, self._settings)
        }

    def _prepare(self, job: FinetuneJob) -> None:
        """Finds all that a result says besides its scores, and brings the job's earlier results up to date."""
        stored = list(self._store.runs.values())
        name = choose_column_name(self._model, self._model_id, job, self._settings, stored, self._options.name)
        for target in job.targets:
            known = asdict(self._finder.find(job, target))
            if baseline := self._baselines.scores(job, target, self._store.runs.values()):
                known["baseline"] = baseline
            known |= {"model": name, "dataset": target.name, "trained_on": job.trained_on}
            known["zero_shot"] = job.is_zero_shot(target)
            for path, result in self._own_runs(job).items():
                if result.data == job.hashes(target):
                    self._store.update(path, result.model_copy(update=known).with_teachers_marks())
            self._known[job.task.name, job.hashes(target)] = known

    def _fine_tune_teacher(self, scratch: Path, teacher: str, jobs: Sequence[FinetuneJob]) -> list[Path]:
        """These are runs like any others, with the default settings, so the table has their scores too."""
        settings = FinetuneConfig.check({"strict": self._settings.strict, "dev_only": self._settings.dev_only})
        changes = {"seeds": 1, "name": None, "pretraining_data": None, "save_models": "first"}
        options, untaught, store = self._options.model_copy(update=changes), TeacherConfig.check({}), self._teachers
        evaluation = Evaluation(teacher, store, settings, options, untaught, store, needs_models=True)
        evaluation.complete(jobs, scratch)
        return [folder for job in evaluation._resolved_jobs if (folder := evaluation.saved_model(job))]

    def saved_model(self, job: FinetuneJob) -> Path | None:
        return self._store.saved_model(self._model_id, job, self._settings)

    def _runs_left(self, jobs: Sequence[FinetuneJob], scratch: Path) -> list[Run]:
        names = DatasetNames(self._store.runs.values())
        # Only --teacher takes data that is found beside the model, since it fails without any. For the linear teacher
        # the text is optional, so such a search would make the score depend on the model's location.
        is_requested = self._teaching.teacher or self._options.pretraining_data
        default_data = self._finder.pretraining_data() if is_requested else None
        encoders = [self._model, *self._compared_models]
        lessons = Lessons(self._teaching, default_data, self._teachers.folder.labels, encoders)
        jobs = self._resolved_jobs = [lessons.assign_teachers(job.named(names), self._settings) for job in jobs]
        self._finder.remember_counts([each for each in self._store.runs.values() if each.model_id == self._model_id])
        if not self._settings.dev_only:
            self._finder.count_in_pretraining([target for job in jobs for target in job.targets])
        left = []
        for number, job in enumerate(jobs):
            self._prepare(job)
            if runs := list(self._runs_of(job, scratch / str(number))):
                left.append((job, runs))
        fine_tune = partial(self._fine_tune_teacher, scratch / "teacher")
        made = lessons.for_jobs([job for job, _ in left], self._settings, self._precision, fine_tune)
        return [replace(run, lesson=lesson) for (_, runs), lesson in zip(left, made, strict=True) for run in runs]

    def complete(self, jobs: Sequence[FinetuneJob], scratch: Path) -> None:
        runs, store = self._runs_left(jobs, scratch), self._store
        if store.runs or store.folder.results.exists():
            store.write_summaries()
        workers = self._options.workers or count_workers(models.load_config(self._model), len(runs))
        summarised_at, is_stale = time.monotonic(), False
        try:
            for run, outcome in perform_runs(runs, workers):
                self._record(run, outcome)
                if not (is_stale := time.monotonic() - summarised_at < _MIN_SECONDS_BETWEEN_SUMMARIES):
                    store.write_summaries()
                    summarised_at = time.monotonic()
        finally:
            if is_stale:
                store.write_summaries()

    def _runs_of(self, job: FinetuneJob, scratch: Path) -> Iterator[Run]:
        own, settings = self._own_runs(job), self._settings
        plan = next((result.plan for result in own.values()), None)
        lacks_model = self._needs_models and not self.saved_model(job)
        for seed in range(self._options.seed_count(settings)):
            of_seed = {SeedFolder(path): result for path, result in own.items() if result.seed == seed}
            done = {result.data for result in of_seed.values() if settings.dev_only or result.was_tested}
            if targets := [target for target in job.targets if lacks_model or job.hashes(target) not in done]:
                saved = next(((each.model, result) for each, result in of_seed.items() if each.model.exists()), None)
                keep = {"all": True, "first": seed == 0, "none": False}[self._options.save_models]
                yield Run(
                    model=self._model,
                    job=replace(job, targets=targets),
                    seed=seed,
                    settings=settings,
                    precision=self._precision,
                    scratch=scratch / f"seed-{seed}",
                    save_model=keep and not saved,
                    plan=plan,
                    saved=saved,
                    baselines=[self._baselines.predictions(job, target) for target in targets],
                )

    def _result(self, run: Run, outcome: Outcome, target: Benchmark, index: int) -> Result:
        job = run.job
        return Result(
            **self._known[job.task.name, job.hashes(target)],
            task=job.task.name,
            seed=run.seed,
            dev=outcome.best.dev,
            test=outcome.tests[index],
            test_hidden=outcome.tests[index] is None and not run.settings.dev_only,
            epoch=outcome.best.number,
            plan=outcome.plan,
            precision=run.precision,
            model_id=self._model_id,
            settings=job.training(run.settings),
            teacher=run.lesson.teacher.get(target.hashes["test"]),
            strict=job.is_strict(run.settings),
            data=job.hashes(target),
        ).with_teachers_marks()

    def _record(self, run: Run, outcome: Outcome) -> None:
        found = [self._result(run, outcome, target, index) for index, target in enumerate(run.job.targets)]
        if run.save_model:
            inherited = [*(read_training_items(self._model) or ()), *run.lesson.teacher_items]
            record_training_items(run.staged(0).model, run.job.examples("train"), inherited)
            write_card(run.staged(0).model, self._model, found)
        elif run.saved:
            earlier = [each for each in self._own_runs(run.job).values() if each.seed == run.seed]
            write_card(run.saved[0], self._model, found + [each for each in earlier if each.was_tested])
        headline = run.job.task.headline
        for index, result in enumerate(found):
            self._store.add(result, run.staged(index))
            scores = f"{value_of(result.dev, headline):.1f} on dev"
            if result.test:
                scores += f" and {value_of(result.test, headline):.1f} on test"
            say(f"{result.dataset} {result.task}, seed {run.seed}: {headline} {scores}, at epoch {result.epoch}")


def evaluate(
    model: str,
    jobs: Sequence[FinetuneJob],
    out: Path,
    settings: FinetuneConfig,
    options: EvalConfig,
    teaching: TeacherConfig | None = None,
    teachers_in: Path | None = None,
    compared_models: Sequence[str] = (),
) -> Sequence[Result]:
    """Runs what `out` does not hold yet, and returns all its results.

    A teacher's runs and labels are kept in `teachers_in`, if that is to be another folder of scores than `out`.
    The default of --linear_teacher is chosen for `model` and `compared_models` together, so they are fine-tuned alike.
    """
    teaching = teaching or TeacherConfig.check({})
    for each in filter(None, (model, teaching.teacher)):
        models.validate_checkpoint(each)
    validate_training_items(model, "the model", jobs)
    with claim(out, "scores", RESULT_FILES), scratch_in(out) as scratch, ExitStack() as stack:
        store = teachers = ResultStore(out)
        if teaching.teacher and teachers_in and teachers_in != out:
            stack.enter_context(claim(teachers_in, "scores", RESULT_FILES))
            teachers = ResultStore(teachers_in)
        evaluation = Evaluation(model, store, settings, options, teaching, teachers, compared_models=compared_models)
        evaluation.complete(jobs, scratch)
        found = store.write_summaries()
    summaries = tables.summarise(found)
    tables.show(summaries, store.statistics.interval)
    if lines := [each.cells() for each in store.statistics.comparisons(summaries) if each.tested]:
        show_table(comparisons.HEADER, lines)
        say(comparisons.NOTE)
    say(f"Results, predictions and models are in {out}")
    return found
