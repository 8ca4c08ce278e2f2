"""Streams a corpus through the cleaning, on all cores, into blocks on disk."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby
from pathlib import Path

import numpy as np
from joblib import cpu_count, delayed
from joblib.externals.loky import get_reusable_executor

from afrilm.core.console import Meter, say
from afrilm.core.overlap import BenchmarkIndex
from afrilm.core.text_repair import unescape_backslashes
from afrilm.core.workers import worker_pool
from afrilm.data_prep import sources
from afrilm.data_prep.clean import clean_block
from afrilm.data_prep.config import CleanConfig
from afrilm.data_prep.corpus import Block, Language, kept
from afrilm.data_prep.deduplicate import drop_duplicates
from afrilm.data_prep.sources import Source
from afrilm.data_prep.wrong_language import drop_other_languages

_CONTEXT = 2000  # Characters of the neighbouring blocks that a block is cleaned with.
_WORTH_PROCESSES = 2**22  # Fewer characters than this are done before worker processes have started.
_MOST_WORKERS = 12  # Each takes about 200 MB.


@dataclass(frozen=True)
class _RawBlock:
    language: str
    split: str
    text: str
    file_starts: list[int]  # The lines at which a file begins.
    before: str = ""
    after: str = ""


def capped(files: Sequence[Source], megabytes: float | None, quiet: bool = False) -> Iterator[tuple[Source, str]]:
    """The blocks of one language's split, up to the line in which the cap falls."""
    room = None if megabytes is None else max(1, round(megabytes * 1e6))
    for number, source in enumerate(files):
        for text in source.blocks():
            if room is None:
                yield source, text
                continue
            encoded = text.encode()
            if len(encoded) < room:
                room -= len(encoded)
                yield source, text
                continue
            yield source, encoded[: encoded.index(b"\n", room - 1) + 1].decode()
            if not quiet:
                unread = sources.some([each.name for each in files[number + 1 :]])
                say(f"--max_language_mb ends in {source.name}" + (f", and leaves out {unread}" if unread else ""))
            return


def by_language_and_split(files: Sequence[Source]) -> list[list[Source]]:
    return [list(group) for _, group in groupby(files, lambda source: (source.language, source.split))]


def _unescape_blocks(
    texts: Iterator[tuple[Source, str]], unescaped_counts: Counter[str]
) -> Iterator[tuple[Source, str]]:
    """Decode backslash escapes, and add the number of changed lines to `unescaped_counts[language]`."""
    for source, text in texts:
        if "\\" in text:
            lines = text.split("\n")
            unescaped_lines = list(map(unescape_backslashes, lines))
            unescaped_counts[source.language] += sum(map(str.__ne__, lines, unescaped_lines, strict=True))
            text = "\n".join(unescaped_lines)
        yield source, text


def _joined(texts: Iterator[tuple[Source, str]]) -> Iterator[_RawBlock]:
    """Small files share a block, so that a file costs little more than opening it."""
    parts, file_starts, size, lines, last = [], [], 0, 0, None
    for source, text in texts:
        if source is not last:
            file_starts.append(lines)
        parts.append(text)
        size, lines, last = size + len(text), lines + text.count("\n"), source
        if size >= sources.BLOCK:
            yield _RawBlock(source.language, source.split, "".join(parts), file_starts)
            parts, file_starts, size, lines = [], [], 0, 0
    if last and parts:
        yield _RawBlock(last.language, last.split, "".join(parts), file_starts)


def _with_context(blocks: Iterator[_RawBlock]) -> Iterator[_RawBlock]:
    before, block = "", next(blocks, None)
    while block:
        following = next(blocks, None)
        yield replace(block, before=before, after=following.text[:_CONTEXT] + "\n" if following else "")
        before, block = block.text[-_CONTEXT:], following


def _is_large(blocks: Iterator[_RawBlock]) -> tuple[bool, Iterator[_RawBlock]]:
    """Reads ahead, since a compressed file or a stream does not tell its size. Returns all of the blocks again."""
    first, size = [], 0
    while size <= _WORTH_PROCESSES and (block := next(blocks, None)):
        first.append(block)
        size += len(block.text)
    return size > _WORTH_PROCESSES, chain(first, blocks)


def _clean(
    raw: _RawBlock, path: Path, min_words: int, benchmarks: BenchmarkIndex | None
) -> tuple[str, Block, Counter[str], int, int]:
    lines = clean_block(raw.before, raw.text, raw.after, min_words, benchmarks)
    block = Block.write(path, lines, raw.file_starts, held_out=raw.split == "eval")
    return raw.language, block, lines.lookalikes, lines.repaired_count, lines.text.nbytes


def _expected_bytes(groups: Sequence[Sequence[Source]], megabytes: float | None) -> dict[str, float]:
    """For the progress bar. Compressed files hold more."""
    cap, expected = (megabytes or np.inf) * 1e6, defaultdict[str, float](float)
    for files in groups:
        expected[files[0].language] += min(sum(source.size for source in files) or cap, cap, 1e12)
    return expected


def clean_corpus(
    files: Sequence[Source], scratch: Path, settings: CleanConfig, benchmarks: BenchmarkIndex | None
) -> dict[str, Language]:
    groups, folder = by_language_and_split(files), scratch.absolute()
    unescaped_counts = Counter[str]()
    texts = (_unescape_blocks(capped(group, settings.max_language_mb), unescaped_counts) for group in groups)
    streams = map(_with_context, map(_joined, texts))
    expected, done = _expected_bytes(groups, settings.max_language_mb), Counter[str]()
    languages = defaultdict[str, Language](Language)
    with Meter("Cleaning") as meter:
        is_large, blocks = _is_large(chain.from_iterable(streams))
        pool = worker_pool(min(cpu_count(), _MOST_WORKERS) if is_large else 1)
        jobs = (
            delayed(_clean)(block, folder / f"{number}.arrow", settings.min_words, benchmarks)
            for number, block in enumerate(blocks)
        )
        for name, block, lookalikes, repaired_count, size in pool(jobs):
            languages[name].blocks.append(block)
            languages[name].lookalikes += lookalikes
            languages[name].repaired_count += repaired_count
            done[name] += size
            share = sum(min(done[each], expected[each]) for each in done) / sum(expected.values())
            meter.update(share, f"{name}, {done[name] / 1e6:,.0f} MB")
    if pool.n_jobs != 1:
        get_reusable_executor(reuse=True).shutdown()  # Idle workers would keep their memory for minutes.
    for name, language in languages.items():
        drop_duplicates(language)
        drop_other_languages(name, language, settings.wrong_language)
        language.size, language.unescaped_count = language.count_bytes(kept), unescaped_counts[name]
    return dict(languages)
