"""CoNLL-U. Multiword tokens and empty nodes are not words; they are kept only to be written out again."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

from afrilm.core.errors import UserError
from afrilm.core.example import Example
from afrilm.core.formats.columns import asked_column
from afrilm.core.formats.conll import comment_text
from afrilm.core.formats.examples import KNOWN_TASKS, NoExamples, NoLabels, ReadOptions, Split
from afrilm.core.formats.tags import read_tags, tag_kind

COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
REPLACED_COMMENT = "# replaced_{} = "  # Keeps the values that `predict` replaced in the named column.
_ID, _FORM, _LEMMA, _UPOS, _HEAD, _DEPREL = 0, 1, 2, 3, 6, 7


def looks_like_treebank(lines: Sequence[str]) -> bool:
    first = next((line for line in lines if line.strip() and not line.startswith("#")), "")
    return first.rstrip().count("\t") == 9 and bool(re.match(r"1(-\d+)?\t", first))


def parse_sentence(place: str, lines: Sequence[tuple[int, str]]) -> Example:
    """With its words, but no labels yet."""
    words: list[str] = []
    rows, word_lines = [], []
    for number, line in lines:
        fields = [line] if line.startswith("#") else line.rstrip().split("\t")
        rows.append(fields)
        if line.startswith("#") or (len(fields) == 10 and re.fullmatch(r"\d+[-.]\d+", fields[_ID])):
            continue
        if len(fields) != 10:
            raise UserError(f"{place}:{number}: {len(fields)} column(s); CoNLL-U has 10, separated by tabs")
        if fields[_ID] != str(len(words) + 1):
            raise UserError(
                f"{place}:{number}: expected word {len(words) + 1}, not {fields[_ID]!r}; is a blank line missing?"
            )
        words.append(fields[_FORM])
        word_lines.append(number)
    return Example(tuple(words), line=lines[0][0], source=rows, word_lines=tuple(word_lines))


def _column(sentence: Example, index: int) -> tuple[str, ...]:
    return tuple(fields[index] for fields in sentence.source if fields[_ID].isdecimal())


def _with_tree(place: str, sentence: Example) -> Example:
    heads = _column(sentence, _HEAD)
    if set(heads) == {"_"}:
        return sentence
    for line, head in zip(sentence.word_lines, heads, strict=True):
        if not re.fullmatch("[0-9]{1,9}", head) or int(head) > len(heads):
            raise UserError(f"{place}:{line}: the head {head!r} must be 0 or a word of this sentence")
    return replace(sentence, heads=tuple(map(int, heads)), relations=_column(sentence, _DEPREL))


def _surface(sentence: Example) -> str:
    """As a corpus would have it: `vámonos`, where the words are `vamos` and `nos`."""
    tokens, covered = [], 0
    for fields in sentence.source:
        if match := re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", fields[_ID]):
            if int(match[1]) > covered:
                tokens.append(fields[_FORM])
            covered = max(covered, int(match[2] or 0))
    return " ".join(tokens)


def dump_treebank(examples: Sequence[Example], tag_column: int = _UPOS) -> str:
    lines = []
    for example in examples:
        labels = {tag_column: example.tags, _HEAD: example.heads, _DEPREL: example.relations}
        for fields in example.source or [[str(n), word, *"________"] for n, word in enumerate(example.words, 1)]:
            fields = list(fields)
            if fields[_ID].isdecimal():
                for index, values in labels.items():
                    fields[index] = str(values[int(fields[_ID]) - 1]) if values else "_"
            lines.append("\t".join(fields))
        lines.append("")
    return "".join(f"{line}\n" for line in lines)


def insert_predictions(predicted: Example, tag_column: str) -> list[str]:
    """Return the sentence's lines with the predicted columns filled in, and a comment for each that held values."""
    rows = [list(fields) for fields in predicted.source]
    word_rows = [fields for fields in rows if fields[_ID].isdecimal()]
    comments = []
    for name, values in {tag_column: predicted.tags, "head": predicted.heads, "deprel": predicted.relations}.items():
        index = COLUMNS.index(name)
        if values and set(replaced := _column(predicted, index)) != {"_"}:
            comments.append([REPLACED_COMMENT.format(name) + " ".join(replaced)])
        for fields, value in zip(word_rows, values, strict=False):
            fields[index] = str(value)
    comment_count = next(index for index, fields in enumerate(rows) if len(fields) > 1)
    return ["\t".join(fields) for fields in (*rows[:comment_count], *comments, *rows[comment_count:])]


@dataclass(frozen=True)
class Treebank:
    place: str
    sentences: Sequence[Example]
    columns: Sequence[str] = COLUMNS

    def _index(self, asked: str | None, flag: str, default: int) -> int:
        return COLUMNS.index(asked_column(self.place, COLUMNS, asked, flag)) if asked else default

    def list_replaced_columns(self) -> list[str]:
        """Return the columns that `insert_predictions` marked as predicted."""
        comments = {
            fields[0].partition("= ")[0] for each in self.sentences for fields in each.source if len(fields) == 1
        }
        return [name for name in COLUMNS if REPLACED_COMMENT.format(name).partition("= ")[0] in comments]

    def split(self, options: ReadOptions, labelled: bool) -> Split:
        words = self._index(options.text_column, "text_column", _FORM)
        tags = self._index(options.label_column, "label_column", _UPOS)
        examples = [replace(each, words=_column(each, words)) for each in self.sentences]
        tasks = ["pos", "parse"]
        if labelled:
            examples = [_with_tree(self.place, replace(each, tags=_column(each, tags))) for each in examples]
            treeless = [example for example in examples if not example.heads]
            if 0 < len(treeless) < len(examples) and options.task != "pos":
                raise UserError(
                    f"{self.place}:{treeless[0].line}: this sentence has no tree, but others do; "
                    "remove it, or pass --task pos"
                )
            found = [tag for example in examples for tag in example.tags]
            tasks = [] if set(found) == {"_"} else ["pos"]
            if tasks and tag_kind(found) == "ner":
                tasks, examples = ["ner"], read_tags(self.place, examples, "ner", True)[1]
            if not treeless:
                tasks.append("parse")
            if not tasks:
                raise NoLabels(f"{self.place} has no labels: its {COLUMNS[tags].upper()} and HEAD columns are empty")
            if options.task and options.task not in KNOWN_TASKS:
                tasks.append(options.task)
        dump = partial(dump_treebank, tag_column=tags)
        return Split(self.place, examples, tuple(tasks), "CoNLL-U", ".conllu", dump, label_column=COLUMNS[tags])

    def text_columns(self, options: ReadOptions) -> list[list[str]]:
        forms, lemmas = ([" ".join(_column(each, index)) for each in self.sentences] for index in (_FORM, _LEMMA))
        comments = [
            comment_text(fields[0]) for each in self.sentences for fields in each.source if fields[0][:6] == "# text"
        ]
        return [forms, list(map(_surface, self.sentences)), comments, lemmas]


def read_treebank(place: str, lines: Sequence[str]) -> Treebank:
    groups = groupby(enumerate(lines, 1), lambda item: bool(item[1].strip()))
    sentences = [parse_sentence(place, list(group)) for filled, group in groups if filled]
    if not any(sentence.words for sentence in sentences):
        raise NoExamples(place)
    return Treebank(place, [sentence for sentence in sentences if sentence.words])
