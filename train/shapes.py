"""The shapes of a GPU's micro-batches. A shape depends on its batch alone, so a resumed run has the same ones."""

import math

import numpy as np

from afrilm.core.fixed_batch import FixedBatch, Shape, round_up
from afrilm.core.ragged import Ragged
from afrilm.train.masking import NO_TARGET, MaskedBatch

# Each shape costs one graph capture. These steps keep padding near 4% at 3,000 tokens, and under 2% from 8,000 on.
_TOKEN_SIZES_PER_DOUBLING, _TARGET_SIZES_PER_DOUBLING, _MIN_STEP = 32, 8, 256


def choose_shape(token_count: int, target_count: int, budget: int, max_length: int) -> Shape:
    """No shape has more than `budget` tokens, unless its one sequence has."""
    limit = max(budget, max_length) if token_count > budget else budget
    padded_count = min(limit, round_up(token_count, _TOKEN_SIZES_PER_DOUBLING, _MIN_STEP))
    row_count = min(padded_count, round_up(target_count, _TARGET_SIZES_PER_DOUBLING, _MIN_STEP))
    return Shape(padded_count, row_count, max_length)


def choose_largest_shape(token_count: int, mask_rate: float, budget: int, max_length: int) -> Shape:
    """Return the shape that steps of up to `token_count` tokens nearly never exceed."""
    token_count = min(token_count, budget)
    expected = token_count * mask_rate
    return choose_shape(token_count, math.ceil(expected + 4 * math.sqrt(expected)), budget, max_length)


def pad_batch(batch: MaskedBatch, budget: int, max_length: int) -> FixedBatch:
    rows = batch.chosen
    shape = choose_shape(len(batch.targets), len(rows), budget, max_length)
    return FixedBatch.from_sequences(shape, batch.inputs, rows, batch.targets[rows, None], NO_TARGET)


def build_empty_batch(shape: Shape) -> FixedBatch:
    return FixedBatch.from_sequences(shape, Ragged.of([]), np.zeros(0, int), np.zeros((0, 1)), NO_TARGET)
