"""The optimizer's step over ZeRO's partitions, with no decision on the host: clipping, overflow and the loss scale."""

from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.distributed as dist
from torch import Tensor

from afrilm.core.flat_optimizer import AdamWGroup, DeviceLossScaler, compute_clipping, compute_norm
from afrilm.core.operators import Operators
from afrilm.train.distributed import Distributed
from afrilm.train.optimizer import MOMENTS, Optimizer
from afrilm.train.schedule import Rates


class DeviceUpdate:
    """Replaces ZeRO-1 and 2's own step, which waits for the device and copies each gradient twice."""

    def __init__(
        self,
        optimizer: Optimizer,
        weights: Sequence[Tensor],
        loss_scaler: DeviceLossScaler,
        max_norm: float,
        operators: Operators,
        distributed: Distributed,
    ) -> None:
        """`weights` are this rank's partitions of what the model computes with, one for each parameter group."""
        self._optimizer, self._weights, self._max_norm = optimizer, weights, max_norm
        self.loss_scaler, self._operators, self._distributed = loss_scaler, operators, distributed
        self._rates = {part: torch.zeros((), device=distributed.device) for part in ("body", "embeddings")}
        # The fields of `StepResult`.
        self.result = torch.zeros(4, dtype=torch.float64, device=distributed.device)

    def set_learning_rates(self, rates: Rates) -> None:
        for part, rate in self._rates.items():
            rate.fill_(getattr(rates, part))

    @torch.no_grad()
    def apply(self, gradients: Sequence[Tensor], loss: Tensor) -> None:
        """`gradients` are this rank's partitions, averaged over the ranks and still multiplied by the loss scale."""
        scaled_norm = compute_norm(gradients)
        if self._distributed.size > 1:
            dist.all_reduce(scaled_norm.square_())
            scaled_norm.sqrt_()
        norm, divisor, overflow = compute_clipping(scaled_norm, self.loss_scaler.scale, self._max_norm)
        for group, weights, gradient in zip(self._optimizer.param_groups, self._weights, gradients, strict=True):
            [master], rate, decay = group["params"], self._rates[group["part"]], group["weight_decay"]
            if group["muon"]:
                unscaled = torch.where(overflow > 0, 0, gradient.float() / divisor)
                self._optimizer.apply_muon(master, unscaled, rate * (1 - overflow), decay, 1 - overflow)
                weights.copy_(master)
            else:
                state = self._optimizer.state[master]
                first, second = (state[moment] for moment in MOMENTS)
                adamw = AdamWGroup(master, weights, gradient, first, second, state["step"], rate, decay)
                self._operators.apply_adamw(
                    replace(adamw, betas=group["betas"], epsilon=group["eps"]), divisor, overflow
                )
        self.loss_scaler.update(overflow)
        self.result.copy_(torch.stack([loss, 1 - overflow, norm, self.loss_scaler.scale.float()]))
