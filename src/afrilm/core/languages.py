"""Language names as the field writes them: `ha`, `hau`, `Hausa`, `hau_Latn`, `20231101.ha`."""

import functools
import re
import unicodedata
from collections.abc import Container, Iterable

import langcodes

# Names from the AfriBERTa corpus that no registry has. Gahuza is the BBC's service in Kinyarwanda and Kirundi.
_CORPUS_NAMES = {"afaanoromoo": ["om"], "gahuza": ["rw", "rn"], "naija": ["pcm"], "pidgin": ["pcm"]}
# Each is some language's code or name, but on a file or folder it is far more likely to be the ordinary word.
_ORDINARY_WORDS = re.compile(
    "aaa|all|bak|bbc|bench|big|cnn|csv|dev|doc|dup|end|few|log|low|max|mix|mono|new|nlp|old|one|out|pos|pre|"
    "raw|ref|set|src|tgt|tmp|tok|top|trg|tsv|two|txt|val|web|zip|mis|mul|und|zxx|root"
)
# A code, after a Wikipedia dump's date or before a script and a region.
_TAG = re.compile(r"(?:\d{8}\.)?([A-Za-z]{2,3})((?:[-_][A-Za-z]{4})?(?:[-_][A-Z]{2})?)")


@functools.cache
def _registered_names() -> Container[str]:
    """`langcodes.find` alone would also take any word that begins with a language's name."""
    from language_data.names import load_trie
    from language_data.util import data_filename

    return load_trie(data_filename("trie/und/name_to_language.marisa"))


def _from_tag(name: str) -> langcodes.Language | None:
    match = _TAG.fullmatch(name)
    if not match or not langcodes.tag_is_valid(match[1] + match[2]):
        return None
    return langcodes.get(match[1] + match[2])


def _from_name(name: str) -> langcodes.Language | None:
    spelling = re.sub(r"[-_ ]+", " ", unicodedata.normalize("NFC", name)).casefold()
    unmarked = "".join(each for each in unicodedata.normalize("NFD", spelling) if not unicodedata.combining(each))
    for each in spelling, unmarked:
        if len(each) > 2 and each.isprintable() and each in _registered_names():
            return langcodes.find(each)
    return None


@functools.lru_cache(4096)
def _codes(name: str) -> list[str]:
    if _ORDINARY_WORDS.fullmatch(name.lower()):
        return []
    if known := _CORPUS_NAMES.get(re.sub(r"[-_ ]", "", name.lower())):
        return known
    found = _from_tag(name) or _from_name(name)
    if found is None or found.language is None:
        return []
    # `swh` is what corpora call `sw`. A language with two letters of its own, such as Twi, keeps them.
    return [found.language if len(found.language) == 2 else str(found.prefer_macrolanguage().language)]


def language_code(name: str) -> str | None:
    """The shortest ISO 639 code of the language that `name` stands for, or None if it stands for none."""
    return next(iter(_codes(name)), None)


def language_codes(names: Iterable[str]) -> list[str]:
    """The distinct codes of all the languages that `names` stand for, as a model card lists them."""
    return list(dict.fromkeys(code for name in names for code in _codes(name)))


def same_language(first: str, second: str) -> bool:
    return first == second or not set(_codes(first)).isdisjoint(_codes(second))


def is_surely_language(name: str) -> bool:
    """Almost half of all three-letter strings are codes, so a small language's bare code proves little."""
    code = language_code(name)
    if code is None:
        return False
    return len(name) > 3 or len(code) == 2 or langcodes.get(code).speaking_population() > 0
