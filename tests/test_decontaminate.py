"""Benchmark text stays out of the data."""

import random
import re
import unicodedata

import pytest
from helpers import write
from hypothesis import given
from hypothesis import strategies as st
from labelled_samples import FORMATS, LAYOUTS
from test_prepare import prepared, random_lines, shown

from afrilm.core.errors import UserError
from afrilm.core.exclusion import ExcludedSplit, was_excluded
from afrilm.core.formats.datasets import find_datasets
from afrilm.core.formats.examples import ReadOptions, text_fingerprint
from afrilm.core.ngram_hashes import WordHashes
from afrilm.core.overlap import BenchmarkIndex, count_in_shards
from afrilm.data_prep import sources
from afrilm.data_prep.decontaminate import Benchmarks

LONG = "Ní ọjọ́ Ajé , olùkọ́ wa kò ra àgbàdo n ' ime ọjà ńlá náà ."
TEST = [LONG, "Musa ya tafi Kano jiya .", "Habari njema", "አበበ ዛሬ ጠዋት በአዲስ አበባ ትኩስ ቡና ጠጣ ።"]
LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00ff\nsize 9\n"


def columns(sentences):
    return "\n".join("".join(f"{word} O\n" for word in sentence.split()) for sentence in sentences)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["ní ọjọ́ ajé olùkọ́ wa kò ra àgbàdo n'ime ọjà ńlá náà"], [True]),
        ([unicodedata.normalize("NFD", LONG.upper())], [True]),
        (["Ni ojo Aje, oluko wa ko ra agbado nʼime oja nla naa!"], [True]),
        (["Wọ́n ní olùkọ́ wa kò ra àgbàdo nime ọjà rárá"], [True]),
        (["one two three: Ní ọjọ́ Ajé, olùkọ́", "", "wa kò ra àgbàdo four five", "six"], [True, False, True, False]),
        (["Ní ọjọ́ Ajé, olùkọ́ wa kò ra nǹkan kan"], [False]),
        (["An ce “Musa ya tafi Kano jiya” da safe", "Musa ya tafi Kano yau"], [True, False]),
        (["Habari njema!", "Leo ni siku. Habari njema. Karibu", "Alisikia habari njema jana"], [True, True, False]),
        (["አበበ፡ዛሬ፡ጠዋት፡በአዲስ፡አበባ፡ትኩስ፡ቡና፡ጠጣ፡፡"], [True]),
        (["", "..."], [False, False]),
    ],
)
def test_overlap_whatever_the_form(lines, expected):
    assert BenchmarkIndex.of(TEST).overlapping_lines(WordHashes.of(lines)).tolist() == expected


@pytest.mark.parametrize(
    ("benchmark", "line"),
    [
        ("Mzee ana ng'ombe wengi & mbuzi", "Mzee ana ng&#39;ombe wengi &amp;amp; mbuzi"),
        ("Mzee ana ng & apos ; ombe wengi sana", "Mzee ana ng’ombe wengi sana"),
        ("Il a vu l&eacute;t&eacute; ici hier", "Il a vu lété ici hier"),
        ("Ɛli yeɣra adlis ameqqran", "Σli yeγra adlis ameqqran"),
        ("Ɔbaa no kɔɔ sukuu ɛnnɛ", "Ɔbаа nо kͻͻ sukuu єnnԑ"),
        ("Ɗan ƙasa ya ɓata jiya", "Dan kasa ya bata jiya"),
        ("ፀሐይ ዛሬ በጣም ሠራች", "ጸሀይ ዛሬ በጣም ሰራች"),
        ("علي كتاب ٢٥ مدرسة كبيرة", "علی کتـــاب ۲۵ مدرسہ کَبِیره"),
        ("ཁོ་ སང་ཉིན་ སློབ་གྲྭར་ འགྲོ །", "ཁོ་སང་ཉིན་སློབ་གྲྭར་འགྲོ།"),
    ],
)
def test_overlap_through_escapes_and_look_alike_letters(benchmark, line):
    found = BenchmarkIndex.of([benchmark]).overlapping_lines(WordHashes.of(["a&#10;b", line, f"z{line}"]))
    assert found.tolist() == [False, True, False]


PLAIN = "Musa ya tafi Kano jiya da ɗansa"
MARKED_UP = [
    "ha:Musa ha:ya ha:tafi ha:Kano ha:jiya ha:da ha:ɗansa",
    "Musa/np ya/pro tafi/v Kano/np jiya/adv da/p ɗansa/n ./.",
    "Musa_NNP_B-PER ya_PRP_O tafi_VB_O Kano_NNP_B-LOC jiya_RB_O da_IN_O ɗansa_NN_O",
    "Musa|per ya tafi Kano|loc jiya da ɗansa",
    '<ENAMEX TYPE="PER">Musa</ENAMEX> ya tafi <START:loc> Kano <END> jiya da <b>ɗ</b>ansa',
    "[Musa](person) ya tafi [city : Kano] [DATE jiya] da ɗansa",
    "Musa ya tafi [[Birnin Kano|Kano]][3] jiya {{fact}} da ɗansa",
    r'\v 12 Musa ya \w tafi|lemma="tafi"\w* Kano \f + \ft Wani gari.\f* jiya da ɗansa',
    r"Musa ya tafi\nKano jiya da \u0257ansa",
    PLAIN.encode().decode("cp1252"),
]


@pytest.mark.parametrize("marked_up", MARKED_UP)
def test_overlap_through_markup_on_either_side(marked_up):
    for benchmark, line in (marked_up, PLAIN), (PLAIN, marked_up):
        lines = WordHashes.of(["Musa ya tafi Kaduna jiya", line, "na/au kuma <i>ya</i> zo"])
        assert BenchmarkIndex.of([benchmark]).overlapping_lines(lines).tolist() == [False, True, False]


def test_overlap_in_a_script_without_separators_ignores_segmentation():
    words = ["พรุ่งนี้", "ฉัน", "จะ", "ไป", "โรงเรียน", "กับ", "เพื่อน", "ของ", "ฉัน", "ตอน", "เช้า"]
    lines = [f"เขาบอกว่า{''.join(words)}ด้วย", f"เขา{''.join(words[1:-1])}เย็น", f"เขา{''.join(words[2:5])}คนเดียว"]
    found = BenchmarkIndex.of([" ".join(words)]).overlapping_lines(WordHashes.of(lines))
    assert found.tolist() == [True, True, False]


@given(st.lists(st.lists(st.sampled_from(["aa", "bb"]), min_size=8, max_size=12), min_size=2, max_size=8))
def test_matches_are_the_shared_runs_of_eight_words(sentences):
    def runs(words):
        return {tuple(words[start : start + 8]) for start in range(len(words) - 7)}

    test, *lines = sentences
    found = BenchmarkIndex.of([" ".join(test)]).overlapping_lines(
        WordHashes.of([f"x {' '.join(line)} x" for line in lines])
    )
    assert found.tolist() == [bool(runs(line) & runs(test)) for line in lines]


def test_prepare_removes_dev_and_test_text_before_the_tokenizer_sees_it(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK", 1)  # Every line is then a block, so a broken sentence spans two.
    lines = random_lines(40)
    for split, sentences in {"train": lines[:5], "dev": lines[5:8], "test": TEST}.items():
        write(tmp_path / "bench" / f"{split}.txt", columns(sentences))
    leaks = ["a b c አበበ ዛሬ ጠዋት በአዲስ", "አበባ ትኩስ ቡና ጠጣ። d e f"]
    data = prepared(tmp_path, {"a.txt": "\n".join(lines + leaks)}, "--exclude", tmp_path / "bench")
    assert shown(data) == sorted(lines[:5] + lines[8:])
    assert data.manifest.as_json()["languages"]["a"]["dropped"]["benchmark"] == 5
    assert [(each["dataset"], each["split"], each["items"]) for each in data.manifest.as_json()["excluded"]] == [
        ("bench", "dev", 3),
        ("bench", "test", 4),
    ]
    assert not re.search("[ሀ-ፚ]", (data.tokenizer / "tokenizer.json").read_text())


def test_a_plain_list_of_sentences_is_excluded_whole(tmp_path):
    lines = random_lines(80)
    data = prepared(
        tmp_path, {"a.txt": "\n".join(lines)}, "--exclude", write(tmp_path / "secret.txt", "\n".join(lines[:3]))
    )
    assert shown(data) == sorted(lines[3:])


def test_the_order_of_the_benchmarks_makes_no_difference(tmp_path):
    lines = random_lines(80)
    first, second = (write(tmp_path / f"{number}.txt", lines[number]) for number in range(2))
    before = prepared(tmp_path, {"a.txt": "\n".join(lines)}, "--exclude", first, second).manifest
    assert prepared(tmp_path, {}, "--exclude", second, first).manifest == before
    with pytest.raises(UserError, match="excluded has changed"):
        prepared(tmp_path, {}, "--exclude", second)


def test_no_layout_format_seed_or_column_flag_leaks(tmp_path):
    """Each data set has sentences of its own, so that no reader hides another's fault."""
    generator = random.Random(14)
    lines = iter(random_lines(12_000, seed=14, words=(6, 9)))
    scored, surely_train, labelled = set(), set(), []
    for number, (layout, kind) in enumerate((layout, kind) for layout in LAYOUTS for kind in FORMATS):
        folder, is_complete = tmp_path / "bench" / f"set{number}", len(layout) > 2
        for place, split in layout.items():
            sentences = [next(lines) for _ in range(3 if split != "train" or is_complete else 60)]
            kind.write(folder / place.format(kind.suffix), sentences)
            (surely_train if split == "train" and is_complete else scored).update(sentences)
        if kind.flags is not None:
            labelled.append((folder, generator.choice(kind.flags)))

    corpus = {"a.txt": "\n".join(sorted(scored | surely_train))}
    data = prepared(tmp_path, corpus, "--exclude", tmp_path / "bench", "--vocab_size", 400, "--wrong_language", "count")
    assert set(shown(data)) == surely_train

    for folder, flags in labelled:
        for dataset in find_datasets([str(folder)], ReadOptions(split_seed=14, **flags)):
            held_out = [split for name, split in dataset.splits.items() if name != "train"]
            assert held_out and all(was_excluded(data.manifest.excluded, split) for split in held_out), folder


def test_whatever_is_not_surely_train_is_excluded(tmp_path):
    names = ["train.txt", "dev.txt", "test.txt", "test_old.txt", "extra.txt", "hau.devtest", "test/train_trips.txt"]
    lines = random_lines(len(names))
    for name, line in zip(names, lines, strict=True):
        write(tmp_path / name, line)
    write(tmp_path / "info.json", '{\n"size": 3}')
    assert Benchmarks.read([str(tmp_path)], ReadOptions()).texts == set(lines[1:])


def test_a_treebank_is_excluded_as_it_was_written(tmp_path):
    words = [("1", "Il"), ("2", "va"), ("3-4", "au"), ("3", "à"), ("4", "le"), ("5", "marché")]
    path = write(tmp_path / "test.conllu", "".join(f"{number}\t{word}" + "\t_" * 8 + "\n" for number, word in words))
    index = Benchmarks.read([str(path)], ReadOptions()).index()
    assert index.overlapping_lines(WordHashes.of(["Il va au marché."])).all()


def test_nothing_to_exclude_is_an_error(tmp_path):
    write(tmp_path / "test.txt", "")
    with pytest.raises(UserError, match="no text here to exclude"):
        Benchmarks.read([str(tmp_path)], ReadOptions())


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("test.txt", "404: Not Found", "no sentences were recognised"),
        ("test.txt", "<!DOCTYPE html>\n<title>Please sign in to see this file</title>", "no sentences were recognised"),
        ("test.txt", "Musa/n\nya/pro\ntafi/v\nKano/n\njiya/adv\n", "no sentences were recognised"),
        ("test.csv", "tweet_id,label\n" + "1234567,positive\n" * 9, "no sentences were recognised"),
        ("test.txt", LFS_POINTER, "a Git LFS pointer"),
        ("test.parquet", LFS_POINTER, "a Git LFS pointer"),
        ("extra.txt", LFS_POINTER, "a Git LFS pointer"),
    ],
)
def test_an_excluded_file_without_sentences_is_an_error(name, content, message, tmp_path):
    write(tmp_path / "dev.txt", columns(TEST))
    write(tmp_path / name, content)
    with pytest.raises(UserError, match=f"{name}: {message}"):
        Benchmarks.read([str(tmp_path)], ReadOptions())


def test_one_short_sentence_can_be_excluded(tmp_path):
    path = write(tmp_path / "test.txt", columns(["Musa ya zo"]))
    assert "Musa ya zo" in Benchmarks.read([str(path)], ReadOptions()).texts


def test_a_record_of_only_the_seeded_splits_stands_for_that_seed_alone(tmp_path):
    source = [str(write(tmp_path / "all.txt", columns(random_lines(80)).replace(". O", ". B-X")))]
    same, other = ReadOptions(), ReadOptions(split_seed=1)
    splits = find_datasets(source, same)[0].splits
    record = [
        ExcludedSplit(dataset="all", split=n, items=1, fingerprint=text_fingerprint(splits[n])) for n in ("dev", "test")
    ]
    assert Benchmarks.read(source, same).same_as(record)
    assert not Benchmarks.read(source, other).same_as(record)
    assert not was_excluded(record, find_datasets(source, other)[0].splits["test"])
    assert Benchmarks.read(source, other).same_as(Benchmarks.read(source, same).excluded)


def test_counting_test_sentences_in_shards(tmp_path):
    long, lines = random_lines(1, seed=1, words=(30, 30))[0].split(), random_lines(60)
    data = prepared(tmp_path, {"a/train.txt": "\n".join([*lines[:40], " ".join(long)]), "a/dev.txt": lines[40]})
    present = [lines[0], lines[1].upper(), " ".join(lines[2].split()[:5]), " ".join([*long[:27], "zo", "nan"])]
    absent = [*lines[40:], " ".join(long[:10] + lines[50].split()), "...", lines[3].split()[0]]
    prefixed = [" ".join(f"ha:{word}" for word in line.split()) for line in lines[38:42]]
    assert count_in_shards(data, [prefixed]) == [2]
    assert count_in_shards(data, [present, absent, [], [lines[0], lines[0], lines[59]]]) == [4, 0, 0, 2]
