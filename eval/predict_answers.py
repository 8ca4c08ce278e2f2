"""The answers that `afrilm predict` adds to a row or a record, and the column names under which they go."""

from collections.abc import Callable, Collection, Sequence
from itertools import chain, count

from afrilm.core.errors import UserError
from afrilm.core.example import Example
from afrilm.core.formats import columns as names
from afrilm.core.formats.examples import ReadOptions
from afrilm.core.formats.records import Fields, Records
from afrilm.core.formats.unsupported import is_sentence_column
from afrilm.core.ragged import offsets_of
from afrilm.eval.serving import Predictor
from afrilm.eval.tasks.base import RawText


def list_answer_keys(predictor: Predictor) -> list[str]:
    """Return the keys of the model's answer. The first holds the labels, and any others their scores."""
    return list(predictor.fields(RawText("", [], [])))


def describe_sentence(predictor: Predictor, predicted: Example) -> Fields:
    """Return the answer for a sentence that came as words, with offsets into those words joined by spaces."""
    starts = offsets_of([len(word) + 1 for word in predicted.words]).tolist()
    spans = [(start, start + len(word)) for start, word in zip(starts, predicted.words, strict=False)]
    return {"text": predicted.text} | predictor.fields(RawText(predicted.text, [spans], [predicted]))


def choose_text_column(sample: Records, options: ReadOptions) -> str:
    """Return the column that --text_column or a known name selects, or else the only named one that holds sentences."""
    if options.text_column:
        return names.asked_column(sample.place, sample.columns, options.text_column, "text_column")
    candidates = sample.columns if len(sample.columns) == 1 else sample.find_text_candidates(options.task)
    rows = [record for _, record in sample.records]
    if not candidates and not all(map(str.isdecimal, sample.columns)):
        candidates = [column for column in sample.columns if is_sentence_column(rows, column)]
    column = names.choose_column(sample.place, sample.columns, candidates, "text_column")
    if names.column_key(column) in names.WORD_LIST_NAMES and isinstance(rows[0].get(column), str):
        raise UserError(f"{sample.place}: {column!r} is not a list of words; give JSONL, or use --text_column")
    return column


def find_unused_name(name: str, columns: Collection[str]) -> str:
    """Return `name`, or `predicted_NAME` if one of `columns` has that name, with a number if that is taken too."""
    used = set(map(names.column_key, columns))
    candidates = chain([name, f"predicted_{name}"], (f"predicted_{name}_{number}" for number in count(2)))
    return next(candidate for candidate in candidates if names.column_key(candidate) not in used)


def choose_answer_column(
    key: str, columns: Sequence[str], is_empty: Callable[[str], bool], options: ReadOptions
) -> str:
    """Return the label column if `is_empty` says that no row has a value in it, and otherwise an unused name."""
    asked = options.label_column
    tiers = {
        "label": names.CLASS_NAMES,
        "labels": names.CLASS_NAMES,
        "entities": [names.SPAN_NAMES],
        "tags": [names.TAG_NAMES.get(str(options.task), set()), names.ANY_TAG_NAMES],
    }
    existing = [names.find_column(columns, asked)] if asked else names.best_named(columns, tiers.get(key, [{key}]))
    if len(existing) == 1 and existing[0] is not None:
        if is_empty(existing[0]):
            return existing[0]
    elif asked and not asked.isdecimal():
        return asked
    return find_unused_name(key, columns)
