"""Reads what the stages left in some folders, for a report."""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from afrilm.core import models
from afrilm.core.errors import UserError
from afrilm.core.layout.folders import (
    DataFolder,
    DemoFolder,
    ModelFolder,
    PipelineFolder,
    RunFolder,
    ScoresFolder,
    SweepFolder,
)
from afrilm.core.manifest import LanguageStats
from afrilm.core.migrations.results import state_by_model
from afrilm.core.model_record import ModelRecord
from afrilm.core.shards import PreparedData
from afrilm.eval import results
from afrilm.eval.analysis import Analysis
from afrilm.eval.comparisons import Statistics
from afrilm.eval.names import name_earlier_model, number_shared
from afrilm.eval.results import Result
from afrilm.train.run_record import RunRecord

type Corpus = Mapping[str, LanguageStats]


def _read_log(path: Path) -> list[dict[str, Any]]:
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []  # The last may be half written.
    try:
        return list(map(json.loads, lines))
    except ValueError:
        raise UserError(f"{path}: damaged, since a line is not JSON; remove that line") from None


@dataclass(frozen=True)
class Run:
    name: str
    folder: RunFolder
    record: RunRecord
    model: ModelRecord | None  # Once it is finished.
    log: list[dict[str, Any]]

    @classmethod
    def read(cls, name: str, folder: RunFolder) -> Self:
        model_record = ModelFolder(folder.model).record
        model = ModelRecord.read(model_record) if model_record.exists() else None
        return cls(name, folder, RunRecord.read(folder.record), model, _read_log(folder.metrics))

    @cached_property
    def model_id(self) -> str | None:
        return models.identity(str(self.folder.model)) if self.model else None

    @property
    def source_id(self) -> str | None:
        """Of the model that it started from, before any `transfer` in the same folder."""
        transferred = ModelFolder(PipelineFolder(self.folder.path.parent).transferred).record
        if self.record.recipe.from_model and transferred.exists() and (stats := ModelRecord.read(transferred).transfer):
            return str(stats.settings["source"])
        return self.record.recipe.from_model

    def logged(self, *keys: str) -> np.ndarray:
        """[training rows, keys]"""
        rows = [[row[key] for key in keys] for row in self.log if row.get("loss") is not None]
        return np.array(rows, float).reshape(-1, len(keys))

    def held_out(self, language: str) -> np.ndarray:
        """Loss by tokens trained on."""
        rows = [[row["step"], row["eval"][language]["loss"]] for row in self.log if language in row.get("eval", {})]
        if len(rows) > 3:
            del rows[0]  # The untrained model's loss would flatten the rest.
        steps, losses = np.array(rows).reshape(-1, 2).T
        logged_steps, tokens = np.vstack([[0, 0], self.logged("step", "tokens")]).T
        return np.stack([np.interp(steps, logged_steps, tokens), losses], 1)

    def throughput(self) -> np.ndarray:
        """Tokens a second, by tokens trained on."""
        tokens, seconds = np.vstack([[0, 0], self.logged("tokens", "seconds")]).T
        return np.stack([tokens[1:], np.diff(tokens) / np.diff(seconds).clip(1e-3)], 1)


@dataclass(frozen=True)
class ReportData:
    runs: list[Run]
    corpora: list[Corpus]
    results: dict[Path, list[Result]]  # The valid ones, by their folder.
    invalid_results: int
    statistics: Statistics

    def results_of(self, run: Run) -> list[Result]:
        return [result for found in self.results.values() for result in found if result.model_id == run.model_id]

    def named_by_run(self) -> list[Result]:
        """A model goes by the name that its run has on the page. Of several copies, that is the one beside it.

        A model that is not a run's current one never has that run's plain name.
        """
        renamed = []
        earlier_names = {
            model_id: name_earlier_model(run.name, steps)
            for run in self.runs
            for model_id, steps in models.find_earlier_models(run.folder).items()
        }
        run_names = {run.name for run in self.runs}
        for folder, found in self.results.items():
            nearest_last = sorted(self.runs, key=lambda run: run.folder.path.parent == folder.parent)
            # During an extension, a run's log describes the longer run and its model is still the earlier one.
            current = {run.model_id: run.name for run in nearest_last if not run.folder.extension.exists()}
            names = earlier_names | current
            for result in found:
                has_run_name = result.model.partition(" (")[0] in run_names or result.model in run_names
                other_name = f"{result.model} (another model)" if has_run_name else result.model
                renamed.append(result.model_copy(update={"model": names.get(result.model_id, other_name)}))
        return renamed


def _outputs(path: Path) -> Iterator[tuple[str, Path]]:
    """Each stage's folder in or at `path`, with the name of its record."""
    for record in RunFolder.record, ScoresFolder.results, DataFolder.manifest:
        if (path / record).is_file():
            yield record, path
            return
    stages, cells = PipelineFolder(path), sorted(SweepFolder(path).cells.glob("*"))
    for inner in stages.data, stages.run, stages.scores, DemoFolder(path).pipeline, *cells:
        if inner.is_dir():
            yield from _outputs(inner)


def _read_runs(paths: Sequence[Path]) -> list[Run]:
    names = [path.parent.name if path.name == PipelineFolder.run else path.name for path in paths]
    names = number_shared(names, paths, [None] * len(paths))
    return [Run.read(name, RunFolder(path)) for name, path in zip(names, paths, strict=True)]


def _checked(result: Result, runs: Sequence[Run]) -> Result:
    if result.encoder == "unchecked" and (
        run := next((each for each in runs if each.model_id == result.model_id), None)
    ):
        return result.model_copy(update={"encoder": state_by_model(run.folder.model)})
    return result


def collect(folders: Sequence[Path]) -> ReportData:
    found: dict[str, list[Path]] = defaultdict(list)
    for folder in folders:
        if not (outputs := list(_outputs(folder))):
            raise UserError(f"{folder}: nothing to report; give the --out of run, sweep, prepare, pretrain or evaluate")
        for record, path in outputs:
            if path.resolve() not in found[record]:
                found[record].append(path.resolve())

    runs = _read_runs(found[RunFolder.record])
    corpora = [run.record.corpus for run in runs]
    corpora += [PreparedData.open(path).manifest.languages for path in found[DataFolder.manifest]]
    distinct: list[Corpus] = [each for index, each in enumerate(corpora) if each not in corpora[:index]]

    valid, invalid = {}, 0
    analyses: dict[Hashable, Analysis] = {}
    for path in found[ScoresFolder.results]:
        by_folder = results.read_all(path)
        analyses |= results.read_analyses(by_folder)
        stored = [_checked(result, runs) for result in by_folder.values()]
        valid[path] = results.in_order(result for result in stored if result.is_valid)
        invalid += len(stored) - len(valid[path])
    return ReportData(runs, distinct, valid, invalid, Statistics(analyses))
