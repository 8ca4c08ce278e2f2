"""Finds the text in a corpus, and says which language and split each file is."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

from afrilm.core.console import say
from afrilm.core.errors import UserError, printable
from afrilm.core.hub import HubSplit, stream_hub
from afrilm.core.languages import is_surely_language, language_code, same_language
from afrilm.core.layout.splits import path_split
from afrilm.data_prep import language_id, naming
from afrilm.data_prep.config import CleanConfig
from afrilm.data_prep.corpus_files import CorpusFile, Skipped, list_files
from afrilm.data_prep.text_formats import NotText, Reader, choose_reader, documents

BLOCK = 2**20  # About how many characters are read and cleaned at once.
_NAMES_SHOWN = 12
_MOST_UNKNOWN_LANGUAGES = 50  # More are the files of one language, and not a language each.


@dataclass(frozen=True)
class Source:
    """A file, or a split on the Hub."""

    name: str
    language: str
    split: Literal["train", "eval"]
    size: int  # As stored. 0 where the Hub does not say.
    fingerprint: Callable[[], str]
    blocks: Callable[[], Iterator[str]]  # Runs of whole lines. A blank line ends a document.


def some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more


@dataclass(frozen=True)
class Corpus:
    sources: list[Source]  # By language. Its eval text comes first, so that it is the copy that deduplication keeps.
    skipped: dict[str, str]  # The reason for each file that is not used.
    hub_dataset: str | None

    @property
    def unknown_languages(self) -> list[str]:
        return [name for name in dict.fromkeys(source.language for source in self.sources) if not language_code(name)]

    def skipped_lines(self) -> list[str]:
        by_reason = defaultdict(list)
        for name, reason in self.skipped.items():
            by_reason[reason].append(name)
        return [f"{some(names)}: {reason}" for reason, names in by_reason.items()]

    def describe(self) -> None:
        """Says what was decided from names alone."""
        for line in self.skipped_lines():
            say(f"Skipping {line}")
        if held_out := [source.name for source in self.sources if source.split == "eval"]:
            say(f"Held out, and not trained on, for being named like a dev or test split: {some(held_out)}")
        if unknown := self.unknown_languages:
            say(
                f"No language is known by the name {some(unknown)}. Each name is kept as a language of its own; "
                "name the files by ISO code, or give --language if all the text is in one"
            )


def _split(names: Sequence[str]) -> Literal["train", "eval"]:
    return "eval" if path_split(names) in ("dev", "test") else "train"


def _text_files(
    corpus: Path, field: str, scratch: Path | None, skipped: dict[str, str]
) -> Iterator[tuple[CorpusFile, Reader]]:
    for found in list_files(corpus, scratch):
        if isinstance(found, Skipped):
            skipped[found.name] = found.reason
        elif found.parts[-1] == "all_eval.txt" and found.file != corpus:
            skipped[found.name] = "AfriBERTa's copy of its other eval files"
        else:
            name = naming.stem(found.parts[-1])
            named_as_text = bool(path_split([name]) or naming.named_language(name)) and (
                "." not in name or bool(language_code(name.rpartition(".")[2]))
            )
            reader = choose_reader(found.file, field, named_as_text or name.startswith("wiki_"))
            if isinstance(reader, NotText):
                skipped[found.name] = reader.reason
            else:
                yield found, reader


def _corpus_name(corpus: Path, is_archive: bool) -> str:
    """A lone file that names no language goes by its folder, if that is a language's."""
    name = naming.stem(printable(corpus.name))
    if naming.named_language(name):
        return name
    if corpus.is_dir():
        return naming.stem(printable(corpus.resolve().name)) or "text"
    if is_surely_language(corpus.parent.name):
        return corpus.parent.name
    return name if is_archive else naming.own_name((name,), "text")


def _languages(paths: Sequence[naming.Stems], corpus_name: str, asked: str | None) -> dict[naming.Stems, str]:
    """`--language` beats the corpus's own name and a lone file's, but not a language within the corpus."""
    if not asked:
        return naming.known_languages(paths, corpus_name)
    own = naming.named_language(corpus_name)
    named = naming.known_languages(paths, asked if own and same_language(own, asked) else "") if len(paths) > 1 else {}
    return {path: named[path] if is_surely_language(named.get(path, "")) else asked for path in paths}


def _stems(file: CorpusFile, corpus: Path) -> naming.Stems:
    """An archive given as the corpus is a folder, perhaps around a folder of its own name."""
    names = naming.stems(file.parts)
    if corpus.is_dir() or len(file.parts) == 1:
        return names
    return names[2:] if len(names) > 2 and names[1] == names[0] else names[1:]


def _is_in_world_language(blocks: Callable[[], Iterator[str]], name: str | None, language: str) -> bool:
    """Whether the file's name says so, and its first lines agree."""
    if not name or same_language(name, language) or language_code(name) not in language_id.WORLD_LANGUAGES:
        return False
    if language_id.is_english_creole(language):
        return False
    return language_id.world_language(next(blocks(), "")[:10_000]) == language_code(name)


def _from_disk(corpus: Path, settings: CleanConfig, scratch: Path | None, skipped: dict[str, str]) -> Iterator[Source]:
    files = list(_text_files(corpus, settings.text_field, scratch, skipped))
    paths = [_stems(file, corpus) for file, _ in files]
    corpus_name = _corpus_name(corpus, any(len(file.parts) > 1 for file, _ in files))
    languages = _languages(paths, corpus_name, settings.language)
    translations = naming.translations(languages)
    for (file, reader), path in zip(files, paths, strict=True):
        blocks = partial(reader, file.file, settings.text_field, BLOCK)
        language, side = languages.get(path), naming.named_language(path[-1])
        if language and (path in translations or _is_in_world_language(blocks, side, language)):
            skipped[file.name] = f"in {side}, but among text in {language}"
            continue
        if (named := naming.afriberta_language(path)) and not same_language(named, language or ""):
            language = named
        language = language or naming.own_name(path, corpus_name)
        split = _split([part for part in path if part != language])
        yield Source(file.name, language, split, file.size, file.fingerprint, blocks)


def _hub_blocks(place: str, split: HubSplit, field: str) -> Iterator[str]:
    return documents(place, enumerate(split.records(), 1), field, BLOCK)


def _from_hub(name: str, settings: CleanConfig) -> Iterator[Source]:
    for configuration, splits in stream_hub(name, settings.text_field).items():
        own = name.split(":")[0].split("/")[-1] if configuration == "default" else configuration
        language = naming.named_language(own) or settings.language or own
        for key, split in splits.items():
            place = f"{configuration}/{key}"
            blocks = partial(_hub_blocks, place, split, settings.text_field)
            yield Source(place, language, _split([key]), split.size, split.fingerprint, blocks)


def _only(language: str, sources: Iterable[Source], skipped: dict[str, str]) -> Iterator[Source]:
    for source in sources:
        if same_language(source.language, language):
            yield replace(source, language=language)
        else:
            skipped[source.name] = f"in {source.language}, and --language is {language}"


def find_corpus(name: str, settings: CleanConfig, scratch: Path | None = None) -> Corpus:
    """`name` is a folder, a file, an archive or a Hub data set. Tar archives are unpacked in `scratch`."""
    skipped: dict[str, str] = {}
    on_disk = Path(name).exists()
    found = _from_disk(Path(name), settings, scratch, skipped) if on_disk else _from_hub(name, settings)
    if settings.language:
        found = _only(settings.language, found, skipped)
    sources = sorted(found, key=lambda source: (source.language, source.split, source.name))
    corpus = Corpus(sources, skipped, None if on_disk else name.split(":")[0])
    if not sources:
        reasons = "".join(f" ({line})" for line in corpus.skipped_lines())
        raise UserError(
            f"{name}: no text here{reasons}; save it as <language>.txt or .jsonl, or in <language>/ folders"
        )
    if len(unknown := corpus.unknown_languages) > _MOST_UNKNOWN_LANGUAGES:
        raise UserError(
            f"{name}: {some(unknown)} are not names of languages; "
            "give --language, or put each language's files in a folder that is named by its code"
        )
    return corpus
