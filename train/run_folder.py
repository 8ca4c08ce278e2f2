"""A run's folder: who holds it, and what it was started with."""

import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from afrilm.core import models
from afrilm.core.errors import UserError
from afrilm.core.layout.folders import RunFolder
from afrilm.core.outputs import MARK, claim, remove, writing
from afrilm.core.shards import PreparedData
from afrilm.train import extension
from afrilm.train.config import TrainConfig
from afrilm.train.distributed import Distributed
from afrilm.train.run_record import RunOrigin, RunRecord, RunStart, as_recorded

_SECONDS_TO_SEE_A_FILE = 10


def check_or_extend(run: RunFolder, data: PreparedData, recipe: TrainConfig) -> None:
    """Any earlier training here must be of this data, and of this recipe or a shorter one."""
    if not (record := RunRecord.if_trained(run)):
        return
    longer = extension.is_longer(recipe, record.recipe)
    length = {"steps": record.recipe.steps, "time": record.recipe.time} if longer else {}
    record.require_recipe(run, recipe.model_copy(update=length))
    record.require_data(run, data.manifest)
    if longer:
        extension.begin(run, record, recipe)


def record_start(
    run: RunFolder, data: PreparedData, recipe: TrainConfig, start: RunStart, model_config: Any, tokenizer: Any
) -> None:
    manifest = data.manifest
    remove(run.base)
    with writing(run.base) as partial:
        model_config.save_pretrained(partial)
        models.save_tokenizer(tokenizer, partial)
    languages = {name: counts.train.tokens for name, counts in manifest.languages.items() if counts.train.tokens}
    lineage = models.lineage(recipe.from_model, manifest.excluded)
    about = RunOrigin(**dict(lineage), languages=languages, hub_dataset=manifest.hub_dataset)
    record = RunRecord(
        recipe=as_recorded(recipe), start=start, data=manifest.files, about=about, corpus=manifest.languages
    )
    record.write(run.record)


def _check_shared(run: RunFolder, distributed: Distributed) -> None:
    probes = run.path / MARK / "probes"

    def leave_probe() -> str:
        remove(probes)
        probes.mkdir()
        (probes / (name := uuid.uuid4().hex)).touch()
        return name

    def look(name: str) -> None:
        deadline = time.monotonic() + _SECONDS_TO_SEE_A_FILE
        while not any(probes.glob(f"{name}*")):  # Listing a folder gets past a network file system's cache.
            if time.monotonic() > deadline:
                raise UserError(
                    f"{socket.gethostname()} does not see rank 0's {run.path}; "
                    "--out must be on a file system that all nodes share"
                )
            time.sleep(0.2)

    name = distributed.on_first(leave_probe)
    distributed.gather(lambda: look(name))


@contextmanager
def held(run: RunFolder, distributed: Distributed) -> Iterator[None]:
    with ExitStack() as stack:
        distributed.on_first(lambda: stack.enter_context(claim(run.path, "run", RunFolder.record)))
        if distributed.size > 1:
            _check_shared(run, distributed)
        yield
