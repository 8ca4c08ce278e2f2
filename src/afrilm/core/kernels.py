"""The small operations between matrix products, written to touch memory as little as possible."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from afrilm.core import hardware

_compiling = False


def can_compile() -> bool:
    """Tries it: a compiler may be missing, too old, or without Python's headers, and Triton may not know the GPU."""
    try:
        compiled(torch.sin)(torch.ones(2, device=hardware.device()))
    except torch._dynamo.exc.TorchDynamoException:
        return False
    return True


@functools.cache
def compiled[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """For any number of tokens, and with a graph break as an error. The settings' names are private."""
    from torch.fx.experimental import _config as shape_config

    # Each kind of layer and each dropout rate is a graph of its own, and together they may pass the usual limit of 8.
    settings = torch._dynamo.config.patch(specialize_float=True, recompile_limit=256)
    # Two sizes that are equal by chance are not taken to stay so.
    unrelated_sizes = shape_config.patch(use_duck_shape=False)  # type: ignore[attr-defined]
    options: dict[str, Any] = {"compile_threads": 1}
    return settings(unrelated_sizes(torch.compile(function, dynamic=True, fullgraph=True, options=options)))


@contextmanager
def compiling(on: bool) -> Iterator[None]:
    global _compiling
    _compiling = on
    try:
        yield
    finally:
        _compiling = False


def fusable[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compiles `function` to one kernel while compiling is on.

    Such functions read no weights and take any number of tokens, so they compile once and suit every ZeRO stage.
    """

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        return (compiled(function) if _compiling and torch.is_grad_enabled() else function)(*args, **kwargs)

    return call


def keep_mask(like: Tensor, rate: float) -> Tensor:
    """Ones, with a share `rate` of zeros.

    Each 64-bit draw decides four elements, where torch's CPU dropout draws for each.
    """
    bits = torch.empty((like.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    noise = bits.view(torch.int16)[: like.numel()].view(like.shape)
    # 1 where the noise is over the threshold. Integer clamps are vectorised; comparisons into booleans are not.
    threshold = round(rate * 2**16) - 2**15
    return noise.clamp_(threshold - 1, threshold).sub_(threshold - 1).to(like.dtype)


def dropout(values: Tensor, rate: float, residual: Tensor | None = None) -> Tensor:
    """`residual + dropout(values)`."""
    if rate < 2**-16:
        return values if residual is None else residual + values
    if hardware.is_gpu(values.device):
        return dropout(functional.dropout(values, rate), 0, residual)
    start = values.new_zeros(()) if residual is None else residual
    return torch.addcmul(start, values, keep_mask(values, rate), value=1 / (1 - rate))


class _ExactNorm(torch.nn.LayerNorm):
    def forward(self, input: Tensor) -> Tensor:
        if hardware.is_gpu(input.device) or input.dtype == torch.float32:
            return super().forward(input)
        normal = functional.layer_norm(input, self.normalized_shape, eps=self.eps)
        weight = self.weight.to(input.dtype)
        return normal * weight if self.bias is None else torch.addcmul(self.bias.to(input.dtype), normal, weight)


def use_exact_norms(model: torch.nn.Module) -> None:
    """torch's CPU layer norm sums its parameters' gradients in 16 bits, which over 4,096 tokens can be 30% off."""
    for module in model.modules():
        if type(module) is torch.nn.LayerNorm and module.elementwise_affine:
            module.__class__ = _ExactNorm


def dropout_rate(module: Any) -> float:
    """Of a dropout module, which may be an `Identity`."""
    return getattr(module, "p", 0.0) if module.training else 0.0


def set_dropout(model: Any, rate: float) -> None:
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = float(rate)
        elif hasattr(module, "attention_dropout"):  # Where stock attention keeps its rate as a number.
            module.attention_dropout = rate


def select_rows(hidden: Tensor, rows: Tensor | None) -> Tensor:
    return hidden if rows is None else hidden.index_select(0, rows)


def look_up(table: Any, ids: Tensor) -> Tensor:
    """A common id's gradient is a long sum, which a CPU would add up in 16 bits: there, rows are copied in fp32."""
    if hardware.is_gpu(ids.device):
        return table(ids)
    distinct, copies = ids.unique(return_inverse=True)
    return table(distinct).float().index_select(0, copies)


def activations(hidden: Tensor, dtype: torch.dtype) -> Tensor:
    """Under autocast too, or the hidden states would stay in fp32, and each linear layer would convert them."""
    device = hidden.device.type
    return hidden.to(torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else dtype)


class _CrossEntropy(torch.autograd.Function):
    """One softmax gives both the loss and its gradient, which takes the place of the logits."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, targets: Tensor) -> Tensor:
        rows = max(1, 2**18 // logits.shape[1])
        ctx.gradient = gradient = logits.detach()
        wanted = torch.arange(len(targets)), targets
        losses = (gradient.amax(1).float() - gradient[wanted].float()).sum()
        for part in gradient.split(rows):
            part.copy_(part.softmax(-1))  # Which sums in fp32, whatever it is given.
        losses -= gradient.amax(1).float().log().sum()  # By way of the likeliest token, whose share cannot underflow.
        gradient[wanted] -= 1  # A CPU's `scatter_add_` would copy the whole of a 16-bit tensor, twice.
        return losses

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor, None]:
        gradient, ctx.gradient = ctx.gradient, None
        return gradient.mul_(scale), None


def summed_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """In training on a CPU it writes over `logits`. fp16 cannot hold small probabilities before they are scaled."""
    if torch.is_grad_enabled() and logits.dtype != torch.float16 and not hardware.is_gpu(logits.device):
        return _CrossEntropy.apply(logits, targets)
    return functional.cross_entropy(logits.float(), targets, reduction="sum")
