"""The features, the heads and the loop of fine-tuning."""

import unicodedata
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
import torch
import transformers
from evaluating import QUICK, SENTENCE, random_model, results, saved
from helpers import ROOT, write
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from step_counts import count_steps

import afrilm as api
from afrilm.core import allocator, hardware, self_check
from afrilm.core.errors import UserError
from afrilm.core.example import Example
from afrilm.core.ragged import Ragged
from afrilm.eval import finetune, tasks
from afrilm.eval.augment import NameSynthesizer
from afrilm.eval.config import TrainingSettings, choose_hyperparameters
from afrilm.eval.features import make_features, tokenize, tokenize_as_raw
from afrilm.eval.heads.tagging import EntityHead
from afrilm.eval.model import TaskModel
from afrilm.eval.optimizer import FinetuneOptimizer
from afrilm.eval.task_record import TaskRecord
from afrilm.eval.training_data import TrainingData


def test_raw_tokens_are_the_tokenizers_own_for_the_sentence_as_it_is_written(tokenizer):
    words, written = 'Musa , alisema : " Kano ( leo ) " . 5 % n - ime', 'Musa, alisema: "Kano (leo)". 5% n-ime'
    examples = [Example(tuple(words.split()))]
    [pieces] = tokenize_as_raw(examples, tokenize(examples, tokenizer), tokenizer)
    assert pieces.values.tolist() == tokenizer(written, add_special_tokens=False).input_ids
    assert [tokenizer.decode(pieces[word]).strip() for word in (0, 1, 5, 7)] == ["Musa", ",", "Kano", "leo"]


def test_made_up_names_change_with_the_epoch_and_spare_short_common_words(tokenizer):
    short = next(word for word in ("a", "na", "ya", "da", "ni", "wa") if len(tokenizer.tokenize(word)) == 1)
    examples = [Example((short, f"Qx{number}z")) for number in range(300)]
    words, is_name = Ragged.join(tokenize(examples, tokenizer)), np.tile([False, True], 300)
    synthesizer, is_eligible = NameSynthesizer(words, is_name, rate=0.3), np.ones(600, bool)
    changed = (
        synthesizer.replace_words(words, is_name, is_eligible, np.random.default_rng(seed)) for seed in (1, 1, 2)
    )
    plain, first, again, second = (
        [(each[index].tolist(), each[index + 1].tolist()) for index in range(0, 600, 2)] for each in (words, *changed)
    )
    unchanged = synthesizer.replace_words(words, is_name, ~is_eligible, np.random.default_rng(1))
    assert unchanged.values.tolist() == words.values.tolist()
    assert first == again != second
    assert all(new[0] == old[0] for new, old in zip(first, plain, strict=True))
    assert sum(new != old for new, old in zip(first, plain, strict=True)) == pytest.approx(90, abs=25)


@given(
    st.lists(st.sampled_from(["", "\u0301", "\u200b", "Kano", "ọjọ́", "<mask>", "x" * 40]), min_size=1, max_size=40),
    st.integers(4, 30),
)
def test_each_word_has_exactly_one_output_at_its_first_piece(tokenizer, words, max_length):
    examples = [Example(("Kano",) * 9), Example(tuple(unicodedata.normalize("NFD", word) for word in words))]
    [_, item], [_, all_pieces] = (
        make_features(examples, tokenize(examples, tokenizer), anchoring, max_length) for anchoring in ("word", "piece")
    )
    pieces = tokenizer(words, add_special_tokens=False, split_special_tokens=True).input_ids
    assert all_pieces.windows.framed(0, 2).values[all_pieces.anchors].tolist() == [
        piece for ids in pieces for piece in ids or [tokenizer.unk_token_id]
    ]
    assert item.windows.framed(0, 2).values[item.anchors].tolist() == [
        (ids or [tokenizer.unk_token_id])[0] for ids in pieces
    ]
    assert len(set(item.anchors)) == len(words)
    assert item.windows.lengths.max() <= max_length - 2


@pytest.mark.parametrize("task", ["pos", "classify", "parse"])
@pytest.mark.parametrize(
    ("architecture", "pooling"),
    [("bert", "cls"), ("xlm-roberta", "cls"), ("modernbert", "cls"), ("modernbert", "mean")],
)
def test_packed_heads_equal_the_stock_padded_ones(architecture, pooling, task, tokenizer, tmp_path):
    folder = random_model(tmp_path, tokenizer, architecture, initializer_range=0.3, classifier_pooling=pooling)
    model = TaskModel(folder, TaskRecord(task=task, arguments={"labels": ["a", "b", "c"]})).eval()
    items = model.features(
        [Example(("Kano",)), Example(tuple(SENTENCE.split() * 20)), Example(tuple(SENTENCE.split()))]
    )
    with model.only_rows_for([item.windows.values for item in items]):
        packed = model(items)
    model.packed = False
    torch.testing.assert_close(packed, model(items), atol=1e-4, rtol=1e-4)
    assert len(items[1].windows) > 1


def test_disagreement_is_the_variance_of_each_types_logit_within_each_entity_and_other_word():
    head = EntityHead(["B-LOC", "B-PER", "I-LOC", "I-PER", "O"], 1, constrained=True)
    tags = ("B-PER", "I-PER", "B-PER", "O", "O", "O", "I-LOC"), ("I-LOC",)
    pieces = [2, 1, 2, 3, 0, 2, 1], [2]
    labels = head.encode_labels([Example(each, each) for each in tags])
    targets = torch.from_numpy(head.build_targets(labels, np.concatenate(pieces))).float()
    logits = torch.randn(13, 5, generator=torch.Generator().manual_seed(0))
    by_type = (logits.softmax(1) @ torch.eye(3)[[0, 1, 0, 1, 2]]).log()
    spans = (by_type - by_type.mean(1, keepdim=True)).split([3, 2, 3, 2, 1, 2])
    expected = sum(span.var(0, correction=0).mean() for span in spans)
    torch.testing.assert_close(head.compute_disagreement(logits, targets), expected)


@pytest.mark.parametrize("is_graphed", [False, True])
def test_the_loop_is_adamw_on_the_stock_padded_loss(is_graphed, tokenizer, tmp_path, monkeypatch):
    if is_graphed:
        monkeypatch.setattr(hardware, "is_gpu", lambda device: True)
    folder = random_model(tmp_path / "m", tokenizer, "bert", hidden_dropout_prob=0, attention_probs_dropout_prob=0)
    texts, labels = ["Leo Amina", "Musa alisoma kitabu", "chai", "omi na chai", "Kano"], [0, 1, 0, 1, 1]
    rows = "text,label\n" + "".join(f"{text},c{label}\n" for text, label in zip(texts, labels, strict=True))
    for split in "train", "dev", "test":
        write(tmp_path / "set" / f"{split}.csv", rows)
    settings = {"recipe": "paper", "epochs": 2, "batch_size": 2, "learning_rate": 1.0, "precision": "fp32"}
    api.evaluate(folder, tmp_path / "set", tmp_path / "out", seeds=2, save_models="all", **settings)

    for seed in 0, 1:
        torch.manual_seed(seed)
        stock = transformers.AutoModelForSequenceClassification.from_pretrained(folder).train()
        optimizer, generator = torch.optim.AdamW(stock.parameters(), weight_decay=0), np.random.default_rng(seed)
        batches = [batch for _ in range(2) for batch in np.split(generator.permutation(5), [2, 4])]
        for step, batch in enumerate(batches, 1):
            optimizer.param_groups[0]["lr"] = step / 100  # The paper's warm-up is 100 steps.
            inputs = tokenizer([texts[index] for index in batch], padding=True, return_tensors="pt")
            stock(**inputs, labels=torch.tensor(labels)[batch]).loss.backward()
            torch.nn.utils.clip_grad_norm_(stock.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
        [ours] = (tmp_path / "out").glob(f"runs/*/*/*/seed-{seed}/model/model.safetensors")
        for name in "classifier.weight", "bert.encoder.layer.0.output.dense.weight":
            torch.testing.assert_close(load_file(ours)[name], stock.state_dict()[name], atol=2e-3, rtol=0)


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_the_encoder_computes_in_the_precision_asked_for(precision, gpu, tokenizer, tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "precisions", lambda: ("bf16", "fp16", "fp32"))
    folder, data = random_model(tmp_path / "m", tokenizer, "bert"), ROOT / "tests" / "stored" / "1" / "names"
    seen = set()

    def note(module, inputs, output):
        if isinstance(module, torch.nn.Linear) and module.out_features < 10:  # The head, which the check does not run.
            seen.add(output.dtype)

    with torch.nn.modules.module.register_module_forward_hook(note):
        [entry] = api.evaluate(folder, data, tmp_path / "out", precision=precision, **QUICK)
    assert (seen, entry["precision"]) == (
        {getattr(torch, {"fp32": "float32", "bf16": "bfloat16"}.get(precision, "float16"))},
        precision,
    )


def build_batches(model, examples, plan):
    data = TrainingData(model, examples, (), plan)
    return [batch for epoch in data.build_epochs(model, 0) for batch in epoch]


def take_one_step(folder, precision, spoil=1.0):
    """Return the gradient's norm, whether the weights moved, and the optimizer."""
    torch.manual_seed(0)
    model = TaskModel(folder, TaskRecord(task="pos", arguments={"labels": ["a", "b"]})).place(precision).eval()
    plan = choose_hyperparameters(TrainingSettings(recipe="paper", epochs=1), model.task, 1, 1)
    before, optimizer = model.hf_model.classifier.weight.detach().clone(), FinetuneOptimizer(model, plan, 10)
    model.hf_model.classifier.weight.register_hook(lambda gradient: gradient * spoil)
    optimizer.step(*build_batches(model, [Example(("Kano", "leo"), ("a", "b"))], plan))
    return optimizer.gradient_norm.item(), not torch.equal(before, model.hf_model.classifier.weight), optimizer


def test_training_makes_a_words_pieces_agree(tokenizer, tmp_path):
    folder, left = random_model(tmp_path, tokenizer, "bert", initializer_range=0.2), []
    for weight in 0, 5:
        torch.manual_seed(0)
        model = TaskModel(folder, TaskRecord(task="pos", arguments={"labels": ["a", "b"]})).eval()
        plan = choose_hyperparameters(TrainingSettings(epochs=1), model.task, 1, 1)
        optimizer = FinetuneOptimizer(model, plan.model_copy(update={"agreement": weight}), 30)
        [batch] = build_batches(model, [Example(("Qxzvw", "Wvzxq"), ("a", "b"))], plan)
        for _ in range(30):
            optimizer.step(batch)
        [(sequences, anchors, targets)] = batch.micro_batches
        outputs = model.run_sequences(sequences, anchors)
        left.append(model.head.compute_disagreement(outputs, torch.from_numpy(targets)).item())
    assert left[1] < left[0] / 3


def test_fp16_unscales_before_clipping_and_skips_an_overflow(gpu, tokenizer, tmp_path):
    folder = random_model(tmp_path, tokenizer, "bert")
    norm, moved, _ = take_one_step(folder, "fp16")
    assert moved
    assert norm == pytest.approx(take_one_step(folder, "fp32")[0], rel=0.02)
    _, moved, optimizer = take_one_step(folder, "fp16", spoil=torch.inf)
    assert not moved
    optimizer.require_finite()
    with pytest.raises(UserError, match="diverged"):
        take_one_step(folder, "fp32", spoil=torch.inf)[2].require_finite()


def test_the_triton_kernels_take_16_bit_matrices_beside_fp32_norms(triton, tokenizer, tmp_path, monkeypatch, capsys):
    folder = random_model(tmp_path, tokenizer, "bert", num_hidden_layers=1)
    norm, moved, _ = take_one_step(folder, "fp16")
    assert moved
    assert "not match" not in capsys.readouterr().err
    monkeypatch.setattr(self_check, "supports_triton", lambda device: False)
    assert norm == pytest.approx(take_one_step(folder, "fp32")[0], rel=0.02)


LABELLED = {
    "ner": [
        Example(("Amina", "Qxzvw", ",", "Kano") * count, ("B-PER", "I-PER", "O", "B-LOC") * count) for count in (1, 9)
    ],
    "classify": [Example(("Leo Amina",), ("a",)), Example((SENTENCE * 12,), ("b",))],
    "multilabel": [Example(("Leo Amina",), ("a", "b")), Example((SENTENCE * 12,), ())],
    "parse": [
        Example(("Leo", "Amina", "chai"), heads=(2, 0, 2), relations=("a", "root", "b")),
        Example(("omi", "na"), heads=(0, 1), relations=("root", "a")),
    ],
}


def sum_gradients_one_by_one(model, examples, plan):
    """By the stock padded path. An example's form goes by its index, so a batch of one has the same tokens."""
    model.packed, loss = False, 0
    for batch in build_batches(model, examples, plan.model_copy(update={"batch_size": 1})):
        [(sequences, anchors, targets)] = batch.micro_batches
        outputs = model.run_sequences(sequences, anchors)
        loss += model.head.compute_loss(outputs, torch.from_numpy(targets).to(model.device), plan.agreement)
    model.packed = True
    return torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True)


@pytest.mark.parametrize("task", LABELLED)
def test_a_padded_graph_has_the_sum_of_each_examples_own_gradient(task, gpu, tokenizer, tmp_path):
    folder, examples = random_model(tmp_path, tokenizer, "modernbert", initializer_range=0.2), LABELLED[task]
    model = TaskModel(folder, TaskRecord.of(tasks.named(task), examples, False)).place("fp32").eval()
    for parameter in model.head.parameters():
        parameter.data.normal_(std=0.1)
    plan = choose_hyperparameters(TrainingSettings(epochs=1), model.task, 2, 85e6)
    expected = torch.stack([each.norm() for each in sum_gradients_one_by_one(model, examples, plan)]).norm().item()
    [batch], optimizer = build_batches(model, examples, plan), FinetuneOptimizer(model, plan, 10)
    optimizer.step(batch)
    assert optimizer.gradient_norm.item() * batch.word_count == pytest.approx(expected, rel=1e-4)


def test_a_step_launches_few_operators_and_never_waits(gpu, trained, benchmarks, tmp_path, monkeypatch):
    steps = count_steps(monkeypatch, gpu, FinetuneOptimizer, "step")
    api.evaluate(trained / "model", benchmarks / "names", tmp_path, seeds=1, epochs=2)
    assert len(steps) >= 2
    assert all(2 < step.operators <= 10 and step.synchronisations == 0 for step in steps), steps


def test_interleaved_runs_give_the_results_of_consecutive_ones(gpu, trained, benchmarks, tmp_path):
    for workers in 1, 2:
        options = {"seeds": 2, "epochs": 1, "batch_size": 4, "precision": "fp32", "save_models": "all"}
        api.evaluate(trained / "model", benchmarks / "names", tmp_path / str(workers), workers=workers, **options)
    consecutive, interleaved = (
        [
            load_file(path)["classifier.weight"]
            for path in sorted(directory.glob("runs/*/*/*/*/model/model.safetensors"))
        ]
        for directory in (tmp_path / "1", tmp_path / "2")
    )
    torch.testing.assert_close(interleaved, consecutive, atol=1e-4 if gpu == "cuda" else 0, rtol=0)
    assert not torch.allclose(*consecutive, atol=1e-2)


def test_a_wrong_kernel_leads_to_the_padded_path(gpu, tokenizer, tmp_path, monkeypatch):
    folder, record = random_model(tmp_path, tokenizer, "bert"), TaskRecord(task="pos", arguments={"labels": ["a", "b"]})
    monkeypatch.setattr(self_check, "_checked_operators", {})
    assert TaskModel(folder, record).place("fp32").packed
    encode = self_check.encode_packed
    monkeypatch.setattr(self_check, "encode_packed", lambda *arguments: encode(*arguments).roll(1, 0))
    assert not TaskModel(folder, record).place("bf16").packed


def test_loading_a_model_leaves_the_allocator_alone(scores, monkeypatch):
    monkeypatch.setattr(allocator, "platform", None)  # Any attempt to change the allocator would now raise.
    assert api.load(saved(scores, "ner") / "model")("") == []


def test_a_parser_stops_early(trained, benchmarks, tmp_path, monkeypatch):
    scores = iter([30, 20, 20, 20, 99])
    monkeypatch.setattr(finetune, "value_of", lambda *_: next(scores))
    api.evaluate(trained / "model", benchmarks / "trees", tmp_path, task="parse", seeds=1, epochs=9)
    assert (results(tmp_path)[0]["epoch"], next(scores)) == (1, 99)


def test_recipes():
    def plan(task, body=85e6, **settings):
        return choose_hyperparameters(TrainingSettings(**settings), tasks.named(task), 2000, body)

    paper = {"learning_rate": 5e-5, "head_learning_rate": 5e-5, "weight_decay": 0, "patience": None}
    paper |= {"embedding_share": 1, "all_pieces": False, "made_up_names": 0, "agreement": 0}
    paper |= {"frozen_layers": 0, "silver_batch_size": 0, "linear_teacher": False, "unlabelled_lines": 0}
    assert dict(plan("ner", recipe="paper")) == paper | {"epochs": 50, "batch_size": 16, "warmup_steps": 0}
    assert dict(plan("classify", recipe="paper")) == paper | {"epochs": 25, "batch_size": 32, "warmup_steps": 100}
    assert [plan("ner", body).learning_rate for body in (2.6e6, 85e6)] == pytest.approx([7e-4, 7e-5], rel=0.1)
    assert [plan(task).epochs for task in ("classify", "parse")] == [5, 10]


def test_a_large_model_warms_up_for_long_enough_in_a_short_run():
    assert choose_hyperparameters(TrainingSettings(epochs=2), tasks.named("classify"), 2045, 85e6).warmup_steps == 60


def test_a_classifier_that_is_slow_to_leave_one_class_is_not_stopped_early(trained, benchmarks, tmp_path, monkeypatch):
    real, epochs = finetune.predict, count(1)

    def one_class_at_first(model, items):
        answers = real(model, items)
        return answers if next(epochs) > 5 else [replace(each, tags=("school",)) for each in answers]

    monkeypatch.setattr(finetune, "predict", one_class_at_first)
    api.evaluate(trained / "model", benchmarks / "topics", tmp_path, seeds=1, epochs=7, linear_teacher=False)
    [result] = results(tmp_path)
    assert result["plan"]["patience"] == 3
    assert result["epoch"] > 5
