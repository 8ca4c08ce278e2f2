"""Text in, shards out."""

import copy
import os
import random
import re
import shutil
import unicodedata
from itertools import chain, groupby, pairwise

import numpy as np
import pyarrow as pa
import pytest
from helpers import AFRILM, afrilm, call, contents, started, wait_for, write
from hypothesis import given
from hypothesis import strategies as st
from test_corpus import LINES, TEXT
from tokenizers import BertWordPieceTokenizer, ByteLevelBPETokenizer
from tokenizers.pre_tokenizers import Metaspace
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from afrilm.core.errors import UserError
from afrilm.core.formats.examples import ReadOptions
from afrilm.core.shards import PreparedData, token_type
from afrilm.core.tokenization import TextEncoder
from afrilm.data_prep import pack, sources
from afrilm.data_prep.clean import normalise
from afrilm.data_prep.config import CleanConfig
from afrilm.data_prep.corpus import held_out, training
from afrilm.data_prep.inputs import Inputs
from afrilm.data_prep.show import decoded
from afrilm.data_prep.tokenizer import unigram


def prepared(tmp_path, files, *options, name="data"):
    for path, content in files.items():
        write(tmp_path / f"{name}-corpus" / path, content)
    afrilm("prepare", tmp_path / f"{name}-corpus", "--out", tmp_path / name, *options)
    return PreparedData.open(tmp_path / name)


def shown(data, language=None):
    return sorted([*decoded(data, language, "train"), *decoded(data, language, "eval")])


def random_lines(count, seed=0, words=(6, 12)):
    generator = random.Random(seed)
    vocabulary = ["".join(generator.choices("abdefgikmnoprstuwy", k=5)) for _ in range(300)]
    return [" ".join(generator.choices(vocabulary, k=generator.randint(*words))) + "." for _ in range(count)]


def cleaned(tmp_path, files, by_document=False, **settings):
    """The training and the held-out runs of lines of each language, without learning a tokenizer."""
    for path, content in files.items():
        write(tmp_path / "corpus" / path, content)
    inputs = Inputs.find(str(tmp_path / "corpus"), CleanConfig(**settings), ReadOptions(), tmp_path)

    def runs(chunks):
        lines = (pair for chunk in chunks for pair in zip(chunk.runs, chunk.text.to_pylist(), strict=True))
        return [[line for _, line in run] for _, run in groupby(lines, lambda pair: pair[0])]

    return {
        name: [runs(language.chunks(selection, 500)) for selection in (training, held_out)]
        for name, language in inputs.clean(by_document).items()
    }


@pytest.mark.parametrize("by_document", [False, True])
def test_blocks_of_any_size_give_the_same_lines_and_split(by_document, tmp_path, monkeypatch):
    generator, pool = random.Random(0), random_lines(400)
    pool += [f"{first} {second}" for first, second in pairwise(pool[:40])]
    files = {f"hau/{number:02}.txt": generator.choices([*pool, *[""] * 9], k=30) for number in range(20)}
    texts = {name: "\n".join(lines) for name, lines in files.items()}
    whole = cleaned(tmp_path, texts, by_document, held_out=0.3, wrong_language="count")
    monkeypatch.setattr(sources, "BLOCK", 300)
    assert cleaned(tmp_path, {}, by_document, held_out=0.3, wrong_language="count") == whole

    train, held = ([line for run in runs for line in run] for runs in whole["hau"])
    distinct = [line for line in dict.fromkeys(chain(*files.values())) if line]
    assert train == [line for line in distinct if line not in held]
    assert 0.15 < len(held) / len(distinct) < 0.45
    assert all(sentence not in " ".join(train) for line in held for sentence in line.split(". "))
    # A run stays within the file in which its first line first came.
    file_of = {line: name for name, lines in reversed(files.items()) for line in lines}
    assert all(len({file_of[line] for line in run}) == 1 for run in whole["hau"][0])


def test_a_cap_takes_the_first_lines_of_each_language(tmp_path, capsys):
    lines = [f"{number:03} " + "ọ " * 23 + "abc" for number in range(60)]  # 100 bytes with the line feed.
    files = {"hau/a.txt": lines[:10], "hau/b.txt": lines[10:30], "hau/c.txt": lines[30:40], "yor.txt": lines[40:]}
    found = cleaned(tmp_path, {name: "\n".join(part) for name, part in files.items()}, max_language_mb=0.0015)
    assert {name: sorted(chain(*chain(*splits))) for name, splits in found.items()} == {
        "hau": lines[:15],
        "yor": lines[40:55],
    }
    assert "ends in hau/b.txt, and leaves out hau/c.txt" in capsys.readouterr().err


def test_escapes_are_undone_and_mixed_spellings_are_said(tmp_path, capsys):
    kabyle = "Yeɛya aṭas imi yeddu ɣer ssuq iḍelli."
    files = {
        "swa.txt": "Alibeba ng&apos;ombe na viazi ng&amp;#39;ambo ya mto.",
        "yor.txt": TEXT + TEXT.replace("ọ", "o\u0329"),
        "kab.txt": f"{kabyle}\n{kabyle.replace('ɛ', 'ε')}",
        "ewe.txt": f"{kabyle} ε γ",  # Greek letters that stand alone are Greek.
    }
    assert cleaned(tmp_path, files)["swa"] == [[["Alibeba ng'ombe na viazi ng'ambo ya mto."]], []]
    said = [re.findall(r"^\w+|U\+\w+", line) for line in capsys.readouterr().err.splitlines() if "both" in line]
    assert said == [["kab", "U+025B", "U+03B5"], ["yor", "U+0323", "U+0329"]]


def test_english_that_is_half_of_a_known_language_is_dropped(tmp_path):
    english = "".join(ENGLISH.replace("this week", f"the next {days} days") + "\n" for days in range(45))
    found = cleaned(tmp_path, {"Yoruba/source.txt": english, "Yoruba/target.txt": TEXT})
    assert sorted(chain(*chain(*found["Yoruba"]))) == sorted(LINES)


def test_a_file_name_that_is_not_utf8(tmp_path, data):
    files = {"caf\udce9\x1b.txt": TEXT, "caf\udce9.md": TEXT}
    manifest = prepared(tmp_path, files, "--tokenizer", data / "tokenizer").manifest
    assert (list(manifest.languages), list(manifest.skipped)) == ([r"caf\xe9\x1b"], [r"caf\xe9.md"])


def test_show_refuses_a_shard_that_is_cut_short(data, tmp_path):
    copy = shutil.copytree(data, tmp_path / "data")
    os.truncate(copy / "shards" / "yor.train.tokens", 100)
    for read in lambda data: list(decoded(data, None, "train")), lambda data: data.shards("train"):
        with pytest.raises(UserError, match=r"yor\.train\.tokens: missing or changed"):
            read(PreparedData.open(copy))


def test_remembered_words_get_the_tokenizers_own_ids(tokenizer, monkeypatch):
    monkeypatch.setattr(pack, "_MOST_KNOWN_WORDS", 400)
    monkeypatch.setattr(pack, "_CHECKED_LINES", 1)
    packer = pack.Packer(tokenizer, 62)
    for seed in 0, 0, 1, 2, 0:
        lines = ["a", *random_lines(30, seed)]  # Only the first is checked, so a fault is not covered up.
        ids = packer.encode(pa.array(lines, pa.large_string()))
        assert [ids[row].tolist() for row in range(len(ids))] == tokenizer(lines, add_special_tokens=False).input_ids


def test_each_dropped_line_is_counted_by_reason(tmp_path):
    geez = ["አበበ፡ዛሬ፡ጠዋት፡ትኩስ፡ቡና፡ጠጣ፡፡", "አበበ፡ቡና፡ጠጣ።"]
    noise = ["", "  ", "... !!! ?? - - -", "only five words are here", LINES[0], unicodedata.normalize("NFD", LINES[1])]
    data = prepared(tmp_path, {"mix.txt": "\n".join([*LINES, *noise, *geez])})
    counts = data.manifest.languages["mix"]
    assert counts.dropped == {
        "empty": 2,
        "punctuation_only": 1,
        "too_short": 2,
        "benchmark": 0,
        "duplicate": 2,
        "wrong_language": 0,
        "in_eval": 0,
    }
    assert (counts.read, counts.kept) == (48, 41)
    assert shown(data) == sorted([*LINES, geez[0]])


ENGLISH = "The weather will be cold and wet in the north of the country for most of this week."
RUSSIAN = "Сегодня утром мы долго гуляли по старому городу."


@pytest.mark.parametrize(
    ("language", "options", "dropped", "suspect"),
    [
        ("yor_Latn", [], [ENGLISH, RUSSIAN], []),
        ("yor", ["--wrong_language", "count"], [], [ENGLISH, RUSSIAN]),
        ("xyz", [], [], [ENGLISH, RUSSIAN]),  # Not measured, so only counted.
        ("xyz", ["--wrong_language", "drop"], [ENGLISH, RUSSIAN], []),
        ("pcm", [], [RUSSIAN], []),  # The identifier cannot tell Pidgin from English.
    ],
)
def test_lines_in_another_language_are_kept_for_review(language, options, dropped, suspect, tmp_path, data):
    files = {f"{language}.txt": f"{TEXT}{ENGLISH}\n{RUSSIAN}"}
    data = prepared(tmp_path, files, *options, "--tokenizer", data / "tokenizer", "--max_length", 1000)
    counts = data.manifest.languages[language]
    assert shown(data) == sorted({*LINES, ENGLISH, RUSSIAN} - set(dropped))
    assert (counts.dropped["wrong_language"], counts.suspect) == (len(dropped), len(suspect))
    expected = {reason: lines for reason, lines in {"wrong_language": dropped, "suspect": suspect}.items() if lines}
    assert {path.suffixes[0][1:]: path.read_text().splitlines() for path in data.folder.glob("review/*")} == expected
    assert counts.examples == expected


def test_a_corpus_in_a_world_language_is_not_suspect(tmp_path):
    text = "\n".join(ENGLISH.replace("this week", f"the next {days} days") for days in range(30))
    counts = prepared(tmp_path, {"eng.txt": text}, "--wrong_language", "drop").manifest.languages["eng"]
    assert (counts.kept, counts.words) == (30, len(text.split()))


def test_a_users_eval_split_is_respected(tmp_path):
    own = [LINES[3], "Ìlà yìí wà nínú fáìlì ìdánwò nìkan."]
    files = {
        "train/train.yor": TEXT + f"{LINES[9]} {own[1].upper()}",
        "eval/eval.yor": "\n".join(own),
        "eval/all_eval.txt": own[1],
    }
    data = prepared(tmp_path, files)
    assert list(decoded(data, None, "eval")) == own
    assert list(decoded(data, None, "train")) == LINES[:3] + LINES[4:]
    assert data.manifest.languages["yor"].dropped["in_eval"] == 1


def test_held_out_text_is_stable_and_shares_no_sentence_with_training(tmp_path):
    lines = random_lines(600)
    repeats = [line.upper() for line in lines[:100]] + [" ".join(lines[n : n + 2]) for n in range(100, 200)]
    data = prepared(
        tmp_path, {"a.txt": "\n".join(lines + repeats), "b.txt": "\n".join(lines[200:300])}, "--held_out", 0.2
    )
    train, held = (
        {part.strip(" .").lower() for line in decoded(data, None, split) for part in line.split(". ")}
        for split in ("train", "eval")
    )
    assert 80 < len(held) < 140
    assert not train & held
    grown = prepared(
        tmp_path, {"a.txt": "\n".join(random_lines(50, 1) + lines[:299:-1])}, "--held_out", 0.2, name="grown"
    )
    assert set(decoded(grown, "a", "eval")) & set(lines[300:]) == set(decoded(data, "a", "eval")) & set(lines[300:])


def test_a_long_line_is_split_after_sentences_and_loses_nothing(tmp_path):
    article = " ".join(random_lines(200))
    assert len(article) > 4192
    data = prepared(
        tmp_path, {"a/train.txt": f"{article}\n{'x' * 5000} a b c d e", "a/eval.txt": LINES[0]}, "--max_length", 64
    )
    sequences = list(decoded(data, None, "train"))
    assert data.shards("train")["a"].lengths.max() <= 62
    assert "".join(sequences).replace(" ", "") == (article + "x" * 5000 + "abcde").replace(" ", "")
    assert all(sequence.endswith(".") for sequence in sequences if "x" not in sequence and sequence[-1] != "e")


def test_document_sequences_are_whole_consecutive_sentences_of_one_document(tmp_path):
    lines = random_lines(300)
    text = "\n\n".join("\n".join(lines[start : start + 10]) for start in range(0, 300, 10))
    data = prepared(tmp_path, {"a.txt": text}, "--sequences", "documents", "--max_length", 100, "--held_out", 0.2)
    runs = [[lines.index(part + ".") for part in sequence[:-1].split(". ")] for sequence in shown(data)]
    assert sorted(line for run in runs for line in run) == list(range(300))
    assert all(run == list(range(run[0], run[-1] + 1)) and run[0] // 10 == run[-1] // 10 for run in runs)
    assert len(runs) < 120
    assert data.shards("train")["a"].lengths.max() <= 98


def test_the_exported_tokenizer_gives_the_shards_ids(trained, corpus, data):
    tokenizer = AutoTokenizer.from_pretrained(trained / "model")
    for language in "amh", "yor":
        lines = unicodedata.normalize("NFD", (corpus / f"{language}.txt").read_text()).splitlines()
        stored = [PreparedData.open(data).shards(split)[language] for split in ("train", "eval")]
        assert sorted(ids[1:-1] for ids in tokenizer(lines).input_ids) == sorted(
            s[n].tolist() for s in stored for n in range(len(s))
        )


@given(
    st.text(
        st.sampled_from("<s>/0x41 \u200b\u2581\u00a0\u0323\u0301eọ፡")
        | st.characters(exclude_categories=["Cs", "Cn"], exclude_characters="\n")
    )
)
def test_any_text_comes_back_normalised_with_no_unknown_token(tokenizer, text):
    ids = tokenizer(text, add_special_tokens=False, split_special_tokens=True).input_ids
    assert not set(ids) & set(tokenizer.all_special_ids)
    assert tokenizer.backend_tokenizer.decode(ids) == normalise(text + "\n")[0]


def test_special_tokens_in_a_corpus_stay_text(tmp_path):
    line = "write <mask> or <s> or </s> or <0x41> or <unk> here"
    data = prepared(tmp_path, {"a.txt": TEXT + line})
    assert line in shown(data)
    assert not any(
        np.isin(shard.values, [0, 1, 2, 3, data.manifest.vocab_size - 1]).any()
        for shard in data.shards("train").values()
    )


def test_a_sample_with_too_many_distinct_words_is_thinned(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK", 50_000)
    write(tmp_path / "hau.txt", "".join(f"da da da na {number:05} x{number:04}\n" for number in range(5000)))
    language = Inputs.find(str(tmp_path / "hau.txt"), CleanConfig(), ReadOptions(), tmp_path).clean()["hau"]
    lines = language.count(training)
    assert unigram.sample_words([language], 0.3, 10**6).most_common(2) == [("da", 3 * lines), ("na", lines)]
    assert unigram.sample_words([language], 0.3, 1000)["na"] == pytest.approx(1000, abs=1)
    monkeypatch.setattr(unigram, "_MOST_CHARACTERS", 20_000)
    words = unigram.sample_words([language], 0.3, 10**6)
    assert 17_000 < sum(map(len, words)) <= 20_000
    assert words["da"] / words["na"] == pytest.approx(3, rel=0.1)


def test_a_common_word_becomes_one_piece(tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(prepared(tmp_path, {"a.txt": TEXT}).tokenizer)
    assert tokenizer.tokenize("olùkọ́ ra àgbàdo") == ["▁olùkọ́", "▁ra", "▁àgbàdo"]


def test_a_small_language_gets_more_of_the_vocabulary_than_its_share(tmp_path):
    geez = str.maketrans("abdefgikmnoprstuwy", "ሀለሐመሠረሰሸቀበተቸኀነኘአከወ")
    files = {"big.txt": "\n".join(random_lines(3000)), "small.txt": "\n".join(random_lines(100, 1)).translate(geez)}
    tokens = [
        prepared(tmp_path, files, "--vocab_size", 600, "--alpha", alpha, name=str(alpha))
        .manifest.languages["small"]
        .tokens
        for alpha in (0.3, 1)
    ]
    assert tokens[0] < 0.97 * tokens[1]


def test_a_vocabulary_too_large_or_too_small_for_the_text(tmp_path, capsys):
    assert prepared(tmp_path, {"a.txt": TEXT}, "--vocab_size", 70_000).manifest.vocab_size < 500
    assert "fills only" in capsys.readouterr().err
    many_letters = [" ".join(chr(0x1200 + row * 8 + n) for n in range(7)) for row in range(9)]
    assert (
        shown(prepared(tmp_path, {"a.txt": "\n".join(many_letters)}, "--vocab_size", 300, name="small")) == many_letters
    )


@pytest.mark.parametrize("kind", [BertWordPieceTokenizer, ByteLevelBPETokenizer])
def test_an_existing_tokenizer_with_over_65536_pieces(kind, tmp_path):
    backend = kind()
    backend.train_from_iterator(
        LINES, show_progress=False, special_tokens=["[UNK]", "[CLS]", "[SEP]", "[PAD]", "[MASK]"]
    )
    backend.add_tokens([f"unused{n}" for n in range(66_000)] + ["zebra"])
    names = {f"{name}_token": f"[{name.upper()}]" for name in ("unk", "cls", "sep", "pad", "mask")}
    PreTrainedTokenizerFast(tokenizer_object=backend._tokenizer, **names).save_pretrained(tmp_path / "theirs")
    lines = [*LINES, "a zebra wa ra ra wa"]
    data = prepared(
        tmp_path, {"a/train.txt": "\n".join(lines), "a/dev.txt": "a b c d e f"}, "--tokenizer", tmp_path / "theirs"
    )
    shard = data.shards("train")["a"]
    assert [shard[row].tolist() for row in range(len(shard))] == [
        each.ids for each in backend.encode_batch(lines, add_special_tokens=False)
    ]
    assert (data.manifest.token_type, token_type(65_536)) == ("<u4", "<u2")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.jsonl": '{"text": "a"}\n{"text": '}, r"a.jsonl:2: not valid JSON"),
        ({"hau/dev.txt": TEXT}, r"no text is left to train on \(40 lines are held out\)"),
        ({"a.txt": "too short\n"}, r"no text is left to train on \(1 too_short\)"),
        ({"a.txt": ""}, "no text is left"),
        ({"README.md": TEXT}, "no text here"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(files, message, tmp_path):
    with pytest.raises(UserError, match=message):
        prepared(tmp_path, files)
    assert not (tmp_path / "data").exists()


def test_running_again_skips_or_names_the_difference(tmp_path):
    before = contents(prepared(tmp_path, {"a.txt": TEXT}).folder)
    prepared(tmp_path, {})
    with pytest.raises(UserError, match="min_words was 6, now 3"):
        prepared(tmp_path, {}, "--min_words", 3)
    with pytest.raises(UserError, match=r"inputs a\.txt has changed; inputs b\.txt is new"):
        prepared(tmp_path, {"a.txt": TEXT + "more", "b.txt": TEXT})
    assert contents(tmp_path / "data") == before
    write(tmp_path / "mine" / "shards" / "thesis.tex", "years of work")
    with pytest.raises(UserError, match="did not write"):
        prepared(tmp_path, {"a.txt": TEXT}, name="mine")
    assert list(contents(tmp_path / "mine").values()) == [b"years of work"]


def test_killed_and_rerun_gives_the_uninterrupted_output(tmp_path):
    # Enough text for worker processes and for several blocks.
    whole = prepared(tmp_path, {"a.txt": "\n".join(random_lines(40_000, words=(15, 25)))}, "--vocab_size", 600)
    command = [*AFRILM, "prepare", tmp_path / "data-corpus", "--out", tmp_path / "again", "--vocab_size", 600]
    for sign in ".afrilm/scratch/*.arrow", ".shards.partial":
        with started(command, fresh=True) as process:
            wait_for(lambda sign=sign: any((tmp_path / "again").glob(sign)), process)
        assert not (tmp_path / "again" / "manifest.json").exists()
    afrilm(*command[3:])
    assert contents(tmp_path / "again") == contents(whole.folder)


def test_show_prints_a_sequence_a_line(data, corpus):
    lines = call([*AFRILM, "show", data, "--lang", "amh", "--split", "eval"]).stdout.splitlines()
    assert len(lines) == PreparedData.open(data).manifest.languages["amh"].eval.sequences
    assert set(lines) < set((corpus / "amh.txt").read_text().splitlines())


@pytest.mark.parametrize("scheme", ["always", "first", "never"])
def test_texts_encoded_together_get_the_ids_of_each_alone(scheme, tokenizer):
    tokenizer, texts = copy.deepcopy(tokenizer), ["Amina", "", " alisoma kitabu", "ọjà"] * 40
    tokenizer.backend_tokenizer.pre_tokenizer = Metaspace(prepend_scheme=scheme)
    found = TextEncoder(tokenizer).encode(texts)
    assert [found[row].tolist() for row in range(len(found))] == tokenizer(texts, add_special_tokens=False).input_ids
