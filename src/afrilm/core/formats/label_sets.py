"""Several labels for one text: a list of them in one column, or a 0/1 column for each."""

import ast
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from afrilm.core.errors import UserError
from afrilm.core.formats.columns import is_id_name, is_prediction_name
from afrilm.core.formats.examples import clean_label
from afrilm.core.formats.labels import label_key

_TRUTH = {"0": False, "false": False, "1": True, "true": True}
_INTENSITIES = {"0", "1", "2", "3", "4", "5"}
_LONGEST_LIST = 10_000  # Characters.


def as_list(value: Any) -> list[Any] | None:
    """A list, or a cell that holds one as JSON or pandas writes it."""
    if isinstance(value, str) and re.fullmatch(r"\s*\[.*\]\s*", value) and len(value) < _LONGEST_LIST:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            value = ast.literal_eval(value.strip())
    return value if isinstance(value, list) else None


def listed_labels(place: str, column: str, value: Any) -> tuple[str, ...]:
    """From a list, or from text with commas, semicolons or bars between the labels. There may be none."""
    labels = as_list(value)
    if labels is None:
        labels = re.split("[,;|]", "" if value is None else value) if isinstance(value, str | None) else [value]
    if any(isinstance(each, list | dict) for each in labels):
        raise UserError(f'{place}: {column!r} must hold a list of labels, such as ["joy", "fear"]')
    return tuple(sorted({clean_label(each) for each in labels if each is not None} - {""}))


def is_one_hot(values: Sequence[Any]) -> bool:
    """Lists such as [0, 1, 0], whose labels are their places."""
    lists = [as_list(value) or [] for value in values]
    sizes = set(map(len, lists))
    return len(sizes) == 1 and min(sizes) > 1 and all(_cell(each) in _TRUTH for own in lists for each in own)


def _cell(value: Any) -> str:
    return "" if value is None else label_key(str(value))


def marked_labels(place: str, cells: dict[str, Any]) -> tuple[str, ...]:
    if blank := [name for name, value in cells.items() if _cell(value) not in _TRUTH]:
        value = _cell(cells[blank[0]])
        is_number = re.fullmatch(r"-?[\d.,]+(e-\d+)?", value)
        advice = f"{value} is a probability or a grade, which is not supported" if is_number else ""
        raise UserError(f"{place}: {blank[0]!r} must hold 0 or 1; {advice or 'fill it in, or remove the row'}")
    return tuple(sorted(clean_label(name) for name, value in cells.items() if _TRUTH[_cell(value)]))


def _without_predictions(columns: list[str]) -> list[str]:
    """Return `joy` and `fear` from a file that also has `joy_pred` and `fear_pred`, or `bert_joy` and `bert_fear`."""
    columns = [column for column in columns if not is_prediction_name(column)] or columns
    labels = [column for column in columns if not any(other in column for other in columns if other != column)]
    has_copies = all(any(label in other for other in columns if other != label) for label in labels)
    return labels if has_copies and len(labels) > 1 else columns


def indicator_columns(records: Sequence[dict[str, Any]], columns: Sequence[str]) -> list[str]:
    """Those of 0s and 1s, if there are several. One with some other cells counts too, so that these are reported."""

    def is_indicator(column: str) -> bool:
        cells = [cell for record in records if (cell := _cell(record.get(column)))]
        is_intensity = "0" in cells and len(set(cells)) < len(cells) and set(cells) <= _INTENSITIES
        return not is_id_name(column) and (is_intensity or sum(cell in _TRUTH for cell in cells) > 0.5 * len(cells))

    found = _without_predictions(list(filter(is_indicator, columns)))
    return found if len(found) > 1 else []
