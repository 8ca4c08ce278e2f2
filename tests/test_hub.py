"""Corpora on the Hub. `datasets` itself does the loading, from a folder that is laid out as a repository is."""

import json

import datasets
import pyarrow.parquet as pq
import pytest
from helpers import afrilm, write
from test_corpus import LINES, RECORDS, parquet, text_of
from test_prepare import ENGLISH

from afrilm.core.errors import UserError
from afrilm.core.hub import read_hub
from afrilm.core.shards import PreparedData
from afrilm.data_prep.config import CleanConfig
from afrilm.data_prep.show import decoded
from afrilm.data_prep.size import measure_corpus
from afrilm.data_prep.sources import find_corpus


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Writes the repository that every Hub name then stands for."""
    folder = tmp_path / "text"
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    for real in datasets.load_dataset, datasets.load_dataset_builder, datasets.get_dataset_config_names:
        monkeypatch.setattr(
            datasets, real.__name__, lambda _, *rest, real=real, **options: real(str(folder), *rest, **options)
        )

    def publish(files):
        names = dict.fromkeys(path.split("/")[0] for path in files if "/" in path)
        configurations = "".join(f"- config_name: '{name}'\n  data_dir: '{name}'\n" for name in names)
        for path, content in {"README.md": f"---\nconfigs:\n{configurations}---\n", **files}.items():
            write(folder / path, content)

    return publish


def records(*texts):
    return "".join(json.dumps({"text": text}) + "\n" for text in texts)


def test_the_named_configurations_are_streamed_as_languages(hub, tmp_path, data, capsys):
    hub(
        {
            "yor_Latn/train.jsonl": records(*LINES, ENGLISH),
            "yor_Latn/test.jsonl": records("a b c d e f"),
            "20231101.ha/train.jsonl": records("g h i j k l"),
            "eng_Latn/train.jsonl": "never read",
        }
    )
    words = ["prepare", "a/text:yor_Latn,20231101.ha", "--out", tmp_path / "data", "--tokenizer", data / "tokenizer"]
    afrilm(*words)
    prepared = PreparedData.open(tmp_path / "data")
    assert list(decoded(prepared, None, "train")) == ["g h i j k l", *LINES]  # The language filter knew Yoruba.
    assert list(decoded(prepared, "yor", "eval")) == ["a b c d e f"]
    assert prepared.manifest.hub_dataset == "a/text"
    assert not list(tmp_path.glob("cache/**/*.arrow"))

    # Release 0.2 stored the fingerprints of the library's cache.
    old = prepared.manifest.model_copy(update={"inputs": dict.fromkeys(prepared.manifest.inputs, "0123456789abcdef")})
    for manifest in prepared.manifest, old:
        manifest.write(tmp_path / "data" / "manifest.json")
        afrilm(*words)
        assert "already prepared" in capsys.readouterr().err


def test_a_cap_ends_the_stream(hub, tmp_path, data):
    hub({"yor/train-0.jsonl": RECORDS * 600, "yor/train-1.jsonl": "never read"})
    afrilm(
        "prepare", "a/text", "--out", tmp_path / "data", "--tokenizer", data / "tokenizer", "--max_language_mb", 1e-3
    )
    assert PreparedData.open(tmp_path / "data").manifest.languages["yor"].kept == 15
    assert measure_corpus("a/text", CleanConfig(max_language_mb=1e-3)).size <= 1000
    with pytest.raises(UserError, match="a/text:yor: reading from the Hub failed"):
        list(find_corpus("a/text", CleanConfig()).sources[0].blocks())


def test_only_the_text_column_of_parquet_is_read(hub, tmp_path):
    content = bytearray(parquet(audio=[bytes([index]) * 2000 for index in range(len(LINES))], text=LINES))
    audio = pq.read_metadata(write(tmp_path / "intact.parquet", bytes(content))).row_group(0).column(0)
    start = audio.dictionary_page_offset
    content[start : start + audio.total_compressed_size] = b"\xff" * audio.total_compressed_size  # Unreadable.
    hub({"yor/train.parquet": bytes(content)})
    assert text_of(find_corpus("a/text", CleanConfig())).split() == " ".join(LINES).split()
    with pytest.raises(UserError, match="reading from the Hub failed"):
        text_of(find_corpus("a/text", CleanConfig(text_field="body")))


@pytest.mark.parametrize("read", [read_hub, lambda name: find_corpus(name, CleanConfig())])
def test_too_many_configurations_or_a_script_get_a_message(read, hub):
    hub({f"{name}/train.jsonl": RECORDS for name in ["hau_Latn", *(f"x{number}" for number in range(40))]})
    with pytest.raises(UserError, match="has 41 configurations; name those that you want, as in a/text:hau_Latn"):
        read("a/text")
    hub({"text.py": "raise SystemExit"})
    with pytest.raises(UserError, match=r"a/text: .* is a script.*`afrilm fetch`"):
        read("a/text")
