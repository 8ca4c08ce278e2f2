"""From a path or a Hub name to the files of each data set. No file is read yet."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from afrilm.core.console import say
from afrilm.core.errors import printable
from afrilm.core.formats.arrow import read_arrow
from afrilm.core.formats.examples import DataFile, ReadOptions
from afrilm.core.formats.files import SUFFIXES, open_file
from afrilm.core.hub import read_hub
from afrilm.core.layout.splits import SplitName, named_split, without_split
from afrilm.core.outputs import MARK
from afrilm.core.text import plain_name, why_not_data

_LABEL_LIST = re.compile(r"(labels?|class(es)?|tags?|tag_?set|label_?(list|map|names))\.(txt|json)", re.IGNORECASE)
_NOT_TEXT = re.compile(r"\.(py|sh|ipynb|ya?ml|toml|log|lock|png|jpe?g|gif|svg|pdf|docx?|wav|mp3|flac|pkl|pt|bin|npy)")
_SHARD = re.compile(r"\d+-of-\d+")
_NUMBERED_PART = re.compile(r"(part|shard|chunk|data)?\d*", re.IGNORECASE)
_LANGUAGE_TAG = re.compile(r"[a-z]{2,3}(-[A-Z][a-z]{3})?")


@dataclass(frozen=True)
class Entry:
    """A file, or a split of a Hub data set."""

    place: str
    parts: tuple[str, ...]  # Its path, below the one that the user gave.
    open: Callable[[ReadOptions], DataFile]

    @property
    def has_data_suffix(self) -> bool:
        return plain_name(Path(self.parts[-1])).suffix.lower() in SUFFIXES

    @property
    def stems(self) -> tuple[str, ...]:
        name = plain_name(Path(self.parts[-1]))
        return *self.parts[:-1], name.stem if self.has_data_suffix else name.name

    @property
    def is_surely_train(self) -> bool:
        """`test/train_stations.txt` is not."""
        return set(map(named_split, self.stems)) - {None} == {"train"}


@dataclass
class DatasetFiles:
    name: str
    splits: dict[SplitName, list[Entry]] = field(default_factory=dict)
    ambiguity: str | None = None  # Why these files cannot be taken for one data set.


@dataclass(frozen=True)
class Listing:
    datasets: list[DatasetFiles]
    unplaced: list[tuple[Entry, str]]  # Files that may hold data, but are no data set's. Each with the reason.


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    above = (*above, folder.resolve())
    for path in sorted(folder.iterdir()):
        reason = why_not_data(path.name)
        if (path / MARK).exists():
            reason = "an output of afrilm"
        elif path.is_dir():
            reason = "a link to a folder above it" if path.resolve() in above else reason
        elif not path.is_file():
            reason = "a broken link, or not a file"
        elif _LABEL_LIST.fullmatch(path.name):
            reason = "a list of labels"
        elif _NOT_TEXT.fullmatch(path.suffix.lower()):
            reason = "not a data file"
        if reason:
            say(f"Skipping {path}: {reason}")
        else:
            yield from _walk(path, above) if path.is_dir() else [path]


def _by_split(members: Sequence[tuple[SplitName, Entry]]) -> dict[SplitName, list[Entry]]:
    splits: dict[SplitName, list[Entry]] = {}
    for split, entry in members:
        splits.setdefault(split, []).append(entry)
    return splits


def _is_one_file(entries: Sequence[Entry]) -> bool:
    """Or the numbered shards of one."""
    return (
        len({(*each.parts[:-1], _SHARD.sub("", re.sub("-[0-9a-f]{16}", "", each.parts[-1]))) for each in entries}) == 1
    )


def _group(name: str, members: Sequence[tuple[SplitName, Entry]], depth: int) -> list[DatasetFiles]:
    """The data sets among files whose split is named by their path's part number `depth`."""
    whole = _by_split(members)
    if all(map(_is_one_file, whole.values())):
        return [DatasetFiles(name, whole)]

    in_folders = all(len(entry.parts) > depth + 1 for _, entry in members)
    keyed: dict[str, list[tuple[SplitName, Entry]]] = defaultdict(list)
    for split, entry in members:  # By what else their paths say, as in hau_train.txt or train/hau.txt.
        words = [word for stem in entry.stems[depth:] for word in without_split(_SHARD.sub("", stem))]
        keyed["-".join(word for word in words if not (in_folders and _NUMBERED_PART.fullmatch(word)))].append(
            (split, entry)
        )
    groups = {key: _by_split(group) for key, group in keyed.items()}
    datasets = [DatasetFiles(f"{name}/{key}".rstrip("/"), group) for key, group in groups.items()]

    are_languages = all(map(_LANGUAGE_TAG.fullmatch, groups))
    one_format = len({plain_name(Path(entry.parts[-1])).suffix for _, entry in members}) == 1
    if in_folders and one_format and len({entry.parts[depth] for _, entry in members}) == len(whole):
        if are_languages or (len(whole) > 1 and all(len(group) > 1 for group in groups.values())):
            return datasets
        return [DatasetFiles(name, whole)]  # The files in a split's folder are its parts.
    # With train_clean, train_noisy and test, the test file belongs to some train file, and nothing says to which.
    orphans = any("train" not in group for group in groups.values()) and any(
        "train" in group and "test" not in group for group in groups.values()
    )
    if all(_is_one_file(files) for group in groups.values() for files in group.values()) and (
        are_languages or not orphans
    ):
        return datasets
    listed = ", ".join("/".join(entry.parts[depth:]) for _, entry in members)
    ambiguity = f"{name}: more than one file could be the same split ({listed}); keep one of each in the folder"
    return [DatasetFiles(name, whole, ambiguity)]


def _arrange(name: str, entries: Sequence[Entry]) -> Listing:
    named: dict[tuple[str, ...], list[tuple[SplitName, Entry]]] = defaultdict(list)
    unnamed: dict[tuple[str, ...], list[Entry]] = defaultdict(list)
    for entry in entries:
        found = [(depth, split) for depth, stem in enumerate(entry.stems) if (split := named_split(stem))]
        if found:
            depth, split = found[-1]
            # In dev/hau.dev the folder is the split's, but in eval/hau/dev.txt it is not.
            while len(found) > 1 and found[-2] == (depth - 1, split) and not without_split(entry.stems[depth - 1]):
                depth, found = depth - 1, found[:-1]
            named[entry.parts[:depth]].append((split, entry))
        else:
            unnamed[entry.parts[:-1]].append(entry)

    listing = Listing([], [])
    for folder in sorted({*named, *unnamed}):
        own_name = printable("/".join((name, *folder)))
        members, loose = named.get(folder, []), unnamed.get(folder, [])
        if any(entry.has_data_suffix for _, entry in members):  # Then test.txt.orig is a leftover.
            listing.unplaced.extend(
                (entry, "not a data file's suffix") for _, entry in members if not entry.has_data_suffix
            )
            members = [(split, entry) for split, entry in members if entry.has_data_suffix]
        if members:
            listing.datasets.extend(_group(own_name, members, len(folder)))
            listing.unplaced.extend((entry, "its name says no split") for entry in loose)
            continue
        files = [entry for entry in loose if entry.has_data_suffix]
        listing.unplaced.extend((entry, "not a data file's suffix") for entry in loose if not entry.has_data_suffix)
        for entry in files:
            file_name = own_name if len(files) == 1 else f"{own_name}/{printable(entry.stems[-1])}"
            listing.datasets.append(DatasetFiles(file_name, {"train": [entry]}))
    return listing


def _name(path: Path) -> str:
    """`masakhaner/hau` for a language's folder: the same name as it has in its suite."""
    if path.is_file() and named_split(path.name):
        return _name(path.parent)
    stem = plain_name(path).stem if path.is_file() else path.name
    return f"{path.parent.name}/{stem}".lstrip("/") if len(stem) <= 3 else stem


def _is_split_folder(folder: Path) -> bool:
    """Anyone may have a folder called `dev` or `test`, so another split's folder must be beside it."""
    split = named_split(folder.name)
    if split is None or without_split(folder.name):
        return False
    return any(named_split(path.name) not in (None, split) and path.is_dir() for path in folder.parent.iterdir())


def _open_hub(place: str, data: object, options: ReadOptions) -> DataFile:
    return read_arrow(place, data)


def _from_hub(source: str) -> Listing:
    listing = Listing([], [])
    for configuration, splits in read_hub(source).items():
        name = f"{source.split(':')[0].split('/')[-1]}/{configuration}".removesuffix("/default")
        places = {key: f"{name} {key}" for key in splits}
        entries = [Entry(places[key], (key,), partial(_open_hub, places[key], data)) for key, data in splits.items()]
        found = _arrange(name, entries)
        listing.datasets.extend(found.datasets)
        listing.unplaced.extend((entry, "its name says no split") for entry, _ in found.unplaced)
    return listing


def list_datasets(source: str) -> Listing:
    """`source` is a file, a folder of splits, a folder of such folders, or a Hub data set."""
    given = Path(source)
    if not given.exists():
        return _from_hub(source)
    path = Path(os.path.normpath(given.absolute()))
    folder = path if path.is_dir() else path.parent
    above = (folder.name,) if _is_split_folder(folder) else ()
    name = printable(_name(folder.parent if above else path))
    if not path.is_dir():
        entry = Entry(source, (*above, path.name), partial(open_file, given))
        split = named_split(path.name) or named_split("".join(above)) or "train"
        return Listing([DatasetFiles(name, {split: [entry]})], [])
    entries = [
        Entry(str(file), (*above, *file.relative_to(given).parts), partial(open_file, file)) for file in _walk(given)
    ]
    return _arrange(name, entries)
