"""Entities given as character spans, as doccano, Label Studio, spaCy and INJONGO write them."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from afrilm.core.console import say
from afrilm.core.errors import UserError
from afrilm.core.example import Example
from afrilm.core.formats.cells import as_cell
from afrilm.core.formats.examples import clean_label
from afrilm.core.formats.words import word_spans

_KEYS = [("start", "end"), ("start_offset", "end_offset"), ("start_byte", "limit_byte"), ("begin", "end")]
_OFFSET = re.compile(r"([0-9]{1,9})(\.0)?")
_LABEL_KEYS = ("label", "labels", "type", "tag", "entity")
# What an offset may count, whatever its key says: INJONGO's `start_byte` counts characters.
_UNITS: dict[str, Callable[[str], int]] = {
    "characters": len,
    "bytes": lambda character: len(character.encode()),
    "UTF-16 units": lambda character: 1 + (ord(character) > 0xFFFF),
}


class Span(NamedTuple):
    start: int
    end: int
    label: str


def as_span(value: Any) -> Span | None:
    """From `[0, 6, "PER"]`, or an object with a start, an end and a label."""
    if isinstance(value, dict):
        offsets = next(([value[start], value[end]] for start, end in _KEYS if start in value and end in value), [])
        value = offsets + [value[key] for key in _LABEL_KEYS if key in value][:1]
    match value:
        case [start, end, str(label) | [str(label)]] if clean_label(label):
            if (first := _OFFSET.fullmatch(str(start))) and (last := _OFFSET.fullmatch(str(end))):
                return Span(int(first[1]), int(last[1]), clean_label(label))
    return None


def _in_characters(text: str, spans: Sequence[Span], unit: str) -> list[Span]:
    """An offset that is in no character's place becomes -1."""
    places = {offset: index for index, offset in enumerate(accumulate(map(_UNITS[unit], text), initial=0))}
    return [Span(places.get(start, -1), places.get(end, -1), label) for start, end, label in spans]


def _unit(texts: Sequence[str], spans: Sequence[Sequence[Span]]) -> str:
    """Characters, unless another unit puts far more of the spans at the edges of words."""
    misfits = dict.fromkeys(_UNITS, 0)
    for text, own in zip(texts, spans, strict=True):
        if own and not text.isascii():
            edges = {edge for word in word_spans(text) for edge in word}
            for unit in _UNITS:
                misfits[unit] += sum(not {start, end} <= edges for start, end, _ in _in_characters(text, own, unit))
    best = min(misfits, key=misfits.__getitem__)
    return best if 2 * misfits[best] < misfits["characters"] else "characters"


def _without_cell_escape(text: str, span: Span, value: Any) -> Span:
    """`predict` counts a cell's leading apostrophe in its offsets, and the table reader removes it from `text`."""
    quoted = value.get("text") if isinstance(value, dict) and as_cell(text) != text else None
    is_shifted = text[span.start : span.end] != quoted == text[span.start - 1 : span.end - 1]
    return Span(span.start - 1, span.end - 1, span.label) if is_shifted else span


def _parse(place: str, line: int, column: str, value: Any, text: str) -> list[Span]:
    found = list(map(as_span, value)) if isinstance(value, list) else [None] if value else []
    if None in found:
        raise UserError(f'{place}:{line}: {column!r} must hold a list of spans, such as [[0, 6, "PER"]]')
    return [_without_cell_escape(text, span, value[index]) for index, span in enumerate(found) if span]


def tag_spans(place: str, records: Sequence[tuple[int, dict[str, Any]]], text: str, column: str) -> list[Example]:
    """Each text as words with IOB2 tags. The words are those of raw text, so that a model meets the same in use."""
    texts = [str(record[text]) for _, record in records]
    spans = [_parse(place, line, column, record.get(column), str(record[text])) for line, record in records]
    unit = _unit(texts, spans)
    examples, widened, overlapping = [], [], []
    for (line, record), content, own in zip(records, texts, spans, strict=True):
        words = word_spans(content)
        starts, ends, tags = [start for start, _ in words], [end for _, end in words], ["O"] * len(words)
        for start, end, label in sorted(set(_in_characters(content, own, unit)), key=lambda s: (s.start - s.end, s)):
            first, stop = bisect_right(ends, start), bisect_left(starts, end)
            if start < 0 or end <= start or first >= stop:
                raise UserError(
                    f"{place}:{line}: a span of {label!r} covers no word of this text of {len(content)} characters; "
                    "was the text changed after it was labelled?"
                )
            if set(tags[first:stop]) != {"O"}:
                overlapping.append(line)
                continue
            if starts[first] < start or ends[stop - 1] > end:
                widened.append(line)
            tags[first:stop] = [f"B-{label}", *[f"I-{label}"] * (stop - first - 1)]
        if words:
            examples.append(Example(tuple(content[a:b] for a, b in words), tuple(tags), line=line, source=record))

    if unit != "characters":
        say(f"{place}: its spans fit the words only if they count {unit}, and are read so")
    if widened:
        say(f"{place}:{widened[0]}: {len(widened):,} span(s) start or end inside a word; each takes the whole word")
    if overlapping:
        say(f"{place}:{overlapping[0]}: {len(overlapping):,} span(s) overlap a longer one, and are left out")
    return examples


def spans_of(text: str, tags: Sequence[str], like: Any) -> list[Any]:
    """The entities that the tags of the words of `text` mark, in the shape of the span `like`."""
    spans: list[Span] = []
    before = "O"
    for (start, end), tag in zip(word_spans(text), tags, strict=True):
        if tag[:2] in ("I-", "E-", "L-") and before[:2] in ("B-", "I-") and before[2:] == tag[2:]:
            spans[-1] = spans[-1]._replace(end=end)
        elif tag[1:2] == "-":
            spans.append(Span(start, end, tag[2:]))
        before = tag
    keys = next((pair for pair in _KEYS if isinstance(like, dict) and set(pair) <= set(like)), None)
    if keys is None:
        return list(map(list, spans))
    return [dict(zip((*keys, "label"), span, strict=True)) for span in spans]
