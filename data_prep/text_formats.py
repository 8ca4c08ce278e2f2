"""Tells what a corpus file holds from its name and its first lines, and reads each kind as blocks of text.

A block is a run of whole lines, in which a blank line ends a document.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa

from afrilm.core.errors import UserError, first_line
from afrilm.core.formats.files import labelled_format
from afrilm.core.text import (
    COMPRESSION_SUFFIXES,
    File,
    open_bytes,
    parse_json,
    read_blocks,
    read_json_lines,
    read_text,
)
from afrilm.data_prep.annotated_text import describe_annotation
from afrilm.data_prep.word_counts import count_words_per_line

# From a file, the field of a record that holds its text, and about how long a block should be.
type Reader = Callable[[File, str, int], Iterator[str]]

TEXT_SUFFIXES = (".txt", ".text")
JSON_LINES_SUFFIXES = (".jsonl", ".ndjson", ".jsonlines")
ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tbz2", ".txz")
_OTHER_SUFFIXES = {
    "a table": ".csv .tsv .xls .xlsx .ods",
    "markup": ".html .htm .xml .tmx .xlf .xliff .sgm .rtf .tex .srt .vtt .usfm .sfm .usx .usfx .osis",
    "labelled data": ".conll .conllu .iob .iob2 .bio",
    "a document": ".pdf .doc .docx .odt .epub .ppt .pptx",
    "code or settings": ".py .sh .js .sql .ipynb .yaml .yml .toml .ini .cfg .log",
    "audio, video or model weights": ".wav .mp3 .flac .ogg .opus .mp4 .safetensors .pt .npy",
}
_HEAD_BYTES = 2**15
_LARGEST_JSON = 2**28  # Bytes of a file that is one JSON value, and so is read whole.
_COPY_MARKS = re.compile(r"^Copy of |(?<=.)( ?\(\d+\)| - Copy| copy( \d+)?)(?=\.|$| \()|[?_]download=true$")
_WGET_NUMBER = re.compile(r"(\.(?:txt|jsonl?|parquet|zip|tar|t?gz|xz|bz2|zst))\.\d$")
_JSON_OBJECT = re.compile(r'\{\s*"[^"\n]*"\s*:')
_DOC_START, _DOC_END = re.compile(r"<doc(?: [^\n]*)?>"), "</doc>"
_NUMBER = re.compile(r"^[ \ufeff]*(\d+)(?: *\t|[.):]? )", re.MULTILINE)


@dataclass(frozen=True)
class NotText:
    reason: str


def original_name(name: str) -> str:
    """As it was before it was copied or downloaded again, and without its compression suffix."""
    path = Path(_WGET_NUMBER.sub(r"\1", _COPY_MARKS.sub("", name)) or name)
    return path.stem if path.suffix.lower() in COMPRESSION_SUFFIXES else path.name


def _suffix(file: File) -> str:
    return Path(original_name(file.name)).suffix.lower()


def _head(file: File) -> bytes:
    with open_bytes(file) as contents:
        return contents.read(_HEAD_BYTES)


def _by_suffix(suffix: str) -> str | None:
    return next((kind for kind, suffixes in _OTHER_SUFFIXES.items() if suffix in suffixes.split()), None)


def _archive_kind(suffix: str, head: bytes) -> Literal["zip", "tar"] | None:
    if head[257:263] in (b"ustar\0", b"ustar "):
        return "tar"
    if head.startswith(b"PK\3\4") or suffix == ".zip":
        return "zip"
    return "tar" if suffix in ARCHIVE_SUFFIXES else None


def archive_kind(file: File) -> Literal["zip", "tar"] | None:
    """Office documents are zip archives too, but are not taken for them."""
    suffix = _suffix(file)
    return None if _by_suffix(suffix) else _archive_kind(suffix, _head(file))


def documents(place: object, records: Iterable[tuple[int, Mapping[str, Any]]], field: str, size: int) -> Iterator[str]:
    """Each record is a document."""
    texts, length = [], 0
    for number, record in records:
        if field not in record or not isinstance(record[field], str | None):
            raise UserError(
                f"{place}:{number}: no text under {field!r}; choose one of {', '.join(record)} with --text_field"
            )
        texts.append(re.sub(r"\r\n?", "\n", record[field] or "").rstrip("\n") + "\n\n")
        length += len(texts[-1])
        if length >= size:
            yield "".join(texts)
            texts, length = [], 0
    if texts:
        yield "".join(texts)


def read_plain(file: File, field: str, size: int) -> Iterator[str]:
    return read_blocks(file, size)


def read_numbered(file: File, field: str, size: int) -> Iterator[str]:
    """The Leipzig corpora put a number and a tab before each sentence."""
    return (_NUMBER.sub("", block) for block in read_blocks(file, size))


def read_wikiextractor(file: File, field: str, size: int) -> Iterator[str]:
    """Each `<doc>` is a document. Its title and the blank lines within it are left out."""
    title = None
    for block in read_blocks(file, size):
        lines = []
        for line in filter(None, (line.strip("\ufeff \t") for line in block.split("\n"))):
            if _DOC_START.fullmatch(line):
                title = match[1] if (match := re.search(r' title="(.*)"', line)) else None
                continue
            if line != title:
                lines.append("\n" if line == _DOC_END else f"{line}\n")
            title = None
        if lines:
            yield "".join(lines)


def read_jsonl(file: File, field: str, size: int) -> Iterator[str]:
    return documents(file, read_json_lines(file), field, size)


def read_json(file: File, field: str, size: int) -> Iterator[str]:
    """One record, or an array of them."""
    value = parse_json(read_text(file, _LARGEST_JSON), file)
    records = value if isinstance(value, list) else [value]
    if not all(isinstance(record, dict) for record in records):
        raise UserError(f"{file}: each item of the array must be a JSON object")
    return documents(f"{file}, record", enumerate(records, 1), field, size)


def read_parquet(file: File, field: str, size: int) -> Iterator[str]:
    from pyarrow.parquet import ParquetFile

    with open_bytes(file) as contents:
        try:
            table = ParquetFile(contents, buffer_size=2**20, pre_buffer=False)
            columns = [field] if field in table.schema_arrow.names else None
            rows = (row for batch in table.iter_batches(256, columns=columns) for row in batch.to_pylist())
            yield from documents(file, enumerate(rows, 1), field, size)
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            raise UserError(f"{file}: cannot be read as Parquet ({first_line(error)})") from None


def _most(lines: Sequence[str], test: Callable[[str], object]) -> bool:
    return 2 * sum(bool(test(line)) for line in lines) > len(lines)


def _is_numbered(lines: Sequence[str]) -> bool:
    """A sentence may begin with a number, so without a tab the numbers must count different sentences from 1."""
    numbers = [match for line in lines if (match := _NUMBER.match(line))]
    if len(numbers) < 0.75 * len(lines):
        return False
    if _most([match[0] for match in numbers], lambda number: number.endswith("\t")):
        return True
    steps = [int(second[1][:18]) - int(first[1][:18]) for first, second in pairwise(numbers)]
    sentences = {match.string[match.end() :] for match in numbers}
    return numbers[0][1] == "1" and steps.count(1) >= 0.9 * len(steps) and 2 * len(sentences) > max(4, len(numbers))


def _is_table(lines: Sequence[str]) -> bool:
    """Nearly every line has as many tabs between its words as the others."""
    tabs, count = Counter(len(re.findall(r"\S\t+(?=\S)", line)) for line in lines).most_common(1)[0]
    return tabs > 0 and count >= 0.9 * len(lines)


def _is_prose(line: str) -> bool:
    letters = sum(unicodedata.category(each)[0] in "LM" for each in line[:200])
    return count_words_per_line([line[:200]])[0] > 3 and letters > 0.6 * len(line[:200])


def _json_reader(head: str, lines: Sequence[str], field: str) -> Reader | NotText:
    has_field, first = f'"{field}"' in head, lines[0].strip()
    is_cut_off = "\n" not in head and len(head.encode()) >= _HEAD_BYTES - 8
    if first.startswith("{") and (first.endswith("}") or is_cut_off) and (has_field or is_cut_off or len(lines) > 1):
        return read_jsonl
    return read_json if has_field else NotText(f"JSON with no {field!r} field; name another with --text_field")


def _text_reader(name: str, all_lines: Sequence[str], suffix: str) -> Reader | NotText:
    reader: Reader = read_plain
    lines = [line for line in all_lines if line.strip()]
    if any(_DOC_START.fullmatch(line.strip()) for line in lines[:20]):
        return read_wikiextractor
    if kind := labelled_format(name, all_lines):
        return NotText(f"not running text, but {kind}")
    if kind := describe_annotation(lines):
        return NotText(f"not running text, but {kind}")
    if _is_numbered(lines):
        reader, lines = read_numbered, [_NUMBER.sub("", line) for line in lines]
    if _is_table(lines):
        return NotText("not running text, but a table")
    if suffix not in TEXT_SUFFIXES and 2 * sum(map(len, filter(_is_prose, lines))) < sum(map(len, lines)):
        return NotText("does not look like running text; if it is, end its name in .txt")
    return reader


def choose_reader(file: File, field: str, named_as_text: bool) -> Reader | NotText:
    """A file that is `named_as_text`, or ends in .txt, is refused in another encoding. Others are just not text."""
    suffix = _suffix(file)
    if kind := _by_suffix(suffix):
        return NotText(f"not running text, but {kind}")
    raw = _head(file)
    if _archive_kind(suffix, raw):
        return NotText("an archive inside an archive; unpack the outer one")
    if suffix == ".parquet" or raw.startswith(b"PAR1\x15"):
        return read_parquet
    if suffix in JSON_LINES_SUFFIXES:
        return read_jsonl
    head = raw.decode("utf-8-sig", "surrogateescape")
    if re.search("[\0\udc80-\udcff]", head[:-3] if len(raw) == _HEAD_BYTES else head):
        # Reading it names the line. `train.bin` is named like Edo text, but binary files have that suffix too.
        is_text = (named_as_text and suffix != ".bin") or suffix in (*TEXT_SUFFIXES, ".json")
        return read_plain if is_text else NotText("not UTF-8 text")
    head = re.sub(r"\r\n?", "\n", head.rstrip("".join(map(chr, range(0xDC80, 0xDD00)))))
    lines = head.strip().split("\n")
    if len(raw) == _HEAD_BYTES and len(lines) > 1:
        lines.pop()  # It may be cut short.
    if not head.strip():
        return read_plain
    if suffix == ".json" or _JSON_OBJECT.match(head.lstrip("[ \t\n")) or _most(lines, _JSON_OBJECT.match):
        return _json_reader(head, lines, field)
    return _text_reader(file.name, lines, suffix)
