"""The `afrilm` command. A subcommand's arguments are those of its function, which imports a stage only when it runs."""

import json
import sys
from argparse import SUPPRESS, ArgumentParser
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, get_args

from afrilm import __version__
from afrilm.app import api
from afrilm.app.config import RENAMED, TuningFlags
from afrilm.app.demo import demo
from afrilm.app.pipeline import RunOptions
from afrilm.app.sweep.grid import SizeOptions
from afrilm.core.allocator import keep_freed_memory
from afrilm.core.errors import as_command
from afrilm.core.formats.examples import InputFormat, ReadOptions
from afrilm.core.options import Parser
from afrilm.data_prep.config import PrepareConfig, TransferConfig
from afrilm.eval.config import EvalConfig, FinetuneConfig, ScoreConfig, TeacherConfig
from afrilm.train import pretrain

_CORPUS = "a folder or file of text, or a Hub data set"
_DATASET = "a file, folder, folder of languages or Hub name"
Command = Callable[[str, Callable[..., object], str], ArgumentParser]


def _show(data: Path, lang: str | None, split: str) -> None:
    from afrilm.core.shards import PreparedData
    from afrilm.data_prep.show import decoded

    sys.stdout.buffer.writelines(f"{line}\n".encode() for line in decoded(PreparedData.open(data), lang, split))


def _score(**arguments: Any) -> None:
    print(json.dumps(api.score(**arguments)))


def _predict(**arguments: Any) -> None:
    keep_freed_memory()
    for part in api.predict_in_parts(**arguments):
        sys.stdout.buffer.write(part.encode())
        sys.stdout.buffer.flush()


def _add_every_stage(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder to work in")
    parser.add_argument("--benchmarks", nargs="+", action="extend", default=SUPPRESS, metavar="PATH", help=_DATASET)
    pretrain.add_settings(parser)
    PrepareConfig.add_flags(parser, "preparing the text")
    TransferConfig.add_flags(parser, "with --from_model", leave_out=list(PrepareConfig.model_fields))
    FinetuneConfig.add_flags(parser, "fine-tuning and scoring", leave_out=list(RENAMED))
    TuningFlags.add_flags(parser, "fine-tuning's own batch and rate")
    EvalConfig.add_flags(parser, "fine-tuning's runs", leave_out=["precision"])
    ReadOptions.add_flags(parser, "reading the benchmarks")


def _add_whole_jobs(command: Command) -> None:
    parser = command("demo", demo, "try the whole pipeline on a built-in sample, offline")
    parser.add_argument("--out", type=Path, default="afrilm-demo", metavar="DIR", help="(default: afrilm-demo)")

    parser = command("run", api.run, "go from a folder of text to a scored model and a report")
    parser.add_argument("corpus", metavar="CORPUS", help=_CORPUS)
    RunOptions.add_flags(parser, "the job")
    TeacherConfig.add_flags(parser, "teaching")
    _add_every_stage(parser)

    parser = command("sweep", api.sweep, "pretrain a grid of settings, and score each on dev")
    parser.add_argument("spec", metavar="SPEC", help="a YAML file, or depth, heads, vocabulary or cpu; flags beat it")
    parser.add_argument("--corpus", default=SUPPRESS, help=_CORPUS)
    parser.add_argument("--dry_run", action="store_true", help="only list the cells and their sizes")
    parser.add_argument("--part", metavar="K/N", help="run only the K-th of N shares (default: by Slurm's array task)")
    SizeOptions.add_flags(parser, "the size of the cells")
    _add_every_stage(parser)

    parser = command("report", api.report, "write one HTML page about a run, or several side by side")
    parser.add_argument("folders", nargs="+", metavar="DIR", help="from run, sweep, prepare, pretrain or evaluate")
    parser.add_argument("--out", metavar="FILE", help="(default: report.html in the first DIR)")

    parser = command("fetch", api.fetch, "download a public benchmark or corpus")
    parser.add_argument("name", metavar="NAME", help="such as masakhaner, topics, afribooms or afriberta-corpus")
    parser.add_argument("--out", required=True, metavar="DIR", help="the data goes to DIR/NAME")
    parser.add_argument("--mirror", metavar="URL", help="a server that has the same paths as the original host")


def _add_stages(command: Command) -> None:
    parser = command("prepare", api.prepare, "clean a corpus, learn a tokenizer and write shards")
    parser.add_argument("corpus", metavar="CORPUS", help=_CORPUS)
    parser.add_argument("--out", required=True, metavar="DATA", help="the folder to make")
    PrepareConfig.add_flags(parser, "settings")
    ReadOptions.add_flags(parser, "reading the benchmarks to exclude")

    parser = command("transfer", api.transfer, "fit a pretrained model's vocabulary to your text")
    parser.add_argument("source", metavar="SOURCE", help="a BERT, XLM-R or ModernBERT folder or Hub name")
    parser.add_argument("--corpus", required=True, help=_CORPUS)
    parser.add_argument("--out", required=True, metavar="MODEL", help="the folder to make")
    TransferConfig.add_flags(parser, "settings")
    ReadOptions.add_flags(parser, "reading the benchmarks to exclude")

    parser = command("show", _show, "print prepared data as text, one sequence a line")
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--lang", help="only this language")
    parser.add_argument("--split", choices=("train", "eval"), default="train")

    pretrain.add_arguments(command("pretrain", pretrain.start, "train a masked language model, or go on training it"))

    parser = command("export", api.export, "make a stock model of a checkpoint, or an ONNX one of a fine-tuned model")
    parser.add_argument("source", metavar="SOURCE", help="a checkpoint, or a run for its newest; a fine-tuned model")
    parser.add_argument("--onnx", action="store_true", help="for an app: small, fast, and with no need of torch")
    parser.add_argument("--precision", choices=("int8", "fp32"), help="of the ONNX model (default: int8)")
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL", help="the folder to make")

    parser = command("evaluate", api.evaluate, "fine-tune an encoder on labelled data, and score it")
    parser.add_argument("model", metavar="MODEL", help="a transformers folder or Hub name")
    parser.add_argument("datasets", nargs="+", metavar="DATASET", help=_DATASET)
    parser.add_argument("--out", required=True, metavar="DIR", help="the folder of results; models may share one")
    FinetuneConfig.add_flags(parser, "fine-tuning and scoring")
    EvalConfig.add_flags(parser, "the runs")
    TeacherConfig.add_flags(parser, "teaching")
    ReadOptions.add_flags(parser, "reading the data")

    parser = command("score", _score, "score a file of predictions, and print one JSON object")
    parser.add_argument("gold", metavar="GOLD")
    parser.add_argument("predicted", metavar="PREDICTED")
    parser.add_argument("--prediction_column", metavar="COLUMN", help="the predictions' column, by name or number")
    ScoreConfig.add_flags(parser, "scoring")
    ReadOptions.add_flags(parser, "reading the data", leave_out=["split_seed"])

    parser = command("predict", _predict, "label raw text or a data file, and print the result")
    parser.add_argument("model", metavar="FINETUNED", help="a `model` folder that evaluate saved, or its ONNX export")
    parser.add_argument("file", metavar="FILE", help="or - for standard input")
    parser.add_argument("--json", action="store_true", help="print an object for each line or row, with scores")
    parser.add_argument("--input_format", choices=get_args(InputFormat), help="(default: detected from FILE)")
    ReadOptions.add_flags(parser, "reading the data", leave_out=["task", "split_seed"])


def _add_model_tools(command: Command) -> None:
    parser = command("repair", api.repair, "rewrite models of earlier releases, so that other programs load them whole")
    parser.add_argument("models", nargs="+", metavar="MODEL", help="a model's folder, or a run; changed in place")

    parser = command("card", api.card, "set the licence in a model's card")
    parser.add_argument("model", metavar="MODEL", help="a model's folder")
    parser.add_argument("--license", required=True, metavar="ID", help="as the Hub writes it, such as apache-2.0")


def run(words: Sequence[str | Path]) -> None:
    """Runs the command with these words after `afrilm`."""
    about = "From raw text in low-resource languages to a pretrained, scored encoder."
    parser = Parser(prog="afrilm", description=about)
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, handler: Callable[..., object], summary: str) -> ArgumentParser:
        added = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        added.set_defaults(handler=handler)
        return added

    _add_whole_jobs(command)
    _add_stages(command)
    _add_model_tools(command)
    arguments = vars(parser.parse_args(list(map(str, words))))
    arguments.pop("handler")(**arguments)


def main() -> None:
    with as_command():
        run(sys.argv[1:] or ["--help"])
