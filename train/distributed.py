"""The ranks of a job, however they were launched, and the ways they agree."""

import atexit
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from importlib import import_module
from typing import Any, cast

import numpy as np
import torch
import torch.distributed as dist
from joblib import cpu_count

from afrilm.core import hardware
from afrilm.core.console import console
from afrilm.core.errors import Stopped, UserError, describe_os_error, first_line
from afrilm.core.packing import to_device
from afrilm.train.launch import Placement


@dataclass(frozen=True)
class Distributed:
    rank: int
    size: int
    local_rank: int
    device: torch.device

    @property
    def generator(self) -> torch.Generator:
        """The one that dropout draws from."""
        if self.device.type == "cuda":
            return torch.cuda.default_generators[self.device.index]
        return torch.default_generator

    def start_sum(self, on_device: torch.Tensor, on_host: Sequence[float] = ()) -> Callable[[], list[float]]:
        """Start summing both vectors over the ranks. The function returned waits for that, and for nothing later."""
        total, on_host = on_device.double(), list(on_host)
        if self.size > 1:
            total, on_host = torch.cat([total, to_device(np.array(on_host, np.float64), self.device)]), []
            dist.all_reduce(total)
        result = total.to("cpu", non_blocking=True, copy=True)
        event = torch.cuda.current_stream().record_event() if total.is_cuda else None

        def wait_for_sum() -> list[float]:
            if event:
                event.synchronize()
            return result.tolist() + on_host

        return wait_for_sum

    def synchronize(self) -> None:
        torch.get_device_module(self.device).synchronize()

    def broadcast(self, tensor: torch.Tensor) -> None:
        """Overwrites it with rank 0's."""
        on_device = tensor.to(self.device)
        dist.broadcast(on_device, 0)
        tensor.copy_(on_device)

    def stack(self, own: torch.Tensor) -> torch.Tensor:
        """[ranks, elements], from each rank's flat tensor."""
        if self.size == 1:
            return own.to(self.device)[None]
        whole = own.new_empty(self.size, len(own), device=self.device)
        dist.all_gather(list(whole), own.to(self.device))
        return whole

    def gather[T](self, work: Callable[[], T]) -> list[T]:
        """Runs `work` on every rank, and returns all results. If one fails, all fail with its message."""
        outcomes: list[Any] = [None] * self.size
        try:
            outcome: tuple[T | None, str | None] = work(), None
        except (UserError, OSError) as error:
            outcome = None, describe_os_error(error) if isinstance(error, OSError) else str(error)
        if self.size == 1:
            outcomes = [outcome]
        else:
            dist.all_gather_object(outcomes, outcome)
        for rank, (_, failure) in enumerate(outcomes):
            if failure:
                raise UserError(f"rank {rank}: {failure}" if rank else failure)
        return [result for result, _ in outcomes]

    def on_first[T](self, work: Callable[[], T]) -> T:
        """Runs `work` on rank 0, and gives every rank its result or its failure."""
        return cast(T, self.gather(lambda: work() if self.rank == 0 else None)[0])


def _device(placement: Placement) -> torch.device:
    if not (gpus := hardware.gpu_count()):
        os.environ["DS_ACCELERATOR"] = "cpu"
        if "OMP_NUM_THREADS" not in os.environ:
            # Slurm has already given each task its own cores; the other launchers leave the ranks to share.
            sharing = 1 if placement.has_own_cores else placement.local_size
            torch.set_num_threads(max(1, cpu_count(only_physical_cores=True) // sharing))
        return torch.device("cpu")
    index = 0 if placement.has_own_cores and gpus == 1 else placement.local_rank
    if index >= gpus:
        raise UserError(f"{placement.local_size} ranks on a node with {gpus} GPU(s); launch one rank for each GPU")
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


def _leave() -> None:
    """A backend's threads end with the last reference to its group. One that outlives Python aborts the process."""
    from afrilm.train.deepspeed_internals import release_process_group

    release_process_group()
    if dist.is_initialized():
        dist.destroy_process_group()


@contextmanager
def join(placement: Placement, timeout: float) -> Iterator[Distributed]:
    device = _device(placement)
    ours: dict[str, object] = {"RANK": placement.rank, "WORLD_SIZE": placement.size, "LOCAL_RANK": device.index or 0}
    meeting: dict[str, Any] = {}
    if placement.size == 1:  # Nobody to meet: no rendezvous server, and the backend's own socket stays on loopback.
        meeting = {"store": dist.HashStore()}
        ours |= dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), "lo0" if sys.platform == "darwin" else "lo")
    # Or NCCL's watchdog ends the process before we can say which rank was lost.
    ours["TORCH_NCCL_ASYNC_ERROR_HANDLING"] = os.environ.get("TORCH_NCCL_ASYNC_ERROR_HANDLING", 2)
    environment = dict(os.environ)
    os.environ.update({name: str(value) for name, value in ours.items()})
    console.quiet = placement.rank > 0
    backend = "nccl" if device.type == "cuda" else "gloo"
    try:
        if not dist.is_initialized():  # Later jobs of this process share it.
            # These come first, or their default arguments would hold the group. DeepSpeed fixes its device on import.
            for module in "deepspeed", "torch.distributed.nn":
                import_module(module)
            wait = timedelta(seconds=timeout)
            dist.init_process_group(backend, rank=placement.rank, world_size=placement.size, timeout=wait, **meeting)
            atexit.register(_leave)
        yield Distributed(placement.rank, placement.size, placement.local_rank, device)
    except Exception as error:
        if backend == "nccl" and placement.size > 1 and not isinstance(error, Stopped):
            atexit.unregister(_leave)  # It would wait for ranks that are still in a collective.
        from_backend = isinstance(error, RuntimeError) and any(name in str(error).lower() for name in ("gloo", "nccl"))
        if isinstance(error, dist.DistError) or from_backend:
            raise UserError(
                f"rank {placement.rank} lost touch with another rank, which has died or cannot be reached; "
                f"run the same command again to go on from the last checkpoint ({first_line(error)[:200]})"
            ) from None
        raise
    finally:
        os.environ.clear()
        os.environ.update(environment)
