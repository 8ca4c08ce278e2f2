"""A stock masked language model, and its loss on the packed path."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

from afrilm.core import architectures, hardware, models
from afrilm.core.encoder import LayerRunner, checkpoint_layer, encode, encode_packed, encode_padded, run_layer
from afrilm.core.errors import UserError
from afrilm.core.fixed_batch import FixedBatch, Shape
from afrilm.core.kernels import set_dropout, use_exact_norms
from afrilm.core.operators import Operators
from afrilm.core.packing import to_device
from afrilm.core.ragged import Ragged
from afrilm.train.config import TrainConfig
from afrilm.train.masking import MaskedBatch
from afrilm.train.sampled_softmax import Candidates, OutputLayer

type MicroBatch = MaskedBatch | FixedBatch

_TOKENS_AT_ONCE = 2**24


def new_config(config: TrainConfig, tokenizer: Any, max_length: int) -> Any:
    architecture = architectures.named(config.architecture)
    return transformers.AutoConfig.for_model(
        config.architecture,
        vocab_size=len(tokenizer),
        num_hidden_layers=config.layers,
        hidden_size=config.hidden_size,
        num_attention_heads=config.heads,
        intermediate_size=config.feed_forward,
        pad_token_id=tokenizer.pad_token_id,
        bos_token_id=tokenizer.cls_token_id,
        eos_token_id=tokenizer.sep_token_id,
        **architecture.config_arguments(tokenizer, max_length),
        **dict.fromkeys(architecture.dropout_settings, config.dropout),
    )


class Vocabulary(list[None]):
    """Stands for a tokenizer that has yet to be learnt."""

    cls_token_id, pad_token_id, sep_token_id = range(3)


def count_parameters(config: TrainConfig, vocab_size: int, max_length: int) -> int:
    with torch.device("meta"):
        config = new_config(config, Vocabulary([None] * vocab_size), max_length)
        return transformers.AutoModelForMaskedLM.from_config(config).num_parameters()


def _pretrained(source: str, dropout: float, tokenizer: Any, max_length: int) -> Any:
    settings = (name for each in architectures.ARCHITECTURES for name in architectures.named(each).dropout_settings)
    model = models.load_masked_lm(source, **dict.fromkeys(settings, dropout))
    first_position = architectures.named(model.config.model_type).first_position(model.config)
    if models.load_tokenizer(source).get_vocab() != tokenizer.get_vocab():
        raise UserError(
            f"the data was made with another tokenizer than {source}'s; prepare it with --tokenizer {source}"
        )
    if max_length > (longest := model.config.max_position_embeddings - first_position):
        raise UserError(f"{source} takes at most {longest} tokens; prepare the data with --max_length {longest}")
    return model


def initial_model(config: TrainConfig, tokenizer: Any, max_length: int) -> Any:
    """The model before its first step. Every rank makes the same one."""
    torch.manual_seed(config.seed)
    if config.from_model:
        return _pretrained(config.from_model, config.dropout, tokenizer, max_length)
    return transformers.AutoModelForMaskedLM.from_config(new_config(config, tokenizer, max_length))


def freeze_unused(hf_model: Any, shards: Iterable[Ragged], special_ids: Sequence[int]) -> None:
    """A piece that the text lacks gets only the softmax's push, which AdamW scales up until its row is lost."""
    weight = hf_model.get_input_embeddings().weight
    is_used = np.zeros(len(weight), bool)
    is_used[special_ids] = True
    for shard in shards:
        for start in range(0, len(shard.values), _TOKENS_AT_ONCE):
            is_used[shard.values[start : start + _TOKENS_AT_ONCE]] = True
    kept = torch.from_numpy(is_used[:, None]).to(weight.device)
    weight.register_hook(lambda gradient: gradient.to_dense() * kept)


class MaskedLM(torch.nn.Module):
    """The loss is worked out inside `forward`, because under ZeRO-3 the tied embedding is whole only there."""

    def __init__(
        self, hf_model: Any, gradient_checkpointing: bool = False, operators: type[Operators] | None = Operators
    ) -> None:
        """`hf_model` is on its device already. Without `operators`, it takes the plain, padded path."""
        super().__init__()
        self.hf_model, self._architecture = hf_model, architectures.named(hf_model.config.model_type)
        self._checkpoints_layers, self._padded = gradient_checkpointing, operators is None
        self.operators = (operators or Operators)()
        use_exact_norms(hf_model)
        hf_model.get_output_embeddings().__class__ = OutputLayer
        if self._padded and gradient_checkpointing:
            hf_model.activation_checkpointing_enable({"use_reentrant": True})
        if not hardware.is_gpu(hf_model.device) and not gradient_checkpointing:
            # The few rows that were looked up are added into the output layer's gradient, which is dense anyway.
            hf_model.get_input_embeddings().sparse = hf_model.config.tie_word_embeddings

    def set_dropout(self, rate: float) -> None:
        set_dropout(self.hf_model, rate)

    @property
    def _run_layer(self) -> LayerRunner:
        return checkpoint_layer if self.training and self._checkpoints_layers else run_layer

    def _encode(self, batch: MaskedBatch) -> Tensor:
        if self._padded:
            return encode_padded(self.hf_model.base_model, batch.inputs, batch.chosen)
        return encode(self.hf_model.base_model, batch.inputs, batch.chosen, self._run_layer, self.operators)

    def logits(self, batch: MaskedBatch) -> Tensor:
        """[chosen tokens, vocabulary]"""
        return self._architecture.mlm_head(self.hf_model, self._encode(batch))

    def _compute_loss(self, hidden: Tensor, targets: Tensor, candidates: Candidates | None = None) -> Tensor:
        with self.hf_model.get_output_embeddings().returning_loss(self.operators, targets, candidates):
            return self._architecture.mlm_head(self.hf_model, hidden)

    def compute_fixed_loss(self, shape: Shape, values: Tensor) -> Tensor:
        """Return the summed loss of a `FixedBatch` whose `values` are on the device."""
        inputs, rows, targets = shape.unpack(values, self.operators)
        hidden = encode_packed(self.hf_model.base_model, inputs, rows, self._run_layer)
        return self._compute_loss(hidden, targets[:, 0].long())

    def forward(self, batch: MicroBatch) -> Tensor:
        """The sum of the losses of the chosen tokens."""
        if isinstance(batch, FixedBatch):
            return self.compute_fixed_loss(batch.shape, to_device(batch.values, self.hf_model.device))
        hidden, targets = self._encode(batch), batch.targets[batch.chosen]
        if batch.candidates:
            targets = np.searchsorted(batch.candidates.ids, targets)
        return self._compute_loss(hidden, to_device(targets, hidden.device), batch.candidates)
