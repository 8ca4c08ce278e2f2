"""Builds the model, the engine and the trainer, new or from a checkpoint, and trains."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache
from typing import TYPE_CHECKING, Any

import transformers
from safetensors import safe_open

from afrilm.core import hardware, kernels, models
from afrilm.core.console import Meter, clock, say
from afrilm.core.errors import UserError
from afrilm.core.layout.folders import CheckpointFolder, RunFolder
from afrilm.core.outputs import hash_json
from afrilm.core.shards import PreparedData
from afrilm.train import checkpoints
from afrilm.train.config import RuntimeConfig, TrainConfig
from afrilm.train.dataloader import DataLoader
from afrilm.train.distributed import Distributed
from afrilm.train.ds_config import DeepSpeedFile
from afrilm.train.engine_config import engine_config, zero_stage
from afrilm.train.execution import choose_execution
from afrilm.train.launch import StopRequest
from afrilm.train.metrics import Metrics
from afrilm.train.objective import MaskedLM, freeze_unused, initial_model
from afrilm.train.optimizer import MOMENTS

if TYPE_CHECKING:
    from afrilm.train.engine import Engine


def _model_from_counts(data: PreparedData, tokenizer: Any, config: TrainConfig, distributed: Distributed) -> Any:
    from afrilm.train.embedding_init import from_counts, init_embeddings

    with ThreadPoolExecutor(1) as pool:  # The counting goes on while transformers imports the model's code.
        counts = cache(lambda width: pool.submit(from_counts, data.shards("train"), tokenizer, width))
        if distributed.rank == 0:
            counts(config.hidden_size)  # The embeddings' width, in all but a few architectures.
        model = initial_model(config, tokenizer, data.manifest.max_length)
        width = model.get_input_embeddings().embedding_dim
        distributed.on_first(lambda: init_embeddings(model, *counts(width).result()))
    return model


def _new_model(data: PreparedData, tokenizer: Any, config: TrainConfig, distributed: Distributed) -> Any:
    if config.from_model and config.fit_bias:
        from afrilm.train.output_bias import fit_bias

        model = initial_model(config, tokenizer, data.manifest.max_length)
        distributed.on_first(lambda: fit_bias(model, data.shards("train"), tokenizer))
    elif not config.from_model and config.first_embeddings == "counts":
        model = _model_from_counts(data, tokenizer, config, distributed)
    else:
        return initial_model(config, tokenizer, data.manifest.max_length)
    for parameter in models.by_token(model):
        distributed.broadcast(parameter.data)
    return model


def _resume_optimizer(engine: Engine, checkpoint: CheckpointFolder, state: checkpoints.State) -> None:
    engine.set_updates(state.updates)
    if engine.loss_scaler:
        engine.loss_scaler.load_state_dict(state.loss_scaler)
    for moment in MOMENTS:
        with safe_open(checkpoint.tensors(moment), "pt") as tensors:
            engine.scatter(moment, tensors.get_tensor)


def train(
    data: PreparedData,
    run: RunFolder,
    config: TrainConfig,
    runtime: RuntimeConfig,
    file: DeepSpeedFile,
    distributed: Distributed,
    stop: StopRequest,
    begin: Callable[[Any, Any, RuntimeConfig], None],
) -> None:
    """Before a first step, `begin` gets the model's configuration, its tokenizer and the runtime, to record them."""
    # DeepSpeed fixes its device on import, so that waits until the ranks have chosen theirs.
    from afrilm.train.engine import Engine
    from afrilm.train.trainer import Trainer, say_epochs

    precision = runtime.precision
    options = hash_json([precision, file.config, runtime.model_dump(exclude={"deepspeed_config"})])
    if len(set(distributed.gather(lambda: options))) > 1:
        raise UserError("the ranks were given different options; run the same command on every node")
    tokenizer = models.load_tokenizer(data.tokenizer)
    if checkpoint := distributed.on_first(lambda: checkpoints.newest_intact(run.checkpoints)):
        checkpoint = run.checkpoints / checkpoint.name
        state = checkpoints.read_state(checkpoint)
        model = transformers.AutoModelForMaskedLM.from_config(models.load_config(run.base), dtype="float32")
        checkpoints.load_weights(model, checkpoint)
        say(f"Resuming from step {state.step:,}")
    else:
        state, model = checkpoints.State(), _new_model(data, tokenizer, config, distributed)
    length = f"{config.steps:,} steps" if config.steps else clock(config.time or 0)
    say(
        f"{model.config.model_type}, {model.num_parameters() / 1e6:.1f} M parameters, {len(tokenizer):,} pieces; "
        f"{distributed.size} rank(s) on {distributed.device.type}, {precision}, ZeRO-{zero_stage(file)}; "
        f"{length} of {config.batches_per_step} x {config.batch_size} sequences"
    )

    max_length, model = data.manifest.max_length, model.to(distributed.device)
    execution = choose_execution(model, config, runtime, precision, zero_stage(file), max_length, distributed)
    if not checkpoint:
        chosen = {"micro_batch_tokens": execution.micro_batch_tokens, "compile": execution.compile}
        distributed.on_first(lambda: begin(model.config, tokenizer, runtime.model_copy(update=chosen)))
    layout = distributed.rank, distributed.size, execution.micro_batch_tokens
    loader = DataLoader(data, tokenizer, config, *layout, execution.graphs, not hardware.is_gpu(distributed.device))
    if loader.samples_softmax or not checkpoint:
        state.used_sampled_softmax = loader.samples_softmax
    say_epochs(loader, config.steps or 1000, f"Epochs of each language{'' if config.steps else ' in 1,000 steps'}")

    objective = MaskedLM(model, runtime.gradient_checkpointing, execution.operators)
    if config.freeze_unused:
        freeze_unused(model, data.shards("train").values(), tokenizer.all_special_ids)
    ds_config = engine_config(file, config, precision, distributed, execution.graphs)
    largest_shape = loader.estimate_largest_shape() if execution.graphs else None
    with (
        kernels.compiling(execution.compile),
        closing(Engine(objective.train(), config, ds_config, distributed, largest_shape)) as engine,
        closing(Metrics(run)) as metrics,
        Meter("Training") as meter,
    ):
        if checkpoint:
            _resume_optimizer(engine, CheckpointFolder(checkpoint), state)
        distributed.on_first(lambda: metrics.open(state.metrics_bytes))
        chance_loss = math.log(len(tokenizer))
        Trainer(engine, loader, config, runtime, run, distributed, state, metrics, chance_loss).train(stop, meter)
    say(f"Trained on {state.tokens:,} tokens in {clock(state.seconds)}: {state.tokens / state.seconds:,.0f} tokens/s")
