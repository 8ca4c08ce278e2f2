"""Examples from records with named fields, whether these came from a table, JSON, Parquet or the Hub."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from afrilm.core.console import say
from afrilm.core.errors import UserError
from afrilm.core.example import Example
from afrilm.core.formats import columns as names
from afrilm.core.formats import label_sets
from afrilm.core.formats.examples import KNOWN_TASKS, TEXT_TASKS, NoExamples, NoLabels, ReadOptions, Split, clean_label
from afrilm.core.formats.labels import label_key
from afrilm.core.formats.language_prefix import remove_language_prefixes
from afrilm.core.formats.record_texts import list_text_columns
from afrilm.core.formats.spans import as_span, spans_of, tag_spans
from afrilm.core.formats.tags import read_tags
from afrilm.core.formats.unsupported import describe_graded_labels, is_graded, refuse_sentence_pairs
from afrilm.core.formats.words import split_words

type Fields = dict[str, Any]
type Labeller = Callable[[Example], Fields]  # The fields that hold an example's labels.

_NO_VALUE = re.compile(r"NaN|#N/A|#[A-Z/0]+[!?]")  # What pandas or a spreadsheet leaves where a label failed.
_VERDICTS = {"accept", "reject", "ignore"}  # The values of `answer` in an export from Prodigy.


def dump_json_lines(records: Iterable[Fields]) -> str:
    return "".join(json.dumps(record, ensure_ascii=False, default=str) + "\n" for record in records)


def is_blank(value: Any) -> bool:
    if isinstance(value, list):
        return all(each is None for each in value)
    return value is None or value != value or not str(value).strip()  # Only NaN differs from itself.


@dataclass(frozen=True)
class Records:
    place: str
    records: Sequence[tuple[int, Fields]]  # Each with its line.
    format: str = "JSONL"
    suffix: str = ".jsonl"
    dump_records: Callable[[Iterable[Fields]], str] = dump_json_lines
    loose_text: Sequence[str] = ()  # What else of the file may be an example, had its shape been misjudged.

    def __post_init__(self) -> None:
        if not self.records:
            raise NoExamples(self.place)

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for _, record in self.records for name in record))

    def _first(self, column: str) -> Any:
        return next((record[column] for _, record in self.records if not is_blank(record.get(column))), None)

    def _prefers_word_list(self, column: str) -> bool:
        """Return False if `column` holds objects or counts, or if the labels belong to the raw text beside it."""
        first = self._first(column)
        if not (isinstance(first, list) and isinstance(first[0], str)):
            return False
        tag_columns = self._label_candidates(None, column, tokenised=True)
        has_tags = any(isinstance(self._first(name), list) and not self._holds_spans(name) for name in tag_columns)
        return has_tags or not self._label_candidates(None, column, tokenised=False)

    def find_text_candidates(self, task: str | None) -> list[str]:
        texts = names.best_named(self.columns, names.TEXT_NAMES)
        word_lists = [] if task in TEXT_TASKS else names.best_named(self.columns, [names.WORD_LIST_NAMES])
        return list(filter(self._prefers_word_list, word_lists)) or texts or word_lists

    def _text_column(self, options: ReadOptions) -> str:
        if options.text_column:
            return names.asked_column(self.place, self.columns, options.text_column, "text_column")
        candidates = self.find_text_candidates(options.task)
        if len(self.columns) == 1 and not names.best_named(self.columns, names.CLASS_NAMES):
            candidates = self.columns
        return names.choose_column(self.place, self.columns, candidates, "text_column")

    def _holds_spans(self, column: str) -> bool:
        first = self._first(column)
        if names.column_key(column) in names.SPAN_NAMES and isinstance(first, list | None):
            return True
        return isinstance(first, list) and as_span(first[0]) is not None

    def _label_candidates(self, task: str | None, text: str, tokenised: bool) -> list[str]:
        others = [column for column in self.columns if column != text]
        if tokenised:
            own = names.TAG_NAMES.get("pos" if task == "parse" else str(task)) or set.union(*names.TAG_NAMES.values())
            return names.best_named(others, [own, names.ANY_TAG_NAMES])
        spans = list(filter(self._holds_spans, others))
        plain = [column for column in others if column not in spans]
        classes = names.best_named(plain, names.CLASS_NAMES)
        if task == "ner":
            return spans or [column for column in classes if self._first(column) is None]
        if task is None and spans and not names.best_named(classes, names.CLASS_NAMES[:1]):
            return spans
        return classes

    def _label_column(self, options: ReadOptions, text: str, tokenised: bool, labelled: bool) -> str | None:
        asked = options.label_column
        found = (
            [names.find_column(self.columns, asked)] if asked else self._label_candidates(options.task, text, tokenised)
        )
        candidates = list(filter(None, found))
        if candidates == [text]:
            raise UserError(f"{self.place}: the column {text!r} holds the text; check --label_column")
        if not candidates and labelled:
            if options.task in ("ner", "pos", "parse") and not tokenised and self._label_candidates(None, text, False):
                raise UserError(f"{self.place} has no labels for {options.task}; check the file and --task")
            raise NoLabels(self._describe_missing_labels(text))
        return names.choose_column(self.place, self.columns, candidates, "label_column") if candidates else None

    def _get_values(self, column: str) -> list[Any]:
        return [record.get(column) for _, record in self.records]

    def _describe_missing_labels(self, text: str) -> str:
        """Advise --label_column, unless the only columns that it could name hold numbers on a scale."""
        others = [column for column in self.columns if column != text and not names.is_id_name(column)]
        if others and all(is_graded(self._get_values(column)) for column in others):
            return describe_graded_labels(self.place, others[0])
        return names.which_column(self.place, self.columns, "label_column")

    def _refuse_pairs(self, options: ReadOptions) -> None:
        asked = names.find_column(self.columns, options.text_column or "") if options.text_column else None
        texts = [asked] if asked else self.find_text_candidates(options.task)
        text = texts[0] if len(texts) == 1 else None
        is_tokenised = bool(text) and isinstance(self._first(str(text)), list)
        if is_tokenised or (options.text_column and not asked) or any(map(self._holds_spans, self.columns)):
            return
        label = names.find_column(self.columns, options.label_column) if options.label_column else None
        label = label or next(iter(names.best_named(self.columns, names.CLASS_NAMES)), None)
        refuse_sentence_pairs(
            self.place, [record for _, record in self.records], self.columns, text, label, bool(asked)
        )

    def _select_labelled_rows(self, options: ReadOptions, text: str) -> tuple[Records, list[str]]:
        """Return the records that have text and that the annotator accepted, with messages that count the others."""
        verdicts = [str(value or "accept").strip().lower() for value in self._get_values("answer")]
        has_verdicts = set(verdicts) <= _VERDICTS and names.column_key(options.label_column or "") != "answer"
        selected, skipped = [], defaultdict(list)
        for (line, record), verdict in zip(self.records, verdicts, strict=True):
            if has_verdicts and verdict != "accept":
                skipped[f"whose 'answer' is {verdict!r}"].append(line)
            elif is_blank(record.get(text)):
                skipped[f"with no text in {text!r}"].append(line)
            else:
                selected.append((line, record))
        messages = [f"{self.place}:{lines[0]}: skipping {len(lines):,} row(s) {why}" for why, lines in skipped.items()]
        if not selected:
            raise UserError(f"{self.place}: every row has no text, or has `reject` or `ignore` in 'answer'")
        return replace(self, records=selected) if skipped else self, messages

    def _check_text(self, text: str, tokenised: bool) -> None:
        if not tokenised and names.column_key(text) in names.WORD_LIST_NAMES:
            raise UserError(
                f"{self.place}: {text!r} is not a list of words; give tagged sentences as JSONL or CoNLL columns"
            )
        for line, record in self.records:
            words = record.get(text)
            if words is None or isinstance(words, dict) or isinstance(words, list) != tokenised or words == []:
                raise UserError(f"{self.place}:{line}: {text!r} must hold {'a list of words' if tokenised else 'text'}")
        if self._first(text) is None:
            raise UserError(f"{self.place}: the column {text!r} is empty; name the one with the text by --text_column")

    def _class(self, line: int, label: str, value: Any) -> str:
        if isinstance(value, list) and len(value) > 1:
            raise UserError(
                f"{self.place}:{line}: {label!r} holds {len(value)} labels; for that, pass --task multilabel"
            )
        if isinstance(value, list) and value:
            value = value[0]
        if is_blank(value) or isinstance(value, list | dict) or _NO_VALUE.fullmatch(str(value)):
            raise UserError(f"{self.place}:{line}: {label!r} must hold one label; label the row or remove it")
        return clean_label(value)

    def _tagged(self, example: Example, label: str, has_trees: bool) -> Example:
        record, size, place = example.source, len(example.words), f"{self.place}:{example.line}"
        for column in [label, "head", "deprel"] if has_trees else [label]:
            if not isinstance(record.get(column), list) or len(record[column]) != size or None in record[column]:
                raise UserError(f"{place}: there are {size} words, and each needs exactly one label in {column!r}")
        example = replace(example, tags=tuple(map(clean_label, record[label])))
        if not has_trees:
            return example
        if not all(re.fullmatch("[0-9]{1,9}", str(head)) and int(head) <= size for head in record["head"]):
            raise UserError(f"{place}: each head must be 0 or the number of a word; use the treebank's CoNLL-U files")
        return replace(example, heads=tuple(map(int, record["head"])), relations=tuple(map(str, record["deprel"])))

    def _read_words(
        self, options: ReadOptions, text: str, label: str | None, labelled: bool
    ) -> tuple[tuple[str, ...], list[Example], Labeller]:
        def labeller(example: Example) -> Fields:
            tags = {label or "tags": list(example.tags)} if example.tags else {}
            return tags | ({"head": list(example.heads), "deprel": list(example.relations)} if example.heads else {})

        examples = [Example(tuple(map(str, record[text])), line=line, source=record) for line, record in self.records]
        examples = remove_language_prefixes(self.place, examples)
        if not (labelled and label):
            return ("ner", "pos", "parse"), examples, labeller
        has_trees = {"head", "deprel"} <= set(self.columns)
        examples = [self._tagged(example, label, has_trees) for example in examples]
        asked = (None if options.task == "parse" else options.task) or names.task_named_by(label)
        task, examples = read_tags(self.place, examples, asked, bool(options.label_column))
        return (task, "parse") if has_trees else (task,), examples, labeller

    def _read_spans(self, text: str, label: str, labelled: bool) -> tuple[tuple[str, ...], list[Example], Labeller]:
        like = self._first(label)[0] if self._first(label) else None
        if labelled:
            examples = tag_spans(self.place, self.records, text, label)
        else:
            every = (Example(split_words(str(record[text])), line=n, source=record) for n, record in self.records)
            examples = [example for example in every if example.words]
        return ("ner",), examples, lambda example: {label: spans_of(str(example.source[text]), example.tags, like)}

    def _read_classes(
        self, options: ReadOptions, text: str, label: str | None, labelled: bool
    ) -> tuple[tuple[str, ...], list[Example], Labeller]:
        is_builtin_task = options.task in (None, *KNOWN_TASKS)
        if labelled and label and is_builtin_task and is_graded(self._get_values(label), bool(options.task)):
            raise UserError(describe_graded_labels(self.place, label))
        examples = []
        for line, record in self.records:
            tags = (self._class(line, label, record.get(label)),) if labelled and label else ()
            examples.append(Example((str(record[text]),), tags, line=line, source=record))
        task = str(options.task) if labelled and not is_builtin_task else "classify"
        return (task,), examples, lambda example: {label or "label": example.tags[0]} if example.tags else {}

    def _indicators(self, options: ReadOptions, text: str) -> list[str]:
        """The 0/1 columns, where no other column is meant for the labels."""
        if (
            options.task not in (None, "multilabel")
            or options.label_column
            or self._label_candidates(None, text, False)
        ):
            return []
        return label_sets.indicator_columns([record for _, record in self.records], self.columns)

    def _holds_label_sets(self, options: ReadOptions, label: str | None) -> bool:
        if options.task or not label:
            return options.task == "multilabel"
        return any(len(label_sets.as_list(record.get(label)) or ()) > 1 for _, record in self.records)

    def _read_label_sets(
        self, text: str, label: str | None, indicators: Mapping[str, str], labelled: bool
    ) -> tuple[tuple[str, ...], list[Example], Labeller]:
        one_hot = bool(label) and label_sets.is_one_hot([record.get(str(label)) for _, record in self.records])

        def labels_of(place: str, record: Fields) -> tuple[str, ...]:
            if not label:
                marked = label_sets.marked_labels(place, {column: record.get(column) for column in indicators.values()})
                return tuple(
                    sorted(clean_label(name) for name in indicators if clean_label(indicators[name]) in marked)
                )
            if one_hot:
                return label_sets.marked_labels(
                    place, {str(n): each for n, each in enumerate(label_sets.as_list(record[label]) or ())}
                )
            return label_sets.listed_labels(place, label, record.get(label))

        def labeller(example: Example) -> Fields:
            if indicators:
                return {name: int(label_key(name) in map(label_key, example.tags)) for name in indicators}
            return {label or "labels": list(example.tags)}

        examples = [
            Example(
                (str(record[text]),), labels_of(f"{self.place}:{n}", record) if labelled else (), line=n, source=record
            )
            for n, record in self.records
        ]
        return ("multilabel",), examples, labeller

    def _second_task(self, options: ReadOptions, text: str, first: str) -> str | None:
        """A text may have both spans and a class, as an utterance has slots and an intent."""
        if options.task or options.label_column:
            return None
        columns = self._label_candidates("classify" if first == "ner" else "ner", text, False)
        if len(columns) != 1 or self._first(columns[0]) is None:
            return None
        if first != "ner":
            return "ner"
        classes = [record.get(columns[0]) for _, record in self.records]
        if self._holds_label_sets(options, columns[0]):
            return "multilabel"
        # A column that is often blank, or different in most rows, holds notes or a copy of the spans.
        is_class = not any(map(is_blank, classes)) and 1 < len(set(map(str, classes))) <= len(classes) / 2
        return "classify" if is_class else None

    def split(self, options: ReadOptions, labelled: bool) -> Split:
        if labelled and options.task not in ("ner", "pos", "parse"):
            self._refuse_pairs(options)
        text = self._text_column(options)
        tokenised = isinstance(self._first(text), list)
        self._check_text(text, tokenised)
        selected, messages = self._select_labelled_rows(options, text) if labelled else (self, [])
        for message in messages:
            say(message)
        # In a file to be labelled, 0/1 columns may be about anything, and are left as they are.
        indicators = selected._indicators(options, text) if labelled and not tokenised else []
        return selected._read_examples(options, text, tokenised, labelled, {name: name for name in indicators})

    def read_predictions(self, options: ReadOptions, indicators: Mapping[str, str]) -> Split:
        """Read the columns that `options` name, or the 0/1 column that `indicators` gives for each label."""
        text = self._text_column(options)
        tokenised = isinstance(self._first(text), list)
        self._check_text(text, tokenised)
        selected, _ = self._select_labelled_rows(options, text)
        return selected._read_examples(options, text, tokenised, True, indicators)

    def _read_examples(
        self, options: ReadOptions, text: str, tokenised: bool, labelled: bool, indicators: Mapping[str, str]
    ) -> Split:
        label = None if indicators else self._label_column(options, text, tokenised, labelled)
        is_empty = label is not None and self._first(label) is None
        if label and not tokenised and (self._holds_spans(label) or (is_empty and options.task == "ner")):
            tasks, examples, labeller = self._read_spans(text, label, labelled)
        elif is_empty and labelled and not (options.task == "multilabel" and options.label_column):
            raise NoLabels(f"{self.place}: the column {label!r} holds no labels")
        elif not tokenised and (indicators or self._holds_label_sets(options, label)):
            tasks, examples, labeller = self._read_label_sets(text, label, indicators, labelled)
        else:
            read = self._read_words if tokenised else self._read_classes
            tasks, examples, labeller = read(options, text, label, labelled)

        def dump(examples: Sequence[Example]) -> str:
            return self.dump_records(example.source | labeller(example) for example in examples)

        where = ", ".join(map(repr, indicators.values() or filter(None, [label])))
        layout = f"{self.format} (text in {text!r}{f', labels in {where}' if where else ''})"
        second = self._second_task(options, text, tasks[0]) if labelled and not tokenised else None
        split = Split(self.place, examples, tasks, layout, self.suffix, dump, label_column=label, second_task=second)
        return replace(split, indicator_columns=tuple(indicators), text_column=text)

    def text_columns(self, options: ReadOptions) -> list[list[str]]:
        """The first list matches the labelled split, whose fingerprint it gives. Skipped rows are in later ones."""
        columns = self._list_texts(options)
        with suppress(UserError):  # With no certain text column, there is no labelled split to match.
            selected, messages = self._select_labelled_rows(options, self._text_column(options))
            if messages:
                return [selected._list_texts(options)[0], *columns]
        return columns

    def _list_texts(self, options: ReadOptions) -> list[list[str]]:
        asked = names.find_column(self.columns, options.text_column or "")
        named = [asked] if asked else self.find_text_candidates(options.task)
        return [*list_text_columns(self.place, [record for _, record in self.records], named), list(self.loose_text)]
