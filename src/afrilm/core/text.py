"""Files into text (UTF-8, plain or compressed, with any line ending), and the characters that delimit text."""

import bz2
import functools
import gzip
import html
import html.entities
import io
import json
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from compression import zstd
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Literal, Protocol

import regex

from afrilm.core.errors import UserError, first_line


class File(Protocol):
    """A path, or a member of an archive."""

    @property
    def name(self) -> str: ...
    def open(self, mode: Literal["rb"], /) -> IO[bytes]: ...


class LfsPointerError(UserError):
    def __init__(self, file: object) -> None:
        super().__init__(f"{file}: a Git LFS pointer, not the file itself; run `git lfs pull` in its repository")


# Each of these three patterns is one character class, so `.pattern` can be nested in another `regex.V1` pattern.
# Unicode gives the Tibetan shad and the Thai end marks only Terminal_Punctuation, though they end sentences.
SENTENCE_END = regex.compile(
    r"[\p{Sentence_Terminal}[\p{Terminal_Punctuation}&&[\p{Script=Tibetan}\p{Script=Thai}]]]", regex.V1
)
# White space, U+200B, and punctuation that breaks a line as a space does, such as U+1361 and U+0F0B.
WORD_SEPARATOR = regex.compile(
    rf"[\p{{White_Space}}\p{{Line_Break=ZW}}[[\p{{Line_Break=BA}}&&\p{{Po}}]--{SENTENCE_END.pattern}]]", regex.V1
)
# Letters and marks of scripts that need no separator between words: Thai, Lao, Khmer, Burmese, Han, kana and others.
UNSPACED_LETTER = regex.compile(
    r"[[\p{Line_Break=SA}\p{Line_Break=ID}\p{Line_Break=CJ}]&&[\p{L}\p{M}]--\p{Script=Latin}]", regex.V1
)

LONGEST_LINE = 2**24
COMPRESSION_SUFFIXES = (".gz", ".xz", ".bz2", ".zst", ".zstd")
# By their first bytes, since a browser may rename a download, or unpack it and keep the name.
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"\xfd7zXZ": lzma.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\x28\xb5\x2f\xfd|[P-_]\*M\x18": zstd.open,
}
_DAMAGE = (EOFError, OSError, lzma.LZMAError, zstd.ZstdError, zlib.error, zipfile.BadZipFile, tarfile.TarError)
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_NOT_DATA = {
    r"\..*": "hidden",
    r"~.*|.*~|.*\.(?i:bak|swp)": "a backup",
    r"(?i:__MACOSX|__pycache__|_SUCCESS|_(common_)?metadata|thumbs\.db|desktop\.ini)": "a system file",
    r"(?i:read_?me([-_. ].*)?|(licen[cs]e|copying|citation|changelog|notice)\.(txt|rst|cff|bib)|licen[cs]e|copying)"
    r"|(LICEN[CS]E|COPYING|CITATION|CHANGELOG|NOTICE)([-_.][A-Za-z].*)?|.*\.(?i:md)": "documentation",
}
_HTML_ESCAPE = re.compile(r"&(?:amp;)*(#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z][A-Za-z0-9]{1,31});")


@functools.cache
def list_characters(character_class: regex.Pattern[str]) -> str:
    """Return the characters below U+20000 that `character_class` matches, for lookup tables and other regex engines."""
    return "".join(character_class.findall("".join(map(chr, range(0x20000)))))


def why_not_data(name: str) -> str | None:
    """What a file or folder is, if its name shows it to be one of those that people and systems leave beside data."""
    return next((reason for pattern, reason in _NOT_DATA.items() if re.fullmatch(pattern, name, re.DOTALL)), None)


def is_data(name: str) -> bool:
    return why_not_data(name) is None


def plain_name(file: File) -> Path:
    """The file's name without its compression suffix."""
    name = Path(file.name)
    return name.with_suffix("") if name.suffix.lower() in COMPRESSION_SUFFIXES else name


def unescape_html(text: str) -> str:
    """Also escapes that were escaped again. Unlike `html.unescape`, it leaves `&copy=1` be, and makes no new line."""

    def character(match: re.Match[str]) -> str:
        if match[1].startswith("#"):
            return html.unescape(f"&{match[1]};").replace("\n", " ")
        return html.entities.html5.get(f"{match[1]};", f"&{match[1]};").replace("\n", " ")

    return _HTML_ESCAPE.sub(character, text)


@contextmanager
def unpacking(file: object) -> Iterator[None]:
    """Reports damage to a compressed file or an archive."""
    try:
        yield
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.errno:  # The system's own. Those of gzip and bz2 have no number.
            raise
        raise UserError(f"{file}: the archive is damaged ({first_line(error)}); copy or download it again") from None


@contextmanager
def open_bytes(file: File) -> Iterator[IO[bytes]]:
    """The file's contents, decompressed."""
    with unpacking(file), file.open("rb") as opened:
        stream: Any = opened  # Every kind of file that we open can peek, which a pipe needs.
        start = stream.peek(len(_LFS_POINTER))
        if start.startswith(_LFS_POINTER):
            raise LfsPointerError(file)
        decompress = next((each for magic, each in _DECOMPRESSORS.items() if re.match(magic, start)), None)
        with decompress(stream) if decompress else stream as contents:
            yield contents


def read_blocks(file: File, size: int = 2**20, limit: int | None = None) -> Iterator[str]:
    """Runs of whole lines of about `size` characters. Every line ends in a line feed.

    A file is refused once it has given more than `limit` bytes, however small it is on disk.
    """
    lines = total = 0
    with open_bytes(file) as contents, io.TextIOWrapper(contents, "utf-8-sig", "surrogateescape") as stream:
        while block := stream.read(size):
            rest = "" if block.endswith("\n") else stream.readline(LONGEST_LINE)
            block += rest
            bad = block.find("\0")  # UTF-16 without a byte-order mark is valid UTF-8 that is full of these.
            try:
                total += len(block.encode())
            except UnicodeEncodeError as error:
                bad = error.start
            if bad >= 0:
                line = lines + block.count("\n", 0, bad) + 1
                remark = ", with no NUL characters" if block[bad] == "\0" else ""
                raise UserError(f"{file}:{line}: this is not UTF-8 text; save the file as UTF-8{remark}")
            lines += block.count("\n")
            if len(rest) == LONGEST_LINE:
                raise UserError(f"{file}:{lines + 1}: a line of over {LONGEST_LINE:,} characters; add line breaks")
            if limit is not None and total > limit:
                raise UserError(f"{file}: over {limit / 2**30:.3g} GiB of text, and this file is read whole; split it")
            yield block if block.endswith("\n") else block + "\n"


def read_text(file: File, limit: int | None = 2**30) -> str:
    return "".join(read_blocks(file, limit=limit))


def read_lines(file: File, limit: int | None = None) -> Iterator[str]:
    """Lines without their endings. Unlike `str.splitlines`, U+2028 and its kin end no line."""
    for block in read_blocks(file, limit=limit):
        yield from block[:-1].split("\n")


def parse_json(text: str, place: object, line: int = 1, advice: str = "") -> Any:
    """`text` begins at that `line` of `place`."""
    try:
        value = json.loads(text)
        if "\\ud" in text or "\\uD" in text:
            json.dumps(value, ensure_ascii=False).encode()  # Half of a surrogate pair is no character.
    except json.JSONDecodeError as error:
        raise UserError(f"{place}:{line + error.lineno - 1}: not valid JSON ({error.msg}){advice}") from None
    except UnicodeEncodeError:
        raise UserError(f"{place}:{line}: not valid JSON (a broken escape){advice}") from None
    except RecursionError, ValueError:
        raise UserError(f"{place}:{line}: JSON that is nested too deeply, or has too long a number") from None
    return value


def parse_json_lines(lines: Iterable[str], place: object) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object, with its line number."""
    for number, line in enumerate(lines, 1):
        line = line.lstrip("\ufeff")  # Files that were joined have one at each seam.
        if not line.strip():
            continue
        record = parse_json(line, place, number, "; each line must be one object")
        if not isinstance(record, dict):
            raise UserError(f"{place}:{number}: each line must be one JSON object")
        yield number, record


def read_json_lines(file: File, limit: int | None = None) -> Iterator[tuple[int, dict[str, Any]]]:
    return parse_json_lines(read_lines(file, limit), file)
