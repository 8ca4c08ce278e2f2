"""The card of a fine-tuned model."""

from collections.abc import Sequence
from pathlib import Path

from afrilm.core import cards, models
from afrilm.core.layout.folders import ModelFolder
from afrilm.core.outputs import write_page
from afrilm.eval import tables, tasks
from afrilm.eval.results import Result
from afrilm.eval.task_record import TaskRecord


def _usage(result: Result) -> cards.Usage | None:
    task = tasks.named(result.task)
    if not task.has_pipeline:
        return None
    if not task.tags_pieces:
        return cards.Usage(task.hub_task, all_scores=bool(task.head_class().problem_type))
    if result.plan.all_pieces:
        return cards.Usage(task.hub_task, aggregation_strategy="simple")
    return cards.Usage(task.hub_task, aggregation_strategy="first", takes_words=True)


def write_card(folder: Path, source: str, results: Sequence[Result]) -> None:
    """`results` are this very model's, on each test set. A card keeps its licence, and one that was edited stays."""
    model, first, summaries = ModelFolder(folder), results[0], tables.summarise(results)
    arguments, record = TaskRecord.read(model.task_record).arguments, models.read_record(source)
    settings: dict[str, object] = {"trained_on": first.trained_on, "seed": first.seed, "epoch": first.epoch}
    if first.teacher:
        settings |= {"teacher": first.teacher.name, "lines_labelled_by_it": first.teacher.lines}
    text = cards.finetuned_card(
        task=first.task,
        usage=_usage(first),
        labels=arguments["labels"],
        thresholds=arguments.get("thresholds", ()),
        base_model=models.short_name(source),
        languages=list(record.languages) if record and len(record.languages) == 1 else [],
        settings=settings | first.plan.model_dump(),
        scores=summaries,
        table=tables.as_markdown(summaries),
    )
    license = cards.read_card(model.card).data.get("license") if model.card.exists() else None
    if write_page(model.card, text) and license:
        cards.set_license(folder, license)
