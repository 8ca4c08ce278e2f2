"""A pretraining job from start to end: check, start or resume, train, export."""

from pathlib import Path
from typing import Any

from afrilm.core import hardware
from afrilm.core.allocator import keep_freed_memory
from afrilm.core.console import say
from afrilm.core.errors import UserError
from afrilm.core.layout.folders import RunFolder
from afrilm.core.outputs import hash_json
from afrilm.core.shards import PreparedData
from afrilm.train import checkpoints, extension, run_folder
from afrilm.train.build import train
from afrilm.train.config import RuntimeConfig, TrainConfig
from afrilm.train.distributed import Distributed, join
from afrilm.train.export import export_checkpoint
from afrilm.train.launch import Placement, StopRequest
from afrilm.train.resolve import PretrainConfig, on_this_device
from afrilm.train.run_record import RunStart

_LACK_OF_MEMORY = "Run again with a smaller --micro_batch_tokens or with --gradient_checkpointing; it will resume."


def _open_same_data(folder: Path, recipe: TrainConfig, asked_precision: str, distributed: Distributed) -> PreparedData:
    def read() -> tuple[str, str]:
        data = PreparedData.open(folder)
        if distributed.local_rank == 0:
            data.verify()
        return data.fingerprint, hash_json([recipe.model_dump(exclude={"from_model"}), asked_precision])

    found = distributed.gather(read)
    for rank, (fingerprint, settings) in enumerate(found):
        if fingerprint != found[0][0]:
            raise UserError(
                f"rank {rank} holds other data in {folder} than rank 0; copy one prepared folder to every node"
            )
        if settings != found[0][1]:
            raise UserError(f"rank {rank} was given other settings than rank 0; run the same command on every node")
    return PreparedData.open(folder)


def _train(
    data: PreparedData, run: RunFolder, config: PretrainConfig, distributed: Distributed, stop: StopRequest
) -> None:
    recipe, _, file = config
    precision = distributed.on_first(lambda: on_this_device(config).runtime.precision)
    runtime = config.runtime.model_copy(update={"precision": precision})

    def begin(model_config: Any, tokenizer: Any, used: RuntimeConfig) -> None:
        start = RunStart(runtime=used, ranks=distributed.size, deepspeed=file.config)
        run_folder.record_start(run, data, recipe, start, model_config, tokenizer)

    train(data, run, recipe, runtime, file, distributed, stop, begin)


def pretrain(data_folder: Path, out: Path, config: PretrainConfig, placement: Placement, promote: bool = True) -> None:
    """Without `promote`, the model of an extension is left at `extension.destination`, to be scored first."""
    keep_freed_memory()
    run, recipe = RunFolder(out), config.recipe
    with (
        join(placement, config.runtime.timeout) as distributed,
        StopRequest() as stop,
        hardware.explaining_lack_of_memory(_LACK_OF_MEMORY),
    ):
        data = _open_same_data(data_folder, recipe, config.runtime.precision, distributed)
        with run_folder.held(run, distributed):
            if distributed.on_first(lambda: extension.is_being_promoted(run)):
                distributed.on_first(lambda: extension.promote(run))
            distributed.on_first(lambda: run_folder.check_or_extend(run, data, recipe))
            model = distributed.on_first(lambda: extension.destination(run))
            if distributed.on_first(model.exists):
                say(f"This run is finished: its model is in {model}")
            else:
                _train(data, run, config, distributed, stop)
                distributed.on_first(lambda: export_checkpoint(run, checkpoints.listed(run.checkpoints)[-1], model))
            if promote:
                distributed.on_first(lambda: extension.promote(run))
