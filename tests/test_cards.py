"""Cards, read back as the Hub reads them."""

import re
import shutil
from dataclasses import dataclass, replace

import pytest
import yaml
from helpers import write
from huggingface_hub import ModelCard
from hypothesis import given, settings
from hypothesis import strategies as st
from stored_samples import STORED

from afrilm.core import cards
from afrilm.core.errors import UserError
from afrilm.core.model_record import ModelRecord

MODEL = STORED / "xlmr" / "out" / "run" / "model"
RECORD = ModelRecord.read(MODEL / "afrilm.json")


@dataclass(frozen=True)
class Score:
    dataset: str = "news"
    mean: float = 61.239
    teacher_names: str = ""
    task: str = "ner"
    hub_task: str = "token-classification"
    metric: str = "f1"
    split: str = "test"
    model: str = "mine"


def scores_on(card):
    return [(each.dataset_name, each.task_name, each.metric_value) for each in card.data.eval_results or []]


@pytest.fixture
def model(tmp_path):
    return shutil.copytree(MODEL, tmp_path / "model")


def test_languages_are_iso_codes_and_only_hub_names_are_linked():
    languages = dict.fromkeys(["hau_Latn", "20231101.yo", "Amharic", "hausa", "pcm", "scraped", "nor"], 10)
    record = RECORD.model_copy(update={"languages": languages, "hub_dataset": "owner/text"})
    data = ModelCard(cards.pretrained_card(record)).data
    assert (data.language, data.datasets) == (["ha", "yo", "am", "pcm", "no"], ["owner/text"])
    for source, linked in ("google-bert/bert-base-cased", "google-bert/bert-base-cased"), ("my model", None):
        record = ModelRecord.model_validate(RECORD.as_json() | {"foreign_source": source})
        assert ModelCard(cards.pretrained_card(record)).data.base_model == linked
        assert record.as_json()["foreign_source"] == source


@settings(max_examples=15)
@given(st.lists(st.text("ab/ .-ọ̀́አ:#", min_size=1, max_size=6), min_size=1, max_size=6, unique=True))
def test_each_data_set_keeps_its_own_score_under_a_type_that_the_hub_takes(names):
    names = [*names, "ọjọ́", "ọjọ̀", "v1/news", "v2/news", "v1-news"]
    scores = [Score(name, number + 0.254) for number, name in enumerate(names)]
    scores.append(replace(scores[0], task="pos", metric="accuracy", mean=90))
    card = ModelCard(cards.pretrained_card(RECORD, scores, "table"))
    assert scores_on(card) == [*((name, "ner", n + 0.25) for n, name in enumerate(names)), (names[0], "pos", 90)]
    types = {each.dataset_type for each in card.data.eval_results}
    assert len(types) == len(names)
    assert all(re.fullmatch(r"[\w-][\w.-]*", each, re.ASCII) for each in types)


def test_the_body_has_the_perplexity_and_the_settings_that_applied():
    update = {"held_out_loss": {"yor": 2.0}, "recipe": {"learning_rate": 0.003, "dropout": 0.0, "time": None}}
    text = cards.pretrained_card(RECORD.model_copy(update=update))
    assert "| 2.000 | 7.4 |" in text
    assert yaml.safe_load(re.search(r"```yaml\n(.*?)```", text, re.DOTALL)[1]) == {"learning_rate": 0.003, "dropout": 0}


def test_new_scores_keep_the_licence_and_dev_never_replaces_test(model):
    cards.set_license(model, "CC BY-NC 4.0")
    cards.update_scores(model, [Score()], "table")
    cards.update_scores(model, [Score(split="dev", mean=99)], "table")
    card = ModelCard.load(model / "README.md")
    assert (card.data.license, scores_on(card)) == ("cc-by-nc-4.0", [("news", "ner", 61.24)])
    with pytest.raises(UserError, match=r"such as apache-2\.0"):
        cards.set_license(model, "apache2")


def test_an_edited_card_takes_a_licence_and_keeps_its_owners_words(model, capsys):
    write(model / "README.md", (model / "README.md").read_text() + "Thanks to my supervisor.\n")
    cards.set_license(model, "mit")
    cards.update_scores(model, [Score()], "table")
    card = ModelCard.load(model / "README.md")
    assert card.data.license == "mit"
    assert card.text.endswith("Thanks to my supervisor.\n")
    assert "has been edited" in capsys.readouterr().err


@pytest.mark.parametrize("front_matter", ["a: [", "- a list"])
def test_broken_front_matter_gets_a_message(front_matter, model):
    write(model / "README.md", f"---\n{front_matter}\n---\n")
    with pytest.raises(UserError, match="front matter cannot be read"):
        cards.set_license(model, "mit")
