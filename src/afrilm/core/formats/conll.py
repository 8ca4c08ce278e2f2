"""CoNLL columns: a word on each line with its tags, and a blank line between sentences."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, groupby, repeat

import regex

from afrilm.core.console import say
from afrilm.core.errors import UserError
from afrilm.core.example import Example
from afrilm.core.formats import columns as names
from afrilm.core.formats.examples import NoExamples, NoLabels, ReadOptions, Split, clean_label
from afrilm.core.formats.language_prefix import remove_language_prefixes
from afrilm.core.formats.tags import BLANKS, ENTITY_TAG, TagKind, is_tag, read_tags, tag_kind
from afrilm.core.text import SENTENCE_END

type Row = tuple[int, list[str]]  # A line's number and its fields. A row with no fields ends a sentence.

SAMPLE = 1000  # Lines that a format is recognised from.
_BOUNDARY = re.compile(r"-DOCSTART-(\s.*)?|<(LINE#|/?(s|p|doc|text|utt|sentence)\b)[^<>]*>\s*", re.IGNORECASE)
_KEY_AND_VALUE = re.compile(r"# ?[\w.]+( [\w.]+)? = .*|# \w+( \w+)?: .*|# id .{3,}\s.*")
_TABS, _SPACES = re.compile("\t+"), re.compile(" +")
_NUMBER = re.compile(r"\d[\d._-]*")
_FINAL_WORD = regex.compile(rf"[\p{{L}}\p{{M}}]{SENTENCE_END.pattern}$", regex.V1)


def split_fields(line: str) -> list[str]:
    """Only tabs and plain spaces separate: any other kind of space may be a word."""
    if not line.strip() or _BOUNDARY.fullmatch(line):
        return []
    line = line.rstrip(" \t")
    fields = [field.strip(" ") for field in _TABS.split(line)] if "\t" in line else _SPACES.split(line)
    return fields[1:] if len(fields) > 2 and not fields[0] else fields


def _usual_width(rows: Iterable[Sequence[str]]) -> int:
    widths = Counter(len(fields) for fields in rows if fields)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _mostly(votes: Iterable[object]) -> bool:
    counts = Counter(map(bool, votes))
    return counts[True] > counts[False]


def has_phrases(column: Iterable[str]) -> bool:
    return _mostly(re.search(r"\S[ ፡]+\S", cell) for cell in column)


def looks_like_columns(lines: Sequence[str], with_tags: bool = False) -> bool:
    """Lines of one width, with a column of known tags. Unless that is asked for, sentences of words also do."""
    lines = [line for line in lines[:SAMPLE] if not line.startswith("#")]
    every = list(map(split_fields, lines))
    width, filled = _usual_width(every), list(filter(None, every))
    rows = [fields for fields in filled if len(fields) == width]
    columns = list(zip(*rows, strict=True))
    if not rows or len(rows) < 0.7 * len(filled) or any(map(has_phrases, columns)):
        return False
    sentences = sum(has_fields for has_fields, _ in groupby(every, bool))
    in_sentences = 1 < sentences <= len(filled) / 2
    tabbed = _mostly("\t" in line for line in lines if line.strip())
    if width > 1 and any(map(tag_kind, columns)):
        # In a few long lines of running text, a column of the word `O` may be chance.
        return tabbed or width <= 3 or in_sentences or any(ENTITY_TAG.fullmatch(fields[-1]) for fields in rows)
    if with_tags or not in_sentences:
        return False
    if width > 1 and _mostly(_FINAL_WORD.search(fields[-1]) for fields in rows):
        return False
    return tabbed or width <= 4 or any(_mostly(map(str.isupper, column)) for column in columns)


def dump_columns(examples: Sequence[Example], separator: str = "\t", column: int | None = None) -> str:
    """The tags go in `column`, or after the others."""
    lines = []
    for example in examples:
        for fields, tag in zip(example.source or zip(example.words), example.tags, strict=True):
            place = len(fields) if column is None else column
            lines.append(separator.join([*fields[:place], tag, *fields[place + 1 :]]))
        lines.append("")
    return "".join(f"{line}\n" for line in lines)


@dataclass(frozen=True)
class Columns:
    place: str
    columns: Sequence[str]  # The header's names, or numbers from 1.
    sentences: Sequence[Sequence[Row]]
    separator: str = "\t"
    comments: Sequence[str] = ()  # These often hold each sentence as it was before it was split into words.

    @classmethod
    def from_rows(
        cls, place: str, rows: Iterable[Row], header: Sequence[str], separator: str = "\t", comments: Sequence[str] = ()
    ) -> Columns:
        sentences = [list(group) for has_fields, group in groupby(rows, lambda row: bool(row[1])) if has_fields]
        if not sentences:
            raise NoExamples(place)
        width = _usual_width(fields for sentence in sentences for _, fields in sentence)
        for sentence in sentences:
            for number, fields in sentence:
                check_width(place, number, fields, width)
        is_named = len(set(header)) == len(header) == width
        return cls(place, header if is_named else [str(n + 1) for n in range(width)], sentences, separator, comments)

    def get_cells(self, column: str) -> list[str]:
        index = self.columns.index(column)
        return [fields[index] for sentence in self.sentences for _, fields in sentence]

    @cached_property
    def kinds(self) -> dict[str, TagKind | str | None]:
        return {column: tag_kind(self.get_cells(column)) or names.task_named_by(column) for column in self.columns}

    def find_word_column(self, options: ReadOptions) -> str:
        """The first that holds neither numbers nor tags."""
        if options.text_column:
            return names.asked_column(self.place, self.columns, options.text_column, "text_column")
        if named := names.best_named(self.columns, [names.WORD_NAMES, names.WORD_LIST_NAMES]):
            return named[0]
        plain = [column for column in self.columns if not self.kinds[column]]
        wordy = [column for column in plain if not all(map(_NUMBER.fullmatch, self.get_cells(column)))]
        return (wordy or plain or self.columns)[0]

    def tag_columns(self, task: str | None, words: str | None = None) -> list[str]:
        """The columns that show themselves to hold the task's tags. With no task, entities come first."""
        others = [column for column in self.columns if column != words]
        if sum(bool(self.kinds[column]) for column in others) > 1:  # Beside real tags, zeros are numbers.
            others = [column for column in others if set(self.get_cells(column)) != {"0"}]
        for kind in {None: ["ner", "chunk", "pos"], "ner": ["ner", "chunk"]}.get(task, [str(task)]):
            if found := [column for column in others if self.kinds[column] == kind]:
                return [column for column in found if names.task_named_by(column)] or found
        return []

    def _label_column(self, options: ReadOptions, words: str) -> str:
        after = [column for column in self.columns[self.columns.index(words) + 1 :] if column != words]
        if not after and not any(self.kinds[column] for column in self.columns if column != words):
            raise NoLabels(f"{self.place}: there are no tags; each line needs a word, a space or tab, and a tag")
        if options.label_column:
            column = names.asked_column(self.place, self.columns, options.label_column, "label_column")
            if column == words:
                raise UserError(
                    f"{self.place}: column {column} holds the words; check --label_column and --text_column"
                )
            return column
        filled = [column for column in after if not set(self.get_cells(column)) <= BLANKS]
        candidates = (
            self.tag_columns(options.task, words)
            or [column for column in filled if not self.kinds[column]]
            or self.tag_columns(None, words)[-1:]
            or after[-1:]
        )
        named = names.best_named(candidates, [names.ANY_TAG_NAMES])
        return names.choose_column(self.place, self.columns, named or candidates, "label_column")

    def _column_to_fill(self, options: ReadOptions, words: str) -> str | None:
        """Where predictions go: over the task's own tags, or in a last column that is blank."""
        if options.label_column and (asked := names.find_column(self.columns, options.label_column)):
            return None if asked == words else asked
        last = self.columns[-1]
        if own := self.tag_columns(options.task, words):
            return own[-1]
        return last if last != words and set(self.get_cells(last)) <= BLANKS | {"-1", "-100"} else None

    def split(self, options: ReadOptions, labelled: bool) -> Split:
        words = self.find_word_column(options)
        label = self._label_column(options, words) if labelled else self._column_to_fill(options, words)
        word_index, label_index = self.columns.index(words), None if label is None else self.columns.index(label)
        examples = []
        for sentence in self.sentences:
            lines, rows = zip(*sentence, strict=True)
            tags = tuple(clean_label(fields[label_index]) for fields in rows) if labelled else ()
            found = tuple(fields[word_index] for fields in rows)
            examples.append(Example(found, tags, line=lines[0], source=rows, word_lines=lines))
        examples = remove_language_prefixes(self.place, examples)

        tasks: tuple[str, ...] = ("ner", "pos")
        if labelled:
            asked = options.task or names.task_named_by(str(label))
            task, examples = read_tags(self.place, examples, asked, bool(options.label_column))
            tasks = (task,)
        for example in examples:
            for word, line in zip(example.words, example.word_lines, strict=True):
                if not word:
                    say(f"{self.place}:{line}: a tag with no word; it is kept as an unknown word")
        where = "" if label_index is None else f", tags in column {label_index + 1}"
        layout = f"CoNLL columns (words in column {word_index + 1}{where})"
        dump = partial(dump_columns, separator=self.separator, column=label_index)
        return Split(self.place, examples, tasks, layout, ".txt", dump, label_column=label)

    def text_columns(self, options: ReadOptions) -> list[list[str]]:
        words = names.find_column(self.columns, options.text_column or "") or self.find_word_column(ReadOptions())
        others = [
            column
            for column in self.columns
            if column != words and not self.kinds[column] and _mostly(map(str.isalpha, self.get_cells(column)))
        ]
        texts = [
            [" ".join(fields[index] for _, fields in sentence) for sentence in self.sentences]
            for index in map(self.columns.index, [words, *others])
        ]
        examples = [Example(tuple(text.split(" "))) for text in texts[0]]
        texts[0] = [example.text for example in remove_language_prefixes(self.place, examples)]
        if self.separator == " " and not any(self.kinds.values()):  # It may yet be running text, in short lines.
            texts.append([" ".join(fields) for sentence in self.sentences for _, fields in sentence])
        return [*texts, list(self.comments)]


def _is_header(fields: Sequence[str]) -> bool:
    tag_names = set.union(names.ANY_TAG_NAMES, *names.TAG_NAMES.values())
    word_names = set.union(names.WORD_NAMES, names.WORD_LIST_NAMES, names.TEXT_NAMES[0])
    return bool(names.best_named(fields, [word_names]) and names.best_named(fields, [tag_names]))


class LineParser:
    """Tells words from comments, by the width and the tags of the `lines` that it is constructed from."""

    def __init__(self, lines: Iterable[str]) -> None:
        counts = Counter(line for line in lines if not line.startswith("#"))  # Most lines repeat.
        rows = list(map(split_fields, counts))
        self._width = _usual_width(chain.from_iterable(map(repeat, rows, counts.values(), strict=True))) or 2
        self._last_fields = {field for fields in rows for field in fields[-1:]}

    def _is_comment(self, line: str, fields: Sequence[str], opens_sentence: bool) -> bool:
        """`#` and `#hashtag` are words where their line has the shape of the others."""
        if not line.startswith("#"):
            return False
        if _KEY_AND_VALUE.fullmatch(line) or len(fields) > self._width:
            return True
        if len(fields) < self._width:
            return not re.fullmatch(r"#\w+", line) and (opens_sentence or line.startswith("# "))
        has_tag = fields[-1] in self._last_fields or any(map(is_tag, fields[1:])) or fields[-1] == "#"
        return opens_sentence and fields[0] == "#" and not has_tag

    def parse_lines(self, lines: Iterable[str]) -> Iterator[tuple[int, str, list[str] | None]]:
        """Yield each line's number, text and fields. A comment has None, and a sentence boundary has no fields."""
        opens_sentence = True
        for number, line in enumerate(lines, 1):
            fields = split_fields(line)
            if self._is_comment(line, fields, opens_sentence):
                yield number, line, None
                continue
            has_empty_word = fields and len(fields) == self._width - 1 and line[0] in " \t"
            yield number, line, ["", *fields] if has_empty_word else fields
            opens_sentence = not fields


def check_width(place: str, number: int, fields: Sequence[str], width: int) -> None:
    if len(fields) != width:
        raise UserError(
            f"{place}:{number}: {' '.join(fields)[:60]!r} has {len(fields)} column(s) where other lines "
            f"have {width}; put one word, then its tag, on each line"
        )


def read_columns(place: str, lines: Sequence[str]) -> Columns:
    rows: list[Row] = []
    comments = []
    for number, line, fields in LineParser(lines).parse_lines(lines):
        if fields is None:
            comments.append(comment_text(line))
        elif fields or rows:
            rows.append((number, fields))
    header = rows.pop(0)[1] if rows and _is_header(rows[0][1]) else []
    separator = "\t" if any("\t" in line for line in lines[:100]) else " "
    return Columns.from_rows(place, rows, header, separator, [text for text in comments if " " in text])


def comment_text(line: str) -> str:
    """What follows the key of `# text = ...` or `# Text: ...`."""
    return re.sub(r"^#+\s*(?:[\w.\[\]]+(?: \w+)?\s*[=:]\s*)?", "", line).strip()
