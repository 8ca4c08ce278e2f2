"""Writing safetensors files like any other file."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def as_os_error(path: Path) -> Iterator[None]:
    """Gives the write failures of safetensors and tokenizers, such as a full disk, the type that all others have."""
    try:
        yield
    except Exception as error:  # tokenizers raises nothing narrower.
        if code := re.search(r"\(os error (\d+)\)", str(error)):
            raise OSError(int(code[1]), os.strerror(int(code[1])), str(path)) from None
        raise


def save_tensors(tensors: dict[str, Any], path: Path) -> None:
    """To a new file, with the mode that the umask gives. safetensors alone lets only the owner read it."""
    from safetensors.torch import save_file

    path.touch()
    mode = path.stat().st_mode
    with as_os_error(path):
        save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, path, {"format": "pt"})
    path.chmod(mode)
