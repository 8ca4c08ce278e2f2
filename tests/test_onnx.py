"""The export to ONNX, and serving it without torch."""

import importlib.util
import json
import os
import re
import resource
import shutil
import sys

import pytest
from evaluating import SENTENCE, random_model, saved
from helpers import call, contents
from huggingface_hub import ModelCard
from stored_samples import STORED

import afrilm
from afrilm.core.outputs import lock_output
from afrilm.eval import onnx_export, onnx_model, tasks
from afrilm.eval.model import TaskModel
from afrilm.eval.task_record import TaskRecord

needs_runtime = pytest.mark.skipif(not importlib.util.find_spec("onnxruntime"), reason="needs onnxruntime")

ONLY_THE_RUNTIME = """
import json, sys
allowed = {"afrilm", "numpy", "onnxruntime", "regex", "tokenizers", *sys.stdlib_module_names}
class Refuse:
    def find_spec(self, name, *_):
        if name.partition(".")[0] not in allowed:
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Refuse())
exec(sys.argv[1])
print(json.dumps(model(sys.argv[2:])))
"""


@needs_runtime
def test_the_cards_snippet_serves_the_originals_answers_with_only_the_runtime(scores, tmp_path):
    run = shutil.copytree(saved(scores, "ner"), tmp_path / "seed-0")
    afrilm.card(run / "model", "mit")
    out = afrilm.export(run / "model", tmp_path / "onnx", onnx=True)
    card, texts = ModelCard.load(out / "README.md"), [SENTENCE, "", f"😀 {SENTENCE} " * 30]
    snippet = re.search(r"```python\n(.*?)```", card.text, re.DOTALL)[1]
    served = json.loads(
        call([sys.executable, "-c", ONLY_THE_RUNTIME, snippet, *texts], cwd=out).stdout.splitlines()[-1]
    )
    for found, expected in zip(served[:2], afrilm.load(run / "model")(texts[:2]), strict=True):
        assert found == [pytest.approx(each, abs=0.05) for each in expected]
    assert [each["text"] for each in served[2]].count("mjini Mombasa") == 30

    assert (card.data.license, card.data.library_name, len(card.data.eval_results)) == ("mit", "onnx", 1)
    assert "| B-LOC |" in card.text
    assert (out / "model.onnx").stat().st_size < 0.5 * (run / "model" / "model.safetensors").stat().st_size
    assert not any(b"site-packages" in each or bytes(tmp_path) in each for each in contents(out).values())
    afrilm.card(out, "cc-by-4.0")
    assert ModelCard.load(out / "README.md").data.license == "cc-by-4.0"
    labelled = [line.split() for line in afrilm.predict(out, run / "predictions.txt").splitlines() if line]
    assert [fields[2] for fields in labelled] == (run / "predictions.txt").read_text().split()[1::2]
    with pytest.raises(afrilm.UserError, match="not an empty directory"):
        afrilm.export(run / "model", out, onnx=True)


def untrained(folder, tokenizer, architecture, task, **arguments):
    record = TaskRecord(task=task, arguments={"labels": ["a", "b", "c"], **arguments})
    TaskModel(random_model(folder / "base", tokenizer, architecture, initializer_range=0.2), record).save(
        folder / "tuned"
    )
    return folder / "tuned"


@needs_runtime
@pytest.mark.parametrize(
    ("architecture", "task", "arguments"),
    [("xlm-roberta", "classify", {}), ("bert", "multilabel", {"thresholds": [0.1, 0.5, 0.9]})],
)
def test_in_fp32_the_scores_are_the_originals(architecture, task, arguments, tokenizer, tmp_path):
    model = untrained(tmp_path, tokenizer, architecture, task, **arguments)
    out, texts = afrilm.export(model, tmp_path / "onnx", onnx=True, precision="fp32"), ["Kano", SENTENCE * 20]
    original = TaskModel.load(model)
    for text, found in zip(texts, afrilm.load(out)(texts), strict=True):
        logits = original.eval()(original.features([onnx_model.Example((text,))])).mean(0)
        expected = logits.softmax(0) if task == "classify" else logits.sigmoid()
        assert found["scores"] == pytest.approx(dict(zip("abc", expected.tolist(), strict=True)), abs=2e-4)


@needs_runtime
def test_a_wrong_export_is_refused_and_leaves_nothing(scores, tokenizer, tmp_path, monkeypatch):
    with pytest.raises(afrilm.UserError, match="parse has no ONNX form"):
        afrilm.export(saved(scores, "parse") / "model", tmp_path / "onnx", onnx=True)
    monkeypatch.setattr(onnx_export._Logits, "forward", lambda self, input_ids: self.hf_model(input_ids.flip(1)).logits)
    with pytest.raises(afrilm.UserError, match="other logits"):
        afrilm.export(untrained(tmp_path, tokenizer, "bert", "pos"), tmp_path / "onnx", onnx=True)
    assert not list(tmp_path.glob("*onnx*"))


def test_a_python_without_the_runtime_is_told_which_to_use(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.setattr(onnx_model.sys, "version_info", (3, 15, 0))
    with pytest.raises(afrilm.UserError, match=r"use Python 3\.14, and run `pip install onnxruntime`"):
        afrilm.load(STORED / "4" / "onnx")


@needs_runtime
def test_a_stored_export_gives_its_stored_answers():
    stored = json.loads((STORED / "4" / "onnx-answers.json").read_bytes())
    assert afrilm.load(STORED / "4" / "onnx")(stored["text"]) == [
        pytest.approx(each, abs=0.02) for each in stored["words"]
    ]


def test_telemetry_is_disabled_before_the_runtime_is_imported(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    monkeypatch.setattr(onnx_model, "import_module", lambda name: os.environ.get("ORT_DISABLE_TELEMETRY"))
    assert onnx_model.import_extra("onnxruntime") == "1"


def test_agreement_counts_entities_and_not_outside_tags():
    def make_example(*tags):
        return onnx_model.Example(("a",) * 50, (*tags, *["O"] * (50 - len(tags))), probabilities=(1,) * 50)

    original, exported = make_example("B-A", "B-A", "I-A"), make_example("B-A", "B-A")
    assert onnx_export.measure_agreement(tasks.named("ner"), [original], [exported]) == (0.5, 0)
    assert onnx_export.measure_agreement(tasks.named("pos"), [original], [exported]) == (0.98, 0)


@needs_runtime
def test_a_second_export_to_the_same_directory_is_refused(tmp_path):
    with lock_output(tmp_path / "onnx"), pytest.raises(afrilm.UserError, match="being written by another job"):
        afrilm.export(tmp_path / "model", tmp_path / "onnx", onnx=True)
    assert not list(tmp_path.iterdir())


@needs_runtime
def test_a_failed_write_names_the_output_and_leaves_nothing(tokenizer, tmp_path, monkeypatch):
    model, limits = untrained(tmp_path, tokenizer, "bert", "pos"), resource.getrlimit(resource.RLIMIT_FSIZE)
    write_folder = onnx_export._write_folder

    def write_with_size_limit(*arguments):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1024, limits[1]))
        try:
            write_folder(*arguments)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    monkeypatch.setattr(onnx_export, "_write_folder", write_with_size_limit)
    with pytest.raises(OSError, match=r"File too large.*onnx"):
        afrilm.export(model, tmp_path / "onnx", onnx=True)
    assert not list(tmp_path.glob("*onnx*"))
