"""`sweep.json` and `sweep.md`. A row says what its cell's folder holds, whatever was asked for since."""

import statistics
from collections.abc import Sequence

from pydantic import Field, JsonValue

from afrilm.app.sweep.grid import Cell
from afrilm.core.console import markdown_table
from afrilm.core.layout.folders import ModelFolder, SweepFolder
from afrilm.core.model_record import ModelRecord
from afrilm.core.outputs import write_text
from afrilm.core.records import Record, VersionedRecord
from afrilm.eval import results, tables
from afrilm.eval.jobs import FinetuneJob, is_complete, results_of
from afrilm.train.run_record import RunRecord


def _name_column(summary: tables.Summary) -> str:
    return f"{summary.dataset} {summary.task}" + (f" (with {summary.teacher_names})" if summary.teacher_names else "")


class CellRow(Record):
    cell: str
    point: dict[str, JsonValue]
    width: int | None
    parameters: int | None
    held_out_loss: float | None = None
    dev: dict[str, list[float]] = Field(default={})  # Each seed's score, by data set and task
    mean: float | None = None  # Only once every data set has every seed.

    @classmethod
    def planned(cls, cell: Cell) -> CellRow:
        width = cell.config.recipe.hidden_size
        return cls(cell=cell.name, point=cell.point, width=width, parameters=cell.parameters)

    @classmethod
    def read(cls, cell: Cell, jobs: Sequence[FinetuneJob]) -> CellRow:
        if not (path := ModelFolder(cell.run.model).record).exists():
            return cls.planned(cell)
        model, settings = ModelRecord.read(path), cell.config.finetuning
        seeds = cell.config.evaluation.seed_count(settings)
        # Cells are compared over the same seeds, even if some were once given more.
        found = [each for each in results_of(jobs, results.read(cell.folder.scores), settings) if each.seed < seeds]
        summaries = [each for each in tables.summarise(found, split="dev") if each.is_headline]
        complete = summaries and is_complete(jobs, found, settings, seeds)
        return cls(
            cell=cell.name,
            point=cell.point,
            width=RunRecord.read(cell.run.record).recipe.hidden_size,
            parameters=model.parameters,
            held_out_loss=statistics.fmean(model.held_out_loss.values()) if model.held_out_loss else None,
            dev={_name_column(each): list(each.values) for each in summaries},
            mean=statistics.fmean(each.mean for each in summaries) if complete else None,
        )


class SweepRecord(VersionedRecord):
    KIND = "sweep"

    cells: list[CellRow]

    def table(self) -> tuple[list[str], list[list[str]]]:
        """The header and the lines, without the columns that are still empty."""
        axes = list(self.cells[0].point)
        scored = sorted({name for row in self.cells for name in row.dev})
        lines = [
            [
                *(str(row.point[axis]) for axis in axes),
                str(row.width or ""),
                f"{row.parameters / 1e6:.1f} M" if row.parameters else "",
                "" if row.held_out_loss is None else f"{row.held_out_loss:.3f}",
                *(tables.with_spread(row.dev[name]) if name in row.dev else "" for name in scored),
                "" if row.mean is None else f"{row.mean:.1f}",
            ]
            for row in self.cells
        ]
        header = [*axes, "width", "parameters", "held-out loss", *scored, "mean on dev"]
        filled = [column for column in range(len(header)) if any(line[column] for line in lines)]
        return [header[column] for column in filled], [[line[column] for column in filled] for line in lines]

    def with_row(self, new: CellRow) -> SweepRecord:
        return SweepRecord(cells=[new if row.cell == new.cell else row for row in self.cells])

    def save(self, folder: SweepFolder) -> None:
        self.write(folder.record)
        write_text(folder.table, markdown_table(*self.table()) + "\n")
