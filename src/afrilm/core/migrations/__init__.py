"""Upgrades what earlier releases stored, as it is read. No other module knows of an older format.

Each kind of record has a module here, in which `UPGRADES[n]` turns the JSON of format n into that of format n + 1.
"""

from importlib import import_module
from pathlib import Path
from typing import Any


def upgrade(kind: str, stored: dict[str, Any], path: Path, newest: int) -> dict[str, Any]:
    """`path` is where `stored` was read from. Nothing is written."""
    for version in range(stored["format"], newest):
        stored = import_module(f"{__name__}.{kind}").UPGRADES[version](stored, path) | {"format": version + 1}
    return stored
