"""Finds lines that are not in their file's language: by the CLD2 identifier, and by script.

CLD2 confuses neighbours (it calls most Kirundi Kinyarwanda) and lacks many languages, so it is never asked whether a
line is in the right language: only whether it is in one of the world languages that creep into web text.
"""

import functools
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pycld2

from afrilm.core.languages import language_code
from afrilm.core.ragged import offsets_of

WORLD_LANGUAGES = ("en", "fr", "pt", "es", "de", "it", "ar")
_ENGLISH_CREOLES = ("pcm", "kri", "wes", "gpe")  # CLD2 takes nearly all of Nigerian Pidgin for English.
# Where benchmarks/wrong_language.py finds under 0.5% of the benchmarks' training sentences suspect.
_MEASURED = ("am", "ha", "ig", "lg", "luo", "pcm", "sw", "wo", "xh", "yo")
_SURE = 90  # Percent of a line.
_OWN_LANGUAGE, _OWN_SCRIPT = 0.5, 0.1  # A language or script that has this share of the lines belongs there.
# Where the name says what the language is, half of it may be the other side of a parallel corpus.
_OWN_LANGUAGE_IF_MEASURED = 0.75


def is_measured(language: str) -> bool:
    return language_code(language) in _MEASURED


def is_english_creole(language: str) -> bool:
    return language_code(language) in _ENGLISH_CREOLES


def world_language(text: str) -> str | None:
    """The code of the one that CLD2 is sure that `text` is in."""
    try:
        reliable, _, ((_, code, percent, _), *_) = pycld2.detect(text, isPlainText=True)
    except pycld2.error:  # It refuses Unicode's non-characters.
        return None
    return code if reliable and percent >= _SURE and code in WORLD_LANGUAGES else None


def guess(line: str) -> int:
    """1 + an index into WORLD_LANGUAGES, or 0. It must hold without names and titles, which any language borrows."""
    code = world_language(line)
    if code and code == world_language(" ".join(word for word in line.split() if word == word.lower())):
        return 1 + WORLD_LANGUAGES.index(code)
    return 0


@functools.cache
def _scripts() -> np.ndarray:
    """A number for the script of each letter, by the first word of its name, and 0 for other characters."""
    characters = map(chr, range(0x10000))
    names = [unicodedata.name(each, "").partition(" ")[0] if each.isalpha() else "" for each in characters]
    return np.unique(names, return_inverse=True)[1].astype(np.uint8)


def scripts_of(lines: Sequence[str]) -> np.ndarray:
    """For each line, the script that nearly all of its letters are in, or 0."""
    points = np.frombuffer("\n".join([*lines, ""]).encode("utf-32-le"), np.uint32)
    scripts, starts = _scripts().take(points, mode="clip"), offsets_of([len(line) + 1 for line in lines])[:-1]
    found = np.zeros(len(lines), np.uint8)
    highest = np.maximum.reduceat(scripts, starts)
    is_uniform = highest - 1 == np.minimum.reduceat(scripts - 1, starts)  # Subtraction wraps non-letters round to 255.
    found[is_uniform] = highest[is_uniform]
    for line in np.flatnonzero(~is_uniform).tolist():
        counts = np.bincount(scripts[starts[line] : starts[line] + len(lines[line])])[1:]
        if 100 * counts.max() > _SURE * counts.sum():
            found[line] = counts.argmax() + 1
    return found


@dataclass(frozen=True)
class OtherLanguages:
    """A flag for each guess and each script: whether it is out of place in some language."""

    guesses: np.ndarray
    scripts: np.ndarray

    @classmethod
    def among(cls, language: str, guess_counts: np.ndarray, script_counts: np.ndarray) -> OtherLanguages:
        """From how many of all the lines of `language` have each guess and each script."""
        own_share = _OWN_LANGUAGE_IF_MEASURED if is_measured(language) else _OWN_LANGUAGE
        guesses = guess_counts < own_share * guess_counts.sum()
        scripts = script_counts < _OWN_SCRIPT * script_counts.sum()
        guesses[0] = scripts[0] = False
        own = "en" if is_english_creole(language) else language_code(language)
        if own in WORLD_LANGUAGES:
            guesses[1 + WORLD_LANGUAGES.index(own)] = False
        return cls(guesses, scripts)

    def lines(self, guesses: np.ndarray, scripts: np.ndarray) -> np.ndarray:
        return self.guesses[guesses] | self.scripts[scripts]


def suspects(language: str, guesses: np.ndarray, scripts: np.ndarray) -> np.ndarray:
    """Which of all the lines of `language` seem to be in another."""
    counts = np.bincount(guesses, minlength=256), np.bincount(scripts, minlength=256)
    return OtherLanguages.among(language, *counts).lines(guesses, scripts)
