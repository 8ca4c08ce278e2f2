"""Rows of cells into records: finds the header, and tells a table of texts from a table of words."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from afrilm.core.console import say
from afrilm.core.errors import UserError
from afrilm.core.formats import columns as names
from afrilm.core.formats.conll import Columns, Row, has_phrases
from afrilm.core.formats.examples import NoExamples, ReadOptions
from afrilm.core.formats.records import Fields, Records
from afrilm.core.formats.tags import tag_kind

ROWS_ABOVE_HEADER = 20
_NUMBER_OR_BLANK = re.compile(r"[\d.]*")
_SENTENCE_NUMBER = re.compile(r"sent(ence)?_?(#|id|no|num|number|idx)?")


def is_name(cell: str) -> bool:
    return bool(re.fullmatch(r"([^\W\d][\w#:-]{0,30}([ .][\w#]+)?)?", cell.strip()))


def known_names(cells: Sequence[str], options: ReadOptions) -> int:
    """How many of the text and the label these cells name."""
    keys = set(map(names.column_key, cells))
    texts = set.union(names.WORD_NAMES, names.WORD_LIST_NAMES, *names.TEXT_NAMES)
    labels = set.union(names.ANY_TAG_NAMES, *names.CLASS_NAMES, *names.TAG_NAMES.values())
    count, is_certain = 0, "text" in keys
    for known, asked in (texts, options.text_column), (labels, options.label_column):
        is_asked = asked is not None and not asked.isdecimal() and names.column_key(asked) in keys
        count += is_asked or not keys.isdisjoint(known)
        is_certain |= is_asked
    # One such word beside a long text is more likely a class, such as `review`.
    return 0 if count == 1 and not is_certain and any(len(cell.split()) > 4 for cell in cells) else count


def _filled(cells: Sequence[str]) -> int:
    """The number of cells, without the empty ones at the end."""
    return max((index + 1 for index, cell in enumerate(cells) if cell.strip()), default=0)


def _is_below_titles(top: Sequence[Sequence[str]], sizes: Sequence[int], index: int, known_count: int) -> bool:
    """Return whether the rows above `top[index]` are titles. Otherwise that row is data, whatever words it holds."""
    wide_rows = [cells for cells, size in zip(top[:index], sizes, strict=False) if size >= sizes[index]]
    if not wide_rows:
        return True
    has_header_above = sizes[index] > 1 and all(map(is_name, wide_rows[0]))
    return not has_header_above and (known_count == 2 or not sizes[index - 1])


def find_header(rows: Sequence[Row], options: ReadOptions) -> int | None:
    """Return the index in `rows` of the header, or None if the table has none."""
    top = [cells for _, cells in rows[:ROWS_ABOVE_HEADER]]
    sizes = [sum(bool(cell.strip()) for cell in cells) for cells in top]
    if len(top[0]) > 1 and "text" in map(names.column_key, top[0]):
        return 0
    counts = [known_names(cells, options) for cells in top]
    known = [count if count and _is_below_titles(top, sizes, index, count) else 0 for index, count in enumerate(counts)]
    if any(known):
        return known.index(max(known))
    index = next((index for index, size in enumerate(sizes) if size > 1), sizes.index(max(sizes)))
    cells = [cell.strip() for cell in top[index]]
    if cells == [str(number) for number in range(len(cells))]:  # As pandas names columns.
        return index
    below = {pair for _, others in rows[index + 1 :] if others != top[index] for pair in enumerate(others) if pair[1]}
    is_example = any(tag_kind([cell]) for cell in cells) or not below.isdisjoint(enumerate(cells))
    return index if all(map(is_name, cells)) and not is_example else None


def _even_rows(place: str, rows: Sequence[Row], header: Sequence[str]) -> Iterator[Row]:
    """Each with a cell for each name, or with none. Files that were joined repeat their header."""
    width = len(header)
    for number, cells in rows:
        if _filled(cells) > width:
            raise UserError(
                f"{place}:{number}: {len(cells)} fields under {width} column names; "
                "quote a field that holds the delimiter"
            )
        if [cell.strip() for cell in cells[:width]] != header:
            yield number, (cells + [""] * width)[:width] if cells else []


def _holds_numbers(column: Sequence[str]) -> bool:
    """`0` can stand for the tag `O`, but not beside `1`."""
    return {"0", "1"} <= set(column) or all(map(_NUMBER_OR_BLANK.fullmatch, column))


def has_word_rows(header: Sequence[str], rows: Sequence[Row]) -> bool:
    """Whether this is a table of tagged words, rather than of texts."""
    columns = dict(zip(header, zip(*(cells for _, cells in rows if cells), strict=True), strict=False))
    if columns and (words := names.best_named(header, [names.WORD_NAMES])):
        # Beside its words, a sentence repeats on each of their rows.
        texts = [columns[name] for name in names.best_named(header, names.TEXT_NAMES)]
        has_texts = any(has_phrases(column) and 2 * len(set(column)) > len(column) for column in texts)
        return not has_texts and not has_phrases(columns[words[0]])
    kinds = {tag_kind(column) for column in columns.values() if not _holds_numbers(column)}
    # Under the name `text`, single words with classes such as `neg` are still texts.
    has_tags = "ner" in kinds or ("pos" in kinds and not names.best_named(header, names.TEXT_NAMES))
    return len(columns) > 1 and has_tags and not any(map(has_phrases, columns.values()))


def read_word_rows(place: str, header: Sequence[str], rows: Sequence[Row]) -> Columns:
    """A sentence ends at an empty row, or where the column that numbers the sentences changes."""
    numbering = [index for index, name in enumerate(header) if _SENTENCE_NUMBER.fullmatch(names.column_key(name))]
    kept = [index for index in range(len(header)) if index not in numbering]
    word_rows: list[Row] = []
    sentence = ""
    for number, cells in rows:
        if numbering and cells and cells[numbering[0]] not in ("", sentence):
            sentence = cells[numbering[0]]
            word_rows.append((number, []))
        word_rows.append((number, [cells[index].strip() or "_" for index in kept] if cells else []))
    return Columns.from_rows(place, word_rows, [header[index] for index in kept])


def _is_total(record: Fields) -> bool:
    filled = [
        text for name, cell in record.items() if (text := str(cell).strip()) and not name.startswith("predicted_")
    ]
    return (
        bool(filled)
        and filled[0] in ("Total", "TOTAL", "Grand Total")
        and all(re.fullmatch(r"-?[\d.,]+", text) for text in filled[1:])
    )


def _value(name: str, cell: str) -> Any:
    """Label Studio writes a row's spans as JSON."""
    if cell.startswith(("[{", "[[", "[]")) and not names.best_named([name], names.TEXT_NAMES):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
    return cell


def read_table(
    place: str,
    rows: Sequence[Row],
    options: ReadOptions,
    format: str,
    suffix: str,
    dump: Callable[[Iterable[Fields]], str],
) -> Records | Columns:
    rows = [(number, cells if _filled(cells) else []) for number, cells in rows]
    rows = rows[next((index for index, (_, cells) in enumerate(rows) if cells), len(rows)) :]
    if not rows:
        raise NoExamples(place)
    start = find_header(rows, options)
    if start is None:
        header = [str(number + 1) for number in range(max(_filled(cells) for _, cells in rows))]
        above, body = rows, rows
    else:
        header = [cell.strip() for cell in rows[start][1][: _filled(rows[start][1])]]
        above, body = rows[: start + 1], rows[start + 1 :]
    if twice := next((name for name in header if name and header.count(name) > 1), None):
        raise UserError(f"{place}:{above[-1][0]}: two columns are named {twice!r}; rename one")

    body = list(_even_rows(place, body, header))
    header = names.make_unique_names(header)
    if has_word_rows(header, body):
        return read_word_rows(place, header, body)
    records = [
        (number, {name: _value(name, cell) for name, cell in zip(header, cells, strict=True)})
        for number, cells in body
        if cells
    ]
    if len(records) > 1 and _is_total(records[-1][1]):
        say(f"{place}:{records.pop()[0]}: skipping the row of totals")
    # A row that was taken for a title or a header may be an example, and so may a headerless row as a whole.
    if known_names(header, options):
        above = above[:-1]
    loose = [" ".join(cells) for _, cells in above]
    if start is not None:
        loose += [cell for _, cells in above for cell in cells]
    return Records(place, records, format, suffix, dump, loose)
