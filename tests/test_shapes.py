"""The fixed shapes of a run on a GPU."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from afrilm.core.operators import Operators
from afrilm.core.ragged import Ragged
from afrilm.train.masking import NO_TARGET, MaskedBatch
from afrilm.train.shapes import pad_batch


def build_masked_batch(lengths, rate, generator):
    """Each token's id is its sequence's number, from 1."""
    inputs = Ragged.of([[row] * length for row, length in enumerate(lengths, 1)])
    return MaskedBatch(inputs, np.where(generator.random(len(inputs.values)) < rate, inputs.values, NO_TARGET))


def draw_sentence_lengths(generator, batches, size):
    """Each batch is of one language, and languages differ in the length of their lines, as in news text."""
    medians = generator.choice([22, 28, 35, 60], batches).repeat(size)
    return np.clip(generator.lognormal(np.log(medians), 0.6), 8, 512).astype(int)


def draw_document_lengths(generator, batches, size):
    lengths = 512 - draw_sentence_lengths(generator, batches, size) // 2
    return np.where(generator.random(batches * size) < 0.8, lengths, 90)


def pad_step(batch, ranks, budget, max_length):
    shares = [batch.micro_batches(rank, ranks, budget) for rank in range(ranks)]
    assert len(set(map(len, shares))) == 1
    return [pad_batch(each, budget, max_length) for share in shares for each in share]


@pytest.mark.parametrize(
    ("draw_lengths", "batches", "size", "budget", "ranks"),
    [
        (draw_sentence_lengths, 3, 32, 40_960, 1),  # The default on 80 GB.
        (draw_sentence_lengths, 16, 32, 40_960, 1),  # AfriBERTa.
        (draw_sentence_lengths, 16, 32, 7_680, 1),  # The same on a T4.
        (draw_sentence_lengths, 16, 32, 40_960, 4),
        (draw_document_lengths, 1, 128, 7_680, 1),
    ],
)
def test_a_run_has_few_shapes_and_little_padding(draw_lengths, batches, size, budget, ranks):
    generator = np.random.default_rng(0)
    steps = [build_masked_batch(draw_lengths(generator, batches, size), 0.4, generator) for _ in range(60)]
    shapes = [each.shape for step in steps for each in pad_step(step, ranks, budget, 512)]
    assert len(set(shapes)) <= 32
    assert max(shape.token_count for shape in shapes) <= budget
    assert sum(len(step.targets) for step in steps) > 0.95 * sum(shape.token_count for shape in shapes)


@settings(max_examples=25)
@given(st.lists(st.integers(1, 60), min_size=1, max_size=40), st.integers(1, 3), st.integers(1, 300), st.floats(0, 1))
def test_any_step_is_covered_once(lengths, ranks, budget, rate):
    batch = build_masked_batch(lengths, rate, np.random.default_rng(0))
    batch.inputs.values[0] = batch.targets[0] = 0  # An idle pass repeats this token.
    sequences, predicted = [], []
    for each in pad_step(batch, ranks, budget, 60):
        inputs, rows, targets = each.shape.unpack(torch.from_numpy(each.values), Operators())
        ends, own_lengths = (each.tolist() for each in inputs.sequence_ends.unique_consecutive(return_counts=True))
        assert ends == np.cumsum(own_lengths).tolist()
        assert inputs.positions.tolist() == [index for length in own_lengths for index in range(length)]
        sequences += [ids.tolist() for ids in inputs.ids.split(own_lengths) if ids.any()]
        targets = targets[:, 0].long()
        assert torch.equal(inputs.ids[rows][targets >= 0], targets[targets >= 0])
        predicted += targets[targets >= 0].tolist()
    assert sorted(sequences) == [batch.inputs[row].tolist() for row in range(len(lengths)) if batch.inputs[row].any()]
    assert sorted(predicted) == batch.targets[batch.chosen].tolist()
