"""Pretrains a masked language model on prepared data. The same command again goes on where it stopped."""

from argparse import SUPPRESS, ArgumentParser
from pathlib import Path
from typing import Any

from afrilm.core.errors import as_command
from afrilm.core.layout.folders import RunFolder
from afrilm.core.options import Parser
from afrilm.train.config import RuntimeConfig, TrainConfig
from afrilm.train.launch import Placement
from afrilm.train.resolve import DEFAULT_PRESET, PRESETS, resolve
from afrilm.train.run_record import defaults_of


def add_settings(parser: ArgumentParser) -> None:
    presets = ", ".join(PRESETS)
    parser.add_argument("--config", default=SUPPRESS, metavar="PRESET|FILE", help=f"{presets} or YAML; flags beat it")
    TrainConfig.add_flags(parser, "the recipe, which is fixed for a run")
    RuntimeConfig.add_flags(parser, "the way it runs, which may change on resuming")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--data", type=Path, required=True, help="the output of `afrilm prepare`")
    parser.add_argument("--out", type=Path, required=True, metavar="RUN", help="the run's folder")
    # Launchers add this one; its variable says the same.
    parser.add_argument("--local_rank", "--local-rank", default=SUPPRESS, help=SUPPRESS)
    add_settings(parser)


def start(data: Path, out: Path, config: str = DEFAULT_PRESET, **flags: Any) -> None:
    flags.pop("local_rank", None)
    placement = Placement.find()
    settings = resolve(config, flags, placement.size, defaults_of(RunFolder(out)))

    from afrilm.train.runner import pretrain

    pretrain(data, out, settings, placement)


if __name__ == "__main__":
    with as_command():
        parser = Parser(description=__doc__)
        add_arguments(parser)
        start(**vars(parser.parse_args()))
