"""Checkpoints on disk: whole fp32 tensors by name, so that any layout can resume from them, and a few counters."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open

from afrilm.core.console import say
from afrilm.core.errors import UserError
from afrilm.core.layout.folders import CheckpointFolder
from afrilm.core.outputs import hash_file, hash_json, read_versioned, remove, write_text, writing
from afrilm.core.tensor_files import save_tensors

FORMAT = 2
STATE = CheckpointFolder.state
_BEFORE_DECAY = "before-decay.txt"  # Names the checkpoint that a longer run would go on from.


@dataclass
class State:
    """All that a run is, besides its tensors. The position in the data and the dropout masks follow from `step`."""

    step: int = 0
    updates: int = 0  # Steps that were not skipped.
    tokens: int = 0
    seconds: float = 0.0
    first_loss: float = 0.0
    unlogged_losses: list[float] = field(default_factory=list)
    last_scored_step: int = 0
    held_out: dict[str, float] = field(default_factory=dict)
    metrics_bytes: int = 0
    used_sampled_softmax: bool | None = None  # In any step. Format 1 does not say.
    loss_scaler: dict[str, float] = field(default_factory=dict)


def load_weights(model: Any, checkpoint: Path) -> None:
    with safe_open(CheckpointFolder(checkpoint).tensors(None), "pt") as file, torch.no_grad():
        for name, parameter in model.named_parameters():
            parameter.copy_(file.get_tensor(name))


def find_damage(checkpoint: Path) -> str | None:
    try:
        record = json.loads((checkpoint / STATE).read_bytes())
        if record.pop("checksum") != hash_json(record):
            return f"{STATE} has changed"
    except FileNotFoundError, ValueError, KeyError, AttributeError, TypeError:
        return f"{STATE} is missing or cut short"
    for name, expected in read_versioned(checkpoint / STATE, FORMAT)["files"].items():
        if not (checkpoint / name).is_file() or hash_file(checkpoint / name) != expected:
            return f"{name} is missing, cut short or changed"
    return None


def read_state(checkpoint: Path) -> State:
    return State(**read_versioned(checkpoint / STATE, FORMAT)["state"])


def listed(folder: Path) -> list[Path]:
    """Oldest first."""
    return sorted(
        (path for path in folder.glob("step-*") if path.name[5:].isdecimal()), key=lambda path: int(path.name[5:])
    )


def newest_intact(folder: Path) -> Path | None:
    """Damaged checkpoints that are newer are set aside, not deleted."""
    for leftover in folder.glob(".step-*"):
        remove(leftover)
    for checkpoint in reversed(listed(folder)):
        if not (damage := find_damage(checkpoint)):
            return checkpoint
        aside = checkpoint.with_name(f"damaged-{checkpoint.name}")
        remove(aside)
        checkpoint.rename(aside)
        say(f"{checkpoint} is damaged ({damage}): set aside as {aside.name}, going back to the one before it, if any")
    return None


def _discard(checkpoint: Path) -> None:
    remove(checkpoint.rename(checkpoint.with_name(f".{checkpoint.name}.old")))


def _name(step: int) -> str:
    return f"step-{step:08}"


def mark_before_decay(folder: Path, step: int | None) -> None:
    if step is None:
        remove(folder / _BEFORE_DECAY)
    else:
        write_text(folder / _BEFORE_DECAY, f"{_name(step)}\n")


def before_decay(folder: Path) -> Path | None:
    names = (folder / _BEFORE_DECAY).read_bytes().split() if (folder / _BEFORE_DECAY).exists() else []
    return next((path for path in listed(folder) if path.name.encode() in names), None)


def go_back_before_decay(folder: Path) -> None:
    """Discards the later checkpoints, if that one is there and intact."""
    kept = before_decay(folder)
    if not kept or find_damage(kept):
        mark_before_decay(folder, None)
        return
    while (newest := listed(folder)[-1]) != kept:
        _discard(newest)


def save(folder: Path, state: State, tensors: Iterable[tuple[str | None, dict[str, torch.Tensor]]], keep: int) -> None:
    """Old checkpoints go only once the new one is on disk."""
    with writing(folder / _name(state.step)) as partial:
        partial.mkdir()
        for moment, group in tensors:
            if not all(tensor.sum().isfinite() for tensor in group.values()):
                raise UserError(
                    f"training has diverged: the weights are not finite at step {state.step}, so they were not saved; "
                    "lower --learning_rate"
                )
            save_tensors(group, CheckpointFolder(partial).tensors(moment))
            group.clear()
        record = {
            "format": FORMAT,
            "state": asdict(state),
            "files": {path.name: hash_file(path) for path in sorted(partial.iterdir())},
        }
        (partial / STATE).write_text(json.dumps(record | {"checksum": hash_json(record)}, indent=2))
    spared = before_decay(folder)
    for old in [each for each in listed(folder) if each != spared][:-keep]:
        _discard(old)
