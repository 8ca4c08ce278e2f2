"""The architectures that afrilm trains. Each is one file, and one line in `ARCHITECTURES`.

Settings are checked against this table before torch is imported, so it names the classes and does not import them.
"""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from afrilm.core.architectures.base import Architecture


@dataclass(frozen=True)
class Registration:
    path: str  # module:Class
    head_size_multiple: int = 1  # Rotary embeddings turn pairs of dimensions.


# By transformers' `model_type`.
ARCHITECTURES = {
    "modernbert": Registration("afrilm.core.architectures.modernbert:ModernBert", head_size_multiple=2),
    "xlm-roberta": Registration("afrilm.core.architectures.roberta:Roberta"),
    "bert": Registration("afrilm.core.architectures.bert:Bert"),
}
_SAME_NETWORK = {"roberta": "xlm-roberta", "camembert": "xlm-roberta"}


def named(model_type: str) -> Architecture:
    return resolve_name(ARCHITECTURES[_SAME_NETWORK.get(model_type, model_type)].path)()


def can_pack(config: Any) -> bool:
    """Whether the packed encoder runs a model of this transformers configuration."""
    return config.model_type in (*ARCHITECTURES, *_SAME_NETWORK) and named(config.model_type).supports(config)
