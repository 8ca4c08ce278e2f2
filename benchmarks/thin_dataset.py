"""A smaller copy of a data set, with its test split whole.

Arguments: DATASET NEW_FOLDER N M. It keeps every Nth example of train, and every Mth of dev.
"""

import sys
from pathlib import Path

from afrilm.core.formats.datasets import find_datasets
from afrilm.core.formats.examples import ReadOptions


def main() -> None:
    source, out = sys.argv[1], Path(sys.argv[2])
    every = {"train": int(sys.argv[3]), "dev": int(sys.argv[4]), "test": 1}
    [dataset] = find_datasets([source], ReadOptions())
    out.mkdir(parents=True)
    for name, split in dataset.splits.items():
        examples = split.examples[:: every[name]]
        (out / f"{name}{split.suffix}").write_text(split.dump(examples), encoding="utf-8")
        print(f"{name}: {len(examples):,} examples")


if __name__ == "__main__":
    main()
