"""The Triton kernels against float64 references: on a GPU if there is one, and otherwise in Triton's interpreter."""

import sys

import numpy as np
import pytest
import torch
from helpers import ROOT, call
from torch.nn import functional

from afrilm.core.flat_optimizer import AdamWGroup
from afrilm.core.fused import adamw, norm
from afrilm.core.fused.activation import Gelu
from afrilm.core.fused.attention import PackedAttention
from afrilm.core.fused.dropout import build_dropout_factors
from afrilm.core.fused.linear import Linear, view_adjacent
from afrilm.core.fused.loss import CrossEntropy
from afrilm.core.fused.norm import AddAndNormalize
from afrilm.core.fused.reduction import sum_rows
from afrilm.core.ragged import Ragged

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TOLERANCES = {torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 1.5e-2}
SEED = torch.tensor([2**45 + 11], device=DEVICE)


@pytest.fixture(params=["float32", *(pytest.param(name, marks=pytest.mark.gpu) for name in ("float16", "bfloat16"))])
def dtype(request):
    torch.manual_seed(0)
    return getattr(torch, request.param)


def draw_tensor(dtype, *shape):
    return torch.randn(shape, device=DEVICE).to(dtype).requires_grad_()


def assert_matches_float64(fused, reference, *inputs):
    """Compare the outputs, and the gradients for random output gradients. `fused` may overwrite its inputs."""
    exact_inputs = [each.detach().double().requires_grad_() for each in inputs]
    expected, actual = reference(*exact_inputs), fused(*(each.clone() for each in inputs))
    directions = [torch.randn_like(each) for each in actual]
    expected = *expected, *torch.autograd.grad(expected, exact_inputs, [each.double() for each in directions])
    actual = *(each.clone() for each in actual), *torch.autograd.grad(actual, inputs, directions)
    errors = [((one - other).norm() / other.norm()).item() for one, other in zip(actual, expected, strict=True)]
    assert np.max(errors) < TOLERANCES[inputs[0].dtype], errors


@pytest.mark.parametrize(
    ("rate", "window", "size", "is_rotary"),
    [(0.0, 512, 64, False), (0.3, 512, 128, False), (0.1, 16, 24, True), (0.0, 0, 6, True)],
)
def test_attention(rate, window, size, is_rotary, dtype):
    sequences, heads = Ragged.of([[0] * length for length in (5, 1, 70, 2, 33, 1, 1, 30)]), 2
    positions, ends = (torch.from_numpy(each).to(DEVICE) for each in (sequences.positions, sequences.ends))
    count, frequencies = len(ends), 0.7 ** torch.arange(size // 2, device=DEVICE) if is_rotary else None
    indices = torch.arange(count, device=DEVICE)
    allowed = (ends[:, None] == ends) & ((indices[:, None] - indices).abs() <= window)
    factors = build_dropout_factors(SEED, count * heads, count, rate).view(count, heads, count).transpose(0, 1)

    def rotate(values):
        pairs = torch.complex(*values.chunk(2, -1)) * torch.exp(1j * positions[:, None] * frequencies.double())
        return torch.cat([pairs.real, pairs.imag], -1)

    def attend_densely(qkv):
        query, key, value = qkv.permute(1, 2, 0, 3)
        query, key = (rotate(query), rotate(key)) if is_rotary else (query, key)
        weights = (query @ key.mT * size**-0.5).masked_fill(~allowed, -torch.inf).softmax(-1)
        return [(weights * factors @ value).transpose(0, 1).flatten(1)]

    def attend(qkv):
        return [PackedAttention.apply(qkv, positions, ends, SEED, frequencies, window, rate)]

    assert_matches_float64(attend, attend_densely, draw_tensor(dtype, count, 3, heads, size))


@pytest.mark.parametrize(("rate", "width"), [(0.0, 64), (0.2, 200)])
def test_add_and_normalize(rate, width, dtype):
    factors = build_dropout_factors(SEED, 37, width, rate)

    def compute_reference(branch, branch_bias, residual, weight, bias):
        total = residual + (branch + branch_bias) * factors
        return total, functional.layer_norm(total, [width], weight, bias, 1e-3)

    def compute_fused(branch, branch_bias, *rest):
        return AddAndNormalize.apply(branch + branch_bias.detach(), branch_bias, *rest, SEED, rate, 1e-3)

    shapes = (37, width), (width,), (37, width), (width,), (width,)
    assert_matches_float64(compute_fused, compute_reference, *(draw_tensor(dtype, *shape) for shape in shapes))


def test_normalize_without_residual_or_bias(dtype, monkeypatch):
    monkeypatch.setattr(norm, "_MAX_BACKWARD_PROGRAMS", 2)  # Each then takes several rows.
    assert_matches_float64(
        lambda hidden, weight: AddAndNormalize.apply(hidden, None, None, weight, None, SEED, 0.0, 1e-5)[1:],
        lambda hidden, weight: [functional.layer_norm(hidden, [1100], weight)],
        draw_tensor(dtype, 7, 1100),
        draw_tensor(dtype, 1100),
    )


def test_gelu(dtype):
    assert_matches_float64(
        lambda inputs, bias: [Gelu.apply(2 * inputs + bias.detach(), bias, False, SEED, 0.0)],
        lambda inputs, bias: [functional.gelu(2 * inputs + bias)],
        draw_tensor(dtype, 70, 300),
        draw_tensor(dtype, 300),
    )
    factors = build_dropout_factors(SEED, 21, 300, 0.25)
    assert_matches_float64(
        lambda inputs: [Gelu.apply(inputs, None, True, SEED, 0.25)],
        lambda inputs: [functional.gelu(inputs[:, :300]) * inputs[:, 300:] * factors],
        draw_tensor(dtype, 21, 600),
    )


def test_cross_entropy_over_a_padded_vocabulary(dtype):
    targets = torch.randint(4101, [19], device=DEVICE).where(torch.arange(19, device=DEVICE) % 4 > 0, -100)

    def compute_fused(hidden, weight, bias):
        logits = Linear.apply(hidden, None, True, 1, weight, bias.detach())
        assert logits.shape[1] % 16 == 0
        return [CrossEntropy.apply(logits, bias, targets, 4101)]

    assert_matches_float64(
        compute_fused,
        lambda *inputs: [functional.cross_entropy(functional.linear(*inputs), targets, reduction="sum")],
        *(draw_tensor(dtype, *shape) for shape in [(19, 4), (4101, 4), (4101,)]),
    )


def test_linear_joins_layers_and_writes_their_gradient_in_place(dtype):
    destination, inputs = torch.zeros(12, 8, dtype=dtype, device=DEVICE), [(9, 8), (4, 8), (8, 8), (4,), (8,)]
    assert_matches_float64(
        lambda hidden, *parameters: [Linear.apply(hidden, destination, False, 2, *parameters)],
        lambda hidden, *parameters: [functional.linear(hidden, torch.cat(parameters[:2]), torch.cat(parameters[2:]))],
        *(draw_tensor(dtype, *shape) for shape in inputs),
    )
    assert destination.all()
    assert view_adjacent(destination[2:].split(5)).data_ptr() == destination[2:].data_ptr()
    assert view_adjacent([destination[:4], destination[8:]]) is None


def test_sum_rows_in_several_stages(dtype):
    values = draw_tensor(dtype, 2500, 70).detach()
    torch.testing.assert_close(sum_rows(values, torch.float32), values.double().sum(0).float(), atol=2e-4, rtol=0)


def test_adamw_is_torchs_and_skips_an_overflow(dtype):
    expected = draw_tensor(torch.float64, 3000)
    optimizer = torch.optim.AdamW([expected], 0.01, (0.9, 0.999), weight_decay=0.1)
    master = expected.detach().float()
    gradient, first, second = torch.zeros(3, 3000, device=DEVICE)
    step, rate, divisor, overflow = torch.tensor([0, 0.01, 4, 0], device=DEVICE)
    group = AdamWGroup(master, master.to(dtype, copy=True), gradient.to(dtype), first, second, step, rate, 0.1)
    for index in range(6):
        expected.grad = group.gradient.normal_().double() / 4
        if index == 2:
            group.gradient.fill_(torch.nan)
        else:
            optimizer.step()
        adamw.apply_adamw(group, divisor, overflow.fill_(index == 2))
    torch.testing.assert_close(master.double(), expected.detach(), atol=1e-6, rtol=1e-6)
    assert torch.equal(group.weights, master.to(dtype))


def test_dropout_masks_have_their_rate_and_no_correlation():
    masks = torch.stack([build_dropout_factors(SEED + step, 200, 512, 0.1) for step in (0, 2**50 + 12345)]).cpu()
    assert masks.unique().tolist() == pytest.approx([0, 1 / 0.9])
    assert (masks == 0).float().mean() == pytest.approx(0.1, abs=0.003)
    assert torch.corrcoef(masks.flatten(1))[0, 1].abs() < 0.012
    for samples in masks[0], masks[0].T:  # Independent variables' sample correlations have a variance of 1 / n.
        correlations = torch.corrcoef(samples)[~torch.eye(len(samples), dtype=torch.bool)]
        assert correlations.square().mean() * samples.shape[1] == pytest.approx(1, abs=0.06)


@pytest.mark.skipif(DEVICE == "cuda", reason="the other tests compile them for this GPU")
def test_kernels_compile_for_turing_ampere_and_hopper():
    printed = call(
        [sys.executable, "-Werror", ROOT / "tests" / "compile_kernels.py"], env={"TRITON_INTERPRET": "0"}
    ).stdout
    assert {line.split()[0] for line in printed.splitlines()} == {"sm_75", "sm_80", "sm_90"}
