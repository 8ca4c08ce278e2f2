"""Outputs that are complete or absent, in folders that one job owns."""

import hashlib
import json
import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from afrilm.core.errors import UserError

MARK = ".afrilm"


def hash_file(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def hash_json(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def writing(target: Path) -> Iterator[Path]:
    """Yields a path at which to make a file or folder, which is then synced and renamed to `target`."""
    partial = target.with_name(f".{target.name}.partial")
    target.parent.mkdir(parents=True, exist_ok=True)
    remove(partial)
    try:
        yield partial
        for path in (*partial.rglob("*"), partial):
            sync(path)
        partial.replace(target)
        sync(target.parent)
    except OSError as error:
        if error.errno and not error.filename:  # A failed write names no file.
            error.filename = str(target)
        raise
    finally:
        remove(partial)


@contextmanager
def lock_output(target: Path) -> Iterator[None]:
    """Hold a lock file beside `target`, so that two processes never write its one partial copy at once."""
    from filelock import FileLock, Timeout

    target.parent.mkdir(parents=True, exist_ok=True)
    path = target.with_name(f".{target.name}.lock")
    lock = FileLock(path, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise UserError(f"{target} is being written by another job; wait for it, or give another --out") from None
    try:
        yield
    finally:
        path.unlink(missing_ok=True)
        lock.release()


def write_text(target: Path, text: str) -> None:
    with writing(target) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace")  # A file's name may not be UTF-8.


def write_json(target: Path, value: object) -> None:
    write_text(target, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def _signed(text: str) -> str:
    return f"{text}<!-- afrilm {hashlib.sha256(text.encode()).hexdigest()[:16]} -->\n"


def write_page(target: Path, text: str) -> bool:
    """Writes HTML or Markdown, but not over a page that came from elsewhere or was edited. Returns whether it did."""
    if target.exists():
        old = target.read_text(encoding="utf-8", errors="replace")
        if old != _signed(old.rpartition("<!-- afrilm ")[0]):
            return False
    write_text(target, _signed(text))
    return True


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    """A JSON record that afrilm wrote, in a format from 1 to `newest`."""
    try:
        record = json.loads(path.read_bytes())
        found = int(record["format"])
    except ValueError, KeyError, TypeError, OverflowError, RecursionError:
        raise UserError(f"{path}: damaged, or not written by afrilm") from None
    if not 1 <= found <= newest:
        raise UserError(f"{path}: format {found} is newer than this release reads; upgrade afrilm")
    return record


@contextmanager
def claim(folder: Path, kind: str, record: str | None = None, wait: bool = False) -> Iterator[None]:
    """Holds `folder` for one job. It must be new, empty, or an earlier output of this `kind`.

    `record` matches the file by which such an output is known if it was copied without its hidden mark.
    """
    from filelock import FileLock, Timeout  # A served model reads records, and does without it.

    if folder.is_file():
        raise UserError(f"{folder} is a file; --out needs a folder")
    mark, created = folder / MARK / kind, not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    others = {path.name for path in folder.iterdir()} - {MARK, "lost+found", ".DS_Store"}
    if others and not mark.exists():
        if not (record and (found := next(folder.glob(record), None))):
            raise UserError(f"{folder} holds files that this command did not write; give a new or empty --out")
        read_versioned(found, newest=sys.maxsize)  # Its own reader checks the number.
    mark.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / MARK / "lock", blocking=wait)
    try:
        lock.acquire()
    except Timeout:
        raise UserError(f"{folder} is in use by another job; wait for it, or give another --out") from None
    try:
        yield
    finally:
        lock.release()
        if [path.name for path in folder.iterdir()] == [MARK]:
            remove(folder if created else folder / MARK)


@contextmanager
def scratch_in(claimed: Path) -> Iterator[Path]:
    """An empty folder on the output's own disk, since a system's temporary folder is often small."""
    scratch = claimed / MARK / "scratch"
    remove(scratch)
    scratch.mkdir()
    try:
        yield scratch
    finally:
        remove(scratch)


def _differences(old: Any, new: Any, name: str) -> Iterator[str]:
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        for key in {**old, **new}:
            yield from _differences(old.get(key), new.get(key), f"{name} {key}".strip())
    elif old != new:
        if any(isinstance(value, Mapping | list) or len(str(value)) >= 64 for value in (old, new)):
            yield f"{name} {'is new' if old is None else 'is gone' if new is None else 'has changed'}"
        else:
            yield f"{name} was {old}, now {new}"


def require_same(folder: Path, old: Mapping[str, Any], new: Mapping[str, Any]) -> None:
    """Refuses to go on in `folder` if what it was made from differs from what is asked for now."""
    if found := list(_differences(old, json.loads(json.dumps(new)), "")):
        more = f"; and {len(found) - 5} more" if len(found) > 5 else ""
        raise UserError(
            f"{folder} was made differently: {'; '.join(found[:5])}{more}. Undo that, or give another --out"
        )
