"""Notices a language that is spelt in two ways that look alike. A tokenizer takes them for different words."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping

_DOT_BELOW, _LINE_BELOW = "\u0323", "\u0329"
_DOTTED = "ẹọṣẸỌṢ"  # In composed text, Yoruba's dot below is part of its letter.
# A letter of African alphabets, and the Greek, Cyrillic or other Latin letter that is typed in its place.
_TYPED_FOR = {"ε": "ɛ", "є": "ɛ", "γ": "ɣ", "ͻ": "ɔ", "η": "ŋ", "υ": "ʋ", "ι": "ɩ", "ǝ": "ə", "ә": "ə", "ð": "ɖ"}
_PERSIAN_FOR_ARABIC = {"ک": "ك", "ی": "ي"}  # Identical at the start and in the middle of a word.
_LEAST_SHARE = 0.01  # Of a pair's uses, for the rarer one to be worth a message.


def count(text: str) -> Counter[str]:
    """Uses of each letter and mark of the pairs. A Greek or Cyrillic one counts only after a Latin letter."""
    found = Counter({_DOT_BELOW: sum(map(text.count, _DOTTED)), _LINE_BELOW: text.count(_LINE_BELOW)})
    for typed, meant in _TYPED_FOR.items():
        found[meant] = text.count(meant)
        found[typed] = len(re.findall(f"{typed}(?<=[A-Za-z].)", text)) if typed in text else 0
    found.update({letter: text.count(letter) for pair in _PERSIAN_FOR_ARABIC.items() for letter in pair})
    return +found


def _described(character: str, uses: int) -> str:
    return f"U+{ord(character):04X} {unicodedata.name(character).lower()} ({uses:,} times)"


def mixed_spellings(counts: Mapping[str, int]) -> list[str]:
    """A phrase for each pair of which the text uses both."""
    found = []
    for typed, meant in {_LINE_BELOW: _DOT_BELOW, **_TYPED_FOR, **_PERSIAN_FOR_ARABIC}.items():
        uses = counts.get(meant, 0), counts.get(typed, 0)
        if min(uses) > _LEAST_SHARE * sum(uses):
            found.append(f"{_described(meant, uses[0])} and {_described(typed, uses[1])}")
    return found
