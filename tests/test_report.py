"""The page and the model card."""

import json
import shutil
import statistics
from html.parser import HTMLParser

import numpy as np
import pytest
import transformers
import yaml
from helpers import write
from huggingface_hub import ModelCard
from hypothesis import given
from hypothesis import strategies as st

import afrilm as api
from afrilm.app.report import charts, fill_mask, published


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, text):
        self.texts.append(text.strip())


def test_the_page_and_the_card_give_the_runs_figures(whole):
    scores = [row["test"]["f1"] for row in json.loads((whole / "scores" / "results.json").read_text())]
    swahili = json.loads((whole / "data" / "manifest.json").read_text())["languages"]["swa"]
    found = Page(whole / "report.html")
    assert any(
        text.startswith(f"{statistics.fmean(scores):.1f} ± {statistics.stdev(scores):.1f} (2) [")
        for text in found.texts
    )
    assert {f"{swahili['tokens']:,}", f"{swahili['tokens'] / swahili['words']:.2f}", "tokens a second"} < set(
        found.texts
    )
    assert {"polyline", "mark"} < found.tags
    assert not found.attributes & {"src", "href"}

    card = ModelCard.load(whole / "run" / "model" / "README.md")
    [result] = card.data.eval_results
    assert (result.dataset_name, result.metric_type) == ("names", "f1")
    assert result.metric_value == pytest.approx(statistics.fmean(scores), abs=0.01)
    assert card.data.language == ["am", "ha", "sw", "yo"]
    assert str(whole.parent) not in card.content + (whole / "report.html").read_text()


def test_corpus_text_stays_text(tmp_path):
    markup = '<script>alert("x")</script> <img src=x onerror=y> {{ 7 * 7 }} & <mask>'
    # A file that is mostly markup would be skipped.
    prose = "".join(f"Leo Amina alisoma kitabu kipya mjini {n}\n" for n in range(70))
    write(tmp_path / "corpus" / "<i>.txt", "".join(f"{markup} {n % 60}\n" for n in range(62)) + prose)
    api.run(tmp_path / "corpus", tmp_path / "<b>", config="tiny", steps=1, held_out=0.2)
    found = Page(tmp_path / "<b>" / "report.html")
    assert f"{markup} 0" in found.texts
    assert "mark" in found.tags
    assert not found.tags & {"script", "img", "i", "b", "mask"}


def test_runs_of_one_name_stand_side_by_side(whole, tmp_path):
    folders = [shutil.copytree(whole, tmp_path / parent / "same") for parent in "ab"]
    texts = Page(api.report(folders, tmp_path / "both.html")).texts
    assert {"same (1)", "same (2)"} < set(texts)
    assert sum(" ± " in text and "(2) [" in text for text in texts) == 2


def test_published_scores_go_by_the_test_text(whole, tmp_path):
    scores = shutil.copytree(whole / "scores", tmp_path / "scores")
    assert "AfriBERTa large" not in Page(api.report(scores)).texts
    hausa = yaml.safe_load(published.CATALOGUE.read_text())[1]
    for path in scores.rglob("result.json"):
        write(path, json.dumps(json.loads(path.read_text()) | {"test_id": hausa["test_id"]}))
    assert {"AfriBERTa large", "90.2"} < set(Page(api.report(scores)).texts)


def test_what_the_user_has_edited_is_not_overwritten(whole, tmp_path):
    out = shutil.copytree(whole, tmp_path / "out")
    card = out / "run" / "model" / "README.md"
    edited = write(card, card.read_text().replace("## Data", "## My data")).read_text()
    api.report(out)
    assert card.read_text() == edited
    with pytest.raises(api.UserError, match="is not a report"):
        api.report(out, write(tmp_path / "thesis.html", "years of work"))
    with pytest.raises(api.UserError, match="nothing to report"):
        api.report(tmp_path)


def test_an_unfinished_run_has_a_report(whole, tmp_path):
    run = shutil.copytree(whole / "run", tmp_path / "run", ignore=shutil.ignore_patterns("model"))
    write(run / "metrics.jsonl", (run / "metrics.jsonl").read_bytes()[:-9])
    assert "not finished" in Page(api.report(run)).texts


def test_fillings_are_the_stock_pipelines(trained):
    [found] = fill_mask.predict_masks(
        trained / "model", {"swa": (sentence := "Leo asubuhi Amina alisoma kitabu kipya")}
    )
    assert found.before + found.hidden + found.after == sentence
    stock = transformers.pipeline("fill-mask", str(trained / "model"), device="cpu")(
        f"{found.before}<mask>{found.after}"
    )
    assert [chance for _, chance in found.guesses] == pytest.approx([each["score"] for each in stock[:3]], abs=1e-5)


@given(st.lists(st.tuples(st.floats(0, 1e10), st.floats(0, 1e6)), min_size=1, max_size=20))
def test_a_point_is_drawn_where_its_axis_says(points):
    chart = charts.chart("", [np.array(points)])
    sizes = {"k": 1e3, "M": 1e6, "G": 1e9}
    places, labels = zip(*reversed(chart.up), strict=True)
    values = [float(label.rstrip("kMG")) * sizes.get(label[-1], 1) for label in labels]
    drawn = float(chart.lines[0][1].split()[0].split(",")[1])
    assert np.interp(drawn, places, values) == pytest.approx(points[0][1], abs=0.01 * (values[0] - values[-1]))
