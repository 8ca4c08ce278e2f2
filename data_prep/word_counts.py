"""Counts words in any script."""

import functools
from collections.abc import Sequence

import numpy as np
import regex

from afrilm.core.ragged import offsets_of
from afrilm.core.text import SENTENCE_END, UNSPACED_LETTER, WORD_SEPARATOR, list_characters

# Outside ASCII a full stop often has no space after it.
_WORD_GAP = regex.compile(rf"[{WORD_SEPARATOR.pattern}[{SENTENCE_END.pattern}--\p{{ASCII}}]]", regex.V1)
_IDEOGRAPH = regex.compile(rf"[{UNSPACED_LETTER.pattern}--\p{{Line_Break=SA}}]", regex.V1)
# Scripts without separators get an estimate: a word is 5 characters of Thai or Khmer, or 2 of Chinese or Japanese.
_WORD_WEIGHT, _LETTER_WEIGHT, _IDEOGRAPH_WEIGHT = 10, 2, 5
_GAP = 1


@functools.cache
def _build_character_table() -> np.ndarray:
    """For each code point: `_GAP`, its weight if its script has no separators, or 0."""
    table = np.zeros(0x20001, np.uint8)
    for characters, value in (UNSPACED_LETTER, _LETTER_WEIGHT), (_IDEOGRAPH, _IDEOGRAPH_WEIGHT), (_WORD_GAP, _GAP):
        table[list(map(ord, list_characters(characters)))] = value
    return table


def count_words_per_line(lines: Sequence[str]) -> np.ndarray:
    """Return each line's number of separated words, or the estimate for unspaced scripts where that is higher."""
    if not lines:
        return np.zeros(0, np.int32)
    points = np.frombuffer("\n".join([*lines, ""]).encode("utf-32-le"), np.uint32)
    values = _build_character_table().take(points, mode="clip")
    line_starts = offsets_of([len(line) + 1 for line in lines])
    word_ends = np.flatnonzero((values[1:] == _GAP) & (values[:-1] != _GAP))
    counts = np.diff(np.searchsorted(word_ends, line_starts)).astype(np.int32)
    if values.max() <= _GAP:
        return counts
    weights = np.add.reduceat(values * (values > _GAP), line_starts[:-1], dtype=np.int32)
    return np.maximum(counts, weights // _WORD_WEIGHT)
