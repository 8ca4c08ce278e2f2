"""A stock transformers model with a task's head: packed where the architecture allows, and padded where not."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import ModuleList

from afrilm.core import architectures, hardware, models
from afrilm.core.encoder import encode_packed, pack_inputs, run_padded
from afrilm.core.errors import UserError
from afrilm.core.example import Example
from afrilm.core.kernels import use_exact_norms
from afrilm.core.layout.folders import ModelFolder
from afrilm.core.operators import Operators
from afrilm.core.packing import PackedInputs, to_device
from afrilm.core.ragged import Ragged
from afrilm.core.self_check import choose_encoder_operators
from afrilm.core.tensor_files import save_tensors
from afrilm.eval import tasks
from afrilm.eval.features import Features, in_passes, make_features, tokenize
from afrilm.eval.task_record import TaskRecord
from afrilm.eval.windows import Anchoring

_LONGEST_WINDOW = 2048
_MAX_PASS_TOKENS = {"cpu": 4096, "cuda": 16384}  # In prediction.


class TaskModel(torch.nn.Module):
    def __init__(self, source: str | Path, record: TaskRecord, new_head: bool = True, tokenizer: Any = None) -> None:
        """With `new_head`, a head that `source` lacks, or has for other labels, starts at random.

        `tokenizer` is that of `source`, if it is already loaded.
        """
        super().__init__()
        self.record, self.task = record, tasks.named(record.task)
        head_class, labels = self.task.head_class(), record.arguments["labels"]
        config = models.load_config(source)
        config.id2label = dict(enumerate(labels))
        config.label2id = {label: number for number, label in enumerate(labels)}
        config.problem_type = head_class.problem_type
        self.tokenizer = models.load_tokenizer(source) if tokenizer is None else tokenizer
        self.hf_model = models.load_model(
            head_class.auto_class, source, new_head=new_head, config=config, dtype=torch.float32
        )
        use_exact_norms(self.hf_model)
        self.head = head_class(width=config.hidden_size, **record.arguments)
        self.packed, self.operators = architectures.can_pack(config), Operators()
        self.compute_dtype = torch.float32
        first_position = architectures.named(config.model_type).first_position(config) if self.packed else 2
        positions = getattr(config, "max_position_embeddings", 512) - first_position
        self.max_length = min(positions, self.tokenizer.model_max_length, _LONGEST_WINDOW)
        self._renumbered: np.ndarray | None = None

    @classmethod
    def load(cls, path: Path) -> Self:
        folder = ModelFolder(path)
        if not folder.task_record.is_file():
            raise UserError(
                f"{path}: not a model that `afrilm evaluate` saved; those are the `model` folders under its --out"
            )
        model = cls(path, TaskRecord.read(folder.task_record), new_head=False)
        if model.head.state_dict():
            model.head.load_state_dict(load_file(folder.task_head))
        return model

    def save(self, path: Path) -> None:
        models.save(self.hf_model, self.tokenizer, path)
        if head := self.head.state_dict():
            save_tensors(head, ModelFolder(path).task_head)
        arguments = self.record.arguments | self.head.calibration()
        self.record.model_copy(update={"arguments": arguments}).write(ModelFolder(path).task_record)

    def place(self, precision: str) -> Self:
        """Moves it to the device. The weights stay in fp32, and the encoder computes in `precision`."""
        self.compute_dtype = hardware.DTYPES[precision]
        self.to(hardware.device())
        if self.packed and hardware.is_gpu(self.device):
            operators = choose_encoder_operators(self.hf_model.base_model, self.compute_dtype)
            self.packed, self.operators = operators is not None, (operators or Operators)()
        return self

    @property
    def device(self) -> torch.device:
        return self.hf_model.device

    @property
    def anchoring(self) -> Anchoring:
        return "word" if self.head.by_word else "window"

    @property
    def max_pass_tokens(self) -> int:
        return _MAX_PASS_TOKENS[self.device.type]

    def features(self, examples: Sequence[Example]) -> list[Features]:
        return make_features(examples, tokenize(examples, self.tokenizer), self.anchoring, self.max_length)

    @property
    def body_parameters(self) -> int:
        return self.hf_model.base_model.num_parameters(exclude_embeddings=True)

    def freeze(self, layers: int) -> None:
        """The backward pass then ends above these layers."""
        base, depth = self.hf_model.base_model, getattr(self.hf_model.config, "num_hidden_layers", 0)
        stack: Any = next((each for each in base.modules() if isinstance(each, ModuleList) and len(each) == depth), [])
        if layers >= len(stack) or not hasattr(base, "embeddings"):
            raise UserError(f"--frozen_layers {layers}: this model has {len(stack)} separate layers; give fewer")
        for module in base.embeddings, *stack[:layers]:
            module.requires_grad_(False)

    @contextmanager
    def only_rows_for(self, token_ids: Sequence[np.ndarray]) -> Iterator[None]:
        """Shrinks the embedding to the rows of these tokens, and then writes these back into the whole one.

        The other rows would get no gradient and no decay, so the result is the same. For XLM-R they are two thirds of
        what the optimizer would pass over.
        """
        if not self.packed:
            yield
            return
        table = self.hf_model.get_input_embeddings()
        whole, padding = table.weight, table.padding_idx
        used = np.unique(np.concatenate([self.tokenizer.all_special_ids, *token_ids]))
        self._renumbered = np.full(len(whole), -1)
        self._renumbered[used] = np.arange(len(used))
        rows = to_device(used, whole.device)
        table.weight, table.padding_idx = torch.nn.Parameter(whole.detach()[rows], whole.requires_grad), None
        try:
            yield
        finally:
            whole.data[rows] = table.weight.data
            table.weight, table.padding_idx, self._renumbered = whole, padding, None

    def renumber(self, sequences: Ragged) -> Ragged:
        """Map token ids to the rows that the embedding has within `only_rows_for`."""
        return sequences if self._renumbered is None else Ragged(self._renumbered[sequences.values], sequences.offsets)

    def _autocast(self) -> torch.autocast:
        """Cast weights are not cached, since a CUDA graph must cast them again at each replay."""
        is_enabled = self.compute_dtype != torch.float32
        return torch.autocast(self.device.type, self.compute_dtype, is_enabled, cache_enabled=False)

    def run_packed(self, inputs: PackedInputs, rows: Tensor) -> Tensor:
        """Return the fp32 outputs at `rows`, in static shapes and without waiting for the device."""
        model, architecture = self.hf_model, architectures.named(self.hf_model.config.model_type)
        with self._autocast():
            if not self.head.by_word and architecture.pools_by_mean(model.config):
                states = encode_packed(model.base_model, inputs, None).float()
                last_tokens = inputs.sequence_ends - 1
                sums = torch.zeros_like(states).index_add_(0, last_tokens, states)
                ends = last_tokens.index_select(0, rows)
                hidden = sums.index_select(0, ends) / (inputs.positions.index_select(0, ends)[:, None] + 1)
            else:
                hidden = encode_packed(model.base_model, inputs, rows)
            if model is not model.base_model:
                hidden = (architecture.token_head if self.head.by_word else architecture.sequence_head)(model, hidden)
        return hidden.float()

    def run_sequences(self, sequences: Ragged, anchors: np.ndarray) -> Tensor:
        """Return the fp32 outputs at `anchors`. `sequences` have their special tokens, and are renumbered."""
        with self._autocast():
            if self.packed:
                inputs, rows = pack_inputs(self.hf_model.base_model, sequences, anchors, self.operators)
                return self.run_packed(inputs, rows)[: len(anchors)]
            outputs, real = run_padded(self.hf_model, sequences)
        if self.head.by_word:
            outputs = outputs.flatten(0, 1).index_select(0, to_device(real[anchors], outputs.device))
        return outputs.float()

    def forward(self, items: Sequence[Features]) -> Tensor:
        """Return the fp32 outputs at all items' anchors, end to end."""
        passes = in_passes(items, self.tokenizer, 2 * self.max_pass_tokens)
        return torch.cat([self.run_sequences(self.renumber(sequences), anchors) for sequences, anchors in passes])
