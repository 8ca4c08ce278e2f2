"""Detects gold labels of a dev or test split in the training items of a fine-tuned teacher or source model."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path

from afrilm.core import models
from afrilm.core.errors import UserError
from afrilm.core.example import Example
from afrilm.core.layout.folders import ModelFolder, SeedFolder
from afrilm.eval.jobs import FinetuneJob
from afrilm.eval.results import Result
from afrilm.eval.task_record import TaskRecord

# Unrelated datasets share a few short items by chance, such as a lone full stop or a byline.
_MAX_CHANCE_CHARACTERS, _MAX_CHANCE_FRACTION = 20, 0.01


def _hash_item(example: Example) -> str:
    return hashlib.blake2b(example.key.encode(errors="surrogatepass"), digest_size=8).hexdigest()


def _read_task_record(source: str) -> TaskRecord | None:
    path = models.find_file(source, ModelFolder.task_record)
    return TaskRecord.read(path) if path else None


def read_training_items(source: str) -> list[str] | None:
    """Return the item hashes that the model `source` records, or None if it records none."""
    record = _read_task_record(source)
    return record.training_items if record else None


def record_training_items(directory: Path, train: Iterable[Example], inherited: Iterable[str]) -> None:
    """Store the hashes of `train` in the saved model, with the `inherited` hashes of its source and its teacher."""
    path = ModelFolder(directory).task_record
    items = sorted({*map(_hash_item, train), *inherited})
    TaskRecord.read(path).model_copy(update={"training_items": items}).write(path)


def read_adjacent_result(source: str) -> Result | None:
    """Return the result that `evaluate` stored beside the model `source`, if the model is still in that directory."""
    path = Path(source).resolve()
    run = SeedFolder(path.parent)
    return Result.read(run.result) if run.model == path and run.result.is_file() else None


def _reject_overlap(source: str, argument: str, items: set[str], job: FinetuneJob) -> None:
    # An item that is also in this job's training split is learnt without that model, and is counted separately.
    items = items - set(map(_hash_item, job.examples("train")))
    for name, benchmarks in ("test", job.targets), ("dev", job.sources):
        for benchmark in benchmarks:
            examples = benchmark.splits[name].examples
            leaked = [example for example in examples if _hash_item(example) in items]
            is_chance = len(leaked) <= _MAX_CHANCE_FRACTION * len(examples)
            if not is_chance or any(len(example.key) > _MAX_CHANCE_CHARACTERS for example in leaked):
                raise UserError(
                    f"{argument} {source} was fine-tuned on {len(leaked):,} of the {len(examples):,} {name} items of "
                    f"{benchmark.name} (the first at line {leaked[0].line}), so their labels would leak into the "
                    "score; pass its pretrained model instead, or use the splits and --split_seed of its fine-tuning"
                )


def _reject_unrecorded_split(source: str, argument: str, job: FinetuneJob) -> None:
    """Splits that are cut from one file change with --split_seed, so an unrecorded training split may overlap them."""
    result = read_adjacent_result(source)
    if result and result.data.train == job.training_hashes[0]:
        return
    if target := next((target for target in job.targets if "test" in target.carved), None):
        raise UserError(
            f"{argument} {source} was saved by an earlier afrilm, with no record of its training items, which may "
            f"include the test split that is cut from {target.name}; pass its pretrained model instead, or fine-tune "
            "that again into a new --out"
        )


def validate_training_items(source: str, argument: str, jobs: Sequence[FinetuneJob]) -> None:
    """Raise UserError if `source` was fine-tuned on dev or test items of `jobs`. `argument` names it in the message."""
    if not (record := _read_task_record(source)):
        return
    for job in jobs:
        if record.training_items is None:
            _reject_unrecorded_split(source, argument, job)
        else:
            _reject_overlap(source, argument, set(record.training_items), job)
