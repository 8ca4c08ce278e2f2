"""`afrilm predict` on a table: each row as it is written, with one more cell."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

from afrilm.core.console import say
from afrilm.core.errors import UserError
from afrilm.core.formats import columns as names
from afrilm.core.formats.cells import as_cell, from_cell
from afrilm.core.formats.delimited import detect_delimiter, is_separator_hint, name_format
from afrilm.core.formats.examples import NoExamples, ReadOptions
from afrilm.core.formats.records import Fields, Records, dump_json_lines
from afrilm.core.formats.rows import NO_DELIMITER, SourceRow, detect_quoting, restore_white_space, split_rows
from afrilm.core.formats.table import find_header, has_word_rows, read_word_rows
from afrilm.core.formats.workbook import read_sheet_rows
from afrilm.eval.predict_answers import choose_answer_column, choose_text_column, find_unused_name, list_answer_keys
from afrilm.eval.predict_conll import label_sentences
from afrilm.eval.predict_input import LineSource, batch_items
from afrilm.eval.serving import Predictor

_SAMPLE_ROW_COUNT = 300


@dataclass(frozen=True)
class Table:
    place: str
    format: str
    delimiter: str
    is_stream: bool  # If so, `read_rows` can be called only once.
    read_rows: Callable[[], Iterator[SourceRow]]


def open_delimited(source: LineSource, options: ReadOptions) -> Table:
    delimiter = detect_delimiter(source.sample, options)
    is_quoted = source.is_stream or detect_quoting(source.place, source, delimiter)
    allow_stray_quotes = delimiter in ("\t", NO_DELIMITER)

    def read_rows() -> Iterator[SourceRow]:
        rows = split_rows(source.place, source, delimiter, is_quoted, allow_stray_quotes)
        return (restore_white_space(row, delimiter) for row in rows) if is_quoted else rows

    return Table(source.place, name_format(delimiter), delimiter, source.is_stream, read_rows)


def open_workbook(path: Path, options: ReadOptions, as_json: bool) -> Table:
    """The output is CSV, where a text cell such as `=1+1` needs its apostrophe to stay text."""
    escape = str if as_json else as_cell
    rows = [SourceRow(line, list(map(escape, cells)), "") for line, cells in read_sheet_rows(path, options)]
    return Table(str(path), "workbook", ",", False, lambda: iter(rows))


def _is_blank(row: SourceRow) -> bool:
    return not any(map(str.strip, row.cells))


@dataclass(frozen=True)
class _Layout:
    table: Table
    header: SourceRow | None
    width: int

    @cached_property
    def columns(self) -> list[str]:
        numbers = [str(number + 1) for number in range(self.width)]
        return names.make_unique_names([cell.strip() for cell in self.header.cells] if self.header else numbers)

    @cached_property
    def delimiter(self) -> str:
        return "," if self.table.delimiter == NO_DELIMITER else self.table.delimiter

    def is_title(self, row: SourceRow) -> bool:
        return row.line < self.header.line if self.header else row.line == 1 and is_separator_hint(row.source)

    def is_header(self, row: SourceRow) -> bool:
        """Files that were joined repeat their header."""
        return self.header is not None and row.cells == self.header.cells

    def is_data(self, row: SourceRow) -> bool:
        return not self.is_title(row) and not self.is_header(row)

    def get_cells(self, row: SourceRow) -> list[str]:
        """Return exactly `width` cells."""
        if any(row.cells[self.width :]):
            raise UserError(
                f"{self.table.place}:{row.line}: {len(row.cells)} fields in a table of {self.width} column(s); "
                "quote a field that holds the delimiter"
            )
        return (row.cells + [""] * self.width)[: self.width]

    def _quote(self, cell: str) -> str:
        needs_quotes = any(character in cell for character in (self.delimiter, '"', "\n", "\r"))
        return '"{}"'.format(cell.replace('"', '""')) if needs_quotes else cell

    def _get_fields(self, row: SourceRow) -> list[str]:
        """Return the cells as they are written, or quoted again if a delimiter is inside one."""
        fields = row.source.split(self.delimiter)
        if not row.source or len(fields) != len(row.cells) or self.table.delimiter == NO_DELIMITER:
            return list(map(self._quote, row.cells))
        if fields[-1].startswith('"') and fields[-1].rstrip(" ").endswith('"'):
            fields[-1] = fields[-1].rstrip(" ")  # Spaces after a closing quote are valid only at the end of a line.
        return fields

    def format_row(self, row: SourceRow, index: int, answer: str) -> str:
        """Return the row's line, with `answer` in the column `index`, which is empty or is `width` for a new one."""
        fields = self._get_fields(row)
        if not self.is_title(row) and (row.source or any(fields) or len(fields) > 1):
            fields = (fields + [""] * self.width)[: self.width]
            if index == self.width or self.is_data(row):
                fields[index : index + 1] = [self._quote(as_cell(answer))]
        return self.delimiter.join(fields) + "\n"


def _detect_layout(table: Table, top: Sequence[SourceRow], options: ReadOptions) -> _Layout:
    top = [row for row in top if not (row.line < 3 and is_separator_hint(row.source))]
    top = top[next((index for index, row in enumerate(top) if not _is_blank(row)), len(top)) :]
    if not top:
        raise NoExamples(table.place)
    index = find_header([(row.line, row.cells) for row in top], options)
    if index is None:
        return _Layout(table, None, max(len(row.cells) for row in top))
    return _Layout(table, top[index], len(top[index].cells))


def _read_top_rows(rows: Iterator[SourceRow], is_stream: bool) -> list[SourceRow]:
    top = []
    for row in rows:
        top.append(row)
        if not _is_blank(row) and not is_separator_hint(row.source):
            break
    return top if is_stream else top + list(islice(rows, _SAMPLE_ROW_COUNT))


def _predict_cells(predictor: Predictor, cells: Sequence[str]) -> list[Fields]:
    """The model reads a cell without a spreadsheet's apostrophe, as the harness does, and the offsets include it."""
    texts = list(map(from_cell, cells))
    answers = list(map(predictor.fields, predictor.predict(texts)))
    for cell, text, answer in zip(cells, texts, answers, strict=True):
        for part in answer.get(predictor.task.answer_key, ()) if cell != text else ():
            if isinstance(part, dict):
                part.update(start=part["start"] + 1, end=part["end"] + 1)
    return answers


def _format_answer(answer: Any) -> str:
    return json.dumps(answer, ensure_ascii=False) if isinstance(answer, list) else "" if answer is None else str(answer)


def _label_word_rows(
    predictor: Predictor, layout: _Layout, rows: Sequence[SourceRow], options: ReadOptions, as_json: bool
) -> Iterator[str]:
    """Label a table with one word in each row. It is read whole."""
    place = layout.table.place
    body = [(row.line, [] if _is_blank(row) else layout.get_cells(row)) for row in rows if layout.is_data(row)]
    unescaped = [(line, list(map(from_cell, cells))) for line, cells in body]
    examples = read_word_rows(place, layout.columns, unescaped).split(options, labelled=False).examples
    say(f"{place}: {layout.table.format} with one word in each row")
    if as_json or predictor.task.whole_sentences:
        yield from (label_sentences(predictor, batch, as_json) for batch in batch_items(examples, lambda _: 1, False))
        return
    tags = {
        line: tag
        for batch in batch_items(examples, lambda example: len(example.text), is_stream=False)
        for example in predictor.label_examples(batch)
        for line, tag in zip(example.word_lines, example.tags, strict=True)
    }
    name = find_unused_name("predicted_tag", layout.columns)
    for row in rows:
        yield layout.format_row(row, layout.width, name if layout.is_header(row) else tags.get(row.line, ""))


def _has_word_rows(layout: _Layout, sample: Sequence[list[str]], options: ReadOptions) -> bool:
    if options.text_column:
        column = names.find_column(layout.columns, options.text_column) or ""
        if names.column_key(column) in names.TEXT_NAMES[0]:
            return False
    if not sample:  # A stream, of which only the header has been read.
        return bool(names.best_named(layout.columns, [names.WORD_NAMES])) and not any(
            names.best_named(layout.columns, names.TEXT_NAMES)
        )
    return has_word_rows(layout.columns, list(enumerate(sample)))


def label_table(predictor: Predictor, table: Table, options: ReadOptions, as_json: bool) -> Iterator[str]:
    rows = table.read_rows()
    top = _read_top_rows(rows, table.is_stream)
    layout, rows = _detect_layout(table, top, options), chain(top, rows)
    sample = [layout.get_cells(row) for row in top if layout.is_data(row) and not _is_blank(row)]
    if predictor.by_word and _has_word_rows(layout, sample, options):
        yield "".join(_label_word_rows(predictor, layout, list(rows), options, as_json))
        return
    records = [(0, dict(zip(layout.columns, cells, strict=True))) for cells in sample or [[""] * layout.width]]
    text_column = choose_text_column(Records(table.place, records), options)
    text_index = layout.columns.index(text_column)

    def is_empty(column: str) -> bool:
        index = layout.columns.index(column)
        if table.is_stream or index == text_index:
            return False
        return not any(layout.get_cells(row)[index] for row in table.read_rows() if layout.is_data(row))

    key, *score_keys = list_answer_keys(predictor)
    answer_column = choose_answer_column(key, layout.columns, is_empty, options)
    answer_index = [*layout.columns, answer_column].index(answer_column)
    json_names = [answer_column, *(find_unused_name(name, [*layout.columns, answer_column]) for name in score_keys)]
    shown = repr(answer_column) if layout.header or as_json else f"column {answer_index + 1}"
    say(f"{table.place}: {table.format} (text in {text_column!r}); the answers go in {shown}")

    for batch in batch_items(rows, lambda row: sum(map(len, row.cells)), table.is_stream):
        data_rows = [row for row in batch if layout.is_data(row) and (row.source or row.cells[1:] or layout.width == 1)]
        cells = list(map(layout.get_cells, data_rows))
        answers = _predict_cells(predictor, [each[text_index] for each in cells])
        if as_json:
            for row in batch:
                if layout.is_title(row) and not _is_blank(row):
                    say(f"{table.place}:{row.line}: this row is above the header, and gets no object")
            yield dump_json_lines(
                dict(zip(layout.columns, each, strict=True)) | dict(zip(json_names, answer.values(), strict=True))
                for each, answer in zip(cells, answers, strict=True)
            )
            continue
        by_line = {
            row.line: "" if _is_blank(row) else _format_answer(answer[key])
            for row, answer in zip(data_rows, answers, strict=True)
        }
        yield "".join(
            layout.format_row(row, answer_index, answer_column if layout.is_header(row) else by_line.get(row.line, ""))
            for row in batch
        )
