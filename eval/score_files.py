"""`afrilm score`: a file of predictions against its gold file."""

import re
import unicodedata
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from afrilm.core.console import console, say
from afrilm.core.errors import UserError
from afrilm.core.example import Example
from afrilm.core.formats.columns import find_column
from afrilm.core.formats.conll import Columns
from afrilm.core.formats.conllu import Treebank
from afrilm.core.formats.datasets import refuse_placeholders
from afrilm.core.formats.examples import TEXT_TASKS, DataFile, ReadOptions, Split, tasks_of
from afrilm.core.formats.files import open_file
from afrilm.core.formats.labels import unify_labels
from afrilm.core.formats.records import Records
from afrilm.eval.metrics import Scores
from afrilm.eval.prediction_columns import PredictionFile, list_label_keys, select_predicted_trees
from afrilm.eval.tasks import named

_NUMBER = re.compile(r"-?[\d.,]+(e-\d+)?")


class _Pairing(NamedTuple):
    gold: Split
    predicted: Split
    tasks: list[str]
    is_gold_copy: bool  # Whether the predictions equal the gold labels, and come from a column of the same name.


def _words(example: Example) -> list[str]:
    return [" ".join(unicodedata.normalize("NFC", word).split()) for word in example.words]


def _check_aligned(gold: Split, predicted: Split) -> None:
    for true, guess in zip(gold.examples, predicted.examples, strict=False):
        for index, (expected, found) in enumerate(zip_longest(_words(true), _words(guess))):
            if expected != found:
                here, there = ("the sentence's end" if word is None else repr(word[:40]) for word in (found, expected))
                raise UserError(
                    f"{predicted.place}:{guess.line_of(index)}: this is not the text of {gold.place}:"
                    f"{true.line_of(index)} ({here} against {there}); predictions must have the same words in the "
                    "same order"
                )
    if len(gold.examples) != len(predicted.examples):
        raise UserError(
            f"{predicted.place} has {len(predicted.examples):,} items and {gold.place} has {len(gold.examples):,}; "
            "predict them all"
        )


def _options_for(file: DataFile, options: ReadOptions) -> ReadOptions:
    """A column flag may be meant for just one of the two files."""
    flags = {flag: getattr(options, flag) for flag in ("text_column", "label_column")}
    return options.model_copy(
        update={flag: None for flag, asked in flags.items() if asked and not find_column(file.columns, asked)}
    )


def _refuse_foreign_numbers(gold: Split, predicted: Split) -> None:
    """Raise for class ids or probabilities, which would all count as wrong labels."""
    known, found = ({key for keys in list_label_keys(split) for key in keys} for split in (gold, predicted))
    numbers = sorted(filter(_NUMBER.fullmatch, found - known))
    has_fractions = not all(number.lstrip("-").isdecimal() for number in numbers)
    if numbers and all(map(_NUMBER.fullmatch, found)) and (has_fractions or not any(map(_NUMBER.fullmatch, known))):
        raise UserError(
            f"{predicted.place}: the predictions are numbers such as {numbers[0]}, and the gold labels are such as "
            f"{min(known)!r}; convert ids or probabilities to labels"
        )


def _read_gold(gold_file: DataFile, file: DataFile, options: ReadOptions) -> Split:
    """A column flag that only `file` has a column for is left out."""
    for_gold, for_predicted = _options_for(gold_file, options), _options_for(file, options)
    is_unknown = any(
        getattr(options, flag) and not (getattr(for_gold, flag) or getattr(for_predicted, flag))
        for flag in ("text_column", "label_column")
    )
    return gold_file.split(options if is_unknown else for_gold, labelled=True)


def _pair_columns(
    gold_file: DataFile, gold: Split, file: DataFile, options: ReadOptions, prediction_column: str | None
) -> _Pairing:
    tasks = tasks_of(gold, options.task)
    refuse_placeholders(gold)
    for task in tasks:
        if reason := named(task).why_meaningless(gold.examples, "gold"):
            raise UserError(f"{gold.place}: {reason}")
    reading, trees = _options_for(file, options), select_predicted_trees(file)

    if isinstance(file, Records | Columns) and "parse" not in tasks[:1] and trees is file:
        finder = PredictionFile(file, gold_file, gold, reading.model_copy(update={"task": tasks[0]}))
        if prediction_column:
            column = finder.find_named(prediction_column, "prediction_column")
        elif reading.label_column and not find_column(gold_file.columns, reading.label_column):
            column = finder.find_named(reading.label_column, "label_column")
        else:
            column = finder.choose()
        predicted, has_gold_name = finder.read(column), finder.has_gold_name(column)
        tasks = tasks if has_gold_name else tasks[:1]  # Trees beside added tags are the gold trees.
    else:
        update = {
            "task": tasks[0] if len(tasks) == 1 else None,
            "label_column": prediction_column or reading.label_column,
        }
        predicted, has_gold_name = trees.split(reading.model_copy(update=update), labelled=True), trees is file
        replaced = file.list_replaced_columns() if isinstance(file, Treebank) else [] if trees is file else ["head"]
        if replaced and len(tasks) > 1:  # `predict` leaves the other task's gold labels in the file.
            tasks = [
                task for task in tasks if any((name in ("head", "deprel")) == (task == "parse") for name in replaced)
            ]
    _check_aligned(gold, predicted)
    tasks = [task for task in tasks if task in predicted.tasks] or tasks_of(predicted, tasks[0])
    if tasks[0] in TEXT_TASKS:
        _refuse_foreign_numbers(gold, predicted)
    is_equal = list_label_keys(gold) == list_label_keys(predicted) and all(
        (true.heads, true.relations) == (guess.heads, guess.relations)
        for true, guess in zip(gold.examples, predicted.examples, strict=True)
    )
    return _Pairing(gold, predicted, tasks, has_gold_name and is_equal)


def _pair_predicted_task(
    gold_file: DataFile, gold: Split, file: DataFile, options: ReadOptions, prediction_column: str | None
) -> _Pairing:
    """Where the gold file has both spans and a class, a file of predictions has a copy of the other task's labels."""
    pairings, failures = [], {}
    for task in gold.tasks[0], gold.second_task:
        task_options = options.model_copy(update={"task": task})
        with console.capture():  # The gold file's notices have been printed.
            task_gold = _read_gold(gold_file, file, task_options)
            try:
                pairings.append(_pair_columns(gold_file, task_gold, file, task_options, prediction_column))
            except UserError as error:
                failures[task_gold.label_column] = error
    changed = [pairing for pairing in pairings if not pairing.is_gold_copy]
    if len(changed) > 1:
        both = " and ".join(pairing.tasks[0] for pairing in changed)
        raise UserError(f"{file.place} has predictions for {both}; choose one with --task")
    for column, failure in failures.items():
        if not pairings or (not changed and column in file.columns):
            raise failure
    pairing = (changed or pairings)[0]
    say(f"These are the scores for {pairing.tasks[0]}")
    return pairing


def score_files(
    gold_path: Path, predicted_path: Path, options: ReadOptions, strict: bool, prediction_column: str | None = None
) -> Scores:
    """For CoNLL-U with no task given, the scores of all that both files hold."""
    if options.task:
        named(options.task)  # Refuses a name that no task has.
    gold_file = open_file(gold_path, options)
    is_one_file = predicted_path.exists() and predicted_path.samefile(gold_path)
    header_options = options.model_copy(update={"label_column": prediction_column or options.label_column})
    file = gold_file if is_one_file else open_file(predicted_path, header_options)
    gold = _read_gold(gold_file, file, options)
    pair = _pair_predicted_task if gold.second_task else _pair_columns
    gold, predicted, tasks, is_gold_copy = pair(gold_file, gold, file, options, prediction_column)

    if is_one_file and is_gold_copy:
        say(f"{gold.place}: {gold.layout}; {len(gold.examples):,} items, scored against themselves")
    else:
        remark = ", identical in both files" if is_gold_copy else ""
        say(f"Gold: {gold.layout}. Predicted: {predicted.layout}. {len(gold.examples):,} items{remark}")
    gold, predicted = unify_labels([gold, predicted])
    return {
        name: value
        for task in tasks
        for name, value in named(task).score(gold.examples, predicted.examples, strict).items()
    }
