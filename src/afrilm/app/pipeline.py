"""`afrilm run`: every stage in one folder, by one plan."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field, JsonValue

from afrilm.app.config import PipelineConfig, with_config_file
from afrilm.core.console import clock, say, show_table
from afrilm.core.errors import UserError
from afrilm.core.layout.folders import DataFolder, ModelFolder, PipelineFolder, RunFolder
from afrilm.core.options import Options
from afrilm.core.outputs import claim
from afrilm.core.records import VersionedRecord
from afrilm.core.settings import Settings, Source
from afrilm.eval.config import TeacherConfig
from afrilm.train.config import SHAPE
from afrilm.train.resolve import on_this_device, with_deepspeed_file
from afrilm.train.run_record import defaults_of

_CHOSEN_BY = {
    Source.DEFAULT: "the default",
    Source.PRESET: "the preset",
    Source.FILE: "your file",
    Source.DEEPSPEED: "the DeepSpeed file",
    Source.PLAN: "the plan",
    Source.FLAG: "you",
}


class RunOptions(Options):
    ranks: int | None = Field(None, ge=1, le=256, description="processes to train on (default: one for each GPU)")
    compare_with: list[str] = Field([], description="other models to score on the same splits, into the same table")
    score_source: bool = Field(True, description="with --from_model, score that model too, to see what was gained")


class Plan(VersionedRecord):
    """`plan.json`"""

    KIND = "plan"

    name: str  # The model's, in tables.
    basis: str
    chosen: dict[str, JsonValue]

    def applied_to(self, settings: Settings) -> Settings:
        """It fills in only what the user has left open, here or in a file."""
        values = {"name": self.name, **self.chosen}
        return settings | Settings.of({name: values[name] for name in values if settings.is_open(name)}, Source.PLAN)


def _has_begun(folder: PipelineFolder) -> bool:
    """Once a stage has been built on a plan it stands, whatever device the run goes on with."""
    records = DataFolder(folder.data).manifest, ModelFolder(folder.transferred).record, RunFolder(folder.run).record
    return any(record.exists() for record in records)


def _show(plan: Plan, config: PipelineConfig, settings: Settings, ranks: int) -> None:
    recipe, preparation = config.recipe, config.preparation
    names = [*(["from_model"] if recipe.from_model else SHAPE), "batch_size", "batches_per_step"]
    values = {name: getattr(recipe, name) for name in names}
    values |= {"steps": recipe.steps} if recipe.steps else {"time": clock(recipe.time or 0)}
    if preparation.tokenizer:
        values["tokenizer"] = preparation.tokenizer
    elif config.transfer and config.transfer.vocabulary != "new":
        values["vocabulary"] = config.transfer.vocabulary
    else:
        values["vocab_size"] = preparation.vocab_size or "by the amount of text"
    values["ranks"] = ranks
    if (teaching := settings.build(TeacherConfig)).teacher:
        values |= {"teacher": teaching.teacher, "teacher_time": f"{clock(teaching.teacher_time)} for each data set"}
    say(f"The plan, for {plan.basis}. A flag overrides any of it.")
    rows = [[f"--{name}", value, _CHOSEN_BY[settings.source(name)]] for name, value in values.items()]
    show_table(["setting", "value", "chosen by"], rows)


def run(corpus: str, benchmarks: Sequence[str], out: Path, flags: Mapping[str, Any]) -> Path:
    from afrilm.app import autoconfig, scoring
    from afrilm.app.report.render import report
    from afrilm.core import models
    from afrilm.eval.jobs import find_jobs
    from afrilm.eval.training_items import validate_training_items
    from afrilm.train import extension
    from afrilm.train.local_ranks import count_ranks

    folder = PipelineFolder(out)
    defaults = Settings.of(defaults_of(RunFolder(folder.run)), Source.DEFAULT)
    settings = with_config_file(defaults | Settings.of(flags, Source.FLAG), [RunOptions, TeacherConfig])
    options, teaching = settings.build(RunOptions), settings.build(TeacherConfig)
    ranks = count_ranks(options.ranks)
    settings, deepspeed = with_deepspeed_file(settings, ranks)
    draft = PipelineConfig.draft(settings, deepspeed, benchmarks)
    precision = on_this_device(draft.pretraining).runtime.precision
    jobs = find_jobs(benchmarks, draft.evaluation.train_on, draft.reading)
    for name in "compare_with", "teacher", "unlabelled":
        if name in settings and settings[name].value and not jobs:
            raise UserError(f"{settings[name].place} needs --benchmarks, to score on")
    scoring.check_teaching(teaching, draft.finetuning)
    for other in filter(None, [draft.recipe.from_model, *options.compare_with, teaching.teacher]):
        models.validate_checkpoint(other)  # Now, and not after pretraining.
    source = draft.recipe.from_model if jobs and options.score_source else None
    compared_models = list(dict.fromkeys(filter(None, [source, *options.compare_with])))
    for other in filter(None, [draft.recipe.from_model, *options.compare_with]):
        validate_training_items(other, "the model", jobs)
    if teaching.teacher:
        validate_training_items(teaching.teacher, "--teacher", [job for job in jobs if job.task.can_be_taught])

    with claim(out, "whole", PipelineFolder.plan):
        if _has_begun(folder):
            plan = Plan.read(folder.plan)
        elif "config" in flags:
            plan = Plan(name=out.resolve().name, basis="the settings of --config", chosen={})
        else:
            basis, chosen = autoconfig.plan_for(corpus, settings, draft, precision, ranks)
            plan = Plan(name=out.resolve().name, basis=basis, chosen=chosen)
        settings = plan.applied_to(settings)
        config = PipelineConfig.resolve(settings, deepspeed, benchmarks)
        _show(plan, config, settings, ranks)
        plan.write(folder.plan)

        say("\nPreparing the text")
        config.prepare(corpus, folder)
        say("\nPretraining")
        if extension.is_being_promoted(RunFolder(folder.run)):
            scoring.promote(folder)
        config.pretrain(folder, folder.run, ranks)
        model = RunFolder(folder.run).model
        if jobs:
            say("\nFine-tuning and scoring")
            scoring.score_newest(folder, jobs, config, teaching, compared_models)
        scoring.promote(folder)
        scoring.score_compared_models(folder, jobs, config, teaching, compared_models)
        say(f"\nThe model is in {model}")
        report([out], None)
        if config.recipe.from_model and not source:
            say(f"It was not scored beside {config.recipe.from_model}, and may be worse than that model")
    return model
