"""Scores and decoders, against cases that were worked out apart from the code, and against exhaustive search."""

import json
import warnings
from itertools import pairwise, product

import numpy as np
import pytest
from helpers import afrilm, write
from hypothesis import given
from hypothesis import strategies as st
from seqeval.metrics import classification_report
from seqeval.scheme import IOB2, IOBES

from afrilm.core.errors import UserError
from afrilm.core.example import Example
from afrilm.eval import tasks
from afrilm.eval.heads.biaffine import best_tree
from afrilm.eval.heads.tagging import EntityHead, piece_weights


@pytest.fixture
def scored(tmp_path, capsys):
    def score(suffix, gold, predicted, *options):
        afrilm(
            "score", write(tmp_path / f"gold{suffix}", gold), write(tmp_path / f"guess{suffix}", predicted), *options
        )
        return json.loads(capsys.readouterr().out)

    return score


def columns(*sentences):
    return "\n".join("".join(f"w {tag}\n" for tag in sentence.split()) for sentence in sentences)


def test_entities(scored):
    # Gold, by conlleval: PER 0-1, LOC 3, ORG 0 (an I- with no B-), LOC 2-3. Strictly, the ORG is none.
    gold = columns("B-PER I-PER OUT B-LOC", "I-ORG OUT B-LOC I-LOC")
    # Guessed: PER 0-1 right; LOC 3 right, but ill-formed; ORG 0 right; LOC 2 and LOC 3 wrong.
    guess = columns("B-PER I-PER O I-LOC", "B-ORG O B-LOC B-LOC")
    lenient = scored(".txt", gold, guess)
    assert [lenient[name] for name in ("precision", "recall", "f1")] == pytest.approx([60, 75, 200 / 3], abs=1e-3)
    assert lenient["by_type"]["LOC"] == pytest.approx(
        {"precision": 100 / 3, "recall": 50, "f1": 40, "support": 2}, abs=1e-3
    )
    strict = scored(".txt", gold, guess, "--strict")
    assert [strict[name] for name in ("precision", "recall", "f1")] == pytest.approx([25, 100 / 3, 200 / 7], abs=1e-3)


@pytest.mark.parametrize("options", [[], ["--strict"]])
def test_entities_at_the_edges(scored, options):
    assert scored(".txt", columns("B-PER O"), columns("O O"), *options)["f1"] == 0
    with pytest.raises(UserError, match="no entities"):
        scored(".txt", columns("O O"), columns("O O"), *options)
    assert scored(".txt", columns("B-A L-A U-A"), columns("B-A E-A S-A"), *options)["f1"] == 100


def test_classes(scored):
    # F1 of a: 2*2/(3+3). Of b: 2*1/(1+2). Of c, never guessed: 0.
    found = scored(
        ".csv", *("text,label\n" + "".join(f"t,{label}\n" for label in labels) for labels in ("aaabc", "aabba"))
    )
    assert [found[name] for name in ("f1", "weighted_f1", "accuracy")] == pytest.approx(
        [400 / 9, 160 / 3, 60], abs=1e-3
    )


def test_tags_and_trees(scored):
    def tree(*words):
        rows = [
            f"{n}\tw\t_\t{tag}\t_\t_\t{head}\t{relation}\t_\t_\n"
            for n, (tag, head, relation) in enumerate(map(str.split, words), 1)
        ]
        return "1-2\tww\t_\t_\t_\t_\t_\t_\t_\t_\n" + "".join(rows)

    gold = tree("PRON 2 nsubj:pass", "VERB 0 root", "NOUN 2 obj", "ADJ 3 amod", "PUNCT 2 punct")
    # A subtype does not count; a wrong relation costs LAS; a wrong head costs both, for punctuation too.
    guess = tree("PRON 2 nsubj", "VERB 0 root", "X 2 obl", "ADJ 3 amod", "PUNCT 3 punct")
    assert scored(".conllu", gold, guess) == {"accuracy": 80, "uas": 80, "las": 60}
    assert scored(".conllu", gold, guess, "--task", "pos") == {"accuracy": 80}


def test_files_that_do_not_line_up_are_refused(scored):
    with pytest.raises(UserError, match=r"guess.txt:[34]: .*gold.txt:[34]"):
        scored(".txt", columns("B-A", "O O"), columns("B-A", "O"))
    with pytest.raises(UserError, match="has 1 items"):
        scored(".txt", columns("B-A", "O"), columns("B-A"))


def is_tree(heads):
    def reaches_root(word):
        for _ in heads:
            word = word and heads[word - 1]
        return word == 0

    return list(heads).count(0) == 1 and all(map(reaches_root, range(1, len(heads) + 1)))


@given(st.integers(1, 5), st.integers(0, 10**6))
def test_the_tree_is_the_best_with_one_root(words, seed):
    scores = np.random.default_rng(seed).normal(size=(words, words + 1))
    scores[:, 0] += 1  # Tempts a decoder into several roots.
    trees = filter(is_tree, product(range(words + 1), repeat=words))
    assert tuple(best_tree(scores)) == max(trees, key=lambda heads: scores[range(words), heads].sum())


@given(st.integers(1, 4), st.integers(0, 10**6))
def test_entity_decoding_finds_the_best_well_formed_tags(words, seed):
    labels = ["B-A", "B-B", "I-A", "I-B", "O"]
    logits = np.random.default_rng(seed).normal(size=(words, 5))
    paths = [
        path
        for path in product(range(5), repeat=words)
        if all(b not in (2, 3) or a in (b, b - 2) for a, b in pairwise((4, *path)))
    ]
    best = max(paths, key=lambda path: logits[range(words), path].sum())
    assert EntityHead(labels, 1, constrained=True).decoder(logits, Example(())).tags == tuple(labels[n] for n in best)


def test_entities_that_start_with_i_by_design_are_not_forbidden():
    train = [Example(("a", "b", "c"), ("I-A", "O", "I-B"))]
    assert not tasks.named("ner").head_arguments(train, as_in_paper=False)["constrained"]


@given(st.sampled_from([IOB2, IOBES, None]), st.integers(0, 10**6))
def test_entity_scores_are_seqevals_own_and_raise_no_warning(scheme, seed):
    tags = ["O", *(f"{prefix}-{kind}" for prefix in ("BI" if scheme is IOB2 else "BIES") for kind in ("A", "B-C"))]
    sides = [[["B-A", "O"], *side] for side in np.random.default_rng(seed).choice(tags, (2, 6, 7)).tolist()]
    with warnings.catch_warnings(action="error"):
        examples = ([Example((), tuple(row)) for row in side] for side in sides)
        ours = tasks.named("ner").score(*examples, strict=bool(scheme))
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # About its use of np.append.
        mode = {"mode": "strict", "scheme": scheme} if scheme else {}
        theirs = classification_report(*sides, output_dict=True, zero_division=0, **mode)
    for kind, found in {"micro avg": ours, **ours["by_type"]}.items():
        expected = [100 * theirs[kind][name] for name in ("precision", "recall", "f1-score")]
        assert [found[name] for name in ("precision", "recall", "f1")] == pytest.approx(expected, abs=1e-3)


def test_iobes_is_learnt_as_iob2_and_predicted_as_iobes():
    example = Example(tuple("abcdef"), ("S-A", "B-A", "I-A", "E-A", "O", "S-B"))
    head = EntityHead(width=1, **tasks.named("ner").head_arguments([example], as_in_paper=False))
    assert head.labels == ["B-A", "B-B", "I-A", "I-B", "O"]
    logits = np.eye(5)[[head.labels.index(tag) for tag in head.gold_tags(example)]]
    assert head.decoder(logits, example).tags == example.tags


def test_a_words_later_pieces_together_weigh_as_much_as_its_first():
    assert piece_weights(np.array([1, 3, 0, 2, 0])).tolist() == [1, 1, 0.5, 0.5, 1, 1]
