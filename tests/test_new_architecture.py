"""Adding an architecture takes one new file, and one line in the registry."""

import json

import pytest
from helpers import afrilm, losses, pretrain_words
from stock_training import stock_training

from afrilm.core import architectures
from afrilm.eval import model


def test_a_new_architecture_is_pretrained_and_scored(data, tokenizer, benchmarks, tmp_path, monkeypatch):
    monkeypatch.setitem(architectures.ARCHITECTURES, "electra", architectures.Registration("toy_architecture:Electra"))
    options = {"architecture": "electra", "steps": 6, "dropout": 0, "optimizer": "adamw"}
    afrilm(*pretrain_words(data, tmp_path / "run", **options))
    assert losses(tmp_path / "run") == pytest.approx(stock_training(data, tokenizer, **options)[0], abs=2e-5)

    monkeypatch.delattr(model, "run_padded")  # So it must take the packed path.
    words = tmp_path / "run" / "model", benchmarks / "names", "--out", tmp_path / "scores", "--seeds", 1
    afrilm("evaluate", *words, "--epochs", 3)
    assert all(result["test"]["f1"] > 30 for result in json.loads((tmp_path / "scores" / "results.json").read_text()))
