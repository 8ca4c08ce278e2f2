"""Recognises text files whose lines are prose with markup, labels or personal data around it."""

import re
from collections.abc import Sequence

_ELEMENT = re.compile(r"</?[A-Za-z][\w:-]*(?: [^<>]*)?/?>")
_DOCUMENT_START = re.compile(r"\s*(<(\?xml|!doctype|html)|\{\\rtf|%PDF)", re.IGNORECASE)
_INLINE_MARKUP = re.compile(r"</[A-Za-z][\w:-]*>|<END>|\[\[[^\[\]]+\]\]|\{\{[^{}]+\}\}")
_BACKSLASH_MARKER = re.compile(r"\s*\\[a-z]+\d?(?:[\s{]|$)")  # USFM, Toolbox and TeX.
_TAGGED_WORD = re.compile(r"\S+[/_|\\]([A-Za-z][\w$+*:.=-]{0,30}|[^\w\s]{1,3})")
_PREFIXED_WORD = re.compile(r"([a-z]{2,3}(?:-[a-z]+)*):\S+")
_SUBTITLE_TIMING = re.compile(r"\d:\d\d[.,]\d+ --> \d")

# The order of the fields, the separators, the digits and the words for "at" and "p.m." all depend on the locale.
_DATE = r"\d{1,4}[^\w\s:]{1,2} ?\d{1,2}[^\w\s:]{1,2} ?\d{1,4}"
_TIME = r"\d{1,2}(?:[:.]| ?h ?)\d\d(?:[:.]\d\d)?"
_TIMESTAMP = rf"(?:{_DATE}\D{{1,20}}{_TIME}|{_TIME}\D{{1,20}}{_DATE})"
_CHAT_MESSAGE = re.compile(
    rf"\W{{0,3}}{_TIMESTAMP}[^\d\]:]{{0,20}}?(?:\]|\s[-–]|:)\s[^:]{{1,60}}:(?:\s|$)"  # WhatsApp.
    rf"|[^\[\]]{{1,60}}, \[{_TIMESTAMP}[^\[\]]{{0,20}}\]:?$"  # Telegram.
    rf"|\[?(?:{_DATE}.)?{_TIME}\]? <[^<>]+> "  # IRC.
)
_MIN_CHAT_SHARE = 0.2  # Of the lines. A message may have many.


def _is_majority(flags: Sequence[object]) -> bool:
    return 2 * sum(map(bool, flags)) > len(flags)


def _is_markup(lines: Sequence[str]) -> bool:
    elements = [(_ELEMENT.match(line.lstrip()) and line.rstrip().endswith(">")) for line in lines]
    inline = [_INLINE_MARKUP.search(line) for line in lines]
    return bool(_DOCUMENT_START.match(lines[0])) or _is_majority(elements) or _is_majority(inline)


def _is_chat(lines: Sequence[str]) -> bool:
    is_message = [bool(_CHAT_MESSAGE.match(line)) for line in lines]
    # An export begins with a message, or with a notice or two before it.
    return sum(is_message) >= _MIN_CHAT_SHARE * len(lines) or (any(is_message[:3]) and sum(is_message) > 2)


def _has_label_on_most_words(words: Sequence[str], pattern: re.Pattern[str]) -> bool:
    """Labels, which are group 1 of `pattern`, repeat. The last parts of paths and URLs do not."""
    labels = [match[1] for word in words if (match := pattern.fullmatch(word))]
    return len(labels) > 0.7 * len(words) and 2 * len(set(labels)) <= len(labels)


def describe_annotation(lines: Sequence[str]) -> str | None:
    """Return what a file that starts with these non-blank `lines` is, if it is not plain running text."""
    if _is_markup(lines):
        return "markup"
    if lines[0].startswith("\\id ") or _is_majority([_BACKSLASH_MARKER.match(line) for line in lines]):
        return "markup with backslash markers, such as USFM; export it as plain text"
    if _is_chat(lines):
        return "a chat export, with senders and perhaps phone numbers; save the messages alone"
    if 10 * sum(bool(_SUBTITLE_TIMING.search(line)) for line in lines) > len(lines):
        return "subtitles with timings"
    words = [word for line in lines for word in line.split()]
    if len(words) > 2 * len(lines) and _has_label_on_most_words(words, _TAGGED_WORD):
        return "labelled data in the form word/tag"
    if _has_label_on_most_words(words, _PREFIXED_WORD):
        return "labelled data with a language code before each word"
    return None
