"""Checks that the tokenizer and weight files of a checkpoint are real files, and that they fit each other."""

import json
import shlex
import unicodedata
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from afrilm.core.console import say_once
from afrilm.core.errors import UserError, first_line
from afrilm.core.layout.folders import ModelFolder
from afrilm.core.text import open_bytes

_SETTINGS_FILES = ModelFolder.config, ModelFolder.tokenizer_config, "special_tokens_map.json", "added_tokens.json"
# The alternatives, in transformers' order of preference. It reads only the first that is present.
_VOCABULARY_FILES = ("tokenizer.json",), ("vocab.txt", "vocab.json", "merges.txt", "*.model", "*.spm")
_WEIGHT_FILES = (
    (ModelFolder.weights,),
    ("model-*-of-*.safetensors",),
    ("pytorch_model.bin",),
    ("pytorch_model-*-of-*.bin",),
)
_PICKLE_START = b"\x80"
_CONVERT_WEIGHTS = (
    "import sys, torch; torch.save(torch.load(sys.argv[1], map_location='cpu', weights_only=False), sys.argv[1])"
)
_MIN_UNREACHABLE_FRACTION = 0.01  # Of a vocabulary. An uncased one may have a few stray cased or accented tokens.


def _list_first_alternative(directory: Path, alternatives: Sequence[Sequence[str]]) -> list[Path]:
    matches = ([path for pattern in patterns for path in sorted(directory.glob(pattern))] for patterns in alternatives)
    return next(filter(None, matches), [])


def _validate_file(path: Path) -> None:
    if not path.exists():
        raise UserError(f"{path}: a symbolic link whose target is missing; copy the model again with `cp -rL`")
    with open_bytes(path):  # It rejects a Git LFS pointer.
        pass


def validate_tokenizer_files(directory: Path) -> None:
    for path in _list_first_alternative(directory, _VOCABULARY_FILES):
        _validate_file(path)


def validate_settings_files(directory: Path) -> None:
    for path in _list_first_alternative(directory, [_SETTINGS_FILES]):
        _validate_file(path)


def validate_weight_files(directory: Path) -> None:
    """Check the container format of the files that transformers would load. Nothing is unpickled."""
    from safetensors import SafetensorError, safe_open

    for path in _list_first_alternative(directory, _WEIGHT_FILES):
        _validate_file(path)
        if path.suffix == ".safetensors":
            try:
                with safe_open(path, "numpy"):
                    continue
            except SafetensorError as error:
                raise UserError(f"{path}: damaged ({first_line(error)}); download or copy it again") from None
        if zipfile.is_zipfile(path):
            continue
        with path.open("rb") as stream:
            if stream.read(1) != _PICKLE_START:
                raise UserError(f"{path}: truncated, or not a torch checkpoint; download or copy it again")
        raise UserError(
            f"{path}: a pickle in the format of torch before 1.6, which cannot be loaded safely. If you trust it, "
            f'convert it in place, which runs any code in it: python -c "{_CONVERT_WEIGHTS}" {shlex.quote(str(path))}'
        )


def validate_token_ids(source: str | Path, vocabulary: dict[str, int], config_file: Path) -> None:
    """Raise UserError if a token id has no row in the embedding that `config_file` describes."""
    row_count = json.loads(config_file.read_bytes()).get("vocab_size")
    token_count = max(vocabulary.values()) + 1
    if row_count and token_count > row_count:
        raise UserError(
            f"{source}: the tokenizer has {token_count:,} tokens, but the model has {row_count:,} embedding rows; "
            "restore the tokenizer that it was trained with, or call resize_token_embeddings and save the model again"
        )
    if row_count and token_count < row_count / 2:  # Some models were trained so, and most pad their embedding a little.
        say_once(
            f"{source}: the tokenizer has only {token_count:,} tokens for the model's {row_count:,} embedding rows; "
            "check that it is complete, and the one that the model was trained with"
        )


def _has_marks(token: str) -> bool:
    return any(unicodedata.category(character) == "Mn" for character in unicodedata.normalize("NFD", token))


def _find_normalizer_conflicts(tokenizer: Any, vocabulary: dict[str, int]) -> list[str]:
    """Return which of BERT's `do_lower_case` and `strip_accents` make part of `vocabulary` unreachable."""
    normalizer = tokenizer.backend_tokenizer.normalizer
    # The generic class has no such settings: it runs its tokenizer.json as it is.
    if type(normalizer).__name__ != "BertNormalizer" or not hasattr(tokenizer, "do_lower_case"):
        return []
    strips_accents = normalizer.lowercase if normalizer.strip_accents is None else normalizer.strip_accents
    if not (normalizer.lowercase or strips_accents):
        return []
    tokens = [token for token in vocabulary if not token.startswith(("[", "<"))]
    counts = {
        "do_lower_case": normalizer.lowercase and sum(token != token.lower() for token in tokens),
        "strip_accents": strips_accents and sum(not token.isascii() and _has_marks(token) for token in tokens),
    }
    return [name for name, count in counts.items() if count > _MIN_UNREACHABLE_FRACTION * len(tokens)]


def choose_normalizer_overrides(
    source: str | Path, tokenizer: Any, vocabulary: dict[str, int], settings_file: Path | None
) -> dict[str, bool]:
    """Return overrides for the transformers defaults that conflict with `vocabulary`, and report stated conflicts."""
    conflicts = _find_normalizer_conflicts(tokenizer, vocabulary)
    stated = json.loads(settings_file.read_bytes()) if settings_file else {}
    # By default, `strip_accents` follows `do_lower_case`.
    overrides = {name: False for name in conflicts if stated.get(name) is None and not stated.get("do_lower_case")}
    for name in conflicts:
        feature = "capitals" if name == "do_lower_case" else "accents and tone marks"
        if name in overrides:
            say_once(f"{source}: its vocabulary has {feature}, so the tokenizer keeps them")
        else:
            say_once(
                f"{source}: its vocabulary has {feature}, but they will be lost from the text; "
                f'to keep them, set "{name}": false in {ModelFolder.tokenizer_config}'
            )
    return overrides
