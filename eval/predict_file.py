"""`afrilm predict`: detects the format of a file or of standard input, and returns it with a model's answers."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import get_args

from afrilm.core.errors import UserError
from afrilm.core.example import Example
from afrilm.core.formats.conll import looks_like_columns, split_fields
from afrilm.core.formats.conllu import looks_like_treebank
from afrilm.core.formats.delimited import has_header, has_text_header
from afrilm.core.formats.examples import InputFormat, NoExamples, ReadOptions
from afrilm.core.formats.fasttext import looks_like_fasttext, read_fasttext
from afrilm.core.formats.files import (
    CONLL_SUFFIXES,
    JSON_SUFFIXES,
    TABLE_SUFFIXES,
    is_text_file,
    open_file,
    plain_format,
)
from afrilm.core.formats.json_files import looks_like_json
from afrilm.core.formats.records import Records, dump_json_lines
from afrilm.core.formats.tags import ENTITY_TAG, is_tag, tag_kind
from afrilm.eval.predict_conll import label_columns, label_treebank
from afrilm.eval.predict_input import LineSource, batch_items
from afrilm.eval.predict_records import label_records, open_json, wrap_records
from afrilm.eval.predict_table import label_table, open_delimited, open_workbook
from afrilm.eval.serving import Predictor, load
from afrilm.eval.tasks.base import RawText

_CONLL_FIRST_LINE = re.compile(
    r"-DOCSTART-.*|\S+[ \t]+O|(\S+[ \t]+){1,3}[BIESLU]-[A-Z]{2,}|(?i:(word|token)s?\s+(ner_)?tags?)"
)
_CONLLU_FIRST_LINE = re.compile(r"# ?(sent_id|text|newdoc|newpar|global\.columns)( id)?( = .*)?")


def _has_tagged_words(lines: Sequence[str], predictor: Predictor) -> bool:
    """Short lines of running text also have even widths, so columns need tags, or one word a line for a tagger."""
    if not looks_like_columns(lines):
        return False
    rows = [fields for line in lines if not line.startswith("#") and (fields := split_fields(line))]
    if all(len(fields) == 1 for fields in rows):
        return predictor.by_word
    first, *others = ([fields[index] for fields in rows if len(fields) > index] for index in range(max(map(len, rows))))
    known = {*predictor.labels, "_"} if predictor.by_word else {"_"}
    tag_counts = [sum(cell in known or is_tag(cell) for cell in column) for column in others]
    return (
        any(map(ENTITY_TAG.fullmatch, first))
        or any(2 * count > len(rows) for count in tag_counts)
        or any(tag_kind(column) for column in others if 2 * len(column) > len(rows))
    )


def _detect_format(source: LineSource, predictor: Predictor, options: ReadOptions) -> InputFormat:
    """Return "text" unless the suffix, a flag or the sample is clear evidence of another format."""
    lines, suffix = source.sample, source.suffix
    first = next((line for line in lines if line.strip()), "")
    if suffix in JSON_SUFFIXES or looks_like_json(lines) or first.strip() == "[":
        return "json"
    if looks_like_treebank(lines) or (source.is_stream and _CONLLU_FIRST_LINE.fullmatch(first)):
        return "conllu"
    if looks_like_fasttext(lines):
        return "fasttext"
    if source.is_stream and not has_text_header(first, options):
        is_conll = bool(_CONLL_FIRST_LINE.fullmatch(first.strip()))
    else:
        has_names = has_header(lines, options) or has_text_header(first, options)
        in_sentences = "" in lines[1:-1] and looks_like_columns(lines, with_tags=True)
        is_conll = (in_sentences or not has_names) and _has_tagged_words(lines, predictor)
        if suffix in TABLE_SUFFIXES and (not in_sentences or (has_names and suffix == ".csv")):
            is_conll &= suffix == ".tsv" and predictor.by_word
        if has_names and not is_conll and suffix not in CONLL_SUFFIXES:
            return "table"
    if is_conll or suffix in CONLL_SUFFIXES:
        return "conll"
    if suffix == ".conllu":
        return "conllu"
    return "table" if suffix in TABLE_SUFFIXES or options.text_column else "text"


def _as_written(predictor: Predictor, raw: RawText) -> Sequence[Example]:
    """A line stays one sentence of the output, unless each of its sentences has a tree."""
    if len(raw.sentences) < 2 or predictor.task.whole_sentences:
        return raw.sentences
    words = tuple(word for each in raw.sentences for word in each.words)
    return [Example(words, tuple(tag for each in raw.sentences for tag in each.tags))]


def _label_lines(predictor: Predictor, source: LineSource, as_json: bool) -> Iterator[str]:
    suffix, dump = plain_format(predictor.task.name, predictor.by_word)
    for batch in batch_items(source.strip_endings(), len, source.is_stream):
        found = predictor.predict(batch)
        if as_json:
            yield dump_json_lines({"text": raw.text} | predictor.fields(raw) for raw in found)
        elif suffix == ".jsonl":  # A blank line gets an object too, with no label.
            yield dump([Example((raw.text,), raw.sentences[0].tags if raw.sentences else ()) for raw in found])
        else:
            yield dump([sentence for raw in found for sentence in _as_written(predictor, raw)])


def label_source(
    predictor: Predictor, name: str, options: ReadOptions, as_json: bool, input_format: InputFormat | None = None
) -> Iterator[str]:
    """Return the output for the file `name`, or for standard input if that is `-`, one batch at a time."""
    options, path = options.model_copy(update={"task": predictor.task.name}), Path(name)
    if path.suffix.lower() == ".xlsx":
        return label_table(predictor, open_workbook(path, options, as_json), options, as_json)
    if name != "-" and not is_text_file(path):
        parquet = open_file(path, options)
        assert isinstance(parquet, Records)
        return label_records(predictor, wrap_records(name, "Parquet", parquet.records), options, as_json)
    source = LineSource(name)
    if not source.is_stream and not any(map(str.strip, source.sample)):
        raise NoExamples(name)
    match input_format or _detect_format(source, predictor, options):
        case "table":
            return label_table(predictor, open_delimited(source, options), options, as_json)
        case "json":
            return label_records(predictor, open_json(source), options, as_json)
        case "fasttext":
            records = read_fasttext(source.place, source.read_all()).records
            return label_records(predictor, wrap_records(source.place, "fastText", records), options, as_json)
        case "conll":
            return label_columns(predictor, source, options, as_json)
        case "conllu":
            return label_treebank(predictor, source, options, as_json)
        case "text":
            return _label_lines(predictor, source, as_json)
    raise UserError(f"--input_format {input_format}: give one of {', '.join(get_args(InputFormat))}")


def label_file(
    model: Path, name: str, options: ReadOptions, as_json: bool, input_format: InputFormat | None = None
) -> Iterator[str]:
    if name != "-":
        Path(name).stat()  # Reports a missing file before the model is loaded.
    return label_source(load(model), name, options, as_json, input_format)
