"""Synthetic names for a tagger's training data, so that every token of an unseen word gets the right tag."""

import numpy as np

from afrilm.core.ragged import Ragged, offsets_of

_MAX_NEW_TOKENS = 3
_MIN_NAME_COUNT = 30  # Distinct names of several tokens. Fewer would make only more of the same.


class NameSynthesizer:
    """Gives some words random tokens.

    A small model memorises the training names' tokens, and gives those of a new name tags that disagree. Synthetic
    names make it rely on a word's first token and its context.
    """

    def __init__(self, words: Ragged, is_name: np.ndarray, rate: float) -> None:
        """`words` are the training split's. `rate` is the probability that a word of a name is changed."""
        indices = np.flatnonzero(words.lengths > 1).tolist() if rate else []
        is_name_by_word = {tuple(words[index].tolist()): is_name[index] for index in indices}
        self._first_tokens = np.array([word[0] for word, flag in is_name_by_word.items() if flag], int)
        self._later_tokens = np.array([token for word in is_name_by_word for token in word[1:]], int)
        self._rate = rate if len(self._first_tokens) >= _MIN_NAME_COUNT else 0

    def replace_words(
        self, words: Ragged, is_name: np.ndarray, is_eligible: np.ndarray, generator: np.random.Generator
    ) -> Ragged:
        """Return `words` with some of those that are `is_eligible` changed."""
        if not self._rate:
            return words
        lengths = words.lengths
        # Other long words are changed too, or random tokens would always mean a name.
        rates = np.where(is_name, self._rate, np.where(lengths > 1, self._rate / 3, 0)) * (is_eligible & (lengths > 0))
        changed = np.flatnonzero(generator.random(len(words)) < rates)
        later_counts = np.maximum(lengths[changed] - 1, generator.integers(1, _MAX_NEW_TOKENS + 1, len(changed)))
        offsets = offsets_of(1 + later_counts)
        tokens = generator.choice(self._later_tokens, offsets[-1])
        has_new_first = is_name[changed] & (generator.random(len(changed)) < 0.5)
        new_firsts = generator.choice(self._first_tokens, len(changed))
        tokens[offsets[:-1]] = np.where(has_new_first, new_firsts, words.values[words.offsets[changed]])
        rows = np.arange(len(words))
        rows[changed] = len(words) + np.arange(len(changed))
        return Ragged.join([words, Ragged(tokens, offsets)]).take(rows)
