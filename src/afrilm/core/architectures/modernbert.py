"""ModernBERT: rotary positions, a gated feed-forward layer, and a sliding window in two layers of three."""

from functools import partial
from typing import Any

from torch import Tensor

from afrilm.core.architectures.base import Architecture, Layer
from afrilm.core.kernels import activations, dropout, dropout_rate, look_up, select_rows
from afrilm.core.operators import AttentionSettings
from afrilm.core.packing import PackedInputs


def _run_layer(layer: Any, inputs: PackedInputs, hidden: Tensor, rows: Tensor | None) -> Tensor:
    operators, config, heads, mlp = inputs.operators, layer.config, layer.attn, layer.mlp
    settings = AttentionSettings(
        heads=config.num_attention_heads,
        dropout=heads.attention_dropout if heads.training else 0.0,
        window=config.local_attention // 2 if layer.attention_type == "sliding_attention" else None,
        rotary_base=config.rope_parameters[layer.attention_type]["rope_theta"],
    )
    attended = operators.attend(operators.normalize(hidden, layer.attn_norm), [heads.Wqkv], inputs, settings)
    hidden, normal = operators.add_and_normalize(
        select_rows(attended, rows), heads.Wo, dropout_rate(heads.out_drop), select_rows(hidden, rows), layer.mlp_norm
    )
    return hidden + operators.project(operators.apply_gated_gelu(normal, mlp.Wi, dropout_rate(mlp.drop)), mlp.Wo)


class ModernBert(Architecture):
    dropout_settings = "embedding_dropout", "attention_dropout", "mlp_dropout"
    has_fusable_kernels = True

    def config_arguments(self, tokenizer: Any, max_length: int) -> dict[str, Any]:
        return {
            "max_position_embeddings": max_length,
            "cls_token_id": tokenizer.cls_token_id,
            "sep_token_id": tokenizer.sep_token_id,
            "classifier_pooling": "mean",  # Masked language modelling teaches the first token nothing of the whole.
        }

    def supports(self, config: Any) -> bool:
        plain_rotary = all(config.rope_parameters[kind]["rope_type"] == "default" for kind in config.layer_types)
        return plain_rotary and config.hidden_activation == "gelu"

    def embed(self, base_model: Any, inputs: PackedInputs) -> Tensor:
        tables = base_model.embeddings
        hidden = activations(look_up(tables.tok_embeddings, inputs.ids), base_model.dtype)
        return dropout(inputs.operators.normalize(hidden, tables.norm), dropout_rate(tables.drop))

    def layers(self, base_model: Any, inputs: PackedInputs) -> list[Layer]:
        return [partial(_run_layer, layer, inputs) for layer in base_model.layers]

    def final_norm(self, base_model: Any, inputs: PackedInputs, hidden: Tensor) -> Tensor:
        return inputs.operators.normalize(hidden, base_model.final_norm)

    def mlm_head(self, model: Any, hidden: Tensor) -> Tensor:
        return model.decoder(model.head(hidden))

    def token_head(self, model: Any, hidden: Tensor) -> Tensor:
        return model.classifier(model.drop(model.head(hidden)))

    def sequence_head(self, model: Any, pooled: Tensor) -> Tensor:
        return self.token_head(model, pooled)

    def pools_by_mean(self, config: Any) -> bool:
        return config.classifier_pooling == "mean"
