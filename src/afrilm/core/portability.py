"""What a folder saved by transformers 5 needs so that transformers 4.57 gives the same ids and logits."""

from typing import Any


def portable_config(config: dict[str, Any]) -> dict[str, Any]:
    """Version 4 has other names for ModernBERT's rotary settings, and silently takes its defaults without them."""
    if config.get("model_type") != "modernbert" or "rope_parameters" not in config:
        return config
    layer_types, rope = config["layer_types"], config["rope_parameters"]
    global_layers = [number for number, kind in enumerate(layer_types) if kind == "full_attention"]
    return config | {
        "global_attn_every_n_layers": global_layers[1] if len(global_layers) > 1 else max(3, len(layer_types)),
        "global_rope_theta": rope["full_attention"]["rope_theta"],
        "local_rope_theta": rope["sliding_attention"]["rope_theta"],
    }


def portable_tokenizer_config(config: dict[str, Any]) -> dict[str, Any]:
    """Version 5 renamed the generic class and the list of further special tokens, and still reads the old names."""
    config = dict(config)
    if config.get("tokenizer_class") == "TokenizersBackend":
        config["tokenizer_class"] = "PreTrainedTokenizerFast"
    if isinstance(config.get("extra_special_tokens"), list):
        config["additional_special_tokens"] = config.pop("extra_special_tokens")
    return config
