"""Text with no labels: a sentence or a document on each line."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from afrilm.core.errors import UserError
from afrilm.core.example import Example
from afrilm.core.formats.examples import NoExamples, NoLabels, ReadOptions, Split
from afrilm.core.formats.records import dump_json_lines

_UPPERCASE_TAG = re.compile(r"(?<=\S)[/_|][A-Z][\w$+-]*(?!\S)")
_TAGGED_WORD = re.compile(r"(\S+)[/|]([^\s/|]{1,24})|(\S+)_([^\s_]{1,24})")
_SAMPLE_WORD_COUNT = 5000


def has_inline_tags(lines: Iterable[str]) -> bool:
    """Return whether nearly every word has the form `word/tag`, `word_tag` or `word|tag`, with tags that repeat."""
    sample = [words for line in islice(lines, 1000) if len(words := line.split()[:200]) > 2]
    words = list(islice(chain.from_iterable(sample), _SAMPLE_WORD_COUNT))
    tags = [match[2] or match[4] for word in words if (match := _TAGGED_WORD.fullmatch(word[-200:]))]
    return len(tags) > 0.8 * len(words) and len(set(tags)) <= 0.7 * len(tags)


def _remove_inline_tags(line: str) -> str:
    matches = ((word, _TAGGED_WORD.fullmatch(word)) for word in line.split())
    return " ".join(match[1] or match[3] if match else word for word, match in matches)


def dump_classes(examples: Sequence[Example]) -> str:
    return dump_json_lines({"text": example.text, "label": next(iter(example.tags), None)} for example in examples)


def dump_label_sets(examples: Sequence[Example]) -> str:
    return dump_json_lines({"text": example.text, "labels": list(example.tags)} for example in examples)


@dataclass(frozen=True)
class RunningText:
    place: str
    examples: Sequence[Example]
    columns: Sequence[str] = ()

    def split(self, options: ReadOptions, labelled: bool) -> Split:
        if labelled and has_inline_tags(example.text for example in self.examples):
            raise UserError(
                f"{self.place}: the `word/tag` form is not supported; put one word, then a space and its tag, on each "
                "line, with a blank line between sentences"
            )
        if labelled:
            raise NoLabels(
                f"{self.place}: this is running text, with no labels; give a table with a header such as `text,label`, "
                "or put one word, then its tag, on each line"
            )
        layout = "running text, one sentence a line"
        return Split(self.place, self.examples, ("classify",), layout, ".jsonl", dump_classes)

    def text_columns(self, options: ReadOptions) -> list[list[str]]:
        """Also the lines without what may be tags, as in `Musa/PROPN`, and the parts that tabs divide them into."""
        lines = [example.text for example in self.examples]
        if has_inline_tags(lines):
            return [list(map(_remove_inline_tags, lines)), lines]
        untagged = [_UPPERCASE_TAG.sub("", line) for line in lines if _UPPERCASE_TAG.search(line)]
        return [lines, untagged, [part for line in lines if "\t" in line for part in line.split("\t")]]


def read_running_text(place: str, lines: Sequence[str]) -> RunningText:
    examples = [Example((line.strip(),), line=number) for number, line in enumerate(lines, 1) if line.strip()]
    if not examples:
        raise NoExamples(place)
    return RunningText(place, examples)
