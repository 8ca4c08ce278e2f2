"""How `afrilm prepare` grows with the amount of text and with the number of files. It makes its own text.

python benchmarks/prepare_scale.py size FOLDER     1 GB and 10 GB; needs 40 GB of disk
python benchmarks/prepare_scale.py files FOLDER    300, 3,000 and 30,000 files

Any other flags go to `prepare`.
"""

import argparse
import json
import shutil
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
from speed.measuring import afrilm

from afrilm.core.console import markdown_table

_WORDS = 1_000_000  # Of each language, used by Zipf's law, so that new words keep coming.
_SYLLABLES = {
    "swa": list(map("".join, product("bdfghjklmnprstwyz", "aeiou"))),
    "yor": list(map("".join, product("bdfgjklmnrsṣtwy", ["a", "e", "i", "o", "u", "à", "á", "ẹ", "ọ̀"]))),
    "amh": [chr(point) for point in range(0x1200, 0x1248)],
}
_SHARES = {"swa": 0.8, "yor": 0.1, "amh": 0.1}  # One language has most, since its size is what bounds the memory.


def made_up_text(language: str, lines: int) -> Iterator[bytes]:
    """Endless blocks of so many distinct lines, of 24 words on average."""
    generator = np.random.default_rng(0)
    lengths = 1 + (np.log10(np.arange(_WORDS) + 1) * 0.7).astype(int)
    syllables = np.array(_SYLLABLES[language], object)[generator.integers(len(_SYLLABLES[language]), size=(_WORDS, 5))]
    words = ["".join(row[:length]) for row, length in zip(syllables.tolist(), lengths.tolist(), strict=True)]
    forms = pa.array([f"{word} " for word in words] + [f"{word}.\n" for word in words])
    while True:
        ends = np.cumsum(6 + generator.gamma(2, 9, lines).astype(int))
        ranks = (_WORDS ** generator.random(ends[-1])).astype(int)
        ranks[ends - 1] += _WORDS
        text = forms.take(ranks)
        yield text.buffers()[2][: np.frombuffer(text.buffers()[1], np.int32)[len(text)]].to_pybytes()


def _prepare(corpus: Path, *options: object) -> tuple[float, float, int]:
    """Seconds, peak gigabytes of all processes together, and lines kept."""
    out = corpus.with_name("data")
    outcome = afrilm("prepare", corpus, "--out", out, *options)
    languages = json.loads((out / "manifest.json").read_text())["languages"].values()
    shutil.rmtree(out)
    return outcome.seconds, outcome.gigabytes, sum(each["kept"] for each in languages)


def by_size(corpus: Path, sizes: list[int], options: list[str]) -> Iterator[tuple[str, float, float, int]]:
    texts = {language: made_up_text(language, 5000) for language in _SHARES}
    for megabytes in sizes:
        for language, share in _SHARES.items():
            with (corpus / f"{language}.txt").open("ab") as file:
                while file.tell() < share * megabytes * 1e6:
                    file.write(next(texts[language]))
        yield f"{megabytes:,} MB", *_prepare(corpus, *options)


def by_files(corpus: Path, counts: list[int], options: list[str]) -> Iterator[tuple[str, float, float, int]]:
    """With a small vocabulary and sample, so that learning them does not hide the cost of a file."""
    text, written = made_up_text("swa", 10), 0
    (corpus / "swa").mkdir()
    for count in counts:
        for number in range(written, count):
            (corpus / "swa" / f"{number}.txt").write_bytes(next(text))
        written = count
        yield f"{count:,} files", *_prepare(corpus, "--vocab_size", 1000, "--sample_size", 1000, *options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["size", "files"])
    parser.add_argument("folder", type=Path, help="the text is written under it, and removed afterwards")
    parser.add_argument("--at", type=int, nargs="+", help="other megabytes, or numbers of files")
    arguments, options = parser.parse_known_args()
    measure, usual = {"size": (by_size, [1000, 10_000]), "files": (by_files, [300, 3000, 30_000])}[arguments.what]
    arguments.folder.mkdir(parents=True, exist_ok=True)
    rows, before = [], None
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        (corpus := Path(folder) / "corpus").mkdir()
        for name, seconds, gigabytes, lines in measure(corpus, sorted(arguments.at or usual), options):
            growth = f"{seconds / before:.1f}x" if before else ""
            rows.append([name, f"{lines:,}", f"{seconds:.1f} s", growth, f"{gigabytes:.2f} GB"])
            before = seconds
    print(markdown_table(["corpus", "lines kept", "time", "against the row above", "peak memory"], rows))


if __name__ == "__main__":
    main()
