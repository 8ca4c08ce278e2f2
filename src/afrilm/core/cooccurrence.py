"""What the neighbours of each token in a text say about it."""

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from afrilm.core.ragged import Ragged

_WINDOW = 2  # Tokens on each side that make a context. A narrow one finds tokens that can stand in for each other.


def context_features(text: Ragged, size: int) -> sparse.csr_array:
    """A unit row for each token: how much more often than by chance it has each neighbour in each place (PPMI)."""
    sides, positions = [], text.positions
    for distance in range(1, _WINDOW + 1):
        later = np.flatnonzero(positions >= distance)
        pairs = text.values[later - distance], text.values[later]
        counts = sparse.coo_array((np.ones(len(later), np.float32), pairs), (size, size)).tocsr()
        sides += [counts, counts.T]
    counts = sparse.hstack(sides).tocoo()
    contexts = counts.sum(0) ** 0.75  # Or the rarest contexts would count the most.
    counts.data = np.log(counts.data * contexts.sum() / (counts.sum(1)[counts.row] * contexts[counts.col])).clip(0)
    counts.eliminate_zeros()
    return normalize(counts.tocsr())


def condensed(features: sparse.csr_array, dimensions: int) -> np.ndarray:
    """Short unit vectors that are near each other where the rows of `features` are."""
    vectors, strengths, _ = randomized_svd(features, min(dimensions, *features.shape), n_iter=2, random_state=0)
    return normalize(vectors * strengths**0.5)
