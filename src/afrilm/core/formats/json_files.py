"""JSON: one object on each line, a list of objects, or a Label Studio export."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from afrilm.core.errors import UserError
from afrilm.core.formats.records import Fields, Records
from afrilm.core.text import parse_json, parse_json_lines

_ITEM_START = re.compile(r"[^\s,]")


def looks_like_json(lines: Sequence[str]) -> bool:
    return bool(re.match(r'\s*(\[\s*)?\{\s*"[^"]*"\s*:', "\n".join(lines[:20])))


def _from_label_studio(place: str, task: Fields) -> Fields:
    """The task's data, with the spans or the choice of its annotation beside them."""
    values = []
    try:
        for annotation in task["annotations"]:
            if not annotation.get("was_cancelled"):
                values.append([result["value"] for result in annotation["result"] if "value" in result])
        spans = [[value for value in each if "start" in value] for each in values]
        choices = [[choice for value in each for choice in value.get("choices", ())] for each in values]
    except AttributeError, KeyError, TypeError:
        raise UserError(f"{place}: its annotations are not as Label Studio exports them") from None
    if any(each != labels[0] for labels in (spans, choices) for each in labels):
        raise UserError(f"{place}: this task has {len(values)} annotations that differ; keep one")
    found = {"spans": spans[0], "label": choices[0]} if values else {}
    return task["data"] | {name: labels for name, labels in found.items() if labels}


def _items(place: str, text: str) -> list[tuple[int, Any]]:
    """The items of a JSON list, each with the line that it starts on."""
    items, decoder = [], json.JSONDecoder()
    end, line, counted = text.index("[") + 1, 1, 0
    for item in parse_json(text, place):
        start = next(_ITEM_START.finditer(text, end)).start()
        line, counted = line + text.count("\n", counted, start), start
        items.append((line, item))
        end = decoder.raw_decode(text, start)[1]
    return items


def dump_json_list(records: Iterable[Fields]) -> str:
    return json.dumps(list(records), ensure_ascii=False, indent=1) + "\n"


def is_json_list(lines: Iterable[str]) -> bool:
    return next((line for line in lines if line.strip()), "").lstrip().startswith("[")


def is_label_studio_task(record: Fields) -> bool:
    return isinstance(record.get("data"), dict) and "annotations" in record


def parse_json_list(place: str, lines: Iterable[str]) -> list[tuple[int, Fields]]:
    records = _items(place, "\n".join(lines))
    for line, record in records:
        if not isinstance(record, dict):
            raise UserError(f"{place}:{line}: each item of the list must be a JSON object")
    return records


def read_json(place: str, lines: Sequence[str]) -> Records:
    is_list = is_json_list(lines)
    records = parse_json_list(place, lines) if is_list else list(parse_json_lines(lines, place))
    if records and all(is_label_studio_task(record) for _, record in records):
        records = [(line, _from_label_studio(f"{place}:{line}", record)) for line, record in records]
        return Records(place, records, "Label Studio JSON")
    return Records(place, records, "JSON", ".json", dump_json_list) if is_list else Records(place, records)
