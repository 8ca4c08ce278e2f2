"""Presets, YAML files, DeepSpeed files and flags."""

import json
import sys

import pytest
import torch
from helpers import afrilm, call, write
from stored_samples import STORED

from afrilm.app import api
from afrilm.core.errors import UserError
from afrilm.train.distributed import Distributed
from afrilm.train.ds_config import SHIPPED, DeepSpeedFile
from afrilm.train.ds_keys import TOP_LEVEL_KEYS
from afrilm.train.engine_config import engine_config
from afrilm.train.resolve import on_this_device, resolve
from afrilm.train.schedule import Schedule

TRAINERS_KIND = {
    "fp16": {"enabled": "auto", "loss_scale": 0},
    "bf16": {"enabled": "auto"},
    "optimizer": {"type": "AdamW", "params": {"lr": "auto", "betas": "auto", "eps": "auto", "weight_decay": "auto"}},
    "scheduler": {
        "type": "WarmupDecayLR",
        "params": {"warmup_max_lr": "auto", "warmup_num_steps": "auto", "total_num_steps": "auto"},
    },
    "zero_optimization": {"stage": 2, "reduce_bucket_size": "auto"},
    "gradient_accumulation_steps": "auto",
    "train_batch_size": "auto",
    "gradient_clipping": "auto",
}


def with_deepspeed(tmp_path, config, ranks=1, **flags):
    return resolve("tiny", {"deepspeed_config": str(write(tmp_path / "ds.json", json.dumps(config))), **flags}, ranks)


def test_a_flag_beats_a_file_which_beats_its_preset(tmp_path):
    config = write(
        tmp_path / "c.yaml", "\ufeffpreset: afriberta-small\r\nlearning_rate: 3e-4\r\nseed: 5\r\nlog_every: 7\r\n"
    )
    recipe, runtime, _ = resolve(str(config), {"seed": "6", "time": "1h30m"}, 1)
    assert (recipe.layers, recipe.hidden_size, recipe.learning_rate, recipe.seed) == (4, 768, 3e-4, 6)
    assert (recipe.steps, recipe.time, runtime.log_every) == (None, 5400, 7)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nlayer: 3\n", r"c.yaml:2: layer 3: no such setting; did you mean layers"),
        ("seed: 1\n\ndropout: lots\n", r"c.yaml:3: dropout lots: .*number"),
        ("time: 45\n", r"c.yaml:1: .*with its unit"),
        ("seed: 1\nseed: 2\n", r"c.yaml:2: seed is set twice"),
        ("seed: 1\n\tlayers: 2\n", r"c.yaml:2: not valid YAML"),
        ("steps: 5\ntime: 5m\n", "contradict"),
        ("heads: 7\n", "cannot be split"),
        ("architecture: gpt2\n", "choose one of modernbert"),
        ("layers: yes\n", r"c.yaml:1: layers True: .*integer"),
        ("seed:\n", r"c.yaml:1: seed \(empty\)"),
        ("seed: 2024-13-45\n", r"c.yaml:1: seed 2024-13-45: .*integer"),
        ("time: 1.2.3h\n", "with its unit"),
        ("seed:\xa01\nlayers: 2\n", "no-break spaces"),
        ("[seed]: 1\n", r"c.yaml:1: expected a setting's name"),
        ("seed: !!float x\n", "not valid YAML"),
        ("seed: &a [*a]\n", "nested too deeply"),
        pytest.param("seed: " + "[" * 600, "nested too deeply", id="deep"),
    ],
)
def test_a_bad_file_is_named_with_its_line(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        resolve(str(write(tmp_path / "c.yaml", text)), {}, 1)


def test_auto_values_come_from_the_settings(tmp_path):
    recipe, _, file = with_deepspeed(tmp_path, TRAINERS_KIND, learning_rate="0.01", clip="0.5")
    config = engine_config(file, recipe, "fp16", Distributed(0, 2, 0, torch.device("cpu")), flat_parameters=False)
    assert "auto" not in json.dumps(config)
    assert (recipe.learning_rate, config["gradient_clipping"], config["fp16"]["enabled"]) == (0.01, 0.5, True)
    assert config["data_types"]["grad_accum_dtype"] == "fp32"


def test_definite_values_replace_the_presets(tmp_path):
    config = {
        "train_micro_batch_size_per_gpu": 8,
        "gradient_accumulation_steps": 3,
        "optimizer": {"params": {"lr": 0.02}},
    }
    config["scheduler"] = {"type": "WarmupLR", "params": {"warmup_num_steps": 10}}
    recipe, *_ = with_deepspeed(tmp_path, config, ranks=2, batch_size="8", steps="100")
    assert (recipe.batch_size, recipe.batches_per_step) == (8, 6)
    assert [Schedule(recipe).rates(step, 0).body for step in (4, 9, 99)] == pytest.approx([0.01, 0.02, 0.02])


@pytest.mark.parametrize(
    ("config", "flags", "message"),
    [
        ({"gradient_clipping": 2}, {"clip": "1"}, "contradicts --clip 1"),
        ({"optimizer": {"params": {"lr": 0.1}}}, {"learning_rate": "0.2"}, "contradicts --learning_rate"),
        ({"train_batch_size": 64}, {"batches_per_step": "2"}, "contradicts --batches_per_step"),
        ({"scheduler": {"params": {"total_num_steps": 9}}}, {"time": "1m"}, "contradicts --time"),
        ({"torch_autocast": {"enabled": True}}, {}, "silently"),
        ({"optimizer": {"type": "Lamb"}}, {}, "use --optimizer"),
        ({"optimizer": {"type": "AdamW"}}, {"optimizer": "muon"}, "contradicts --optimizer muon"),
        ({"zero_optimization": {"stage": 0}}, {}, "stage 1, 2 or 3"),
        ({"fp16": {"enabled": True}}, {"precision": "bf16"}, "--precision bf16 contradicts .*only fp16"),
        ({"fp16": {"enabled": "false"}}, {}, "use true, false"),
        ({"optimizer": {"params": {"betas": 0.9}}}, {}, "a list of two numbers"),
        ({"zero_optimization": {"offload_optimizer": "cpu"}}, {}, "zero_optimization.offload_optimizer must be"),
        ({"train_batch_size": 2.5}, {}, "a whole number"),
        ({"train_batch_size": 9, "train_micro_batch_size_per_gpu": 2}, {}, "no multiple"),
        ({"train_batch_size": 8, "train_micro_batch_size_per_gpu": 2, "gradient_accumulation_steps": 3}, {}, "contra"),
    ],
)
def test_a_contradiction_is_an_error(tmp_path, config, flags, message):
    with pytest.raises(UserError, match=message):
        with_deepspeed(tmp_path, config, **flags)


def test_a_deepspeed_file_may_not_contradict_a_yaml_file(tmp_path):
    file = write(tmp_path / "ds.json", '{"gradient_clipping": 5}')
    config = str(write(tmp_path / "c.yaml", f"deepspeed_config: {file}\nclip: 0.5\n"))
    with pytest.raises(UserError, match=r"makes clip 5, which contradicts .*c.yaml:2: clip 0.5"):
        resolve(config, {}, 1)
    assert resolve(config, {"clip": 5}, 1).recipe.clip == 5
    assert resolve("afriberta-small", {"deepspeed_config": file}, 1).recipe.clip == 5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[" * 10**6, "too deeply"),
        ('{"a": 1, "a": 2}', "a is set twice"),
        ("\n", "one JSON object"),
    ],
    ids=["deep", "twice", "empty"],
)
def test_a_deepspeed_file_that_cannot_be_read(text, message, tmp_path):
    with pytest.raises(UserError, match=message):
        resolve("tiny", {"deepspeed_config": write(tmp_path / "ds.json", text)}, 1)


def test_a_deepspeed_file_may_have_comments_as_deepspeed_allows(tmp_path):
    file = write(tmp_path / "ds.json", '\ufeff{\r\n  // Mine.\r\n  "gradient_clipping": 5e-1,\r\n}\r\n')
    assert resolve("tiny", {"deepspeed_config": file}, 1).recipe.clip == 0.5


def test_a_deepspeed_file_that_was_cut_short_anywhere_is_refused(tmp_path):
    text = '{"a": [1.5, true], /* b */ "c": {"d": "e\\u00e9"}}'
    for length in range(len(text)):
        with pytest.raises(UserError, match=r"ds\.json"):
            DeepSpeedFile.read(str(write(tmp_path / "ds.json", text[:length])))


BERTS = {"optimizer": "adamw", "first_embeddings": "random", "first_mask_rate": 0.15, "dropout": 0.1}
BERTS |= {"dropout_after": 0, "embedding_boost": 1, "learning_rate": 1e-4}


@pytest.mark.parametrize(
    ("config", "flags", "expected"),
    [
        ("laptop", {}, {"learning_rate": 2e-3, "embedding_boost": 0.25, "dropout": 0.1, "dropout_after": 6}),
        ("laptop", {"hidden_size": 512, "optimizer": "adamw"}, {"learning_rate": 5e-4, "embedding_boost": 1}),
        ("laptop", {"hidden_size": 32, "seed": "010"}, {"learning_rate": 6e-3, "first_mask_rate": 0.4, "seed": 10}),
        ("laptop", {"dropout": 0.2, "mask_rate": 0.3}, {"dropout_after": 0, "first_mask_rate": 0.3}),
        ("laptop", {"dropout": 0.2, "dropout_after": 2}, {"dropout": 0.2, "dropout_after": 2}),
        ("afriberta-small", {"warmup": 0.25}, BERTS | {"decay": 0.75}),
        ("afriberta-large", {}, BERTS | {"decay": 42 / 46}),
        ("afribert", {}, BERTS | {"decay": 0.94}),
    ],
)
def test_values_that_follow_from_others(config, flags, expected):
    found = resolve(config, flags, 1).recipe.model_dump()
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_a_model_from_elsewhere_keeps_its_shape_and_goes_on_with_adamw(trained, tmp_path):
    source = write(tmp_path / "config.json", (trained / "model" / "config.json").read_text()).parent
    recipe = resolve("laptop", {"from_model": source}, 1).recipe.model_dump()
    expected = {"layers": 2, "hidden_size": 64, "heads": 2, "feed_forward": 128}
    expected |= {"optimizer": "adamw", "learning_rate": 5e-5, "decay": 0.5, "freeze_unused": True, "fit_bias": True}
    assert {name: recipe[name] for name in expected} == expected
    with pytest.raises(UserError, match="--layers 3 contradicts --from_model"):
        resolve("laptop", {"from_model": trained / "model", "layers": 3}, 1)


def test_a_run_and_its_card_record_the_values_that_were_used(data, tmp_path):
    model = api.pretrain(data, tmp_path, steps=1, layers=1, hidden_size=128, batch_size=2, eval_tokens=9)
    record = json.loads((tmp_path / "run.json").read_text())
    assert [name for name, value in record["recipe"].items() if value is None] == ["from_model", "time"]
    assert (record["recipe"]["learning_rate"], record["recipe"]["dropout"]) == (4e-3, 0.1)
    runtime = record["start"]["runtime"]
    assert (runtime["compile"], record["start"]["ranks"]) == (False, 1)
    assert runtime["precision"] in ("fp32", "bf16", "fp16")
    assert runtime["micro_batch_tokens"] > 0
    assert "learning_rate: 0.004\n" in (model / "README.md").read_text()


def test_the_schedule_against_values_worked_out_apart():
    flags = {"steps": 10, "learning_rate": 1, "warmup": 0.2, "decay": 0.4, "embeddings_first": 0.3}
    schedule = Schedule(resolve("laptop", flags | {"embedding_boost": 2, "first_mask_rate": 0.35}, 1).recipe)
    rates = [schedule.rates(step, 0, epochs=step) for step in range(10)]
    assert [each.body for each in rates] == pytest.approx([0, 0, 0, 0.5, 1, 1, 1, 0.75, 0.5, 0.25])
    assert [each.embeddings for each in rates] == pytest.approx([1, 2, 2, 2, 2, 2, 2, 1.5, 1, 0.5])
    assert [each.dropout for each in rates] == [0] * 6 + [0.1] * 4
    assert [schedule.mask_rate(step, 0) for step in (0, 5, 10, 11)] == pytest.approx([0.35, 0.25, 0.15, 0.15])


@pytest.mark.parametrize(
    ("device", "file", "asked", "chosen"),
    [
        (("bf16", "fp16", "fp32"), "zero1", "auto", "bf16"),
        (("bf16", "fp16", "fp32"), "zero2_fp16", "auto", "fp16"),
        (("bf16", "fp16", "fp32"), "zero3", "fp32", "fp32"),
        (("fp16", "fp32"), "zero2_offload", "auto", "fp16"),
        (("fp16", "fp32"), "zero2", "bf16", None),
        (("fp32",), "zero2_fp16", "auto", None),
    ],
)
def test_the_precision_suits_the_device_and_the_file(device, file, asked, chosen, monkeypatch):
    monkeypatch.setattr("afrilm.core.hardware.precisions", lambda: device)
    config = resolve("tiny", {"deepspeed_config": SHIPPED[file], "precision": asked}, 1)
    if chosen:
        assert on_this_device(config).runtime.precision == chosen
    else:
        with pytest.raises(UserError, match="cannot train in"):
            on_this_device(config)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("score --strict A B", {"gold": "A", "predicted": "B", "strict": "true"}),
        ("score A --strict false B", {"gold": "A", "predicted": "B", "strict": "false"}),
        ("prepare --exclude names corpus --out d", {"corpus": "corpus", "exclude": ["names"]}),
        ("prepare --out d --exclude a b corpus", {"corpus": "corpus", "exclude": ["a", "b"]}),
        ("prepare --exclude a b --out d corpus", {"corpus": "corpus", "exclude": ["a", "b"]}),
        ("prepare --exclude a --exclude b corpus --out=d", {"corpus": "corpus", "exclude": ["a", "b"]}),
        ("evaluate --dev_only M --train_on a b --out d", {"model": "M", "datasets": ["b"], "train_on": ["a"]}),
        ("evaluate --train_on a M b --out d", {"model": "M", "datasets": ["b"], "train_on": ["a"]}),
    ],
)
def test_an_option_swallows_no_argument(words, expected, monkeypatch):
    found = {}
    monkeypatch.setattr(api, words.split()[0], lambda **arguments: found.update(arguments))
    afrilm(*words.split())
    assert {name: found[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("pretrain --data d --out o --batch-size 3", "did you mean --batch_size?"),
        ("evaluate M --train_on a b c --out d", "put DATASET before it"),
        ("run --benchmarks a b --exclude c d --out o", "put CORPUS before it"),
        ("prepare --exclude names --out d", "required: CORPUS"),
        ("show d \x1b[2J", r"unknown argument \x1b[2J"),
    ],
)
def test_a_mistake_in_the_command_gets_one_line(words, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        afrilm(*words.split())
    [line] = capsys.readouterr().err.splitlines()
    assert message in line


def test_help_imports_nothing_heavy():
    imports = call([sys.executable, "-X", "importtime", "-m", "afrilm", "pretrain", "--help"]).stderr
    assert not {"torch", "transformers", "numpy", "pyarrow"} & {
        line.split("|")[-1].strip() for line in imports.splitlines()
    }


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"offload_param": {"device": "cpu"}}, "offload_param belongs inside zero_optimization"),
        ({"stage3_max_live_parameters": 9}, "belongs inside zero_optimization"),
        ({"loss_scale": 128}, "loss_scale belongs inside fp16"),
        ({"optimizer": {"type": "AdamW", "lr": 0.1}}, r"optimizer\.lr would be .* belongs inside optimizer\.params"),
        ({"optimizer": {"params": {"gradient_clipping": 2}}}, "belongs at the top level"),
        ({"zero_optimisation": {"stage": 2}}, "did you mean zero_optimization"),
        ({"scheduler": {"params": {"warmup_steps": 2}}}, "did you mean warmup_num_steps"),
        ({"scheduler": {"params": {"warmup_num_steps": 90}}}, "a warm-up of 90 steps .* is longer than the run's 30"),
    ],
)
def test_a_deepspeed_key_that_cannot_take_effect_is_an_error(config, message, tmp_path):
    with pytest.raises(UserError, match=message):
        with_deepspeed(tmp_path, config | {"_comment": "mine"}, steps=30)


def test_the_top_level_keys_are_those_that_deepspeed_reads():
    from deepspeed.runtime.config import DeepSpeedConfig

    read_keys = set()

    class RecordingDict(dict):
        def get(self, key, default=None):
            read_keys.add(key)
            return super().get(key, default)

        def __contains__(self, key):
            read_keys.add(key)
            return super().__contains__(key)

        def keys(self):
            return self

    DeepSpeedConfig(RecordingDict(train_batch_size=1))
    # DeepSpeed reads one key only while there is no process group.
    assert read_keys | {"sequence_parallel_size"} == set(TOP_LEVEL_KEYS.split())


def test_restating_the_optimizer_of_a_source_model_keeps_its_rates():
    flags = {"from_model": STORED / "3" / "model", "steps": 4}
    inherited = resolve("laptop", flags, 1).recipe
    assert (inherited.optimizer, inherited.learning_rate > 1e-3) == ("muon", True)
    assert resolve("laptop", flags | {"optimizer": "muon"}, 1).recipe == inherited
