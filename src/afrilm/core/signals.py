"""The signals that ask a job to stop, noted so that it can stop where it is safe to."""

import signal
import threading
from types import FrameType
from typing import Any, Self

from afrilm.core.errors import Stopped


class StopSignals:
    """Notes SIGTERM, SIGINT and the schedulers' warnings SIGUSR1 and SIGUSR2, in place of ending the process."""

    def __init__(self) -> None:
        self._received = 0
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            numbers = signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2
            self._previous = {number: signal.signal(number, self._note) for number in numbers}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _note(self, number: int, _: FrameType | None) -> None:
        self._received = self._received or number

    @property
    def signal_number(self) -> int:
        """The first that came, or 0."""
        return self._received

    def raise_if_received(self) -> None:
        if number := self.signal_number:
            raise Stopped(f"{signal.Signals(number).name}: stopped. Run the same command to go on.", number)
