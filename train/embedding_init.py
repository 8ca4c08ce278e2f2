"""A new model's token embeddings and output bias, from counts of its text instead of from noise."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from afrilm.core.cooccurrence import condensed, context_features
from afrilm.core.ragged import Ragged
from afrilm.core.shards import sample_text
from afrilm.core.tokenization import word_starts

_DIMENSIONS = 256
_SPELLING, _SHAPE = 0.6, 0.4  # Their weights beside the contexts' 1.


def _shapes(tokenizer: Any, texts: list[str]) -> np.ndarray:
    """What marks a name, a number or a word's start, whatever its letters."""
    tests = [lambda text: text[:1].isupper(), str.isupper, str.isdigit, lambda text: not any(map(str.isalnum, text))]
    return np.column_stack([word_starts(tokenizer), [[test(text) for test in tests] for text in texts]])


def from_counts(shards: Mapping[str, Ragged], tokenizer: Any, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Embeddings that are alike for tokens with like neighbours and spelling, and each token's log frequency."""
    text, size = sample_text(shards), len(tokenizer)
    tokens = [token or "" for token in tokenizer.convert_ids_to_tokens(range(size))]
    spellings = TfidfVectorizer(analyzer="char", ngram_range=(1, 4), dtype=np.float32).fit_transform(tokens)
    shapes = _shapes(tokenizer, [token.lstrip("▁Ġ#") for token in tokens]).astype(np.float32)
    features = [context_features(text, size), _SPELLING * spellings, _SHAPE * sparse.csr_array(shapes)]
    with threadpool_limits(1, "blas"):  # The same start under any launcher.
        vectors = condensed(sparse.hstack(features).tocsr(), min(width, _DIMENSIONS))
        # A random rotation spreads the strongest components over all dimensions, which AdamW moves alike.
        rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((width, vectors.shape[1])))[0]
        embeddings = normalize((vectors - vectors.mean(0)) @ rotation.T)
    counts = np.bincount(text.values, minlength=size) + 1
    return embeddings, np.log(counts / counts.mean())


@torch.no_grad()
def init_embeddings(model: Any, embeddings: np.ndarray, bias: np.ndarray) -> None:
    model.get_input_embeddings().weight.add_(torch.from_numpy(embeddings))  # The noise tells like tokens apart.
    model.get_output_embeddings().bias.copy_(torch.from_numpy(bias))
