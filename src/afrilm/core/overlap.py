"""Finds benchmark sentences in other text, by n-gram overlap."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np

from afrilm.core.console import Meter
from afrilm.core.markup import list_readings
from afrilm.core.ngram_hashes import WordHashes
from afrilm.core.shards import PreparedData

NGRAM = 8  # A longer sentence is looked for as each of its runs of this many words.
SHORTEST = 4  # A shorter one is looked for whole. Under this many words it must also be a whole sentence of the corpus.
_UNSPACED_NGRAM, _UNSPACED_SHORTEST = 20, 10  # The same, in letters, for scripts without word separators.
_SLACK = 2  # Another tokenisation may make this many more or fewer words of the same letters.
_SIEVE_BITS = 24
_SEEN_SHARE = 0.7  # Of a text's n-grams, for it to count as present.
_SEQUENCES_AT_ONCE = 4096


def _sieve_slot(hashes: np.ndarray) -> np.ndarray:
    return (hashes * np.uint64(0xD6E8FEB86659FD93) >> np.uint64(64 - _SIEVE_BITS)).view(np.int64)


def _hash_texts(texts: Sequence[str]) -> WordHashes:
    return WordHashes.of([" ".join(text.split()) for text in texts]).folded()


def _list_other_readings(texts: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """Return the readings of `texts` other than the literal ones, and the index of the text that each came from."""
    pairs = [(reading, index) for index, text in enumerate(texts) for reading in list_readings(text)[1:]]
    return [reading for reading, _ in pairs], np.array([index for _, index in pairs], int)


def _find_unspaced_lines(words: WordHashes) -> np.ndarray:
    """True for each line that is mostly in a script without word separators."""
    unspaced_counts = np.diff(np.append(0, np.cumsum(words.is_unspaced))[words.line_starts])
    return 2 * unspaced_counts > np.diff(words.line_starts)


def _ngrams(words: WordHashes) -> tuple[np.ndarray, np.ndarray]:
    """The hash of each n-gram that lies within one line, and that line."""
    first = np.arange(len(words))
    lines = words.line_of(first)
    end = first + np.where(_find_unspaced_lines(words), _UNSPACED_NGRAM, NGRAM)[lines]
    inside = end <= words.line_starts[lines + 1]
    return words.hashes(first[inside], end[inside]), lines[inside]


@dataclass(frozen=True)
class BenchmarkIndex:
    anywhere: np.ndarray  # Sorted hashes.
    sieve: np.ndarray  # Rules out nearly all other hashes with one look-up.
    whole: np.ndarray
    max_run_size: int  # In words.

    @classmethod
    def of(cls, texts: Sequence[str]) -> BenchmarkIndex:
        words = _hash_texts([*texts, *_list_other_readings(texts)[0]])
        counts, lines, is_unspaced = np.diff(words.line_starts), words.line_hashes(), _find_unspaced_lines(words)
        is_short = counts < np.where(is_unspaced, _UNSPACED_SHORTEST, SHORTEST)
        anywhere = np.union1d(_ngrams(words)[0], lines[~is_short])
        sieve = np.zeros(2**_SIEVE_BITS, bool)
        sieve[_sieve_slot(anywhere)] = True
        max_run_size = (_UNSPACED_NGRAM if is_unspaced.any() else NGRAM) + _SLACK
        return cls(anywhere, sieve, np.unique(lines[(counts > 0) & is_short]), max_run_size)

    def matches(self, words: WordHashes) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The runs of `words`, which are folded, that are in a benchmark: arrays of their first words and ends."""
        first, end = words.line_starts[:-1], words.line_starts[1:]
        found = np.isin(words.hashes(first, end), self.whole)
        yield first[found], end[found]
        first, end = words.sentence_starts[:-1], words.sentence_starts[1:]
        # An abbreviation's full stop leaves one-word "sentences" everywhere, so one word alone proves nothing.
        found = np.isin(words.hashes(first, end), self.whole) & (end - first > 1)
        yield first[found], end[found]
        for size in range(SHORTEST - _SLACK, self.max_run_size + 1):
            hashes = words.runs(size)
            maybe = np.flatnonzero(self.sieve[_sieve_slot(hashes)])
            nearest = self.anywhere.take(np.searchsorted(self.anywhere, hashes[maybe]), mode="clip")
            first = maybe[nearest == hashes[maybe]]
            yield first, first + size

    def overlapping_lines(self, words: WordHashes) -> np.ndarray:
        """True for each line that holds any word of a match, in any of its readings."""
        found = self._find_matching_lines(words.folded())
        readings, line_indices = _list_other_readings(words.lines)
        found[line_indices[self._find_matching_lines(_hash_texts(readings))]] = True
        return found

    def _find_matching_lines(self, words: WordHashes) -> np.ndarray:
        found = np.zeros(len(words.line_starts) - 1, bool)
        for first, end in self.matches(words):
            for offset in range((end - first).max(initial=0)):
                found[words.line_of(np.minimum(first + offset, end - 1))] = True
        return found


def _training_text(data: PreparedData) -> Iterator[list[str]]:
    tokenizer = data.decoder()
    shards = data.shards("train").values()
    total, done = sum(map(len, shards)), 0
    with Meter("Looking for test sentences in the training text") as meter:
        for shard in shards:
            for rows in batched(range(len(shard)), _SEQUENCES_AT_ONCE, strict=False):
                # One sequence more, for a sentence that runs over the end of this batch.
                ids = [shard[row].tolist() for row in range(rows[0], min(rows[-1] + 2, len(shard)))]
                yield tokenizer.decode_batch(ids)
                done += len(rows)
                meter.update(done / total)


def count_in_shards(data: PreparedData, test_sets: Sequence[Sequence[str]]) -> list[int]:
    """How many texts of each set are in the training shards, whole or with most of their n-grams. It takes one pass."""
    texts = [text for test_set in test_sets for text in test_set]
    index, seen = BenchmarkIndex.of(texts), np.zeros(0, np.uint64)
    for lines in _training_text(data):
        words = _hash_texts([*lines, *_list_other_readings(lines)[0]])
        seen = np.unique(np.concatenate([seen, *(words.hashes(*match) for match in index.matches(words))]))

    readings, text_indices = _list_other_readings(texts)
    words = _hash_texts([*texts, *readings])
    hashes, owners = _ngrams(words)
    hits = np.bincount(owners[np.isin(hashes, seen)], minlength=len(words.lines))
    mostly = (hits > 0) & (hits >= _SEEN_SHARE * np.bincount(owners, minlength=len(words.lines)))
    present, reading_is_present = np.split(mostly | np.isin(words.line_hashes(), seen), [len(texts)])
    present[text_indices[reading_is_present]] = True
    ends = np.cumsum([len(test_set) for test_set in test_sets], dtype=int)
    return [int(part.sum()) for part in np.split(present, ends)[:-1]]
