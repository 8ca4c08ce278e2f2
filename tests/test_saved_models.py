"""Each kind of model that afrilm saves is whole, for anyone who opens it with stock transformers."""

import hashlib
import json
import os
import re
import stat
import sys

import pytest
import yaml
from helpers import ROOT, afrilm, call, pretrain_words
from safetensors.numpy import load_file
from stored_samples import STORED

ARCHITECTURES = {"xlm-roberta": "roberta.", "bert": "bert.", "modernbert": "model."}  # With each encoder's prefix.
TRAINED = {"scratch/model": "scratch", "exported": "scratch", "continued/model": "continued"}  # With each one's run.
MASKED = [*TRAINED, "transferred"]
CORPUS, NAMES = STORED / "1" / "corpus", STORED / "1" / "names"

each_architecture = pytest.mark.parametrize("architecture", ARCHITECTURES)


def make_models(architecture, data, folder):
    size = {"architecture": architecture, "layers": 2, "hidden_size": 8, "heads": 2, "feed_forward": 8}
    afrilm(*pretrain_words(data, folder / "scratch", steps=2, **size))
    afrilm("export", folder / "scratch", "--out", folder / "exported")
    moved = folder / "transferred"
    options = "--vocab_size", 310, "--init", "mean", "--exclude", NAMES
    afrilm("transfer", folder / "exported", "--corpus", CORPUS, "--out", moved, *options)
    afrilm("prepare", CORPUS, "--out", folder / "data", "--tokenizer", moved, "--max_length", 64)
    start = {"config": None, "from_model": moved, "batch_size": 4, "batches_per_step": 1}
    afrilm(*pretrain_words(folder / "data", folder / "continued", steps=2, **start))
    afrilm("evaluate", folder / "continued" / "model", NAMES, "--out", folder / "scores", "--seeds", 1, "--epochs", 1)
    [finetuned] = folder.glob("scores/runs/*/*/*/seed-0/model")
    finetuned.rename(folder / "finetuned")


@pytest.fixture(scope="session")
def saved(once, data):
    def build(folder):
        umask = os.umask(0o027)
        try:
            for architecture in ARCHITECTURES:
                make_models(architecture, data, folder / architecture)
        finally:
            os.umask(umask)
        names = [f"{architecture}/{kind}" for architecture in ARCHITECTURES for kind in (*MASKED, "finetuned")]
        printed = call([sys.executable, ROOT / "tests" / "without_afrilm.py", *names], cwd=folder).stdout
        (folder / "found.json").write_text(printed.splitlines()[-1])

    return once("saved", build)


@pytest.fixture
def found(saved, architecture):
    everything = json.loads((saved / "found.json").read_text())
    return {kind: everything[f"{architecture}/{kind}"] for kind in (*MASKED, "finetuned")}


def hashes(path):
    return {name: hashlib.sha256(array.tobytes()).hexdigest() for name, array in load_file(path).items()}


def assert_in_every_class(tensors, classes, own_class, prefix):
    """The head is its own class's alone, and the encoder is every class's."""
    assert tensors.items() <= classes[own_class].items()
    encoder = {name: value for name, value in tensors.items() if name.startswith(prefix)}
    assert any(name.endswith(("word_embeddings.weight", "tok_embeddings.weight")) for name in encoder)
    for kind, loaded in classes.items():
        assert [name for name in encoder if loaded[name] != encoder[name]] == [], kind


@each_architecture
@pytest.mark.parametrize("kind", TRAINED)
def test_every_class_finds_each_tensor_of_the_last_checkpoint(kind, architecture, saved, found):
    trained = hashes(saved / architecture / TRAINED[kind] / "checkpoints" / "step-00000002" / "weights.safetensors")
    if "lm_head.decoder.weight" in trained:  # A checkpoint has a tied tensor once, and XLM-R lists this name first.
        trained["roberta.embeddings.word_embeddings.weight"] = trained["lm_head.decoder.weight"]
    assert_in_every_class(trained, found[kind]["classes"], "AutoModelForMaskedLM", ARCHITECTURES[architecture])


@each_architecture
@pytest.mark.parametrize(("kind", "head"), [("transferred", "MaskedLM"), ("finetuned", "TokenClassification")])
def test_every_class_finds_each_tensor_of_the_file(kind, head, architecture, saved, found):
    stored = hashes(saved / architecture / kind / "model.safetensors")
    assert_in_every_class(stored, found[kind]["classes"], f"AutoModelFor{head}", ARCHITECTURES[architecture])


@each_architecture
def test_the_file_holds_what_save_pretrained_writes(architecture, saved, found):
    for kind, described in found.items():
        assert hashes(saved / architecture / kind / "model.safetensors") == described["saved_by_stock"], kind


@each_architecture
def test_the_snippet_on_each_card_runs(architecture, found):
    for kind in MASKED:
        assert found[kind]["snippet"].count("'token_str'") == 5, kind
    assert re.fullmatch(r"\[({'entity_group': .*})?\]\n", found["finetuned"]["snippet"])


@each_architecture
def test_the_card_has_the_values_that_the_run_used_and_no_local_path(architecture, saved):
    card = (saved / architecture / "continued" / "model" / "README.md").read_text()
    settings = yaml.safe_load(re.search(r"```yaml\n(.*?)```", card, re.DOTALL)[1])
    expected = {"architecture": architecture, "hidden_size": 8, "learning_rate": 3e-3, "steps": 2, "precision": "fp32"}
    assert expected.items() <= settings.items()
    assert isinstance(settings["dropout"], float)
    for kind in *MASKED, "finetuned":
        for path in (saved / architecture / kind).glob("[!.]*"):
            assert not any(os.fsencode(folder) in path.read_bytes() for folder in (saved, ROOT)), path


@each_architecture
def test_files_get_the_users_umask(architecture, saved):
    files = [path for path in (saved / architecture).rglob("*") if path.suffix in (".safetensors", ".json", ".md")]
    assert len(files) > 30
    assert [path for path in files if stat.S_IMODE(path.stat().st_mode) != 0o640] == []


@each_architecture
def test_the_configurations_use_names_that_transformers_4_reads(architecture, saved):
    for folder in *MASKED, "finetuned", "data/tokenizer":
        path = saved / architecture / folder / "tokenizer_config.json"
        config = json.loads(path.read_bytes())
        assert config["tokenizer_class"] == "PreTrainedTokenizerFast", path
        assert not isinstance(config.get("extra_special_tokens"), list)
        assert config["model_input_names"] == ["input_ids", "attention_mask"]  # ModernBERT refuses token types.
