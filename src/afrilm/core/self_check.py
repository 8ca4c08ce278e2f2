"""The check at the start on a GPU: the fast path's loss and gradients against those of stock transformers."""

import copy
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from afrilm.core.console import say
from afrilm.core.cuda_graphs import GraphedPasses
from afrilm.core.encoder import encode_packed, encode_padded
from afrilm.core.errors import first_line
from afrilm.core.fixed_batch import FixedBatch, Shape
from afrilm.core.flat_optimizer import AdamWGroup
from afrilm.core.flat_tensors import FlatGradients
from afrilm.core.kernels import set_dropout
from afrilm.core.operators import Operators
from afrilm.core.packing import to_device
from afrilm.core.ragged import Ragged

type LossAndGradients = tuple[Tensor, Sequence[Tensor]]
type Pass = Callable[[Any], LossAndGradients]

_LENGTHS = 3, 9, 30, 17, 70, 200  # The longest passes ModernBERT's window.
_DROPOUT, _DROPOUT_SEED = 0.1, 2**40 + 7
_checked_operators: dict[tuple[str, torch.dtype], type[Operators] | None] = {}


def supports_triton(device: torch.device) -> bool:
    """Tests override this, to run the kernels in Triton's interpreter."""
    return device.type == "cuda"


def sample_sequences(hf_model: Any, max_length: int) -> Ragged:
    """Return a few sequences of random tokens."""
    generator, vocab_size = np.random.default_rng(0), len(hf_model.get_input_embeddings().weight)
    ids = np.delete(np.arange(vocab_size), hf_model.config.pad_token_id or 0)
    return Ragged.of([generator.choice(ids, min(length, max_length)).tolist() for length in _LENGTHS])


def pad_sample(sequences: Ragged, targets: np.ndarray, fill: int) -> FixedBatch:
    """Return a batch that reads every token's output, so that the last layer's dropout masks are indexed by token."""
    size, rows = 64 * (len(sequences.values) // 64 + 2), np.arange(len(sequences.values))
    return FixedBatch.from_sequences(Shape(size, size, int(sequences.lengths.max())), sequences, rows, targets, fill)


def compute_gradients(loss: Tensor, hf_model: Any) -> LossAndGradients:
    return loss.detach(), torch.autograd.grad(loss, list(hf_model.parameters()), materialize_grads=True)


class _SharedDropoutMasks(TorchFunctionMode):
    """Fixes the Triton kernels' seed, and makes `functional.dropout` apply the same masks, packed or padded."""

    def __init__(self, sequences: Ragged, device: torch.device) -> None:
        super().__init__()
        self._seed, self._token_count = torch.tensor([_DROPOUT_SEED], device=device), len(sequences.values)
        indices = sequences.offsets[:-1, None] + np.arange(sequences.lengths.max())
        self._packed_indices = torch.from_numpy(indices.clip(max=self._token_count - 1)).to(device)

    def _build_factors(self, shape: torch.Size, rate: float) -> Tensor:
        from afrilm.core.fused.dropout import build_dropout_factors

        indices, count = self._packed_indices, self._token_count
        if len(shape) == 2:
            return build_dropout_factors(self._seed, shape[0], shape[1], rate)
        if len(shape) == 3:
            return build_dropout_factors(self._seed, count, shape[2], rate)[indices]
        factors = build_dropout_factors(self._seed, count * shape[1], count, rate).view(count, shape[1], count)
        return factors[indices[:, :, None], :, indices[:, None]].permute(0, 3, 1, 2)

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function is functional.dropout and kwargs["training"] and kwargs["p"]:
            return (args[0] * self._build_factors(args[0].shape, kwargs["p"])).to(args[0].dtype)
        result = function(*args, **kwargs)
        return result.fill_(_DROPOUT_SEED) if function is torch.randint else result


def _measure_errors(actual: LossAndGradients, expected: Sequence[Tensor]) -> Tensor:
    pairs = zip((actual[0], *actual[1]), expected, strict=True)
    return torch.stack([(value.float() - exact).norm() for value, exact in pairs])


def _find_mismatch(hf_model: Any, dtype: torch.dtype, reference: Pass, fast: Pass) -> str | None:
    """The fast path may be as far from fp32 as a few times what stock's own rounding to `dtype` makes it."""
    loss, gradients = reference(hf_model)
    exact = [loss, *gradients]
    sizes = torch.stack([each.norm() for each in exact])
    for parameter in hf_model.parameters():  # Not the buffers: rotary frequencies need their 32 bits.
        parameter.data = parameter.data.to(dtype)
    rounding = _measure_errors(reference(hf_model), exact)
    errors = _measure_errors(fast(hf_model), exact)
    # The last term is for gradients that are zero but for rounding, such as that of the keys' bias.
    allowed = 4 * rounding + 0.01 * sizes + 1e-4 * sizes[1:].norm()
    wrong = (~(errors <= allowed) & rounding.isfinite()).nonzero().flatten().tolist()
    if not wrong:
        return None
    names = ["the loss", *(f"the gradient of {name}" for name, _ in hf_model.named_parameters())]
    return f"{names[wrong[0]]} is {errors[wrong[0]] / sizes[wrong[0]]:.0%} off"


def _find_adamw_mismatch(operators: Operators, device: torch.device, dtype: torch.dtype) -> str | None:
    """Compare one update with that of torch's own AdamW."""
    start, results = torch.randn(4, 4096, device=device), []
    for each in Operators(), operators:
        master, gradient, first, second = start.clone()
        step, rate, divisor, overflow = torch.tensor([3, 0.1, 2, 0], device=device)
        group = AdamWGroup(master, master.to(dtype), gradient.to(dtype), first, second.abs(), step, rate, 0.1)
        each.apply_adamw(group, divisor, overflow)
        results.append(torch.cat([master, group.weights, first, group.second_moment]))
    return (
        None if (results[0] - results[1]).norm() < 1e-3 * results[0].norm() else "AdamW's update differs from torch's"
    )


@torch.enable_grad()
def find_fault(
    hf_model: Any, sequences: Ragged, operators: Operators, dtype: torch.dtype, reference: Pass, fast: Pass
) -> str | None:
    """Return what is wrong with `fast`, if anything. Both passes get a copy of the model, and random states are kept.

    Dropout is on where every mask comes from the Triton kernels, whose masks can be reproduced for `reference`.
    """
    device = hf_model.device
    hf_model = copy.deepcopy(hf_model).float().requires_grad_().train()
    hf_model.set_attn_implementation("eager")
    set_dropout(hf_model, _DROPOUT if operators.uses_triton else 0)
    masks = _SharedDropoutMasks(sequences, device) if operators.uses_triton else nullcontext()
    try:
        with (
            torch.random.fork_rng([device] if device.type == "cuda" else []),
            torch.autocast(device.type, enabled=False),
        ):
            with masks:
                fault = _find_mismatch(hf_model, dtype, reference, fast)
            return fault or _find_adamw_mismatch(operators, device, dtype)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # Triton's compiler, the C compiler that it calls, and CUDA each have their own types.
        return f"a kernel failed: {first_line(error)[:200]}"


def choose_operators(
    device: torch.device, find_fault_in: Callable[[type[Operators]], str | None], partitioned: bool = False
) -> type[Operators] | None:
    """Return the fastest operators that pass the check, or None for the padded path. `partitioned` is for ZeRO-3."""
    if supports_triton(device):
        from afrilm.core.fused.operators import FusedAttentionOperators, FusedOperators

        fused = FusedAttentionOperators if partitioned else FusedOperators
        if not (fault := find_fault_in(fused)):
            return fused
        say(f"On this device, the Triton kernels do not match stock transformers ({fault}): using torch's kernels")
    if not (fault := find_fault_in(Operators)):
        return Operators
    say(f"On this device, the fast path does not match stock transformers ({fault}): taking the plain, padded path")
    return None


def choose_encoder_operators(base_model: Any, dtype: torch.dtype) -> type[Operators] | None:
    """Run `choose_operators` for an encoder on a GPU. A process checks each configuration once."""
    config, device = base_model.config, base_model.device
    key = repr(sorted(item for item in config.to_dict().items() if "label" not in item[0])), dtype
    if key in _checked_operators:
        return _checked_operators[key]
    sequences = sample_sequences(base_model, config.max_position_embeddings - 2)
    directions = np.random.default_rng(0).standard_normal((len(sequences.values), config.hidden_size), np.float32)
    batch = pad_sample(sequences, directions, 0)

    def compute_loss(hidden: Tensor, targets: Tensor) -> Tensor:
        return (hidden.float() - targets)[: len(directions)].square().mean(1).sum()

    def run_stock(model: Any) -> LossAndGradients:
        return compute_gradients(compute_loss(encode_padded(model, sequences), to_device(directions, device)), model)

    def run_graph(operators: type[Operators], model: Any) -> LossAndGradients:
        gradients, passes = FlatGradients([list(model.parameters())]), GraphedPasses(device)
        result, scale = torch.zeros((), device=device), torch.ones((), device=device)

        def run_pass(shape: Shape, values: Tensor) -> None:
            inputs, rows, targets = shape.unpack(values, operators(gradients.views))
            loss = compute_loss(encode_packed(model, inputs, rows), targets)
            gradients.store(loss, scale)
            result.copy_(loss.detach())

        passes.run(run_pass, pad_sample(sequences, -directions, 0))  # The first run is not a replay.
        passes.run(run_pass, batch)
        return result, list(gradients.views.values())

    def find_fault_in(operators: type[Operators]) -> str | None:
        return find_fault(base_model, sequences, operators(), dtype, run_stock, partial(run_graph, operators))

    return _checked_operators.setdefault(key, choose_operators(device, find_fault_in))
