"""From raw text in low-resource languages to a pretrained, scored encoder."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from afrilm.core.errors import Stopped, UserError

if TYPE_CHECKING:
    from afrilm.app.api import (
        card,
        evaluate,
        export,
        fetch,
        predict,
        prepare,
        pretrain,
        repair,
        report,
        run,
        score,
        sweep,
        transfer,
    )
    from afrilm.eval.serving import load

__version__ = "0.7.0"
__all__ = [
    "Stopped",
    "UserError",
    "card",
    "evaluate",
    "export",
    "fetch",
    "load",
    "predict",
    "prepare",
    "pretrain",
    "repair",
    "report",
    "run",
    "score",
    "sweep",
    "transfer",
]

# Huge pages for large CPU tensors. torch reads this once, at its first allocation, so it cannot wait for a command.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


def __getattr__(name: str) -> Any:
    """The functions are imported on first use, so that a server needs only the libraries that `load` does."""
    if name not in __all__:
        raise AttributeError(f"module 'afrilm' has no attribute {name!r}")
    return getattr(import_module("afrilm.eval.serving" if name == "load" else "afrilm.app.api"), name)


def __dir__() -> list[str]:
    return __all__
