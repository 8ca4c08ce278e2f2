"""The softmax over a sample of the vocabulary, against stock transformers' over all of it."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import afrilm, losses, on_two_ranks, pretrain_words, rows
from test_encoder import ARCHITECTURES, gradients, model_and_batch, padded
from test_engine import CURVE

from afrilm.core.ragged import Ragged
from afrilm.train.objective import MaskedLM
from afrilm.train.resolve import resolve
from afrilm.train.sampled_softmax import Candidates, CandidateSampler


def test_the_denominator_is_unbiased_and_the_targets_are_always_in_it():
    generator = np.random.default_rng(0)
    shards = {
        name: Ragged.of([(first + generator.zipf(1.3, 3000) % 200).tolist()]) for name, first in [("a", 0), ("b", 200)]
    }
    sampler, weights, targets = CandidateSampler(shards, 400, 60), generator.lognormal(size=400), np.array([3, 399])
    samples = [sampler(["a"], targets, generator) for _ in range(3000)]
    assert all({3, 399} <= set(each.ids.tolist()) for each in samples)
    estimates = [weights[each.ids] @ np.exp(each.corrections) for each in samples]
    assert np.mean(estimates) == pytest.approx(weights.sum(), rel=0.015)
    drawn = np.bincount(np.concatenate([each.ids for each in samples])) / len(samples)
    assert 50 < drawn.sum() < 63
    assert drawn[:200].sum() > 2 * drawn[200:].sum()


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_loss_and_gradients_are_stocks_over_those_pieces(architecture, tokenizer):
    stock, batch = model_and_batch(architecture, tokenizer)
    ids = np.union1d(batch.targets[batch.chosen], np.arange(0, 500, 7))
    corrections = np.linspace(0, 2, len(ids), dtype=np.float32)
    shift, inputs = torch.full([len(tokenizer)], -torch.inf), padded(batch, "cpu")
    shift[ids] = torch.from_numpy(corrections)
    expected = torch.nn.functional.cross_entropy((stock(**inputs).logits + shift).mT, inputs["labels"])
    expected_gradients = gradients(stock, expected)
    loss = MaskedLM(stock)(replace(batch, candidates=Candidates(ids, corrections))) / len(batch.chosen)
    torch.testing.assert_close(loss, expected, rtol=1e-5, atol=1e-6)
    torch.testing.assert_close(gradients(stock, loss), expected_gradients, rtol=1e-4, atol=5e-6)


def test_it_learns_as_the_full_one_does_in_any_layout(data, tmp_path):
    for name, options in {"full": {"sampled_softmax": 0}, "one": {"sampled_softmax": 100}}.items():
        afrilm(*pretrain_words(data, tmp_path / name, **CURVE, **options))
    options = CURVE | {"sampled_softmax": 100, "deepspeed_config": "zero3", "micro_batch_tokens": 90}
    on_two_ranks(pretrain_words(data, tmp_path / "two", **options))
    assert losses(tmp_path / "two") == pytest.approx(losses(tmp_path / "one"), abs=2e-5)
    full, sampled = (rows(tmp_path / name, "eval")[-1]["eval_loss"] for name in ("full", "one"))
    assert 0 < abs(sampled - full) < 0.05


@pytest.mark.parametrize("preset", ["afriberta-small", "afriberta-base", "afriberta-large", "afribert"])
def test_the_papers_keep_the_full_softmax(preset):
    assert resolve(preset, {}, 1).recipe.sampled_softmax == 0
