"""Shares the interpreter between drawing and a busy measurement.

A frame passes in and out of Python many times, and may wait for one switch interval each time. A
short interval keeps the frames on time, but the many switches slow the run. So it is used only
after a late frame.
"""

import sys
import time

FRAME = 47  # milliseconds; any more than 21 frames a second would slow the run for nothing

_LATE = 1.3e-3 * FRAME  # seconds
_SHORT, _LONG = 0.3e-3, 3e-3
_FRAMES_ON_TIME = 40  # before the long interval is tried again


def favour_the_window() -> None:
    sys.setswitchinterval(_SHORT)


class FramePace:
    """Of the frames of one run."""

    def __init__(self) -> None:
        self._last = time.monotonic()
        self._on_time = _FRAMES_ON_TIME

    def frame_begins(self) -> None:
        before, self._last = self._last, time.monotonic()
        self._on_time = 0 if self._last - before > _LATE else self._on_time + 1
        sys.setswitchinterval(_LONG if self._on_time > _FRAMES_ON_TIME else _SHORT)
