"""`afrilm repair`: rewrites a model that afrilm 0.2 stored, so that other programs load it whole."""

import json
import stat
from pathlib import Path

from afrilm.core import cards
from afrilm.core.console import say
from afrilm.core.errors import UserError, first_line
from afrilm.core.layout.folders import ModelFolder, RunFolder
from afrilm.core.migrations import weights
from afrilm.core.model_record import ModelRecord
from afrilm.core.outputs import hash_file, remove, sync, write_json, write_page
from afrilm.core.portability import portable_config, portable_tokenizer_config
from afrilm.core.tensor_files import save_tensors

_PORTABLE = {ModelFolder.config: portable_config, ModelFolder.tokenizer_config: portable_tokenizer_config}


def _stage(model: ModelFolder, staged: ModelFolder) -> list[str]:
    """Writes a new version of each file that needs one, and describes the changes."""
    changes = []
    tied = json.loads(model.config.read_bytes()).get("tie_word_embeddings", True)
    if renamed := weights.renamed_tensors(model.weights, tied):
        from safetensors.torch import load_file

        save_tensors({renamed.get(name, name): each for name, each in load_file(model.weights).items()}, staged.weights)
        changes.append("the word embeddings now load in every class")
    for name, make_portable in _PORTABLE.items():
        stored = json.loads((model.path / name).read_bytes())
        if (portable := make_portable(stored)) != stored:
            write_json(staged.path / name, portable)
            changes.append(f"{name} now suits transformers 4 too")
    return changes


def _replace(model: ModelFolder, staged: ModelFolder) -> None:
    """The note goes first, so that the model keeps its identity wherever this is interrupted."""
    files, note = sorted(staged.path.iterdir()), weights.read_repair_note(model.path)
    before = weights.hashes_before_repair(model.path, [model.path / file.name for file in files])
    for file in files:
        note[file.name] = {"before": before[file.name], "after": hash_file(file)}
        if file.suffix == ".json":
            file.chmod((model.path / file.name).stat().st_mode)
        sync(file)
    write_json(model.path / weights.REPAIR_NOTE, {"format": 1, "files": note})
    for file in files:
        file.replace(model.path / file.name)
    sync(model.path)


def _share_weights(model: ModelFolder) -> bool:
    """Gives the weights the mode of the configuration, which was written with the user's umask."""
    mode = stat.S_IMODE(model.config.stat().st_mode)
    others = [path for path in model.path.glob("*.safetensors") if stat.S_IMODE(path.stat().st_mode) != mode]
    for path in others:
        path.chmod(mode)
    return bool(others)


def _drop_wrong_scores(model: ModelFolder) -> list[str]:
    """Only the cards of 0.2 and earlier have a section called Recipe."""
    if not model.card.is_file() or not weights.was_misloaded(model.path):
        return []
    card = cards.read_card(model.card)
    if not card.data.get("eval_results") or "\n## Recipe\n" not in card.text:
        return []
    if write_page(model.card, cards.pretrained_card(ModelRecord.read(model.record), license=card.data.get("license"))):
        return ["the card no longer has its scores, which came from random embeddings: run `afrilm evaluate` again"]
    say(f"{model.card} has been edited, so remove its scores yourself: they came from random embeddings")
    return []


def repair(folder: Path) -> list[str]:
    """Repairs a model's folder, or a run's model, in place. No value changes. Returns what was done, if anything."""
    from safetensors import SafetensorError

    model = ModelFolder(RunFolder(folder).model if RunFolder(folder).record.is_file() else folder)
    if not model.weights.is_file() or not (model.record.is_file() or model.task_record.is_file()):
        raise UserError(f"{folder}: not a model that afrilm saved; give the folder that holds {ModelFolder.weights}")
    if weights.began_at_random(model.path):
        raise UserError(f"{model.path} {weights.BEGAN_AT_RANDOM}")
    staged = ModelFolder(model.path / ".repair.partial")
    remove(staged.path)
    staged.path.mkdir()
    try:
        if changes := _stage(model, staged):
            _replace(model, staged)
    except (ValueError, SafetensorError) as error:
        raise UserError(f"{model.path}: damaged ({first_line(error)}), and left as it was") from None
    finally:
        remove(staged.path)
    if _share_weights(model):
        changes.append("the weights now have the same permissions as the other files")
    changes += _drop_wrong_scores(model)
    say(f"{model.path}: {'; '.join(changes) or 'nothing to repair'}")
    return changes
