"""Models that afrilm 0.2 and earlier stored.

It kept a tied tensor under whichever name came first. For XLM-R and CamemBERT that is the output layer's, so any class
but the masked model starts from random word embeddings, as its own fine-tuning did. It also named a tokenizer class
that transformers 4 lacks, and let only the owner read the weights.
"""

import json
from pathlib import Path

from afrilm.core.errors import UserError
from afrilm.core.layout.folders import ModelFolder, SeedFolder
from afrilm.core.outputs import hash_file

_OUTPUT_LAYER = "lm_head.decoder.weight"
_EMBEDDINGS = "roberta.embeddings.word_embeddings.weight"
_AFFECTED_TYPES = "xlm-roberta", "camembert"

# What `repair` changed: for each file, its hash before and after.
REPAIR_NOTE = "afrilm-repair.json"
BEGAN_AT_RANDOM = (
    "was fine-tuned by afrilm 0.2 or earlier from random word embeddings, so it scores far too low and cannot be "
    "repaired; fine-tune its pretrained model again with `afrilm evaluate`"
)


def _read_json(path: Path) -> dict:
    try:
        return json.loads(path.read_bytes()) if path.is_file() else {}
    except ValueError:
        raise UserError(f"{path}: damaged, since it is not JSON") from None


def renamed_tensors(weights: Path, tied: bool) -> dict[str, str]:
    """The right name of each tensor that a safetensors file holds under a wrong one. `tied` is the config's setting."""
    from safetensors import safe_open

    with safe_open(weights, "numpy") as file:
        names = file.keys()
    has_encoder = any(name.startswith("roberta.") for name in names)
    if tied and has_encoder and _OUTPUT_LAYER in names and _EMBEDDINGS not in names:
        return {_OUTPUT_LAYER: _EMBEDDINGS}
    return {}


def read_repair_note(folder: Path) -> dict[str, dict[str, str]]:
    return _read_json(folder / REPAIR_NOTE).get("files", {})


def hashes_before_repair(folder: Path, files: list[Path]) -> dict[str, str]:
    """A repaired model is still the same model to the runs and scores that were made from it."""
    hashes = {path.name: hash_file(path) for path in files if path.name != REPAIR_NOTE}
    for name, change in read_repair_note(folder).items():
        if hashes.get(name) == change["after"]:
            hashes[name] = change["before"]
    return hashes


def was_misloaded(folder: Path) -> bool:
    """Whether afrilm 0.2 fine-tuned this pretrained model from random embeddings. A repair does not change that."""
    model = ModelFolder(folder)
    if ModelFolder.weights in read_repair_note(folder):
        return True
    tied = _read_json(model.config).get("tie_word_embeddings", True)
    return model.weights.is_file() and bool(renamed_tensors(model.weights, tied))


def began_at_random(folder: Path) -> bool:
    """Whether afrilm 0.2 made this fine-tuned model from an XLM-R of its own, and so from random embeddings.

    The signs are a tokenizer that 0.2 learnt, or the result beside the model, which knew of the source's `--exclude`.
    """
    model = ModelFolder(folder)
    is_old = _read_json(model.task_record).get("format") == 1
    if not is_old or _read_json(model.config).get("model_type") not in _AFFECTED_TYPES:
        return False
    if _read_json(model.tokenizer_config).get("tokenizer_class") == "TokenizersBackend":
        return True
    result = _read_json(SeedFolder(folder.resolve().parent).result)
    return result.get("format") == 1 and result.get("excluded") is not None
