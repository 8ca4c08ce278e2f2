"""From folders to data sets."""

import unicodedata

import datasets
import pytest
from helpers import write
from test_formats import COLUMNS, CSV

from afrilm.core.errors import UserError
from afrilm.core.formats import discovery
from afrilm.core.formats.datasets import find_datasets
from afrilm.core.formats.examples import ReadOptions
from afrilm.core.formats.labels import label_key


def find(path, **options):
    return find_datasets([str(path)], ReadOptions(**options))


def table(labels, header="text,label"):
    return f"{header}\n" + "".join(f"jumla ta {number},{label}\n" for number, label in enumerate(labels))


@pytest.mark.parametrize(
    "expected",
    [
        {"suite": ["training.txt", "development.txt", "testing.txt"]},
        {"suite": ["eng.train", "eng.testa", "eng.testb"]},
        {"suite": ["train/a.txt train/b.txt", "dev/c.txt", "test/d.txt"]},
        {"suite": ["train/1.txt train/2.txt", "dev/1.txt dev/2.txt", "test/1.txt test/2.txt"]},
        {"suite": ["train-00000-of-00002.txt train-00001-of-00002.txt", "validation-00000-of-00001.txt", "test.txt"]},
        {
            "suite/hau": ["hau/train_clean.txt", "hau/dev.txt", "hau/test.txt"],
            "suite/yor": ["yor/yo-train.txt", "yor/validation.txt", "yor/testb.txt"],
        },
        {f"suite/{each}": [f"{each}_{split}.txt" for split in ("train", "dev", "test")] for each in ("hau", "yor")},
        {f"suite/{each}": [f"{split}/{each}.txt" for split in ("train", "dev", "test")] for each in ("news", "tweets")},
    ],
)
def test_each_file_goes_to_its_data_set_and_split(tmp_path, expected):
    expected = {name: [files.split() for files in splits] for name, splits in expected.items()}
    for file in (file for splits in expected.values() for files in splits for file in files):
        write(tmp_path / "suite" / file, f"{file} B-PER\nnan O\n")
    found = {
        dataset.name: [[example.words[0] for example in split.examples] for split in dataset.splits.values()]
        for dataset in find(tmp_path / "suite")
    }
    assert found == expected


def test_each_other_file_is_named_as_skipped(tmp_path, capsys):
    others = ["labels.txt", "README.txt", "extra.txt", "test.txt.orig", "convert.py", ".notes"]
    for name in "train.txt", "dev.txt", "test.txt", *others:
        write(tmp_path / "suite" / "hau" / name, COLUMNS)
    (tmp_path / "suite" / "hau" / "loop").symlink_to(tmp_path / "suite" / "hau")
    assert [dataset.name for dataset in find(tmp_path / "suite" / "hau")] == ["suite/hau"]
    said = capsys.readouterr().err
    assert all(f"hau/{name}: " in said for name in [*others, "loop"])


@pytest.mark.parametrize("other", ["train_noisy.txt", "train.conll", "test_social.txt"])
def test_two_files_for_one_split_are_refused(tmp_path, other):
    for name in "train.txt", "dev.txt", "test_news.txt", other:
        write(tmp_path / name, COLUMNS)
    with pytest.raises(UserError, match="more than one file could be the same split"):
        find(tmp_path)


def test_a_folder_name_with_terminal_codes_or_bad_bytes_gives_a_printable_name(tmp_path):
    folder = tmp_path / "l\x1b[2Jab\udce9"
    write(folder / "test.txt", COLUMNS)
    assert find(folder)[0].name == r"l\x1b[2Jab\xe9"


def test_a_hub_data_set(monkeypatch, capsys):
    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=["a", "b"]))
    labels = {"train": [0, 1], "validation": [1, 0], "test": [-1, -1], "unsupervised": [-1, -1]}
    splits = {
        key: datasets.Dataset.from_dict({"text": ["x", "y"], "label": each}, features) for key, each in labels.items()
    }
    monkeypatch.setattr(discovery, "read_hub", lambda name: {"hau": splits})
    [dataset] = find("someone/news")
    assert dataset.name == "news/hau"
    assert [split.examples[0].tags for split in dataset.splits.values()] == [("a",), ("b",), ()]
    assert "Skipping news/hau unsupervised" in capsys.readouterr().err


@pytest.mark.parametrize("train", ["", "text,label\n"])
def test_an_empty_train_is_absent(tmp_path, train):
    for name, content in {"train.csv": train, "dev.csv": CSV, "test.csv": CSV}.items():
        write(tmp_path / name, content)
    assert list(find(tmp_path)[0].splits) == ["dev", "test"]


def test_labels_that_differ_only_in_spelling_are_one_class(tmp_path):
    for name, labels in {
        "train": ["1", "Siasa", "1.1"],
        "dev": ["1.0", "siasa.", "1.10"],
        "test": ["SIASA", "10"],
    }.items():
        write(tmp_path / f"{name}.csv", table(labels))
    found = [[each.tags[0] for each in split.examples] for split in find(tmp_path)[0].splits.values()]
    assert found == [["1", "Siasa", "1.1"], ["1", "Siasa", "1.10"], ["Siasa", "10"]]


def test_a_thousands_separator_is_no_zero_fraction():
    assert label_key("1") == label_key("1,0") == label_key("1,00") != label_key("1,000")


@pytest.mark.parametrize(
    ("train", "test", "hidden"),
    [
        (table("01"), table([-1, -1]), True),
        (table("01"), table(["", ""]), True),
        (table("01"), table("0" * 30), True),
        (table("01"), table("xy", "text,id"), True),
        (table("01"), table("11"), False),
        (table([-1, 1]), table([-1, -1]), False),
        (COLUMNS, "Ya O\nzo O\n", True),
        (COLUMNS, "Ya _\nzo _\n\nTa _\nci _\n", True),
        (COLUMNS, "Ya\nzo\n\nTa\nci\n", True),
    ],
)
def test_hidden_test_labels(tmp_path, train, test, hidden):
    for name, content in {"train": train, "dev": train, "test": test}.items():
        write(tmp_path / f"{name}.txt", content)
    splits = find(tmp_path)[0].splits
    assert splits["test"].hidden == hidden == (splits["test"].examples[0].tags == ())
    assert splits["test"].tasks == splits["train"].tasks


def test_a_file_with_no_splits_is_split_by_seed_with_duplicates_on_one_side(tmp_path):
    text = "".join(f"ọjọ́\tOUT\n{number}\tB-DATE\n\n" for number in range(300))
    path = write(tmp_path / "all.txt", text + unicodedata.normalize("NFD", text.upper()))

    def numbers(seed):
        [dataset] = find(path, split_seed=seed)
        return [{example.words[1] for example in split.examples} for split in dataset.splits.values()]

    train, dev, test = numbers(0)
    assert len(train) + len(dev) + len(test) == len(train | dev | test) == 300
    assert 15 < len(test) < 45
    assert numbers(0) == [train, dev, test] != numbers(1)
