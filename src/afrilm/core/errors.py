"""Failures that the user can put right, and how a command reports them."""

import errno
import gc
import os
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS_BETWEEN_COLLECTIONS = 200_000


class UserError(Exception):
    """One line that says what is wrong, where, and what to do."""


class Stopped(Exception):
    """A signal ended the work early, at a point from which the same command goes on."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def printable(text: str) -> str:
    """With terminal codes, direction overrides and a file name's undecodable bytes spelt out. Line feeds stay."""

    def spelt(match: re.Match[str]) -> str:
        point = ord(match[0])
        return f"\\x{point & 0xFF:02x}" if point < 0x100 or 0xDC80 <= point <= 0xDCFF else f"\\u{point:04x}"

    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]", spelt, text)


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0]


def describe_os_error(error: OSError) -> str:
    where = f"{error.filename}: " if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{where}the disk is full. Free some space and run the same command again; what was saved is intact."
    return f"{where}{error.strerror or first_line(error)}"


@contextmanager
def as_command() -> Iterator[None]:
    """Turns expected failures into one line and an exit status. Anything else is a bug and keeps its traceback."""
    # The libraries make a million objects as they are imported. The collector need not go over them again and again.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    except UserError as error:
        sys.exit(printable(f"error: {error}"))
    except Stopped as stop:
        print(printable(str(stop)), file=sys.stderr)
        sys.exit(128 + stop.signal_number)
    except KeyboardInterrupt:
        print("Interrupted. Run the same command to go on.", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:  # `afrilm show DATA | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        sys.exit(printable(f"error: {describe_os_error(error)}"))
