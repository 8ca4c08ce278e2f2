"""Chooses the held-out lines, so that no sentence of any language is on both sides."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from afrilm.core.ragged import Ragged
from afrilm.data_prep.clean import DropReason
from afrilm.data_prep.corpus import Block, Language, held_out, kept, training

_RUN = 32  # Consecutive lines go to one side together, in runs of about this many, where sequences are documents.


def _scrambled(hashes: np.ndarray) -> np.ndarray:
    for odd in 0xBF58476D1CE4E5B9, 0x94D049BB133111EB:
        hashes = (hashes ^ hashes >> np.uint64(31)) * np.uint64(odd)
    return hashes ^ hashes >> np.uint64(31)


def _draws(language: Language, by_document: bool) -> Iterator[tuple[Block, np.ndarray]]:
    """A uniform number for each kept line, from its text alone, or from that of the first line of its run."""
    documents_before, last_document, last_draw = 0, -1, np.uint64(0)
    for block in language.blocks:
        documents = documents_before + np.cumsum(block.starts_document)
        documents_before, documents = documents[-1], documents[kept(block)]
        draws = _scrambled(block.hashes("loose", kept(block)))
        if not len(draws):
            continue
        if by_document:
            starts_run = (np.diff(documents, prepend=last_document) > 0) | (draws % np.uint64(_RUN) == 0)
            draws = np.append(last_draw, draws[starts_run])[np.cumsum(starts_run)]
            last_document, last_draw = documents[-1], draws[-1]
        yield block, draws


def _draw(language: Language, share: float, by_document: bool) -> None:
    """A line's own text decides its side, so it stays there when text is added or reordered."""
    extremes = [extreme for _, draws in _draws(language, by_document) for extreme in (draws.min(), draws.max())]
    if len(set(extremes)) > 1:
        lowest, highest = min(extremes), max(extremes)
        for block, draws in _draws(language, by_document):
            # However little text there is, something is held out and something is not.
            block.held_out[kept(block)] = ((draws < np.uint64(share * 2**64)) | (draws == lowest)) & (draws < highest)
    elif by_document:
        _draw(language, share, by_document=False)


def _sorted(hashes: Iterable[np.ndarray]) -> np.ndarray:
    joined = np.concatenate([np.zeros(0, np.uint64), *hashes])
    joined.sort()
    return joined


def _is_in(hashes: np.ndarray, sorted_hashes: np.ndarray) -> np.ndarray:
    if not len(sorted_hashes):
        return np.zeros(len(hashes), bool)
    return sorted_hashes.take(np.searchsorted(sorted_hashes, hashes), mode="clip") == hashes


def _rows_with(sentences: Ragged, sorted_hashes: np.ndarray) -> np.ndarray:
    return np.unique(np.repeat(np.arange(len(sentences)), sentences.lengths)[_is_in(sentences.values, sorted_hashes)])


def _drop_training_lines_in_eval(blocks: Sequence[Block]) -> None:
    given = _sorted(block.sentence_hashes(held_out(block)).values for block in blocks if block.held_out.any())
    for block in blocks if len(given) else ():
        lines = training(block)
        block.reasons[np.flatnonzero(lines)[_rows_with(block.sentence_hashes(lines), given)]] = DropReason.in_eval


def _return_shared_lines(drawn: Sequence[Block], blocks: Sequence[Block]) -> None:
    """A line that goes back to training may take further sentences there, so this repeats until none does."""
    candidates = _sorted(block.sentence_hashes(held_out(block)).values for block in drawn)
    is_trained = np.zeros(len(candidates), bool)
    for block in blocks if len(candidates) else ():
        hashes = np.sort(block.sentence_hashes(training(block)).values)
        is_trained[np.searchsorted(candidates, hashes[_is_in(hashes, candidates)])] = True
    trained = candidates[is_trained]
    while len(trained):
        returned = []
        for block in drawn:
            sentences = block.sentence_hashes(held_out(block))
            rows = _rows_with(sentences, trained)
            block.held_out[np.flatnonzero(held_out(block))[rows]] = False
            returned.append(sentences.take(rows).values)
        trained = _sorted(returned)


def hold_out(languages: Sequence[Language], share: float, by_document: bool) -> None:
    """A user's own eval text wins over training text that repeats it. Text that we drew goes back to training."""
    blocks = [block for language in languages for block in language.blocks]
    without_eval = [each for each in languages if not any(block.held_out.any() for block in each.blocks)]
    _drop_training_lines_in_eval(blocks)
    for language in without_eval:
        _draw(language, share, by_document)
    _return_shared_lines([block for language in without_eval for block in language.blocks], blocks)
