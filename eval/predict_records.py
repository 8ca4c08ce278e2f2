"""`afrilm predict` on JSON and Parquet: each record as it was given, with more keys."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

from afrilm.core.console import say
from afrilm.core.errors import UserError
from afrilm.core.example import Example
from afrilm.core.formats.conll import SAMPLE
from afrilm.core.formats.examples import ReadOptions
from afrilm.core.formats.json_files import dump_json_list, is_json_list, is_label_studio_task, parse_json_list
from afrilm.core.formats.language_prefix import remove_language_prefixes
from afrilm.core.formats.records import Fields, Records, dump_json_lines, is_blank
from afrilm.core.text import parse_json
from afrilm.eval.predict_answers import (
    choose_answer_column,
    choose_text_column,
    describe_sentence,
    find_unused_name,
    list_answer_keys,
)
from afrilm.eval.predict_input import LineSource, batch_items
from afrilm.eval.serving import Predictor

_LABEL_STUDIO_KEYS = "label", "spans"  # The names that the labelled reader gives to a task's annotations.


class SourceRecord(NamedTuple):
    line: int
    record: Fields
    source: str = ""  # The record's line of JSONL, if it came from one.

    @property
    def fields(self) -> Fields:
        """The object that holds the text, and that gets the answer."""
        return self.record["data"] if is_label_studio_task(self.record) else self.record


@dataclass(frozen=True)
class RecordFile:
    place: str
    format: str
    is_stream: bool  # If so, `read_records` can be called only once.
    read_records: Callable[[], Iterator[SourceRecord]]


def wrap_records(place: str, format: str, records: Sequence[tuple[int, Fields]]) -> RecordFile:
    return RecordFile(place, format, False, lambda: (SourceRecord(*item) for item in records))


def open_json(source: LineSource) -> RecordFile:
    if is_json_list(source.sample):
        return wrap_records(source.place, "JSON", parse_json_list(source.place, source.read_all()))

    def read_records() -> Iterator[SourceRecord]:
        for number, line in enumerate(source, 1):
            if line.strip():
                record = parse_json(line.strip(), source.place, number, "; each line must be one object")
                if not isinstance(record, dict):
                    raise UserError(f"{source.place}:{number}: each line must be one JSON object")
                yield SourceRecord(number, record, line.strip())

    return RecordFile(source.place, "JSONL", source.is_stream, read_records)


def _find_filled_keys(items: Iterable[SourceRecord]) -> dict[str, bool]:
    """Return each key, and whether any record has a value under it."""
    filled: dict[str, bool] = {}
    for item in items:
        for key, value in item.fields.items():
            filled[key] = filled.get(key) or not is_blank(value)
        if item.fields is not item.record:
            filled |= dict.fromkeys(_LABEL_STUDIO_KEYS, True)
    return filled


def _get_text(place: str, item: SourceRecord, column: str) -> str:
    value = item.fields.get(column)
    if isinstance(value, dict) or (isinstance(value, list) and any(isinstance(each, list | dict) for each in value)):
        raise UserError(f"{place}:{item.line}: {column!r} must hold text or a list of words; check --text_column")
    return "" if is_blank(value) else " ".join(map(str, value)) if isinstance(value, list) else str(value)


def _predict_words(
    predictor: Predictor, place: str, batch: Sequence[SourceRecord], column: str, as_json: bool
) -> list[Fields]:
    examples = []
    for item in batch:
        words = item.fields.get(column) or []
        if not isinstance(words, list) or any(isinstance(word, list | dict) for word in words):
            raise UserError(f"{place}:{item.line}: {column!r} must hold a list of words")
        examples.append(Example(tuple(map(str, words))))
    filled = remove_language_prefixes(place, [example for example in examples if example.words])
    labelled = iter(predictor.label_examples(filled) if filled else [])
    predicted = [next(labelled) if example.words else example for example in examples]
    if as_json:
        return [describe_sentence(predictor, example) for example in predicted]
    if predictor.task.whole_sentences:
        return [{"head": list(example.heads), "deprel": list(example.relations)} for example in predicted]
    return [{"tags": list(example.tags)} for example in predicted]


def _add_answer(item: SourceRecord, answer: Fields) -> Fields:
    """In a stream, a later record may use a key that the first one did not."""
    added = {}
    for key, value in answer.items():
        is_free = is_blank(item.fields.get(key)) or (key == "text" and item.fields[key] == value)
        added[key if is_free else find_unused_name(key, [*item.fields, *answer])] = value
    return item.record | added if item.fields is item.record else item.record | {"data": item.fields | added}


def _format_line(item: SourceRecord, output: Fields) -> str:
    """Extend the source line where keys are only added, so that numbers and escapes keep their spelling."""
    if not (item.source and item.record) or any(output[key] is not value for key, value in item.record.items()):
        return dump_json_lines([output])
    added = {key: value for key, value in output.items() if key not in item.record}
    return f"{item.source[:-1]}, {json.dumps(added, ensure_ascii=False)[1:]}\n" if added else f"{item.source}\n"


def label_records(predictor: Predictor, file: RecordFile, options: ReadOptions, as_json: bool) -> Iterator[str]:
    items = file.read_records()
    top = list(islice(items, 1 if file.is_stream else SAMPLE))
    text_column = choose_text_column(Records(file.place, [(item.line, item.fields) for item in top]), options)
    filled = dict.fromkeys(_find_filled_keys(top), True) if file.is_stream else _find_filled_keys(file.read_records())
    by_word = predictor.by_word and any(isinstance(item.fields.get(text_column), list) for item in top)

    keys = list_answer_keys(predictor)[: None if as_json else 1]
    if by_word and not as_json:
        keys = ["head", "deprel"] if predictor.task.whole_sentences else ["tags"]
    names = {key: find_unused_name(key, filled) if filled.get(key) else key for key in keys}
    if keys[0] != "head":
        names[keys[0]] = choose_answer_column(keys[0], list(filled), lambda column: not filled[column], options)
    say(f"{file.place}: {file.format} (text in {text_column!r}); the answers go in {names[keys[0]]!r}")
    if by_word and as_json:
        names = {"text": "text"} | names

    outputs = []
    for batch in batch_items(chain(top, items), lambda item: len(str(item.fields.get(text_column))), file.is_stream):
        if by_word:
            answers = _predict_words(predictor, file.place, batch, text_column, as_json)
        else:
            texts = [_get_text(file.place, item, text_column) for item in batch]
            answers = list(map(predictor.fields, predictor.predict(texts)))
        renamed = ({name: answer[key] for key, name in names.items()} for answer in answers)
        records = list(map(_add_answer, batch, renamed, strict=True))
        if file.format == "JSON" and not as_json:
            outputs += records
        else:
            yield "".join(map(_format_line, batch, records, strict=True))
    if outputs:
        yield dump_json_list(outputs)
