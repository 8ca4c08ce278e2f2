"""Messages, tables and progress. All go to standard error, and none is read as markup or as terminal codes."""

import functools
import re
import time
from collections.abc import Iterable, Sequence
from typing import Self

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
from rich.table import Table

from afrilm.core.errors import printable

console = Console(stderr=True, markup=False, highlight=False, emoji=False)

_SECONDS_BETWEEN_LOG_LINES = 15


def say(message: str) -> None:
    console.print(printable(message), soft_wrap=True)


@functools.cache
def say_once(message: str) -> None:
    """Print each distinct `message` once per process."""
    say(message)


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, name in enumerate(header):
        table.add_column(printable(name), justify="right" if index else "left")
    for row in rows:
        table.add_row(*(f"{cell:,}" if isinstance(cell, int) else printable(str(cell)) for cell in row))
    # A figure that is cropped to fit is a wrong figure: a narrow terminal wraps the lines instead.
    table.width = console.measure(table, options=console.options.update_width(10_000)).maximum
    console.print(table, crop=False)


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


class Meter:
    """A progress bar on a terminal, and a line now and then in a log."""

    def __init__(self, title: str, beside_others: bool = False) -> None:
        """Several processes cannot share a bar, so `beside_others` it prints lines on a terminal too."""
        self._title, self._shows_bar = title, console.is_terminal and not beside_others
        self._logged = time.monotonic()
        columns = TextColumn("{task.fields[title]}", markup=False), BarColumn(20), TaskProgressColumn()
        self._bar = Progress(*columns, TextColumn("{task.description}", markup=False), console=console, transient=True)
        self._task = self._bar.add_task("", total=1, title=printable(title))

    def __enter__(self) -> Self:
        if self._shows_bar:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._shows_bar:
            self._bar.stop()

    def update(self, fraction: float, detail: str = "") -> None:
        self._bar.update(self._task, completed=fraction, description=printable(detail))
        if not self._shows_bar and time.monotonic() - self._logged >= _SECONDS_BETWEEN_LOG_LINES:
            self._logged = time.monotonic()
            say(f"{self._title} {fraction:.0%} {detail}")


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Cells stay text, whatever characters they hold."""
    lines = [
        [re.sub(r"([\\`*_\[\]<>|&~])", r"\\\1", printable(" ".join(str(cell).split()))) for cell in row]
        for row in (header, *rows)
    ]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (lines[0], ["---"] * len(header), *lines[1:]))
