"""From a pretrained model to more text or another language."""

import json
import shutil
import unicodedata
from collections import Counter

import numpy as np
import pytest
import torch
from evaluating import results
from helpers import afrilm, pretrain_words, write
from stored_samples import STORED
from test_transfer import ARCHITECTURES, by_token, moved, opened  # noqa: F401

from afrilm.app.report.verdict import against_source
from afrilm.core.errors import UserError
from afrilm.core.exclusion import ExcludedSplit, excluded_by_both
from afrilm.core.layout.folders import RunFolder
from afrilm.core.settings import Settings
from afrilm.core.shards import PreparedData
from afrilm.data_prep.tokenizer.extend import extend
from afrilm.eval.results import read
from afrilm.train.inherit import source_defaults
from afrilm.train.output_bias import bias_changes
from afrilm.train.resolve import resolve
from afrilm.train.run_record import defaults_of


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_kept_vocabulary_keeps_its_ids_and_rows_and_spells_the_text_in_fewer(architecture, moved, corpus, tmp_path):  # noqa: F811
    afrilm("transfer", moved(architecture) / "source", "--corpus", corpus, "--out", tmp_path, "--vocabulary", "keep")
    (old, old_tokenizer), (new, tokenizer) = opened(moved(architecture) / "source"), opened(tmp_path)
    assert old_tokenizer.get_vocab().items() < tokenizer.get_vocab().items()
    assert torch.equal(by_token(new)[: len(old_tokenizer)], by_token(old))
    for language in "amh", "yor", "swa":
        line = (corpus / f"{language}.txt").read_text().splitlines()[0]
        ids = tokenizer(line).input_ids
        assert tokenizer.unk_token_id not in ids
        assert (ids[0], ids[-1]) == (tokenizer.cls_token_id, tokenizer.sep_token_id)
        assert tokenizer(unicodedata.normalize("NFD", line)).input_ids == ids
        assert tokenizer.decode(ids[1:-1]).replace(" ", "") == line.replace(" ", "")
    assert len(ids) < len(old_tokenizer(line).input_ids)


def test_trimming_keeps_what_the_text_uses_and_names_and_signs():
    import transformers

    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "ka", "##sa", "Kano", "1999", "€", "vesi", "Москва", "水"]
    source, words = (
        transformers.BertTokenizer(vocab={p: n for n, p in enumerate(pieces)}, do_lower_case=False),
        Counter(kasa=50),
    )
    vocabulary = extend(source, words, words, "kas", 10, True, 64).get_vocab()
    assert set(pieces) - set(vocabulary) == {"vesi", "Москва", "水"}
    assert "kasa" in vocabulary


def test_our_model_keeps_its_recipe_unless_a_flag_says_otherwise(trained):
    def recipe(**flags):
        return resolve("laptop", {"from_model": trained / "model", **flags}, 1).recipe.model_dump()

    own = json.loads((trained / "run.json").read_text())["recipe"]
    changed = {name for name, value in recipe().items() if value != own[name]}
    # Its vocabulary is too small to sample from, so its record has the full softmax.
    assert changed == {
        "from_model",
        "first_embeddings",
        "freeze_unused",
        "fit_bias",
        "sampled_softmax",
        "steps",
        "time",
    }
    assert (recipe(optimizer="adamw")["learning_rate"], recipe(mask_rate=0.2)["first_mask_rate"]) == (1e-4, 0.2)
    old = resolve("laptop", {"from_model": STORED / "1" / "out" / "run" / "model"}, 1).recipe
    assert (old.optimizer, old.first_mask_rate, old.dropout_after) == ("adamw", 0.15, 0)


def test_a_run_of_format_4_keeps_its_defaults(tmp_path):
    run, source = shutil.copytree(STORED / "4" / "run", tmp_path / "run"), STORED / "3" / "model"
    stored = json.loads((run / "run.json").read_text())
    stored["recipe"] |= {"from_model": str(source), "optimizer": "adamw", "learning_rate": 1e-4, "decay": 0.94}
    stored["recipe"] |= {"first_embeddings": "random"}
    write(run / "run.json", json.dumps(stored))
    recipe = resolve("laptop", {"from_model": source, "steps": 4}, 1, defaults_of(RunFolder(run))).recipe
    assert recipe.model_dump() == stored["recipe"] | {"freeze_unused": False, "fit_bias": False}


def test_a_run_of_format_5_from_a_public_model_keeps_its_defaults(tmp_path):
    run = shutil.copytree(STORED / "5" / "run", tmp_path / "run")
    source = shutil.copytree(STORED / "3" / "model", tmp_path / "public", ignore=shutil.ignore_patterns("afrilm.json"))
    flags, stored = {"from_model": source, "steps": 4}, json.loads((run / "run.json").read_text())
    then = resolve("laptop", flags | {"learning_rate": 1e-4, "embedding_boost": 5, "fit_bias": False}, 1).recipe
    write(run / "run.json", json.dumps(stored | {"recipe": then.model_dump(exclude={"fit_bias"})}))
    assert resolve("laptop", flags, 1, defaults_of(RunFolder(run))).recipe == then != resolve("laptop", flags, 1).recipe


@pytest.mark.parametrize(("spread", "boost"), [(0.02, 1), (0.045, 2), (0.21, 10)])
def test_small_embeddings_get_a_lower_rate(spread, boost, moved, tmp_path):  # noqa: F811
    model, _ = opened(moved("bert") / "source")
    torch.nn.init.normal_(model.get_input_embeddings().weight, std=spread)
    model.save_pretrained(tmp_path)
    assert source_defaults(str(tmp_path), "trim", Settings())["embedding_boost"] == boost
    assert "embedding_boost" not in source_defaults(str(tmp_path), None, Settings())


def test_the_fitted_bias_gives_the_frequencies():
    torch.manual_seed(0)
    logits, frequencies = torch.randn(200, 30) + 3 * torch.randn(30), torch.randn(30).softmax(0)
    predicted = (logits + bias_changes(logits, frequencies)).softmax(1).mean(0)
    torch.testing.assert_close(predicted, frequencies, atol=0, rtol=0.01)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_run_starts_from_a_bias_that_fits_its_text(architecture, moved, corpus, tmp_path):  # noqa: F811
    source, first_losses = moved(architecture) / "context", {}
    afrilm("prepare", corpus / "amh.txt", "--out", tmp_path / "data", "--tokenizer", source, "--held_out", 0.1)
    for name, flags in {"fitted": [], "kept": ["--fit_bias", "false"]}.items():
        options = ["--from_model", source, "--steps", 1, "--batch_size", 2, *flags]
        afrilm("pretrain", "--data", tmp_path / "data", "--out", tmp_path / name, *options)
        first_losses[name] = json.loads((tmp_path / name / "metrics.jsonl").read_text().splitlines()[0])["eval_loss"]
    assert first_losses["fitted"] < first_losses["kept"] - 1


@pytest.mark.parametrize("stage", ["zero1", "zero2", "zero3"])
def test_pieces_that_the_text_lacks_keep_their_embeddings(stage, trained, corpus, tmp_path):
    afrilm(
        "prepare", corpus / "hau.txt", "--out", tmp_path / "data", "--tokenizer", trained / "model", "--max_length", 64
    )
    options = {"from_model": trained / "model", "steps": 5, "weight_decay": 1, "deepspeed_config": stage}
    afrilm(*pretrain_words(tmp_path / "data", tmp_path / "run", **options))
    (old, tokenizer), (new, _) = opened(trained / "model"), opened(tmp_path / "run" / "model")
    changed = (old.get_input_embeddings().weight != new.get_input_embeddings().weight).any(1).numpy()
    used = {*PreparedData.open(tmp_path / "data").shards("train")["hau"].values.tolist(), *tokenizer.all_special_ids}
    assert set(np.flatnonzero(changed).tolist()) == used


def test_run_adds_a_language_scores_the_source_and_clears_no_earlier_stage(corpus, benchmarks, tmp_path):
    first, second, small = tmp_path / "first", tmp_path / "second", ["--steps", 4, "--seeds", 1, "--epochs", 1]
    afrilm("run", corpus / "swa.txt", "--out", first, "--vocab_size", 400, *small)
    source = first / "run" / "model"
    afrilm(
        "run", corpus / "amh.txt", "--out", second, "--from_model", source, "--benchmarks", benchmarks / "names", *small
    )
    assert opened(source)[1].get_vocab().items() < opened(second / "run" / "model")[1].get_vocab().items()
    record = json.loads((second / "run" / "model" / "afrilm.json").read_text())
    assert (record["recipe"]["optimizer"], record["earlier_languages"], record["excluded"]) == ("muon", ["swa"], [])
    [new] = (each for each in results(second / "scores") if each["model"] == "second")
    assert (new["excluded"], new["test_items_in_pretraining"], len(results(second / "scores"))) == (False, None, 2)

    # Whichever of the two is really ahead, the report says so only if it is the source.
    for path in second.glob("scores/runs/*/*/*/*/result.json"):
        result = json.loads(path.read_text())
        result["test"]["f1"] = 10 if result["model"] == "second" else 20
        write(path, json.dumps(result))
    afrilm("report", second)
    assert (
        "worse than first, which it started from, on names ner: f1 10.0 against 20.0"
        in (second / "report.html").read_text()
    )
    theirs, ours = sorted(read(second / "scores"), key=lambda each: each.model == "second")
    assert not list(against_source([theirs, ours], theirs.model_id, ours.model_id))


def test_only_the_columns_that_both_stages_excluded_stay_on_record():
    def split(fingerprint, *others):
        return ExcludedSplit(dataset="news", split="test", items=1, fingerprint=fingerprint, other_columns=others)

    assert excluded_by_both([split("a", "b")], [split("a", "b", "c"), split("d")]) == [split("a", "b")]


def test_a_size_for_the_wrong_kind_of_vocabulary_is_refused(trained, corpus, tmp_path):
    words = ["transfer", trained / "model", "--corpus", corpus, "--out", tmp_path]
    with pytest.raises(UserError, match="takes --new_pieces"):
        afrilm(*words, "--vocabulary", "keep", "--vocab_size", 1000)
    with pytest.raises(UserError, match="needs --vocabulary keep"):
        afrilm(*words, "--new_pieces", 10)
