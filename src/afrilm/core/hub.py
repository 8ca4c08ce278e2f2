"""Data sets that the `datasets` library reads: Parquet files, and the Hugging Face Hub."""

import re
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from afrilm.core.console import say
from afrilm.core.errors import UserError, first_line
from afrilm.core.languages import language_code
from afrilm.core.outputs import hash_json
from afrilm.core.text import open_bytes

# The AfriBERTa corpus has 10, and MasakhaNER 2.0 has 20. A data set with many more is of all the world's languages.
_MOST_UNNAMED_CONFIGURATIONS = 30
_NAME = re.compile(r"([\w-][\w.-]*/[\w.-]+)(?::([\w.,-]+))?")


@contextmanager
def _reading(what: str) -> Iterator[Any]:
    import datasets

    datasets.disable_progress_bars()
    datasets.logging.set_verbosity(datasets.logging.CRITICAL)  # What it logs as an error, it also raises.
    try:
        yield datasets
    except UserError:
        raise
    except Exception as error:  # The library passes on whatever its file, network and Arrow layers raise.
        if "scripts are no longer supported" in str(error):
            raise UserError(
                f"{what.partition(': ')[0]}: this Hub data set is a script, which `datasets` no longer runs; "
                "see whether `afrilm fetch` has it, or download its files and give their folder"
            ) from None
        # For a mistyped configuration it lists all the others.
        raise UserError(f"{what} ({textwrap.shorten(first_line(error), 300)})") from None


def read_parquet(path: Path) -> Any:
    """The file as a streamed data set."""
    # `open_bytes` rejects a Git LFS pointer.
    with open_bytes(path), _reading(f"{path}: cannot be read as Parquet") as datasets:
        return datasets.IterableDataset.from_parquet(str(path))


def _not_found(name: str) -> str:
    return f"{name}: no such file or folder, and no Hub data set of that name could be loaded"


def _configurations(name: str) -> tuple[str, list[str]]:
    """The repository, and the configurations that `owner/name` or `owner/name:first,second` asks for."""
    match = _NAME.fullmatch(name)
    if not match or Path(name.split("/")[0]).exists():
        raise UserError(f"{name}: no such file or folder")
    repository, chosen = match[1], list(dict.fromkeys(filter(None, (match[2] or "").split(","))))
    if chosen:
        return repository, chosen
    with _reading(_not_found(name)) as datasets:
        offered = datasets.get_dataset_config_names(repository)
    if len(offered) > _MOST_UNNAMED_CONFIGURATIONS:
        examples = [each for each in offered if language_code(each) in ("ha", "yo")] or offered
        example = f"{name}:{','.join(examples[:2])}"
        raise UserError(f"{name} has {len(offered):,} configurations; name those that you want, as in {example}")
    return repository, offered


def read_hub(name: str) -> dict[str, Any]:
    """The splits of each configuration, downloaded to the library's cache. For labelled data, which is small."""
    repository, configurations = _configurations(name)
    found = {}
    for each in configurations:
        say(f"Loading {repository}:{each} from the Hub")
        with _reading(_not_found(name)) as datasets:
            found[each] = datasets.load_dataset(repository, each)
    return found


@dataclass(frozen=True)
class HubSplit:
    """A split that is read over the network as it is used, and is not stored."""

    name: str
    data: Any
    files: list[str]  # Their addresses, which name the repository's commit.
    size: int  # In bytes, or 0 where the data set's card does not say.

    def fingerprint(self) -> str:
        return hash_json(self.files)

    def records(self) -> Iterator[dict[str, Any]]:
        with _reading(f"{self.name}: reading from the Hub failed; run the same command again"):
            yield from self.data


def _stream_splits(datasets: Any, builder: Any, repository: str, configuration: str, field: str) -> dict[str, Any]:
    """Return the builder's splits, with only the column `field` where the data set is known to have it."""
    splits = builder.as_streaming_dataset()
    if not all(field in (data.column_names or ()) for data in splits.values()):
        return splits
    if hasattr(builder.config, "columns"):  # Parquet. `select_columns` alone would still download the other columns.
        return datasets.load_dataset_builder(repository, configuration, columns=[field]).as_streaming_dataset()
    return {split: data.select_columns(field) for split, data in splits.items()}


def stream_hub(name: str, field: str) -> dict[str, dict[str, HubSplit]]:
    """The splits of each configuration. No text is fetched yet."""
    repository, configurations = _configurations(name)
    found: dict[str, dict[str, HubSplit]] = {}
    for each in configurations:
        with _reading(_not_found(name)) as datasets:
            builder = datasets.load_dataset_builder(repository, each)
            sizes = {str(split): info.num_bytes for split, info in (builder.info.splits or {}).items()}
            files = {str(split): list(paths) for split, paths in builder.config.data_files.items()}
            found[each] = {
                str(split): HubSplit(f"{repository}:{each}", data, files[str(split)], sizes.get(str(split)) or 0)
                for split, data in _stream_splits(datasets, builder, repository, each, field).items()
            }
    return found
