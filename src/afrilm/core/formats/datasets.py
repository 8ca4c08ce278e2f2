"""Data sets, each with its train, dev and test split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from afrilm.core.console import say
from afrilm.core.errors import UserError
from afrilm.core.example import text_key
from afrilm.core.formats.discovery import DatasetFiles, Entry, list_datasets
from afrilm.core.formats.examples import NoExamples, NoLabels, ReadOptions, Split, text_fingerprint
from afrilm.core.formats.files import SUFFIXES, unlabelled_split
from afrilm.core.formats.labels import has_hidden_labels, has_placeholders, unify_labels
from afrilm.core.layout.splits import SPLITS
from afrilm.core.outputs import hash_json


@dataclass(frozen=True)
class Dataset:
    name: str
    splits: Mapping[str, Split]
    carved: tuple[str, ...]  # The splits that the data lacked, which were cut from its training split.
    second: Dataset | None = None  # The same files, read for `Split.second_task`.


def missing_splits(present: Sequence[str]) -> tuple[str, ...]:
    """Those that will be cut from train."""
    return tuple(split for split in ("dev", "test") if split not in present and "train" in present)


def side_of(text: str, missing: Sequence[str], seed: int) -> str:
    """About a tenth of train goes to each missing split. The text decides, so duplicates stay on one side."""
    tenth = int(hash_json([seed, text_key(text)]), 16) % 10
    return missing[tenth] if tenth < len(missing) else "train"


def _carve(whole: Split, missing: Sequence[str], seed: int) -> dict[str, Split]:
    sides = [side_of(example.text, missing, seed) for example in whole.examples]
    splits, fingerprint = {}, text_fingerprint(whole)
    for split in ("train", *missing):
        examples = [example for example, side in zip(whole.examples, sides, strict=True) if side == split]
        if not examples:
            raise UserError(
                f"{whole.place}: too few examples to cut a {split} split from; supply train, dev and test files"
            )
        splits[split] = replace(whole, examples=examples, cut_from=fingerprint)
    return splits


def _read(entries: Sequence[Entry], options: ReadOptions, labelled: bool) -> Split:
    """The files of one split, joined."""
    parts = []
    for entry in entries:
        try:
            file = entry.open(options)
        except NoExamples:
            if len(entries) > 1:
                say(f"Skipping {entry.place}: it is empty")
            continue
        parts.append(file.split(options, labelled=True) if labelled else unlabelled_split(file, options))
    if not parts:
        raise NoExamples(entries[0].place)
    first = parts[0]
    for part in parts:
        if (part.tasks, part.layout) != (first.tasks, first.layout):
            raise UserError(f"{part.place} is {part.layout}, but {first.place}, of the same split, is {first.layout}")
    if len(parts) == 1:
        return first
    examples = [example for part in parts for example in part.examples]
    return replace(first, place=f"{first.place} and {len(parts) - 1} more", examples=examples)


def _read_test(entries: Sequence[Entry], options: ReadOptions, known: Split | None) -> Split:
    """A test split may come without its labels, if another split, the `known` one, shows what they would be."""
    try:
        test = _read(entries, options, labelled=True)
    except NoLabels as error:
        if known is None:
            raise
        reason = str(error)
    else:
        if known is None or not has_hidden_labels(test, known):
            return test
        reason = f"{test.place}: every label is {(*test.examples[0].tags, 0)[0]!r}"
    test = _read(entries, options.model_copy(update={"task": options.task or known.tasks[-1]}), labelled=False)
    say(f"Taking the test labels as hidden ({reason})")
    return replace(test, tasks=known.tasks, hidden=True)


def refuse_placeholders(split: Split, train: Split | None = None) -> None:
    if has_placeholders(split, train):
        raise UserError(
            f"{split.place}: every label is {split.examples[0].tags[0]!r}, as where labels are hidden; "
            "check the file and --label_column"
        )


def _read_dataset(files: DatasetFiles, options: ReadOptions, labelled: bool) -> Dataset:
    if files.ambiguity:
        raise UserError(files.ambiguity)
    splits: dict[str, Split] = {}
    for name in SPLITS:
        if name not in files.splits:
            continue
        entries, first = files.splits[name], next(iter(splits.values()), None)
        try:
            if labelled and name == "test":
                splits[name] = _read_test(entries, options, first)
            else:
                splits[name] = _read(entries, options, labelled)
        except NoExamples:
            # A set that is only for testing on may come with empty files for the other splits.
            if splits or name == "test" or set(files.splits) == {name}:
                raise
            say(f"Skipping {entries[0].place}: it is empty")
            continue
        if labelled and not splits[name].hidden:
            refuse_placeholders(splits[name], first)
            if (
                len(splits[name].tasks) == 1 and not options.task
            ):  # The other splits need show no evidence of their own.
                options = options.model_copy(update={"task": splits[name].tasks[0]})
    if not splits:
        raise NoExamples(files.name)

    splits = dict(zip(splits, unify_labels(list(splits.values())), strict=True))
    if missing := missing_splits(list(splits)):
        splits |= _carve(splits["train"], missing, options.split_seed)
    return Dataset(files.name, {name: splits[name] for name in SPLITS if name in splits}, missing)


def _with_second_task(files: DatasetFiles, dataset: Dataset, options: ReadOptions) -> Dataset:
    if task := next(iter(dataset.splits.values())).second_task:
        try:
            return replace(dataset, second=_read_dataset(files, options.model_copy(update={"task": task}), True))
        except UserError as error:
            say(f"Skipping the {task} labels of {dataset.name}: {error}")
    return dataset


def find_datasets(sources: Sequence[str], options: ReadOptions, labelled: bool = True) -> list[Dataset]:
    """Each source is a file, a folder of splits, a folder of such folders, or a Hub data set."""
    datasets = []
    for source in sources:
        listing = list_datasets(source)
        for entry, reason in listing.unplaced:
            say(f"Skipping {entry.place}: {reason}")
        if not listing.datasets:
            raise UserError(f"{source}: no data files here; they end in {', '.join(SUFFIXES)}")
        datasets += [
            _with_second_task(files, _read_dataset(files, options, labelled), options) for files in listing.datasets
        ]
    return datasets
