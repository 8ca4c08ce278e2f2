"""Lists the files of a corpus, with those inside zip and tar archives."""

import functools
import os
import shutil
import tarfile
import tempfile
import weakref
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Literal

from afrilm.core.errors import UserError, printable
from afrilm.core.outputs import MARK, hash_file
from afrilm.core.text import File, open_bytes, unpacking, why_not_data
from afrilm.data_prep.text_formats import archive_kind


@dataclass(frozen=True)
class CorpusFile:
    file: File
    parts: tuple[str, ...]  # Its path below the corpus, and on inside its archive.
    size: int
    fingerprint: Callable[[], str]  # Hashes the file on disk, once.

    @property
    def name(self) -> str:
        return "/".join(self.parts)


@dataclass(frozen=True)
class Skipped:
    name: str
    reason: str


class _Archives:
    """Keeps the archive that was last used open, since a corpus may have more of them than a process may open."""

    def __init__(self, scratch: Path | None) -> None:
        self._scratch, self._resources = scratch, ExitStack()
        self._last: tuple[Path, zipfile.ZipFile | tarfile.TarFile] | None = None
        weakref.finalize(self, self._resources.close)

    def _open_tar(self, path: Path) -> tarfile.TarFile:
        """From an unpacked copy: in a compressed stream, each step back means starting again."""
        copy = self._resources.enter_context(tempfile.TemporaryFile(dir=self._scratch))  # noqa: SIM115
        with open_bytes(path) as contents:
            shutil.copyfileobj(contents, copy)
        copy.seek(0)
        return tarfile.TarFile(fileobj=copy)

    def open(self, path: Path) -> zipfile.ZipFile | tarfile.TarFile:
        if self._last is None or self._last[0] != path:
            self._last = None
            self._resources.close()
            with unpacking(path):
                archive = zipfile.ZipFile(path) if archive_kind(path) == "zip" else self._open_tar(path)
            self._resources.callback(archive.close)
            self._last = path, archive
        return self._last[1]


@dataclass(frozen=True)
class _Member:
    """A file in an archive."""

    archives: _Archives
    archive: Path
    entry: zipfile.ZipInfo | tarfile.TarInfo
    parts: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.parts[-1]

    def __str__(self) -> str:
        return "/".join([str(self.archive), *self.parts])

    def open(self, mode: Literal["rb"], /) -> IO[bytes]:
        archive = self.archives.open(self.archive)
        if isinstance(archive, tarfile.TarFile) and isinstance(self.entry, tarfile.TarInfo):
            return tarfile.ExFileObject(archive, self.entry)
        assert isinstance(archive, zipfile.ZipFile) and isinstance(self.entry, zipfile.ZipInfo)
        if self.entry.flag_bits & 1:
            raise UserError(f"{self.archive}: the archive has a password; unpack it, and give the folder")
        try:
            return archive.open(self.entry)
        except NotImplementedError:
            raise UserError(
                f"{self.archive}: packed by a method that cannot be read here, such as Windows' Deflate64; "
                "unpack it, and give the folder"
            ) from None


def _shown(name: str) -> str:
    """A name that can be printed and stored, whatever bytes it has."""
    return printable(name).replace("\n", "\\n")


def _entries(archive: zipfile.ZipFile | tarfile.TarFile) -> list[tuple[str, int, zipfile.ZipInfo | tarfile.TarInfo]]:
    if isinstance(archive, zipfile.ZipFile):
        return [(each.filename, each.file_size, each) for each in archive.infolist() if not each.is_dir()]
    return [(each.name, each.size, each) for each in archive.getmembers() if not each.isdir()]


def _members(whole: CorpusFile, path: Path, archives: _Archives) -> Iterator[CorpusFile | Skipped]:
    with unpacking(path):
        entries = _entries(archives.open(path))
    if not entries:
        yield Skipped(whole.name, "an empty archive")
    for name, size, entry in sorted(entries, key=lambda each: each[0]):
        inside = tuple(map(_shown, PurePosixPath(name.replace("\\", "/").lstrip("/")).parts)) or ("-",)
        found = CorpusFile(_Member(archives, path, entry, inside), whole.parts + inside, size, whole.fingerprint)
        if reason := next(filter(None, map(why_not_data, inside)), None):
            yield Skipped(found.name, reason)
        elif isinstance(entry, tarfile.TarInfo) and not entry.isfile():
            yield Skipped(found.name, "not a regular file")
        else:
            yield found


def _file(path: Path, parts: tuple[str, ...], archives: _Archives) -> Iterator[CorpusFile | Skipped]:
    if not path.is_file():
        yield Skipped("/".join(parts), "not a regular file" if path.exists() else "a broken link")
        return
    found = CorpusFile(path, parts, path.stat().st_size, functools.cache(functools.partial(hash_file, path)))
    yield from _members(found, path, archives) if archive_kind(path) else [found]


def _walk(folder: Path, above: tuple[str, ...], seen: set[Path], archives: _Archives) -> Iterator[CorpusFile | Skipped]:
    seen.add(folder.resolve())
    for name in sorted(os.listdir(folder)):  # noqa: PTH208
        path, parts = folder / name, (*above, _shown(name))
        if reason := why_not_data(name):
            yield Skipped("/".join(parts), reason)
        elif not path.is_dir():
            yield from _file(path, parts, archives)
        elif (path / MARK).is_dir():
            yield Skipped("/".join(parts), "an output of afrilm")
        elif path.resolve() in seen:
            yield Skipped("/".join(parts), "a link to a folder that is already read")
        else:
            yield from _walk(path, parts, seen, archives)


def list_files(corpus: Path, scratch: Path | None) -> Iterator[CorpusFile | Skipped]:
    """Everything under `corpus`. A tar archive is unpacked into a nameless file in `scratch` while it is read."""
    archives = _Archives(scratch)
    return _walk(corpus, (), set(), archives) if corpus.is_dir() else _file(corpus, (_shown(corpus.name),), archives)
