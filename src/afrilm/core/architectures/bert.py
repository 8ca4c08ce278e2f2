"""BERT: absolute positions, and a layer norm after each residual sum."""

from functools import partial
from typing import Any

from torch import Tensor

from afrilm.core.architectures.base import Architecture, Layer
from afrilm.core.kernels import activations, dropout, dropout_rate, look_up, select_rows
from afrilm.core.operators import AttentionSettings
from afrilm.core.packing import PackedInputs


def _run_layer(layer: Any, is_gelu: bool, inputs: PackedInputs, hidden: Tensor, rows: Tensor | None) -> Tensor:
    operators, heads, merge, out = inputs.operators, layer.attention.self, layer.attention.output, layer.output
    settings = AttentionSettings(heads.num_attention_heads, dropout_rate(heads.dropout))
    attended = select_rows(operators.attend(hidden, (heads.query, heads.key, heads.value), inputs, settings), rows)
    residual = select_rows(hidden, rows)
    _, hidden = operators.add_and_normalize(
        attended, merge.dense, dropout_rate(merge.dropout), residual, merge.LayerNorm
    )
    inner = operators.apply_gelu(hidden, layer.intermediate.dense) if is_gelu else layer.intermediate(hidden)
    return operators.add_and_normalize(inner, out.dense, dropout_rate(out.dropout), hidden, out.LayerNorm)[1]


class Bert(Architecture):
    dropout_settings = "hidden_dropout_prob", "attention_probs_dropout_prob"

    def config_arguments(self, tokenizer: Any, max_length: int) -> dict[str, Any]:
        return {"max_position_embeddings": max_length}

    def supports(self, config: Any) -> bool:
        return getattr(config, "position_embedding_type", "absolute") == "absolute" and not config.is_decoder

    def embed(self, base_model: Any, inputs: PackedInputs) -> Tensor:
        tables = base_model.embeddings
        segment = tables.token_type_embeddings(inputs.ids.new_zeros(1))
        hidden = look_up(tables.word_embeddings, inputs.ids) + segment
        hidden = hidden + look_up(tables.position_embeddings, inputs.positions + self.first_position(base_model.config))
        hidden = inputs.operators.normalize(activations(hidden, segment.dtype), tables.LayerNorm)
        return dropout(hidden, dropout_rate(tables.dropout))

    def layers(self, base_model: Any, inputs: PackedInputs) -> list[Layer]:
        is_gelu = base_model.config.hidden_act == "gelu"
        return [partial(_run_layer, layer, is_gelu, inputs) for layer in base_model.encoder.layer]

    def mlm_head(self, model: Any, hidden: Tensor) -> Tensor:
        return model.cls(hidden)

    def token_head(self, model: Any, hidden: Tensor) -> Tensor:
        return model.classifier(model.dropout(hidden))

    def sequence_head(self, model: Any, pooled: Tensor) -> Tensor:
        return model.classifier(model.dropout(model.base_model.pooler(pooled[:, None])))
