"""How long the hands-on tab takes from a key press to its result on the screen.

    python benchmarks/key_to_readout.py [BENCH.toml]

It sets, reads, resets and reads ten times. On a simulated bench that is labctl's own time. A bench
from `labctl serve --realtime` adds that of the instrument.
"""

import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import chdir

if sys.platform == "linux" and not os.environ.get("DISPLAY"):
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

from PyQt6.QtTest import QTest

from labctl.gui.app import prepare
from labctl.gui.memory import Memory
from labctl.gui.window import Window

KEYS = {"s": "Set", "r": "Read", "e": "Reset"}


def until(condition: Callable[[], object]) -> None:
    while not condition():
        QTest.qWait(1)


def main() -> None:
    application, took = prepare(), defaultdict(list)
    bench = os.path.abspath(sys.argv[1]) if sys.argv[1:] else "sim:b1500:rram"  # noqa: PTH100
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        window = Window(Memory("settings.ini"), bench, seed=1)
        window.resize(1366, 700)
        window.show()
        tab = window.hands_on
        window.tabs.setCurrentWidget(tab)
        until(lambda: window.station.connection and tab.hasFocus())
        QTest.qWait(2000)
        for key in "srer" * 10:
            steps, began = len(tab.steps), time.perf_counter()
            QTest.keyClick(tab, key)
            until(lambda steps=steps: len(tab.steps) > steps)
            application.processEvents()  # draws it
            took[KEYS[key]].append(1e3 * (time.perf_counter() - began))
            QTest.qWait(200)
        window.release()
    for action, times in took.items():
        print(f"{action}: median {statistics.median(times):.0f} ms, longest {max(times):.0f} ms")


if __name__ == "__main__":
    main()
