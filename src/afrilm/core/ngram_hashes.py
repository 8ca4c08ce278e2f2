"""Hashes of runs of words that ignore case, diacritics, punctuation, spacing and HTML escapes.

A run's hash is a polynomial in its letters and digits alone, so `n'ime`, `N ' ime` and `nime` agree. With prefix sums
over a whole block, any run costs one subtraction and one product.
"""

import functools
import html
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from anyascii import anyascii

from afrilm.core.ragged import Ragged
from afrilm.core.text import SENTENCE_END, UNSPACED_LETTER, list_characters

_BASE = 0x9E3779B97F4A7C15
_GAP, _MARK, _STOP, _LINE_END, _LETTER, _UNSPACED_LETTER = range(6)
_ESCAPE = re.compile(r"& ?(?:amp ?; ?)*(#? ?\w{2,8}) ?;")  # Also escaped twice, or cut apart by a tokeniser.
# Greek and Cyrillic letters that are typed for Latin ones, and Latin ones that are typed for each other. Each is
# followed by the plain letter that it stands for, or that the African letter which it stands for folds to.
_LOOK_ALIKES = (
    "αa βb γg δd εe ζz ηn ιi κk μm νv οo ρp σe ͻo τt υv χx ϲc ϳj ɣg ʋv ʊv ɩi ŋn əe ǝe ɑa "
    "аa бb вb гg еe єe ԑe зz ӡz ʒz әe іi јj кk ҡk мm нh оo рp сc тt уy ѕs хx һh ԁd ԛq ԝw ъb ьb"
)
_GREEK_CAPITALS = "ΗH", "ΝN", "ΥY"  # These look like other letters than their small forms do.
# Ge'ez has several letters for one sound, and writers and normalisers swap them. Each stands for its row of seven.
_HOMOPHONES = "ሐሀ", "ኀሀ", "ሠሰ", "ዐአ", "ፀጸ"
# Arabic, Persian, Urdu and Maghrebi keyboards give different code points for one letter. Each group folds to its first.
_ARABIC_VARIANTS = "كکڪ", "يیىېۍےۑ", "هہھەةۃ", "اٱ", "فڢ", "قڧ", "نں", "گګݣ"


@functools.cache
def _kinds() -> np.ndarray:
    """The kind of each code point. The last entry stands for all higher ones, which are ideographs."""
    categories = (unicodedata.category(chr(point)) for point in range(0x20001))
    by_category = {"L": _LETTER, "N": _LETTER, "M": _MARK}
    kinds = np.array([_MARK if each == "Cf" else by_category.get(each[0], _GAP) for each in categories], np.uint8)
    kinds[list(map(ord, "ʹʻʼʽʾʿꞌ"))] = _GAP  # Letters to Unicode, but typed in place of an apostrophe.
    kinds[ord("ـ")] = _MARK  # The Arabic tatweel only stretches a word.
    unspaced = np.array([*map(ord, list_characters(UNSPACED_LETTER)), 0x20000])
    kinds[unspaced[kinds[unspaced] == _LETTER]] = _UNSPACED_LETTER
    kinds[list(map(ord, list_characters(SENTENCE_END)))] = _STOP
    kinds[ord("\n")] = _LINE_END
    return kinds


@functools.cache
def _plain_letters() -> np.ndarray:
    """For each code point, the letter that it is taken for when benchmarks are matched: `ƙ` is `k`, and `ε` is `e`."""
    table = np.arange(0x110000, dtype=np.uint32)
    for point in range(0xC0, 0x2B0):
        if plain := anyascii(chr(point))[:1].lower():
            table[point] = ord(plain)
    for letter, plain in map(tuple, _LOOK_ALIKES.split()):
        table[ord(letter)] = ord(plain)
    for row, plain in map(tuple, _HOMOPHONES):
        table[ord(row) : ord(row) + 7] = np.arange(ord(plain), ord(plain) + 7)
    for variants in _ARABIC_VARIANTS:
        table[list(map(ord, variants))] = ord(variants[0])
    for digit in filter(str.isdecimal, map(chr, range(0x10000))):
        table[ord(digit)] = ord(str(int(digit)))
    return table


def _unescape(match: re.Match[str]) -> str:
    escape = f"&{match[1].replace(' ', '')};"
    character = html.unescape(escape)
    return match[0] if len(character) > 1 else unicodedata.normalize("NFKD", character).replace("\n", " ")


def _prefix_sums(letters: np.ndarray) -> np.ndarray:
    sums = np.zeros(len(letters) + 1, np.uint64)
    terms = letters * _powers(_BASE, _bits(letters))[: len(letters)]
    np.cumsum(terms, out=sums[1:])
    return sums


def _bits(letters: np.ndarray) -> int:
    return max(20, len(letters).bit_length())


@functools.lru_cache(4)
def _powers(base: int, bits: int) -> np.ndarray:
    return np.cumprod(np.full(2**bits, base, np.uint64))


@dataclass(frozen=True)
class WordHashes:
    """The words of some lines. Boundary `i` lies just before word `i`.

    In a script without separators each letter counts as a word, since no two sources segment such text alike.
    """

    lines: Sequence[str]
    is_unspaced: np.ndarray  # For each word, whether it is such a letter.
    letters: np.ndarray  # Code points, with nothing between the words.
    boundaries: np.ndarray  # Places in `letters`.
    sums: np.ndarray  # The prefix sum at each boundary.
    shifts: np.ndarray  # What undoes the powers that letters before each boundary have used.
    line_starts: np.ndarray  # Boundaries, with the last one at the end.
    sentence_starts: np.ndarray

    @classmethod
    def of(cls, lines: Sequence[str]) -> WordHashes:
        text = "".join(f"{unicodedata.normalize('NFKD', line)}\n" for line in lines)
        for greek, latin in map(tuple, _GREEK_CAPITALS):
            text = text.replace(greek, latin)
        text = _ESCAPE.sub(_unescape, text).casefold().replace("፡፡", "።")
        points = np.frombuffer(text.encode("utf-32-le"), np.uint32)
        kinds = _kinds().take(points, mode="clip")
        points, kinds = points[unmarked := kinds != _MARK], kinds[unmarked]
        is_letter = kinds >= _LETTER
        continues_word = np.append(False, (kinds[1:] == _LETTER) & (kinds[:-1] == _LETTER))[: len(kinds)]
        starts, letters = np.flatnonzero(is_letter & ~continues_word), points[is_letter]
        boundaries = np.append(np.flatnonzero(~continues_word[is_letter]), len(letters))

        sums = _prefix_sums(letters)[boundaries]
        shifts = _powers(pow(_BASE, -1, 2**64), _bits(letters))[boundaries]
        line_starts = np.concatenate([[0], np.searchsorted(starts, np.flatnonzero(kinds == _LINE_END))])
        stops = np.searchsorted(starts, np.flatnonzero(kinds == _STOP))
        is_unspaced = kinds[starts] == _UNSPACED_LETTER
        return cls(lines, is_unspaced, letters, boundaries, sums, shifts, line_starts, np.union1d(line_starts, stops))

    def folded(self) -> WordHashes:
        """The same words, with hashes that also ignore hooks on letters, and look-alike letters."""
        return replace(self, sums=_prefix_sums(_plain_letters().take(self.letters))[self.boundaries])

    def __len__(self) -> int:
        return len(self.sums) - 1

    def hashes(self, first: np.ndarray | slice, end: np.ndarray | slice) -> np.ndarray:
        """Of the runs of words between the boundaries `first` and `end`."""
        return (self.sums[end] - self.sums[first]) * self.shifts[first]

    def runs(self, size: int) -> np.ndarray:
        """Of every run of `size` words, across line ends too."""
        return self.hashes(slice(0, -size), slice(size, None))

    def line_of(self, words: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.line_starts, words, "right") - 1

    def line_hashes(self) -> np.ndarray:
        return self.hashes(self.line_starts[:-1], self.line_starts[1:])

    def sentence_hashes(self, min_words: int) -> Ragged:
        """For each line: of the whole line, and of each sentence in it that has `min_words`."""
        first, end = self.sentence_starts[:-1], self.sentence_starts[1:]
        line = self.line_of(first)
        inner = (end - first >= min_words) & (end - first < np.diff(self.line_starts)[line])
        owners = np.concatenate([np.arange(len(self.line_starts) - 1), line[inner]])
        hashes = np.concatenate([self.line_hashes(), self.hashes(first[inner], end[inner])])
        order = np.argsort(owners, kind="stable")
        return Ragged(hashes[order], np.searchsorted(owners[order], np.arange(len(self.line_starts))))
