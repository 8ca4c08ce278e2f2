"""The cleaned corpus. Text and hashes are spooled to disk in blocks; memory holds six bytes for each line."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afrilm.core.ragged import Ragged
from afrilm.data_prep.clean import CleanedLines, DropReason


@dataclass
class Block:
    """About a megabyte of consecutive lines. The arrays have an entry for each line that was read."""

    path: Path
    reasons: np.ndarray
    guesses: np.ndarray
    scripts: np.ndarray
    starts_document: np.ndarray
    held_out: np.ndarray
    suspect: np.ndarray  # Seems to be in another language.

    @classmethod
    def write(cls, path: Path, lines: CleanedLines, file_starts: list[int], held_out: bool) -> Block:
        sentences = pa.LargeListArray.from_arrays(lines.sentence_hashes.offsets, lines.sentence_hashes.values)
        hashes = {"exact": lines.exact_hashes, "loose": lines.loose_hashes, "sentences": sentences}
        batch = pa.record_batch({"text": lines.text, "word_counts": lines.word_counts, **hashes})
        with path.open("wb") as file, pa.ipc.new_stream(file, batch.schema) as stream:
            stream.write_batch(batch)
        starts_document = lines.reasons == DropReason.empty
        starts_document[file_starts] = True
        count = len(lines.reasons)
        flags = np.full(count, held_out), np.zeros(count, bool)
        return cls(path, lines.reasons, lines.guesses, lines.scripts, starts_document, *flags)

    def _column(self, name: str) -> pa.Array:
        """Mapped, so that the other columns are not read."""
        with pa.memory_map(bytes(self.path)) as file:
            return pa.ipc.open_stream(file).read_next_batch()[name]

    def text(self, lines: np.ndarray) -> pa.Array:
        return self._column("text").filter(lines)

    def text_bytes(self, lines: np.ndarray) -> int:
        return int(pc.binary_length(self._column("text")).to_numpy()[lines].sum())

    def count_words(self, lines: np.ndarray) -> int:
        return int(self._column("word_counts").to_numpy()[lines].sum())

    def hashes(self, kind: Literal["exact", "loose"], lines: np.ndarray) -> np.ndarray:
        return self._column(kind).to_numpy()[lines]

    def sentence_hashes(self, lines: np.ndarray) -> Ragged:
        chosen = self._column("sentences").filter(lines)
        return Ragged(chosen.values.to_numpy().copy(), chosen.offsets.to_numpy().copy())


# Chooses lines of a block. `Language` calls it once for each block, in order.
type Selection = Callable[[Block], np.ndarray]


def kept(block: Block) -> np.ndarray:
    return block.reasons == DropReason.kept


def training(block: Block) -> np.ndarray:
    return kept(block) & ~block.held_out


def held_out(block: Block) -> np.ndarray:
    return kept(block) & block.held_out


@dataclass(frozen=True)
class Chunk:
    text: pa.Array
    runs: np.ndarray  # Consecutive lines of one document have the same number.


@dataclass
class Language:
    blocks: list[Block] = field(default_factory=list)
    lookalikes: Counter[str] = field(default_factory=Counter)
    repaired_count: int = 0  # Lines that were double-encoded.
    unescaped_count: int = 0  # Lines that had backslash escapes.
    size: int = 0  # Bytes of text, once repeats and other languages are dropped.

    def count(self, selection: Selection) -> int:
        return sum(int(np.count_nonzero(selection(block))) for block in self.blocks)

    def count_bytes(self, selection: Selection) -> int:
        return sum(block.text_bytes(selection(block)) for block in self.blocks)

    def drop_counts(self) -> Counter[DropReason]:
        totals = np.sum([np.bincount(block.reasons, minlength=len(DropReason)) for block in self.blocks], axis=0)
        return Counter(dict(zip(DropReason, totals.tolist(), strict=True)))

    def chunks(self, selection: Selection, size: int) -> Iterator[Chunk]:
        """The selected lines, about `size` bytes at a time. A kept line that is not selected ends a run."""
        texts, runs, filled, last_run = [], [], 0, 0
        for block in self.blocks:
            lines = selection(block)
            numbers = last_run + np.cumsum(block.starts_document | (kept(block) & ~lines))
            last_run = numbers[-1]
            if lines.any():
                texts.append(block.text(lines))
                runs.append(numbers[lines])
                filled += texts[-1].nbytes
            if texts and (filled >= size or block is self.blocks[-1]):
                chunk = Chunk(pa.concat_arrays(texts), np.concatenate(runs))
                texts, runs, filled = [], [], 0
                yield chunk

    def sample(self, selection: Selection, size: int) -> pa.Array:
        """The text of the selected lines, evenly thinned to about `size` bytes."""
        count = self.count(selection)
        every = 1 + self.count_bytes(selection) // size
        chosen = np.zeros(count, bool)
        chosen[every - 1 :: every] = True
        texts = [chunk.text for chunk in self.chunks(among(selection, chosen), size)]
        return pa.concat_arrays([pa.array([], pa.large_string()), *texts])


def among(selection: Selection, chosen: np.ndarray) -> Selection:
    """For one pass over a language. `chosen` has a flag for each of its lines that `selection` selects."""
    done = 0

    def select(block: Block) -> np.ndarray:
        nonlocal done
        lines = selection(block)
        count = int(np.count_nonzero(lines))
        lines[lines.copy()] = chosen[done : done + count]
        done += count
        return lines

    return select
