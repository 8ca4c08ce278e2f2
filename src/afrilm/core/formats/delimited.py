"""CSV and TSV into rows of cells, as programs write them and as spreadsheets save them."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial

from afrilm.core.formats.cells import as_cell, from_cell
from afrilm.core.formats.conll import Columns
from afrilm.core.formats.examples import ReadOptions
from afrilm.core.formats.records import Fields, Records
from afrilm.core.formats.rows import NO_DELIMITER, detect_quoting, split_rows
from afrilm.core.formats.table import ROWS_ABOVE_HEADER, is_name, known_names, read_table

_FORMATS = {"\t": "TSV", ",": "CSV", ";": "CSV with semicolons", "|": "CSV with bars"}
_SEPARATOR_HINT = re.compile(r'"?sep=."?\W*')  # Excel's first line.


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])


def _named_delimiter(lines: Sequence[str], options: ReadOptions) -> tuple[int, str]:
    """The delimiter that shows the most of a header, and how many of text and label that header names."""
    top = [line for line in lines[:ROWS_ABOVE_HEADER] if any(delimiter in line for delimiter in _FORMATS)]
    found = [(known_names(_cells(line, each), options), each) for line in top for each in _FORMATS if each in line]
    return max(found, key=lambda pair: pair[0], default=(0, ","))


def _even_delimiter(lines: Sequence[str]) -> str | None:
    """The delimiter that gives nearly all rows one number of cells."""
    for delimiter in "\t;|,":
        sample = (f"{line[:10_000]}\n" for line in lines[:200])
        try:
            widths = Counter(len(cells) for cells in csv.reader(sample, delimiter=delimiter) if "".join(cells).strip())
        except csv.Error:
            continue
        if widths and (usual := widths.most_common(1)[0])[0] > 1 and usual[1] >= 0.8 * widths.total():
            return delimiter
    return None


def has_header(lines: Sequence[str], options: ReadOptions) -> bool:
    """Whether a row near the top names both a text and a label."""
    return _named_delimiter(lines, options)[0] == 2


def has_text_header(line: str, options: ReadOptions) -> bool:
    """Return whether `line` alone is clearly a header: several column names, of which one is known."""
    known, delimiter = _named_delimiter([line], options)
    cells = _cells(line, delimiter)
    is_spaced = f"{delimiter} " in line  # As in prose, such as `Sannu, review`.
    return known == 2 or (known == 1 and len(cells) > 1 and not is_spaced and all(map(is_name, cells)))


def looks_like_table(lines: Sequence[str]) -> bool:
    """Even rows are evidence enough with tabs. Prose has commas, so other delimiters also need a row of names."""
    delimiter = _even_delimiter(lines)
    first = next((line for line in lines if line.strip()), "")
    if delimiter == "\t":
        return "\t" in first.strip()
    return delimiter is not None and " " not in first.strip() and all(map(is_name, _cells(first, delimiter)))


def dump_table(records: Iterable[Fields], delimiter: str = ",") -> str:
    records, out = list(records), io.StringIO()
    writer = csv.writer(out, delimiter=delimiter, lineterminator="\n")
    header = list(records[0]) if records else []
    if header != [str(number + 1) for number in range(len(header))]:
        writer.writerow(map(as_cell, header))
    for record in records:
        cells = (
            json.dumps(cell, ensure_ascii=False) if isinstance(cell, list | dict) else cell for cell in record.values()
        )
        writer.writerow(map(as_cell, cells))
    return out.getvalue()


def is_separator_hint(line: str) -> bool:
    return bool(_SEPARATOR_HINT.fullmatch(line))


def detect_delimiter(lines: Sequence[str], options: ReadOptions) -> str:
    """Return the delimiter of the table that begins with `lines`, or `NO_DELIMITER` if it has one column."""
    first = next((line for line in lines if line.strip() and not is_separator_hint(line)), "")
    known, delimiter = _named_delimiter([first] if has_text_header(first, options) else lines, options)
    is_one_name = known_names([first.strip('" ')], options) and "\t" not in first
    if is_one_name and (not known or (known == 1 and not _even_delimiter(lines))):
        return NO_DELIMITER
    return delimiter if known else _even_delimiter(lines) or _first_delimiter(first)


def name_format(delimiter: str) -> str:
    return _FORMATS.get(delimiter, "CSV")


def read_delimited(place: str, lines: Sequence[str], options: ReadOptions) -> Records | Columns:
    lines = ["" if index < 2 and is_separator_hint(line) else line for index, line in enumerate(lines)]
    delimiter = detect_delimiter(lines, options)
    source_rows = split_rows(place, lines, delimiter, detect_quoting(place, lines, delimiter))
    rows = [(row.line, list(map(from_cell, row.cells))) for row in source_rows]
    dump = partial(dump_table, delimiter="," if delimiter == NO_DELIMITER else delimiter)
    return read_table(place, rows, options, name_format(delimiter), ".tsv" if delimiter == "\t" else ".csv", dump)


def _first_delimiter(first: str) -> str:
    """In a file of uneven rows, only a first line of names shows a delimiter."""
    fits = (each for each in _FORMATS if each in first and all(map(is_name, _cells(first, each))))
    return "\t" if "\t" in first else next(fits, NO_DELIMITER)
