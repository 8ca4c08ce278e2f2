"""Prepared data on disk: a manifest, a tokenizer, and a shard for each language and split.

A shard is two little-endian files: `.tokens` holds the ids of its sequences end to end, without special tokens, and
`.offsets` holds where each starts (8 bytes each, with the total at the end).
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from afrilm.core.errors import UserError
from afrilm.core.layout.folders import DataFolder
from afrilm.core.manifest import Manifest
from afrilm.core.outputs import hash_file, hash_json
from afrilm.core.ragged import Ragged

if TYPE_CHECKING:
    from tokenizers import Tokenizer

SPLITS = ("train", "eval")
_SAMPLE_TOKENS = 6_000_000


def token_type(vocab_size: int) -> str:
    return "<u2" if vocab_size <= 2**16 else "<u4"


def write_shard(folder: Path, language: str, split: str, parts: Iterable[Ragged], dtype: str) -> tuple[int, int]:
    """Writes a shard part by part, and returns how many sequences and tokens it has."""
    tokens = sequences = 0
    final = DataFolder(Path())  # `folder` gets its name once it is complete.
    with (
        (folder / final.tokens(language, split).name).open("wb") as ids,
        (folder / final.offsets(language, split).name).open("wb") as index,
    ):
        index.write(bytes(8))
        for part in parts:
            ids.write(part.values.astype(dtype).data)
            index.write((part.offsets[1:] + tokens).astype("<i8").data)
            tokens, sequences = tokens + len(part.values), sequences + len(part)
    return sequences, tokens


def sample_text(shards: Mapping[str, Ragged]) -> Ragged:
    """Evenly spaced sequences of all the shards: enough to count tokens in, however large the corpus."""
    total = sum(len(shard.values) for shard in shards.values())
    every = -(-total // _SAMPLE_TOKENS)
    return Ragged.join([shard.take(np.arange(0, len(shard), every)) for shard in shards.values()])


def hash_contents(folder: DataFolder) -> dict[str, str]:
    files = sorted([*folder.shards.iterdir(), *folder.tokenizer.iterdir()])
    return {path.relative_to(folder.path).as_posix(): hash_file(path) for path in files}


def _changed(path: Path) -> UserError:
    return UserError(f"{path}: missing or changed since it was prepared; copy the data again, or prepare it anew")


def _mapped(path: Path, dtype: str, count: int) -> np.ndarray:
    if not path.is_file() or path.stat().st_size != count * np.dtype(dtype).itemsize:
        raise _changed(path)
    return np.asarray(np.memmap(path, dtype, "r"))


@dataclass(frozen=True)
class PreparedData:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path) -> PreparedData:
        path = DataFolder(folder).manifest
        if not path.is_file():
            raise UserError(f"{folder}: no {path.name} here; make the data with `afrilm prepare CORPUS --out {folder}`")
        return cls(folder, Manifest.read(path))

    @property
    def tokenizer(self) -> Path:
        return DataFolder(self.folder).tokenizer

    def decoder(self) -> Tokenizer:
        """The tokenizer without transformers, to turn shards back into text."""
        from tokenizers import Tokenizer

        return Tokenizer.from_str((self.tokenizer / "tokenizer.json").read_text(encoding="utf-8"))

    @property
    def fingerprint(self) -> str:
        return hash_json(self.manifest.files)

    def verify(self) -> None:
        for name, expected in self.manifest.files.items():
            path = self.folder / name
            if not path.is_file() or hash_file(path) != expected:
                raise _changed(path)

    def shards(self, split: str) -> dict[str, Ragged]:
        """The memory-mapped sequences of each language that has any in `split`."""
        folder, found = DataFolder(self.folder), {}
        for language, stats in self.manifest.languages.items():
            counts = stats.train if split == "train" else stats.eval
            if counts.sequences:
                tokens = _mapped(folder.tokens(language, split), self.manifest.token_type, counts.tokens)
                found[language] = Ragged(tokens, _mapped(folder.offsets(language, split), "<i8", counts.sequences + 1))
        return found
