"""All the text in records, column by column, for `--exclude`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import regex

from afrilm.core.example import Example
from afrilm.core.formats import columns as names
from afrilm.core.formats.language_prefix import remove_language_prefixes
from afrilm.core.formats.tags import tag_kind
from afrilm.core.text import UNSPACED_LETTER, WORD_SEPARATOR

_DEEPEST = 8  # Levels of nested fields that are searched for text.
_PROSE = regex.compile(
    rf"[\p{{L}}\p{{M}}]\W{{0,20}}{WORD_SEPARATOR.pattern}\S|{UNSPACED_LETTER.pattern}{{10}}", regex.V1
)


def _texts(name: str, value: Any, depth: int = 0) -> Iterator[tuple[str, str]]:
    """All the text in a field, each piece with the name of the column that it counts towards."""
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, dict) and depth < _DEEPEST:
        for key, inner in value.items():
            yield from _texts(f"{name}.{key}", inner, depth + 1)
    elif isinstance(value, list) and depth < _DEEPEST:
        if not any(isinstance(each, list | dict) for each in value):
            yield name, " ".join(map(str, value))
            value = [each for each in value if " " in str(each)]  # Sentences, rather than words.
        for inner in value:
            yield from _texts(f"{name}[]", inner, depth + 1)


def list_text_columns(place: str, records: Sequence[Mapping[str, Any]], named: Sequence[str]) -> list[list[str]]:
    """Return the texts of the `named` columns, then those of every other column of prose, the largest first."""
    found: dict[str, list[str]] = defaultdict(list)
    for record in records:
        for column, value in record.items():
            for name, text in _texts(column, str(value) if column in named and type(value) in (int, float) else value):
                found[name].append(text)

    def is_prose(name: str) -> bool:
        """Not dates, ids, links, classes or tags."""
        texts = [] if names.column_key(name) in names.DATE_NAMES else found[name]
        words = (word for text in texts for word in text.split())
        return any(_PROSE.search(text) for text in texts) and not tag_kind(words)

    order = sorted(found, key=lambda name: (name not in named, -sum(map(len, found[name]))))
    kept = [found[name] for name in order if name == order[0] or name in named or is_prose(name)]
    if kept:
        examples = [Example(tuple(text.split(" "))) for text in kept[0]]
        kept[0] = [example.text for example in remove_language_prefixes(place, examples)]
    return kept
