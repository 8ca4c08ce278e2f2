"""From what was written to the concrete settings of a run. `core.settings.Source` has the order."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from afrilm.core.errors import UserError
from afrilm.core.settings import Settings, Source, read_yaml
from afrilm.train.config import SHAPE, RuntimeConfig, TrainConfig
from afrilm.train.ds_config import DeepSpeedFile

PRESETS = {path.stem: path for path in sorted((Path(__file__).parent / "presets").glob("*.yaml"))}
DEFAULT_PRESET = "laptop"


class PretrainConfig(NamedTuple):
    recipe: TrainConfig
    runtime: RuntimeConfig
    deepspeed: DeepSpeedFile


def read_config(config: str) -> Settings:
    """A preset, or a YAML file. Either may start from another preset with `preset: NAME`."""
    path = PRESETS.get(config, Path(config))
    if not path.is_file():
        raise UserError(f"--config {config}: not a file, nor one of the presets {', '.join(PRESETS)}")
    values, places = read_yaml(path)
    base = str(values.pop("preset", DEFAULT_PRESET))
    if base not in PRESETS:
        raise UserError(f"{places['preset']} {base}: choose one of {', '.join(PRESETS)}")
    own = Settings.of(values, Source.PRESET if config in PRESETS else Source.FILE, places)
    return own if config == DEFAULT_PRESET else read_config(base) | own


def with_deepspeed_file(settings: Settings, ranks: int) -> tuple[Settings, DeepSpeedFile]:
    """Adds what the DeepSpeed file that they name fixes."""
    file = DeepSpeedFile.read(settings.value(RuntimeConfig, "deepspeed_config"))
    return file.applied_to(settings, ranks), file


def _with_source_model(settings: Settings, source: str, vocabulary: str | None) -> Settings:
    """A pretrained model keeps its own shape and embeddings."""
    from afrilm.core import architectures, models
    from afrilm.train.inherit import source_defaults

    config = models.load_config(source)
    if not architectures.can_pack(config):
        raise UserError(f"{source} is a {config.model_type} model; afrilm trains BERT, XLM-R and ModernBERT")
    own = {name: getattr(config, key) for name, key in SHAPE.items()} | {"first_embeddings": "random"}
    for name, value in own.items():
        is_level = not settings.is_open(name) and settings.source(name) >= settings.source("from_model")
        if is_level and settings.value(TrainConfig, name) != value:
            raise UserError(f"{settings[name]} contradicts --from_model, which keeps the model as it is")
    settings = Settings.of(source_defaults(source, vocabulary, settings), Source.DEFAULT) | settings.without(*own)
    return settings | Settings.of(own, Source.FLAG, {name: f"{source}: {name}" for name in own})


def _is_set(settings: Settings, name: str) -> bool:
    return name in settings and settings[name].value is not None


def _derived(settings: Settings) -> dict[str, Any]:
    """Values for the settings whose default follows from others, where they are missing or null."""

    def value(name: str) -> Any:
        return settings.value(TrainConfig, name)

    muon = value("optimizer") == "muon"
    by_width = min(3e-3, 1e-3 * 256 / value("hidden_size")) * (2 if muon else 1)
    constant_masking = "mask_rate" in settings or "first_mask_rate" in settings
    derived = {
        "learning_rate": 1e-4 if value("from_model") else by_width,
        "embedding_boost": 0.25 if muon else 1.0,
        "dropout": value("dropout"),
        "dropout_after": 0 if _is_set(settings, "dropout") else value("dropout_after"),
        "first_mask_rate": value("mask_rate" if constant_masking else "first_mask_rate"),
        "decay": 1 - value("warmup") if "decay" in settings else value("decay"),
    }
    return {name: each for name, each in derived.items() if not _is_set(settings, name)}


def finish(settings: Settings, file: DeepSpeedFile, vocabulary: str | None = None) -> PretrainConfig:
    """Fills in the defaults, and checks the whole. `vocabulary` is the kind that `from_model` is yet to be given."""
    runtime = settings.build(RuntimeConfig)
    if runtime.precision != "auto":
        file.check_precision(settings["precision"])
    if source := settings.value(TrainConfig, "from_model"):
        settings = _with_source_model(settings, source, vocabulary)
    derived = _derived(settings)
    recipe = (settings.without(*derived) | Settings.of(derived, Source.DEFAULT)).build(TrainConfig)
    if not (recipe.steps or recipe.time):
        raise UserError("say how long to train, with --steps or --time")
    return PretrainConfig(recipe, runtime, file)


def resolve(
    config: str, flags: Mapping[str, Any], ranks: int, defaults: Mapping[str, Any] | None = None
) -> PretrainConfig:
    """The settings of `pretrain`. `defaults` replace today's, for a run that began under others."""
    written = Settings.of(defaults or {}, Source.DEFAULT) | read_config(config) | Settings.of(flags, Source.FLAG)
    return finish(*with_deepspeed_file(written.known_to([TrainConfig, RuntimeConfig]), ranks))


def on_this_device(config: PretrainConfig) -> PretrainConfig:
    """With a concrete precision, which the device can train in."""
    from afrilm.core import hardware

    allowed, asked = config.deepspeed.precisions(), config.runtime.precision
    usable = [each for each in hardware.precisions() if each in allowed]
    if not usable:
        raise UserError(
            f"{config.deepspeed.name} allows only {' or '.join(allowed)}, which this device cannot train in; "
            'choose another --deepspeed_config, or set "enabled" to "auto" in it'
        )
    precision = usable[0] if asked == "auto" else hardware.resolve_precision(asked)
    return config._replace(runtime=config.runtime.model_copy(update={"precision": precision}))
