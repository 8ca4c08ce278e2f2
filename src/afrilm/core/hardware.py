"""The device that this process computes on, decided once, and the precisions that it is good at."""

import functools
import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from afrilm.core.errors import UserError, first_line

DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}
# Not --force-reinstall, which would also replace each of torch's dependencies with its newest release.
_INSTALL_CUDA_13 = "pip uninstall --yes torch && pip install torch"
_INSTALL_CUDA_12 = (
    "pip uninstall --yes torch && pip install 'torch==2.14.*' --index-url https://download.pytorch.org/whl/cu126"
)


@dataclass(frozen=True)
class InstalledGpu:
    """As NVIDIA's driver lists it, whatever torch can do with it."""

    name: str
    capability: float
    driver: int

    @property
    def remedy(self) -> str:
        if self.capability < 5:
            return "No torch supports it"
        if self.driver >= 580 and self.capability >= 7.5:
            return f"Run: {_INSTALL_CUDA_13}"
        if self.driver >= 525 and self.capability < 10:
            return f"Under Python 3.14, run: {_INSTALL_CUDA_12}"
        return "Update the NVIDIA driver to 580"


def _list_installed_gpus() -> list[InstalledGpu]:
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    listed = subprocess.run(query, capture_output=True, text=True)
    if listed.returncode:
        return []
    rows = [line.rsplit(", ", 1) for line in listed.stdout.strip().splitlines()]
    # Drivers before 510 do not know this field, and are too old whatever it is.
    query[1] = "--query-gpu=compute_cap"
    answer = subprocess.run(query, capture_output=True, text=True)
    capabilities = [5.0] * len(rows) if answer.returncode else list(map(float, answer.stdout.split()))
    return [
        InstalledGpu(name, capability, int(driver.split(".")[0]))
        for (name, driver), capability in zip(rows, capabilities, strict=False)
    ]


def _list_unsupported_devices() -> list[int]:
    """Return the indices of the visible GPUs that are older than every architecture that torch was built for."""
    built_for = [int(name[3:].rstrip("af")) for name in torch.cuda.get_arch_list() if name.startswith("sm_")]
    oldest = divmod(min(built_for, default=0), 10)
    return [index for index in range(torch.cuda.device_count()) if torch.cuda.get_device_capability(index) < oldest]


def _describe_unusable_gpu(gpu: InstalledGpu, reason: str, usable_ids: Sequence[str] = ()) -> str:
    alternative = "only the other GPU(s)" if usable_ids else "the CPU instead"
    return (
        f"torch {torch.__version__} cannot use the {gpu.name} with driver {gpu.driver} ({reason}). "
        f"To use {alternative}, set CUDA_VISIBLE_DEVICES={','.join(usable_ids) or -1}. {gpu.remedy}"
    )


@functools.cache
def gpu_count() -> int:
    """How many GPUs there are to use. A GPU that torch cannot use is an error, unless it is hidden."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible in ("", "-1", "NoDevFiles"):  # Slurm sets the last.
        return 0
    try:
        torch.cuda.init()  # `is_available` cannot tell: once DeepSpeed is imported, it is true even if this fails.
    except (AssertionError, RuntimeError) as error:
        if gpus := _list_installed_gpus():  # The driver or the build fails for all, so the newest decides the remedy.
            newest = max(gpus, key=lambda gpu: gpu.capability)
            raise UserError(_describe_unusable_gpu(newest, first_line(error).split(". ")[0])) from None
        return 0
    if not (unsupported := _list_unsupported_devices()):
        return torch.cuda.device_count()
    if not (gpus := _list_installed_gpus()):
        return 0
    # The name comes from torch, since nvidia-smi lists hidden GPUs too, and in another order.
    capability = float("{}.{}".format(*torch.cuda.get_device_capability(unsupported[0])))
    gpu = InstalledGpu(torch.cuda.get_device_name(unsupported[0]), capability, gpus[0].driver)
    ids = visible.split(",") if visible else list(map(str, range(torch.cuda.device_count())))
    usable_ids = [ids[index] for index in range(torch.cuda.device_count()) if index not in unsupported]
    raise UserError(_describe_unusable_gpu(gpu, f"it has no kernels for compute capability {capability}", usable_ids))


def device() -> torch.device:
    """The current GPU, which `torch.cuda.set_device` chooses, or else the CPU."""
    return torch.device("cuda", torch.cuda.current_device()) if gpu_count() else torch.device("cpu")


def is_gpu(device: torch.device) -> bool:
    """Every branch that differs for a GPU asks this, so that tests can take those branches on a CPU."""
    return device.type != "cpu"


def device_name() -> str:
    return torch.cuda.get_device_name() if gpu_count() else f"{torch.get_num_threads()} CPU core(s)"


def gpu_memory(index: int | None = None) -> int:
    """In bytes."""
    return torch.cuda.get_device_properties(index).total_memory


def gpu_precisions(capability: tuple[int, int]) -> tuple[str, ...]:
    """The fastest first. Before Ampere, bf16 is emulated. Before Volta, DeepSpeed refuses fp16."""
    if capability >= (8, 0):
        return "bf16", "fp16", "fp32"
    return ("fp16", "fp32") if capability >= (7, 0) else ("fp32",)


def precisions() -> tuple[str, ...]:
    """Those that this device trains in, the fastest first."""
    if gpu_count():
        return gpu_precisions(torch.cuda.get_device_capability())
    features = torch.cpu.get_capabilities()
    return ("bf16", "fp32") if features.get("avx512_bf16") or features.get("amx_bf16") else ("fp32", "bf16")


def is_slow_on_new_shapes(model: torch.nn.Module) -> bool:
    """Intel's AMX builds a bf16 kernel for each new shape of a product, which can take longer than the product."""
    weight = next(model.parameters())
    in_bf16 = weight.dtype == torch.bfloat16 or torch.is_autocast_enabled("cpu")
    return in_bf16 and not is_gpu(weight.device) and bool(torch.cpu.get_capabilities().get("amx_bf16"))


def fastest_precision() -> str:
    return precisions()[0]


def resolve_precision(asked: str) -> str:
    """`auto` as a concrete precision. One that this device cannot train in is an error."""
    if asked not in ("auto", *precisions()):
        where = f"the {device_name()}" if gpu_count() else "a CPU"
        raise UserError(f"{where} cannot train in {asked}; use --precision {fastest_precision()}")
    return fastest_precision() if asked == "auto" else asked


@contextmanager
def explaining_lack_of_memory(advice: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error):
            raise UserError(f"out of memory. {advice}") from None
        raise
