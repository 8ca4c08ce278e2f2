"""`afrilm run`, its plan, and the Python API."""

import json
import os
import shutil
import signal
import threading

import pytest
from helpers import AFRILM, afrilm, contents, logged_steps, losses, started, wait_for, weights, write
from stored_samples import STORED

import afrilm as api
from afrilm.app import autoconfig
from afrilm.app.autoconfig import choose
from afrilm.app.config import PipelineConfig, with_config_file
from afrilm.core import hardware
from afrilm.core.settings import Settings, Source
from afrilm.data_prep.config import CleanConfig
from afrilm.data_prep.size import CorpusSize, measure_corpus
from afrilm.train.local_ranks import count_ranks
from afrilm.train.resolve import with_deepspeed_file

LAPTOP, SERVER = 18_000, 2_500_000  # Tokens a second of a model of 4 x 256.
NEWS, SCRAP, THESIS = CorpusSize(50_000_000, 330_000), CorpusSize(300_000, 2000), CorpusSize(940_000_000, 5_450_000)


def written(**flags):
    return with_deepspeed_file(with_config_file(Settings.of(flags, Source.FLAG), []), 1)


def planned(text, speed, timed=None, **flags):
    """On a made-up device whose speed follows the weights alone, which is not what the plan assumes."""

    def timer(shape):
        if timed is not None:
            timed.append(shape)
        return speed * 4 * 256**2 / (shape.layers * shape.hidden_size**2)

    settings, file = written(**flags)
    draft = PipelineConfig.draft(settings, file, [])
    chosen = choose(text, settings, draft, timer)
    assert not set(chosen) & set(flags)
    return PipelineConfig.resolve(settings | Settings.of(chosen, Source.PLAN), file, [])


def test_the_plan_grows_with_text_device_and_time():
    plans = [
        planned(SCRAP, SERVER),
        planned(NEWS, LAPTOP, time="10m"),
        planned(NEWS, LAPTOP),
        planned(NEWS, SERVER),
        planned(THESIS, SERVER, time="24h"),
    ]
    widths, vocabularies = [each.recipe.hidden_size for each in plans], [each.preparation.vocab_size for each in plans]
    assert widths == sorted(set(widths))
    assert vocabularies == [2000, 16_000, 16_000, 16_000, 70_000]
    assert planned(THESIS, LAPTOP).preparation.vocab_size == 33_000  # A narrow model cannot afford more.
    laptop = plans[2].recipe
    assert laptop == PipelineConfig.resolve(*written(), []).recipe
    assert (laptop.layers, laptop.hidden_size, laptop.time) == (4, 256, 3600)
    assert (laptop.batch_size, laptop.batches_per_step) == (32, 3)
    assert plans[0].recipe.time == 60  # So little text is not worth an hour.


@pytest.mark.parametrize("speed", [300, 3000, LAPTOP, 100_000, 400_000, SERVER, 10**8])
def test_three_timings_find_the_largest_model_that_gets_15_tokens_a_weight(speed):
    timed = []
    recipe = planned(THESIS, speed, timed).recipe
    ladder = (2, 64), (2, 128), (4, 128), (4, 192), (4, 256), (6, 256), (6, 384), (8, 512), (12, 512), (12, 768)
    weights = {shape: 10 * shape[0] * shape[1] ** 2 for shape in ladder}
    enough = [shape for shape, count in weights.items() if 3600 * speed * weights[4, 256] / count >= 15 * count]
    assert (recipe.layers, recipe.hidden_size) == enough[-1]
    assert 1 <= len(timed) <= 3


def test_a_run_of_so_many_steps_is_sized_for_those_steps():
    timed = []
    short, long = (planned(THESIS, SERVER, timed, steps=steps).recipe for steps in (2, 12_207))
    assert (short.hidden_size, short.batch_size, short.batches_per_step) == (64, 10, 1)  # 512 tokens.
    assert (long.hidden_size, long.batch_size, long.batches_per_step) == (256, 32, 3)  # 4,096, of 50 M in all.
    assert not timed


@pytest.mark.parametrize(
    "given", [{"heads": "6"}, {"hidden_size": "200"}, {"steps": 5, "batch_size": "7"}, {"vocab_size": 999, "layers": 1}]
)
def test_the_plan_fits_itself_to_what_is_given(given):
    config = planned(NEWS, LAPTOP, **given)
    found = config.recipe.model_dump() | config.preparation.model_dump()
    assert {name: found[name] for name in given} == {name: int(value) for name, value in given.items()}


@pytest.mark.parametrize(
    ("fixed", "batch"), [({"train_micro_batch_size_per_gpu": 4}, (4, 27)), ({"train_batch_size": 48}, (16, 3))]
)
def test_the_plan_fits_itself_to_a_deepspeed_file(fixed, batch, tmp_path):
    recipe = planned(NEWS, LAPTOP, deepspeed_config=write(tmp_path / "ds.json", json.dumps(fixed))).recipe
    assert (recipe.batch_size, recipe.batches_per_step) == batch


def test_a_config_file_reaches_every_stage(tmp_path):
    text = "precision: bf16\nvocab_size: 999\nbatch_size: 5\ntuning_batch_size: 7\nname: 2027-01-05\nepochs: 2\n"
    file = write(tmp_path / "c.yaml", text)
    config = PipelineConfig.resolve(*written(config=file, epochs=3), [])
    assert config.pretraining.runtime.precision == config.evaluation.precision == "bf16"
    assert (config.preparation.vocab_size, config.evaluation.name) == (999, "2027-01-05")
    assert (config.recipe.batch_size, config.finetuning.batch_size, config.finetuning.epochs) == (5, 7, 3)
    assert PipelineConfig.resolve(*written(config=file, tokenizer="a/model"), []).preparation.vocab_size is None


def test_repeated_lines_are_not_more_text(tmp_path):
    corpus = write(tmp_path / "a.txt", "ọjọ́ kan\n\nabc\n" * 500)
    assert measure_corpus(str(corpus), CleanConfig()) == CorpusSize(16, 2)


def test_killed_in_each_stage_it_ends_as_the_uninterrupted_run(whole, whole_words, tmp_path):
    out = tmp_path / whole.name
    signs = [
        lambda: (out / "data" / ".afrilm" / "scratch").exists(),
        lambda: logged_steps(out / "run") > 3,
        lambda: any(out.glob("scores/runs/*/*/*/seed-0")),
    ]
    for sign, unfinished in zip(signs, ["data/manifest.json", "run/model", "report.html"], strict=True):
        with started([*AFRILM, *whole_words, "--out", out]) as process:
            wait_for(sign, process)
        assert not (out / unfinished).exists()
    afrilm(*whole_words, "--out", out)
    assert weights(out / "run") == weights(whole / "run")
    assert contents(out / "scores") == contents(whole / "scores")
    assert [row["excluded"] for row in json.loads((out / "scores" / "results.json").read_text())] == [True, True]


def test_again_under_another_name_it_keeps_its_plan(whole, whole_words, tmp_path):
    out = shutil.copytree(whole, tmp_path / "renamed")
    afrilm(*whole_words, "--out", out)
    assert contents(out / "scores") == contents(whole / "scores")
    with pytest.raises(api.UserError, match="layers was 2, now 3"):
        afrilm(*whole_words, "--out", out, "--layers", 3)


def test_a_timed_plan_rests_on_this_device_and_stands_on_another(corpus, tmp_path, monkeypatch):
    speeds, measure = [], autoconfig.tokens_per_second
    monkeypatch.setattr(autoconfig, "tokens_per_second", lambda *model: speeds.append(measure(*model)) or speeds[-1])
    api.run(corpus / "hau.txt", tmp_path, time="0.2s", eval_tokens=9)
    plan = (tmp_path / "plan.json").read_text()
    assert len(speeds) == 1
    monkeypatch.setattr(autoconfig, "tokens_per_second", lambda *model: 1e12)
    api.run(corpus / "hau.txt", tmp_path, time="0.2s")
    assert (tmp_path / "plan.json").read_text() == plan


def test_one_rank_for_each_gpu(monkeypatch):
    monkeypatch.setattr(hardware, "gpu_count", lambda: 4)
    assert (count_ranks(None), count_ranks(2)) == (4, 2)
    with pytest.raises(api.UserError, match="only 4 GPU"):
        count_ranks(5)


@pytest.fixture
def warned_while_training(tmp_path):
    """A scheduler's warning to this process, once the run in `two` has taken a few steps."""
    over = threading.Event()

    def warn():
        while logged_steps(tmp_path / "two" / "run") < 3:
            if over.wait(0.01):
                return
        os.kill(os.getpid(), signal.SIGUSR1)

    previous = signal.signal(signal.SIGUSR1, lambda *_: None)
    thread = threading.Thread(target=warn)
    thread.start()
    yield
    over.set()
    thread.join()
    signal.signal(signal.SIGUSR1, previous)


@pytest.mark.skipif(hardware.gpu_count() == 1, reason="run with CUDA_VISIBLE_DEVICES=-1")
def test_two_ranks_follow_one_through_an_interruption(corpus, tmp_path, warned_while_training, capfd):
    settings = {"steps": 60, "precision": "fp32", "log_every": 1, "eval_tokens": 99}
    api.run(corpus, tmp_path / "one", ranks=1, **settings)
    with pytest.raises(api.Stopped, match=r"SIGUSR1: step \d+ is saved") as stop:
        api.run(corpus, tmp_path / "two", ranks=2, **settings)
    assert stop.value.signal_number == signal.SIGUSR1
    steps = logged_steps(tmp_path / "two" / "run")
    api.run(corpus, tmp_path / "two", ranks=2, **settings)
    printed = capfd.readouterr()
    assert f"Resuming from step {steps}\n" in printed.err
    assert printed.err.count("2 rank(s)") == 2
    assert "Traceback" not in printed.err
    assert printed.out == ""
    assert losses(tmp_path / "two" / "run") == pytest.approx(losses(tmp_path / "one" / "run"), abs=1e-3)
    assert (tmp_path / "two" / "report.html").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"benchmarks": "nowhere"}, "nowhere: no such file"),
        ({"epocs": 3}, "did you mean epochs"),
        ({"heads": "many"}, "--heads many"),
        ({"heads": 3, "hidden_size": 64}, "cannot be split"),
        ({"tuning_learning_rate": -1}, "--tuning_learning_rate"),
        ({"init": "nonsense"}, "--init nonsense"),
        ({"init": "mean"}, "needs --from_model"),
        ({"train_on": "names"}, "--train_on needs --benchmarks"),
        ({"precision": "bf16", "deepspeed_config": "zero2_fp16"}, "--precision bf16 contradicts zero2_fp16"),
        ({"from_model": "no/such/model"}, "no/such/model"),
        ({"hidden_size": 65}, "cannot be split"),
        ({"ranks": 0}, "--ranks 0"),
    ],
)
def test_a_mistake_for_a_later_stage_is_found_before_the_first(settings, message, corpus, tmp_path):
    with pytest.raises(api.UserError, match=message):
        api.run(corpus, tmp_path / "out", **settings)
    assert not (tmp_path / "out").exists()


def test_the_stages_from_python(corpus, benchmarks, tmp_path):
    names = benchmarks / "names"
    manifest = api.prepare(corpus, tmp_path / "data", vocab_size=400, exclude=names)
    assert [each["split"] for each in manifest["excluded"]] == ["dev", "test"]
    model = api.pretrain(tmp_path / "data", tmp_path / "run", "tiny", steps=2)
    for precision in "bf16", "fp32":  # One process may ask for both.
        [row] = api.evaluate(model, names, tmp_path / precision, seeds=1, epochs=2, precision=precision)
    labelled = api.predict(next((tmp_path / "fp32").rglob("model")), names / "test.txt")
    found = api.score(names / "test.txt", write(tmp_path / "labelled.txt", labelled))
    assert found["f1"] == pytest.approx(row["test"]["f1"], abs=5)
    assert api.report([tmp_path / "run", tmp_path / "fp32"]) == tmp_path / "run" / "report.html"


def test_repair_goes_on_past_a_folder_that_it_cannot_repair(tmp_path):
    run = shutil.copytree(STORED / "xlmr" / "out" / "run", tmp_path / "run")
    before = weights(run)
    with pytest.raises(api.UserError, match="nowhere: not a model"):
        afrilm("repair", tmp_path / "nowhere", run)
    assert weights(run) != before
    assert api.repair(run) == {str(run): []}
    assert "license: mit" in api.card(run / "model", "mit").read_text()
