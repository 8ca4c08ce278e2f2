"""Counts the training sentences of benchmarks that the wrong-language filter suspects. Each counts as a false drop."""

import argparse
from collections import defaultdict

import numpy as np

from afrilm.core.console import markdown_table
from afrilm.core.formats.datasets import find_datasets
from afrilm.core.formats.examples import ReadOptions
from afrilm.data_prep import language_id
from afrilm.data_prep.clean import DropReason, clean_block


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmarks", nargs="+", help="data sets in folders named by language, or Afrikaans ones")
    found = defaultdict(list)
    for dataset in find_datasets(parser.parse_args().benchmarks, ReadOptions()):
        language = dataset.name.partition("/")[2] or "afr"
        text = "".join(f"{example.text}\n" for example in dataset.splits["train"].examples)
        cleaned = clean_block("", text, "", 6, None)
        kept = cleaned.reasons == DropReason.kept
        found[language].append(language_id.suspects(language, cleaned.guesses[kept], cleaned.scripts[kept]))
    rows = [
        [name, sum(map(len, parts)), f"{np.concatenate(parts).mean():.2%}", f"{max(map(np.mean, parts)):.2%}"]
        for name, parts in sorted(found.items())
    ]
    print(markdown_table(["language", "sentences", "suspect", "in the worst data set"], rows))


if __name__ == "__main__":
    main()
