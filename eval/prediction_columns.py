"""Finds the column that holds the predictions, in a file that may also hold a copy of the gold labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from afrilm.core.console import console
from afrilm.core.errors import UserError
from afrilm.core.formats import columns as names
from afrilm.core.formats.conll import Columns
from afrilm.core.formats.examples import DataFile, ReadOptions, Split
from afrilm.core.formats.label_sets import indicator_columns
from afrilm.core.formats.labels import label_key
from afrilm.core.formats.records import Records

_LABEL_NAMES = set.union(names.ANY_TAG_NAMES, names.SPAN_NAMES, *names.CLASS_NAMES, *names.TAG_NAMES.values())
_CONFIDENCE = re.compile(r"[01]|0\.\d+|[\d.]+e-\d+|\{.*\}")


class Candidate(NamedTuple):
    """One column, or a 0/1 column for each label."""

    columns: tuple[str, ...]
    labels: tuple[str, ...] = ()  # The label that each 0/1 column marks.

    @property
    def name(self) -> str:
        return self.columns[0]


class _Reading(NamedTuple):
    is_copy: bool  # Whether its labels equal the gold labels.
    has_gold_labels: bool  # Whether it uses the gold file's labels.


def list_label_keys(split: Split) -> list[tuple[str, ...]]:
    """Return each example's labels in a spelling and an order that can be compared between files."""
    keys = ([label_key("O" if tag == "OUT" else tag) for tag in example.tags] for example in split.examples)
    return [tuple(sorted(each) if "multilabel" in split.tasks else each) for each in keys]


def _get_values(file: DataFile, column: str) -> list[str]:
    if isinstance(file, Records):
        return [label_key("" if (value := record.get(column)) is None else str(value)) for _, record in file.records]
    return file.get_cells(column) if isinstance(file, Columns) else []


def _find_indicator_groups(columns: Sequence[str], labels: Sequence[str]) -> list[Candidate]:
    """Return the sets of columns that name every label with one prefix and suffix, such as `joy_pred`, `fear_pred`."""
    by_key, groups = {names.column_key(column): column for column in columns}, []
    for key in by_key:
        for match in re.finditer(re.escape(names.column_key(labels[0])), key):
            members = [key[: match.start()] + names.column_key(label) + key[match.end() :] for label in labels]
            if all(member in by_key for member in members):
                groups.append(Candidate(tuple(by_key[member] for member in members), tuple(labels)))
    return groups


@dataclass(frozen=True)
class PredictionFile:
    file: Records | Columns
    gold_file: DataFile
    gold: Split
    options: ReadOptions  # Their `task` is that of the labels to find.

    @cached_property
    def _text_column(self) -> str:
        if isinstance(self.file, Columns):
            return self.file.find_word_column(self.options)
        asked = self.options.text_column or self.gold.text_column
        found = names.find_column(self.file.columns, asked) if asked else None
        candidates = [found] if found else self.file.find_text_candidates(self.options.task)
        return names.choose_column(self.file.place, self.file.columns, candidates, "text_column")

    @cached_property
    def candidates(self) -> list[Candidate]:
        columns = [column for column in self.file.columns if column != self._text_column]
        groups = []
        if self.options.task == "multilabel" and isinstance(self.file, Records):
            labels = self.gold.indicator_columns or sorted({tag for each in self.gold.examples for tag in each.tags})
            groups = _find_indicator_groups(columns, labels)
            marked = tuple(indicator_columns([record for _, record in self.file.records], columns))
            if marked and len(groups) < 2 and not self.gold.indicator_columns and self.gold.label_column not in columns:
                groups = [Candidate(marked, marked)]  # They may include labels that the gold file never uses.
        grouped = {column for group in groups for column in group.columns}
        return [*groups, *(Candidate((column,)) for column in columns if column not in grouped)]

    def read(self, candidate: Candidate) -> Split:
        options = self.options.model_copy(update={"text_column": self._text_column, "label_column": candidate.name})
        if isinstance(self.file, Columns):
            return self.file.split(options, labelled=True)
        return self.file.read_predictions(options, dict(zip(candidate.labels, candidate.columns, strict=False)))

    def has_gold_name(self, candidate: Candidate) -> bool:
        """Return whether `candidate` is the column that holds the labels in the gold file."""
        if isinstance(self.file, Columns) and candidate.name.isdecimal():
            return len(self.file.columns) == len(self.gold_file.columns) and candidate.name == self.gold.label_column
        gold_columns = self.gold.indicator_columns or (self.gold.label_column or "",)
        return list(map(names.column_key, candidate.columns)) == list(map(names.column_key, gold_columns))

    def _is_unchanged(self, candidate: Candidate) -> bool:
        """Return whether the gold file has the same column with the same values."""
        by_key = {names.column_key(column): column for column in self.gold_file.columns}
        return all(
            (key := names.column_key(column)) in by_key
            and _get_values(self.file, column) == _get_values(self.gold_file, by_key[key])
            for column in candidate.columns
        )

    def _is_metadata(self, candidate: Candidate) -> bool:
        """Return whether a column that does not hold the gold file's labels is explained otherwise."""
        if isinstance(self.file, Columns):
            cells = self.file.get_cells(candidate.name)
            is_other_task = {self.file.kinds[candidate.name], self.options.task} in ({"pos", "ner"}, {"chunk", "ner"})
            return is_other_task or (candidate.name == self.file.columns[0] and all(map(str.isdecimal, cells)))
        values = _get_values(self.file, candidate.name)
        return names.is_id_name(candidate.name) and len(set(values)) == len(values) and not self.gold.indicator_columns

    def _holds_confidences(self, candidate: Candidate) -> bool:
        """Return whether every value is a number from 0 to 1, with some fractions, or an object such as `scores`."""
        values = set(_get_values(self.file, candidate.name))
        return (names.column_key(candidate.name) == "score" or not values <= {"0", "1"}) and all(
            map(_CONFIDENCE.fullmatch, values)
        )

    def _try_reading(self, candidate: Candidate) -> _Reading:
        try:
            with console.capture():  # The reader's notices would repeat for every column.
                split = self.read(candidate)
        except UserError:
            return _Reading(False, False)
        if self.options.task not in split.tasks or not any(_get_values(self.file, candidate.name)):
            return _Reading(False, False)
        gold_keys, keys = list_label_keys(self.gold), list_label_keys(split)
        known, found = {key for each in gold_keys for key in each}, [key for each in keys for key in each]
        shared = [key for key in found if key in known]
        # A count or an id may equal a numbered class by chance, so numbers need a majority.
        is_recognised = (
            self.options.task == "ner" or 2 * len(shared) >= len(found) or not all(map(str.isdecimal, shared))
        )
        return _Reading(keys == gold_keys, is_recognised)

    def _refuse(self, candidates: Sequence[Candidate]) -> UserError:
        listed = ", ".join(repr(each.name) + ("..." if each.labels else "") for each in candidates)
        return UserError(
            f"{self.file.place}: the predictions could be in any of the columns {listed}; name theirs with "
            "--prediction_column (--label_column is for the gold labels)"
        )

    def find_named(self, asked: str, flag: str) -> Candidate:
        """Return the candidate that includes the column `asked`."""
        column = names.asked_column(self.file.place, self.file.columns, asked, flag)
        found = [candidate for candidate in self.candidates if column in candidate.columns]
        if not found:
            raise UserError(f"{self.file.place}: --{flag} {asked} is the column of the text")
        return found[0]

    def choose(self) -> Candidate:
        """Return the predictions' column. One that equals the gold labels is chosen only if no other could be meant."""
        own = [candidate for candidate in self.candidates if self.has_gold_name(candidate)]
        others = [candidate for candidate in self.candidates if candidate not in own]
        if not own and len(others) < 2:
            if not others:
                raise UserError(f"{self.file.place}: it has only text, and no column of predictions")
            return others[0]
        added = [candidate for candidate in others if not self._is_unchanged(candidate)]
        readings = {candidate: self._try_reading(candidate) for candidate in (*own, *added)}
        added = [each for each in added if readings[each].has_gold_labels or not self._is_metadata(each)]
        is_own_changed = any(not readings[candidate].is_copy for candidate in own)
        if not added:
            return own[0] if is_own_changed else self._choose_unchanged(own, others)

        differing = [each for each in added if readings[each].has_gold_labels and not readings[each].is_copy]
        named = [each for each in added if names.is_prediction_name(each.name)]
        if is_own_changed and not named and not differing:
            return own[0]
        chosen = named or differing or [each for each in added if names.column_key(each.name) in _LABEL_NAMES] or added
        is_contested = is_own_changed and not named
        if len(chosen) == 1 and readings[chosen[0]].is_copy:
            rivals = [each for each in added if not readings[each].is_copy and not self._holds_confidences(each)]
            is_contested |= is_own_changed or bool(differing or rivals) or (not own and not named and len(added) > 1)
        elif isinstance(self.file, Columns) and not named:  # As for conlleval, the predictions follow the gold tags.
            is_contested |= any(readings[each].is_copy for each in added[added.index(chosen[0]) + 1 :])
        if all(readings[each].is_copy for each in (*own, *added)):
            return chosen[-1]
        if len(chosen) > 1 or is_contested:
            raise self._refuse([*own, *added])
        return chosen[0]

    def _choose_unchanged(self, own: Sequence[Candidate], others: Sequence[Candidate]) -> Candidate:
        """Choose in a file that adds nothing to the gold file: perfect predictions, or one file with both columns."""
        others = [candidate for candidate in others if not self._is_metadata(candidate)]
        readings = {candidate: self._try_reading(candidate) for candidate in others}
        named = [each for each in others if names.is_prediction_name(each.name)]
        differing = [each for each in others if readings[each].has_gold_labels and not readings[each].is_copy]
        chosen = named or differing or own
        is_guess = not named and bool(differing) and self.file is not self.gold_file
        if len(chosen) != 1 or is_guess or (named and differing and readings[named[0]].is_copy):
            raise self._refuse([*own, *dict.fromkeys([*named, *differing] if chosen else others)])
        return chosen[0]


def select_predicted_trees(file: DataFile) -> DataFile:
    """Return `file` with the trees that `predict` added to lists of words in place of the gold trees, if it has any."""
    if not (isinstance(file, Records) and {"predicted_head", "predicted_deprel"} <= set(file.columns)):
        return file
    records = [
        (line, record | {name: record.get(f"predicted_{name}") for name in ("head", "deprel")})
        for line, record in file.records
    ]
    return replace(file, records=records)
