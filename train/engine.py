"""The DeepSpeed engine, and its state as whole fp32 tensors that belong to no layout of ranks or ZeRO stage."""

import gc
import io
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from typing import Any, NamedTuple, cast

import deepspeed
import numpy as np
import torch
from deepspeed import utils as zero
from torch import Tensor
from torch.nn import functional

from afrilm.core.cuda_graphs import GraphedCall
from afrilm.core.errors import UserError
from afrilm.core.fixed_batch import FixedBatch, Shape
from afrilm.core.flat_optimizer import DeviceLossScaler
from afrilm.core.flat_tensors import flatten, unflatten
from afrilm.core.packing import to_device
from afrilm.core.ragged import Ragged
from afrilm.train import deepspeed_internals
from afrilm.train.config import TrainConfig
from afrilm.train.device_update import DeviceUpdate
from afrilm.train.distributed import Distributed
from afrilm.train.flat_parameters import FlatParameters
from afrilm.train.masking import MaskedBatch
from afrilm.train.objective import MaskedLM, MicroBatch
from afrilm.train.optimizer import MOMENTS, Optimizer, UnpartitionedOptimizer, parameter_groups
from afrilm.train.passes import GradientPasses
from afrilm.train.schedule import Rates


class StepResult(NamedTuple):
    """The entries of the vector that `Engine.step` returns. All but the first are equal on all ranks."""

    summed_loss: float
    applied: float  # 0 where the gradients overflowed, else 1.
    gradient_norm: float
    loss_scale: float  # For the next step.


def _initialize(module: torch.nn.Module, optimizer: Optimizer, ds_config: dict[str, Any]) -> Any:
    if ds_config["fp16"]["enabled"] and not deepspeed.get_accelerator().is_fp16_supported():
        raise UserError(
            "this device cannot train in fp16; use --precision auto, with a DeepSpeed file that does not enable fp16"
        )
    zero.logger.setLevel(logging.ERROR)
    deepspeed_internals.join_process_group()
    deepspeed_internals.check_config(ds_config)
    gc.freeze()  # DeepSpeed collects garbage a dozen times as it starts, and prints its memory use each time.
    try:
        with redirect_stdout(io.StringIO()):
            return deepspeed.initialize(model=module, optimizer=optimizer, config=ds_config)[0]
    finally:
        gc.unfreeze()


class Engine:
    """With `largest_shape`, the passes are CUDA graphs, and DeepSpeed sees only flat parameters and their gradients."""

    def __init__(
        self,
        objective: MaskedLM,
        config: TrainConfig,
        ds_config: dict[str, Any],
        distributed: Distributed,
        largest_shape: Shape | None = None,
    ) -> None:
        self._objective, self._distributed, self._largest_shape = objective, distributed, largest_shape
        self.dropout: float | None = None
        names = {parameter: name for name, parameter in objective.hf_model.named_parameters()}
        exact = {name: parameter.detach() for parameter, name in names.items()}
        self._shapes = {name: tensor.shape for name, tensor in exact.items()}
        groups = parameter_groups(objective.hf_model, config)
        self._body = [each for group in groups if group["part"] == "body" for each in group["params"]]
        self._muon_names = [names[each] for group in groups if group["muon"] for each in group["params"]]

        # Each parameter that DeepSpeed has, with the names of those of the model that it holds.
        self._held: dict[Tensor, list[str]] = {parameter: [name] for parameter, name in names.items()}
        flat = FlatParameters([group["params"] for group in groups]) if largest_shape else None
        if flat:
            self._held = {}
            for group, parameter in zip(groups, flat.flat, strict=True):
                self._held[parameter], group["params"] = [names[each] for each in group["params"]], [parameter]

        precision = next((kind for kind in ("bf16", "fp16") if ds_config[kind]["enabled"]), "fp32")
        self._uses_zero = ds_config["zero_optimization"]["stage"] > 0
        optimizer_class = Optimizer if self._uses_zero else UnpartitionedOptimizer
        self._optimizer = optimizer_class(groups, config, distributed, precision)
        self._engine = _initialize(flat or objective, self._optimizer, ds_config)
        if not self._uses_zero:
            deepspeed_internals.skip_all_reduce(self._engine)
        self.loss_scaler = deepspeed_internals.LossScaler(self._engine.optimizer) if precision == "fp16" else None
        self._passes: GradientPasses | None = None
        if flat:
            flat.share_memory_with_model()
            self._passes = GradientPasses(objective, flat.groups)
        updates_on_device = bool(flat) and "offload_optimizer" not in ds_config["zero_optimization"]
        # With one rank no collective divides the update, so all of it is one graph.
        self._update_graph = GraphedCall(distributed.device) if updates_on_device and distributed.size == 1 else None
        self._start_optimizer(exact)
        self._update = self._move_update_to_device(config.clip) if updates_on_device else None

    def _move_update_to_device(self, max_norm: float) -> DeviceUpdate:
        zero_optimizer, device, loss = self._engine.optimizer, self._distributed.device, self._get_passes().loss
        scaler = self.loss_scaler.move_to_device(device) if self.loss_scaler else DeviceLossScaler(1, device)
        weights, operators = deepspeed_internals.get_weight_partitions(zero_optimizer), self._objective.operators
        update = DeviceUpdate(self._optimizer, weights, scaler, max_norm, operators, self._distributed)
        deepspeed_internals.replace_step(zero_optimizer, lambda gradients: update.apply(gradients, loss))
        return update

    def _get_passes(self) -> GradientPasses:
        assert self._passes
        return self._passes

    @property
    def is_asynchronous(self) -> bool:
        """Whether `step` returns without waiting for the device."""
        return self._update is not None

    def _start_optimizer(self, exact: dict[str, Tensor]) -> None:
        self._optimizer.start_state()
        # No stage lets that state be set before a step, so take one that changes nothing.
        blank = MaskedBatch(Ragged.of([[0] * 7] * 5), np.zeros(35, int))
        loss = self._engine(self._passes.gradients.flat) if self._passes else self._engine(blank) * 0
        self._engine.backward(loss, scale_wrt_gas=False)
        self._engine.step()
        self.set_updates(0)
        if self._muon_names:
            numbers = {name: number for number, name in enumerate(self._muon_names, 1)}
            self.scatter(MOMENTS[0], lambda name: torch.full_like(exact[name], numbers.get(name, 0)))
            shapes = [self._shapes[name] for name in self._muon_names]
            self._optimizer.find_matrices(shapes, graphs=bool(self._passes and not self._update_graph))
        # DeepSpeed made its master copy from weights that it had already rounded.
        self.scatter(None, exact.__getitem__)

    def close(self) -> None:
        """DeepSpeed's hooks would keep the model and its optimizer in memory for the rest of the process."""
        self._passes = self._update_graph = None  # Now, and not when a later run's graphs are in use.
        self._engine.destroy()
        deepspeed_internals.release_parameters(self._held)

    def set_dropout(self, rate: float) -> None:
        """Required before the first step. Graphs are captured anew."""
        self.dropout = rate
        self._objective.set_dropout(rate)
        if self._passes and self._largest_shape:
            self._passes.reset_graphs(self._largest_shape)

    @contextmanager
    def _without_body_gradients(self) -> Iterator[None]:
        """The backward pass leaves out the products for the body's weights, a third of a step."""
        for parameter in self._body:
            parameter.requires_grad_(False)
        yield
        for parameter in self._body:
            parameter.requires_grad_(True)

    def _backward(self, micro_batches: Sequence[MicroBatch], weight: float) -> Tensor:
        if self._passes:
            scaler = self.loss_scaler and (self._update.loss_scaler if self._update else self.loss_scaler)
            self._passes.run(cast(Sequence[FixedBatch], micro_batches), weight, scaler.scale if scaler else None)
            if not self._update_graph:
                self._engine.backward(self._engine(self._passes.gradients.flat), scale_wrt_gas=False)
            return self._passes.loss
        losses = []
        for batch in micro_batches:
            loss = self._engine(batch)
            self._engine.backward(loss * weight, scale_wrt_gas=False)
            losses.append(loss.detach())
        return torch.stack(losses).sum()

    def step(self, micro_batches: Sequence[MicroBatch], targets: int, rates: Rates) -> Tensor:
        """Update from the mean loss over all ranks' `targets`, and return this rank's `StepResult` on the device."""
        skips_body = rates.body == 0 and not self._passes  # A graph is of the whole pass.
        with self._without_body_gradients() if skips_body else nullcontext():
            loss = self._backward(micro_batches, self._distributed.size / targets)  # DeepSpeed averages the ranks.
        if update := self._update:
            update.set_learning_rates(rates)
            if self._update_graph:
                self._update_graph.run(lambda: update.apply(self._get_passes().gradients.flat, loss))
            else:
                self._engine.step()
            return update.result
        for group in self._engine.optimizer.param_groups:
            group["lr"] = getattr(rates, group["part"])
        self._engine.step()
        on_host = self._engine.was_step_applied(), self._get_gradient_norm(), getattr(self.loss_scaler, "scale", 1)
        return torch.cat([loss.double()[None], to_device(np.array(on_host, np.float64), loss.device)])

    @torch.no_grad()
    def summed_loss(self, micro_batches: Sequence[MicroBatch]) -> Tensor:
        model = self._objective if self._passes else self._engine
        model.eval()
        loss = torch.stack([model(batch) for batch in micro_batches]).sum()
        model.train()
        return loss

    def _get_gradient_norm(self) -> float:
        if isinstance(self._optimizer, UnpartitionedOptimizer):
            return self._optimizer.gradient_norm
        return float(self._engine.get_global_grad_norm() or 0)

    def set_updates(self, count: int) -> None:
        """How many updates AdamW's bias correction reckons with."""
        for state in self._optimizer.state.values():
            state["step"].fill_(count)

    def _having(self, moment: str | None) -> Iterator[tuple[Tensor, list[str]]]:
        for parameter, names in self._held.items():
            if moment != MOMENTS[1] or names[0] not in self._muon_names:
                yield parameter, names

    def _unpartitioned(self, parameter: Tensor, moment: str | None) -> Tensor:
        return self._optimizer.state[parameter][moment] if moment else parameter.detach()

    def gather(self, moment: str | None) -> dict[str, Tensor]:
        """The weights, or one of the optimizer's moments, on rank 0. Every rank must call it."""
        tensors: dict[str, Tensor] = {}
        for parameter, names in self._having(moment):
            if not self._uses_zero:
                whole = self._unpartitioned(parameter, moment)
            elif moment:
                whole = zero.safe_get_full_optimizer_state(parameter, moment)
            else:
                whole = zero.safe_get_full_fp32_param(parameter)
            if self._distributed.rank > 0:
                continue
            if self._passes:
                parts = unflatten(whole.detach(), [self._shapes[name] for name in names])
                tensors |= {name: part.to("cpu", copy=True) for name, part in zip(names, parts, strict=True)}
            else:
                tensors[names[0]] = whole.detach().cpu()
        return tensors

    def scatter(self, moment: str | None, read: Callable[[str], Tensor]) -> None:
        """The reverse of `gather`. The 16-bit weights are left alone: they must already be these, rounded."""
        rank, ranks = self._distributed.rank, self._distributed.size
        for parameter, names in self._having(moment):
            value = flatten([read(name) for name in names]) if self._passes else read(names[0])
            set_weights, set_moment = zero.safe_set_full_fp32_param, zero.safe_set_full_optimizer_state
            if deepspeed_internals.is_partitioned(parameter):
                # ZeRO-3's own setter fails on a size that the ranks do not divide.
                set_weights, set_moment = zero.safe_set_local_fp32_param, zero.safe_set_local_optimizer_state
                value = functional.pad(value.flatten(), (0, -value.numel() % ranks)).chunk(ranks)[rank]
            if not self._uses_zero:
                self._unpartitioned(parameter, moment).copy_(value)
            elif moment:
                set_moment(parameter, value, moment)
            else:
                set_weights(parameter, value)
