"""A run's log: `metrics.jsonl`, mirrored for TensorBoard. Both hold each step once, however often the run resumed."""

import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from afrilm.core.layout.folders import RunFolder


def _scalars(row: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for name, value in row.items():
        if isinstance(value, Mapping):
            yield from _scalars(value, f"{prefix}{name}/")
        elif name != "step" and value is not None:
            yield prefix + name, value


class Metrics:
    def __init__(self, run: RunFolder) -> None:
        self._run = run
        self._writer: SummaryWriter | None = None

    def open(self, keep_bytes: int) -> None:
        """Forgets whatever was logged after the checkpoint that recorded `keep_bytes`."""
        path = self._run.metrics
        path.touch()
        os.truncate(path, min(keep_bytes, path.stat().st_size))
        for events in self._run.tensorboard.glob("events.out.tfevents.*"):
            events.unlink()
        self._writer = SummaryWriter(self._run.tensorboard, max_queue=1000, flush_secs=10)
        with path.open("rb") as rows:
            for line in rows:
                self._mirror(json.loads(line))

    def _mirror(self, row: Mapping[str, Any]) -> None:
        assert self._writer
        for tag, value in _scalars(row):
            self._writer.add_scalar(tag, value, row["step"])

    def write(self, row: Mapping[str, Any]) -> None:
        with self._run.metrics.open("a") as rows:
            rows.write(json.dumps(row, allow_nan=False) + "\n")
        self._mirror(row)

    def sync(self) -> int:
        """Makes the rows durable, and returns their size."""
        with self._run.metrics.open("ab") as rows:
            os.fsync(rows.fileno())
            return rows.tell()

    def close(self) -> None:
        if self._writer:
            self._writer.close()
