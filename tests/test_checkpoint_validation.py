"""The tokenizer and weights of an outside checkpoint must be real files that fit each other."""

import json
import re
import shlex
import sys

import pytest
import torch
import transformers
from helpers import call, write
from safetensors.torch import load_file
from stored_samples import STORED

import afrilm as api
from afrilm.core import models
from afrilm.core.errors import UserError

SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
PLAIN_TOKENS = [prefix + letter for prefix in ("", "##") for letter in "abcdefghijklmnopqrstuvwxyz"]
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 1234\n"
CORPUS, NAMES = STORED / "1" / "corpus", STORED / "1" / "names"


def write_bert(directory, tokens=(), extra_rows=0, **tokenizer_config):
    vocabulary = [*SPECIAL_TOKENS, *PLAIN_TOKENS, *tokens]
    shape = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    config = transformers.BertConfig(vocab_size=len(vocabulary) + extra_rows, **shape)
    transformers.BertForMaskedLM(config).save_pretrained(directory)
    write(directory / "vocab.txt", "\n".join(vocabulary) + "\n")
    if tokenizer_config:
        write(directory / "tokenizer_config.json", json.dumps(tokenizer_config))
    return directory


def replace_with_bin(directory, **save_options):
    tensors = load_file(directory / "model.safetensors")
    torch.save(tensors, directory / "pytorch_model.bin", **save_options)
    (directory / "model.safetensors").unlink()
    return directory / "pytorch_model.bin"


def assert_every_command_refuses(model, message, out):
    for command in (
        lambda: api.evaluate(model, NAMES, out),
        lambda: api.transfer(model, CORPUS, out),
        lambda: api.run(CORPUS, out, NAMES, compare_with=model),
        lambda: api.run(CORPUS, out, from_model=model),
    ):
        with pytest.raises(UserError, match=message):
            command()
        assert not out.exists()


@pytest.mark.parametrize(
    ("tokens", "tokenizer_config", "expected", "message"),
    [
        (["Ọ̀ṣun", "Kano"], {}, ["Ọ̀ṣun", "Kano"], "has capitals, so the tokenizer keeps them"),
        (["Ọ̀ṣun", "Kano"], {"model_max_length": 64}, ["Ọ̀ṣun", "Kano"], "has capitals, so the tokenizer keeps them"),
        (["ọ̀ṣun", "kano"], {}, ["ọ̀ṣun", "kano"], "tone marks, so the tokenizer keeps them"),
        (["osun", "kano", "Kano"], {"do_lower_case": True}, ["osun", "kano"], "has capitals, but they will be lost"),
        (["osun", "kano"], {}, ["osun", "kano"], None),
    ],
)
def test_a_default_never_normalises_away_part_of_the_vocabulary(
    tokens, tokenizer_config, expected, message, tmp_path, capsys
):
    tokenizer = models.load_tokenizer(write_bert(tmp_path / "model", tokens, **tokenizer_config))
    assert tokenizer.tokenize("Ọ̀ṣun Kano") == expected
    printed = capsys.readouterr().err
    assert message in printed if message else "vocabulary" not in printed
    models.save_tokenizer(tokenizer, tmp_path / "saved")
    assert transformers.AutoTokenizer.from_pretrained(tmp_path / "saved").tokenize("Ọ̀ṣun Kano") == expected


def test_tokens_without_embedding_rows_are_refused_and_spare_rows_are_not(tmp_path, capsys):
    model = write_bert(tmp_path / "short", ["kano", "eko"], extra_rows=-2)
    assert_every_command_refuses(model, "the tokenizer has 59 tokens, but the model has 57 embedding", tmp_path / "out")
    assert len(models.load_tokenizer(write_bert(tmp_path / "padded", extra_rows=7))) == 57
    assert "embedding rows" not in capsys.readouterr().err
    models.load_tokenizer(write_bert(tmp_path / "mismatched", extra_rows=943))
    assert "only 57 tokens for the model's 1,000 embedding rows" in capsys.readouterr().err


@pytest.mark.parametrize(
    "name", ["model.safetensors", "pytorch_model.bin", "vocab.txt", "tokenizer.json", "config.json"]
)
def test_a_git_lfs_pointer_is_named(name, tmp_path):
    model = write_bert(tmp_path / "model")
    if name == "pytorch_model.bin":
        replace_with_bin(model)
    write(model / name, POINTER)
    assert_every_command_refuses(model, f"{name}: a Git LFS pointer", tmp_path / "out")


def test_a_pointer_in_an_unused_format_is_ignored(tmp_path):
    write(write_bert(tmp_path) / "pytorch_model.bin", POINTER)
    models.validate_checkpoint(str(tmp_path))
    assert models.load_masked_lm(str(tmp_path)).config.vocab_size == 57


def test_damaged_weights_are_named(tmp_path):
    path = replace_with_bin(write_bert(tmp_path / "model"))
    for content in path.read_bytes()[:2000], b"", b"<!DOCTYPE html>":
        write(path, content)
        with pytest.raises(UserError, match=r"pytorch_model\.bin: truncated, or not a torch checkpoint"):
            models.load_masked_lm(str(path.parent))
    (path.parent / "model.safetensors").symlink_to("../blobs/missing")
    with pytest.raises(UserError, match="a symbolic link whose target is missing"):
        models.load_masked_lm(str(path.parent))


def test_a_pickle_with_other_objects_is_not_loaded(tmp_path):
    torch.save({"weight": shlex.shlex}, replace_with_bin(write_bert(tmp_path)))
    with pytest.raises(UserError, match="a pickle that torch cannot load safely"):
        models.load_masked_lm(str(tmp_path))


def test_the_advised_command_converts_legacy_weights(tmp_path):
    model = write_bert(tmp_path / "old model")
    expected = models.load_masked_lm(str(model)).get_input_embeddings().weight.clone()
    replace_with_bin(model, _use_new_zipfile_serialization=False)
    with pytest.raises(UserError, match=r"torch before 1\.6") as raised:
        api.evaluate(model, NAMES, tmp_path / "out")
    call([sys.executable, *shlex.split(re.search(r"python (-c .*)", str(raised.value))[1])])
    assert torch.equal(models.load_masked_lm(str(model)).get_input_embeddings().weight, expected)
