"""The Python API, which the command line calls too. Each function imports its stage only when it runs.

`settings` are the command's flags without their dashes. A failure that the user can put right raises `UserError`.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

from afrilm.core.errors import UserError, describe_os_error
from afrilm.core.formats.examples import InputFormat, ReadOptions
from afrilm.core.layout.folders import ModelFolder, RunFolder
from afrilm.core.options import require_known
from afrilm.data_prep.config import PrepareConfig, TransferConfig
from afrilm.eval.config import EvalConfig, FinetuneConfig, ScoreConfig, TeacherConfig

Place = str | Path


def _names(places: Place | Sequence[Place]) -> list[str]:
    return [str(places)] if isinstance(places, str | Path) else list(map(str, places))


def run(corpus: Place, out: Place, benchmarks: Place | Sequence[Place] = (), **settings: Any) -> Path:
    """Prepares, pretrains, evaluates and reports, in `out`. Returns the model's folder."""
    from afrilm.app import pipeline

    return pipeline.run(str(corpus), _names(benchmarks), Path(out), settings)


def prepare(corpus: Place, out: Place, **settings: Any) -> dict[str, Any]:
    """Cleans a corpus, learns a tokenizer and writes shards. Returns the manifest."""
    values = require_known(settings, [PrepareConfig, ReadOptions])
    chosen = PrepareConfig.pick(values), ReadOptions.pick(values)
    from afrilm.data_prep.prepare import prepare

    return prepare(str(corpus), Path(out), *chosen).manifest.as_json()


def transfer(source: Place, corpus: Place, out: Place, **settings: Any) -> Path:
    """Gives a pretrained model a vocabulary learnt from a corpus. Returns the new model's folder."""
    values = require_known(settings, [TransferConfig, ReadOptions])
    chosen = TransferConfig.pick(values), ReadOptions.pick(values)
    from afrilm.data_prep.transfer.vocabulary import transfer

    transfer(str(source), str(corpus), Path(out), *chosen)
    return Path(out)


def pretrain(data: Place, out: Place, config: Place = "laptop", **settings: Any) -> Path:
    """Trains a masked language model on prepared data, or goes on training it. Returns the model's folder."""
    from afrilm.train.pretrain import start

    start(Path(data), Path(out), str(config), **settings)
    return RunFolder(Path(out)).model


def evaluate(model: Place, datasets: Place | Sequence[Place], out: Place, **settings: Any) -> list[dict[str, Any]]:
    """Fine-tunes and scores an encoder. Returns the entries of `results.json`."""
    from afrilm.eval.jobs import find_jobs

    values = require_known(settings, [FinetuneConfig, EvalConfig, TeacherConfig, ReadOptions])
    finetuning, evaluation = FinetuneConfig.pick(values), EvalConfig.pick(values)
    jobs = find_jobs(_names(datasets), evaluation.train_on, ReadOptions.pick(values))
    from afrilm.app.scoring import check_teaching, with_prepared_text
    from afrilm.eval.evaluate import evaluate

    teaching = TeacherConfig.pick(values)
    check_teaching(teaching, finetuning)
    teaching = with_prepared_text(teaching, str(model), Path(out))
    return [result.as_json() for result in evaluate(str(model), jobs, Path(out), finetuning, evaluation, teaching)]


def score(gold: Place, predicted: Place, prediction_column: str | int | None = None, **settings: Any) -> dict[str, Any]:
    """The scores of a file of predictions, in percent."""
    from afrilm.eval.score_files import score_files

    values = require_known(settings, [ScoreConfig, ReadOptions])
    column = None if prediction_column is None else str(prediction_column)
    return score_files(Path(gold), Path(predicted), ReadOptions.pick(values), ScoreConfig.pick(values).strict, column)


def predict(model: Place, file: Place, json: bool = False, **settings: Any) -> str:
    """The text of `file` with the labels of a fine-tuned model. With `json`, an object for each line or row."""
    return "".join(predict_in_parts(model, file, json, **settings))


def predict_in_parts(
    model: Place, file: Place, json: bool = False, input_format: InputFormat | None = None, **settings: Any
) -> Iterator[str]:
    reading = ReadOptions.check(require_known(settings, [ReadOptions]))
    from afrilm.eval.predict_file import label_file

    return label_file(Path(model), str(file), reading, json, input_format)


def export(source: Place, out: Place, onnx: bool = False, precision: Literal["int8", "fp32"] | None = None) -> Path:
    """A checkpoint as a stock transformers model or, with `onnx`, a fine-tuned model as an ONNX one. Returns `out`."""
    if precision not in ((None, "int8", "fp32") if onnx else (None,)):
        raise UserError(f"--precision {precision}: it goes with --onnx, and is int8 or fp32")
    if onnx:
        from afrilm.eval.onnx_export import export_onnx

        export_onnx(Path(source), Path(out), precision or "int8")
    elif ModelFolder(Path(source)).task_record.is_file():
        raise UserError(f"{source} is a stock transformers model already; for ONNX, add --onnx")
    else:
        from afrilm.train.export import export

        export(Path(source), Path(out))
    return Path(out)


def sweep(
    spec: Place, out: Place, *, dry_run: bool = False, part: str | None = None, **settings: Any
) -> list[dict[str, Any]]:
    """Pretrains each cell of a grid and scores it on dev. Returns the rows of its table."""
    from afrilm.app.sweep.runner import sweep

    return [row.model_dump() for row in sweep(str(spec), Path(out), settings, dry_run, part)]


def report(folders: Place | Sequence[Place], out: Place | None = None) -> Path:
    """Writes one HTML page about the outputs in `folders`, and returns its path."""
    from afrilm.app.report.render import report

    return report([Path(folder) for folder in _names(folders)], Path(out) if out else None)


def fetch(name: str, out: Place, mirror: str | None = None) -> Path:
    """Downloads public data into a folder of that name in `out`, and returns this folder."""
    from afrilm.app.fetch import fetch

    return fetch(name, Path(out), mirror)


def repair(models: Place | Sequence[Place]) -> dict[str, list[str]]:
    """Rewrites models of earlier releases in place, so that other programs load them whole.

    Returns what was changed in each. One that cannot be repaired is an error, once the others have been.
    """
    from afrilm.core.migrations.repair import repair

    changes, failures = {}, []
    for model in _names(models):
        try:
            changes[model] = repair(Path(model))
        except UserError as error:
            failures.append(str(error))
        except OSError as error:
            failures.append(describe_os_error(error))
    if failures:
        raise UserError("\nerror: ".join(failures))
    return changes


def card(model: Place, license: str) -> Path:
    """Sets the licence in a model's card, and returns the card's path."""
    from afrilm.core.cards import set_license

    set_license(Path(model), license)
    return ModelFolder(Path(model)).card
