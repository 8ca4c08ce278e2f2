"""`afrilm predict` returns what it was given, and `score` reads its output. The models here are rules."""

import csv
import io
import json
import os
import threading
from dataclasses import replace

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import write
from hypothesis import example, given, settings
from hypothesis import strategies as st
from test_formats import TREE

import afrilm
from afrilm.core.formats.examples import ReadOptions
from afrilm.eval import predict_input, tasks
from afrilm.eval.predict_file import label_source
from afrilm.eval.serving import Predictor

LABELS = {
    "ner": ["O", "B-PER"],
    "pos": ["X", "PROPN"],
    "parse": ["root", "dep"],
    "classify": ["other", "musa"],
    "multilabel": ["other", "musa"],
}


def label_by_rule(task, item):
    """Give the second label to the word `Musa`, or to a text that has it. A parser chains the words."""
    if task == "parse":
        relations = ("root", *["dep"] * (len(item.words) - 1))
        return replace(
            item, heads=tuple(range(len(relations))), relations=relations, probabilities=(1,) * len(relations)
        )
    tags = tuple(LABELS[task]["Musa" in word] for word in item.words)
    if task in ("ner", "pos"):
        return replace(item, tags=tags, probabilities=(1,) * len(tags))
    return replace(item, tags=tags, probabilities=tuple(float(label in tags) for label in LABELS[task]))


def predict_parts(task, path, as_json=False, input_format=None, **options):
    def label_examples(examples):
        return [label_by_rule(task, item) for item in examples]

    predictor = Predictor(tasks.named(task), LABELS[task], task in ("ner", "pos", "parse"), {}, 99, label_examples)
    return label_source(predictor, str(path), ReadOptions(**options), as_json, input_format)


def predict(task, path, as_json=False, **options):
    return "".join(predict_parts(task, path, as_json, **options))


def parse_objects(output):
    return [json.loads(line) for line in output.split("\n") if line]


CELLS = st.one_of(
    st.lists(st.sampled_from([*"ab ,;|\"'=@-\n\u2028ọ", "\r\n", "Musa"]), max_size=6).map("".join),
    st.sampled_from(["", "007", "1.50", "review", "label", "Total", "=1+1", "'@Musa ya zo", "[]", "O", "B-PER", "NaN"]),
)
NAMES = st.sampled_from(["", "id", "label", "Label", "category", "score", "entities", "predicted_label", "a b", "word"])


@st.composite
def draw_table(draw):
    header = draw(st.lists(NAMES, max_size=4))
    header.insert(draw(st.integers(0, len(header))), "text")
    return [
        header,
        *draw(st.lists(st.lists(CELLS, min_size=len(header), max_size=len(header)), min_size=1, max_size=5)),
    ]


@settings(max_examples=300)
@given(draw_table(), st.sampled_from(",;\t"), st.sampled_from(["classify", "ner"]))
@example([["text"], [" "]], ",", "classify")
@example([["text", "label"], ["Musa", ""], ["a", "x"]], ",", "classify")
def test_any_table_is_returned_with_its_cells_unchanged(tmp_path_factory, rows, delimiter, task):
    path, delimiter = tmp_path_factory.getbasetemp() / "any-table.csv", delimiter if rows[0][1:] else ","
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    output = predict(task, path, text_column="text")
    header, *returned = csv.reader(io.StringIO(output, newline=""), delimiter=delimiter)
    filled = [index for index in range(len(rows[0])) if any(row[index] for row in rows[1:])]
    assert header[: len(rows[0])] == rows[0]
    assert [[row[index] for index in filled] for row in returned] == [
        [row[index] for index in filled] for row in rows[1:]
    ]

    objects = parse_objects(predict(task, path, as_json=True, text_column="text"))
    for found, row in zip(objects, rows[1:], strict=True):
        assert [list(found.values())[index] for index in filled] == [row[index] for index in filled]
        for entities in (value for value in found.values() if isinstance(value, list)):
            assert all(found["text"][each["start"] : each["end"]] == each["text"] for each in entities)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", 'text,label\n"Musa",\n,\nzo,\n', 'text,label\n"Musa",musa\n,\nzo,other\n'),
        ("a.csv", "text,label\nMusa,\nzo,x\n", "text,label,predicted_label\nMusa,,musa\nzo,x,other\n"),
        ("a.csv", "sep=;\nKano\n\nid;text\n1\n\n2;=Musa\n", "sep=;\nKano\n\nid;text;label\n1;;\n\n2;=Musa;musa\n"),
        ("a.csv", "text\nMusa, review\nzo\nci\n", 'text,label\n"Musa, review",musa\nzo,other\nci,other\n'),
        (
            "a.tsv",
            'id\ttext\n1\t"Musa\n2\tzo\n3\tci"\n',
            'id\ttext\tlabel\n1\t"Musa\tmusa\n2\tzo\tother\n3\tci"\tother\n',
        ),
        (
            "a.csv",
            "saƙo,n\nMusa ya zo,1\ntitle,2\nya tafi gida,3\n",
            "saƙo,n,label\nMusa ya zo,1,musa\ntitle,2,other\nya tafi gida,3,other\n",
        ),
        (
            "a.jsonl",
            '{"text":"Musa","n":1.10}\n{"label":"x"}\n',
            '{"text":"Musa","n":1.10, "predicted_label": "musa"}\n{"label":"x", "predicted_label": null}\n',
        ),
        (
            "a.txt",
            "Ya zo\n Sannu Musa\n\nTa ci\nMun gode\n",
            "".join(
                json.dumps({"text": text, "label": label}) + "\n"
                for text, label in [
                    ("Ya zo", "other"),
                    (" Sannu Musa", "musa"),
                    ("", None),
                    ("Ta ci", "other"),
                    ("Mun gode", "other"),
                ]
            ),
        ),
    ],
)
def test_the_answer_is_added_to_each_row_as_written(tmp_path, name, content, expected):
    assert predict("classify", write(tmp_path / name, content)) == expected


def test_a_row_that_is_wider_than_the_header_is_refused(tmp_path):
    with pytest.raises(afrilm.UserError, match=r"a\.csv:3: 3 fields"):
        predict("classify", write(tmp_path / "a.csv", "id,text\n1,zo\n2,ya zo, ta ci\n"))


def test_conll_keeps_its_tags_comments_and_prefixes(tmp_path):
    content = "-DOCSTART- O\n\n# id = 1\nha:Musa O\nha:Kano B-LOC\n\n\nha:# O\n"
    expected = "-DOCSTART- O\n\n# id = 1\nha:Musa O B-PER\nha:Kano B-LOC O\n\n\nha:# O O\n"
    assert predict("ner", write(tmp_path / "a.txt", content)) == expected


def test_conllu_keeps_replaced_values_in_a_comment(tmp_path):
    output = predict("pos", write(tmp_path / "a.conllu", TREE))
    expected = TREE.replace("NUM", "X").replace("ir\tVERB", "ir\tX").replace("PRON", "X")
    assert output == expected.replace("\n", "\n# replaced_upos = NUM VERB PRON\n", 1)


def test_a_workbooks_text_stays_text_and_parquet_keeps_its_columns(tmp_path):
    book = openpyxl.Workbook()
    for row in ["text", "n"], ["@bbc Musa", 7]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    [row] = csv.DictReader(io.StringIO(predict("ner", tmp_path / "a.xlsx")))
    [entity] = json.loads(row["entities"])
    assert (row["text"], row["n"], row["text"][entity["start"] : entity["end"]]) == ("'@bbc Musa", "7", "Musa")
    pq.write_table(pa.table({"text": ["Musa", None], "label": [1, 2]}), tmp_path / "a.parquet")
    assert parse_objects(predict("classify", tmp_path / "a.parquet")) == [
        {"text": "Musa", "label": 1, "predicted_label": "musa"},
        {"text": None, "label": 2, "predicted_label": None},
    ]


SPAN_ROWS = [
    {"text": "Musa da Ali", "intent": "other", "spans": [[0, 4, "PER"], [8, 11, "PER"]]},
    *[{"text": "ya zo", "intent": "other", "spans": []}] * 2,
    {"text": "ta ci", "intent": "musa", "spans": []},
]
TOKENS = '{"tokens": ["Musa", "zo"], "upos": ["PROPN", "VERB"], "head": [0, 1], "deprel": ["root", "obj"]}'
STUDIO = [
    {"data": {"text": "Musa"}, "annotations": [{"result": [{"value": {"choices": [label]}}]}]}
    for label in LABELS["classify"]
]


@pytest.mark.parametrize(
    ("task", "name", "content", "expected"),
    [
        ("classify", "a.csv", "text,label\nMusa,musa\nzo,musa\n,other\nTotal,3\n", {"accuracy": 50}),
        ("classify", "a.csv", "id,text,category\n1,Musa,musa\n2,zo,other\n", {"accuracy": 100}),
        ("classify", "a.txt", "__label__musa Musa\n__label__musa zo\n", {"accuracy": 50}),
        ("classify", "a.json", json.dumps(STUDIO), {"accuracy": 50}),
        ("classify", "a.jsonl", "\n".join(map(json.dumps, SPAN_ROWS)), {"accuracy": 50}),
        ("ner", "a.jsonl", "\n".join(map(json.dumps, SPAN_ROWS)), {"precision": 100, "recall": 50}),
        ("ner", "a.csv", 'text,entities\n\'@b Musa,"[[3, 7, ""PER""]]"\n', {"f1": 100}),
        ("multilabel", "a.csv", "text,musa,other\nMusa,1,1\nzo,0,1\n", {"accuracy": 50}),
        ("ner", "a.txt", "Musa B-PER\n O\nya O\nzo O\n\nAli B-PER\n# O\n", {"precision": 100, "recall": 50}),
        ("ner", "a.txt", "word\tpos\ttag\nMusa\tNOUN\tB-PER\n\nya\tPRON\tO\nzo\tVERB\tO\n", {"f1": 100}),
        ("ner", "a.csv", "sentence_id,word,tag\n1,Musa,B-PER\n1,zo,O\n2,Ali,B-PER\n", {"recall": 50}),
        ("pos", "a.txt", "Musa PROPN\nzo VERB\n", {"accuracy": 50}),
        ("pos", "a.conllu", TREE, {"accuracy": 0, "las": None}),
        ("parse", "a.conllu", TREE, {"accuracy": None, "las": 0}),
        ("pos", "a.jsonl", TOKENS, {"accuracy": 50, "las": None}),
        ("parse", "a.jsonl", TOKENS, {"accuracy": None, "las": 50}),
    ],
)
def test_score_reads_the_predictions_and_not_the_gold_labels_beside_them(tmp_path, task, name, content, expected):
    gold = write(tmp_path / name, content)
    for as_json in [False, True] if task in ("classify", "multilabel") and "Total" not in content else [False]:
        scores = afrilm.score(gold, write(tmp_path / "predicted.txt", predict(task, gold, as_json)))
        assert {metric: scores.get(metric) for metric in expected} == expected


@pytest.mark.parametrize(
    ("lines", "options", "expected"),
    [
        ("12:01\tMusa  ya zo\n", {"as_json": True}, '{"text": "12:01\\tMusa  ya zo", "entities": [{"text": "Musa"'),
        ("Sannu, review\n", {}, "Sannu\tO\n,\tO\nreview\tO\n\n"),
        ("id,text\n1,zo\n", {}, "id,text,entities\n1,zo,[]\n"),
        ('1\t"zo" ne\n', {"text_column": "2"}, '1\t"zo" ne\t[]\n'),
        ('{"text": "zo"}\n', {}, '{"text": "zo", "entities": []}\n'),
        ('{"text": "zo"}\n', {"input_format": "text"}, "{\tO\n"),
        ("Musa B-PER\nzo O\n\n", {}, "Musa B-PER B-PER\nzo O O\n\n"),
        ("Musa\nzo\n\n", {"input_format": "conll"}, "Musa\tB-PER\nzo\tO\n\n"),
        (TREE, {}, "10 000\tO\n"),
    ],
)
def test_a_stream_is_answered_before_it_ends(tmp_path, lines, options, expected):
    os.mkfifo(pipe := tmp_path / "pipe")
    answered, was_open = threading.Event(), []

    def write_lines():
        with pipe.open("w") as stream:
            print(lines, end="", file=stream, flush=True)
            was_open.append(answered.wait(10))

    (writer := threading.Thread(target=write_lines)).start()
    parts, output = predict_parts("ner", pipe, **options), ""
    while len(output) < len(expected):
        output += next(parts)
    answered.set()
    writer.join()
    assert (output + "".join(parts)).startswith(expected)
    assert was_open == [True]


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [
        ("a.txt", "", "Ya zo.\n"),
        ("a.csv", "id,text\n", "1,zo\n"),
        ("a.jsonl", "", '{"text": "zo"}\n'),
        ("a.txt", "", "zo O\n\n"),
    ],
)
def test_a_file_is_answered_in_full_batches(tmp_path, monkeypatch, name, header, row):
    monkeypatch.setattr(predict_input, "TEXTS_AT_ONCE", 400)
    parts = predict_parts("ner", write(tmp_path / name, header + row * (1200 - bool(header))), as_json=True)
    assert [part.count("\n") for part in parts if part] == [400 - bool(header), 400, 400]
