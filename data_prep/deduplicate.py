"""Drops each line that came before in its language. It needs eight bytes of memory for each line."""

import numpy as np

from afrilm.data_prep.clean import DropReason
from afrilm.data_prep.corpus import Language, kept


def _repeated_hashes(language: Language) -> np.ndarray:
    """Sorted, and each once."""
    hashes, filled = np.empty(language.count(kept), np.uint64), 0
    for block in language.blocks:
        own = block.hashes("exact", kept(block))
        hashes[filled : filled + len(own)] = own
        filled += len(own)
    hashes.sort()
    repeats = hashes[1:] == hashes[:-1]
    repeats[1:] &= ~repeats[:-1]  # Of several copies, the second alone.
    return hashes[1:][repeats]


def drop_duplicates(language: Language) -> None:
    repeated = _repeated_hashes(language)
    if not len(repeated):
        return
    seen = np.zeros(len(repeated), bool)
    for block in language.blocks:
        hashes = block.hashes("exact", kept(block))
        places = np.searchsorted(repeated, hashes).clip(max=len(repeated) - 1)
        is_repeated = repeated[places] == hashes
        lines, places = np.flatnonzero(kept(block))[is_repeated], places[is_repeated]
        distinct, first = np.unique(places, return_index=True)
        block.reasons[lines] = DropReason.duplicate
        block.reasons[lines[first[~seen[distinct]]]] = DropReason.kept
        seen[distinct] = True
