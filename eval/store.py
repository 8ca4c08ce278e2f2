"""The --out folder of `evaluate`, while one command holds it."""

import os
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from afrilm.core import models
from afrilm.core.console import say
from afrilm.core.layout.folders import RunFolder, ScoresFolder, SeedFolder
from afrilm.core.migrations.results import state_by_model
from afrilm.core.outputs import remove, write_json, writing
from afrilm.eval import results, tables
from afrilm.eval.comparisons import Statistics
from afrilm.eval.config import FinetuneConfig
from afrilm.eval.exports import write_tables
from afrilm.eval.jobs import FinetuneJob
from afrilm.eval.names import folder_name, name_earlier_model, tell_apart
from afrilm.eval.results import Result


def _folded(path: Path) -> str:
    """Equal for paths that some file system takes for one."""
    return unicodedata.normalize("NFC", str(path)).casefold()


def _unused(path: Path, taken: set[str]) -> Path:
    paths = (path.with_name(f"{path.name}-{number}") if number > 1 else path for number in count(1))
    return next(each for each in paths if _folded(each) not in taken)


def _same_cell(one: Result, other: Result) -> bool:
    fields = "model_id", "settings", "task", "strict", "data"
    return all(getattr(one, name) == getattr(other, name) for name in fields)


class ResultStore:
    def __init__(self, out: Path) -> None:
        self.folder = ScoresFolder(out)
        self.runs = results.read_all(out)  # By the folder of each.
        self._analyses = results.read_analyses(self.runs)
        self.statistics = Statistics(self._analyses)

    def set_aside_invalid(self, model_id: str, model: Path) -> None:
        """With their model at hand, the results that could not be checked on their own can be."""
        for path, result in list(self.runs.items()):
            if result.encoder == "unchecked" and result.model_id == model_id:
                self.runs[path] = result.model_copy(update={"encoder": state_by_model(model)})
        invalid = [path for path, result in self.runs.items() if not result.is_valid]
        for path in invalid:
            place = self.folder.invalid / path.relative_to(self.folder.runs)
            place.parent.mkdir(parents=True, exist_ok=True)
            path.rename(_unused(place, set(map(_folded, place.parent.iterdir()))))
            del self.runs[path]
        if invalid:
            say(
                f"{len(invalid)} earlier run(s) began from random word embeddings, through a fault in afrilm 0.2. "
                f"Their scores no longer count, and they are now in {self.folder.invalid}"
            )

    def rename_earlier_models(self, run: RunFolder) -> None:
        """Mark the results of the models that extensions of `run` replaced, which frees their name for its model."""
        steps_by_id = models.find_earlier_models(run)
        for path, result in list(self.runs.items()):
            if result.model_id in steps_by_id:
                name = name_earlier_model(result.model, steps_by_id[result.model_id])
                self.update(path, result.model_copy(update={"model": name}))

    def saved_model(self, model_id: str, job: FinetuneJob, settings: FinetuneConfig) -> Path | None:
        """Of the lowest seed that kept one."""
        own = (
            path for path, each in self.runs.items() if each.model_id == model_id and job.trained_alike(each, settings)
        )
        folders = (SeedFolder(path).model for path in sorted(own, key=lambda path: self.runs[path].seed))
        return next(filter(Path.exists, folders), None)

    def take_from(self, other: ResultStore, model_id: str | None = None) -> None:
        """Moves runs here, each whole: those of one model, or all."""
        for path, result in list(other.runs.items()):
            if model_id in (None, result.model_id):
                place = self._folder_for(result)
                place.parent.mkdir(parents=True, exist_ok=True)
                if place.exists():  # The same run, made twice.
                    continue
                self.runs[path.rename(place)] = other.runs.pop(path)
                self._analyses |= results.read_analyses({place: result})
                with suppress(OSError):
                    os.removedirs(path.parent)

    def update(self, path: Path, result: Result) -> None:
        if result != self.runs[path]:
            result.write(SeedFolder(path).result)
            self.runs[path] = result

    def _folder_for(self, result: Result) -> Path:
        """Beside the other seeds of the same thing, or else in a folder that nothing else has."""
        cell = next((path.parent for path, other in self.runs.items() if _same_cell(result, other)), None)
        if cell is None:
            task = f"{result.task} strict" if result.strict else result.task
            task += "" if result.in_domain else f" from {result.trained_on}"
            wanted = self.folder.runs.joinpath(*map(folder_name, (result.model, result.dataset, task)))
            cell = _unused(wanted, {_folded(path.parent) for path in self.runs})
        return cell / f"seed-{result.seed}"

    def add(self, result: Result, staged: SeedFolder) -> Path:
        """Moves a run's files into place. A run that so far had only dev scores gains them, its result last."""
        path = self._folder_for(result)
        if path.exists():
            for file in sorted(staged.path.iterdir()):
                with writing(path / file.name) as partial:
                    file.rename(partial)
                    remove(path / file.name)
            result.write(SeedFolder(path).result)
        else:
            result.write(staged.result)
            with writing(path) as partial:
                staged.path.rename(partial)
        self.runs[path] = result
        self._analyses |= results.read_analyses({path: result})
        return path

    def write_summaries(self) -> Sequence[Result]:
        found = results.in_order(tell_apart(results.in_order(self.runs.values())))
        write_json(self.folder.results, [result.as_json() for result in found])
        write_tables(self.folder, tables.summarise(found), self.statistics)
        return found
