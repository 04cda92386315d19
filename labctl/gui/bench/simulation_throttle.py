"""Keeps a simulation from freezing the window.

An emulator's many small NumPy calls drop and retake the interpreter so quickly that the window's
thread seldom gets it. A real instrument makes the bench's thread wait, and needs none of this.
"""

import threading
import time

_NAP_EVERY = 10e-3  # seconds; on a busy computer each nap also gives the core to another program
_NAP = 1e-4
_WORK_PER_WAIT = 3
_LONGEST_WAIT = 10e-3  # enough for a frame; on a busy computer every nap runs long


class ThrottlingStop(threading.Event):
    """A stop request. A run looks at it often, and each time lets other threads have a turn."""

    _next_nap = 0.0
    _usual_nap = 2 * _NAP  # learned, as timers differ between systems

    def is_set(self) -> bool:
        if (began := time.monotonic()) >= self._next_nap:
            while self._overslept() and time.monotonic() < began + _LONGEST_WAIT:
                pass
            now = time.monotonic()
            self._next_nap = now + max(_NAP_EVERY, _WORK_PER_WAIT * min(now - began, _LONGEST_WAIT))
        return super().is_set()

    def _overslept(self) -> bool:
        """A nap runs long when another thread takes the interpreter, and so has more to do."""
        began = time.perf_counter()
        time.sleep(_NAP)
        nap = time.perf_counter() - began
        self._usual_nap += 0.05 * (min(nap, 2 * self._usual_nap) - self._usual_nap)
        return nap > 2 * self._usual_nap
