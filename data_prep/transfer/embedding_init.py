"""Where the embedding of each token of a new vocabulary starts: as a weighted mix of the source model's rows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from anyascii import anyascii
from scipy import sparse
from tokenizers import models

from afrilm.core.cooccurrence import condensed, context_features
from afrilm.core.ragged import Ragged, offsets_of

_DIMENSIONS = 200
_FEWEST_USES = 5
_CONTEXT_SHARE = 0.5


def _speller(source: Any) -> Callable[[str], list[int]]:
    """From a token to its pieces in `source`, or to none. The inside of a word is spelt with pieces of the inside."""
    model = inner = source.backend_tokenizer.model
    prefix = model.continuing_subword_prefix if isinstance(model, models.WordPiece) else ""
    if prefix:
        pieces = {token: number for token, number in source.get_vocab().items() if token.startswith(prefix)}
        first = {token.removeprefix(prefix): number for token, number in pieces.items()}
        unknown = {source.unk_token: source.unk_token_id}
        inner = models.WordPiece(first | pieces | unknown, unk_token=source.unk_token, continuing_subword_prefix=prefix)

    def spell(token: str) -> list[int]:
        text = token.removeprefix(prefix)
        ids = [piece.id for piece in (model if text == token else inner).tokenize(text)]
        return [] if source.unk_token_id in ids else ids

    return spell


def _romanised(token: str) -> str:
    text = token.removeprefix("##").removeprefix("▁")
    latin = anyascii(text)
    return token.removesuffix(text) + ("".join(filter(str.isalnum, latin)) or latin.strip()[:1])


def shared_tokens(source: Any, target: Any) -> dict[int, int]:
    """The source's id for each of the target's that it has too. Special tokens go by their role, not their name."""
    old = source.get_vocab()
    shared = {number: old[token] for token, number in target.get_vocab().items() if token in old}
    for role in target.special_tokens_map:
        if getattr(source, f"{role}_id", None) is not None:
            shared[getattr(target, f"{role}_id")] = getattr(source, f"{role}_id")
    return shared


def by_spelling(source: Any, target: Any) -> tuple[sparse.csr_array, np.ndarray]:
    """The mix [target, source] that gives each token the mean of its source pieces, and which have none of their own.

    Those are spelt in Latin letters instead, so names and loan words start near what the source knows of them.
    """
    spell, shared = _speller(source), shared_tokens(source, target)
    tokens = target.convert_ids_to_tokens(range(len(target)))
    is_byte = [token.startswith("<0x") and len(token) == 6 for token in tokens]
    spellings = [
        [shared[number]] if number in shared else [] if is_byte[number] else spell(token)
        for number, token in enumerate(tokens)
    ]
    unspellable = np.array([not pieces for pieces in spellings])
    for number in np.flatnonzero(unspellable):
        latin = [] if is_byte[number] else spell(_romanised(tokens[number]))
        spellings[number] = latin or [source.unk_token_id]
    pieces = Ragged.of(spellings)
    weights = np.repeat(1 / pieces.lengths, pieces.lengths).astype(np.float32)
    return sparse.csr_array((weights, pieces.values, pieces.offsets), (len(target), len(source))), unspellable


def sparsemax(scores: np.ndarray) -> np.ndarray:
    """Each row's nearest weights that sum to 1, most of which are 0 (Martins and Astudillo, 2016)."""
    thresholds = (np.cumsum(-np.sort(-scores), 1) - 1) / np.arange(1, scores.shape[1] + 1)
    return (scores - thresholds.max(1, keepdims=True)).clip(0)


def with_contexts(spelt: sparse.csr_array, shared: Sequence[int], text: Ragged) -> sparse.csr_array:
    """Moves each new token towards the shared ones that occur in like contexts in `text`, in the manner of FOCUS.

    Its spelling keeps a share, because contexts alone cannot tell apart the tokens of a script that the source lacks.
    """
    size = spelt.shape[0]
    common, is_shared = np.bincount(text.values, minlength=size) >= _FEWEST_USES, np.isin(np.arange(size), shared)
    anchors, movers = np.flatnonzero(common & is_shared), common & ~is_shared
    if not (len(anchors) and movers.any()):
        return spelt
    vectors = condensed(context_features(text, size), _DIMENSIONS)
    groups = np.array_split(np.flatnonzero(movers), movers.sum() // 1000 + 1)
    likeness = sparse.vstack([sparse.csr_array(sparsemax(vectors[group] @ vectors[anchors].T)) for group in groups])
    placed = sparse.csr_array((np.ones(movers.sum()), np.arange(movers.sum()), offsets_of(movers)))
    staying = sparse.diags_array(1 - _CONTEXT_SHARE * movers)
    return (staying @ spelt + _CONTEXT_SHARE * placed @ likeness @ spelt[anchors]).astype(np.float32)
