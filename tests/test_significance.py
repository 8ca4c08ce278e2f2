"""Baselines, intervals, the paired test, and the tables and pages that show them."""

import csv
import json
import shutil

import numpy as np
import pytest
from evaluating import random_model, results
from helpers import afrilm, write
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import afrilm as api
from afrilm.core.example import Example
from afrilm.eval import tasks
from afrilm.eval.analysis import Analysis, ItemCounts
from afrilm.eval.exports import latex_table
from afrilm.eval.significance import Resampled, paired_test


def of_hits(hits):
    size = len(hits)
    return ItemCounts.model_construct(
        size=size, items=np.arange(size), labels=[""] * size, hits=hits, totals=[2] * size
    )


def simulated(generator, seeds, seed_spread, gain=0.0, size=200):
    """Two models on items of varied difficulty. Each has its own liking for each item, and each seed its own level."""
    difficulty, sides = generator.normal(1, 1.5, size), []
    for better in gain, 0:
        skill = difficulty + better + generator.normal(0, 1, size) + generator.normal(0, seed_spread, (seeds, 1))
        sides.append(Resampled.of(list(map(of_hits, (skill + generator.logistic(size=skill.shape) > 0) * 1)), 200))
    return paired_test(*sides)


@pytest.mark.parametrize(("seeds", "seed_spread"), [(3, 0), (3, 0.3), (5, 0.6)])
def test_false_alarms_are_as_rare_as_it_claims(seeds, seed_spread):
    generator = np.random.default_rng(0)
    alarms = sum(simulated(generator, seeds, seed_spread).p_value < 0.05 for _ in range(400))
    print(f"{alarms / 4}% of false alarms")
    # Where seeds do not differ at all, it errs on the side of caution.
    assert stats.binomtest(alarms, 400, 0.05, "two-sided" if seed_spread else "greater").pvalue > 0.01
    assert alarms > 4


def test_a_real_difference_is_found():
    generator = np.random.default_rng(0)
    found = [simulated(generator, 3, 0.1, gain=1) for _ in range(20)]
    assert sum(each.p_value < 0.05 and each.interval[0] > 0 for each in found) >= 17


def test_the_interval_of_an_accuracy_is_the_binomials():
    expected = stats.binomtest(800, 1000).proportion_ci()
    found = Resampled.of([of_hits([1] * 800 + [0] * 200)])
    assert found.interval == pytest.approx((100 * expected.low, 100 * expected.high), abs=0.3)
    assert paired_test(found, found).p_value == 1


def _sentences(tags, size):
    return st.lists(st.sampled_from(tags), min_size=size, max_size=size).map(
        lambda each: Example(("w",) * size, tuple(each))
    )


ITEMS = {
    "ner": _sentences(["O", "B-A", "I-A", "B-B", "I-B"], 5),
    "pos": _sentences(["N", "V"], 3),
    "classify": _sentences(list("abcd"), 1),
    "multilabel": st.sets(st.sampled_from("abc")).map(lambda each: Example(("w",), tuple(sorted(each)))),
    "parse": st.builds(
        lambda heads, relation: Example(("w", "w"), (), heads, (relation, "root")),
        st.sampled_from([(2, 0), (0, 1)]),
        st.sampled_from(["obj", "obl", "obl:tmod"]),
    ),
}


@pytest.mark.parametrize("name", ITEMS)
@given(data=st.data(), strict=st.booleans())
def test_the_items_counts_give_the_headline_score(name, data, strict):
    task, (gold, predicted) = (
        tasks.named(name),
        zip(*data.draw(st.lists(st.tuples(ITEMS[name], ITEMS[name]), min_size=2, max_size=6)), strict=True),
    )
    if analysis := Analysis.of(task, gold, gold, predicted, None, [], strict):
        expected = task.score(gold, predicted, strict)[task.headline]
        assert Resampled.of([analysis.counts], 9).scores[0] == pytest.approx(expected, abs=1e-3)


def tagged(text, probabilities=()):
    words, tags = zip(*(word.split("/") for word in text.split()), strict=True)
    return Example(words, tags, line=7, probabilities=probabilities)


def test_an_analysis_of_entities():
    train, gold = [tagged("Kano/B-LOC da/O")], [tagged("Kano/B-LOC Musa/B-PER ya/O Zaria/B-LOC Ali/B-PER")]
    predicted = [tagged("Kano/B-LOC Musa/B-LOC ya/B-PER Zaria/O Ali/B-PER", (1, 0.6, 0.9, 0.7, 1))]
    found = Analysis.of(tasks.named("ner"), train, gold, predicted, None, [], False)
    assert (found.seen, found.unseen) == ((1, 1), (1, 3))
    assert [(each.before, each.text, each.gold, each.predicted) for each in found.mistakes] == [
        ("Kano Musa", "ya", None, "PER"),
        ("Kano Musa ya", "Zaria", "LOC", None),
        ("Kano", "Musa", "PER", "LOC"),
    ]


def test_the_baselines():
    def labelled(task, train, example):
        return tasks.named(task).baseline(train)([example])[0]

    train = [tagged("Jihar/B-LOC Kano/I-LOC da/O Kano/B-ORG"), tagged("da/B-PER da/O")]
    assert labelled("ner", train, tagged("Kano/O da/O Jihar/O Kano/O")).tags == ("B-ORG", "O", "B-LOC", "I-LOC")
    train = [tagged("a/N a/V a/V kusoma/INF b/N c/N")]
    assert labelled("pos", train, tagged("a/_ kuchoma/_ z/_")).tags == ("V", "INF", "N")
    train = [Example(("a", "b", "c"), (), (0, 1, 2), ("root", "obj", "det"))]
    parsed = labelled("parse", train, Example(("c", "b", "c")))
    assert (parsed.heads, parsed.relations) == ((0, 1, 2), ("root", "obj", "det"))
    train = [Example((text,), (label,)) for text, label in [("kwallon kafa", "sport"), ("zaben gwamna", "politics")]]
    assert labelled("classify", train, Example(("ZABE",))).tags == ("politics",)


def test_each_score_stands_beside_its_baseline(scores):
    baselines = {row["task"]: row["baseline"] for row in results(scores)}
    assert baselines["ner"]["test"]["f1"] == baselines["pos"]["dev"]["accuracy"] == 100
    assert 20 < baselines["parse"]["test"]["uas"] < 70
    rows = {
        (row["task"], row["metric"]): row for row in csv.DictReader((scores / "results.csv").read_text().splitlines())
    }
    las = rows["parse", "las"]
    assert (
        float(las["baseline"]) == round(baselines["parse"]["test"]["las"], 2) < float(las["low"]) <= float(las["mean"])
    )
    compared = {row["task"]: row for row in csv.DictReader((scores / "comparisons.csv").read_text().splitlines())}
    assert float(compared["parse"]["p"]) < 0.01


def test_users_text_stays_text_in_latex():
    text = latex_table(["a", "b"], [[r"[x] \input{y} 5% $_&#~^", "1 ± 2 †"]], 1, ["a\nnote"])
    assert (
        r"{[}x] \textbackslash{}input\{y\} 5\% \$\_\&\#\textasciitilde{}\textasciicircum{} & 1 $\pm$ 2 \dag{} \\"
        in text
    )
    assert "% a note\n\\begin{tabular}{lr}\n\\toprule" in text


def test_run_compares_with_another_model(whole, whole_words, tokenizer, tmp_path):
    out, other = shutil.copytree(whole, tmp_path / "out"), random_model(tmp_path / "=other", tokenizer, "bert")
    with pytest.raises(api.UserError, match="nowhere"):
        afrilm(*whole_words, "--out", out, "--compare_with", other, tmp_path / "nowhere")
    assert len(results(out / "scores")) == 2
    afrilm(*whole_words, "--out", out, "--compare_with", other, "--workers", 1)
    assert sorted(row["model"] for row in results(out / "scores")) == ["=other", "=other", "whole", "whole"]
    pairs = [
        (row["model"], row["against"])
        for row in csv.DictReader((out / "scores" / "comparisons.csv").read_text().splitlines())
    ]
    assert pairs == [("whole", "'=other"), ("whole", "baseline"), ("'=other", "baseline")]
    page = (out / "report.html").read_text()
    assert all(
        part in page for part in ("Is the difference real?", "ner f1: =other", "entities seen in training", "<mark>")
    )


def test_the_report_quotes_mistakes_as_text(trained, tmp_path):
    for split in "train", "dev":
        write(tmp_path / "set" / f"{split}.csv", "text,label\n" + "chai,<i>\nkitabu,b\n" * 8)
    write(tmp_path / "set" / "test.csv", "text,label\n<script>chai,<i>\n<script>chai,b\n")
    api.evaluate(trained / "model", tmp_path / "set", tmp_path / "out", seeds=1, epochs=1)
    page = api.report(tmp_path / "out").read_text()
    assert "&lt;script&gt;chai" in page
    assert "<script" not in page
    assert "<i>" not in page
    [analysis] = tmp_path.rglob("analysis.json")
    assert len(json.loads(analysis.read_bytes())["mistakes"]) == 1


def test_strict_counts_use_the_scheme_of_the_whole_gold_split():
    task = tasks.named("ner")
    gold = [Example(("a", "b"), ("B-A", "E-A"))] * 2
    predicted = [gold[0], Example(("a", "b"), ("B-A", "I-A"))]  # Well formed only as IOB2.
    counts = Analysis.of(task, gold, gold, predicted, None, [], True).counts
    assert (counts.hits, counts.totals) == ([1, 0], [2, 1])
    assert task.score(gold, predicted, strict=True)["f1"] == pytest.approx(200 / 3)
    assert task.score(gold[:1], predicted[1:], strict=True)["f1"] == 0
