"""Detects tables that would be misread as single texts with classes: sentence pairs, and labels on a scale."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

from afrilm.core.errors import UserError
from afrilm.core.formats import columns as names
from afrilm.core.formats.words import split_words
from afrilm.core.text import UNSPACED_LETTER

type Rows = Sequence[Mapping[str, Any]]

_SAMPLE_ROW_COUNT = 300
_MAX_CLASS_COUNT = 20  # More distinct numbers than this, each with few rows, are no classes.
_PAIR_SUFFIX = re.compile(r"_?(\d|pair)$|_([ab]|left|right|one|two)$")
_PAIR_NAMES = {"premise", "hypothesis", "question", "query", "claim"}
_METADATA_NAMES = {*names.TEXT_NAMES[1], *names.DATE_NAMES, "note", "notes", "remarks", "author", "user", "location"}
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d+)?|\.\d+)([eE][-+]?\d+)?")


def is_sentence_column(rows: Rows, column: str) -> bool:
    """Return whether most cells of `column` hold three words or more, and vary more than a category would."""
    cells = [cell[:200] if isinstance(cell := row.get(column), str) else "" for row in rows[:_SAMPLE_ROW_COUNT]]
    sentences = [
        cell
        for cell in cells
        if sum(word[0].isalpha() for word in split_words(cell)) > 2 or len(UNSPACED_LETTER.findall(cell)) > 5
        if not cell.startswith(("[", "{"))
    ]
    return 2 * len(sentences) > len(cells) and 5 * len(set(sentences)) > len(sentences)


def _are_named_as_pair(first: str, second: str) -> bool:
    keys = names.column_key(first), names.column_key(second)
    stems = {_PAIR_SUFFIX.sub("", key) for key in keys}
    return (len(stems) == 1 and stems != {""}) or not _PAIR_NAMES.isdisjoint(keys)


def _label_depends_on_both(rows: Rows, text: str, other: str, label: str) -> bool:
    """Return whether many values of `text` recur with other labels, and `other` accounts for the difference."""
    labels_by_text, labels_by_pair = defaultdict(set), defaultdict(set)
    for row in rows:
        labels_by_text[str(row.get(text))].add(str(row.get(label)))
        labels_by_pair[str(row.get(text)), str(row.get(other))].add(str(row.get(label)))
    text_conflicts, pair_conflicts = (
        sum(len(labels) > 1 for labels in groups.values()) for groups in (labels_by_text, labels_by_pair)
    )
    return 5 * (text_conflicts - pair_conflicts) > len(labels_by_text)


def refuse_sentence_pairs(
    place: str, rows: Rows, columns: Sequence[str], text: str | None, label: str | None, is_explicit: bool
) -> None:
    """Raise if reading only the column `text` would ignore a second text. `text` is None if it is not yet known.

    A `text` that the user named (`is_explicit`) is accepted unless the names or the labels show a pair.
    """
    candidates = [column for column in columns if column not in (text, label)]
    sentence_columns = [column for column in candidates if is_sentence_column(rows, column)]
    pairs = [(text, other) for other in sentence_columns] if text else list(combinations(sentence_columns, 2))
    # The second text of a named pair may be one word long.
    named = [pair for pair in combinations(columns, 2) if _is_named_text_pair(rows, pair) and text in (None, *pair)]
    for first, second in [*named, *pairs]:
        if _are_named_as_pair(first, second) or (label and _label_depends_on_both(rows, first, second, label)):
            raise UserError(f"{place}: {first!r} and {second!r} hold a pair of texts; sentence pairs are not supported")
    for first, second in () if is_explicit else pairs:
        if _METADATA_NAMES.isdisjoint(map(names.column_key, (second,) if text else (first, second))):
            raise UserError(
                f"{place}: {first!r} and {second!r} both hold sentences, and sentence pairs are not supported; "
                "if the labels describe only one of these columns, remove the other"
            )


def _is_named_text_pair(rows: Rows, pair: tuple[str, str]) -> bool:
    keys = set(map(names.column_key, pair))
    stems = {_PAIR_SUFFIX.sub("", key) for key in keys}
    is_named = keys == {"premise", "hypothesis"} or (len(stems) == 1 and stems <= names.TEXT_NAMES[0])
    return is_named and all(any(row.get(column) for row in rows) for column in pair)


def is_graded(values: Sequence[Any], is_classification: bool = False) -> bool:
    """Return whether `values` are numbers on a scale. With `is_classification`, numbers that recur are classes."""
    distinct = {str(value).strip().rstrip("% ") for value in values if value is not None} - {""}
    if not distinct or not all(map(_NUMBER.fullmatch, distinct)):
        return False
    numbers = {float(value.replace(",", ".")) for value in distinct}
    is_sparse = len(numbers) > _MAX_CLASS_COUNT and 3 * len(numbers) > len(values)
    if not all(number.is_integer() for number in numbers):
        return is_sparse or not is_classification
    return is_sparse and not is_classification and max(numbers) - min(numbers) > 1.5 * len(numbers)


def describe_graded_labels(place: str, column: str) -> str:
    return f"{place}: the labels in {column!r} are numbers on a scale, and regression is not supported; use classes"
