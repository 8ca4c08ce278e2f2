"""The names by which columns are known, and the choice among them."""

import re
from collections.abc import Sequence

from afrilm.core.errors import UserError

# A list is in tiers: a column of the first tier that has any is taken, and two of one tier are ambiguous.
WORD_LIST_NAMES = {"tokens", "words"}
TEXT_NAMES = [
    {"text", "tweet", "sentence", "content", "body", "review", "article"},
    {"news_title", "headline", "title"},
]
CLASS_NAMES = [
    {"label", "labels", "category", "topic", "class", "sentiment"},
    {"intent", "emotion", "emotions"},
    {"target"},
]
SPAN_NAMES = {"spans", "entities", "ents"}
WORD_NAMES = {"word", "token", "form"}  # Of a table with a word in each row.
TAG_NAMES = {"ner": {"ner_tags", "ner_tag", "ner"}, "pos": {"upos", "pos_tags", "pos_tag", "pos"}}
DATE_NAMES = {"date", "time", "timestamp", "created_at", "published"}
ANY_TAG_NAMES = {"tags", "tag", "labels", "label"}
_ID_NAME = re.compile(r"(.*_)?(id|idx|index)|pairid|unnamed:_0|")
_PREDICTION_WORD = re.compile(r"preds?|predict(ed|ions?)?|guess(es)?|y?hat")
_CONFIDENCE_WORD = re.compile(r"scores?|prob(a|s|ability|abilities)?|conf(idence)?|logits?")


def column_key(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().casefold())


def is_id_name(column: str) -> bool:
    return bool(_ID_NAME.fullmatch(column_key(column)))


def is_prediction_name(column: str) -> bool:
    """Return True for a name such as `y_pred` or `predictedLabel`, but not for `pred_score`."""
    words = [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", column)]
    return any(map(_PREDICTION_WORD.fullmatch, words)) and not any(map(_CONFIDENCE_WORD.fullmatch, words))


def make_unique_names(header: Sequence[str]) -> list[str]:
    """Return `header` with each repeated name, such as a second empty one, replaced by `column_N`, with N from 1."""
    unique: dict[str, None] = {}
    for number, name in enumerate(header, 1):
        if name in unique:
            name = f"column_{number}"
            while name in header:
                name += "_"
        unique[name] = None
    return list(unique)


def task_named_by(column: str) -> str | None:
    return next((task for task, names in TAG_NAMES.items() if column_key(column) in names), None)


def find_column(columns: Sequence[str], asked: str) -> str | None:
    """By its name or, failing that, by its number from 1."""
    if asked in columns:
        return asked
    if named := [column for column in columns if column_key(column) == column_key(asked)]:
        return named[0]
    return dict(zip(map(str, range(1, len(columns) + 1)), columns, strict=True)).get(asked.strip())


def best_named(columns: Sequence[str], tiers: Sequence[set[str]]) -> list[str]:
    return next(filter(None, ([column for column in columns if column_key(column) in tier] for tier in tiers)), [])


def which_column(place: str, columns: Sequence[str], flag: str) -> str:
    if all(column.isdecimal() for column in columns):
        return f"{place}: no header names its {len(columns)} column(s); add one, or give a number with --{flag}"
    return f"{place}: which of the columns {', '.join(map(repr, columns))} is meant? Name it with --{flag}"


def choose_column(place: str, columns: Sequence[str], candidates: Sequence[str], flag: str) -> str:
    if len(candidates) > 1:
        names = " and ".join(name if name.isdecimal() else repr(name) for name in candidates)
        raise UserError(f"{place}: the columns {names} could each be meant; choose with --{flag}")
    if not candidates:
        raise UserError(which_column(place, columns, flag))
    return candidates[0]


def asked_column(place: str, columns: Sequence[str], asked: str, flag: str) -> str:
    column = find_column(columns, asked)
    if column is None:
        raise UserError(f"{place}: --{flag} {asked} is none of its columns, which are {', '.join(map(repr, columns))}")
    return column
