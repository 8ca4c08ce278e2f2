"""Small model-written, model-labelled data sets in which each task has a rule to learn."""

import bz2
import csv
import gzip
import io
import json
import random
from collections.abc import Callable
from typing import NamedTuple

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
from helpers import write

NAMES = ["Amina", "Musa", "Adébáyọ̀", "አበበ"]
PLACES = [["Kano"], ["Dodoma"], ["mjini", "Mombasa"], ["አዲስ", "አበባ"]]
VERBS = {"alisoma": "school", "aliandika": "school", "alinunua": "market", "alikunywa": "food"}
THINGS = ["kitabu", "chai", "barua", "mahindi", "habari", "omi"]
DAYS = ["Leo", "Jana", "Wiki", "Mwaka", "Siku"]


def sentence(generator):
    """Rows of word, entity tag, UPOS, head and relation."""
    place = generator.choice(PLACES)
    subject = [(generator.choice(NAMES), "B-PER", "PROPN", "nsubj")]
    day = [(generator.choice(DAYS), "O", "ADV", "advmod")]
    before = generator.choice([day + subject, subject + day, subject])
    verb = len(before) + 1
    rows = [(*row[:3], verb, row[3]) for row in before]
    rows += [
        (generator.choice(list(VERBS)), "O", "VERB", 0, "root"),
        (generator.choice(THINGS), "O", "NOUN", verb, "obj"),
    ]
    rows.append((place[0], "B-LOC", "PROPN", verb, "obl"))
    rows += [(word, "I-LOC", "PROPN", verb + 2, "flat:name") for word in place[1:]]
    return [*rows, (".", "O", "PUNCT", verb, "punct")]


def write_datasets(folder):
    for split, count in {"train": 160, "dev": 30, "test": 30}.items():
        generator = random.Random(split)
        # The last sentence is in every split.
        sentences = [sentence(generator) for _ in range(count - 1)] + [sentence(random.Random(0))]
        write(
            folder / "names" / f"{split}.txt",
            "".join("".join(f"{r[0]} {r[1]}\n" for r in rows) + "\n" for rows in sentences),
        )
        trees = (
            "".join(f"{n}\t{r[0]}\t_\t{r[2]}\t_\t_\t{r[3]}\t{r[4]}\t_\t_\n" for n, r in enumerate(rows, 1))
            for rows in sentences
        )
        write(folder / "trees" / f"xx-ud-{split}.conllu", "".join(f"# sent_id = 1\n{tree}\n" for tree in trees))
        texts = ([row[0] for row in rows] for rows in sentences)
        topics = (f'7;"{" ".join(words)}";{next(VERBS[word] for word in words if word in VERBS)}\n' for words in texts)
        write(folder / "topics" / f"{split}.csv", "id;headline;category\n" + "".join(topics))


class Format(NamedTuple):
    """One way to save sentences. Their labels are arbitrary."""

    suffix: str
    content: Callable
    flags: list[dict] | None  # Ways in which `evaluate` can read it. None if it has no labels.

    def write(self, path, sentences):
        write(path, self.content(sentences))


def _words(row, opening="", closing="\n"):
    def content(sentences):
        lines = []
        for index, text in enumerate(sentences):
            lines.append(opening.format(text=text, index=index))
            for n, word in enumerate(text.split(), 1):
                entity, io_tag = ("B-PER", "PER") if n == 1 else ("O", "0")
                lines.append(row.format(n=n, word=word, entity=entity, io=io_tag, head=n - 1, index=index) + "\n")
            lines.append(closing)
        return "".join(lines)

    return content


def _rows(sentences, header):
    """Where there are two columns of text, the sentences are in the one that is not the default."""
    rows = [[text, "ab"[number % 2]] for number, text in enumerate(sentences)]
    if len(header) == 3:
        rows = [[*row, f"labari mai lamba {number}"] for number, row in enumerate(rows)]
    return [header, *(row[: len(header)] for row in rows)] if header else rows


def _table(*header, delimiter=","):
    def content(sentences):
        csv.writer(out := io.StringIO(), delimiter=delimiter).writerows(_rows(sentences, header))
        return out.getvalue()

    return content


def _json(record):
    return lambda sentences: "".join(json.dumps(record(text)) + "\n" for text in sentences)


def _workbook(sentences):
    book = openpyxl.Workbook()
    for row in _rows(sentences, ["text", "label"]):
        book.active.append(row)
    book.save(out := io.BytesIO())
    return out.getvalue()


def _parquet(sentences):
    pq.write_table(pa.table({"text": sentences, "label": [len(text) % 2 for text in sentences]}), out := io.BytesIO())
    return out.getvalue()


def _label_studio(sentences):
    result = [{"value": {"start": 0, "end": 5, "labels": ["PER"]}}]
    return json.dumps([{"data": {"text": text}, "annotations": [{"result": result}]} for text in sentences], indent=1)


FORMATS = [
    Format(".txt", _words("{word} {entity}"), [{}]),
    Format(".txt", _words("{word}\t{io}", "<LINE# {index}>\n", ""), [{}]),
    Format(".txt", _words("{word} {word}a jina{head}"), [{"task": "pos", "text_column": "2", "label_column": "3"}]),
    Format(".iob2", _words("{n}\t{word}\t{entity}\t-\tmu", "# Jumla: {index}\n"), [{}]),
    Format(".conll.gz", lambda texts: gzip.compress(_words("{entity} {word}")(texts).encode()), [{}]),
    Format(".conllu", _words("{n}\t{word}\t_\tNOUN\t_\t_\t{head}\tdep\t_\t_", "# text = {text}\n"), [{}]),
    Format(".csv", lambda texts: "sentence_id,word,tag\n" + _words("{index},{word},{entity}", closing="")(texts), [{}]),
    Format(".csv", _table("headline", "label", "text", delimiter=";"), [{}, {"text_column": "headline"}]),
    Format(".txt", _table("jumla", "aina"), [{"text_column": "jumla", "label_column": "aina"}]),
    Format(".tsv", _table(delimiter="\t"), [{"text_column": "1", "label_column": "2"}]),
    Format(".tsv.bz2", lambda texts: bz2.compress(_table("tweet", "label", delimiter="\t")(texts).encode()), [{}]),
    Format(".xlsx", _workbook, [{}]),
    Format(".parquet", _parquet, [{}]),
    Format(".txt", lambda texts: "".join(f"__label__{len(text) % 2} {text}\n" for text in texts), [{}]),
    Format(".jsonl", _json(lambda text: {"tokens": text.split(), "upos": ["X"] + ["NOUN"] * text.count(" ")}), [{}]),
    Format(".jsonl", _json(lambda t: {"text": t, "spans": [[0, 5, "PER"]], "intent": "x"}), [{}, {"task": "classify"}]),
    Format(".json", _label_studio, [{}]),
    Format(
        ".jsonl", _json(lambda text: {"translation": {"eng": "the same long English text " * 3, "hau": text}}), None
    ),
    Format(".csv", _table("text"), None),
    Format(".csv", lambda texts: "\n".join(text.replace(" ", ", ", len(text) % 3) for text in texts), None),
    Format(".txt", _words("{word}"), None),
    Format(".txt", lambda texts: "\n".join(text.replace(" ", "/NOUN ") for text in texts), None),
    Format(".txt", "\n".join, None),
]

# The split that each file holds. With fewer than three, what is missing is cut from train.
LAYOUTS = [
    {"train{}": "train", "dev{}": "dev", "test{}": "test"},
    {"training/hau{}": "train", "validation/hau{}": "dev", "testing/hau{}": "test"},
    {f"{language}_{split}{{}}": split for language in ("hau", "yor") for split in ("train", "dev", "test")},
    {"train-0-of-1{}": "train", "val-0-of-1{}": "dev", "test-0-of-2{}": "test", "test-1-of-2{}": "test"},
    {"dev/hau.dev{}": "dev", "devtest/hau.devtest{}": "test"},
    {"train{}": "train", "test{}": "test"},
    {"everything{}": "train"},
]
