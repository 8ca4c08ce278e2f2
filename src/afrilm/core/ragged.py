"""Sequences of different lengths, stored end to end."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np


def offsets_of(lengths: np.ndarray | Sequence[int]) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(np.asarray(lengths, np.int64), out=offsets[1:])
    return offsets


def split_by_budget(offsets: Sequence[int], first: int, end: int, budget: int) -> list[int]:
    """Return the bounds of consecutive groups of the items from `first` to `end`: of at most `budget`, or one item."""
    bounds = [first]
    if offsets[end] - offsets[first] > budget:
        for index in range(first + 1, end):
            if offsets[index + 1] - offsets[bounds[-1]] > budget:
                bounds.append(index)
    return [*bounds, end]


@dataclass(frozen=True)
class Ragged:
    values: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[Sequence[int]]) -> Ragged:
        return cls(np.fromiter(chain.from_iterable(rows), np.int64), offsets_of([len(row) for row in rows]))

    @classmethod
    def join(cls, parts: Sequence[Ragged]) -> Ragged:
        lengths = np.concatenate([part.lengths for part in parts])
        return cls(np.concatenate([part.values for part in parts]), offsets_of(lengths))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> np.ndarray:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    @property
    def lengths(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def positions(self) -> np.ndarray:
        """Each value's place within its row."""
        return np.arange(len(self.values)) - np.repeat(self.offsets[:-1], self.lengths)

    @property
    def ends(self) -> np.ndarray:
        """For each value, the exclusive end index of its row."""
        return np.repeat(self.offsets[1:], self.lengths)

    def locate(self, rows: np.ndarray) -> Ragged:
        """The indices into `values` that make up each of `rows`."""
        starts = self.offsets[rows]
        lengths = self.offsets[rows + 1] - starts
        offsets = offsets_of(lengths)
        return Ragged(np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1]), offsets)

    def take(self, rows: np.ndarray) -> Ragged:
        places = self.locate(rows)
        return Ragged(self.values[places.values], places.offsets)

    def framed(self, first: int, last: int) -> Ragged:
        """Each row between `first` and `last`."""
        offsets = self.offsets + 2 * np.arange(len(self) + 1)
        values = np.empty(offsets[-1], np.int64)
        values[offsets[:-1]], values[offsets[1:] - 1] = first, last
        values[np.arange(len(self.values)) + 2 * np.repeat(np.arange(len(self)), self.lengths) + 1] = self.values
        return Ragged(values, offsets)
