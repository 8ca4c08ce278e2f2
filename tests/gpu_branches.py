"""train/pretrain.py on a CPU, taking every branch that a GPU would."""

import atexit
import runpy
from pathlib import Path

from helpers import SCRIPT

from afrilm.core import hardware


@atexit.register  # Before afrilm's own, so that it runs after them.
def list_threads():
    print("Threads at exit:", *(path.read_text().strip() for path in Path("/proc/self/task").glob("*/comm")))


hardware.is_gpu = lambda device: True
runpy.run_path(str(SCRIPT), run_name="__main__")
