"""Time as a bench sees it: the wall clock on hardware, virtual in simulation."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from instruments.core.errors import Aborted, Refused


def never() -> bool:
    return False


class Clock(ABC):
    """A bench's time, real or simulated, in seconds, with waits that a stop request cuts short."""

    def __init__(self) -> None:
        self.should_stop: Callable[[], bool] = never

    @abstractmethod
    def now(self) -> float: ...

    @abstractmethod
    def wait(self, seconds: float) -> None:
        """Let time pass whether or not a stop was requested."""

    def sleep(self, seconds: float) -> None:
        """Let time pass, or raise Aborted."""
        if not math.isfinite(seconds):
            raise Refused(f"A wait of {seconds} s would never end. Give a finite time.")
        self.check_stop()
        self._doze(seconds)

    def _doze(self, seconds: float) -> None:
        self.wait(seconds)

    @contextmanager
    def uninterrupted(self) -> Iterator[None]:
        """For what must be finished even after a stop, such as turning outputs off."""
        should_stop, self.should_stop = self.should_stop, never
        try:
            yield
        finally:
            self.should_stop = should_stop

    def check_stop(self) -> None:
        if self.should_stop():
            raise Aborted("The run was stopped.")


class WallClock(Clock):
    STOP_POLL = 0.05

    def now(self) -> float:
        return time.perf_counter()

    def wait(self, seconds: float) -> None:
        time.sleep(max(seconds, 0.0))

    def _doze(self, seconds: float) -> None:
        end = self.now() + seconds
        while (left := end - self.now()) > 0:
            self.wait(min(left, self.STOP_POLL))
            self.check_stop()


class VirtualClock(Clock):
    """Moves only when something waits, so a run is fast and repeats from its seed."""

    def __init__(self) -> None:
        super().__init__()
        self._now = 0.0

    def now(self) -> float:
        return self._now

    def wait(self, seconds: float) -> None:
        self._now += max(seconds, 0.0)
