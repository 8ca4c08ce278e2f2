"""Excel workbooks."""

import zipfile
from pathlib import Path

from afrilm.core.console import say
from afrilm.core.errors import UserError, first_line
from afrilm.core.formats.conll import Columns, Row
from afrilm.core.formats.delimited import dump_table
from afrilm.core.formats.examples import LARGEST_FILE, NoExamples, ReadOptions
from afrilm.core.formats.records import Records
from afrilm.core.formats.table import ROWS_ABOVE_HEADER, known_names, read_table
from afrilm.core.text import open_bytes


def _text(cell: object) -> str:
    """A spreadsheet keeps every number as a float."""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def _sheets(path: Path) -> dict[str, list[Row]]:
    from python_calamine import CalamineError, CalamineWorkbook

    with open_bytes(path):  # Raises for a Git LFS pointer, which would otherwise be reported as corruption.
        pass
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > LARGEST_FILE:
                raise UserError(f"{path}: over {LARGEST_FILE >> 30} GiB of data, and this file is read whole; split it")
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            sheets = (workbook.get_sheet_by_name(name, load_merged_cells=False) for name in workbook.sheet_names)
            return {
                sheet.name: [(n, list(map(_text, row))) for n, row in enumerate(sheet.to_python(), sheet.start[0] + 1)]
                for sheet in sheets
                if sheet.start
            }
    except (CalamineError, zipfile.BadZipFile) as error:
        raise UserError(
            f"{path}: cannot be read as a workbook ({first_line(error)}); save it again as .xlsx, with no password"
        ) from None


def read_sheet_rows(path: Path, options: ReadOptions) -> list[Row]:
    """Return the rows of the one sheet of data. Other sheets, such as notes, are named as skipped."""
    sheets = _sheets(path)
    if not sheets:
        raise NoExamples(str(path))
    with_header = [
        name
        for name, rows in sheets.items()
        if any(known_names(cells, options) for _, cells in rows[:ROWS_ABOVE_HEADER])
    ]
    chosen = with_header or list(sheets)
    if len(chosen) > 1:
        raise UserError(f"{path}: the sheets {', '.join(map(repr, chosen))} each hold data; save each as its own file")
    for name in sheets:
        if name != chosen[0]:
            say(f"Skipping the sheet {name!r} of {path}: it has no column of text or labels")
    return sheets[chosen[0]]


def read_workbook(path: Path, options: ReadOptions) -> Records | Columns:
    return read_table(str(path), read_sheet_rows(path, options), options, "workbook", ".csv", dump_table)
