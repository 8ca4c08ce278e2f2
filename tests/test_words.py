"""Splitting raw text into words."""

import time
import timeit
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from afrilm.core.formats.words import split_words, word_spans


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("'Yar sarki da ’ya’ya, ng'ombe-dume", "'Yar sarki da ’ya’ya , ng'ombe-dume"),
        ("Ya ce 'ku kira 'yan uwa' yau", "Ya ce ' ku kira 'yan uwa ' yau"),
        ("Dit is 'n ‘groot’ dag", "Dit is 'n ‘ groot ’ dag"),
        (unicodedata.normalize("NFD", "Ọ̀rẹ́ mi: 1,500.50!"), unicodedata.normalize("NFD", "Ọ̀rẹ́ mi : 1,500.50 !")),
        ("हिन्दी ߒߞߏ߫ 𞤢𞥄𞤤 தமிழ்", "हिन्दी ߒߞߏ߫ 𞤢𞥄𞤤 தமிழ்"),
        ("ሰላም፡ነው፡፡👩🏾‍🏫", "ሰላም ነው ፡፡ 👩🏾‍🏫"),
    ],
)
def test_words_of_raw_text(text, words):
    assert list(split_words(text)) == words.split(" ")


@given(st.text("ay'’ -1.\u0301😀"))
def test_words_are_in_order_and_lose_nothing(text):
    edges = [edge for span in word_spans(text) for edge in span]
    assert edges == sorted(edges)
    assert "".join(split_words(text)) == text.replace(" ", "")


@pytest.mark.parametrize("separator", ["፡", "་", "\u200b", "\u3000"])
@pytest.mark.parametrize("splitting", [None, {"punctuation": "attached"}])
def test_unicode_word_separators_split_words(separator, splitting):
    assert split_words(separator.join(["ཀ", "ខ្មែរ", "ሰላም"]), splitting) == ("ཀ", "ខ្មែរ", "ሰላም")


@pytest.mark.parametrize(
    "address",
    ["https://mis-ali.example/a?b=1&c=d-e", "www.Misali.example", "a.musa+x@mis-ali.example", "t.co/Ab1", "Misali.com"],
)
@pytest.mark.parametrize("splitting", [None, {"hyphen": "alone"}])
def test_an_address_is_one_word(address, splitting):
    assert split_words(f"Duba ({address}). ya.zo", splitting) == ("Duba", "(", address, ")", ".", "ya", ".", "zo")


@pytest.mark.parametrize("unit", ["'yan makaranta ko students' ", "a.", "a-", "www.!", "a@"])
def test_word_splitting_takes_linear_time(unit):
    def measure_seconds(size):
        text = unit * (size // len(unit))
        return min(timeit.repeat(lambda: word_spans(text), timer=time.process_time, number=1, repeat=3))

    assert measure_seconds(100_000) < 30 * measure_seconds(10_000)
