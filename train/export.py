"""A checkpoint as a stock transformers model, with its card."""

from pathlib import Path

import transformers

from afrilm.core import cards, models
from afrilm.core.console import say
from afrilm.core.errors import UserError
from afrilm.core.layout.folders import ModelFolder, RunFolder
from afrilm.core.model_record import ModelRecord
from afrilm.core.outputs import write_page, writing
from afrilm.train import checkpoints
from afrilm.train.run_record import RunRecord


def export_checkpoint(run: RunFolder, checkpoint: Path, out: Path) -> None:
    model = transformers.AutoModelForMaskedLM.from_config(models.load_config(run.base), dtype="float32")
    checkpoints.load_weights(model, checkpoint)
    state, started = checkpoints.read_state(checkpoint), RunRecord.read(run.record)
    recipe = started.recipe.model_copy(update={"sampled_softmax": 0} if state.used_sampled_softmax is False else {})
    record = ModelRecord(
        **dict(started.about),
        recipe=recipe.model_dump(mode="json"),
        precision=started.start.runtime.precision if started.start else None,
        architecture=model.config.model_type,
        parameters=model.num_parameters(),
        steps=state.step,
        tokens=state.tokens,
        held_out_loss=state.held_out,
        extended_at=[step for step in started.extended_at if step < state.step],
    )
    with writing(out) as partial:
        models.save(model, models.load_tokenizer(run.base), partial)
        record.write(ModelFolder(partial).record)
        write_page(ModelFolder(partial).card, cards.pretrained_card(record))
    say(f"The model of step {state.step:,} is in {out}")


def export(source: Path, out: Path) -> None:
    """`afrilm export`: `source` is a checkpoint, or a run for its newest intact one."""
    source = source.resolve()
    run = RunFolder(source) if RunFolder(source).record.is_file() else RunFolder.of_checkpoint(source)
    if not run.record.is_file() or not source.is_dir():
        raise UserError(f"{source}: not a run, nor a checkpoint in a run's checkpoints/ folder")
    if out.resolve() == run.model or (out.exists() and (out.is_file() or any(out.iterdir()))):
        raise UserError(f"{out} is taken; give a new or empty --out")
    for checkpoint in reversed(checkpoints.listed(run.checkpoints) if source == run.path else [source]):
        if not (damage := checkpoints.find_damage(checkpoint)):
            return export_checkpoint(run, checkpoint, out)
        say(f"{checkpoint} is damaged ({damage})")
    raise UserError(f"{source}: no intact checkpoint to export")
