"""AdamW, with Muon for the layers' matrices where the settings ask for it.

ZeRO hands an optimizer flat partitions of gradients that are already summed, unscaled and clipped. Muon's momentum
works on those as they are; only to be orthogonalised are the matrices put together again.
"""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from afrilm.core import models
from afrilm.core.hardware import DTYPES
from afrilm.train.config import TrainConfig
from afrilm.train.distributed import Distributed
from afrilm.train.muon import MuonUpdate

MOMENTS = ("exp_avg", "exp_avg_sq")  # Muon has only the first.
_MOMENTUM = 0.95


def _empty_state(partition: Tensor, moments: tuple[str, ...]) -> dict[str, Tensor]:
    return {"step": partition.new_zeros(()), **{moment: torch.zeros_like(partition) for moment in moments}}


def parameter_groups(hf_model: Any, config: TrainConfig) -> list[dict[str, Any]]:
    """Each has a `part`, which names its learning rate in `Rates`, and says whether it is for `muon`.

    Matrices come first in a group, so that in a flat buffer the query, key and value weights are adjacent.
    """
    by_token = set(models.by_token(hf_model))
    matrices = {each.weight for each in hf_model.base_model.modules() if isinstance(each, torch.nn.Linear)}
    groups = defaultdict(list)
    for parameter in sorted(hf_model.parameters(), key=lambda each: each.ndim == 1):
        muon = config.optimizer == "muon" and parameter in matrices
        if muon:
            decay = config.muon_weight_decay
        elif parameter.ndim > 1 and not (config.freeze_unused and parameter in by_token):  # Decay would move every row.
            decay = config.weight_decay
        else:
            decay = 0.0
        groups["embeddings" if parameter in by_token else "body", decay, muon].append(parameter)
    return [
        {"params": parameters, "part": part, "weight_decay": decay, "muon": muon}
        for (part, decay, muon), parameters in groups.items()
    ]


class Optimizer(torch.optim.AdamW):
    """On torch's own fused AdamW: DeepSpeed's must be compiled on the spot, and its Muon clips the wrong quantity."""

    def __init__(
        self, groups: list[dict[str, Any]], config: TrainConfig, distributed: Distributed, precision: str
    ) -> None:
        self._distributed, self._dtype = distributed, DTYPES[precision]
        self._muon_updates: dict[Tensor, MuonUpdate | None] = {}
        super().__init__(groups, lr=0.0, betas=(config.beta1, config.beta2), eps=config.epsilon, fused=True)

    def start_state(self) -> None:
        """ZeRO-1 and 2 map the state to parameters once the first group has stepped: all need theirs by then."""
        for group in self.param_groups:
            for partition in group["params"]:
                self.state[partition] = _empty_state(partition, MOMENTS[:1] if group["muon"] else MOMENTS)

    def find_matrices(self, shapes: list[torch.Size], graphs: bool) -> None:
        """Learns ZeRO's layout, of any stage, from a momentum that was set to each matrix's number, counted from 1."""
        for partition in self._muon_updates:
            marks = self.state[partition]["exp_avg"]
            is_graphed = graphs and partition.device == self._distributed.device
            self._muon_updates[partition] = MuonUpdate(
                partition, marks.flatten(), shapes, self._dtype, self._distributed, is_graphed
            )
            marks.zero_()

    def apply_muon(
        self, partition: Tensor, gradient: Tensor, rate: Tensor | float, decay: float, applies: Tensor | float = 1.0
    ) -> None:
        """With `applies` and `rate` at 0, and a finite `gradient`, nothing changes."""
        if not self.state[partition]:  # ZeRO-3 shows its partitions only while it steps.
            self.state[partition] = _empty_state(partition, MOMENTS[:1])
        momentum = self.state[partition]["exp_avg"].lerp_(gradient, applies * (1 - _MOMENTUM))
        partition.mul_(1 - rate * decay)
        if update := self._muon_updates.setdefault(partition, None):  # None in the step before `find_matrices`.
            update.apply(gradient.lerp(momentum, _MOMENTUM).flatten(), rate)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        groups = self.param_groups
        for group in (each for each in groups if each["muon"]):
            for partition in group["params"]:
                if partition.grad is not None:
                    self.apply_muon(partition, partition.grad, group["lr"], group["weight_decay"])
        self.param_groups = [each for each in groups if not each["muon"]]
        super().step()
        self.param_groups = groups


class UnpartitionedOptimizer(Optimizer):
    """For use without ZeRO, whose job of clipping, and of skipping a step that is not finite, it takes over."""

    def __init__(
        self, groups: list[dict[str, Any]], config: TrainConfig, distributed: Distributed, precision: str
    ) -> None:
        super().__init__(groups, config, distributed, precision)
        self._clip, self.gradient_norm = config.clip, 0.0

    @property
    def overflow(self) -> bool:
        """DeepSpeed asks this."""
        return not math.isfinite(self.gradient_norm)

    def step(self, closure: Any = None) -> Any:
        gradients = [each.grad for group in self.param_groups for each in group["params"] if each.grad is not None]
        self.gradient_norm = math.sqrt(sum(float(each.flatten() @ each.flatten()) for each in gradients))
        if self.overflow:
            return
        for gradient in gradients if 0 < self._clip < self.gradient_norm else ():
            gradient.mul_(self._clip / (self.gradient_norm + 1e-6))
        super().step()
