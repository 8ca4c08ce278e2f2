"""Runs `afrilm pretrain` with these flags, and prints the milliseconds of a step: the host's and the GPU kernels'.

Without a GPU, it takes a GPU's branches with every graph replay left out, which leaves the host's share alone.
"""

import json
import statistics
import sys
import time
from itertools import pairwise

import torch

from afrilm.app.cli import run
from afrilm.core import cuda_graphs, hardware, self_check
from afrilm.core.operators import Operators
from afrilm.train.trainer import Trainer

_PROFILED_STEP_COUNT = 20


def stub_out_device() -> None:
    def capture_nothing(work, device, pool, run_first):
        if run_first:  # Which leaves a finite result for every step to read.
            work()
        return lambda: None

    hardware.is_gpu, cuda_graphs.capture = lambda device: True, capture_nothing
    self_check.choose_operators = lambda *_, **__: Operators  # The check would reject a replay that does nothing.


def main() -> None:
    step_count, launch_step = int(sys.argv[sys.argv.index("--steps") + 1]), Trainer._launch_step
    profiler = (
        torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) if hardware.gpu_count() else None
    )
    first_profiled, start_times = step_count // 4, []

    def launch_measured_step(trainer, start, *arguments, **options):
        if profiler and start.step in (first_profiled, first_profiled + _PROFILED_STEP_COUNT):
            torch.cuda.synchronize()
            profiler.start() if start.step == first_profiled else profiler.stop()
        start_times.append(time.perf_counter())
        launch_step(trainer, start, *arguments, **options)

    if not profiler:
        stub_out_device()
    Trainer._launch_step = launch_measured_step
    run(["pretrain", *sys.argv[1:]])
    figures = {"step": 1000 * statistics.fmean(b - a for a, b in pairwise(start_times[step_count // 2 :]))}
    if profiler:
        figures["kernels"] = (
            sum(each.device_time_total for each in profiler.key_averages()) / 1000 / _PROFILED_STEP_COUNT
        )
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
