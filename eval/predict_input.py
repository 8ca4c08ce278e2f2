"""The input of `afrilm predict`: its lines, from a file or a stream, and their grouping into batches."""

import io
import queue
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO, Literal

from afrilm.core.errors import UserError
from afrilm.core.formats.conll import SAMPLE
from afrilm.core.formats.examples import LARGEST_FILE
from afrilm.core.text import LONGEST_LINE, File, open_bytes, plain_name
from afrilm.eval.serving import TEXTS_AT_ONCE

_MAX_BATCH_CHARACTERS = 2**21
_INVALID_CHARACTER = re.compile("[\0\udc80-\udcff]")


class _StandardInput:
    name = "standard input"

    def open(self, mode: Literal["rb"]) -> IO[bytes]:
        return open(0, mode, closefd=False)  # Not `sys.stdin`, which Python cannot close while a thread reads it.

    def __str__(self) -> str:
        return self.name


def _read_lines(file: File) -> Iterator[str]:
    """Yield each line with its own ending, so that a line break inside a quoted cell is returned unchanged."""
    with open_bytes(file) as contents, io.TextIOWrapper(contents, "utf-8", "surrogateescape", newline="") as stream:
        for number, line in enumerate(iter(lambda: stream.readline(LONGEST_LINE), ""), 1):
            if _INVALID_CHARACTER.search(line):
                raise UserError(f"{file}:{number}: this is not UTF-8 text; save the file as UTF-8")
            if len(line) == LONGEST_LINE:
                raise UserError(f"{file}:{number}: a line of over {LONGEST_LINE:,} characters; add line breaks")
            yield line.lstrip("\ufeff")


class LineSource:
    """The lines of a file, which can be iterated repeatedly, or of a stream, which can be iterated once.

    `sample` holds the first lines without their endings. A stream's ends at its first non-blank line, so that the
    detected format does not depend on timing.
    """

    def __init__(self, name: str) -> None:
        self._file: File = _StandardInput() if name == "-" else Path(name)
        self.place, self.suffix = str(self._file), plain_name(self._file).suffix.lower()
        self.is_stream = name == "-" or not Path(name).is_file()
        self.sample: list[str] = []
        self._buffered: list[str] = []
        self._unread = _read_lines(self._file)
        self.extend_sample(lambda lines: bool(lines[-1].strip()) and (self.is_stream or len(lines) >= SAMPLE))

    def extend_sample(self, is_complete: Callable[[list[str]], bool]) -> None:
        """Read lines until `is_complete(sample)` or the end of the input."""
        size = 0
        while not (self.sample and is_complete(self.sample)) and (line := next(self._unread, None)) is not None:
            self._buffered.append(line)
            self.sample.append(line.rstrip("\r\n"))
            if (size := size + len(line)) > LARGEST_FILE:
                raise UserError(f"{self.place}: over {LARGEST_FILE >> 30} GiB, and this format is read whole; split it")

    def read_all(self) -> list[str]:
        self.extend_sample(lambda lines: False)
        return self.sample

    def __iter__(self) -> Iterator[str]:
        return chain(self._buffered, self._unread) if self.is_stream else _read_lines(self._file)

    def strip_endings(self) -> Iterator[str]:
        return (line.rstrip("\r\n") for line in self)


def _read_in_thread[T](items: Iterable[T]) -> Iterator[tuple[T, bool]]:
    """Yield each item, and whether no further item has arrived yet."""
    arrived: queue.Queue[tuple[T] | Exception | None] = queue.Queue(TEXTS_AT_ONCE)

    def enqueue_items() -> None:
        try:
            for item in items:
                arrived.put((item,))
            arrived.put(None)
        except Exception as error:  # Raised again in the consumer's thread.
            arrived.put(error)

    threading.Thread(target=enqueue_items, daemon=True).start()
    while isinstance(message := arrived.get(), tuple):
        yield message[0], arrived.empty()
    if message:
        raise message


def batch_items[T](items: Iterable[T], get_size: Callable[[T], int], is_stream: bool) -> Iterator[list[T]]:
    """Yield batches of up to `TEXTS_AT_ONCE` items. A stream's batch holds only the items that have arrived."""
    batch, size = [], 0
    for item, is_idle in _read_in_thread(items) if is_stream else ((item, False) for item in items):
        batch.append(item)
        size += get_size(item)
        if is_idle or len(batch) == TEXTS_AT_ONCE or size > _MAX_BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
