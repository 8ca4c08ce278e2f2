"""Counts the test sentences of CoNLL files that are in prepared data. It shares no code with `--exclude`."""

import argparse
import re
import subprocess
import sys
import unicodedata
from collections import defaultdict
from pathlib import Path

PHRASE = 4  # Fewer words than this are ordinary phrases, and count only as a whole sequence.


def words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text.lower()))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the output of `afrilm prepare`")
    parser.add_argument("tests", nargs="+", type=Path, help="such as masakhaner/*/test.txt")
    arguments = parser.parse_args()
    sentences = {
        path: [
            words(" ".join(line.rpartition(" ")[0] for line in block.split("\n")))
            for block in path.read_text("utf-8-sig").strip().split("\n\n")
        ]
        for path in arguments.tests
    }
    by_start = defaultdict(set)
    for sentence in (sentence for found in sentences.values() for sentence in found if sentence):
        by_start[sentence[:PHRASE]].add(sentence)

    leaked = set()
    for split in "train", "eval":
        shown = subprocess.check_output([sys.executable, "-m", "afrilm", "show", arguments.data, "--split", split])
        lines = [words(line) for line in shown.decode().split("\n")]
        leaked |= {line for line in lines if line in by_start.get(line, ())}
        stream = tuple(word for line in lines for word in line)  # So that a sentence is found across lines too.
        for start in range(len(stream) - PHRASE + 1):
            candidates = by_start.get(stream[start : start + PHRASE], ())
            leaked.update(each for each in candidates if stream[start : start + len(each)] == each)
    for path, found in sentences.items():
        print(f"{path}: {sum(sentence in leaked for sentence in found)} of {len(found)}")
    sys.exit(bool(leaked))


if __name__ == "__main__":
    main()
