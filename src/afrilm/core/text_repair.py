"""Undoes what exports do to text: backslash escapes, and UTF-8 that was decoded with a legacy code page."""

import functools
import json
import re

import ftfy
from ftfy.chardata import CHARMAP_ENCODINGS

# A Windows path is matched first, so that `C:\news` stays as it is.
_BACKSLASH_ESCAPE = re.compile(r'\b[A-Za-z]:\\[a-z]\S*|(?P<escapes>(?:\\+(?:[nrt"]|u[0-9a-fA-F]{4}))+)')
_OTHER_COMMAND = re.compile(r"\\(?![nrt]|u[0-9a-fA-F]{4})[A-Za-z]")
# ftfy leaves É before punctuation alone, as in CAFÉ”. Outside capitals it is ɓ, ɔ, ɖ, ɗ, ə, ɛ or ɣ in Windows-1252.
_MISDECODED_AFRICAN_LETTER = re.compile("É(?<![A-Z]{2}É)(?<!“É)[“”–—™›£]")


def _decode_escapes(match: re.Match[str]) -> str:
    if not match["escapes"]:
        return match[0]
    decoded = json.loads('"' + re.sub(r"\\+", r"\\", match[0]) + '"')
    return re.sub("[\ud800-\udfff]", "\ufffd", re.sub(r"\r\n?", "\n", decoded))


def unescape_backslashes(line: str) -> str:
    r"""Decode `\n`, `\r`, `\t`, `\"` and `\uXXXX`, unless `line` has as many other commands, as TeX does."""
    if "\\" not in line:
        return line
    escape_count = sum(bool(match["escapes"]) for match in _BACKSLASH_ESCAPE.finditer(line))
    return _BACKSLASH_ESCAPE.sub(_decode_escapes, line) if escape_count > len(_OTHER_COMMAND.findall(line)) else line


@functools.cache
def _compile_mojibake_filter() -> re.Pattern[str]:
    """Match a UTF-8 lead byte and a continuation byte in any of ftfy's code pages, or one whose second was lost."""
    leads, continuations = (
        re.escape("".join(sorted({character for name in CHARMAP_ENCODINGS for character in bytes(span).decode(name)})))
        for span in (range(0xC2, 0xF5), range(0x80, 0xC0))
    )
    return re.compile(f"[{leads}](?:[{continuations}]|(?<=[ÂÃ]) )")


def repair_encoding(line: str) -> str:
    """Return `line` with its double encoding undone. A filter spares most lines ftfy's much slower check."""
    if line.isascii() or not _compile_mojibake_filter().search(line):
        return line
    return _MISDECODED_AFRICAN_LETTER.sub(lambda match: match[0].encode("cp1252").decode(), ftfy.fix_encoding(line))
