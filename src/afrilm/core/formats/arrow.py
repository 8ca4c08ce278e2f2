"""Parquet files and the Hub's data sets, through the `datasets` library."""

from pathlib import Path
from typing import Any

from afrilm.core.errors import UserError, first_line
from afrilm.core.formats.examples import LARGEST_FILE
from afrilm.core.formats.records import Records
from afrilm.core.hub import read_parquet
from afrilm.core.text import open_bytes


def _named(value: Any, classes: list[str]) -> Any:
    """The library writes -1 for a label that is hidden."""
    if isinstance(value, list):
        return [_named(each, classes) for each in value]
    return classes[value] if value is not None and 0 <= value < len(classes) else None


def read_arrow(place: str, dataset: Any) -> Records:
    """Numbered classes get their names back."""
    classes = {
        column: names
        for column, feature in (dataset.features or {}).items()
        if (names := getattr(getattr(feature, "feature", feature), "names", None))
    }
    records = [
        record | {column: _named(record[column], names) for column, names in classes.items()} for record in dataset
    ]
    return Records(place, list(enumerate(records, 1)), "records")


def read_parquet_records(path: Path) -> Records:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with open_bytes(path):  # Raises for a Git LFS pointer, which would otherwise be reported as corruption.
        pass
    size = 0
    try:
        for batch in pq.ParquetFile(path).iter_batches(256):  # Its own count of bytes is of repeated values once.
            size += batch.nbytes
            if size > LARGEST_FILE:
                raise UserError(f"{path}: over {LARGEST_FILE >> 30} GiB of data, and this file is read whole; split it")
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{path}: cannot be read as Parquet ({first_line(error)})") from None
    return read_arrow(str(path), read_parquet(path))
