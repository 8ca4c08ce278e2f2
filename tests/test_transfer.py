"""A pretrained model gets a new vocabulary, and keeps all else."""

import json
import unicodedata

import numpy as np
import pytest
import torch
import transformers
from helpers import afrilm, contents, pretrain_words, rows, write
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from safetensors.torch import load_file
from scipy import sparse
from tokenizers import BertWordPieceTokenizer, ByteLevelBPETokenizer

from afrilm.core.errors import UserError
from afrilm.core.ragged import Ragged
from afrilm.data_prep.transfer.embedding_init import by_spelling, sparsemax, with_contexts
from afrilm.train.config import TrainConfig
from afrilm.train.objective import count_parameters, new_config
from afrilm.train.resolve import resolve

ARCHITECTURES = ["bert", "xlm-roberta", "modernbert"]
SPECIALS = {f"{name}_token": f"[{name.upper()}]" for name in ("pad", "unk", "cls", "sep", "mask")}


def source_tokenizer(architecture, corpus):
    """Of the kind that the architecture's published models have. It has seen Hausa and Swahili, and no Ge'ez."""
    lines = [line for name in ("hau", "swa") for line in (corpus / f"{name}.txt").read_text().splitlines()]
    if architecture == "xlm-roberta":
        letters = sorted({*"".join(lines)} - {" "})
        pieces = ["<s>", "<pad>", "</s>", "<unk>", "▁", *letters, "▁ya", "▁ku", "ma", "li", "<mask>"]
        return transformers.XLMRobertaTokenizer(vocab=[(piece, -1.0) for piece in pieces])
    backend = BertWordPieceTokenizer(lowercase=False) if architecture == "bert" else ByteLevelBPETokenizer()
    size = 120 if architecture == "bert" else 320
    backend.train_from_iterator(lines, size, show_progress=False, special_tokens=["[unused]", *SPECIALS.values()])
    if architecture == "bert":
        return transformers.BertTokenizer(vocab=backend.get_vocab(), do_lower_case=False)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend._tokenizer, **SPECIALS)


@pytest.fixture
def moved(once, corpus):
    def build(architecture, folder):
        tokenizer = source_tokenizer(architecture, corpus)
        recipe = TrainConfig(architecture=architecture, layers=1, hidden_size=16, heads=2, feed_forward=16)
        torch.manual_seed(0)
        model = transformers.AutoModelForMaskedLM.from_config(new_config(recipe, tokenizer, 512))
        torch.nn.init.normal_(model.get_output_embeddings().bias)
        model.save_pretrained(folder / "source")
        tokenizer.save_pretrained(folder / "source")
        for init in "context", "mean", "random":
            options = [] if init == "context" else ["--init", init]
            afrilm(
                "transfer",
                folder / "source",
                "--corpus",
                corpus,
                "--out",
                folder / init,
                "--vocab_size",
                6000,
                *options,
            )

    return lambda architecture: once(f"moved-{architecture}", lambda folder: build(architecture, folder))


def opened(folder):
    return transformers.AutoModelForMaskedLM.from_pretrained(folder), transformers.AutoTokenizer.from_pretrained(folder)


def by_token(model):
    """Each token's embedding, and then its output bias."""
    return torch.column_stack([model.get_input_embeddings().weight, model.get_output_embeddings().bias]).detach()


@pytest.mark.parametrize("init", ["context", "mean", "random"])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_body_and_the_shared_rows_are_kept_exactly(architecture, init, moved):
    (old, old_tokenizer), (new, tokenizer) = (opened(moved(architecture) / name) for name in ("source", init))
    body = {name: value for name, value in old.state_dict().items() if len(value) != len(old_tokenizer)}
    assert len(body) > 8
    torch.testing.assert_close({name: new.state_dict()[name] for name in body}, body, atol=0, rtol=0)
    shared = sorted(old_tokenizer.get_vocab().keys() & tokenizer.get_vocab().keys())
    assert set(old_tokenizer.all_special_tokens) < set(shared)
    assert torch.equal(
        by_token(new)[tokenizer.convert_tokens_to_ids(shared)],
        by_token(old)[old_tokenizer.convert_tokens_to_ids(shared)],
    )
    assert new.config.pad_token_id == tokenizer.pad_token_id
    assert type(tokenizer.backend_tokenizer.model) is type(old_tokenizer.backend_tokenizer.model)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_script_that_the_source_cannot_spell(architecture, moved, corpus):
    model, tokenizer = opened(moved(architecture) / "context")
    text = (corpus / "amh.txt").read_text()[:500] + " ቐ ኸ Ìbàdàn ọ̀rẹ́"  # Two letters that the corpus lacks.
    ids = tokenizer(text, add_special_tokens=False).input_ids
    assert tokenizer.unk_token_id not in ids
    assert tokenizer(unicodedata.normalize("NFD", text), add_special_tokens=False).input_ids == ids
    assert tokenizer.decode(ids).endswith("Ìbàdàn ọ̀rẹ́")
    starts = by_token(model)[sorted(set(ids))]
    assert len(starts.unique(dim=0)) == len(starts)
    record = json.loads((moved(architecture) / "context" / "afrilm.json").read_text())["transfer"]
    before, after = (record[side]["languages"] for side in ("before", "after"))
    assert after["amh"]["unknown"] == 0
    assert after["swa"]["tokens_a_word"] < before["swa"]["tokens_a_word"]


def test_a_new_token_starts_from_the_mean_of_its_pieces(moved):
    (old, old_tokenizer), (new, tokenizer) = (opened(moved("bert") / name) for name in ("source", "mean"))
    pieces = old_tokenizer("mfanyabiashara", add_special_tokens=False).input_ids
    assert len(pieces) > 1
    torch.testing.assert_close(by_token(new)[tokenizer.get_vocab()["mfanyabiashara"]], by_token(old)[pieces].mean(0))


def test_the_inside_of_a_word_is_spelt_with_inside_pieces():
    def tokenizer(*tokens):
        return transformers.BertTokenizer(vocab={each: n for n, each in enumerate([*SPECIALS.values(), *tokens])})

    mix, unspellable = by_spelling(tokenizer("ka", "##ka", "##ta", "ta"), tokenizer("kata", "##kata", "ታ"))
    assert mix.toarray()[5:, 5:].tolist() == [[0.5, 0, 0.5, 0], [0, 0.5, 0.5, 0], [0, 0, 0, 1]]
    assert unspellable.tolist()[5:] == [False, False, True]


def test_a_new_token_moves_towards_the_shared_one_in_like_contexts():
    """Token 6 is new, and stands where 2 does."""
    text = Ragged.of([[0, 2, 1], [0, 6, 1], [4, 3, 5]] * 10)
    mix = with_contexts(sparse.eye_array(7, format="csr"), range(6), text).toarray()
    np.testing.assert_allclose(mix, [*np.eye(7)[:6], [0, 0, 0.5, 0, 0, 0, 0.5]], atol=1e-3)


@given(arrays(float, (2, 6), elements=st.floats(-2, 2)))
def test_sparsemax_is_the_projection_onto_the_simplex(scores):
    for row, weights in zip(scores, sparsemax(scores), strict=True):
        assert weights.min() >= 0
        assert weights.sum() == pytest.approx(1)
        assert (row - weights)[weights > 0] == pytest.approx((row - weights).max(), abs=1e-9)


@pytest.mark.parametrize(("architecture", "stage"), list(zip(ARCHITECTURES, ["zero1", "zero2", "zero3"], strict=True)))
def test_the_first_phase_trains_only_the_embeddings(architecture, stage, moved, corpus, tmp_path):
    start, run = moved(architecture) / "context", tmp_path / "run"
    afrilm("prepare", corpus, "--out", tmp_path / "data", "--tokenizer", start)
    options = {"steps": 20, "save_every": 10, "embeddings_first": 0.5, "deepspeed_config": stage}
    afrilm(*pretrain_words(tmp_path / "data", run, from_model=start, **options))
    first, size = load_file(start / "model.safetensors"), len(opened(start)[1])
    afrilm("export", run / "checkpoints" / "step-00000010", "--out", tmp_path / "half")
    half, whole = (load_file(folder / "model.safetensors") for folder in (tmp_path / "half", run / "model"))
    changed = {name for name, value in first.items() if not torch.equal(value, half[name])}
    assert changed == {name for name, value in first.items() if len(value) == size}
    assert not any(torch.equal(whole[name], value) for name, value in first.items() if value.ndim > 1)
    assert rows(run, "eval")[-1]["eval_loss"] < rows(run, "eval")[0]["eval_loss"]
    moments = load_file(run / "checkpoints" / "step-00000010" / "exp_avg.safetensors")
    assert all(value.any() == (len(value) == size) for value in moments.values())  # The body had no gradients.


def test_excluded_text_shapes_no_token(moved, corpus, tmp_path):
    secret = "".join(f"the word zyzzyva stands in sentence number {n} of the test set\n" for n in range(50))
    write(tmp_path / "corpus" / "hau.txt", (corpus / "hau.txt").read_text() + secret)
    exclude = ["--exclude", write(tmp_path / "secret.txt", secret)]
    for name, options in {"with": [], "without": exclude}.items():
        source, text = moved("bert") / "source", tmp_path / "corpus"
        afrilm("transfer", source, "--corpus", text, "--out", tmp_path / name, "--wrong_language", "count", *options)
        assert ("zyzzyva" in opened(tmp_path / name)[1].get_vocab()) == (name == "with")


def test_it_is_repeatable_and_running_again_changes_nothing(moved, corpus, tmp_path, capsys):
    words = ["transfer", moved("bert") / "source", "--corpus", corpus, "--out", tmp_path, "--vocab_size", 6000]
    afrilm(*words)
    afrilm(*words)
    assert contents(tmp_path) == contents(moved("bert") / "context")
    printed = capsys.readouterr().err
    assert all(each in printed for each in ("already", "tokens per word", "unknown", "shared tokens", "parameters"))
    with pytest.raises(UserError, match="init was context, now mean"):
        afrilm(*words, "--init", "mean")


def test_run_takes_the_transfer_route(moved, corpus, tmp_path):
    afrilm(
        "run", corpus, "--out", tmp_path, "--from_model", moved("bert") / "source", "--steps", 2, "--vocab_size", 6000
    )
    assert opened(tmp_path / "run" / "model")[1].get_vocab() == opened(moved("bert") / "context")[1].get_vocab()
    assert str(tmp_path.parent) not in (tmp_path / "run" / "model" / "README.md").read_text()


def test_the_afribert_preset():
    recipe = resolve("afribert", {}, 1)[0]
    assert (recipe.steps, recipe.batch_size * recipe.batches_per_step, recipe.beta2) == (100_000, 200, 0.98)
    assert count_parameters(recipe, 30_000, 512) == pytest.approx(110e6, rel=0.01)
