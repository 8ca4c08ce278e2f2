"""Splits raw text into words and sentences, in any script."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

import regex

from afrilm.core.text import SENTENCE_END, WORD_SEPARATOR

type Span = tuple[int, int]
# How a data set's words differ from those of `word_spans`. For an `apostrophe` or a `hyphen` between letters: whether
# it goes to the `left` word, the `right` one or stands `alone`. For `punctuation`: that it is `attached` to its word.
type Splitting = Mapping[str, str]

_APOSTROPHES = "'’‘`"
_JOINERS = {"apostrophe": _APOSTROPHES, "hyphen": "-"}
_APOSTROPHE_LETTER = re.compile(r"y|n$", re.IGNORECASE)  # Hausa's ʼy, and Afrikaans's article.
_SURROGATE = re.compile("[\ud800-\udfff]")
_LONGEST_ABBREVIATION = 4

_NON_SEPARATOR = rf"[^{WORD_SEPARATOR.pattern}\x1C-\x1F\uFEFF]"
_LETTERS = r"(?!\uFE0F)[\p{L}\p{M}\d_][\p{L}\p{M}\d_\u200C\u200D\u00AD]*"
# A URL or an e-mail address, without the punctuation after it. The bounded repeats keep matching linear in time.
_ADDRESS = regex.compile(
    r"(?:(?i:(?:https?|ftp)://|www\.)|(?:[a-z0-9-]{1,63}\.){1,4}[a-z]{2,6}/)[!#-;=?-~]{0,2000}[A-Za-z0-9/=_#]"
    r"|[A-Za-z0-9][A-Za-z0-9._%+-]{0,63}@[A-Za-z0-9-]{1,63}(?:\.[A-Za-z0-9-]{2,63}){1,4}"
    r"|(?:[A-Za-z0-9-]{1,63}\.){1,4}(?:com|org|net|edu|gov)(?:\.[a-z]{2})?\b"
)
# A flag is two regional indicators. Any other symbol takes its marks, its skin tone, and the emoji joined to it.
_SYMBOL = (
    rf"(?:\p{{Regional_Indicator}}{{2}}|{_NON_SEPARATOR})"
    r"(?:\u200D\p{Extended_Pictographic}?|[\p{M}\p{Grapheme_Cluster_Break=Extend}])*"
)
_WORD = regex.compile(
    rf"(?=[A-Za-z0-9_%+-]{{1,64}}+[.:@][\w/])(?:{_ADDRESS.pattern})|\d+(?:[.,:]\d+)+"
    rf"|{_LETTERS}(?:[{_APOSTROPHES}\-]{_LETTERS})*|፡፡|{_SYMBOL}",
    regex.V1,
)
_WORD_WITH_PUNCTUATION = regex.compile(f"{_NON_SEPARATOR}+", regex.V1)
_CLOSING_PUNCTUATION = r"[\p{Pe}\p{Pf}\"']"
# An ellipsis may end a sentence, and keyboards without U+1362 type it as two word spaces or two colons.
_FINAL_MARK = regex.compile(rf"({SENTENCE_END.pattern}|…|፡፡|::){_CLOSING_PUNCTUATION}*$", regex.V1)
_CONTINUATION = regex.compile(rf"{SENTENCE_END.pattern}|\p{{Changes_When_Titlecased}}", regex.V1)


def _leading_apostrophes(text: str, spans: list[Span]) -> set[int]:
    """The indices of the apostrophes that stand just before a word, and open no quotation that is closed later."""
    leading: set[int] = set()
    open_quotes: list[int] = []
    for index, (start, end) in enumerate(spans):
        if text[start:end] not in _APOSTROPHES:
            continue
        if text[end : end + 1].isalpha():
            leading.add(index)
            if not _APOSTROPHE_LETTER.match(text[slice(*spans[index + 1])]):
                open_quotes.append(index)
        elif index - 2 in leading and open_quotes[-1:] != [index - 2]:
            leading.remove(index - 2)
        elif open_quotes:
            leading.remove(open_quotes.pop())
    return leading


def _cut_at_joiners(text: str, span: Span, splitting: Splitting) -> Iterable[Span]:
    if text[span[0] : span[1]].isalnum() or _ADDRESS.fullmatch(text, *span):
        return [span]
    cuts = set(span)
    for place in range(span[0] + 1, span[1] - 1):
        for name, side in splitting.items():
            if text[place] in _JOINERS.get(name, ""):
                cuts.update({"left": [place + 1], "right": [place], "alone": [place, place + 1]}[side])
    return pairwise(sorted(cuts))


def word_spans(text: str, splitting: Splitting | None = None) -> list[Span]:
    """The start and end of each word, in characters of `text` as it is given.

    A word is letters with their marks, inner hyphens and apostrophes; a number with its separators; a URL or an e-mail
    address; or one other symbol.
    """
    if splitting and "punctuation" in splitting:
        return [match.span() for match in _WORD_WITH_PUNCTUATION.finditer(text)]
    spans = [match.span() for match in _WORD.finditer(text)]
    leading = _leading_apostrophes(text, spans)
    spans = [
        (start - 1 if index - 1 in leading else start, end)
        for index, (start, end) in enumerate(spans)
        if index not in leading
    ]
    return [part for span in spans for part in _cut_at_joiners(text, span, splitting)] if splitting else spans


def well_formed(text: str) -> str:
    """Of the same length, with no half of a surrogate pair, which JSON from a browser may hold."""
    return _SURROGATE.sub("\ufffd", text)


def split_words(text: str, splitting: Splitting | None = None) -> tuple[str, ...]:
    return tuple(text[start:end] for start, end in word_spans(text, splitting))


def learn_splitting(sentences: Iterable[Sequence[str]]) -> dict[str, str]:
    """Where the words of a training set show, ten times to one, that it was split otherwise than by `word_spans`."""
    words, splitting = Counter(word for sentence in sentences for word in sentence), {}

    def count(pattern: str) -> int:
        matches = regex.compile(pattern, regex.V1).search
        return sum(times for word, times in words.items() if matches(word))

    punctuation = rf"[\p{{Terminal_Punctuation}}--[:;{WORD_SEPARATOR.pattern}]]"
    if count(rf"\w\w\w{punctuation}$") > 10 * (1 + count(rf"^{punctuation}$")):
        return {"punctuation": "attached"}
    for name, signs in _JOINERS.items():
        sides = {"left": count(rf"\w[{signs}]$"), "right": count(rf"^[{signs}]\w"), "alone": count(rf"^[{signs}]$")}
        if sum(sides.values()) > 10 * (1 + count(rf"[^{signs}][{signs}][^{signs}]")):
            splitting[name] = max(sides, key=sides.__getitem__)
    return splitting


def _ends_sentence(text: str, spans: Sequence[Span], index: int) -> bool:
    end, following = spans[index][1], spans[index + 1][0]
    if "\n" in text[end:following]:
        return True
    before = text[max(0, end - 12) : end]
    if not (mark := _FINAL_MARK.search(before)) or _CONTINUATION.match(text, following):
        return False
    if end == following:  # ASCII marks also occur inside sentences, so they need a separator after them.
        return not (mark[1].isascii() or mark[1] == "…" or regex.match(_CLOSING_PUNCTUATION, text[following]))
    word = (before[: mark.start()].split() or [""])[-1]
    return not (mark[0] == "." and len(word) <= _LONGEST_ABBREVIATION and word[:1].isupper())


def split_sentences(text: str, spans: Sequence[Span], most_words: int) -> Iterator[Sequence[Span]]:
    """The words of each sentence. One ends at a line break, at a final mark, or after `most_words`."""
    first = 0
    for index in range(len(spans)):
        if index + 1 in (len(spans), first + most_words) or _ends_sentence(text, spans, index):
            yield spans[first : index + 1]
            first = index + 1
