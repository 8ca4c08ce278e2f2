"""`afrilm export --onnx`: a fine-tuned model as a graph, in int8, and checked against the original."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from afrilm.core import cards
from afrilm.core.console import say
from afrilm.core.errors import UserError, first_line
from afrilm.core.example import Example
from afrilm.core.formats.examples import ReadOptions
from afrilm.core.formats.files import read_split
from afrilm.core.layout.folders import ModelFolder, OnnxFolder, SeedFolder
from afrilm.core.outputs import lock_output, write_page, writing
from afrilm.core.tokenization import TextEncoder
from afrilm.eval.features import stand_in_id
from afrilm.eval.model import TaskModel
from afrilm.eval.onnx_model import OnnxModel, OnnxRecord, import_extra
from afrilm.eval.predictor import label_examples
from afrilm.eval.tasks import Task

_CHECKED = 500  # Texts.
_MOST_LOGIT_ERROR = 1e-3  # In fp32, as a share of the largest logit.
_LEAST_AGREEMENT, _MOST_PROBABILITY_ERROR = 0.95, 0.05  # In int8.
_REAL = "test texts"
_LARGEST_GRAPH = 2**31  # Bytes: the limit of a protocol buffer.


class _Logits(torch.nn.Module):
    def __init__(self, hf_model: Any) -> None:
        super().__init__()
        self.hf_model = hf_model

    def forward(self, input_ids: Tensor) -> Tensor:
        return self.hf_model(input_ids=input_ids).logits


@contextmanager
def _without_known_notices() -> Iterator[None]:
    """The exporter and the quantiser remark on things that do not apply here."""
    known = "torchvision is not installed", "Please consider to run pre-processing", "Please consider pre-processing"

    def is_other(record: logging.LogRecord) -> bool:
        return not record.getMessage().startswith(known)

    loggers = logging.getLogger(), logging.getLogger("torch.onnx._internal.exporter._registration")
    for logger in loggers:
        logger.addFilter(is_other)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(is_other)


def _write_graph(model: TaskModel, path: Path) -> None:
    """From stock transformers' own forward pass, for one sequence of any length."""
    model.hf_model.set_attn_implementation("eager")
    ids, length = torch.full((1, min(9, model.max_length - 1)), model.tokenizer.sep_token_id), torch.export.Dim.DYNAMIC
    names: dict[str, Any] = {"input_names": ["input_ids"], "output_names": ["logits"]}
    program = torch.onnx.export(
        _Logits(model.hf_model).eval(), (ids,), dynamic_shapes=[{1: length}], verbose=False, **names
    )
    assert program
    graph = program.model_proto
    del graph.graph.value_info[:]  # The quantiser transposes weights, and would stumble on their recorded shapes.
    for part in graph.graph, *graph.graph.node, *graph.graph.initializer, *graph.graph.input, *graph.graph.output:
        del part.metadata_props[:]  # Stack traces, with local paths.
    path.write_bytes(graph.SerializeToString())


def _quantise(path: Path) -> None:
    """To 7 bits of the 8 in the layers: on a CPU without VNNI, products of full bytes overflow."""
    quantization = import_extra("onnxruntime.quantization")
    quantization.quantize_dynamic(path, path, per_channel=True, reduce_range=True)


def _sample(model: TaskModel, source: Path) -> tuple[list[Example], str]:
    """The test text if it lies beside the model, and otherwise words of the vocabulary in random order."""
    for file in sorted(source.resolve().parent.glob(SeedFolder(Path()).predictions(".*").name)):
        examples = read_split(file, ReadOptions(task=model.task.name), labelled=False).examples
        return list(examples[:: len(examples) // _CHECKED + 1]), _REAL
    generator = np.random.default_rng(0)
    rows = (generator.integers(len(model.tokenizer), size=generator.integers(5, 40)) for _ in range(_CHECKED))
    sentences = [tuple(model.tokenizer.decode(row, skip_special_tokens=True).split()) or ("a",) for row in rows]
    return [Example(words if model.head.by_word else (" ".join(words),)) for words in sentences], "made-up texts"


@torch.no_grad()
def _check_graph(model: TaskModel, exported: OnnxModel, sample: Sequence[Example]) -> None:
    """On a few texts, special tokens as text, the shortest possible, and one of several windows."""
    longest = sample[0].words * model.max_length
    examples = [
        *sample[:8],
        Example(("a <mask> [SEP]",)),
        Example(("",)),
        Example(longest[: model.max_length] if model.head.by_word else (" ".join(longest)[: 20 * model.max_length],)),
    ]
    for own, item in zip(model.features(examples), exported.features(examples), strict=True):
        expected = model([own]).numpy()
        if not np.allclose(exported.logits(item), expected, 0, _MOST_LOGIT_ERROR * max(1, np.abs(expected).max())):
            raise UserError(f"the ONNX graph of this {model.hf_model.config.model_type} model gives other logits")


def measure_agreement(task: Task, original: Sequence[Example], exported: Sequence[Example]) -> tuple[float, float]:
    """Return the F1 of the exported model's answers against the original's, and the mean change of their probabilities.

    The units are those that the task scores: for NER whole entities, so that the many `O` tags hide no loss.
    """
    outcomes = list(chain.from_iterable(task.collect_outcomes(original, exported, (), strict=False)))
    matches = sum(outcome.gold == outcome.predicted for outcome in outcomes)
    total = sum((outcome.gold is not None) + (outcome.predicted is not None) for outcome in outcomes)
    changes: list[float] = []
    for old, new in zip(original, exported, strict=True):
        change = np.abs(np.subtract(old.probabilities, new.probabilities))
        changes += change.tolist() if task.head_class().by_word else [change.max()]
    return 2 * matches / total if total else 1.0, float(np.mean(changes))


def _write_folder(model: TaskModel, folder: OnnxFolder) -> None:
    tokenizer, record = model.tokenizer, model.record
    tokenizer.backend_tokenizer.no_padding()
    tokenizer.backend_tokenizer.no_truncation()
    # The library's own `save` reports a failed write as a bare Exception.
    folder.tokenizer.write_text(tokenizer.backend_tokenizer.to_str(), encoding="utf-8")
    OnnxRecord(
        task=record.task,
        arguments=record.arguments,
        splitting=record.splitting,
        longest_sentence=record.longest_sentence,
        by_word=model.head.by_word,
        max_length=model.max_length,
        spellings=list(TextEncoder(tokenizer).spellings.items()),
        cls_token_id=tokenizer.cls_token_id,
        sep_token_id=tokenizer.sep_token_id,
        stand_in_id=stand_in_id(tokenizer),
    ).write(folder)
    try:
        _write_graph(model, folder.graph)
    except torch.onnx.OnnxExporterError as error:
        raise UserError(f"torch cannot export this model to ONNX ({first_line(error)})") from None


def export_onnx(source: Path, out: Path, precision: Literal["int8", "fp32"]) -> None:
    for name in "onnxruntime", "onnx", "onnxscript":
        import_extra(name)
    with lock_output(out.resolve()):
        if out.exists() and (out.is_file() or any(out.iterdir())):
            raise UserError(f"--out {out} exists and is not an empty directory")
        _export_model(source, out, precision)


def _export_model(source: Path, out: Path, precision: Literal["int8", "fp32"]) -> None:
    model = TaskModel.load(source).eval()
    if not model.task.decoder(model.record.arguments):
        raise UserError(f"{source}: a model for {model.task.name} has no ONNX form; `afrilm.load` serves it as it is")
    if 4 * model.hf_model.num_parameters() > _LARGEST_GRAPH:
        raise UserError(f"{source}: an ONNX file holds at most 2 GiB, or about 500 M parameters")
    sample, kind = _sample(model, source)

    with writing(out.resolve()) as partial, _without_known_notices():
        partial.mkdir()
        folder = OnnxFolder(partial)
        _write_folder(model, folder)
        _check_graph(model, OnnxModel(folder), sample)
        if precision == "int8":
            _quantise(folder.graph)
        agreement, change = measure_agreement(
            model.task, label_examples(model, sample), OnnxModel(folder).predict(sample)
        )
        units = "entities" if model.task.name == "ner" else "labels"
        check = f"On {len(sample):,} {kind}, {agreement:.1%} of its {units} are the original's."
        # On made-up text a model is unsure, and a small change is enough to turn a label.
        if agreement < _LEAST_AGREEMENT and (kind == _REAL or change > _MOST_PROBABILITY_ERROR):
            raise UserError(f"{source} loses too much in int8. {check} Export it with --precision fp32")
        write_page(folder.card, cards.onnx_card(ModelFolder(source).card, f"In ONNX, in {precision}. {check}"))
        size = sum(path.stat().st_size for path in partial.iterdir())
    say(f"The model is in {out}: {size / 1e6:.1f} MB, in {precision}. {check}")
