"""Which files of a corpus are read, as what, and in which language. Nothing here learns a tokenizer."""

import bz2
import gzip
import io
import json
import lzma
import os
import tarfile
import unicodedata
import zipfile
from compression import zstd

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import write

from afrilm.core import text as text_module
from afrilm.core.console import say, show_table
from afrilm.core.errors import UserError, as_command
from afrilm.core.languages import language_code, language_codes
from afrilm.data_prep import size, sources
from afrilm.data_prep.clean import normalise
from afrilm.data_prep.config import CleanConfig
from afrilm.data_prep.sources import find_corpus

LINES = [f"Ní ọjọ́ {number} olùkọ́ wa ra àgbàdo púpọ̀ nínú ọjà." for number in range(40)]
TEXT = "\n".join(LINES) + "\n"
ENGLISH = "".join(f"The weather will be cold and wet in the north for the next {n} days.\n" for n in range(40))
RECORDS = "".join(json.dumps({"id": 1, "text": line}) + "\n" for line in LINES)
WIKI = "".join(
    f'<doc id="{n}" url="x" title="Ọjà &amp; oko">\nỌjà &amp; oko\n\n{LINES[n]}\n\n{LINES[n + 1]}\n\n</doc>\n'
    for n in range(0, 40, 2)
)


def encoded(content):
    return content.encode() if isinstance(content, str) else content


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(members, mode="w:gz"):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode=mode) as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(encoded(content))
            archive.addfile(entry, io.BytesIO(encoded(content)))
    return buffer.getvalue()


def parquet(**columns):
    pq.write_table(pa.table(columns), buffer := io.BytesIO())
    return buffer.getvalue()


def found(tmp_path, files, given="", **settings):
    for path, content in files.items():
        write(tmp_path / "corpus" / path, content)
    return find_corpus(str(tmp_path / "corpus" / given), CleanConfig(**settings))


def text_of(corpus):
    return "".join(block for source in corpus.sources for block in source.blocks())


SAME_TEXT = {
    "folder": {"yor/a.txt": "\n".join(LINES[:9]), "yor/more/b": "\n".join(LINES[9:])},
    "gz": {"yor.txt.gz": gzip.compress(TEXT.encode())},
    "xz": {"yor/a.xz": lzma.compress(TEXT.encode())},
    "bz2": {"yor/AA/wiki_00.bz2": bz2.compress(WIKI.encode())},
    "zstd": {"yor/1.jsonl.zst": zstd.compress(RECORDS.encode())},
    "unpacked by the browser": {"yor.txt.gz": TEXT},
    "downloaded again": {"yor.txt (1).gz": gzip.compress(TEXT.encode())},
    "downloaded by wget": {"yor.jsonl.gz.1": gzip.compress(RECORDS.encode())},
    "zip": {"yor/train.zip": zipped({"train.txt": TEXT, "__MACOSX/._train.txt": b"\xff"})},
    "zip with no suffix": {"yor/download": zipped({"a.txt.gz": gzip.compress(TEXT.encode())})},
    "tar": {"yor.tar": tarred({"./b.txt": "\n".join(LINES[9:]), "./a.txt": "\n".join(LINES[:9])}, "w")},
    "tar.zst": {"yor.tar.zst": tarred({"a.parquet": parquet(text=LINES)}, "w:zst")},
    "jsonl": {"yor.jsonl": RECORDS},
    "ndjson": {"yor/a.ndjson": RECORDS},
    "json lines as text": {"yor.txt": RECORDS},
    "json array": {"yor.json": json.dumps([{"text": line} for line in LINES], indent=1)},
    "json array on one line": {"yor.json": json.dumps([{"text": line} for line in LINES])},
    "parquet": {"yor/part-0.parquet": parquet(text=["\r\n".join(LINES[:5]), *LINES[5:], None])},
    "wikiextractor": {"yor/AA/wiki_00": WIKI},
    "wikiextractor json": {"yor/AA/wiki_00": RECORDS},
    "leipzig": {
        "yor_news_2020_10K.tar.gz": tarred(
            {
                "x/yor_news_2020_10K-sentences.txt": "".join(f"{7 * n}\t{line}\n" for n, line in enumerate(LINES)),
                "x/yor_news_2020_10K-words.txt": "1\tọjà\t40\n2\twa\t40\n",
                "x/yor_news_2020_10K-sources.txt": "1\thttps://example.org/a\t2020-01-01\n",
            }
        )
    },
    "numbered list": {"yor.txt": "".join(f"{n}. {line}\n" for n, line in enumerate(LINES, 1))},
    "bom-crlf": {"yor.txt": "\ufeff" + TEXT.replace("\n", "\r\n")},
    "cr": {"yor.txt": TEXT.replace("\n", "\r")},
    "decomposed": {"yor.txt": unicodedata.normalize("NFD", TEXT)},
    "spaces": {
        "yor.txt": TEXT.replace(" wa ", "\u2028wa\u00a0")
        .replace(" ra", "  \t \u200b r\u00ada")
        .replace("\n", " \n\ufeff")
    },
}


@pytest.mark.parametrize("kind", SAME_TEXT)
def test_every_form_of_a_text_gives_the_same_lines(kind, tmp_path):
    corpus = found(tmp_path, SAME_TEXT[kind])
    assert {(source.language, source.split) for source in corpus.sources} == {("yor", "train")}
    assert list(filter(None, normalise(text_of(corpus)))) == LINES


@pytest.mark.parametrize("block", [1, 2**20])
def test_a_wikiextractor_document_is_one_document(block, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK", block)
    documents = text_of(found(tmp_path, {"yor/AA/wiki_00": WIKI})).split("\n\n")
    assert documents == [f"{LINES[n]}\n{LINES[n + 1]}" for n in range(0, 40, 2)] + [""]


def test_sentences_that_begin_with_numbers_keep_them(tmp_path):
    text = "".join(f"{1960 + n} {line}\n" for n, line in enumerate(LINES))
    assert text_of(found(tmp_path, {"yor.txt": text})) == text


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("", {"hau.txt": "hau", "Yorùbá.txt": "Yorùbá", "swh_Latn/0.txt": "swh_Latn", "20231101.ig/a": "20231101.ig"}),
        ("", {"train/train.hau": "hau", "eval/eval.hau": "hau eval", "train.xyz": "xyz", "yor_train.txt": "yor"}),
        ("", {"hau/train.clean.txt": "hau", "xyz/train.clean.txt": "xyz", "hau/bbc.txt": "hau", "hau/it.txt": "hau"}),
        ("", {"hau/news.txt": "hau", "hau/val.txt": "hau eval", "hau/dev_clean.txt": "hau eval", "hau/latest": "hau"}),
        ("", {"test/hau.txt": "hau eval", "hau_Latn_dev.txt": "hau_Latn eval", "dev_am.txt": "am eval"}),
        ("", {"raw/hau.txt": "hau", "raw/2020/yor.txt": "yor", "hau_news.txt": "hau", "hau (2).txt": "hau"}),
        ("", {"my_corpus.txt": "my_corpus", "mine/trt.txt": "mine", "trt/it.txt": "trt", "hau - Copy.txt": "hau"}),
        ("", {"part-0001.txt": "corpus", "0002.txt": "corpus", "AA/wiki_00": "corpus"}),
        ("", {"train.en": "en", "train.sw": "sw", "hawiki-20231101/AB/wiki_01": "ha"}),
        ("hau", {"hau/news.txt": "hau", "hau/bbc.txt": "hau", "hau/trt.txt": "hau", "hau/dev.txt": "hau eval"}),
        ("hau", {"hau/AA/wiki_00": "hau", "hau/AB/wiki_00": "hau"}),
        ("hau", {"hau/part_aa": "hau", "hau/part_ab": "hau"}),
        ("hau/news.txt", {"hau/news.txt": "hau"}),
        ("run", {"run/run/a.txt": "run", "run/kin/a.txt": "kin"}),
        ("corpus-afrikaans", {"corpus-afrikaans/afr/a.txt": "afr"}),
        ("hausa-project", {"hausa-project/hau/a.txt": "hau", "hausa-project/yor/a.txt": "yor"}),
        ("hausa_news", {"hausa_news/it.txt": "hausa", "hausa_news/sport.txt": "hausa"}),
        ("ml", {"ml/hau.txt": "hau", "ml/yor.txt": "yor"}),
    ],
)
def test_languages_and_splits_come_from_names(given, expected, tmp_path):
    corpus = found(tmp_path, dict.fromkeys(expected, TEXT), given)
    by_name = {source.name: f"{source.language} {source.split}".removesuffix(" train") for source in corpus.sources}
    folder = given.split("/")[0]
    assert by_name == {name.removeprefix(f"{folder}/"): value for name, value in expected.items()}


@pytest.mark.parametrize(
    ("name", "folder"), [("text (1).zip", "text"), ("download.zip", "text-main"), ("test_data.tgz", "test_data")]
)
def test_an_archive_is_a_folder_of_languages_whatever_it_is_called(name, folder, tmp_path):
    members = {f"{folder}/hau.txt": TEXT, f"{folder}/yor/a.txt": TEXT}
    corpus = found(tmp_path, {name: zipped(members) if name.endswith("zip") else tarred(members)}, name)
    assert [(source.language, source.split) for source in corpus.sources] == [("hau", "train"), ("yor", "train")]


def test_names_that_are_no_language_are_said_and_a_flag_settles_them(tmp_path, capsys):
    found(tmp_path, {"news.txt": TEXT, "books.txt": TEXT, "hau.txt": TEXT, "Yoruba.txt": TEXT}).describe()
    printed = capsys.readouterr().err
    assert "name books, news. " in printed
    assert "--language" in printed
    corpus = found(tmp_path, {}, language="yor")
    assert [(each.name, each.language) for each in corpus.sources] == [
        (name, "yor") for name in ("Yoruba.txt", "books.txt", "news.txt")
    ]
    assert list(corpus.skipped) == ["hau.txt"]
    for given in "ben", "ben/a.txt":  # A user's folder, and not Bengali.
        corpus = found(tmp_path / "flag", {"ben/a.txt": TEXT, "ben/b.txt": TEXT}, given, language="yor")
        assert ({each.language for each in corpus.sources}, corpus.skipped) == ({"yor"}, {})
    with pytest.raises(UserError, match="are not names of languages; give --language"):
        found(tmp_path, {f"story{'x' * n}.txt": TEXT for n in range(60)})


@pytest.mark.parametrize(
    "names",
    [("swa/a.en-sw.sw", "swa/a.en-sw.en"), ("swa/train.sw", "swa/train.fr"), ("swa/news.txt", "swa/english.txt")],
)
def test_the_other_side_of_parallel_text_is_left_out(names, tmp_path):
    corpus = found(tmp_path, {names[0]: TEXT, names[1]: ENGLISH})
    assert [(source.name, source.language) for source in corpus.sources] == [(names[0], "swa")]
    assert list(corpus.skipped) == [names[1]]
    assert [f"swa/{name}" for name in found(tmp_path, {}, "swa").skipped] == [names[1]]


def test_each_file_is_used_or_named_with_the_reason(tmp_path, capsys):
    used = ["_part1.txt", "notice_2021.txt", "license-renewal.txt", "notice/a.txt", "story.tok", "english.txt"]
    left_out = {
        "README": (TEXT, "documentation"),
        "LICENSE-MIT.txt": (TEXT, "documentation"),
        ".hidden.txt": (TEXT, "hidden"),
        "news.txt~": (TEXT, "backup"),
        "b.csv": ("text\n", "a table"),
        "pairs.txt": (TEXT.replace(" wa ", "\t"), "a table"),
        "names.txt": ("Adé B-PER\nlọ O\nsí O\nÈkó B-LOC\n\n" * 9, "CoNLL"),
        "topics.txt": ("".join(f"__label__news {line}\n" for line in LINES), "fastText"),
        "page": (f"<!DOCTYPE html>\n{TEXT}", "markup"),
        "paragraphs.txt": ("".join(f"<p>{line}</p>\n" for line in LINES), "markup"),
        "notes.docx": (zipped({"word/document.xml": TEXT}), "a document"),
        "photo.jpg": (b"\xff\xd8\xff\0", "not UTF-8"),
        "urls": ("https://example.org/a\n" * 9, "does not look like running text"),
        "dataset_info.json": ('{\n "rows": 40\n}', "--text_field"),
    }
    for name, target in {"loop": tmp_path / "corpus", "gone.txt": tmp_path / "nowhere"}.items():
        (tmp_path / "corpus/hau").mkdir(parents=True, exist_ok=True)
        (tmp_path / "corpus/hau" / name).symlink_to(target)
    os.mkfifo(tmp_path / "corpus/hau/pipe.txt")
    files = dict.fromkeys(used, TEXT) | {name: content for name, (content, _) in left_out.items()}
    files["outer.zip"] = zipped({"inner.zip": zipped({"a.txt": TEXT})})
    corpus = found(tmp_path, {f"hau/{name}": content for name, content in files.items()})
    assert sorted(source.name for source in corpus.sources) == sorted(f"hau/{name}" for name in used)
    reasons = {name: reason for name, (_, reason) in left_out.items()}
    reasons |= {"loop": "link", "gone.txt": "broken", "pipe.txt": "regular", "outer.zip/inner.zip": "archive"}
    corpus.describe()
    printed = capsys.readouterr().err.splitlines()
    assert len(corpus.skipped) == len(reasons)
    for name, reason in reasons.items():
        assert any(f"hau/{name}" in line and reason in line for line in printed), name


def with_zip_field(offset, value):
    """A zip archive with one byte of its directory's entry changed."""
    archive = bytearray(zipped({"a.txt": TEXT}))
    archive[archive.index(b"PK\1\2") + offset] = value
    return bytes(archive)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", TEXT.encode() + "café".encode("cp1252"), r"a.txt:41: this is not UTF-8"),
        ("train.hau", TEXT.encode("utf-16"), r"train.hau:1: this is not UTF-8"),
        ("a.txt", "plain words".encode("utf-16-le"), r"a.txt:1: this is not UTF-8"),
        ("a.txt.gz", gzip.compress(TEXT.encode())[:-20], r"a.txt.gz: the archive is damaged"),
        ("a.txt.bz2", bz2.compress(TEXT.encode())[:30] + bytes(99), r"a.txt.bz2: the archive is damaged"),
        ("a.txt.zst", zstd.compress(TEXT.encode())[:-20], r"a.txt.zst: the archive is damaged"),
        ("a.tar", tarred({"a.txt": TEXT}, "w")[:1000], r"a.tar.*: the archive is damaged"),
        ("a.zip", zipped({"a.txt": TEXT})[:-30], r"a.zip: the archive is damaged"),
        ("a.zip", with_zip_field(8, 1), r"a.zip: the archive has a password"),
        ("a.zip", with_zip_field(10, 9), r"a.zip: .*Deflate64"),
        ("a.jsonl", '{"text": "a"}\n{"text": ', r"a.jsonl:2: not valid JSON"),
        ("a.jsonl", '{"text": "\\ud83d"}', r"a.jsonl:1: not valid JSON"),
        ("a.jsonl", '{"text": ' + "[" * 10**6, r"a.jsonl:1: .*nested too deeply"),
        ("a.jsonl", '{"body": "a"}', r"a.jsonl:1: .* body with --text_field"),
        ("a.parquet", "text", r"a.parquet: cannot be read as Parquet"),
        ("a/b.csv", "text\n", r"no text here \(a/b.csv: not running text"),
        ("a.txt", "first\n" + "x" * (text_module.LONGEST_LINE + 2**21), r"a.txt:2: a line of over"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_bad_input_gets_a_message(name, content, message, tmp_path):
    with pytest.raises(UserError, match=message):
        text_of(found(tmp_path, {name: content}))


def test_a_size_limit_counts_decompressed_bytes(tmp_path):
    path = write(tmp_path / "a.gz", gzip.compress("ọ\n".encode() * 10_000))
    assert path.stat().st_size < 200
    assert len(text_module.read_text(path, limit=40_000)) == 20_000
    with pytest.raises(UserError, match=r"a\.gz: over"):
        text_module.read_text(path, limit=39_999)


def test_html_escapes_are_undone_and_nothing_else():
    escaped = "ng&apos;ombe ng&amp;#39;ambo &#x1EB9; A&amp;B&#10;C R&D; ?a=1&copy=2 &nonsense;"
    assert text_module.unescape_html(escaped) == "ng'ombe ng'ambo ẹ A&B C R&D; ?a=1&copy=2 &nonsense;"


def test_terminal_codes_in_names_are_spelt_out(capsys):
    name = "a\x1b[2J\x9b\udce9"
    say(name)
    show_table([name], [[name]])
    with pytest.raises(SystemExit) as stop, as_command():
        raise UserError(name)
    assert (capsys.readouterr().err + str(stop.value)).count(r"a\x1b[2J\x9b\xe9") == 4


def test_language_names_as_the_field_writes_them():
    assert {language_code(name) for name in ("ha", "hau", "Hausa", "HAU", "hau_Latn", "20231101.ha", "ha-NG")} == {"ha"}
    names = ["swh_Latn", "Kiswahili", "Yorùbá", "afaanoromoo", "gaz_Latn", "gahuza", "pidgin", "isiXhosa", "twi"]
    assert language_codes(names) == ["sw", "yo", "om", "rw", "rn", "pcm", "xh", "tw"]
    assert language_codes(["news", "raw", "bbc", "xyz", "hausaland", "en-sw", "", "a\udce9b"]) == []


def test_the_size_of_a_large_corpus_is_estimated_from_a_sample(tmp_path, monkeypatch):
    path = write(tmp_path / "hau.txt", "".join(f"{number:09}\n" for number in range(20_000)) * 2)
    assert size.measure_corpus(str(path), CleanConfig()) == size.CorpusSize(180_000, 20_000)
    assert size.measure_corpus(str(path), CleanConfig(max_language_mb=0.001)) == size.CorpusSize(900, 100)
    monkeypatch.setattr(size, "_MOST_HASHES", 2000)
    monkeypatch.setattr(sources, "BLOCK", 1000)
    assert size.measure_corpus(str(path), CleanConfig()).lines == pytest.approx(20_000, rel=0.1)
