"""What extending a run and adding a language cost, with a 2 x 128 model. Arguments: CORPUS MASAKHANER NEW_FOLDER."""

import json
import statistics
import sys
from pathlib import Path

import afrilm

OLD, NEW, STEPS = ("hau", "ibo", "swa"), "yor", 600
BATCH = {"batch_size": 32, "batches_per_step": 1}
SMALL = {"layers": 2, "hidden_size": 128, "heads": 2, "feed_forward": 256, "vocab_size": 8000, **BATCH}


def held_out_loss(model: Path) -> float:
    return statistics.fmean(json.loads((model / "afrilm.json").read_text())["held_out_loss"].values())


def main() -> None:
    corpus, masakhaner, out = (Path(each).resolve() for each in sys.argv[1:])
    for name, languages in {"old": OLD, "all": (*OLD, NEW)}.items():
        (out / name).mkdir(parents=True)
        for language in languages:
            (out / name / language).symlink_to(corpus / language)
    datasets = [masakhaner / OLD[0], masakhaner / NEW]

    def train(name: str, steps: int) -> Path:
        return afrilm.run(out / "old", out / name, exclude=datasets, steps=steps, **SMALL)

    runs = ("extended", STEPS), ("extended", 2 * STEPS), ("direct", 2 * STEPS)
    short, extended, direct = (held_out_loss(train(*each)) for each in runs)
    source = out / "direct" / "run" / "model"
    afrilm.run(
        out / "all", out / "added", datasets, from_model=source, steps=2 * STEPS, seeds=2, dev_only=True, **BATCH
    )
    print(f"Held-out loss: {short:.3f}; doubled, {extended:.3f}; with those steps from the start, {direct:.3f}")
    print((out / "added" / "scores" / "results.md").read_text())


if __name__ == "__main__":
    main()
