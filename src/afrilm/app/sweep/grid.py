"""A sweep's spec, read into its cells."""

import re
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from pydantic import Field

from afrilm.app.config import PipelineConfig, with_config_file
from afrilm.core.architectures import ARCHITECTURES
from afrilm.core.errors import UserError
from afrilm.core.layout.folders import PipelineFolder, RunFolder, SweepFolder
from afrilm.core.options import Options
from afrilm.core.outputs import hash_json
from afrilm.core.settings import ALTERNATIVES, Settings, Source, read_yaml
from afrilm.data_prep.config import PrepareConfig
from afrilm.eval.config import FinetuneConfig
from afrilm.train.config import TrainConfig
from afrilm.train.resolve import with_deepspeed_file
from afrilm.train.run_record import defaults_of

SPECS = {path.stem: path for path in sorted((Path(__file__).parent / "specs").glob("*.yaml"))}
_MOST_CELLS = 10_000
_WIDEST = 16384
_DEFAULTS = {"save_models": "none", "keep_checkpoints": 1, "dev_only": True}
_SET_THE_WIDTH = "hidden_size", "from_model"  # Either beats `parameters`, if it comes from a higher source.


class _Inputs(Options):
    corpus: str | None = None
    benchmarks: list[str] = Field([])


class SizeOptions(Options):
    parameters: float | None = Field(None, gt=0, description="choose each cell's width to come nearest to this many")


@dataclass(frozen=True)
class Cell:
    point: dict[str, Any]  # Its value on each axis.
    folder: PipelineFolder
    config: PipelineConfig

    @property
    def name(self) -> str:
        return self.folder.path.name

    @property
    def run(self) -> RunFolder:
        return RunFolder(self.folder.run)

    @cached_property
    def parameters(self) -> int | None:
        """None where they depend on a vocabulary or a model that is not at hand yet."""
        from afrilm.train.objective import count_parameters

        recipe, preparation = self.config.recipe, self.config.preparation
        if recipe.from_model or not (vocab_size := _vocab_size(preparation)):
            return None
        return count_parameters(recipe, vocab_size, preparation.max_length)


@dataclass(frozen=True)
class Grid:
    corpus: str | None
    benchmarks: list[str]
    cells: list[Cell]


def _vocab_size(preparation: PrepareConfig) -> int | None:
    from afrilm.core import models

    return len(models.load_tokenizer(preparation.tokenizer)) if preparation.tokenizer else preparation.vocab_size


def _fit_width(settings: Settings, parameters: float) -> Settings:
    """The width that comes nearest to so many parameters, with the feed-forward layers in the same proportion."""
    from afrilm.train.objective import count_parameters

    asked, preparation = settings["parameters"], settings.build(PrepareConfig)
    vocab_size = _vocab_size(preparation)
    if settings.value(TrainConfig, "from_model") or not vocab_size:
        raise UserError(f"{asked.place} needs vocab_size or tokenizer, and a model that is trained from scratch")
    given = {name: settings.value(TrainConfig, name) for name in ("architecture", "layers", "heads", "feed_forward")}
    proportion = given["feed_forward"] / settings.value(TrainConfig, "hidden_size")

    def shape(width: int) -> dict[str, int]:
        if settings.source("feed_forward") > asked.source:
            return {"hidden_size": width}
        return {"hidden_size": width, "feed_forward": max(1, round(width * proportion))}

    def count(width: int) -> int:
        recipe = TrainConfig.check(given | shape(width))
        return count_parameters(recipe, vocab_size, preparation.max_length)

    unit = given["heads"] * ARCHITECTURES[given["architecture"]].head_size_multiple
    widths = range(unit, _WIDEST + 1, unit)
    above = bisect_left(widths, parameters, key=count)
    if not 0 < above < len(widths):
        raise UserError(f"{asked.place} {parameters:g}: no width gives that many; write it in full, such as 74.5e6")
    nearest = shape(min(widths[above - 1 : above + 1], key=lambda width: abs(count(width) - parameters)))
    return settings | Settings.of(nearest, asked.source, dict.fromkeys(nearest, f"{asked}, which makes the width"))


def _resolve(given: Settings, benchmarks: list[str]) -> PipelineConfig:
    settings, deepspeed = with_deepspeed_file(with_config_file(given, [SizeOptions]), ranks=1)
    if "name" in settings:
        raise UserError(f"{settings['name']}: a sweep names each model after its cell; leave it out")
    if not settings.value(FinetuneConfig, "dev_only"):
        raise UserError(f"{settings['dev_only']}: a sweep scores on dev only; test the best cell with `evaluate`")
    if settings.value(FinetuneConfig, "linear_teacher") is None:
        # The default rule depends on a cell's size, and the linear teacher hides differences between encoders.
        settings = settings.without("linear_teacher") | Settings.of({"linear_teacher": False}, Source.DEFAULT)
    if "pretraining_data" in settings:
        raise UserError(f"{settings['pretraining_data']}: a sweep prepares each cell's data itself; leave it out")
    parameters = settings.value(SizeOptions, "parameters")
    if parameters and all(settings.source(name) <= settings.source("parameters") for name in _SET_THE_WIDTH):
        PipelineConfig.draft(settings.without("hidden_size"), deepspeed, benchmarks)
        settings = _fit_width(settings, parameters)
    return PipelineConfig.resolve(settings, deepspeed, benchmarks)


def _check_axes(path: Path, axes: Any, places: Mapping[str, str], flags: Mapping[str, Any]) -> None:
    if not (axes and isinstance(axes, dict)):
        raise UserError(f"{path}: add a line `grid:`, and under it an indented line such as `layers: [2, 4]`")
    for axis, points in axes.items():
        place = places.get(axis, f"{path}: {axis}")
        if not (points and isinstance(points, list)) or len(set(map(str, points))) < len(points):
            raise UserError(f"{place} needs a list of different values, such as [2, 4]")
        rivals = _SET_THE_WIDTH if axis == "parameters" else [ALTERNATIVES.get(axis)]
        if flag := next((name for name in (axis, *rivals) if name in flags), None):
            raise UserError(f"--{flag} contradicts {place}, which is an axis of the grid")
    if prod(map(len, axes.values())) > _MOST_CELLS:
        raise UserError(f"{path}: the grid has over {_MOST_CELLS:,} cells; take out some values")


def _name_parts(point: Mapping[str, Any]) -> list[str]:
    """They name a folder, so a value that is a path or is long goes by its hash."""
    values = {axis: str(value) for axis, value in point.items()}
    return [
        f"{axis}={value if re.fullmatch(r'[\w.+-]{1,20}', value) else hash_json(value)[:8]}"
        for axis, value in values.items()
    ]


def read_grid(spec: str, flags: Mapping[str, Any], out: SweepFolder) -> Grid:
    path = SPECS.get(spec, Path(spec))
    if not path.is_file():
        raise UserError(f"{spec}: not a file, nor one of the specs {', '.join(SPECS)}")
    lines, places = read_yaml(path)
    axes = lines.pop("grid", None)
    _check_axes(path, axes, places, flags)
    given = Settings.of(_DEFAULTS, Source.DEFAULT) | Settings.of(lines, Source.SPEC, places)
    given |= Settings.of(flags, Source.FLAG)
    common = given.without(*_Inputs.model_fields)
    inputs = given.without(*common).known_to([_Inputs]).build(_Inputs)

    # A cell keeps its folder, in whatever order the axes now stand.
    begun = {frozenset(folder.name.split(",")): folder for folder in sorted(out.cells.glob("*"))}
    cells = []
    for values in product(*axes.values()):
        point = dict(zip(axes, values, strict=True))
        parts = _name_parts(point)
        folder = PipelineFolder(begun.get(frozenset(parts), out.cells / ",".join(parts)))
        defaults = Settings.of(defaults_of(RunFolder(folder.run)), Source.DEFAULT)
        config = _resolve(defaults | common | Settings.of(point, Source.FLAG, places), inputs.benchmarks)
        cells.append(Cell(point, folder, config))
    return Grid(inputs.corpus, inputs.benchmarks, cells)
