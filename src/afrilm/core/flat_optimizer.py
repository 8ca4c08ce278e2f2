"""The parts of an optimizer step over flat tensors that stay on the device, so that the host never waits for one."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class AdamWGroup:
    """Flat tensors of one length, and fp32 scalars on the same device."""

    master: Tensor  # fp32.
    weights: Tensor  # What the model computes with: a 16-bit copy of `master`, or `master` itself.
    gradient: Tensor
    first_moment: Tensor
    second_moment: Tensor
    step: Tensor
    learning_rate: Tensor
    weight_decay: float
    betas: tuple[float, float] = 0.9, 0.999
    epsilon: float = 1e-8


@dataclass(frozen=True)
class LossScaling:
    """The settings of DeepSpeed's dynamic loss scale."""

    window: int  # Steps without overflow after which the scale doubles.
    min_scale: float
    hysteresis: int = 1  # The overflow on which the scale first halves.
    refills_hysteresis: bool = False  # After each step without overflow, and not only when the scale doubles.


class DeviceLossScaler:
    """DeepSpeed's `DynamicLossScaler` as tensor operations. Without `settings`, the scale is constant."""

    def __init__(self, scale: float, device: torch.device, settings: LossScaling | None = None) -> None:
        self._settings = settings
        # The scale, the step count, the step of the last overflow, and the remaining hysteresis.
        values = [scale, 0, -1, settings.hysteresis if settings else 1]
        self.state = torch.tensor(values, dtype=torch.float64, device=device)
        self.scale = self.state[0]

    def update(self, overflow: Tensor) -> None:
        if not (settings := self._settings):
            return
        scale, step, last_overflow, hysteresis = self.state
        failed, stable_steps = overflow > 0, step - last_overflow - 1
        halves = failed & (hysteresis == 1)
        doubles = ~failed & (stable_steps > 0) & (stable_steps % settings.window == 0)
        refills = ~failed if settings.refills_hysteresis else doubles
        updated = (
            torch.where(halves, (scale / 2).clamp(min=settings.min_scale), scale + scale * doubles),
            step + 1,
            torch.where(failed, step, last_overflow),
            torch.where(refills, settings.hysteresis, (hysteresis - overflow).clamp(min=1)),
        )
        self.state.copy_(torch.stack(updated))


def compute_norm(gradients: Sequence[Tensor]) -> Tensor:
    """Return the joint L2 norm of flat `gradients`, in fp32."""
    if gradients[0].is_cpu:  # There, `vector_norm` is slow and accumulates rounding error over millions of elements.
        return torch.stack([each.float() @ each.float() for each in gradients]).sum().sqrt()
    return torch.stack([torch.linalg.vector_norm(each, dtype=torch.float32) for each in gradients]).norm()


def compute_clipping(scaled_norm: Tensor, loss_scale: Tensor, max_norm: float) -> tuple[Tensor, Tensor, Tensor]:
    """Return the unscaled norm, the divisor that unscales and clips the gradient, and 1 on overflow or else 0."""
    scale = loss_scale.float()
    norm = scaled_norm / scale
    divisor = scale * ((norm + 1e-6) / max_norm).clamp(min=1) if max_norm else scale
    return norm, divisor, 1 - (norm < torch.inf).float()
