"""Reads the language of each file of a corpus from the names in its path."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from afrilm.core.languages import is_surely_language, language_code, same_language
from afrilm.core.layout.splits import named_split, without_split
from afrilm.data_prep.text_formats import ARCHIVE_SUFFIXES, JSON_LINES_SUFFIXES, TEXT_SUFFIXES, original_name

type Stems = tuple[str, ...]  # The names in a path, without what only tells their format.

_FORMAT_SUFFIXES = (*TEXT_SUFFIXES, *JSON_LINES_SUFFIXES, *ARCHIVE_SUFFIXES, ".json", ".parquet")
_PAIR_SIDE = re.compile(r"(?<![a-z])([a-z]{2,3})[-_]([a-z]{2,3})[-_.](\1|\2)(?![a-z])")
_AFRIBERTA = re.compile(r"(?:train|eval)\.([\w-]+)")
# In a longer name these are no languages: English words, and the `aa`, `ab` of `split`.
_NOT_CODES = re.compile(
    r"(?<![^\W_])(?:an|as|be|in|is|it|min|my|no|or|to|(?:part|chunk|split|shard)[-_.]\w\w)(?![^\W_])"
)
_NOT_NAMES = re.compile(r"\d+|of|clean(ed)?|raw|tok|dedup|(part|chunk|shard|wiki)\d*", re.IGNORECASE)


def stem(name: str) -> str:
    """`hau`, of `hau (1).txt.gz`."""
    path = Path(original_name(name))
    while path.suffix.lower() in _FORMAT_SUFFIXES:
        path = Path(path.stem)
    return path.name


def stems(parts: Sequence[str]) -> Stems:
    """Without wikiextractor's folders `AA`, `AB` and so on, which only count its files."""
    names = tuple(map(stem, parts))
    if len(names) > 1 and re.fullmatch(r"[A-Z]{2}/wiki_\d+", "/".join(names[-2:])):
        return (*names[:-2], names[-1])
    return names


def _language_words(name: str) -> list[str]:
    """The languages among the words of a name, where one may take two words: `hau_Latn`, `Nigerian Pidgin`."""
    words, found = without_split(_NOT_CODES.sub(" ", name)), []
    while words:
        word = words.pop(0).removesuffix("wiki")
        if words and language_code(f"{word}_{words[0]}"):
            word = f"{word}_{words.pop(0)}"
        if is_surely_language(word) and (len(word) > 3 or word.islower()):
            found.append(word)
    return found


@functools.lru_cache(4096)
def named_language(name: str) -> str | None:
    """The language that one name speaks of, as it is spelt there: `hau`, of `hau_news_2020` or `train.hau`."""
    if not named_split(name) and language_code(name):
        return name
    if (rest := "_".join(without_split(name))) and language_code(rest):
        return rest
    if (pair := _PAIR_SIDE.search(name)) and language_code(pair[1]) and language_code(pair[2]):
        return pair[3]
    found = _language_words(name)
    if found and name.endswith(f".{found[-1]}"):
        return found[-1]
    return found[0] if len({language_code(each) for each in found}) == 1 else None


def _holds_languages(folder: str, own: str, names: Sequence[str], is_root: bool) -> bool:
    """Whether a folder that speaks of a language, such as `ml` or `hausa-project`, is really a folder of languages."""
    if folder == own and is_surely_language(own) and not is_root:
        return False
    inner = {None if _PAIR_SIDE.search(name) else named_language(name) for name in names}
    sure = {language_code(each) for each in inner if each and is_surely_language(each)}
    if folder == own and sure - {"en", "fr", "pt"} == {language_code(own)} and len(inner) > 1:
        return False  # Its own text, perhaps with a translation.
    return len(sure) > 1 or (is_root and len(sure) == len(inner) == 1)


def _languages(paths: Sequence[Stems], folder: str, depth: int) -> Iterator[tuple[Stems, str]]:
    """For the `paths` under one folder. The outermost language decides, since its files may have any name."""
    children = defaultdict(list)
    for path in paths:
        children[path[depth]].append(path)
    own, inner = named_language(folder), {name: named_language(name) for name in children}
    if own and not _holds_languages(folder, own, list(children), depth == 0):
        yield from ((path, own) for path in paths)
        return
    takes_any_code = depth == 0 or (len(inner) > 1 and all(inner.values()))
    for name, below in children.items():
        language = inner[name]
        if language and not (takes_any_code or is_surely_language(language)):
            name, language = "", None
        yield from _languages([path for path in below if len(path) > depth + 1], name, depth + 1)
        yield from ((path, language) for path in below if language and len(path) == depth + 1)


def known_languages(paths: Sequence[Stems], corpus_name: str) -> dict[Stems, str]:
    """The language of each path in which some name, or `corpus_name`, is a language's."""
    return dict(_languages(paths, corpus_name, 0))


def afriberta_language(path: Stems) -> str | None:
    """`train.hau` is Hausa wherever it lies."""
    match = _AFRIBERTA.fullmatch(path[-1])
    return match[1] if match and is_surely_language(match[1]) else None


def own_name(path: Stems, corpus_name: str) -> str:
    """For a language that no registry knows: the outermost name that is more than a split's or a part's."""
    for name in path:
        words = without_split(name)
        kept = [word for word in words if not _NOT_NAMES.fullmatch(word)]
        if kept:
            return name if kept == words and not named_split(name) else "_".join(kept)
    return corpus_name


def translations(languages: Mapping[Stems, str]) -> set[Stems]:
    """The other sides of parallel text in a language's folder: `a.en-sw.en`, or `a.en` beside `a.sw`."""

    def pair_name(path: Stems, side: str) -> Stems:
        return (*path[:-1], *path[-1].rpartition(side)[::2])

    sides = {path: side for path in languages if (side := named_language(path[-1]))}
    others = {path: side for path, side in sides.items() if not same_language(side, languages[path])}
    own = {pair_name(path, side) for path, side in sides.items() if path not in others}
    return {path for path, side in others.items() if _PAIR_SIDE.search(path[-1]) or pair_name(path, side) in own}
