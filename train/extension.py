"""A run that is given more steps or time. It goes back to where its learning rate began to fall, and on from there.

The model that it has finished stays in place until `promote` moves it to `earlier/`, and the new one into its place.
"""

import shutil
from collections.abc import Callable
from pathlib import Path

from afrilm.core.console import say
from afrilm.core.layout.folders import ExtensionFolder, RunFolder
from afrilm.core.outputs import remove, sync, writing
from afrilm.train import checkpoints
from afrilm.train.config import TrainConfig
from afrilm.train.run_record import RunRecord
from afrilm.train.schedule import Schedule


def is_longer(recipe: TrainConfig, than: TrainConfig) -> bool:
    old, new = (than.steps, recipe.steps) if than.steps else (than.time, recipe.time)
    return (new or 0) > (old or 0)


def destination(run: RunFolder) -> Path:
    """Where the model of the run's present length is, or will be."""
    return ExtensionFolder(run.extension).new_model if run.extension.exists() else run.model


def is_finished(run: RunFolder, recipe: TrainConfig) -> bool:
    record = RunRecord.if_trained(run)
    return destination(run).exists() and not (record and is_longer(recipe, record.recipe))


def begin(run: RunFolder, record: RunRecord, recipe: TrainConfig) -> None:
    """Each step can be done again, and the record changes last."""
    extension = ExtensionFolder(run.extension)
    remove(extension.new)  # Of an extension that is itself extended before it was promoted.
    if run.model.exists() and not extension.path.exists():
        with writing(extension.path) as partial:
            partial.mkdir()
            if run.metrics.exists():
                shutil.copyfile(run.metrics, ExtensionFolder(partial).metrics)
    checkpoints.go_back_before_decay(run.checkpoints)
    newest = checkpoints.newest_intact(run.checkpoints)
    state = checkpoints.read_state(newest) if newest else checkpoints.State()
    if not newest:
        say("This run has no checkpoint left, so the longer one starts from the beginning")
    elif not checkpoints.before_decay(run.checkpoints) and Schedule(record.recipe).is_decaying(
        state.step, state.seconds
    ):
        say("This run has no checkpoint from before its learning rate fell, so the rate goes up again from its last")
    say(f"Extending the run from step {state.step:,}")
    if not Schedule(recipe).is_decaying(state.step, state.seconds):
        checkpoints.mark_before_decay(run.checkpoints, None)
    longer = record.recipe.model_copy(update={"steps": recipe.steps, "time": recipe.time})
    extended_at = sorted({*record.extended_at, state.step})
    record.model_copy(update={"recipe": longer, "extended_at": extended_at}).write(run.record)


def is_being_promoted(run: RunFolder) -> bool:
    return ExtensionFolder(run.extension).model.exists()


def promote(run: RunFolder, swap_scores: Callable[[ExtensionFolder], None] | None = None) -> None:
    """If it is cut short, it can be called again. While the scores are swapped, neither model is in place."""
    extension = ExtensionFolder(run.extension)
    if not extension.path.exists():
        return
    if extension.new_model.exists():
        if run.model.exists():
            run.model.rename(extension.model)
        if swap_scores:
            swap_scores(extension)
        extension.new_model.rename(run.model)
    remove(extension.new)
    run.earlier.mkdir(exist_ok=True)
    numbers = [int(path.name) for path in run.earlier.iterdir() if path.name.isdecimal()]
    place = extension.path.rename(run.earlier / str(max(numbers, default=0) + 1))
    sync(run.path)
    say(f"The new model is in {run.model}, and the one before it in {place}")
