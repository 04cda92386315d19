"""Frees closed benches and finished runs.

They refer to themselves, so Python would keep their arrays until its next full collection, which
may be hours away.
"""

import gc
import sys

from PyQt6.QtCore import QObject

from labctl.gui.widgets import timer

_DELAY = 2000  # milliseconds
_MANY_MODULES = 300


class GarbageCollector:
    """A large library makes every collection stall the window, so it is frozen once imported."""

    def __init__(self, parent: QObject) -> None:
        self._timer = timer(parent, _DELAY, self._collect, once=True)
        self._modules_frozen = len(sys.modules)
        self._has_frozen_a_bench = False

    def soon(self) -> None:
        if not self._timer.isActive():
            self._timer.start()

    def bench_closed(self) -> None:
        if self._has_frozen_a_bench:
            gc.unfreeze()
            self._modules_frozen = 0
        self.soon()

    def _collect(self) -> None:
        gc.collect()
        if len(sys.modules) > self._modules_frozen + _MANY_MODULES:
            gc.freeze()
            self._modules_frozen, self._has_frozen_a_bench = len(sys.modules), True
