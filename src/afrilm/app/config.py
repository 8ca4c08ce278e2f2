"""For `run` and `sweep`: one flat set of settings, shared out among the stages and checked before any starts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from afrilm.core.errors import UserError
from afrilm.core.formats.examples import ReadOptions
from afrilm.core.layout.folders import PipelineFolder
from afrilm.core.options import Options
from afrilm.core.settings import Settings, Source
from afrilm.data_prep.config import PrepareConfig, TransferConfig
from afrilm.eval.config import EvalConfig, FinetuneConfig
from afrilm.train.config import RuntimeConfig, TrainConfig
from afrilm.train.ds_config import DeepSpeedFile
from afrilm.train.launch import Placement
from afrilm.train.resolve import DEFAULT_PRESET, PretrainConfig, finish, read_config


class TuningFlags(Options):
    """Fine-tuning's settings whose plain names belong to pretraining here."""

    tuning_batch_size: int | None = Field(None, ge=1, description="examples in a step (default: the recipe's)")
    tuning_learning_rate: float | None = Field(None, gt=0, description="peak rate (default: the recipe's)")


RENAMED = {name.removeprefix("tuning_"): name for name in TuningFlags.model_fields}
_STAGES = (
    PrepareConfig,
    TransferConfig,
    TrainConfig,
    RuntimeConfig,
    FinetuneConfig,
    TuningFlags,
    EvalConfig,
    ReadOptions,
)


def with_config_file(given: Settings, own: Sequence[type[Options]]) -> Settings:
    """`given`, with the preset or file that its `config` names. `own` are the command's, besides the stages'."""
    if Placement.find().size > 1:
        raise UserError("this command starts its own processes: run it without a launcher, or launch `pretrain`")
    config = str(given["config"].value) if "config" in given else DEFAULT_PRESET
    return (read_config(config) | given.without("config")).known_to([*_STAGES, *own])


def _finetuning(settings: Settings) -> FinetuneConfig:
    renamed = Settings({plain: settings[name] for plain, name in RENAMED.items() if name in settings})
    return (settings.without(*RENAMED) | renamed).build(FinetuneConfig)


@dataclass(frozen=True)
class PipelineConfig:
    preparation: PrepareConfig
    transfer: TransferConfig | None  # If `from_model` is to get a new vocabulary.
    pretraining: PretrainConfig
    finetuning: FinetuneConfig
    evaluation: EvalConfig
    reading: ReadOptions

    @classmethod
    def resolve(cls, settings: Settings, deepspeed: DeepSpeedFile, benchmarks: Sequence[str]) -> PipelineConfig:
        evaluation = settings.build(EvalConfig)
        if evaluation.train_on and not benchmarks:
            raise UserError(f"{settings['train_on'].place} needs --benchmarks, to test on")
        excluded = dict.fromkeys([*benchmarks, *evaluation.train_on, *settings.value(PrepareConfig, "exclude")])
        settings |= Settings.of({"exclude": list(excluded)}, Source.FLAG)
        preparation, transfer = settings.build(PrepareConfig), settings.build(TransferConfig)
        transfers = bool(settings.value(TrainConfig, "from_model")) and not preparation.tokenizer
        for name in "init", "vocabulary", "new_pieces":
            if not transfers and settings.source(name) == Source.FLAG:
                raise UserError(f"{settings[name]} changes a vocabulary: it needs --from_model, and no --tokenizer")
        return cls(
            preparation=preparation,
            transfer=transfer if transfers else None,
            pretraining=finish(settings, deepspeed, transfer.vocabulary if transfers else None),
            finetuning=_finetuning(settings),
            evaluation=evaluation,
            reading=settings.build(ReadOptions),
        )

    @classmethod
    def draft(cls, settings: Settings, deepspeed: DeepSpeedFile, benchmarks: Sequence[str]) -> PipelineConfig:
        """Checks all that can be before the width and the number of heads have been fitted to each other."""
        if "new_pieces" in settings and settings.is_open("vocabulary"):  # The plan will choose how.
            settings |= Settings.of({"vocabulary": "keep"}, Source.DEFAULT)
        if settings.is_open("hidden_size") or settings.is_open("heads"):
            settings.value(TrainConfig, "heads")
            settings = settings.without("heads") | Settings.of({"heads": 1}, Source.DEFAULT)
        return cls.resolve(settings, deepspeed, benchmarks)

    @property
    def recipe(self) -> TrainConfig:
        return self.pretraining.recipe

    def prepare(self, corpus: str, folder: PipelineFolder) -> None:
        """Makes `folder.data`, and before it `folder.transferred` if a model is to get a new vocabulary."""
        from afrilm.data_prep.prepare import prepare

        preparation = self.preparation
        if self.transfer:
            from afrilm.data_prep.transfer.vocabulary import transfer

            transfer(str(self.recipe.from_model), corpus, folder.transferred, self.transfer, self.reading)
            preparation = preparation.model_copy(update={"vocab_size": None, "tokenizer": str(folder.transferred)})
        prepare(corpus, folder.data, preparation, self.reading)

    def pretraining_on(self, prepared: PipelineFolder) -> PretrainConfig:
        """`prepared` is the folder that `prepare` was given."""
        start = {"from_model": str(prepared.transferred)} if self.transfer else {}
        return self.pretraining._replace(recipe=self.recipe.model_copy(update=start))

    def pretrain(self, prepared: PipelineFolder, out: Path, ranks: int = 1) -> None:
        from afrilm.train.local_ranks import pretrain_locally

        pretrain_locally(prepared.data, out, self.pretraining_on(prepared), ranks)
