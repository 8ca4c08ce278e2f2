"""Text in any script is kept, damaged text is repaired, and annotated files are skipped. Inputs are model-written."""

import json
import random
from itertools import chain

import pytest
from helpers import afrilm, write
from test_corpus import LINES, TEXT, found
from test_prepare import cleaned

from afrilm.core.errors import UserError
from afrilm.core.languages import language_codes
from afrilm.core.text_repair import repair_encoding, unescape_backslashes
from afrilm.data_prep.word_counts import count_words_per_line


def list_kept_lines(tmp_path, files, **settings):
    return sorted(chain.from_iterable(chain(*chain(*cleaned(tmp_path, files, **settings).values()))))


def misdecode(text, encoding="sloppy-windows-1252"):
    return text.encode().decode(encoding)


def test_words_are_counted_by_each_scripts_separators():
    lines = ["a b, c.d", "", "ሀሁ፡ለሉ፡መሙ።ሠሡ", "ཀ་ཁ་ག།ང", "កា\u200bខា\u200bគា", "कि खा।गो", "ก" * 31, "文" * 13]
    assert count_words_per_line(lines).tolist() == [3, 0, 4, 4, 3, 3, 6, 6]


@pytest.mark.parametrize(
    ("sentence", "fragment"),
    [
        ("ང་ཚོ་སང་ཉིན་སློབ་གྲྭར་འགྲོ་གི་ཡིན།", "བཀྲ་ཤིས།"),
        ("ខ្ញុំ\u200bទៅ\u200bផ្សារ\u200bនៅ\u200bថ្ងៃ\u200bនេះ។", "សួស្តី\u200bបង"),
        ("ខ្ញុំនឹងទៅសាលារៀនជាមួយមិត្តភក្តិនៅថ្ងៃស្អែក។", "អរគុណ"),
        ("พรุ่งนี้ฉันจะไปโรงเรียนกับเพื่อนของฉันตอนเช้า", "สวัสดีครับ"),
        ("မနက်ဖြန် ကျွန်တော်သူငယ်ချင်းနဲ့ ကျောင်းသွားမယ်။", "မင်္ဂလာပါ"),
        ("我们明天早上和朋友一起去学校。", "你好。"),
    ],
)
def test_length_filter_keeps_sentences_without_spaces(sentence, fragment, tmp_path):
    assert list_kept_lines(tmp_path, {"xyz/part1": f"{sentence}\n{fragment}\n"}) == [sentence.replace("\u200b", "")]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (r"Sura:\nya zo\r\nda\tsafe\\nsai", "Sura:\nya zo\nda\tsafe\nsai"),
        (r"\u1ecdj\u00e0 \"nla\" \ud83d\ude00 \ud83d", 'ọjà "nla" 😀 \ufffd'),
        (r"open C:\news\today.txt", r"open C:\news\today.txt"),
        (r"$\alpha \neq \beta$", r"$\alpha \neq \beta$"),
    ],
)
def test_backslash_escapes_are_decoded_outside_paths_and_tex(line, expected):
    assert unescape_backslashes(line) == expected


@pytest.mark.parametrize("name", ["yor.jsonl", "yor.txt"])
def test_escaped_line_breaks_end_lines(name, tmp_path, capsys):
    documents = [r"\n".join(LINES[start : start + 4]) for start in range(0, 40, 4)]
    rows = [json.dumps({"text": text}) for text in documents] if name.endswith("jsonl") else documents
    assert list_kept_lines(tmp_path, {name: "\n".join(rows)}) == sorted(LINES)
    assert r"such as \n, in 10 lines" in capsys.readouterr().err


@pytest.mark.parametrize("encoding", ["latin-1", "sloppy-windows-1252"])
@pytest.mark.parametrize("text", [LINES[0], "ya ɗauka da safe", "Kɔ fie", "me pɛ sɛ", "አበበ ቡና ጠጣ", "ng’ombe", "sê my"])
def test_double_encoding_is_repaired(text, encoding):
    assert repair_encoding(misdecode(text, encoding)) == text
    assert repair_encoding(misdecode(misdecode(text, encoding), encoding)) == text


@pytest.mark.parametrize(
    "text", [LINES[0], "au CAFÉ— enfin", "“Ọ̀ṣun” àti «Èkó»", "IRMÃ e MÃE", "“É” disse", "Привет, мир"]
)
def test_correct_text_is_not_repaired(text):
    assert repair_encoding(text) == text


def test_repaired_lines_are_counted(tmp_path, capsys):
    text = "\n".join([*LINES[:33], *map(misdecode, LINES[33:])])
    assert list_kept_lines(tmp_path, {"yor.txt": text}) == sorted(LINES)
    assert "yor: repaired 7 double-encoded lines" in capsys.readouterr().err


def test_mixed_arabic_and_persian_letters_are_reported(tmp_path, capsys):
    line = "كتاب كوچك را در كتابخانه گذاشتم"
    cleaned(tmp_path, {"fas.txt": f"{line}\n{line.replace('ك', 'ک')}"})
    assert "U+0643 arabic letter kaf (4 times) and U+06A9" in capsys.readouterr().err


def tag_words(template):
    return "\n".join(" ".join(template.format(word) for word in line.split()) for line in LINES)


def prefix_lines(template):
    return "\n".join(template.format(line) for line in LINES)


CHAT_PREFIXES = [
    "14/02/2024, 18:05 - +234 800 000 0000: ",
    "2/14/24, 6:05\u202fPM - Adé: ",
    "\u200e[14.02.24, 18:05:33] Adé Ọlá: ",
    "[2024/02/14, 6:05:33 nm.] ~Adé: ",
    "14/02/2024 à 18:05 - Adé: ",
    "14.2.2024 klo 18.05 - Adé: ",
    "14/02/2024, 6:05 alasiri - Adé: ",
    "2024-02-14 18 h 05 - Adé: ",
    "١٤\u200f/٢\u200f/٢٠٢٤، ٦:٠٥ م - Adé: ",
    "[18:05, 14/02/2024] Adé: ",
    "[6:05 PM, 2/14/2024] Adé: ",
    "Adé, [14.02.2024 18:05]\n",
    "[18:05] <ade> ",
]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        *((tag_words(template), "word/tag") for template in ("{}/n", "{}_NOUN", "{}|NN|B-PER", r"{}\N_NN")),
        (tag_words("yo:{}"), "language code"),
        ("\\c 1\n\\p\n" + prefix_lines(r"\v 1 {}"), "USFM"),
        ("\\id GEN\n\\v 1\n" + TEXT, "USFM"),
        (prefix_lines('Ní <ENAMEX TYPE="LOC">Èkó</ENAMEX> {}'), "markup"),
        (prefix_lines("[[Èkó|ìlú]] {}"), "markup"),
        (prefix_lines("1\n00:00:01,000 --> 00:00:02,500\n{}\n"), "subtitles"),
        *((prefix_lines(prefix + "{}"), "chat export") for prefix in CHAT_PREFIXES),
        (f"14/02/2024, 18:05 - A notice\n{f'{CHAT_PREFIXES[0]}{TEXT}' * 3}", "chat export"),
    ],
    ids=lambda value: value[:20],
)
def test_annotated_text_is_skipped_with_its_reason(content, reason, tmp_path):
    corpus = found(tmp_path, {"yor/a.txt": TEXT, "yor/b.txt": content})
    assert [source.name for source in corpus.sources] == ["yor/a.txt"]
    assert reason in corpus.skipped["yor/b.txt"]


@pytest.mark.parametrize(
    "template", ["14/02/2024 18:05 - {}", "Adé: {}", "{} àti/tàbí https://example.org/a_b", "3:16 {}"]
)
def test_prose_with_dates_speakers_or_slashes_is_read(template, tmp_path):
    assert found(tmp_path, {"yor.txt": prefix_lines(template)}).skipped == {}


@pytest.mark.parametrize("name", ["hau.txt", "hau.parquet", "hau/train.zip", "hau.jsonl.gz"])
def test_git_lfs_pointer_in_a_corpus_is_an_error(name, tmp_path):
    with pytest.raises(UserError, match=f"{name}: a Git LFS pointer"):
        found(tmp_path, {"yor.txt": TEXT, name: "version https://git-lfs.github.com/spec/v1\nsize 9\n"})


@pytest.mark.parametrize("name", ["bin.txt", "bin/news.txt", "train.bin", "bin_news.txt"])
def test_bin_is_edo(name, tmp_path):
    corpus = found(tmp_path, {name: TEXT, "hau.min.txt": TEXT, "val.bin": b"\xff\0\1"})
    assert language_codes(source.language for source in corpus.sources) == ["bin", "ha"]
    assert corpus.skipped == {"val.bin": "not UTF-8 text"}


def test_code_switched_lines_stay_and_foreign_lines_are_dropped(tmp_path):
    generator = random.Random(0)
    hausa = ["yau", "gobe", "kasuwa", "gida", "sosai", "yara", "suna", "zuwa", "amma", "kuma", "aiki", "ruwa", "mun"]
    phrases = ["thank you very much for this", "we are all waiting for the next one", "that is what they should do"]
    native = [" ".join(generator.choices(hausa, k=9)) for _ in range(500)]
    mixed = [f"@abu {' '.join(generator.sample(hausa, 4))} {generator.choice(phrases)}" for _ in range(40)]
    foreign = [f"{phrase} in the {noun} in Kano" for phrase in phrases for noun in ("morning", "market", "school")]
    assert list_kept_lines(tmp_path, {"hau.txt": "\n".join(native + mixed + foreign)}) == sorted({*native, *mixed})


@pytest.mark.parametrize("names", [("dev.txt", "test.txt"), ("a.txt", "b.txt"), ("a/test.txt", "b/test.txt")])
def test_last_excluded_path_is_not_taken_for_a_forgotten_corpus(names, tmp_path, capsys):
    for name in names:
        write(tmp_path / name, TEXT)
    with pytest.raises(SystemExit, match="2"):
        afrilm("prepare", "--exclude", *(tmp_path / name.split("/")[0] for name in names), "--out", tmp_path / "out")
    assert "put CORPUS before it" in capsys.readouterr().err
