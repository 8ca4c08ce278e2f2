"""Stock transformers models and tokenizers, and afrilm's record of where a model came from."""

import json
import logging
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from afrilm.core import checkpoint_validation
from afrilm.core.console import say
from afrilm.core.errors import UserError, first_line
from afrilm.core.exclusion import ExcludedSplit, excluded_by_both
from afrilm.core.layout.folders import ExtensionFolder, ModelFolder, PipelineFolder, RunFolder
from afrilm.core.migrations import weights as stored_weights
from afrilm.core.model_record import Lineage, ModelRecord
from afrilm.core.outputs import hash_json, write_json
from afrilm.core.portability import portable_config, portable_tokenizer_config
from afrilm.core.tensor_files import as_os_error, save_tensors


@contextmanager
def _loading(source: str | Path) -> Iterator[None]:
    from safetensors import SafetensorError

    path = Path(source)
    if not path.exists() and len(path.parts) > 1 and Path(path.parts[0]).exists():
        raise UserError(f"{source}: no such folder")
    if ModelFolder(RunFolder(path).model).config.is_file() and not ModelFolder(path).config.exists():
        raise UserError(f"{source} is a run; its model is {RunFolder(path).model}")
    try:
        checkpoint_validation.validate_settings_files(path)
        yield
    except pickle.UnpicklingError:
        raise UserError(
            f"{source}: its weights are a pickle that torch cannot load safely. If you trust them, download the model, "
            "load the file with torch.load(..., weights_only=False), and save its tensors again with torch.save"
        ) from None
    except (OSError, ValueError, SafetensorError) as error:
        raise UserError(
            f"{source}: not a transformers folder or Hub model that can be loaded ({first_line(error)})"
        ) from None


def find_file(source: str | Path, name: str) -> Path | None:
    """A file of a folder or a Hub model, if it has one of that name."""
    from transformers.utils import cached_file

    path = cached_file(
        str(source), name, _raise_exceptions_for_missing_entries=False, _raise_exceptions_for_connection_errors=False
    )
    return Path(path) if path else None


def _from_pretrained(kind: str, source: str | Path, **arguments: Any) -> Any:
    """`transformers.<kind>.from_pretrained`, from a folder or the Hub, without remote code."""
    import transformers

    with _loading(source):
        return getattr(transformers, kind).from_pretrained(str(source), trust_remote_code=False, **arguments)


def load_config(source: str | Path) -> Any:
    return _from_pretrained("AutoConfig", source)


@contextmanager
def _without_load_report() -> Iterator[None]:
    """Holds back transformers' table of the weights that did not load, which `_check_loaded` acts on instead."""

    def is_other(record: logging.LogRecord) -> bool:
        return "LOAD REPORT" not in record.getMessage()

    logger = logging.getLogger("transformers.modeling_utils")
    logger.addFilter(is_other)
    try:
        yield
    finally:
        logger.removeFilter(is_other)


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _check_loaded(model: Any, report: dict[str, Any], source: str | Path, new_head: bool) -> list[str]:
    """Returns the names of the head's weights that start at random."""
    prefix = f"{model.base_model_prefix}."
    # The pooler belongs to the head: masked language modelling does not train it, and so does not save it.
    parts = {name.partition(".")[0] for name in model.base_model.state_dict()} - {"pooler"}

    def in_encoder(name: str) -> bool:
        return name.removeprefix(prefix).partition(".")[0] in parts

    faults = dict.fromkeys(report["missing_keys"], "is missing")
    for name, stored, expected in report["mismatched_keys"]:
        faults[name] = f"has shape {list(stored)}, where {ModelFolder.config} implies {list(expected)}"
    if fatal := sorted(name for name in faults if in_encoder(name) or not new_head):
        more = f", and {len(fatal) - 1} more did not load" if len(fatal) > 1 else ""
        raise UserError(f"{source}: the weight {fatal[0]} {faults[fatal[0]]}{more}; copy or export the model again")
    if unused := sorted(filter(in_encoder, report["unexpected_keys"])):
        say(f"{source}: {ModelFolder.config} has no place for {_some(unused)}, which will not be used")
    return sorted(faults)


def load_model(kind: str, source: str | Path, *, new_head: bool, **arguments: Any) -> Any:
    """A model of the class `transformers.<kind>`, whole. With `new_head`, the head alone may start at random."""
    import transformers

    transformers.logging.disable_progress_bar()
    if stored_weights.began_at_random(Path(source)):
        say(f"{source} {stored_weights.BEGAN_AT_RANDOM}")
    config = arguments.pop("config", None) or load_config(source)
    with _loading(source), _without_load_report():
        checkpoint_validation.validate_weight_files(Path(source))
        if weights := find_file(source, ModelFolder.weights):
            tied = getattr(config, "tie_word_embeddings", False)
            arguments["key_mapping"] = stored_weights.renamed_tensors(weights, tied) or None
        arguments |= {"config": config, "ignore_mismatched_sizes": True, "output_loading_info": True}
        # By default, a model on a GPU fetches compiled kernels from the Hub whenever it changes between train and eval.
        model, report = _from_pretrained(kind, source, use_kernels=False, **arguments)
    at_random = _check_loaded(model, report, source, new_head)
    if at_random and kind == "AutoModelForMaskedLM":
        say(f"{source} was saved without a whole masked-language-model head: {_some(at_random)} start at random")
    return model


def load_tokenizer(source: str | Path) -> Any:
    """Load a fast tokenizer, and check it against its own vocabulary and against the model beside it, if any."""
    # The class that afrilm's own tokenizers name is asked for outright: `AutoTokenizer` takes seconds to import torch.
    with _loading(source):
        checkpoint_validation.validate_tokenizer_files(Path(source))
        settings = ModelFolder(Path(source)).tokenizer_config
        named = json.loads(settings.read_bytes()).get("tokenizer_class") if settings.is_file() else None
    class_name = named if named == "PreTrainedTokenizerFast" else "AutoTokenizer"
    tokenizer = _from_pretrained(class_name, source)
    if not hasattr(tokenizer, "backend_tokenizer") or None in (tokenizer.cls_token_id, tokenizer.sep_token_id):
        raise UserError(f"{source}: afrilm needs an encoder's fast tokenizer, with a first and a last special token")
    vocabulary = tokenizer.get_vocab()
    if len(vocabulary) <= len(tokenizer.all_special_ids):
        raise UserError(f"{source}: the tokenizer has no vocabulary; its tokenizer.json is missing")
    with _loading(source):
        if config_file := find_file(source, ModelFolder.config):
            checkpoint_validation.validate_token_ids(source, vocabulary, config_file)
        settings_file = find_file(source, ModelFolder.tokenizer_config)
        overrides = checkpoint_validation.choose_normalizer_overrides(source, tokenizer, vocabulary, settings_file)
    return _from_pretrained(class_name, source, **overrides) if overrides else tokenizer


def validate_checkpoint(source: str) -> None:
    """Raise now what loading the configuration, the tokenizer or local weight files would raise later."""
    load_config(source)
    checkpoint_validation.validate_weight_files(Path(source))
    load_tokenizer(source)


def load_masked_lm(source: str, **settings: Any) -> Any:
    """In fp32, and of an architecture that the packed encoder runs. `settings` replace those that it has."""
    from afrilm.core.architectures import can_pack

    config = load_config(source)
    if not can_pack(config):
        raise UserError(f"{source} is a {config.model_type} model; afrilm trains BERT, XLM-R and ModernBERT")
    config.update({name: value for name, value in settings.items() if hasattr(config, name)})
    return load_model("AutoModelForMaskedLM", source, new_head=True, config=config, dtype="float32")


def count_body_parameters(source: str) -> int:
    """Return the encoder's parameter count without its embeddings. No weights are loaded or allocated."""
    import torch
    import transformers

    with torch.device("meta"):
        return transformers.AutoModel.from_config(load_config(source)).num_parameters(exclude_embeddings=True)


def by_token(model: Any) -> list[Any]:
    """The parameters of a masked language model that have a row for each token."""
    head = model.get_output_embeddings()
    return [model.get_input_embeddings().weight, *head.parameters()]


def _rewrite(path: Path, change: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
    write_json(path, change(json.loads(path.read_bytes())))


def save_tokenizer(tokenizer: Any, folder: Path) -> None:
    """For transformers 4.57 as well as 5."""
    with as_os_error(folder):
        tokenizer.save_pretrained(folder)
    _rewrite(ModelFolder(folder).tokenizer_config, portable_tokenizer_config)


def save(model: Any, tokenizer: Any, folder: Path) -> None:
    """The tensors that `save_pretrained` writes. That method imports DeepSpeed, which takes seconds and probes GPUs."""
    from transformers.modeling_utils import remove_tied_weights_from_state_dict

    model.config.architectures, model.config.dtype = [type(model).__name__], model.dtype
    model.config.save_pretrained(folder)
    _rewrite(ModelFolder(folder).config, portable_config)
    save_tensors(remove_tied_weights_from_state_dict(model.state_dict(), model), ModelFolder(folder).weights)
    save_tokenizer(tokenizer, folder)


def identity(source: str) -> str:
    """What tells one model from another: a hash of a folder's contents, or a Hub name."""
    folder = Path(source)
    if not folder.is_dir():
        return source
    files = [path for path in folder.iterdir() if path.suffix in (".safetensors", ".bin", ".json", ".model", ".txt")]
    return hash_json(stored_weights.hashes_before_repair(folder, files))


def short_name(source: str) -> str:
    """A name without local paths: the Hub's, or the folder's. `RUN/model` and `DIR/run/model` go by RUN and DIR."""
    path = Path(source).resolve()
    if not path.is_dir():
        return source
    if path.name != "model":
        return path.name
    whole = PipelineFolder(path.parent.parent)
    return whole.path.name if whole.run == path.parent and whole.plan.is_file() else path.parent.name


def find_earlier_models(run: RunFolder) -> dict[str, int]:
    """Return the step count, by identity, of each model of `run` that an extension has replaced or is replacing."""
    if not run.record.is_file():
        return {}
    directories = [ExtensionFolder(path).model for path in sorted(run.earlier.glob("*"))]
    if run.extension.exists():
        directories += [run.model, ExtensionFolder(run.extension).model]
    records = {directory: ModelFolder(directory).record for directory in directories}
    return {identity(str(key)): ModelRecord.read(path).steps for key, path in records.items() if path.is_file()}


def read_record(source: str | Path) -> ModelRecord | None:
    """afrilm's record in a model's folder, or None for a model from elsewhere."""
    path = find_file(source, ModelFolder.record)
    return ModelRecord.read(path) if path else None


def lineage(source: str | None, excluded: list[ExcludedSplit]) -> Lineage:
    """For a model made from `source`: the benchmarks that every stage kept out, and any model from elsewhere in it."""
    earlier = read_record(source) if source else None
    if earlier is None:
        return Lineage(excluded=excluded, external_source=source and short_name(source))
    return Lineage(
        excluded=excluded_by_both(earlier.excluded, excluded),
        external_source=earlier.external_source,
        earlier_languages=sorted({*earlier.earlier_languages, *earlier.languages}),
    )
