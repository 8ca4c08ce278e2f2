"""How much distinct text a corpus has, for sizing a model before the corpus is prepared."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import xxhash

from afrilm.core.text_repair import unescape_backslashes
from afrilm.data_prep.config import CleanConfig
from afrilm.data_prep.sources import Source, find_corpus
from afrilm.data_prep.spool import by_language_and_split, capped

_MOST_HASHES = 2**21  # Beyond this many lines, the distinct ones are estimated from a sample.
_HUB_SAMPLE = 16e6  # Bytes read of a split whose size the Hub states.
_HUB_MOST = 256e6  # And of one whose size it does not. The text is fetched again when it is prepared.


@dataclass(frozen=True)
class CorpusSize:
    """Of the distinct lines, before cleaning."""

    size: int  # Bytes.
    lines: int


def _distinct(blocks: Iterable[str]) -> np.ndarray:
    """Bytes and lines. The sample is of the lines whose hashes end in enough zeros, so copies stay together."""
    lengths, every = dict[int, int](), 1
    for block in blocks:
        if "\\" in block:
            block = "\n".join(map(unescape_backslashes, block.split("\n")))
        for line in block.encode().split(b"\n"):
            if line and (digest := xxhash.xxh3_64_intdigest(line)) % every == 0:
                lengths[digest] = len(line)
        if len(lengths) > _MOST_HASHES:
            every *= 2
            lengths = {digest: length for digest, length in lengths.items() if digest % every == 0}
    return np.array([sum(lengths.values()), len(lengths)], float) * every


def _on_hub(splits: Sequence[Source], cap: float) -> np.ndarray:
    stated, read = min(sum(split.size for split in splits), cap), 0
    most = min(_HUB_SAMPLE if stated else _HUB_MOST, cap)

    def start() -> Iterator[str]:
        nonlocal read
        for block in (block for split in splits for block in split.blocks()):
            read += len(block.encode())
            yield block
            if read >= most:
                return

    found = _distinct(start())
    return found * max(stated, most) / read if read >= most else found


def measure_corpus(name: str, settings: CleanConfig) -> CorpusSize:
    corpus, megabytes = find_corpus(name, settings), settings.max_language_mb
    groups = by_language_and_split(corpus.sources)
    if corpus.hub_dataset:
        size, lines = np.sum([_on_hub(group, (megabytes or np.inf) * 1e6) for group in groups], axis=0)
    else:
        size, lines = _distinct(text for group in groups for _, text in capped(group, megabytes, quiet=True))
    return CorpusSize(max(1, int(size)), max(1, int(lines)))
