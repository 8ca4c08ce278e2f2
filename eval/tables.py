"""Results as means over seeds, and as a table of data sets by models."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from afrilm.core.console import markdown_table, say, show_table
from afrilm.eval import tasks
from afrilm.eval.metrics import value_of
from afrilm.eval.names import number_shared, tell_apart
from afrilm.eval.results import Result, ScoredSplit

MANY_UNKNOWN_TOKENS = 5  # Percent.
BASELINE = "baseline"
_MARKS = {True: "", False: " †", None: " ‡"}
_NOTES = {
    False: "† This split was not excluded from the model's pretraining text, which may hold it.",
    None: "‡ The model was pretrained elsewhere: whether its text holds this split is unknown.",
}


def with_spread(values: Sequence[float]) -> str:
    spread = f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else ""
    return f"{statistics.fmean(values):.1f}{spread} ({len(values)})"


@dataclass(frozen=True)
class Summary:
    """One model's score on one split, over its seeds."""

    model: str
    dataset: str
    task: str
    metric: str  # With its mode: `strict f1`.
    split: ScoredSplit
    values: list[float]
    is_headline: bool
    runs: list[Result]
    baseline: float | None

    @property
    def first(self) -> Result:
        """For what all seeds have in common."""
        return self.runs[0]

    @property
    def mean(self) -> float:
        return statistics.fmean(self.values)

    @property
    def hub_task(self) -> str:
        return tasks.named(self.task).hub_task

    @property
    def excluded(self) -> bool | None:
        return self.first.excluded if self.split == "test" else self.first.dev_excluded

    @property
    def teacher(self) -> float | None:
        scores = getattr(self.first.teacher, self.split, None)
        return value_of(scores, self.metric.removeprefix("strict ")) if scores else None

    @property
    def teacher_names(self) -> str:
        """Such as `teacher xlm-roberta-base and linear teacher`. Empty for plain fine-tuning."""
        names = [f"teacher {self.first.teacher.name}"] if self.first.teacher else []
        return " and ".join([*names, "linear teacher"] if self.first.plan.linear_teacher else names)

    @property
    def label(self) -> str:
        """The model's name, with any teachers that it does not already mention."""
        return self.model if self.teacher_names in self.model else f"{self.model} (with {self.teacher_names})"

    def cell(self, interval: tuple[float, float] | None = None) -> str:
        cell = with_spread(self.values) + _MARKS[self.excluded]
        if self.split == "test" and (seen := self.first.test_items_in_pretraining) is not None:
            cell += f" {seen:,} seen"
        if (unknown := self.first.unknown_tokens or 0) >= MANY_UNKNOWN_TOKENS:
            cell += f" {unknown:.0f}% unknown"
        if interval:
            cell += f" [{interval[0]:.1f}, {interval[1]:.1f}]"
        if self.teacher is not None:
            cell += f"; teacher {self.teacher:.1f}"
        if (plan := self.first.plan).linear_teacher:
            cell += "; linear teacher" + (f", {plan.unlabelled_lines:,} lines" if plan.unlabelled_lines else "")
        return cell


type Intervals = Callable[[Summary], tuple[float, float] | None]


def _no_intervals(summary: Summary) -> None:
    return None


def _row_names(results: Sequence[Result], split: ScoredSplit) -> list[str]:
    if split == "test":
        return [each.dataset if each.in_domain else f"{each.dataset} (from {each.trained_on})" for each in results]
    # The dev split is the training data's, whatever is tested on.
    identities = [(each.data.train, each.data.dev) for each in results]
    return number_shared([each.trained_on for each in results], identities, [each.task for each in results])


def _summaries(results: Sequence[Result], split: ScoredSplit) -> list[Summary]:
    """A seed counts once, though it was tested on several data sets, or its folder was copied."""
    cells: dict[tuple[str, bool, str, str], dict[int, Result]] = defaultdict(dict)
    for result, row in zip(results, _row_names(results, split), strict=True):
        if result.scores(split):
            cells[result.task, result.strict, row, result.model].setdefault(result.seed, result)
    summaries = []
    for (name, strict, row, model), seeds in cells.items():
        task, runs = tasks.named(name), [seeds[seed] for seed in sorted(seeds)]
        for metric in task.metrics:
            values = [value_of(run.scores(split) or {}, metric) for run in runs]
            shown = f"strict {metric}" if strict else metric
            theirs = next((scores for run in runs if (scores := getattr(run.baseline, split, None))), None)
            baseline = value_of(theirs, metric) if theirs else None
            summaries.append(Summary(model, row, name, shown, split, values, metric == task.headline, runs, baseline))
    return sorted(summaries, key=lambda each: (each.task, each.metric, each.dataset, each.model))


def summarise(results: Sequence[Result], split: ScoredSplit | None = None) -> list[Summary]:
    """With no `split`: all test scores, and every model's dev score on the data sets where a run has no test score."""
    results = tell_apart(results)
    if split:
        return _summaries(results, split)
    untested = {(each.task, each.strict, each.data.dev) for each in results if each.test is None}
    on_dev = [each for each in results if (each.task, each.strict, each.data.dev) in untested]
    return _summaries(results, "test") + _summaries(on_dev, "dev")


def _describe_settings(summaries: Sequence[Summary]) -> Iterator[str]:
    """Yield a note for each column that overrides the recipe. It lists the rows if they differ within the column."""
    rows: dict[str, dict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    for summary in summaries:
        settings = summary.first.settings
        overrides = settings.list_overrides()
        if settings.teaching and settings.teaching.seconds:
            overrides.append(f"teacher_time {settings.teaching.seconds:g}s")
        rows[summary.model][", ".join(overrides)][f"{summary.dataset} {summary.task}"] = None
    for model, by_overrides in sorted(rows.items()):
        for description, names in by_overrides.items():
            scope = f" on {', '.join(names)}" if len(by_overrides) > 1 else ""
            if description:
                yield f"{model} was fine-tuned with {description}{scope}."


def _describe_teachers(summaries: Sequence[Summary]) -> Iterator[str]:
    teachers = [(each.model, each.first.teacher) for each in summaries if each.first.teacher]
    for model, name in dict.fromkeys((model, teacher.name) for model, teacher in teachers):
        yield f"{model} was taught by {name}, and has that model's † or ‡ as well as its own."
    for name in sorted({teacher.name for _, teacher in teachers if teacher.training_items_checked is False}):
        yield f"The teacher {name} does not record the items that it was fine-tuned on, which may include this split."
    if any(each.first.plan.linear_teacher for each in summaries):
        yield (
            "Linear teacher: the model was also distilled from a linear classifier, which had so many unlabelled lines "
            "if a count is given. Such a score does not measure the encoder alone; --linear_teacher false does."
        )


def notes(summaries: Sequence[Summary], intervals: Intervals = _no_intervals) -> list[str]:
    found = ["Mean ± sample standard deviation (number of seeds)."]
    if any(map(intervals, summaries)):
        found.append("In brackets: the 95% bootstrap interval of the mean, over test items.")
    if names := {each.task: tasks.named(each.task).baseline_name for each in summaries if each.baseline is not None}:
        found.append(f"The baseline is {'; '.join(f'{name}, for {task}' for task, name in names.items())}.")
    found += [note for status, note in _NOTES.items() if any(each.excluded is status for each in summaries)]
    found += [*_describe_settings(summaries), *_describe_teachers(summaries)]
    if any(each.split == "test" and each.first.test_items_in_pretraining is not None for each in summaries):
        found.append("Seen: so many test items were found in the model's pretraining text.")
    if any((each.first.unknown_tokens or 0) >= MANY_UNKNOWN_TOKENS for each in summaries):
        found.append("Unknown: the model's tokenizer cannot spell this share of the test text's tokens.")
    if hidden := sorted({each.first.dataset for each in summaries if each.first.test_hidden}):
        found.append(f"No test score, since the test labels are hidden: {', '.join(hidden)}.")
    return found


def measure(summary: Summary, table_split: ScoredSplit) -> str:
    """The second column of its line."""
    on_split = "" if summary.split == table_split else f" on {summary.split}"
    return f"{summary.task} {summary.metric}{on_split}"


def _name_mean(summary: Summary) -> str:
    """Return the name of the mean that this row counts towards. In-domain and transfer scores are never averaged."""
    result = summary.first
    if summary.split == "dev" or result.in_domain:
        return "mean"
    return f"{'zero-shot mean' if result.zero_shot else 'mean'} (from {result.trained_on})"


def tabulate(summaries: Sequence[Summary], intervals: Intervals = _no_intervals) -> tuple[list[str], list[list[str]]]:
    """The header and the lines."""
    models, split, lines = sorted({each.model for each in summaries}), summaries[0].split, []
    has_baseline = any(each.baseline is not None for each in summaries)
    for measured, group in groupby(summaries, lambda each: measure(each, split)):
        cells = {(each.dataset, each.model): each for each in group}
        texts = {place: each.cell(intervals(each)) for place, each in cells.items()}
        baselines = {each.dataset: each.baseline for each in cells.values() if each.baseline is not None}
        datasets = sorted({dataset for dataset, _ in cells})
        for name in datasets:
            lines.append([name, measured, *(texts.get((name, model), "") for model in models)])
            if has_baseline:
                lines[-1].append(f"{baselines[name]:.1f}" if name in baselines else "")
        mean_names = {each.dataset: _name_mean(each) for each in cells.values()}
        for mean_name in sorted(set(mean_names.values())):
            rows = [name for name in datasets if mean_names[name] == mean_name]
            columns = [[cells[name, model].mean for name in rows if (name, model) in cells] for model in models]
            if has_baseline:
                columns.append([baselines[name] for name in rows if name in baselines])
            if len(rows) > 1:  # A mean is shown only for a model that has every row, so that columns compare.
                means = [f"{statistics.fmean(each):.1f}" if len(each) == len(rows) else "" for each in columns]
                lines.append([mean_name, measured, *means])
    return ["data set", f"{split} score", *models, *([BASELINE] if has_baseline else [])], lines


def as_markdown(summaries: Sequence[Summary], intervals: Intervals = _no_intervals) -> str:
    return "\n\n".join([markdown_table(*tabulate(summaries, intervals)), *notes(summaries, intervals)])


def show(summaries: Sequence[Summary], intervals: Intervals) -> None:
    show_table(*tabulate(summaries, intervals))
    say("\n".join(notes(summaries, intervals)))
