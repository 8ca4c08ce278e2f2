"""Tells code-switched lines from foreign ones, by the vocabulary of the language's other lines.

CLD2 calls a line English as soon as it has one English phrase, since it knows English far better than Hausa.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import regex

_URL_OR_HANDLE = re.compile(r"(?:https?://|www\.|[@#])\S+")
_WORD = regex.compile(r"[\p{L}\p{M}]{2,}")
# A native word is at least this fraction as frequent in accepted lines as in suspect ones. Foreign words are far less.
_MIN_FREQUENCY_RATIO = 0.4
_COMMON_FREQUENCY = 2e-3  # No quoted foreign word is this frequent in accepted lines.
_MIN_NATIVE_SHARE = 0.1
_MIN_NATIVE_LETTERS = 3  # Languages share two-letter words by chance, as Hausa and English share `an`.


def _list_words(text: str) -> list[str]:
    """Omit capitalised words, since foreign sentences hold the same names."""
    return [word for word in _WORD.findall(_URL_OR_HANDLE.sub(" ", text)) if word == word.lower()]


@dataclass(frozen=True)
class CodeSwitchingDetector:
    accepted_frequencies: dict[str, float]
    suspect_counts: Counter[str]
    suspect_total: int

    @classmethod
    def from_samples(cls, accepted_lines: Iterable[str], suspect_lines: Iterable[str]) -> Self:
        accepted, suspect = (Counter(_list_words("\n".join(lines))) for lines in (accepted_lines, suspect_lines))
        total = accepted.total()
        return cls({word: count / total for word, count in accepted.items() if count > 1}, suspect, suspect.total())

    def is_code_switched(self, line: str) -> bool:
        """Whether enough of a suspect line's words are native. Its own words are left out of the suspect counts."""
        counts = Counter(_list_words(line))
        other_total = max(1, self.suspect_total - counts.total())
        # A word's absence from the suspect lines says little unless it was expected there.
        min_frequency = min(_COMMON_FREQUENCY, 0.5 / other_total)
        native_words = [
            word
            for word, count in counts.items()
            if self.accepted_frequencies.get(word, 0)
            > max(min_frequency, _MIN_FREQUENCY_RATIO * (self.suspect_counts[word] - count) / other_total)
        ]
        has_enough_letters = sum(map(len, native_words)) >= _MIN_NATIVE_LETTERS
        return has_enough_letters and sum(counts[word] for word in native_words) > _MIN_NATIVE_SHARE * counts.total()
