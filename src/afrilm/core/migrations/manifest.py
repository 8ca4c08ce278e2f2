"""`manifest.json`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any


def _mark_literal_exclusion(stored: dict[str, Any], path: Path) -> dict[str, Any]:
    """Format 1 was written while `--exclude` matched each file only as it was read."""
    return stored | {"literal_exclusion": True}


UPGRADES = {1: _mark_literal_exclusion}


def hub_inputs(stored: Mapping[str, str], current: Mapping[str, str]) -> dict[str, str]:
    """Release 0.2 knew a Hub split by 16 digits from the `datasets` cache, which a stream has not. Its name must do."""
    return {name: current.get(name, digest) if len(digest) == 16 else digest for name, digest in stored.items()}
