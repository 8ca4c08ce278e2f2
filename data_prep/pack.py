"""Encodes cleaned lines, and cuts or joins them into sequences."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afrilm.core.ragged import Ragged
from afrilm.core.text import SENTENCE_END, list_characters
from afrilm.core.tokenization import TextEncoder, word_starts

_CHECKED_LINES = 50
_MOST_KNOWN_WORDS = 2**21  # At about 100 bytes of memory for each.
_NO_WORDS = pa.array([], pa.large_string()), Ragged(np.zeros(0, np.int32), np.zeros(1, np.int64))


class Packer:
    """Several threads may use one."""

    def __init__(self, tokenizer: Any, limit: int) -> None:
        self._encoder, self._limit = TextEncoder(tokenizer), limit
        self._starts_word = word_starts(tokenizer)
        tokens = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
        sentence_ends = (*list_characters(SENTENCE_END), "፡፡")  # Two word spaces are typed for the Ge'ez full stop.
        self._ends_sentence = np.array([(token or "").endswith(sentence_ends) for token in tokens])
        self._known = _NO_WORDS

    def _encode_words(self, words: pa.Array) -> Ragged:
        """The tokenizer is most of the cost, so it sees only the words that it has not seen lately."""
        known_words, known_ids = self._known
        places = pc.index_in(words, known_words).fill_null(-1).to_numpy().astype(np.int64)
        is_new = places < 0
        new = pc.dictionary_encode(words.filter(is_new))
        places[is_new] = len(known_ids) + new.indices.to_numpy()
        new_ids = self._encoder.encode(new.dictionary.to_pylist())
        ids = Ragged.join([known_ids, Ragged(new_ids.values.astype(np.int32), new_ids.offsets)])
        is_full = len(ids) > _MOST_KNOWN_WORDS
        self._known = _NO_WORDS if is_full else (pa.concat_arrays([known_words, new.dictionary]), ids)
        return ids.take(places)

    def encode(self, lines: pa.Array) -> Ragged:
        """Word by word, unless a check finds that this tokenizer has pieces that span words."""
        words = pc.split_pattern(pc.replace_substring(lines, " ", "\0 "), "\0")  # Each keeps the space before it.
        by_word = self._encode_words(words.flatten())
        ids = Ragged(by_word.values, by_word.offsets[words.offsets.to_numpy()])
        check = np.arange(0, len(lines), len(lines) // _CHECKED_LINES + 1)
        if np.array_equal(ids.take(check).values, self._encoder.encode(lines.take(check).to_pylist()).values):
            return ids
        return self._encoder.encode(lines.to_pylist())

    def _cut(self, ids: np.ndarray) -> int:
        """Where to end a sequence that `ids` overfills by one: after a sentence, failing that after a word."""
        between_words, after_sentence = self._starts_word[ids[1:]], self._ends_sentence[ids[:-1]]
        for places in between_words & after_sentence, between_words, after_sentence:
            if len(found := np.flatnonzero(places)):
                return int(found[-1]) + 1
        return self._limit

    def sequences(self, lines: Ragged, documents: np.ndarray | None) -> Ragged:
        """Splits lines that are too long. Given each line's document, also joins neighbours as far as they fit."""
        cuts = []
        for line in np.flatnonzero(lines.lengths > self._limit):
            start, end = lines.offsets[line : line + 2]
            while end - start > self._limit:
                start += self._cut(lines.values[start : start + self._limit + 1])
                cuts.append(start)
        offsets = np.sort(np.concatenate([lines.offsets, np.array(cuts, np.int64)]))
        offsets = offsets[np.diff(offsets, prepend=-1) > 0]  # A line may have no tokens.
        if documents is None:
            return Ragged(lines.values, offsets)

        breaks = set(lines.offsets[1:-1][np.diff(documents) != 0].tolist())
        joined, places = [0], offsets.tolist()
        for here, following in zip(places[1:], [*places[2:], np.inf], strict=False):
            if here in breaks or following - joined[-1] > self._limit:
                joined.append(here)
        return Ragged(lines.values, np.array(joined))
