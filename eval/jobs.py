"""From the data sets that the user named to the fine-tuning jobs to run, all checked before any starts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from afrilm.core.console import say
from afrilm.core.errors import UserError
from afrilm.core.example import Example
from afrilm.core.formats.datasets import Dataset, find_datasets
from afrilm.core.formats.examples import ReadOptions, Split, content_fingerprint, tasks_of
from afrilm.core.formats.labels import unify_labels
from afrilm.eval import tasks
from afrilm.eval.config import FinetuneConfig, Teaching, TrainingSettings
from afrilm.eval.names import DataIdentity, DatasetNames, with_parents
from afrilm.eval.results import DataHashes, Result
from afrilm.eval.tasks import Task


@dataclass(frozen=True)
class Benchmark:
    """A data set, with what tells it from others."""

    names: Sequence[str]  # Its name, then longer ones for when that is taken.
    splits: Mapping[str, Split]
    carved: Sequence[str]  # The splits that were cut from its training split.
    hashes: Mapping[str, str]  # Of each split as it was read, before its labels are respelt to suit other data.
    second: Benchmark | None = None  # The same files, read for the other task that they have labels for.

    @classmethod
    def of(cls, dataset: Dataset, source: str) -> Self:
        hashes = {name: content_fingerprint(split) for name, split in dataset.splits.items()}
        return cls(with_parents(dataset.name, source), dataset.splits, dataset.carved, hashes)

    @property
    def name(self) -> str:
        return self.names[0]

    def identity(self, task: Task) -> DataIdentity:
        training = (self.hashes["train"], self.hashes["dev"]) if "train" in self.hashes else None
        return DataIdentity(task.name, training, self.hashes.get("test"))


@dataclass(frozen=True)
class FinetuneJob:
    task: Task
    sources: Sequence[Benchmark]  # Trained on together; their dev splits choose the epoch.
    targets: Sequence[Benchmark]  # Each is tested on.
    trained_on: str
    training_hashes: tuple[str, str]  # Of all the sources' train and dev.
    teaching: Teaching | None = None
    linear_teacher_by_default: bool = False  # Applies unless --linear_teacher is given.

    def examples(self, split: str) -> list[Example]:
        return [example for source in self.sources for example in source.splits[split].examples]

    def also_in_train(self, target: Benchmark) -> list[int]:
        """The lines of the test items whose text is also trained on."""
        seen = {example.key for example in self.examples("train")}
        return [example.line for example in target.splits["test"].examples if example.key in seen]

    def hashes(self, target: Benchmark) -> DataHashes:
        train, dev = self.training_hashes
        return DataHashes(train=train, dev=dev, test=target.hashes["test"])

    def is_strict(self, settings: FinetuneConfig) -> bool:
        return settings.strict and self.task.has_strict_mode

    def is_zero_shot(self, target: Benchmark) -> bool:
        """Return whether `target` shares no split with the datasets that are trained on."""
        return not any(source.hashes.items() & target.hashes.items() for source in self.sources)

    def uses_linear_teacher(self, settings: TrainingSettings) -> bool:
        is_enabled = self.linear_teacher_by_default if settings.linear_teacher is None else settings.linear_teacher
        return is_enabled and self.task.has_linear_teacher and settings.recipe == "default"

    def training(self, settings: FinetuneConfig) -> TrainingSettings:
        requested = settings.training
        resolved = {"linear_teacher": self.uses_linear_teacher(requested), "teaching": self.teaching}
        return requested.model_copy(update=resolved)

    def trained_alike(self, result: Result, settings: FinetuneConfig) -> bool:
        """Whether `result` comes from this task, training data and settings. Its model and test set may be any."""
        own = self.task.name, self.training_hashes, self.training(settings), self.is_strict(settings)
        return own == (result.task, (result.data.train, result.data.dev), result.settings, result.strict)

    def named(self, names: DatasetNames) -> Self:
        """With the names that its data sets have, or get, among others."""
        [first, *others] = self.sources
        scored_in_domain = names.is_known(first.identity(self.task))
        sources = [replace(each, names=[names.name(each.identity(self.task), each.names)]) for each in self.sources]
        trained_on = sources[0].name
        if len(sources) > 1:
            together = " + ".join(source.name for source in sources)
            trained_on = names.name(DataIdentity(self.task.name, self.training_hashes, None), [together])
        targets = []
        for target in self.targets:
            same_test = not others and target.hashes["test"] == first.hashes.get("test")
            if same_test and (scored_in_domain or target.name == first.name or target.hashes == first.hashes):
                name = trained_on
            else:
                name = names.name(target.identity(self.task), target.names, avoid=[trained_on])
            targets.append(replace(target, names=[name]))
        return replace(self, sources=sources, targets=targets, trained_on=trained_on)


def results_of(jobs: Sequence[FinetuneJob], results: Iterable[Result], settings: FinetuneConfig) -> list[Result]:
    """Those that are of these jobs' data and these settings, whatever their names."""

    def is_of(job: FinetuneJob, result: Result) -> bool:
        return job.trained_alike(result, settings) and any(result.data == job.hashes(each) for each in job.targets)

    return [result for result in results if any(is_of(job, result) for job in jobs)]


def is_complete(jobs: Sequence[FinetuneJob], results: Iterable[Result], settings: FinetuneConfig, seeds: int) -> bool:
    """Whether one model's results leave nothing of these jobs to do."""
    done = {
        (result.task, result.data, result.seed)
        for result in results_of(jobs, results, settings)
        if settings.dev_only or result.was_tested
    }
    asked = ((job.task.name, job.hashes(each), seed) for job in jobs for each in job.targets for seed in range(seeds))
    return done.issuperset(asked)


def _read(sources: Sequence[str], reading: ReadOptions) -> list[Benchmark]:
    distinct: list[Benchmark] = []
    for source in sources:
        for dataset in find_datasets([source], reading):
            benchmark = Benchmark.of(dataset, source)
            if dataset.second:
                benchmark = replace(benchmark, second=Benchmark.of(dataset.second, source))
            if same := next((each for each in distinct if each.hashes == benchmark.hashes), None):
                say(f"{source}: {benchmark.name} has the same contents as {same.name}, so they count as one")
            else:
                distinct.append(benchmark)
    return distinct


def _told_apart(benchmark: Benchmark, everything: Sequence[Benchmark]) -> Benchmark:
    """`v1/news` and `v2/news` both get their longer names. A data set is no rival to a part of itself."""
    rivals = [
        other
        for other in everything
        if any(other.hashes.get(split, own) != own for split, own in benchmark.hashes.items())
        or not other.hashes.keys() & benchmark.hashes.keys()
    ]
    taken = {name for other in rivals if other.name == benchmark.name for name in other.names}
    return replace(benchmark, names=[name for name in benchmark.names if name not in taken] or benchmark.names)


def _describe(benchmark: Benchmark, needed: Sequence[str], reading: ReadOptions) -> None:
    if "train" in needed and "train" not in benchmark.splits:
        raise UserError(
            f"{benchmark.name} has no train split; give the folder that holds all splits, "
            "or train on another with --train_on"
        )
    if "test" in needed and "test" not in benchmark.splits:
        raise UserError(f"{benchmark.name} has no test split; give the folder that holds all splits")
    counts = []
    for name, split in benchmark.splits.items():
        remark = " (cut from train)" if name in benchmark.carved else ""
        counts.append(f"{name} {len(split.examples):,}{remark}")
    first = benchmark.splits[needed[0]]
    kinds = "no labels" if first.hidden else " and ".join(tasks_of(first, reading.task))
    say(f"{benchmark.name}: {kinds}; {first.layout}; {', '.join(counts)}")


def _check(job: FinetuneJob) -> None:
    """Refuses what would give a score that means nothing."""
    task = job.task
    for name in "train", "dev":
        splits = [source.splits[name] for source in job.sources]
        for split in splits:
            if split.hidden:
                raise UserError(f"{split.place}: the {name} split has no labels; remove it, and one is cut from train")
            tasks_of(split, task.name)
        if reason := task.why_meaningless(job.examples(name), name):
            raise UserError(f"{splits[0].place}: {reason}")
    learnt = task.labels(job.examples("train"))
    for target in job.targets:
        test = target.splits["test"]
        if lines := job.also_in_train(target):
            listed = ", ".join(map(str, lines[:5])) + (", ..." if len(lines) > 5 else "")
            say(f"{target.name} {task.name}: {len(lines):,} test item(s) also occur in train (at line {listed})")
        if test.hidden:
            say(f"{test.place}: the test labels are hidden, so dev is scored, and test is only predicted")
            continue
        tasks_of(test, task.name)
        if reason := task.why_meaningless(test.examples, "test"):
            raise UserError(f"{test.place}: {reason}")
        if not learnt & (tested := task.labels(test.examples)):
            raise UserError(
                f"{test.place}: none of its labels, such as {min(tested)!r}, is in the training data, "
                f"which has {min(learnt)!r}; give both the same labels"
            )


def _with_one_spelling(benchmarks: Sequence[Benchmark]) -> list[Benchmark]:
    """`Sport` in one data set and `sport` in another are one label, spelt as in the first."""
    unified = iter(unify_labels([split for benchmark in benchmarks for split in benchmark.splits.values()]))
    return [replace(each, splits={name: next(unified) for name in each.splits}) for each in benchmarks]


def _job(task: Task, sources: Sequence[Benchmark], targets: Sequence[Benchmark]) -> FinetuneJob:
    train, dev = (content_fingerprint(*(source.splits[name] for source in sources)) for name in ("train", "dev"))
    by_test: dict[str, Benchmark] = {}
    for target in targets:
        if (first := by_test.setdefault(target.hashes["test"], target)) is not target:
            say(f"{target.name} has the same test split as {first.name}, so they count as one")
    unified = _with_one_spelling([*sources, *by_test.values()])
    trained_on = " + ".join(source.name for source in sources)
    job = FinetuneJob(task, unified[: len(sources)], unified[len(sources) :], trained_on, (train, dev))
    _check(job)
    return job


def _second_tasks(
    sources: Sequence[Benchmark], targets: Sequence[Benchmark], reading: ReadOptions
) -> tuple[list[Benchmark], list[Benchmark]] | None:
    trained, tested = (
        [replace(each.second, names=each.names) for each in side if each.second] for side in (sources, targets)
    )
    if len(trained) < len(sources) or not tested:
        return None
    for source in trained:
        _describe(source, ["train"], reading)
    return trained, tested


def find_jobs(datasets: Sequence[str], train_on: Sequence[str], reading: ReadOptions) -> list[FinetuneJob]:
    if reading.task:
        tasks.named(reading.task)
    if train_on and not datasets:
        raise UserError("--train_on needs data sets to test on as well")
    found = _read(train_on, reading), _read(datasets, reading)
    sources, targets = ([_told_apart(each, found[0] + found[1]) for each in side] for side in found)
    for source in sources:
        _describe(source, ["train"], reading)
    for target in targets:
        _describe(target, ["test"] if sources else ["train", "test"], reading)
    pairs = [(sources, targets)] if sources else [([target], [target]) for target in targets]
    pairs += [second for pair in pairs if (second := _second_tasks(*pair, reading))]
    return [
        _job(tasks.named(name), trained, tested)
        for trained, tested in pairs
        for name in tasks_of(trained[0].splits["train"], reading.task)
    ]
