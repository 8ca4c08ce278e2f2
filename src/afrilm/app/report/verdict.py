"""Whether training a pretrained model further has paid."""

from collections.abc import Iterator, Sequence

from afrilm.eval import tables
from afrilm.eval.results import Result


def against_source(results: Sequence[Result], model_id: str | None, source_id: str | None) -> Iterator[str]:
    """A line for each score on which the source is ahead, if both had the same settings, teachers and text."""
    summaries = [each for each in tables.summarise(results) if each.is_headline]

    def by_row(identity: str | None) -> dict[tuple[object, ...], tables.Summary]:
        own = (each for each in summaries if each.first.model_id == identity)
        return {(each.dataset, each.task, each.metric, each.split, each.first.settings): each for each in own}

    theirs = by_row(source_id)
    for row, ours in by_row(model_id).items():
        if row in theirs and (source := theirs[row]).mean > ours.mean:
            yield (
                f"{ours.model} scores worse than {source.model}, which it started from, on {ours.dataset} {ours.task}: "
                f"{ours.metric} {ours.mean:.1f} against {source.mean:.1f}. Consider that model, or a longer run."
            )
