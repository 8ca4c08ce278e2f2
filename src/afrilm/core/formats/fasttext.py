"""fastText's format: a text on each line, with `__label__name` before or after it."""

import re
from collections.abc import Iterable, Sequence

from afrilm.core.formats.records import Fields, Records

_LABEL = re.compile(r"(?:^|(?<=[\s,;]))__label__([^\s,;]+)")


def looks_like_fasttext(lines: Sequence[str]) -> bool:
    """A table that has such labels has a header, which has none."""
    filled = [line for line in lines[:100] if line.strip()]
    return bool(filled and _LABEL.search(filled[0])) and 2 * sum("__label__" in line for line in filled) > len(filled)


def _dump(records: Iterable[Fields]) -> str:
    lines = []
    for record in records:
        labels = record["label"] if isinstance(record["label"], list) else [record["label"]]
        lines.append(" ".join([*(f"__label__{'_'.join(label.split())}" for label in labels), str(record["text"])]))
    return "".join(f"{line}\n" for line in lines)


def read_fasttext(place: str, lines: Sequence[str]) -> Records:
    records = [
        (number, {"text": _LABEL.sub("", line).strip(" \t,;"), "label": _LABEL.findall(line)})
        for number, line in enumerate(lines, 1)
        if line.strip()
    ]
    return Records(place, records, "fastText labels", ".txt", _dump)
