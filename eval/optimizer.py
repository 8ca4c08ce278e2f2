"""A fine-tuning step: the passes, clipping and AdamW over flat tensors. On a GPU, it replays CUDA graphs."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from afrilm.core import hardware
from afrilm.core.cuda_graphs import GraphedCall, GraphedPasses
from afrilm.core.errors import UserError
from afrilm.core.fixed_batch import FixedBatch, Shape, round_up
from afrilm.core.flat_optimizer import AdamWGroup, DeviceLossScaler, LossScaling, compute_clipping, compute_norm
from afrilm.core.flat_tensors import FlatGradients, bind_parameters, flatten, unflatten
from afrilm.core.packing import to_device
from afrilm.eval.config import Hyperparameters
from afrilm.eval.model import TaskModel
from afrilm.eval.training_data import MicroBatch, TrainingBatch

_FIRST_LOSS_SCALE = 2.0**12  # torch's own, 2**16, would spend the first of a run's few steps on overflows.
_LOSS_SCALING = LossScaling(window=2000, min_scale=0)
_MAX_GRADIENT_NORM = 1.0
# A run has a few hundred steps, and each shape costs a capture, so shapes are coarse.
_SIZES_PER_DOUBLING, _MIN_TOKEN_STEP, _MIN_ROW_STEP = 2, 256, 64

type _GroupKey = tuple[float, float, torch.dtype]  # The peak learning rate, the weight decay, and the weights' dtype.


def _group_parameters(model: TaskModel, plan: Hyperparameters) -> dict[_GroupKey, list[Tensor]]:
    """On a GPU the encoder's linear layers get a 16-bit copy, which autocast would otherwise make in each pass."""
    embedding, groups = model.hf_model.get_input_embeddings().weight, defaultdict[_GroupKey, list[Tensor]](list)
    linears = [each for each in model.hf_model.base_model.modules() if isinstance(each, nn.Linear)]
    cast = {each for linear in linears for each in linear.parameters()} if hardware.is_gpu(model.device) else set()
    # Matrices first, so that the query, key and value weights are adjacent.
    for name, parameter in sorted(model.named_parameters(), key=lambda item: item[1].ndim == 1):
        rate = plan.head_learning_rate if name.startswith(("head.", "hf_model.classifier.")) else plan.learning_rate
        rate *= plan.embedding_share if parameter is embedding else 1
        decay = plan.weight_decay if parameter.ndim > 1 and parameter is not embedding else 0.0
        if parameter.requires_grad:
            groups[rate, decay, model.compute_dtype if parameter in cast else torch.float32].append(parameter)
    return groups


class FinetuneOptimizer:
    """AdamW with linear warm-up and decay. It owns the model's weights until `release_model`, and never waits."""

    def __init__(self, model: TaskModel, plan: Hyperparameters, step_count: int) -> None:
        self._model, self._plan, self._step_count, self._step_index = model, plan, step_count, 0
        groups, device = _group_parameters(model, plan), model.device
        masters = [flatten([each.detach() for each in parameters]) for parameters in groups.values()]
        weights = [master.to(dtype) for master, (_, _, dtype) in zip(masters, groups, strict=True)]
        self._parameters = list(groups.values())
        for parameters, flat in zip(self._parameters, weights, strict=True):
            bind_parameters(parameters, flat)
        self._gradients = FlatGradients(self._parameters)
        model.operators.gradient_buffers = self._gradients.views
        self._peak_rates = torch.tensor([rate for rate, _, _ in groups], device=device)
        self._rates = torch.zeros_like(self._peak_rates)
        self._groups = []
        for index, (_, decay, _) in enumerate(groups):
            master, gradient, step = masters[index], self._gradients.flat[index], torch.zeros((), device=device)
            moments = torch.zeros_like(master), torch.zeros_like(master)
            self._groups.append(AdamWGroup(master, weights[index], gradient, *moments, step, self._rates[index], decay))
        self._is_scaled = model.compute_dtype == torch.float16
        scaling = (_FIRST_LOSS_SCALE, device, _LOSS_SCALING) if self._is_scaled else (1, device, None)
        self._scaler = DeviceLossScaler(*scaling)
        self._weight, self.gradient_norm, self._overflow_count = (torch.zeros((), device=device) for _ in range(3))
        is_graphed = hardware.is_gpu(device) and model.packed
        self._graphs = (GraphedPasses(device), GraphedCall(device)) if is_graphed else None

    def _store_gradients(self, outputs: Tensor, targets: Tensor) -> None:
        loss = self._model.head.compute_loss(outputs, targets, self._plan.agreement)
        self._gradients.store(loss, self._weight * self._scaler.scale.float())

    def _run_fixed_pass(self, shape: Shape, values: Tensor) -> None:
        inputs, rows, targets = shape.unpack(values, self._model.operators)
        self._store_gradients(self._model.run_packed(inputs, rows), targets)

    def _run_pass(self, batch: MicroBatch) -> None:
        model = self._model
        if not self._graphs:
            outputs = model.run_sequences(batch.sequences, batch.anchors)
            return self._store_gradients(outputs, to_device(batch.targets, model.device))
        token_count = round_up(len(batch.sequences.values), _SIZES_PER_DOUBLING, _MIN_TOKEN_STEP)
        row_count = token_count if model.head.by_word else round_up(len(batch.anchors), 1, _MIN_ROW_STEP)
        fixed = FixedBatch.from_sequences(Shape(token_count, row_count, model.max_length), *batch, fill=0)
        self._graphs[0].run(self._run_fixed_pass, fixed)

    @torch.no_grad()
    def _update_weights(self) -> None:
        scaled_norm = compute_norm(self._gradients.flat)
        norm, divisor, overflow = compute_clipping(scaled_norm, self._scaler.scale, _MAX_GRADIENT_NORM)
        for group in self._groups:
            self._model.operators.apply_adamw(group, divisor, overflow)
        self._scaler.update(overflow)
        self._overflow_count.add_(overflow)
        self.gradient_norm.copy_(norm)

    def _get_relative_rate(self) -> float:
        warmup = self._plan.warmup_steps
        if self._step_index < warmup:
            return (self._step_index + 1) / warmup
        return (self._step_count - self._step_index) / max(1, self._step_count - warmup)

    def step(self, batch: TrainingBatch) -> None:
        self._weight.fill_(1 / batch.word_count)
        torch.mul(self._peak_rates, self._get_relative_rate(), out=self._rates)
        self._gradients.accumulate(self._run_pass, batch.micro_batches)
        if self._graphs:
            self._graphs[1].run(self._update_weights)
        else:
            self._update_weights()
        self._step_index += 1

    def require_finite(self) -> None:
        """Wait for the device. In fp16, a step that overflows halves the loss scale, so only many are a fault."""
        if not self._is_scaled and self._overflow_count.item():
            raise UserError("fine-tuning has diverged; lower --learning_rate")
        if self._is_scaled and self._scaler.scale.item() < 1:
            raise UserError("fine-tuning overflows in fp16; lower --learning_rate, or pass --precision fp32")

    def copy_weights(self) -> list[Tensor]:
        return [group.master.clone() for group in self._groups]

    def release_model(self, weights: Sequence[Tensor]) -> None:
        """Give the model fp32 parameters of its own again, with the values that `copy_weights` returned."""
        self._graphs, self._model.operators.gradient_buffers = None, {}
        for parameters, flat in zip(self._parameters, weights, strict=True):
            for parameter, view in zip(parameters, unflatten(flat, [each.shape for each in parameters]), strict=True):
                parameter.data = view.clone()
