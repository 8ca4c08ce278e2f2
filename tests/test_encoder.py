"""The packed path against stock transformers on padded batches."""

import numpy as np
import pytest
import torch
import transformers

from afrilm.core import encoder, hardware, kernels
from afrilm.core.fused.operators import FusedAttentionOperators, FusedOperators
from afrilm.core.operators import Operators
from afrilm.core.ragged import Ragged
from afrilm.train.config import TrainConfig
from afrilm.train.masking import Masker
from afrilm.train.objective import MaskedLM, new_config
from afrilm.train.resolve import resolve
from afrilm.train.schedule import Schedule

ARCHITECTURES = ["xlm-roberta", "bert", "modernbert"]
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def model_and_batch(architecture, tokenizer, dropout=0.0):
    torch.manual_seed(0)
    recipe = TrainConfig(architecture=architecture, layers=3, hidden_size=32, heads=2, feed_forward=48, dropout=dropout)
    config = new_config(recipe, tokenizer, 64)
    config.local_attention = 8  # Well under the longest sequence.
    stock = transformers.AutoModelForMaskedLM.from_config(config, attn_implementation="eager")
    for parameter in stock.parameters():  # Far enough from zero that a leak between sequences would show.
        parameter.data += 0.2 * torch.randn_like(parameter)
    generator = np.random.default_rng(0)
    text = Ragged.of([generator.integers(4, 500, length).tolist() for length in (1, 62, 7, 30, 29, 14, 3, 45)])
    return stock, Masker(tokenizer)(text, 0.3, False, generator)


def padded(batch, device):
    real = np.arange(batch.inputs.lengths.max()) < batch.inputs.lengths[:, None]
    ids, labels = np.ones(real.shape, int), np.full(real.shape, -100)
    ids[real], labels[real] = batch.inputs.values, batch.targets
    inputs = {"input_ids": ids, "attention_mask": real.astype(int), "labels": labels}
    return {name: torch.from_numpy(value).to(device) for name, value in inputs.items()}


def gradients(model, loss):
    model.zero_grad()
    loss.backward()
    return {name: parameter.grad.clone() for name, parameter in model.named_parameters()}


def assert_matches_stock(stock, batch, device="cpu", recompute=False, operators=Operators):
    expected = stock.to(device)(**padded(batch, device)).loss
    expected_gradients = gradients(stock, expected)
    loss = MaskedLM(stock, recompute, operators)(batch) / len(batch.chosen)
    torch.testing.assert_close(loss, expected, rtol=1e-5, atol=1e-6)
    torch.testing.assert_close(gradients(stock, loss), expected_gradients, rtol=1e-4, atol=5e-6)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("recompute", [False, True])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_loss_and_gradients_equal_stock(architecture, recompute, device, tokenizer):
    assert_matches_stock(*model_and_batch(architecture, tokenizer), device, recompute)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_banded_attention_equals_stock(architecture, gpu, tokenizer):
    assert_matches_stock(*model_and_batch(architecture, tokenizer), gpu)


@pytest.mark.parametrize(
    ("architecture", "operators", "recompute"),
    [
        ("bert", FusedOperators, False),
        ("modernbert", FusedOperators, True),
        ("xlm-roberta", FusedAttentionOperators, False),
    ],
)
def test_triton_kernels_equal_stock(architecture, operators, recompute, gpu, tokenizer):
    assert_matches_stock(*model_and_batch(architecture, tokenizer), gpu, recompute, operators)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_round_shapes_change_nothing(architecture, tokenizer, monkeypatch):
    monkeypatch.setattr(hardware, "is_slow_on_new_shapes", lambda model: True)
    stock, batch = model_and_batch(architecture, tokenizer)
    assert_matches_stock(stock, batch)

    shapes = set()
    for layer in (each for each in stock.modules() if isinstance(each, torch.nn.Linear)):
        layer.register_forward_hook(lambda module, inputs, output: shapes.add(len(output)))
    for tokens in range(520, 1000, 7):
        text = Ragged.of([[5] * 40] * (tokens // 40) + [[5] * (tokens % 40 + 1)])
        assert len(encoder.encode(stock.base_model, text)) == tokens + 1
    assert len(shapes) == 8


def test_compiled_kernels_equal_stock(tokenizer):
    if not kernels.can_compile():
        pytest.skip("needs a C++ compiler")
    with kernels.compiling(True):
        assert_matches_stock(*model_and_batch("modernbert", tokenizer))


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_dropout_is_stocks_in_distribution(architecture, tokenizer):
    stock, batch = model_and_batch(architecture, tokenizer, dropout=0.3)
    inputs = padded(batch, "cpu")
    with torch.no_grad():
        expected = torch.stack([stock(**inputs).logits[inputs["labels"] >= 0] for _ in range(100)])
        ours = torch.stack([MaskedLM(stock).logits(batch) for _ in range(100)])
    assert ours.var(0).mean().item() == pytest.approx(expected.var(0).mean().item(), rel=0.04)
    assert (ours.mean(0) - expected.mean(0)).square().mean() < 1.5 * expected.var(0).mean() * 2 / 100


def test_recomputing_repeats_the_dropout_masks(tokenizer):
    stock, batch = model_and_batch("xlm-roberta", tokenizer, dropout=0.3)
    found = []
    for recompute in False, True:
        torch.manual_seed(1)
        found.append(gradients(stock, MaskedLM(stock, recompute)(batch)))
    torch.testing.assert_close(*found)


def test_dropout_rate_and_scale():
    torch.manual_seed(0)
    dropped = kernels.dropout(torch.ones(1_000_003), 0.1)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / 0.9])
    assert (dropped == 0).float().mean() == pytest.approx(0.1, abs=0.001)


def test_long_gradient_sums_survive_bf16(tokenizer):
    """Every token adds to the one segment row and to each norm. Summed in bf16, the later ones would be lost."""
    stock, batch = model_and_batch("bert", tokenizer)
    batch = batch.take(np.tile(np.arange(8), 100))
    exact = gradients(stock, MaskedLM(stock)(batch))
    rounded = gradients(stock.bfloat16(), MaskedLM(stock)(batch))
    for name in exact:
        if "embeddings" in name or "LayerNorm" in name:
            assert (rounded[name] - exact[name]).norm() < 0.05 * exact[name].norm(), name


# The thesis gives 97 M for small, but its 4 layers are 4 x 7.09 M fewer than base's 8: 97 M would take 6.
@pytest.mark.parametrize(
    ("preset", "millions"), [("afriberta-small", 83.2), ("afriberta-base", 111.5), ("afriberta-large", 125.7)]
)
def test_presets_are_the_papers(preset, millions, tokenizer):
    recipe, *_ = resolve(preset, {}, 1)
    config = new_config(recipe, tokenizer, 512)
    config.vocab_size = 70_000
    with torch.device("meta"):
        assert round(transformers.AutoModelForMaskedLM.from_config(config).num_parameters() / 1e6, 1) == millions
    assert (config.max_position_embeddings, config.type_vocab_size, config.layer_norm_eps) == (514, 1, 1e-5)
    assert recipe.batch_size * recipe.batches_per_step == 512
    rates = [Schedule(recipe).rates(step, 0).body for step in (19_999, 39_999, 250_000, 459_999)]
    assert rates == pytest.approx([5e-5, 1e-4, 5e-5, 1e-4 / 420_000])
