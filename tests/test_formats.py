"""Labelled files as they really come."""

import csv
import gzip
import json

import datasets
import openpyxl
import pytest
from helpers import write
from hypothesis import assume, given
from hypothesis import strategies as st

from afrilm.core.errors import UserError
from afrilm.core.example import Example
from afrilm.core.formats import arrow, files, workbook
from afrilm.core.formats.examples import ReadOptions
from afrilm.core.formats.files import labelled_format, read_split
from afrilm.core.formats.words import split_words

COLUMNS = 'Musa B-PER\nnan O\n# O\n" O\n\nKano B-LOC\nNA O\nnull O\n'
SENTENCES = [
    Example(("Musa", "nan", "#", '"'), ("B-PER", "O", "O", "O")),
    Example(("Kano", "NA", "null"), ("B-LOC", "O", "O")),
]
TEXTS = [Example(('Ya ce "a\'a", sai; ya tafi',), ("World",)), Example(("NA",), ("Health",))]
CSV = 'text,label\n"Ya ce ""a\'a"", sai; ya tafi",World\nNA,Health\n'
TREE = (
    "# text = 10 000 vámonos\n1\t10 000\t_\tNUM\t_\t_\t2\tobl:tmod\t_\t_\n2-3\tvámonos\t_\t_\t_\t_\t_\t_\t_\t_\n"
    "2\tvamos\tir\tVERB\t_\t_\t0\troot\t_\t_\n2.1\tnull\t_\tVERB\t_\t_\t_\t_\t2:conj\t_\n3\t#\t_\tPRON\t_\t_\t2\tobj\t_\t_\n\n"
)
SPANNED = "Ọ̀jọ̀gbọ́n 😀 Adé Òjó dé Èkó."
SPANS = [
    (SPANNED.index(name), SPANNED.index(name) + len(name), kind) for name, kind in [("Adé Òjó", "PER"), ("Èkó", "LOC")]
]


def read(tmp_path, name, content, labelled=True, **options):
    return read_split(write(tmp_path / name, content), ReadOptions(**options), labelled)


def laid_out(row, opening=""):
    """SENTENCES, with each word's line made by the template `row`."""
    return "".join(
        opening.format(s=number)
        + "".join(
            row.format(s=number, n=n, w=w, t=t) + "\n" for n, (w, t) in enumerate(zip(e.words, e.tags, strict=True), 1)
        )
        + ("" if "<" in opening else "\n")
        for number, e in enumerate(SENTENCES)
    )


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize(
    "content",
    [
        COLUMNS,
        "\ufeff" + COLUMNS.replace("\n", "\r\n"),
        COLUMNS.replace("\n", "\r"),
        COLUMNS.replace(" ", "\t").replace("\n\n", "\n\t\n"),
        "\n\n" + COLUMNS.replace(" ", "   ").replace("\n", " \n") + "\n\n",
        "-DOCSTART- -X- -X- O\n\n" + COLUMNS.replace(" ", " NN I-NP "),
        "word tag\n# sent_id = 1\n" + COLUMNS.rstrip(),
        "Text\tLabel\n" + laid_out("{w}\t{t}", "# a comment\n"),
        laid_out("{n}\t{w}\t{t}\t-\tmai{s}", "# sent_id = {s}\n"),
        laid_out("{w} {t} NOUN", "# Jumla: {s}\n"),
        laid_out("{w} {t}", "# Sharhi\n# wani sharhi mai tsawo\n"),
        laid_out("{w}\t{t}", "<LINE# 00{s}>\n"),
        laid_out("{t} {w}").replace("O #", "O\t#"),
        COLUMNS.replace(" O", " 0").replace("B-", ""),
        "Sentence #\tWord\tPOS\tTag\n" + laid_out("Sentence: {s}\t{w}\tNN\t{t}").replace("\n\n", "\n"),
    ],
)
def test_columns(tmp_path, content):
    split = read(tmp_path, "a.txt", content)
    assert (split.examples, split.tasks) == (SENTENCES, ("ner",))
    assert read(tmp_path, "b.txt", split.dump(split.examples)).examples == SENTENCES


def test_a_run_of_io_tags_is_one_entity(tmp_path):
    [example] = read(tmp_path, "a.txt", "Ali PER\nMusa PER\nKano LOC\nya O\nAli PER\nzo O\n").examples
    assert example.tags == ("B-PER", "I-PER", "B-LOC", "O", "B-PER", "O")


def test_a_tag_with_no_word_is_reported_and_breaks_no_sentence(tmp_path, capsys):
    assert read(tmp_path, "a.txt", "a O\n O\n\u0301 O\n\u00a0 O\n").examples == [
        Example(("a", "", "\u0301", "\u00a0"), ("O",) * 4)
    ]
    assert "a.txt:2: a tag with no word" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "options", "task", "tags"),
    [
        ("1 # SYM\n2 Kigali PROPN\n", {}, "pos", ("SYM", "PROPN")),
        ("a\tN09\nb\tPOSS02\n", {}, "pos", ("N09", "POSS02")),
        ("a\tjina\nb\tkitenzi\n\nc\tjina\nd\tjina\n", {"task": "pos"}, "pos", ("jina", "kitenzi")),
        ("a NOUN B-PER\nb VERB O\n", {"task": "pos"}, "pos", ("NOUN", "VERB")),
        ("a B-PER B-ORG\nb O I-ORG\n", {"label_column": 3}, "ner", ("B-ORG", "I-ORG")),
        ("a B-NP\nb B-VP\n", {"task": "chunk"}, "chunk", ("B-NP", "B-VP")),
    ],
)
def test_the_task_and_its_column(tmp_path, content, options, task, tags):
    split = read(tmp_path, "a.txt", content, **options)
    assert (split.tasks, split.examples[0].tags) == ((task,), tags)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CSV),
        ("a.csv", "\ufeff" + CSV.replace("\n", "\r\n")),
        ("a.csv", 'sep=;\nText ;LABEL\n"Ya ce ""a\'a"", sai; ya tafi";World \nNA;Health\n'),
        ("a.csv", "Headlines 2024,,\n,,\n" + CSV.replace("\n", ",\n") + ",,\n"),
        ("a.csv", CSV + "Total,2\n"),
        ("a.csv", CSV.replace("NA", "text,label\n\nNA")),
        ("a.tsv", 'id\tdate\tnews_title\tlabel\n1\tx\tYa ce "a\'a", sai; ya tafi\tWorld\n2\ty\tNA\tHealth\n'),
        ("a.txt", 'category\theadline\ttext\nWorld\t"two\nlines"\t"Ya ce ""a\'a"", sai; ya tafi"\nHealth\tx\tNA\n'),
        ("a.jsonl", "".join(json.dumps({"tweet": each.text, "label": each.tags[0]}) + "\n\n" for each in TEXTS)),
        ("a.ndjson", json_lines({"text": each.text, "label": each.tags} for each in TEXTS)),
        ("a.json", json.dumps([{"text": each.text, "intent": each.tags[0]} for each in TEXTS], indent=2)),
        ("a.csv", "".join(f"__label__{each.tags[0]}\t{each.text}\n" for each in TEXTS)),
        ("a.txt", "".join(f"{each.text} __label__{each.tags[0]}\n" for each in TEXTS)),
    ],
)
def test_classes(tmp_path, name, content):
    split = read(tmp_path, name, content)
    assert (split.examples, split.tasks) == (TEXTS, ("classify",))
    assert read(tmp_path, f"b{split.suffix}", split.dump(split.examples)).examples == TEXTS


@given(
    texts=st.lists(st.text('ab",;\t\n\u2028ọ').filter(str.strip), min_size=1, max_size=4),
    delimiter=st.sampled_from(",;\t"),
)
def test_whatever_the_csv_module_writes_is_read_back(tmp_path_factory, texts, delimiter):
    # Lines of one tab each are also unquoted rows.
    assume(not (delimiter == "\t" and any("\t" in text and "\n" in text for text in texts)))
    path = tmp_path_factory.mktemp("table") / "a.csv"
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([("text", "label"), *((text, "x") for text in texts)])
    assert [example.text for example in read_split(path, ReadOptions()).examples] == texts


def test_a_raw_tsvs_own_quotes_swallow_no_rows(tmp_path):
    split = read(tmp_path, "a.tsv", 'text\tlabel\n"open\tx\nbetween\tx\t\nclose"\ty\n')
    assert [example.text for example in split.examples] == ['"open', "between", 'close"']


def test_no_formula_reaches_a_table_and_the_text_is_read_back(tmp_path):
    split = read(tmp_path, "a.csv", "text,label\n@musa ya zo,=1+1\n-2 ne,-1\n")
    dumped = split.dump(split.examples)
    assert dumped == "text,label\n'@musa ya zo,'=1+1\n'-2 ne,-1\n"
    assert read(tmp_path, "b.csv", dumped).examples == split.examples


def test_a_workbook(tmp_path, capsys):
    book = openpyxl.Workbook()
    book.active.append(["Collected in 2026"])
    sheet = book.create_sheet("data")
    for row in [], ["Labarai"], ["Text", "Label"], ["Ya zo", 1], [], ["Ta tafi", 2.0], ["Sun dawo", None]:
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(UserError, match=r"a.xlsx:7: 'Label' must hold one label"):
        read_split(tmp_path / "a.xlsx", ReadOptions())
    sheet.delete_rows(7)
    book.save(tmp_path / "a.xlsx")
    examples = read_split(tmp_path / "a.xlsx", ReadOptions()).examples
    assert examples == [Example(("Ya zo",), ("1",)), Example(("Ta tafi",), ("2",))]
    assert "Skipping the sheet 'Sheet'" in capsys.readouterr().err


def counted(encoding, size=1):
    return [[*(len(SPANNED[:at].encode(encoding)) // size for at in (a, b)), kind] for a, b, kind in SPANS]


STUDIO = [{"start": a, "end": b, "labels": [kind]} for a, b, kind in SPANS]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", json_lines([{"text": SPANNED, "label": SPANS}])),
        ("a.jsonl", json_lines([{"text": SPANNED, "label": counted("utf-8")}])),
        ("a.jsonl", json_lines([{"text": SPANNED, "label": counted("utf-16-le", 2)}])),
        ("a.jsonl", json_lines([{"text": SPANNED, "entities": [*SPANS, [SPANS[0][0], SPANS[0][0] + 3, "NAME"]]}])),
        (
            "a.jsonl",
            json_lines(
                [
                    {
                        "intent": "travel",
                        "text": SPANNED,
                        "spans": [{"start_byte": a, "limit_byte": b - 1, "label": kind} for a, b, kind in SPANS],
                        "target": "PER: Adé",
                    }
                ]
            ),
        ),
        (
            "a.json",
            json.dumps([{"data": {"text": SPANNED}, "annotations": [{"result": [{"value": v} for v in STUDIO]}]}]),
        ),
        ("a.csv", 'text,label\n{},"{}"\n'.format(SPANNED, json.dumps(STUDIO).replace('"', '""'))),
    ],
)
def test_character_spans_are_entities(tmp_path, name, content):
    expected = [
        Example(("Ọ̀jọ̀gbọ́n", "😀", "Adé", "Òjó", "dé", "Èkó", "."), ("O", "O", "B-PER", "I-PER", "O", "B-LOC", "O"))
    ]
    split = read(tmp_path, name, content)
    assert (split.examples, split.tasks) == (expected, ("ner",))
    assert read(tmp_path, f"b{split.suffix}", split.dump(split.examples)).examples == expected


def test_treebank(tmp_path):
    split = read(tmp_path, "a.conllu", TREE.replace("\n", "\r\n"))
    assert split.examples == [
        Example(("10 000", "vamos", "#"), ("NUM", "VERB", "PRON"), (2, 0, 2), ("obl:tmod", "root", "obj"))
    ]
    assert split.tasks == ("pos", "parse")
    assert split.dump(split.examples) == TREE


def test_numbered_classes_of_the_datasets_library_get_their_names(tmp_path):
    names = ["O", "B-PER", "B-LOC"]
    features = datasets.Features(
        tokens=datasets.List(datasets.Value("string")), ner_tags=datasets.List(datasets.ClassLabel(names=names))
    )
    records = [{"tokens": list(each.words), "ner_tags": list(map(names.index, each.tags))} for each in SENTENCES]
    datasets.Dataset.from_list(records, features).to_parquet(tmp_path / "a.parquet")
    assert read_split(tmp_path / "a.parquet", ReadOptions()).examples == SENTENCES


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", COLUMNS + "ZariyaB-LOC\n", r"a.txt:9: 'ZariyaB-LOC' has 1 column"),
        ("a.txt", COLUMNS + "Zariya B_LOC\n", r"a.txt:9: 'Zariya' has the tag 'B_LOC'"),
        ("a.txt", COLUMNS.replace("B-", "B_"), r"a.txt:1: 'Musa' has the tag 'B_PER'"),
        ("a.txt", "a\tjina\nb\tkitenzi\n\nc\tjina\nd\tjina\n", "neither entity tags nor known .* --task pos"),
        ("a.txt", "a B-PER O\nb O O\n", "columns 2 and 3 .* --label_column"),
        ("a.txt", "Ya tafi Kano jiya.\nYa dawo.\n", "running text, with no labels"),
        ("a.txt", "\n\n", "no examples"),
        ("a.tsv", "Ya tafi Kano\tWorld\nYa dawo gida\tHealth\n", "no header .* --text_column"),
        ("a.tsv", 'text\tlabel\n"open\tx\nclose"\ty\n', "a.tsv:2: .* two rows .* or one row"),
        ("a.csv", "text,tweet,label\na,b,c\n", "'text' and 'tweet' .* --text_column"),
        ("a.csv", "text,label,category\na,b,c\n", "--label_column"),
        ("a.csv", "text,headline,label\n,a,x\n,b,y\n", "'text' is empty"),
        ("a.csv", "jumla,aina\na,b\n", "'jumla', 'aina' .* --text_column"),
        ("a.csv", CSV + "one, two,World\n", r"a.csv:4: 3 fields under 2"),
        ("a.csv", CSV + "unlabelled,\n", r"a.csv:4: 'label' must hold one label"),
        ("a.csv", CSV + "looked up,#N/A\n", r"a.csv:4: 'label' must hold one label"),
        ("a.jsonl", '{"text": "a", "spans": [{"start": null}]}', "a.jsonl:1: 'spans' must hold a list of spans"),
        ("a.csv", CSV + '"open,World\n', r"a.csv:4: a quote is not closed"),
        ("a.csv", CSV.encode("utf-16"), "a.csv:1: this is not UTF-8"),
        ("a.xlsx", CSV, "cannot be read as a workbook"),
        ("a.parquet", CSV, "cannot be read as Parquet"),
        ("a.jsonl", '{"tokens": ["a", "b"], "ner_tags": ["O"]}', r"a.jsonl:1: there are 2 words"),
        ("a.jsonl", '{"tokens": ["a"], "tags": [3]}', "tags are numbers"),
        ("a.jsonl", '{"text": "a", "label": ["x", {"y": 1}]}', "a.jsonl:1: 'label' must hold a list of labels"),
        ("a.jsonl", '{"text": "Musa", "label": [[2, 9, "PER"]]}', "a.jsonl:1: a span of 'PER' covers no word"),
        ("a.json", '[\n{"text": "a", "label": "x"},\n\n{"text": "b"}]', "a.json:4: 'label' must hold one label"),
        pytest.param("a.json", "[" * 1_000_000, "nested too deeply", id="deep"),
        ("a.conllu", TREE.replace("\t2\tobj", "\t9\tobj"), r"a.conllu:6: the head '9'"),
        ("a.conllu", TREE.rstrip() + "\n" + TREE, r"a.conllu:8: .* blank line missing"),
        ("a.conllu", TREE.replace("\tVERB\t_\t_\t0", " VERB\t_\t_\t0"), r"a.conllu:4: 9 column"),
    ],
)
def test_bad_or_ambiguous_input_names_its_cause(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, name, content)


def test_the_size_limit_counts_decompressed_bytes(tmp_path, monkeypatch):
    rows = [{"text": "ya zo " * 200, "label": "x"}] * 100
    write(tmp_path / "a.jsonl.gz", gzip.compress(json_lines(rows).encode()))
    datasets.Dataset.from_list(rows).to_parquet(tmp_path / "a.parquet")
    book = openpyxl.Workbook()
    for number in range(100):
        book.active.append([f"{rows[0]['text']}{number}", "x"])
    book.save(tmp_path / "a.xlsx")
    for module, name in (files, "a.jsonl.gz"), (arrow, "a.parquet"), (workbook, "a.xlsx"):
        monkeypatch.setattr(module, "LARGEST_FILE", 50_000)
        assert (tmp_path / name).stat().st_size < 50_000
        with pytest.raises(UserError, match="read whole"):
            read_split(tmp_path / name, ReadOptions())


@pytest.mark.parametrize(("header", "text", "label"), [("jumla,aina\n", "jumla", "aina"), ("", "1", "2")])
def test_flags_settle_the_columns(tmp_path, header, text, label):
    split = read(tmp_path, "a.csv", header + "Ya zo jiya,b\n", text_column=text, label_column=label)
    assert split.examples == [Example(("Ya zo jiya",), ("b",))]


@pytest.mark.parametrize(
    "lines",
    [
        ["An ji daga VOA", "Sun gana da ECOWAS", "Ta yi aiki UN"],
        ["O ra ẹja lánàá", "O ta iṣu lónìí", "O lọ sí ọjà"],
        ["Ya zo, ya tafi", "Ta ci, ta sha"],
        ["ሰላም፡ነው፡ወይ።", "ዛሬ፡ጠዋት፡መጣ።", "", "ቡና፡ጠጣ።", "ወደ፡ቤት፡ሄደ።"],
    ],
)
def test_even_lines_of_running_text_are_not_columns(tmp_path, lines):
    split = read(tmp_path, "a.txt", "\n".join(lines), labelled=False, task="ner")
    assert [example.words for example in split.examples] == [split_words(line) for line in lines if line]
    assert labelled_format("a.txt", lines) is None


@pytest.mark.parametrize("content", [COLUMNS, CSV, TREE, "__label__a Ya zo\n"])
def test_a_labelled_file_is_no_corpus(content):
    assert labelled_format("a.txt", content.split("\n"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", laid_out("zh-yue:{w}\t{t}")),
        ("a.jsonl", json_lines({"tokens": [f"ha:{w}" for w in e.words], "tags": e.tags} for e in SENTENCES)),
    ],
)
def test_a_language_code_before_every_word_is_removed(tmp_path, capsys, name, content):
    assert read(tmp_path, name, content).examples == SENTENCES
    assert "begins with a language code" in capsys.readouterr().err
    texts = files.open_file(tmp_path / name, ReadOptions()).text_columns(ReadOptions())[0]
    assert texts == [example.text for example in SENTENCES]
    assert read(tmp_path, "b.txt", "ha:Musa B-PER\nya O\n").examples[0].words == ("ha:Musa", "ya")


@pytest.mark.parametrize("separator", "/_|")
def test_inline_tags_are_named_and_excluded_without_their_tags(tmp_path, separator):
    lines = [line.replace("/", separator) for line in ("Musa/pn ya/v zo/v ./.", "Ta/v sayi/v 1-2/n kifi/n ./.")]
    with pytest.raises(UserError, match="word/tag"):
        read(tmp_path, "a.txt", "\n".join(lines))
    texts = files.open_file(tmp_path / "a.txt", ReadOptions()).text_columns(ReadOptions())[0]
    assert texts == ["Musa ya zo .", "Ta sayi 1-2 kifi ."]
    assert "word/tag" in labelled_format("a.txt", lines)


@pytest.mark.parametrize("name", ["a.txt", "a.csv.gz", "a.parquet", "a.xlsx"])
def test_a_git_lfs_pointer_is_named(tmp_path, name):
    with pytest.raises(UserError, match="Git LFS pointer"):
        read(tmp_path, name, f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12\n")


def make_pair_table(header, repeat_first=False):
    rows = (
        f"Musa ya tafi {'Kano' * (n // 2 if repeat_first else n)},Ta dawo gida {'a' * n},{'xy'[n % 2]}"
        for n in range(8)
    )
    return "\n".join([header, *rows])


@pytest.mark.parametrize(
    ("header", "repeat_first", "text_column"),
    [
        ("text,text_pair,label", False, None),
        ("text,text_b,label", False, "text"),
        ("jumla1,jumla2,label", False, None),
        ("jumla1,jumla2,label", False, "jumla1"),
        ("premise,hypothesis,label", False, "hypothesis"),
        ("question,sentence,label", False, "sentence"),
        ("swali,amsa,label", False, None),
        ("swali,amsa,label", True, "swali"),
        ("text,amsa,label", False, None),
        ("text,headline,label", True, None),
    ],
)
def test_sentence_pairs_are_refused_without_advising_a_flag(tmp_path, header, repeat_first, text_column):
    with pytest.raises(UserError, match="sentence pairs are not supported") as error:
        read(tmp_path, "a.csv", make_pair_table(header, repeat_first), text_column=text_column)
    assert " --" not in str(error.value)


@pytest.mark.parametrize(("header", "text_column"), [("text,headline,label", None), ("text,english,label", "text")])
def test_a_title_or_a_named_text_column_is_no_pair(tmp_path, header, text_column):
    assert len(read(tmp_path, "a.csv", make_pair_table(header), text_column=text_column).examples) == 8


@pytest.mark.parametrize(
    ("column", "values", "options"),
    [
        ("label", ["0", "0.5", "1", "0.5"], {}),
        ("label", ["2,5", "4", "3,75"], {}),
        ("label", range(0, 100, 3), {}),
        ("label", [n / 40 for n in range(40)], {"task": "classify"}),
        ("makin", ["0.25", "1e-3"], {}),
        ("makin", ["0.25", "1e-3"], {"label_column": "makin"}),
    ],
)
def test_graded_labels_are_refused_without_advising_a_flag(tmp_path, column, values, options):
    content = f"id;text;{column}\n" + "".join(f"{n};Ya zo;{value}\n" for n, value in enumerate(values))
    with pytest.raises(UserError, match="numbers on a scale") as error:
        read(tmp_path, "a.csv", content, **options)
    assert " --" not in str(error.value)


@pytest.mark.parametrize(("values", "task"), [(range(40), None), (["1.0", "2.0"], None), (["1.1", "1.2"], "classify")])
def test_numbered_classes_are_not_graded(tmp_path, values, task):
    content = "text,label\n" + "".join(f"Ya zo,{value}\n" for value in values)
    assert [each.tags for each in read(tmp_path, "a.csv", content, task=task).examples] == [(str(n),) for n in values]


def test_a_column_of_intensities_is_not_left_out(tmp_path):
    with pytest.raises(UserError, match="'joy' must hold 0 or 1; 3 is a probability or a grade"):
        read(tmp_path, "a.csv", "text,fear,anger,joy\na,1,0,3\nb,0,1,2\nc,0,1,3\nd,1,1,0\n")


def test_rejected_rows_and_rows_without_text_are_skipped_and_counted(tmp_path, capsys):
    rows = [("Ya zo", "accept"), ("Ta ci", "reject"), ("Sun sha", "ignore"), (" ", "accept"), ("Mun je", "reject")]
    content = json.dumps([{"text": text, "label": "x", "answer": answer} for text, answer in rows])
    assert read(tmp_path, "a.json", content).examples == [Example(("Ya zo",), ("x",))]
    assert "skipping 2 row(s) whose 'answer' is 'reject'" in capsys.readouterr().err
    assert len(read(tmp_path, "a.json", content, label_column="answer").examples) == 4
    excluded = files.open_file(tmp_path / "a.json", ReadOptions()).text_columns(ReadOptions())
    assert excluded[:2] == [["Ya zo"], [text for text, _ in rows]]


@pytest.mark.parametrize("tokens", [[{"text": "Musa", "id": 0}, {"text": "zo", "id": 1}], ["Musa", "zo"], 2])
def test_spans_belong_to_the_text_and_not_to_the_tokens_beside_it(tmp_path, tokens):
    content = json_lines([{"text": "Musa zo", "tokens": tokens, "spans": [{"start": 0, "end": 4, "label": "PER"}]}])
    assert read(tmp_path, "a.jsonl", content).examples == [Example(("Musa", "zo"), ("B-PER", "O"))]


def test_a_data_row_with_a_column_name_in_it_is_no_header(tmp_path):
    content = "jumla,aina\nYa zo,labari\nreview,topic\nTa ci,labari\n"
    assert len(read(tmp_path, "a.csv", content, text_column="1", label_column="2").examples) == 3


def test_unnamed_columns_stay_apart(tmp_path):
    assert read(tmp_path, "a.csv", ",text,,label\n0,Ya zo,a,b\n", label_column="3").examples[0].tags == ("a",)
