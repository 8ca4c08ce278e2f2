"""Where scoring needs another stage: text for a teacher, and the scores of a run that has been made longer."""

from collections.abc import Sequence
from pathlib import Path

from afrilm.app.config import PipelineConfig
from afrilm.core import models
from afrilm.core.console import say
from afrilm.core.errors import UserError
from afrilm.core.formats.examples import ReadOptions
from afrilm.core.layout.folders import DataFolder, ExtensionFolder, PipelineFolder, RunFolder, ScoresFolder
from afrilm.core.outputs import claim, hash_json
from afrilm.data_prep.config import PrepareConfig
from afrilm.eval.config import FinetuneConfig, TeacherConfig
from afrilm.eval.evaluate import evaluate
from afrilm.eval.jobs import FinetuneJob
from afrilm.eval.results import RESULT_FILES
from afrilm.eval.store import ResultStore


def check_teaching(teaching: TeacherConfig, settings: FinetuneConfig) -> None:
    if (teaching.teacher or teaching.unlabelled) and settings.recipe == "paper":
        raise UserError("--recipe paper has no teacher and no unlabelled text; leave out one or the other")
    if settings.linear_teacher and settings.recipe == "paper":
        raise UserError("--recipe paper has no linear teacher; leave out --linear_teacher or --recipe")
    if teaching.unlabelled and not Path(teaching.unlabelled).exists():
        raise UserError(f"--unlabelled {teaching.unlabelled}: no such file or folder")


def with_prepared_text(teaching: TeacherConfig, model: str, scores: Path) -> TeacherConfig:
    """A corpus is cleaned into the folder of scores, once."""
    if not teaching.unlabelled or DataFolder(given := Path(teaching.unlabelled)).manifest.is_file():
        return teaching
    if DataFolder(PipelineFolder(given).data).manifest.is_file():
        return teaching.model_copy(update={"unlabelled": str(PipelineFolder(given).data)})
    from afrilm.data_prep.prepare import prepare

    models.validate_checkpoint(model)
    data = ScoresFolder(scores).unlabelled / hash_json(str(given.resolve()))[:12]
    with claim(scores, "scores", RESULT_FILES):
        # With a tokenizer of its own, which gives every line back as it was. A lone file's name need say nothing.
        prepare(str(given), data, PrepareConfig.check({"language": "text"} if given.is_file() else {}), ReadOptions())
    return teaching.model_copy(update={"unlabelled": str(data)})


def _resolve_unlabelled_text(folder: PipelineFolder, teaching: TeacherConfig, model: Path) -> TeacherConfig:
    """Every model that `run` scores gets the same text, which defaults to the run's prepared data."""
    teaching = teaching.model_copy(update={"unlabelled": teaching.unlabelled or str(folder.data)})
    return with_prepared_text(teaching, str(model), folder.scores)


def score_newest(
    folder: PipelineFolder,
    jobs: Sequence[FinetuneJob],
    config: PipelineConfig,
    teaching: TeacherConfig,
    compared_models: Sequence[str],
) -> None:
    """An extension's scores are kept apart from the earlier model's, until `promote`."""
    run = RunFolder(folder.run)
    model, scores = run.model, folder.scores
    if run.extension.exists():
        model, scores = ExtensionFolder(run.extension).new_model, ExtensionFolder(run.extension).new_scores
    teaching = _resolve_unlabelled_text(folder, teaching, model)
    evaluate(str(model), jobs, scores, config.finetuning, config.evaluation, teaching, folder.scores, compared_models)


def score_compared_models(
    folder: PipelineFolder,
    jobs: Sequence[FinetuneJob],
    config: PipelineConfig,
    teaching: TeacherConfig,
    compared_models: Sequence[str],
) -> None:
    """Fine-tune each of `compared_models` with the settings, teachers and text that the run's own model had."""
    if not compared_models:
        return
    run_model = RunFolder(folder.run).model
    teaching = _resolve_unlabelled_text(folder, teaching, run_model)
    options = config.evaluation.model_copy(update={"name": None, "pretraining_data": None})
    for model in compared_models:
        say(f"\nFine-tuning and scoring {model}")
        others = [str(run_model), *(other for other in compared_models if other != model)]
        evaluate(model, jobs, folder.scores, config.finetuning, options, teaching, compared_models=others)


def promote(folder: PipelineFolder) -> None:
    """Other models' scores stay where they are."""
    from afrilm.train import extension

    def swap_scores(staged: ExtensionFolder) -> None:
        if not (folder.scores.exists() or staged.new_scores.exists()):
            return
        with claim(folder.scores, "scores", RESULT_FILES), claim(staged.scores, "scores", RESULT_FILES):
            current, earlier = ResultStore(folder.scores), ResultStore(staged.scores)
            earlier.take_from(current, models.identity(str(staged.model)))
            current.take_from(ResultStore(staged.new_scores))
            earlier.write_summaries()
            current.write_summaries()

    if (run := RunFolder(folder.run)).extension.exists():
        with claim(run.path, "run", RunFolder.record):
            extension.promote(run, swap_scores)
