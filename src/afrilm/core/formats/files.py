"""The one reader of data files. `evaluate`, `score` and `--exclude` all go through `open_file`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from afrilm.core.errors import UserError
from afrilm.core.example import Example
from afrilm.core.formats.arrow import read_parquet_records
from afrilm.core.formats.conll import dump_columns, looks_like_columns, read_columns
from afrilm.core.formats.conllu import dump_treebank, looks_like_treebank, read_treebank
from afrilm.core.formats.delimited import has_header, has_text_header, looks_like_table, read_delimited
from afrilm.core.formats.examples import (
    KNOWN_TASKS,
    LARGEST_FILE,
    TEXT_TASKS,
    DataFile,
    NoExamples,
    ReadOptions,
    Split,
    TaskName,
)
from afrilm.core.formats.fasttext import looks_like_fasttext, read_fasttext
from afrilm.core.formats.json_files import looks_like_json, read_json
from afrilm.core.formats.running_text import dump_classes, dump_label_sets, has_inline_tags, read_running_text
from afrilm.core.formats.words import split_words
from afrilm.core.formats.workbook import read_workbook
from afrilm.core.text import plain_name, read_lines

JSON_SUFFIXES = ".jsonl", ".ndjson", ".json"
TABLE_SUFFIXES = ".csv", ".tsv"
CONLL_SUFFIXES = ".conll", ".iob", ".iob2", ".bio"
_ARCHIVES = ".zip", ".tar", ".tgz"
_BINARY = ".parquet", ".xlsx", ".xls", ".ods", *_ARCHIVES
SUFFIXES = (".txt", *CONLL_SUFFIXES, ".conllu", *TABLE_SUFFIXES, *JSON_SUFFIXES, ".parquet", ".xlsx")


def labelled_format(name: str, first_lines: Sequence[str]) -> str | None:
    """The labelled format that a text file plainly has, if any: such a file is no text to pretrain on."""
    if looks_like_treebank(first_lines):
        return "CoNLL-U"
    if looks_like_fasttext(first_lines):
        return "fastText labels"
    if has_header(first_lines[:1], ReadOptions()):
        return "a table"
    if has_inline_tags(first_lines):
        return "tagged words in the `word/tag` form"
    is_named_so = plain_name(Path(name)).suffix.lower() in CONLL_SUFFIXES
    return "CoNLL columns" if looks_like_columns(first_lines, with_tags=not is_named_so) else None


def is_text_file(path: Path) -> bool:
    return not path.is_dir() and plain_name(path).suffix.lower() not in _BINARY


def open_file(path: Path, options: ReadOptions) -> DataFile:
    suffix = plain_name(path).suffix.lower()
    if is_text_file(path):
        lines = [line.lstrip("\ufeff") for line in read_lines(path, LARGEST_FILE)]
        return _reader(lines, suffix, options)(str(path), lines)
    if path.is_dir():
        raise UserError(f"{path} is a folder; give one file")
    if suffix == ".parquet":
        return read_parquet_records(path)
    if suffix == ".xlsx":
        return read_workbook(path, options)
    if suffix in _ARCHIVES:
        raise UserError(f"{path} is an archive; unpack it, and give the folder")
    raise UserError(f"{path}: save this spreadsheet as .xlsx or CSV")


def _reader(lines: Sequence[str], suffix: str, options: ReadOptions) -> Callable[[str, Sequence[str]], DataFile]:
    """What the lines show decides the format. Where they show nothing, the suffix does."""
    if suffix in JSON_SUFFIXES or looks_like_json(lines):
        return read_json
    if looks_like_treebank(lines) or (suffix == ".conllu" and any(line.count("\t") == 9 for line in lines)):
        return read_treebank
    if looks_like_fasttext(lines):
        return read_fasttext
    in_sentences = "" in lines[1:-1] and looks_like_columns(lines, with_tags=True)
    if has_header(lines, options) and not in_sentences:  # CoNLL columns may have a header too, but quote nothing.
        return partial(read_delimited, options=options)
    if suffix not in TABLE_SUFFIXES and not in_sentences and has_inline_tags(lines):
        return read_running_text
    if looks_like_columns(lines, with_tags=suffix == ".csv") or suffix in CONLL_SUFFIXES:
        return read_columns
    if suffix == ".conllu":
        return read_treebank
    if suffix in TABLE_SUFFIXES or looks_like_table(lines) or has_text_header(next(filter(None, lines), ""), options):
        return partial(read_delimited, options=options)
    return read_running_text


def plain_format(task: TaskName, by_word: bool) -> tuple[str, Callable[[Sequence[Example]], str]]:
    """The suffix and the writer of a task's labels for text that came in no format of its own."""
    if task == "parse":
        return ".conllu", dump_treebank
    if by_word or task not in KNOWN_TASKS:
        return ".txt", dump_columns
    return ".jsonl", dump_label_sets if task == "multilabel" else dump_classes


def _for_task(split: Split, task: TaskName) -> Split:
    """The text of a file whose own format has no place for the task's labels."""

    def words(example: Example) -> tuple[str, ...]:
        if task in TEXT_TASKS:
            return (example.text,)
        return split_words(example.text) if split.tasks[0] in TEXT_TASKS else example.words

    examples = [Example(found, line=example.line) for example in split.examples if (found := words(example))]
    if not examples:
        raise NoExamples(split.place)
    suffix, dump = plain_format(task, task not in TEXT_TASKS)
    return replace(split, examples=examples, tasks=(task,), suffix=suffix, dump=dump, label_column=None)


def unlabelled_split(file: DataFile, options: ReadOptions) -> Split:
    """The file's text, ready to be labelled for `options.task` and written out."""
    split = file.split(options, labelled=False)
    return split if options.task is None or options.task in split.tasks else _for_task(split, options.task)


def read_split(path: Path, options: ReadOptions, labelled: bool = True) -> Split:
    """Reads a file. Unless it must be `labelled`, it may also be running text."""
    file = open_file(path, options)
    return file.split(options, labelled=True) if labelled else unlabelled_split(file, options)
