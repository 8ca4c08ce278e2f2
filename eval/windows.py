"""Tokenized sentences as model inputs, in array operations. A long sentence becomes overlapping windows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from afrilm.core.ragged import Ragged, offsets_of

# Where outputs are read: at each window's start, at each word's first token, or at every token.
type Anchoring = Literal["window", "word", "piece"]


@dataclass(frozen=True)
class Sentences:
    words: Ragged  # The token ids of each word of each sentence.
    word_offsets: np.ndarray  # The index of each sentence's first word, then the word count.

    @classmethod
    def from_list(cls, sentences: Sequence[Ragged]) -> Self:
        return cls(Ragged.join([Ragged.of([]), *sentences]), offsets_of([len(words) for words in sentences]))

    def locate_words(self, indices: np.ndarray) -> Ragged:
        """Return the word indices of the sentences at `indices`."""
        return Ragged(self.words.offsets, self.word_offsets).locate(indices)


@dataclass(frozen=True)
class Windows:
    tokens: Ragged  # A row for each window, without special tokens.
    window_offsets: np.ndarray  # The index of each sentence's first window, then the window count.
    anchors: Ragged  # A row for each sentence: indices into all windows' tokens, with two special tokens for each.
    anchor_counts: np.ndarray  # For each word, or for each sentence if windows are the anchors.

    @property
    def token_offsets(self) -> np.ndarray:
        """The index of each sentence's first token, then the token count, special tokens included."""
        return self.tokens.offsets[self.window_offsets] + 2 * self.window_offsets


def build_windows(sentences: Sentences, anchoring: Anchoring, max_length: int) -> Windows:
    """Nothing is cut off. Consecutive windows overlap by a quarter or more, and a sentence's last one ends with it."""
    words, limit = sentences.words, max_length - 2
    stride, bounds = max(1, limit * 3 // 4), words.offsets[sentences.word_offsets]
    overhangs = (bounds[1:] - bounds[:-1] - limit).clip(min=0)
    window_counts = 1 - overhangs // -stride
    window_offsets = offsets_of(window_counts)
    owners = np.repeat(np.arange(len(overhangs)), window_counts)
    starts = bounds[owners] + np.minimum((np.arange(len(owners)) - window_offsets[owners]) * stride, overhangs[owners])
    ends = np.minimum(starts + limit, bounds[owners + 1])
    offsets = offsets_of(ends - starts)
    shifts = offsets[:-1] - starts  # From a token's index in `words` to its index in this window.
    tokens = Ragged(words.values[np.arange(offsets[-1]) - np.repeat(shifts, ends - starts)], offsets)
    if anchoring == "window":
        anchors = Ragged(offsets[:-1] + 2 * np.arange(len(starts)), window_offsets)
        return Windows(tokens, window_offsets, anchors, window_counts)
    if anchoring == "word":
        indices, anchor_offsets, counts = words.offsets[:-1], sentences.word_offsets, np.ones(len(words), int)
    else:
        indices, anchor_offsets, counts = np.arange(len(words.values)), bounds, words.lengths
    # Each token is read from the window whose middle is nearest, where it has the most context.
    nearest = np.searchsorted((ends[:-1] + starts[1:] - 1) / 2, indices)
    return Windows(tokens, window_offsets, Ragged(indices + shifts[nearest] + 2 * nearest + 1, anchor_offsets), counts)
