"""What a step trains on."""

from collections import Counter
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from afrilm.core.ragged import Ragged
from afrilm.core.shards import PreparedData
from afrilm.train.config import TrainConfig
from afrilm.train.dataloader import DataLoader
from afrilm.train.embedding_init import from_counts
from afrilm.train.masking import NO_TARGET, MaskedBatch, Masker
from afrilm.train.sampler import LanguageSampler


def numbered(sizes, **recipe):
    """Each sequence is [its language, its number]."""
    return LanguageSampler(
        {str(n): Ragged.of([[n, row] for row in range(size)]) for n, size in enumerate(sizes)}, TrainConfig(**recipe)
    )


@given(st.lists(st.integers(1, 300), min_size=1, max_size=6), st.integers(0, 99), st.integers(0, 400))
def test_any_batch_is_found_without_replaying_the_earlier_ones(sizes, seed, first):
    mix = numbered(sizes, seed=seed)
    everything = mix.turns(0, first + 5)
    assert mix.turns(first, 5) == everything[first:]
    for language in range(len(sizes)):
        turns = [turn for each, turn in everything if each == language]
        assert turns == list(range(len(turns)))


def test_batches_are_of_one_language_and_an_epoch_sees_each_sequence_once():
    mix = numbered([40, 60, 100], batch_size=10, batches_per_step=4)
    batches = [batch.values.reshape(-1, 2) for step in range(1, 11) for batch in mix.batches(step)]
    assert all(len(set(batch[:, 0])) == 1 and len(batch) == 10 for batch in batches)
    assert max(len(list(run)) for _, run in groupby(batch[0, 0] for batch in batches)) <= 2
    largest = np.concatenate([batch[:, 1] for batch in batches if batch[0, 0] == 2])
    assert sorted(largest[:100]) == sorted(largest[100:]) == list(range(100))
    assert largest[:100].tolist() != largest[100:].tolist()
    assert mix.epochs(10) == pytest.approx({"0": 2, "1": 2, "2": 2})


@pytest.mark.parametrize(("exponent", "small_share"), [(1, 0.1), (0.5, 0.25), (0, 0.5)])
def test_the_exponent_sets_the_mix(exponent, small_share):
    turns = numbered([100, 900], language_exponent=exponent).turns(0, 1000)
    assert Counter(language for language, _ in turns)[0] == pytest.approx(1000 * small_share, abs=1)


def test_masking_is_15_percent_80_10_10(data, tokenizer):
    text = Ragged.join([*PreparedData.open(data).shards("train").values()] * 5)
    masked = Masker(tokenizer)(text, 0.15, False, np.random.default_rng(0))
    original = text.framed(0, 2).values
    inputs, targets = masked.inputs.values[masked.chosen], masked.targets[masked.chosen]
    assert len(targets) / len(text.values) == pytest.approx(0.15, abs=0.003)
    assert (inputs == tokenizer.mask_token_id).mean() == pytest.approx(0.8, abs=0.01)
    assert (inputs == targets).mean() == pytest.approx(0.1, abs=0.01)
    assert not np.isin(targets, tokenizer.all_special_ids).any()
    assert not np.isin(inputs, [0, 1, 2, 3]).any()
    assert np.array_equal(np.where(masked.targets == NO_TARGET, masked.inputs.values, masked.targets), original)


def test_whole_words_are_masked_together(tokenizer):
    encoded = tokenizer(["Ìbàdàn wakatiwowote ƙauyukanmu የኢትዮጵያውያን zebra"] * 200)
    masked = Masker(tokenizer)(Ragged.of([ids[1:-1] for ids in encoded.input_ids]), 0.3, True, np.random.default_rng(0))
    chosen, words = (masked.targets != NO_TARGET).reshape(200, -1), np.array(encoded.word_ids(0))
    for word in range(5):
        pieces = chosen[:, words == word]
        assert (pieces.all(1) == pieces.any(1)).all()
        assert 0.2 < pieces.mean() < 0.4


def test_something_is_always_masked(tokenizer):
    assert len(Masker(tokenizer)(Ragged.of([[9, 9]]), 1e-9, False, np.random.default_rng(0)).chosen) == 1


@given(st.lists(st.integers(1, 60), min_size=1, max_size=40), st.integers(1, 5), st.integers(1, 200))
def test_any_layout_covers_the_step_once_within_the_budget(lengths, ranks, budget):
    inputs = Ragged.of([[row] * length for row, length in enumerate(lengths)])
    shares = [MaskedBatch(inputs, inputs.values).micro_batches(rank, ranks, budget) for rank in range(ranks)]
    batches = [batch for share in shares for batch in share]
    assert len(set(map(len, shares))) == 1
    assert all(len(batch.targets) <= budget or len(batch.inputs) == 1 for batch in batches)
    assert sorted(target for batch in batches for target in batch.targets[batch.chosen]) == inputs.values.tolist()


def test_masks_change_with_the_step_but_not_for_held_out_text(data, tokenizer):
    first, second = (
        DataLoader(PreparedData.open(data), tokenizer, TrainConfig(seed=seed), 0, 1, 10**6) for seed in (0, 1)
    )

    def targets(work):
        return work.micro_batches[0].targets.tolist()

    assert targets(first.step(7)) == targets(first.step(7)) != targets(second.step(7))
    assert targets(first.held_out(100)["yor"]) == targets(second.held_out(100)["yor"])


@pytest.mark.parametrize(("length", "seconds"), [({"steps": 3}, [0, 0, 0]), ({"time": "3s"}, [0, 1, 2])])
def test_the_masking_rate_falls_over_the_run(length, seconds, data, tokenizer):
    recipe = TrainConfig(first_mask_rate=0.45, batch_size=500, **length)
    loader = DataLoader(PreparedData.open(data), tokenizer, recipe, 0, 1, 10**6)
    steps = [loader.step(step, at) for step, at in enumerate(seconds, 1)]
    assert [each.targets / (each.tokens - 2 * 1500) for each in steps] == pytest.approx([0.45, 0.35, 0.25], abs=0.01)


def test_first_embeddings_are_alike_for_words_in_like_places(data, tokenizer):
    words = np.arange(300, 340).reshape(4, 10)  # Each sentence has one of each row, in order.
    text = Ragged.of(np.random.default_rng(0).integers(10, size=(2000, 4)) + words[:, 0])
    embeddings, bias = from_counts({"a": text}, tokenizer, 32)
    likeness = embeddings[words.ravel()] @ embeddings[words.ravel()].T - 2 * np.eye(40)
    assert (likeness.argmax(1) // 10).tolist() == np.repeat(range(4), 10).tolist()
    assert np.exp(bias[words]).sum() / np.exp(bias).sum() > 0.9
