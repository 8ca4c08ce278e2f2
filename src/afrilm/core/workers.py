"""Worker processes that end with their command, however it ends."""

import os
import threading
import time
from typing import Any

from joblib import Parallel


def end_with_parent(parent: int) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def worker_pool(count: int, **options: Any) -> Parallel:
    """Yields results in order. With a `count` of 1 it works in this process, and with -1 on every core."""
    return Parallel(
        count, return_as="generator", batch_size=1, initializer=end_with_parent, initargs=(os.getpid(),), **options
    )
