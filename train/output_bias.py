"""Sets a pretrained model's output bias, so that it predicts each piece about as often as a new text has it.

The bias learns too slowly to get there by itself, so the first steps would bend every layer to that end instead.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from afrilm.core import architectures
from afrilm.core.encoder import encode
from afrilm.core.ragged import Ragged
from afrilm.core.shards import sample_text
from afrilm.train.masking import Masker

_MASK_RATE, _LONGEST = 0.15, 64
_TARGETS, _MOST_LOGITS = 1000, 2**26
_ROUNDS = 5
_SHARES = 0, 0.25, 0.5, 0.75, 1


def _masked_logits(model: Any, tokenizer: Any, text: Ragged) -> tuple[Tensor, Tensor]:
    """The logits [masked tokens, vocabulary] of some random sequences, and the tokens that were there."""
    generator = np.random.default_rng(0)
    rows, tokens = generator.permutation(len(text)), min(_TARGETS, _MOST_LOGITS // len(tokenizer)) / _MASK_RATE
    rows = rows[: np.searchsorted(np.cumsum(text.lengths[rows].clip(max=_LONGEST)), tokens) + 1]
    sequences = Ragged.of([text[row][:_LONGEST].tolist() for row in rows.tolist()])
    batch = Masker(tokenizer)(sequences, _MASK_RATE, False, generator)
    hidden = encode(model.eval().base_model, batch.inputs, batch.chosen)
    logits = architectures.named(model.config.model_type).mlm_head(model, hidden)
    return logits, torch.from_numpy(batch.targets[batch.chosen])


def bias_changes(logits: Tensor, frequencies: Tensor) -> Tensor:
    """What to add to each row of `logits` so that their mean softmax is `frequencies`, by proportional fitting."""
    changes = torch.zeros_like(frequencies)
    for _ in range(_ROUNDS):
        changes += (frequencies / (logits + changes).softmax(1).mean(0).clamp(min=1e-12)).log()
    return changes


@torch.no_grad()
def fit_bias(model: Any, shards: Mapping[str, Ragged], tokenizer: Any) -> None:
    """The estimates are noisy where a model knows the text, so other sequences decide how much of each to take."""
    if (bias := model.get_output_embeddings().bias) is None:
        return
    text = sample_text(shards)
    logits, targets = _masked_logits(model, tokenizer, text)
    if not (half := len(targets) // 2):
        return
    counts = torch.from_numpy(np.bincount(text.values, minlength=len(bias)) + 0.1).float()
    changes = bias_changes(logits[:half], counts / counts.sum())

    def loss(share: float) -> float:
        return float(functional.cross_entropy(logits[half:] + share * changes, targets[half:]))

    bias += min(_SHARES, key=loss) * changes
