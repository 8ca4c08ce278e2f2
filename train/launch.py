"""What the launcher says: where this process stands in the job, and when to stop."""

import os
import signal
from dataclasses import dataclass

import psutil

from afrilm.core.errors import UserError
from afrilm.core.signals import StopSignals


@dataclass(frozen=True)
class Placement:
    rank: int = 0
    size: int = 1
    local_rank: int = 0
    local_size: int = 1
    has_own_cores: bool = False

    @classmethod
    def find(cls) -> Placement:
        """From the variables that the deepspeed launcher, torchrun or srun set. With none, the job is this process."""
        variables = os.environ
        if "RANK" in variables and "WORLD_SIZE" in variables:
            local_size = variables.get("LOCAL_WORLD_SIZE") or variables.get("LOCAL_SIZE") or 1
            return cls(
                int(variables["RANK"]),
                int(variables["WORLD_SIZE"]),
                int(variables.get("LOCAL_RANK", 0)),
                int(local_size),
            )
        if (size := int(variables.get("SLURM_STEP_NUM_TASKS", 1))) > 1:
            if not {"MASTER_ADDR", "MASTER_PORT"} <= set(variables):
                raise UserError("under srun with several tasks, export MASTER_ADDR (the first node) and MASTER_PORT")
            return cls(
                int(variables["SLURM_PROCID"]),
                size,
                int(variables["SLURM_LOCALID"]),
                size // int(variables["SLURM_STEP_NUM_NODES"]),
                True,
            )
        return cls()


def _launchers() -> list[tuple[psutil.Process, int]]:
    """This process and the deepspeed launcher's per-node process above it, each with its parent's id."""
    me = psutil.Process()
    if (parent := me.parent()) and "deepspeed.launcher.launch" in parent.cmdline():
        return [(me, me.ppid()), (parent, parent.ppid())]
    return [(me, me.ppid())] if "TORCHELASTIC_RUN_ID" in os.environ else []


class StopRequest(StopSignals):
    """For the loop to act on between steps.

    The outer `deepspeed` process dies of SIGTERM without passing it on, so the loss of a launcher counts as one too.
    """

    def __init__(self) -> None:
        super().__init__()
        self._launchers = _launchers()

    @property
    def signal_number(self) -> int:
        try:
            orphaned = any(process.ppid() != parent for process, parent in self._launchers)
        except psutil.NoSuchProcess:
            orphaned = True
        return super().signal_number or (signal.SIGTERM if orphaned else 0)
