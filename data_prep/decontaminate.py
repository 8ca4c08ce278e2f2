"""The benchmark text that `--exclude` keeps out of a corpus.

It errs towards dropping. Whatever seed and columns `evaluate` is given later, the text that it scores on is here.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from afrilm.core.console import say
from afrilm.core.errors import UserError
from afrilm.core.exclusion import ExcludedSplit, fingerprints
from afrilm.core.formats.datasets import missing_splits, side_of
from afrilm.core.formats.discovery import DatasetFiles, Entry, list_datasets
from afrilm.core.formats.examples import NoExamples, ReadOptions, fingerprint_texts
from afrilm.core.layout.splits import SPLITS
from afrilm.core.overlap import BenchmarkIndex
from afrilm.core.text import LfsPointerError
from afrilm.data_prep.word_counts import count_words_per_line

_WEB_PAGE = re.compile(r"\s*<(!doctype html|html)", re.IGNORECASE)
_HTTP_ERROR = re.compile(r"[45]\d\d\b.*|.*not found\W*", re.IGNORECASE)
_WITHOUT_LETTERS = re.compile(r"(?<!\S)[\W\d_]+(?!\S)")
_MIN_SENTENCE_SHARE = 0.1


def _has_sentences(texts: Sequence[str]) -> bool:
    """False for ids, labels, a word list, or what a failed download leaves: a web page, or `404: Not Found`."""
    if not texts or _WEB_PAGE.match(texts[0]) or (len(texts) == 1 and _HTTP_ERROR.fullmatch(texts[0])):
        return False
    sample = texts[:: len(texts) // 1000 + 1]
    word_counts = count_words_per_line([_WITHOUT_LETTERS.sub(" ", text) for text in sample])
    return bool((word_counts > 1).mean() >= _MIN_SENTENCE_SHARE)


def _text_columns(entries: Sequence[Entry], options: ReadOptions) -> list[list[str]]:
    """Those of the files of one split, joined. The column that `evaluate` would take is first."""
    joined: list[list[str]] = []
    for entry in entries:
        try:
            columns = entry.open(options).text_columns(options)
        except NoExamples:
            say(f"Skipping {entry.place}: it is empty")
            continue
        if not any(map(_has_sentences, columns)):
            raise UserError(
                f"{entry.place}: no sentences were recognised in this file, so --exclude cannot match it; "
                "give a sentence on each line, a table with a text column, or CoNLL columns"
            )
        joined += [[] for _ in columns[len(joined) :]]
        for texts, column in zip(joined, columns, strict=False):
            texts += column
    return [texts for texts in joined if texts]


@dataclass
class Benchmarks:
    texts: set[str] = field(default_factory=set)
    _records: dict[ExcludedSplit, None] = field(default_factory=dict)  # A split may be named alone and in its suite.
    _cut: dict[str, set[str]] = field(default_factory=dict)  # By a whole file's fingerprint: its dev's and test's.

    @classmethod
    def read(cls, sources: Sequence[str], options: ReadOptions) -> Benchmarks:
        benchmarks = cls()
        for source in sources:
            listing = list_datasets(source)
            found = [benchmarks._add_dataset(files, options) for files in listing.datasets]
            for entry, _ in listing.unplaced:
                try:
                    found.append(benchmarks._add("/".join(entry.parts), "all", _text_columns([entry], options)))
                except LfsPointerError:
                    raise
                except UserError as error:
                    say(f"Skipping {error}")
            if not any(found):
                raise UserError(f"--exclude {source}: there is no text here to exclude")
        return benchmarks

    @property
    def excluded(self) -> list[ExcludedSplit]:
        """A record of each split that the texts came from."""
        return list(self._records)

    def _add(self, dataset: str, split: str, columns: Sequence[Sequence[str]]) -> bool:
        if not columns:
            return False
        first, *others = map(fingerprint_texts, columns)
        record = ExcludedSplit(
            dataset=dataset,
            split=split,
            items=len(columns[0]),
            fingerprint=first,
            other_columns=tuple(sorted(set(others) - {first})),
        )
        self._records[record] = None
        self.texts.update(*columns)
        return True

    def _add_dataset(self, files: DatasetFiles, options: ReadOptions) -> bool:
        present = [
            split
            for split in SPLITS[1:]
            if self._add(files.name, split, _text_columns(files.splits.get(split, []), options))
        ]
        train = files.splits.get("train", [])
        missing = missing_splits(["train", *present])
        if train and (missing or not all(entry.is_surely_train for entry in train)):
            columns = _text_columns(train, options)
            if self._add(files.name, "all", columns):
                if any(entry.is_surely_train for entry in train) and missing:
                    say(f"{files.name}: train is excluded too, since any part of it may become the {missing[0]} split")
                sides = [(side_of(text, missing, options.split_seed), text) for text in columns[0]]
                cut = {fingerprint_texts(text for side, text in sides if side == split) for split in missing}
                self._cut[fingerprint_texts(columns[0])] = cut
                return True
        return bool(present)

    def index(self) -> BenchmarkIndex | None:
        return BenchmarkIndex.of(sorted(self.texts)) if self.texts else None

    def same_as(self, recorded: Sequence[ExcludedSplit]) -> bool:
        """Whether data with that record was kept clear of these benchmarks and no others, in whatever order or name.

        A record may name just the dev and test splits that this seed cuts from a file.
        """
        theirs = fingerprints(recorded)
        for each in self.excluded:
            cut = self._cut.get(each.fingerprint)
            if each.fingerprint not in theirs and not (cut and cut <= theirs):
                return False
        ours = fingerprints(self.excluded).union(*self._cut.values())
        return all(each.fingerprint in ours for each in recorded)
