"""One item of labelled data. A served model uses it too, so it imports no library."""

import re
import unicodedata
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Example:
    """A sentence with a tag for each word, or a text to classify: one long word, with its classes as tags."""

    words: tuple[str, ...]
    tags: tuple[str, ...] = ()
    heads: tuple[int, ...] = ()
    relations: tuple[str, ...] = ()
    line: int = field(default=0, compare=False)
    source: Any = field(default=None, compare=False)  # What the format needs to write the example out again.
    word_lines: tuple[int, ...] = field(default=(), compare=False)  # Where each word has a line of its own.
    # Of a prediction: for each word, of its tag or its head; for a text, of each of the model's labels.
    probabilities: tuple[float, ...] = field(default=(), compare=False)

    @property
    def text(self) -> str:
        return " ".join(self.words)

    @property
    def key(self) -> str:
        return text_key(self.text)

    def line_of(self, word: int) -> int:
        return self.word_lines[min(word, len(self.word_lines) - 1)] if self.word_lines else self.line


def text_key(text: str) -> str:
    """Equal for texts that differ only in case, spacing, punctuation or Unicode form."""
    folded = unicodedata.normalize("NFC", text.casefold())
    return re.sub(r"[^\w\u0300-\u036f]+", "", folded) or folded
