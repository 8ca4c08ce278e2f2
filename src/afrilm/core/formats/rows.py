"""Splits the lines of a CSV or TSV file into rows, one row at a time."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from afrilm.core.errors import UserError
from afrilm.core.formats.table import ROWS_ABOVE_HEADER
from afrilm.core.text import LONGEST_LINE

NO_DELIMITER = "\0"  # For a table of one column: no text file holds this character.
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')


class SourceRow(NamedTuple):
    line: int
    cells: list[str]
    source: str  # The row as it is written in the file, without its last line ending.


def _split_unquoted(number: int, line: str, delimiter: str) -> SourceRow:
    """A quote that does not wrap a whole field is text."""
    source = line.rstrip("\r\n")
    cells = [
        match[1].replace('""', '"') if (match := _QUOTED.fullmatch(cell)) else cell for cell in source.split(delimiter)
    ]
    return SourceRow(number, cells, source)


def split_rows(
    place: str, lines: Iterable[str], delimiter: str, is_quoted: bool, allow_stray_quotes: bool = False
) -> Iterator[SourceRow]:
    """Yield the rows of `lines`, which may keep their line endings. Unless `is_quoted`, each line is one row.

    With `allow_stray_quotes`, a line whose quoting is invalid is split as if not `is_quoted`.
    """
    if not is_quoted:
        yield from (_split_unquoted(number, line, delimiter) for number, line in enumerate(lines, 1))
        return
    consumed: list[str] = []

    def feed_lines() -> Iterator[str]:
        for line in lines:
            consumed.append(line if line.endswith(("\r", "\n")) else f"{line}\n")
            yield line.rstrip("\r\n").rstrip(" ") + "\n"

    csv.field_size_limit(LONGEST_LINE)
    reader = csv.reader(feed_lines(), delimiter=delimiter, strict=True, skipinitialspace=True)
    while True:
        number = reader.line_num + 1
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            if not allow_stray_quotes or len(consumed) > 1:
                raise UserError(
                    f'{place}:{number}: a quote is not closed properly; inside a quoted field, write a quote as ""'
                ) from None
            yield _split_unquoted(number, consumed[0], delimiter)
        else:
            yield SourceRow(number, cells, "".join(consumed).rstrip("\r\n"))
        consumed.clear()


def restore_white_space(row: SourceRow, delimiter: str) -> SourceRow:
    """Return `row` with the spaces and carriage returns that `split_rows` removes from the cells of a quoted table."""
    exact = next(csv.reader([row.source], delimiter=delimiter), [])
    if not row.cells:  # A line of spaces.
        return row._replace(cells=exact)
    if exact == row.cells or len(exact) != len(row.cells):
        return row
    pairs = zip(exact, row.cells, strict=True)
    return row._replace(cells=[cell if cell.split() == stripped.split() else stripped for cell, stripped in pairs])


def _has_even_tabs(lines: Iterable[str]) -> bool:
    """Return whether all lines below any titles have the same number of tabs, apart from trailing ones."""
    filled = (line for line in lines if line.strip())
    top = list(islice(filled, ROWS_ABOVE_HEADER))
    body = chain(top[next((index for index, line in enumerate(top) if "\t" in line), 0) :], filled)
    counts = {(line.count("\t"), line.rstrip().count("\t")) for line in body}
    return all(inner <= total for total, _ in counts for _, inner in counts)


def detect_quoting(place: str, lines: Iterable[str], delimiter: str) -> bool:
    """Return whether quotes delimit fields: some programs write TSV, or one column, with a text's quotes as they are.

    `lines` is iterated up to twice.
    """
    if delimiter not in ("\t", NO_DELIMITER):
        return True
    if delimiter == "\t" and not _has_even_tabs(lines):
        return True
    break_counts, first_joined = set(), 0
    try:
        for row in split_rows(place, lines, delimiter, is_quoted=True):
            if break_count := max((cell.count("\n") for cell in row.cells), default=0):
                break_counts.add(break_count)
                first_joined = first_joined or row.line
    except UserError:
        return False
    # Quotes that would swallow whole rows between them are plainly the text's own. Over two lines, nothing tells.
    if delimiter == "\t" and break_counts == {1}:
        raise UserError(
            f"{place}:{first_joined}: this line and the next are two rows with a quote in each, or one row with a "
            'quoted field; wrap each text in quotes and write its own as "", or save the file as CSV or JSONL'
        )
    return delimiter == NO_DELIMITER
