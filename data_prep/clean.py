"""Normalises a block of text, and judges each of its lines."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from afrilm.core.ngram_hashes import WordHashes
from afrilm.core.overlap import BenchmarkIndex
from afrilm.core.ragged import Ragged
from afrilm.core.text import unescape_html
from afrilm.core.text_repair import repair_encoding
from afrilm.data_prep import language_id, lookalikes
from afrilm.data_prep.word_counts import count_words_per_line

# The tokenizer applies these same two patterns. The joiners U+200C and U+200D are spelling in some scripts, and stay.
INVISIBLE = "[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]"
SPACE_LIKE = "[\x00-\x09\x0b-\x1f\x7f-\x9f\u2581]"
# Those characters, and all other white space but the space and the line feed.
_OTHER_SPACE = re.compile(SPACE_LIKE[:-1] + "".join(filter(str.isspace, map(chr, range(0xA0, 0x3001)))) + "]")


class DropReason(IntEnum):
    """What became of a line. Every name but the first is a reason for dropping it."""

    kept = 0
    empty = 1
    punctuation_only = 2
    too_short = 3
    benchmark = 4
    duplicate = 5
    wrong_language = 6
    in_eval = 7


@dataclass(frozen=True)
class CleanedLines:
    """The arrays have an entry for each line that was read."""

    text: pa.Array
    reasons: np.ndarray
    exact_hashes: np.ndarray
    loose_hashes: np.ndarray  # Of its letters and digits.
    sentence_hashes: Ragged  # The same, of the line and of each sentence in it.
    guesses: np.ndarray  # See `language_id.guess`.
    scripts: np.ndarray  # See `language_id.scripts_of`.
    word_counts: np.ndarray
    lookalikes: Counter[str]
    repaired_count: int  # Lines that were double-encoded.


def normalise(block: str) -> list[str]:
    block = _OTHER_SPACE.sub(" ", re.sub(INVISIBLE, "", block))
    lines = (unicodedata.normalize("NFC", line) for line in block.split("\n")[:-1])
    return [" ".join(line.split()) if "  " in line else line.strip() for line in lines]


def count_words(lines: pa.Array) -> int:
    """As the length filter counts them."""
    return int(count_words_per_line(lines.to_pylist()).sum())


def _decode_lines(block: str) -> tuple[list[str], np.ndarray, int]:
    """Return the normalised lines of `block`, their word counts, and how many were double-encoded."""
    raw_lines = unescape_html(block).split("\n")[:-1]
    repaired_lines = list(map(repair_encoding, raw_lines))
    repaired = "\n".join([*repaired_lines, ""])
    lines = normalise(repaired)
    # Normalisation removes U+200B, which separates words in Khmer, Thai and Burmese.
    separated_lines = normalise(repaired.replace("\u200b", " ")) if "\u200b" in repaired else lines
    return lines, count_words_per_line(separated_lines), sum(map(str.__ne__, raw_lines, repaired_lines, strict=True))


def clean_block(before: str, block: str, after: str, min_words: int, benchmarks: BenchmarkIndex | None) -> CleanedLines:
    """`before` and `after` are the lines around the block: a benchmark's sentence may be broken across them."""
    (above, _, _), (lines, word_counts, repaired_count), (below, _, _) = map(_decode_lines, (before, block, after))
    own = slice(len(above), len(above) + len(lines))
    words = WordHashes.of([*above, *lines, *below])
    text = pa.array(lines, pa.large_string())

    # The first reason that fits counts, so it is written last.
    reasons = np.full(len(lines), DropReason.kept, np.uint8)
    if benchmarks:
        reasons[benchmarks.overlapping_lines(words)[own]] = DropReason.benchmark
    reasons[word_counts < min_words] = DropReason.too_short
    reasons[np.diff(words.line_starts)[own] == 0] = DropReason.punctuation_only
    reasons[pc.binary_length(text).to_numpy() == 0] = DropReason.empty

    guesses = [0 if reason else language_id.guess(line) for line, reason in zip(lines, reasons.tolist(), strict=True)]
    return CleanedLines(
        text=text,
        reasons=reasons,
        exact_hashes=np.array([xxhash.xxh3_64_intdigest(line.encode()) for line in lines], np.uint64),
        loose_hashes=words.line_hashes()[own],
        sentence_hashes=words.sentence_hashes(min_words).take(np.arange(own.start, own.stop)),
        guesses=np.array(guesses, np.uint8),
        scripts=language_id.scripts_of(lines),
        word_counts=word_counts,
        lookalikes=lookalikes.count("\n".join(lines)),
        repaired_count=repaired_count,
    )
