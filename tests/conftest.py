import os
import shutil
import signal

# Before torch starts: tests run side by side, and must not reach for the network.
os.environ |= {"OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1", "TOKENIZERS_PARALLELISM": "false"}
os.environ.setdefault("TRITON_INTERPRET", "0" if shutil.which("nvidia-smi") else "1")

import pytest
from filelock import FileLock
from helpers import afrilm, pretrain_words
from hypothesis import settings
from labelled_samples import write_datasets

from afrilm.app.demo import write_sample

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("quick")
# A shell's background job ignores SIGINT, and the tests that send it would wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not __import__("torch").cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """Makes a folder one time for all of pytest's workers."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root

    def make(name, build):
        with FileLock(root / f"{name}.lock"):
            if not (root / f"{name}.done").exists():
                build(root / name)
                (root / f"{name}.done").touch()
        return root / name

    return make


@pytest.fixture(scope="session")
def corpus(once):
    return once("corpus", write_sample)


@pytest.fixture(scope="session")
def data(once, corpus):
    # An odd size, which two ranks cannot split evenly.
    return once("data", lambda out: afrilm("prepare", corpus, "--out", out, "--vocab_size", 501, "--max_length", 64))


@pytest.fixture(scope="session")
def tokenizer(data):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(data / "tokenizer")


@pytest.fixture(scope="session")
def trained(once, data):
    """A finished run."""
    return once("trained", lambda out: afrilm(*pretrain_words(data, out, steps=150, save_every=50, eval_every=50)))


@pytest.fixture(scope="session")
def benchmarks(once):
    return once("benchmarks", write_datasets)


@pytest.fixture(scope="session")
def scores(once, trained, benchmarks):
    return once(
        "scores",
        lambda out: afrilm("evaluate", trained / "model", benchmarks, "--out", out, "--seeds", 2, "--epochs", 14),
    )


@pytest.fixture(scope="session")
def whole_words(corpus, benchmarks):
    settings = [
        "--steps",
        60,
        "--batch_size",
        8,
        "--batches_per_step",
        1,
        "--save_every",
        20,
        "--seeds",
        2,
        "--epochs",
        3,
    ]
    return ["run", corpus, "--benchmarks", benchmarks / "names", *settings]


@pytest.fixture(scope="session")
def whole(once, whole_words):
    """A finished `afrilm run`."""
    return once("whole", lambda out: afrilm(*whole_words, "--out", out))


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def gpu(request, monkeypatch):
    """The name of a device on which afrilm takes a GPU's branches."""
    from afrilm.core import hardware

    if request.param == "cpu":
        if hardware.gpu_count():
            pytest.skip("the GPU itself is tested")
        monkeypatch.setattr(hardware, "is_gpu", lambda device: True)
    return request.param


@pytest.fixture
def triton(gpu, monkeypatch):
    """As `gpu`, with the Triton kernels on a CPU too, in their slow interpreter."""
    from afrilm.core import self_check

    if gpu == "cpu":
        monkeypatch.setattr(self_check, "_LENGTHS", (3, 30, 9))
    monkeypatch.setattr(self_check, "supports_triton", lambda device: True)
    monkeypatch.setattr(self_check, "_checked_operators", {})
    return gpu


@pytest.fixture
def fp16(monkeypatch):
    """Lifts the refusal of fp16 on a CPU, which can do the arithmetic, only slowly."""
    import deepspeed

    from afrilm.core import hardware

    monkeypatch.setattr(deepspeed.get_accelerator(), "is_fp16_supported", lambda: True)
    monkeypatch.setattr(hardware, "precisions", lambda: ("bf16", "fp16", "fp32"))
