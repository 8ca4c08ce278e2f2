"""`afrilm sweep`: pretrains each cell of a grid, scores it on dev, and keeps a table of the cells."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, redirect_stderr
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from afrilm.app.config import PipelineConfig
from afrilm.app.sweep.grid import Cell, Grid, read_grid
from afrilm.app.sweep.table import CellRow, SweepRecord
from afrilm.core import gpu_pool
from afrilm.core.console import say, show_table
from afrilm.core.errors import UserError
from afrilm.core.layout.folders import DataFolder, PipelineFolder, SweepFolder
from afrilm.core.manifest import Manifest
from afrilm.core.outputs import claim, hash_json
from afrilm.eval.jobs import FinetuneJob, find_jobs
from afrilm.train.resolve import on_this_device
from afrilm.train.run_record import RunRecord

_MANIFEST = f"{PipelineFolder.data}/{DataFolder.manifest}"
# A GPU's memory: a process's own; weights, gradients and moments; and a token's activations, by layer and width.
_BYTES_A_PROCESS, _BYTES_A_PARAMETER, _BYTES_AN_ACTIVATION = 2e9, 24, 50


@dataclass(frozen=True)
class _CellJob:
    """All that a worker process needs."""

    cell: Cell
    prepared: PipelineFolder
    finetuning_jobs: Sequence[FinetuneJob]
    title: str
    begun: RunRecord | None

    @property
    def manifest(self) -> Manifest:
        return Manifest.read(DataFolder(self.prepared.data).manifest)

    def run(self, **evaluation: Any) -> None:
        """`evaluation` replaces settings of that stage."""
        from afrilm.eval.evaluate import evaluate

        cell, config = self.cell, self.cell.config
        say(f"\n{self.title}")
        config.pretrain(self.prepared, cell.run.path)
        if self.finetuning_jobs:
            named = config.evaluation.model_copy(update={"name": cell.name, **evaluation})
            evaluate(str(cell.run.model), self.finetuning_jobs, cell.folder.scores, config.finetuning, named)

    def run_beside_others(self) -> None:
        self.cell.folder.path.mkdir(parents=True, exist_ok=True)
        with self.cell.folder.log.open("a", buffering=1, encoding="utf-8") as log, redirect_stderr(log):
            try:
                self.run(workers=1)
            except UserError as error:
                raise UserError(f"{self.cell.name}: {error}") from None


def _share(part: str | None) -> slice:
    """The cells that fall to this process."""
    if part is None and "SLURM_ARRAY_TASK_ID" in os.environ:
        task, first, last, count = (int(os.environ[f"SLURM_ARRAY_TASK_{key}"]) for key in ("ID", "MIN", "MAX", "COUNT"))
        if last - first + 1 != count:
            raise UserError("this Slurm array's tasks are not consecutive; say which cells are whose with --part K/N")
        return slice(task - first, None, count)
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", part or "1/1")
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise UserError(f"--part {part}: give K/N, with K from 1 to N")
    return slice(int(match[1]) - 1, None, int(match[2]))


def _preparation_key(config: PipelineConfig) -> str:
    """Without the paths to exclude, which may be spelt otherwise next time. `prepare` checks what is in them."""
    preparation = config.preparation.model_dump(exclude={"exclude"}, exclude_defaults=True)
    transfer = [config.transfer.init, config.recipe.from_model] if config.transfer else []
    if config.transfer and config.transfer.vocabulary != "new":
        transfer += [config.transfer.vocabulary, str(config.transfer.new_pieces)]
    return hash_json([preparation, config.reading.model_dump(exclude_defaults=True), *transfer])[:12]


def _prepared_folders(cells: Sequence[Cell], begun: Mapping[str, RunRecord], out: SweepFolder) -> dict[str, Path]:
    """By preparation key. Cells that have begun stay with their data, so `prepare` names any change in it."""
    manifests = {path.parent.parent: Manifest.read(path) for path in sorted(out.prepared.glob(f"*/{_MANIFEST}"))}
    folders: dict[str, Path] = {}
    for cell in cells:
        if cell.name not in begun:
            continue
        asked = cell.config.preparation.model_dump()
        # Other settings may have given the very same shards.
        differences = {
            folder: sum(asked.get(name) != value for name, value in dict(manifest.settings).items())
            for folder, manifest in manifests.items()
            if manifest.files == begun[cell.name].data
        }
        key = _preparation_key(cell.config)
        if differences and out.prepared / key not in differences:
            folders[key] = min(differences, key=differences.__getitem__)
    return folders


def _cell_jobs(grid: Grid, out: SweepFolder) -> list[_CellJob]:
    """Reads the benchmarks once, and refuses settings that differ from those of a cell that has begun."""
    begun = {cell.name: record for cell in grid.cells if (record := RunRecord.if_trained(cell.run))}
    folders = _prepared_folders(grid.cells, begun, out)
    read: dict[str, list[FinetuneJob]] = {}
    jobs = []
    for number, cell in enumerate(grid.cells, 1):
        config, key = cell.config, _preparation_key(cell.config)
        on_this_device(config.pretraining)
        prepared = PipelineFolder(folders.get(key, out.prepared / key))
        if cell.name in begun:
            begun[cell.name].require_recipe(cell.run, config.pretraining_on(prepared).recipe)
        reading = hash_json([config.evaluation.train_on, config.reading.model_dump()])
        if reading not in read:
            read[reading] = find_jobs(grid.benchmarks, config.evaluation.train_on, config.reading)
        title = f"Cell {number} of {len(grid.cells)}: {cell.name}"
        jobs.append(_CellJob(cell, prepared, read[reading], title, begun.get(cell.name)))
    return jobs


def _memory_needed(job: _CellJob) -> float:
    """A generous guess, as if a whole step were one micro-batch."""
    if not (parameters := job.cell.parameters):
        return math.inf
    recipe, manifest = job.cell.config.recipe, job.manifest
    splits = [language.train for language in manifest.languages.values() if language.train.sequences]
    tokens = recipe.batch_size * recipe.batches_per_step * max(split.tokens / split.sequences for split in splits)
    activations = _BYTES_AN_ACTIVATION * recipe.layers * recipe.hidden_size + 4 * manifest.vocab_size
    return _BYTES_A_PROCESS + _BYTES_A_PARAMETER * parameters + 2 * tokens * activations


def _workers(jobs: Sequence[_CellJob]) -> int:
    """A timed cell gets a GPU to itself, or its result would depend on its neighbours."""
    if any(job.cell.config.recipe.time for job in jobs):
        return gpu_pool.workers_for(len(jobs), math.inf)
    return gpu_pool.workers_for(len(jobs), max(map(_memory_needed, jobs), default=math.inf))


def _turn(out: SweepFolder) -> AbstractContextManager[None]:
    """The tasks of an array take turns at the table."""
    return claim(out.path, "sweep", SweepFolder.record, wait=True)


def _run(grid: Grid, corpus: str, out: SweepFolder, share: slice) -> SweepRecord:
    jobs = _cell_jobs(grid, out)
    with _turn(out):
        if not out.record.exists():
            SweepRecord(cells=[CellRow.planned(cell) for cell in grid.cells]).save(out)
    for prepared, config in {job.prepared: job.cell.config for job in jobs[share]}.items():
        with claim(prepared.path, "prepared", _MANIFEST, wait=True):
            config.prepare(corpus, prepared)
    for job in jobs[share]:
        if job.begun:
            job.begun.require_data(job.cell.run, job.manifest)
    with _turn(out):
        record = SweepRecord(cells=[CellRow.read(job.cell, job.finetuning_jobs) for job in jobs])
        record.save(out)

    left = [job for job, row in zip(jobs[share], record.cells[share], strict=True) if not _is_done(job, row)]
    if (workers := _workers(left)) > 1:
        say(f"\nRunning {len(left)} cells, {workers} at once. Each writes to {PipelineFolder.log} in its folder.")
    for job, _ in gpu_pool.spread(_CellJob.run if workers == 1 else _CellJob.run_beside_others, left, workers):
        with _turn(out):
            record = SweepRecord.read(out.record).with_row(CellRow.read(job.cell, job.finetuning_jobs))
            record.save(out)
        say(f"{job.title} is done")
    say(f"\nThe table is in {out.table}. Scores are on dev: mean ± standard deviation (number of seeds).")
    return record


def _is_done(job: _CellJob, row: CellRow) -> bool:
    return row.mean is not None if job.finetuning_jobs else job.cell.run.model.exists()


def sweep(spec: str, out: Path, flags: Mapping[str, Any], dry_run: bool, part: str | None) -> list[CellRow]:
    folder = SweepFolder(out)
    share, grid = _share(part), read_grid(spec, flags, folder)
    if dry_run:
        record = SweepRecord(cells=[CellRow.planned(cell) for cell in grid.cells])
    elif grid.corpus:
        record = _run(grid, grid.corpus, folder, share)
    else:
        raise UserError("say what text to train on, with --corpus or with a line `corpus:` in the spec")
    show_table(*record.table())
    return record.cells
