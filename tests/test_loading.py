"""A model is loaded whole or not at all, and those that 0.2 stored are repaired with no value changed."""

import errno
import json
import shutil
import stat

import pytest
import torch
import transformers
from helpers import contents, write
from safetensors.torch import load_file, save_file
from stored_samples import STORED

from afrilm.core import models
from afrilm.core.errors import UserError
from afrilm.core.migrations import weights
from afrilm.core.migrations.repair import repair
from afrilm.core.portability import portable_config, portable_tokenizer_config

OLD = STORED / "xlmr"
EMBEDDINGS, QUERY = "roberta.embeddings.word_embeddings.weight", "roberta.encoder.layer.0.attention.self.query.weight"
CLASSES = ["AutoModel", "AutoModelForMaskedLM", "AutoModelForTokenClassification", "AutoModelForSequenceClassification"]


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(OLD / "out" / "run", tmp_path / "run") / "model"


def encoder_in_checkpoint():
    trained = load_file(OLD / "out" / "run" / "checkpoints" / "step-00000004" / "weights.safetensors")
    trained[EMBEDDINGS] = trained.pop("lm_head.decoder.weight")
    return {name.removeprefix("roberta."): tensor for name, tensor in trained.items() if name.startswith("roberta.")}


def assert_whole(model):
    loaded = {name: tensor for name, tensor in model.base_model.state_dict().items() if not name.startswith("pooler.")}
    torch.testing.assert_close(loaded, encoder_in_checkpoint(), rtol=0, atol=0)


def edit_weights(folder, edit):
    tensors = load_file(folder / "model.safetensors")
    edit(tensors)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})


@pytest.mark.parametrize("kind", CLASSES)
def test_a_stored_xlm_r_opens_whole(kind, old):
    before = contents(old)
    assert EMBEDDINGS not in load_file(old / "model.safetensors")
    assert_whole(models.load_model(kind, old, new_head=kind != "AutoModelForMaskedLM"))
    assert contents(old) == before


@pytest.mark.parametrize("kind", CLASSES)
@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda tensors: tensors.pop(QUERY), "query.weight is missing"),
        (lambda tensors: tensors.pop("lm_head.decoder.weight"), r"(word_embeddings|decoder)\.weight is missing"),
        (lambda tensors: tensors.update({QUERY: torch.ones(8, 4)}), r"query.weight has shape \[8, 4\].*\[8, 8\]"),
    ],
    ids=["missing", "embeddings", "mis-shaped"],
)
def test_a_weight_of_the_encoder_that_does_not_load_is_named(edit, message, kind, old):
    edit_weights(old, edit)
    with pytest.raises(UserError, match=message):
        models.load_model(kind, old, new_head=True)


def test_a_head_starts_at_random_only_when_asked(old, capsys):
    with pytest.raises(UserError, match=r"classifier\.bias is missing"):
        models.load_model("AutoModelForTokenClassification", old, new_head=False)
    edit_weights(old, lambda tensors: tensors.pop("lm_head.dense.weight"))
    assert_whole(models.load_masked_lm(str(old)))
    assert "lm_head.dense.weight start at random" in capsys.readouterr().err


def test_layers_that_the_configuration_leaves_out_are_named(old, capsys):
    edit_weights(old, lambda tensors: tensors.update({QUERY.replace(".0.", ".1."): torch.ones(8, 8)}))
    models.load_model("AutoModel", old, new_head=True)
    assert "layer.1.attention.self.query.weight, which will not be used" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["model.safetensors", "config.json"])
def test_a_truncated_file_gets_a_message_and_is_left_alone(name, old):
    write(old / name, (old / name).read_bytes()[:300])
    before = contents(old)
    for attempt in (lambda: models.load_model("AutoModel", old, new_head=True), lambda: repair(old)):
        with pytest.raises(UserError, match=str(old)):
            attempt()
    assert contents(old) == before


def test_after_repair_stock_transformers_finds_every_tensor(old):
    (old / "model.safetensors").chmod(0o600)
    (old / "config.json").chmod(0o664)
    identity = models.identity(str(old))
    assert "model-index" in (old / "README.md").read_text()
    assert repair(old.parent)
    for kind in CLASSES:
        assert_whole(getattr(transformers, kind).from_pretrained(old))
    assert stat.S_IMODE((old / "model.safetensors").stat().st_mode) == 0o664
    assert json.loads((old / "tokenizer_config.json").read_bytes())["tokenizer_class"] == "PreTrainedTokenizerFast"
    assert "model-index" not in (old / "README.md").read_text()  # Those scores came from random embeddings.
    assert (models.identity(str(old)), weights.was_misloaded(old)) == (identity, True)

    repaired = contents(old)
    assert repair(old) == []
    assert contents(old) == repaired
    edit_weights(old, lambda tensors: tensors[QUERY].add_(1))
    assert models.identity(str(old)) != identity


def test_repair_keeps_the_scores_of_a_model_that_was_whole(tmp_path):
    model = shutil.copytree(STORED / "1" / "out" / "run" / "model", tmp_path / "model")
    before = contents(model)
    repair(model)
    changed = {str(name) for name, content in before.items() if contents(model)[name] != content}
    assert changed == {"config.json", "tokenizer_config.json"}
    assert not weights.was_misloaded(model)


def test_a_model_fine_tuned_from_random_embeddings_is_not_passed_off_as_repaired(tmp_path, capsys):
    [stored] = OLD.glob("out/scores/runs/*/*/pos/seed-0/model")
    model = shutil.copytree(stored, tmp_path / "model")
    with pytest.raises(UserError, match="fine-tune its pretrained model again"):
        repair(model)
    models.load_model("AutoModelForTokenClassification", model, new_head=False)
    assert "from random word embeddings" in capsys.readouterr().err
    with pytest.raises(UserError, match="not a model that afrilm saved"):
        repair(tmp_path)


@pytest.mark.parametrize(("layers", "every"), [(1, 3), (2, 3), (4, 3), (4, 2), (3, 1), (4, 5)])
def test_transformers_4_is_told_the_same_rotary_settings(layers, every):
    """It knows only these three names, and makes each layer global whose number is a multiple of the first."""
    kinds = ["sliding_attention" if number % every else "full_attention" for number in range(layers)]
    rope = {"full_attention": {"rope_theta": 5000.0}, "sliding_attention": {"rope_theta": 70.0}}
    config = transformers.ModernBertConfig(num_hidden_layers=layers, layer_types=kinds, rope_parameters=rope)
    saved = portable_config(config.to_dict())
    assert (saved["global_rope_theta"], saved["local_rope_theta"]) == (5000, 70)
    is_global = [number % saved["global_attn_every_n_layers"] == 0 for number in range(layers)]
    assert is_global == [kind == "full_attention" for kind in kinds]
    again = transformers.ModernBertConfig.from_dict(saved)
    assert (again.layer_types, again.rope_parameters) == (kinds, config.rope_parameters)


def test_further_special_tokens_go_by_the_name_that_both_versions_read(old, tmp_path):
    tokenizer = models.load_tokenizer(old)
    tokenizer.add_special_tokens({"extra_special_tokens": ["<yor>"]})
    models.save_tokenizer(tokenizer, tmp_path / "tokenizer")
    saved = json.loads((tmp_path / "tokenizer" / "tokenizer_config.json").read_bytes())
    assert (saved["additional_special_tokens"], saved) == (["<yor>"], portable_tokenizer_config(saved))
    assert "<yor>" in transformers.AutoTokenizer.from_pretrained(tmp_path / "tokenizer").all_special_tokens


def test_a_full_disk_under_the_tokenizer_is_an_os_error(old, tmp_path):
    (tmp_path / "tokenizer.json").symlink_to("/dev/full")
    with pytest.raises(OSError) as raised:
        models.save_tokenizer(models.load_tokenizer(old), tmp_path)
    assert raised.value.errno == errno.ENOSPC


def test_no_kernels_are_fetched_from_the_hub(old):
    assert not models.load_model("AutoModel", old, new_head=True).train().use_kernels
