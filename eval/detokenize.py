"""Where a writer would have left no space between the words of a tokenised sentence."""

import unicodedata
from collections.abc import Sequence

_OPENING = "¿¡$£€₦#@"
_QUOTES = '"', "''"  # The same mark opens and closes.
_HYPHENS = "-/'’–"


def unspaced_runs(words: Sequence[str], join_hyphens: bool) -> list[list[str]]:
    """`He said ( no ) .` is `He`, `said` and `(no).` Hyphens, slashes and apostrophes are written both ways."""
    runs: list[list[str]] = []
    joins_next = in_quotes = False
    for word in words:
        categories = {unicodedata.category(character) for character in word}
        if word in _QUOTES:
            in_quotes = not in_quotes
            opens, closes = in_quotes, not in_quotes
        elif len(word) == 1 and word in _HYPHENS:
            opens = closes = join_hyphens
        else:
            opens = bool(word) and (word in _OPENING or categories <= {"Ps", "Pi"})
            closes = bool(word) and not opens and word != "&" and categories <= {"Po", "Pe", "Pf"}
        if runs and (joins_next or closes):
            runs[-1].append(word)
        else:
            runs.append([word])
        joins_next = opens
    return runs
