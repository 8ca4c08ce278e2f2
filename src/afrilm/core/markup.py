"""The readings of a text that may hold markup or inline labels, for benchmark matching.

Matching uses every reading, so nothing has to decide whether `a/b` is a tagged word or a pair of words.
"""

import re

from afrilm.core.text import unescape_html
from afrilm.core.text_repair import repair_encoding, unescape_backslashes

# Characters that every pattern below needs. It spares plain text their cost.
_MARKUP_HINT = re.compile(r"[<\[{\\/_|]|:\S")
_INLINE_MARKUP = re.compile(
    r"</?[A-Za-z][^<>]*>"  # HTML, XML, and OpenNLP's <START:person>.
    r"|\\([fx]) .{0,1000}?\\\1\*|\|[^|\\]*(?=\\\+?\w+\*)"  # USFM's notes and attributes.
    r"|\\\+?[a-z]+\d?\*?(?: \d+\b)?"  # USFM's other markers, with a verse number.
    r"|\[\[[^\[\]|]*\||\{\{[^{}]*\}\}|\[\d+\]"  # Wiki link targets, templates and citations.
    r"|(?<=\])(?:\([^()]*\)|\{[^{}]*\})"  # Markdown links and Rasa's entities: [Kano](city).
    r"|\[(?:\w+ ?:|[A-Z][A-Z_:-]+ )"  # Bracketed labels: [city : Kano], [LOC Kano].
)
_WORD_SUFFIX = re.compile(r"(?<=\S)[/_|\\]\S+")  # Musa/n, Musa_PROPN, Musa|NNP|B-PER.
_LAST_WORD_SUFFIX = re.compile(r"(?<=\S)[/_|\\][^\s/_|\\]+(?!\S)")  # na/au/conj, New_York/np.
_WORD_PREFIX = re.compile(r"(?<!\S)[A-Za-z][\w-]{0,15}:(?=\S)")  # WikiANN's sw:Musa.


def list_readings(text: str) -> list[str]:
    """Return the distinct readings of `text`, the literal one first: repaired, without markup, and without labels."""
    repaired = repair_encoding(unescape_html(text) if "&" in text else text)
    readings = [text, repaired]
    if _MARKUP_HINT.search(repaired):
        for unescaped in dict.fromkeys([repaired, unescape_backslashes(repaired)]):
            patterns = _INLINE_MARKUP, _WORD_SUFFIX, _LAST_WORD_SUFFIX, _WORD_PREFIX
            readings += [unescaped, *(pattern.sub(" ", unescaped) for pattern in patterns)]
            readings.append(_INLINE_MARKUP.sub("", unescaped))  # For a tag inside a word.
    return list(dict.fromkeys(readings))
