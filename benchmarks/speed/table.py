"""Times each stage of afrilm beside a baseline, and prints the table of docs/speed.md."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import converging
import on_gpu
import preparing
import serving
import stepping
import torch
import tuning
from measuring import XLMR, Bench

from afrilm.core.console import markdown_table, say
from afrilm.core.hardware import device_name, fastest_precision, gpu_count

PARTS = {
    "start": serving.starting,
    "modernbert": stepping.modernbert,
    "large": stepping.large,
    "prepare": preparing.against_datasets,
    "serve": serving.serving,
    "evaluate": tuning.measure_small_model,
    "host": on_gpu.profile_default_step,
    "tune_ner": partial(tuning.compare_with_trainer, "masakhaner/luo", 3, 1),
    "tune_topics": partial(tuning.compare_with_trainer, "topics/hau", 2, 1),
}
ONLY_IF_NAMED = {
    "small": stepping.small,
    "padded": stepping.padded,
    "mbert": stepping.mbert,
    "stock_loss": converging.time_to_loss,
    "scale": preparing.at_scale,
}
GPU_PARTS = {
    "gpu_steps": on_gpu.measure_steps,
    "gpu_default": on_gpu.profile_default_step,
    "gpu_small": on_gpu.measure_small_model,  # It needs gpu_default's model.
    "gpu_xlmr": partial(tuning.compare_with_trainer, "masakhaner/hau", 5, 3),
}
EVERY_PART = PARTS | ONLY_IF_NAMED | GPU_PARTS


def _machine() -> str:
    if gpu_count():
        return device_name()
    return (
        f"{device_name()} of an {torch.cpu.get_capabilities()['cpu_name']}, {torch.backends.cpu.get_cpu_capability()}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder of text")
    parser.add_argument(
        "benchmarks",
        type=Path,
        nargs="?",
        default="downloads",
        help="with masakhaner, topics and afribooms",
    )
    parser.add_argument("--inputs", type=Path, help="a folder in which to keep the untimed inputs for the next run")
    parser.add_argument("--only", nargs="+", choices=EVERY_PART)
    parser.add_argument("--baseline", type=Path, help="another checkout of afrilm, to time `evaluate` in as well")
    parser.add_argument("--xlmr", default=XLMR, help="XLM-R base: its name on the Hub, or a local copy")
    arguments = parser.parse_args()

    rows = []
    with tempfile.TemporaryDirectory() as inputs:
        for part in arguments.only or (GPU_PARTS if gpu_count() else PARTS):
            with tempfile.TemporaryDirectory() as scratch:
                directories = arguments.corpus, arguments.benchmarks, arguments.inputs or Path(inputs), Path(scratch)
                bench = Bench(*directories, arguments.baseline, arguments.xlmr)
                for row in EVERY_PART[part](bench):
                    say(" | ".join(row))
                    rows.append(row)
    print(f"{_machine()}, {fastest_precision()}\n")
    print(markdown_table(["Work", "afrilm", "Baseline", "Its figure", "Ratio"], rows))


if __name__ == "__main__":
    main()
