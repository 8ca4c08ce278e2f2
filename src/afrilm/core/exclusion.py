"""The record of which benchmark text was kept out of a corpus. It passes from the data to each model made from it."""

from collections.abc import Iterable

from afrilm.core.formats.examples import Split, text_fingerprint
from afrilm.core.records import Record


class ExcludedSplit(Record):
    dataset: str
    split: str  # `all` for a file that was excluded whole, because splits may be cut from it with any seed.
    items: int
    fingerprint: str  # Of its text.
    other_columns: tuple[str, ...] = ()  # The fingerprint of each other column of text, which was excluded too.


def fingerprints(excluded: Iterable[ExcludedSplit]) -> set[str]:
    return {fingerprint for each in excluded for fingerprint in (each.fingerprint, *each.other_columns)}


def excluded_by_both(earlier: Iterable[ExcludedSplit], later: Iterable[ExcludedSplit]) -> list[ExcludedSplit]:
    """What two stages of training both kept out, column by column."""
    kept_out = fingerprints(earlier)
    return [
        each.model_copy(update={"other_columns": tuple(filter(kept_out.__contains__, each.other_columns))})
        for each in later
        if each.fingerprint in kept_out
    ]


def was_excluded(excluded: Iterable[ExcludedSplit], split: Split) -> bool:
    """Whether the text of `split` was kept out: itself, or all of the file that it was cut from."""
    return not fingerprints(excluded).isdisjoint({text_fingerprint(split), split.cut_from})
