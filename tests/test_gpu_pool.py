"""Jobs side by side. The GPUs are only names here: the workers never start CUDA."""

import os
import signal
import time

import pytest

from afrilm.core import gpu_pool, hardware
from afrilm.core.errors import Stopped, UserError
from afrilm.core.signals import StopSignals


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.setattr(hardware, "gpu_count", lambda: 2)
    monkeypatch.setattr(hardware, "gpu_memory", lambda index: 16e9)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-a,GPU-b")


@pytest.mark.parametrize(
    ("jobs", "bytes_each", "cores", "workers"),
    [(99, 1e9, 64, 8), (99, 5e9, 64, 4), (99, 20e9, 64, 2), (3, 1e9, 64, 3), (99, 1e9, 4, 4), (99, 1e9, 1, 2)],
)
def test_as_many_as_memory_and_cores_allow(jobs, bytes_each, cores, workers, two_gpus, monkeypatch):
    monkeypatch.setattr(gpu_pool, "cpu_count", lambda: cores)
    assert gpu_pool.workers_for(jobs, bytes_each) == workers


def test_each_worker_sees_one_gpu(two_gpus):
    found = dict(gpu_pool.spread(lambda item: os.environ["CUDA_VISIBLE_DEVICES"], range(7), 3))
    assert sorted(found) == list(range(7))
    assert [found[item] for item in range(3)] == ["GPU-a", "GPU-b", "GPU-a"]


def test_a_worker_that_has_grown_takes_the_next_job_too(two_gpus):
    def work(item):
        vars(os).setdefault("ballast", b"x" * 400_000_000)
        time.sleep(1.1)  # loky looks for leaks once a second.
        return os.getpid()

    assert len({pid for _, pid in gpu_pool.spread(work, range(3), 2)}) == 2


@pytest.mark.parametrize("ending", [Stopped, UserError])
def test_after_a_signal_or_a_failure_the_other_jobs_can_save(ending, two_gpus, tmp_path):
    parent = os.getpid()

    def work(item):
        with StopSignals() as signals:
            (tmp_path / f"started-{item}").touch()
            while not (tmp_path / "started-0").exists():
                time.sleep(0.01)
            if item == 1 and ending is UserError:
                raise UserError("bad")
            if item == 1:
                os.kill(parent, signal.SIGUSR1)
            while not signals.signal_number:
                time.sleep(0.01)
            (tmp_path / f"saved-{item}").touch()
            signals.raise_if_received()

    with pytest.raises(ending, match=r"SIGUSR1|bad"):
        list(gpu_pool.spread(work, range(3), 2))
    assert (tmp_path / "saved-0").exists()
    assert not (tmp_path / "started-2").exists()
