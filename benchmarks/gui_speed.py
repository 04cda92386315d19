"""The window's start-up time, its speed while runs stream, and its memory over 500 runs.

    python benchmarks/gui_speed.py [jobs|scaling [THE START OF A ROW'S NAME ...]]

With no mode it takes under two minutes. `jobs` times procedures, analyses, imports and reports
through the window and headless. `scaling` also does so at ten times the size, which takes about a
quarter of an hour for all. Rows start with run, analyze, import, report or large.

It uses the desktop if there is one, and draws off screen if not.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path
from typing import ClassVar

if sys.platform == "linux" and not os.environ.get("DISPLAY"):
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

import gui_scaling
import numpy as np
import psutil
from PyQt6.QtCore import QEvent, QEventLoop, QObject, Qt

import labctl
from labctl.gui.app import prepare
from labctl.gui.memory import Memory
from labctl.gui.widgets import timer
from labctl.gui.window import Window
from labctl.plugins.procedures import find_procedure
from labctl.services.jobs import QueuedRun

BENCH = "sim:b1500:resistor"
POINTS = 10_000_000
REPEATS = 3
RUNS = 500
SCALES = {"jobs": (1,), "scaling": (1, 10)}

START_UP = """
import time
from labctl.gui.app import prepare
application = prepare()
from labctl.gui.window import Memory, Window
window = Window(Memory("start.ini"))
window.show()
application.processEvents()
window.grab()
print(time.time(), time.process_time())
window.release()
"""


class Stream(labctl.Procedure):
    """Noise in blocks, as fast as Python makes them or at an instrument's pace."""

    name = "stream"
    streams: ClassVar = {"trace": {"time": labctl.Column("s"), "current": labctl.Column("A")}}
    plots = (labctl.Plot("Trace", "trace", "time", ("current",)),)

    block = labctl.Count("Rows in a block")
    wait = labctl.Quantity("Time that the instrument takes for a block", "s", 0)

    def acquire(self):
        for first in range(0, POINTS, self.block):
            if self.wait:
                time.sleep(self.wait)
            rows = np.arange(first, first + self.block)
            self.record("trace", time=1e-6 * rows, current=self.rng.normal(1e-9, 1e-11, self.block))
            self.progress(first / POINTS)


class Sums(Stream):
    """Plain Python, which never lets go of the interpreter unless it is made to."""

    name = "sums"

    def acquire(self):
        for row in range(3000):
            self.record("trace", time=row, current=sum(n * n % (row + 1) for n in range(10_000)))


WORKLOADS = {
    "10 M points, waiting for an instrument": ("stream", {"block": "50000", "wait": "20 ms"}),
    "10 M points, limited by Python": ("stream", {"block": "100"}),
    "sums in plain Python": ("sums", {"block": "1"}),
    "iv on the emulator, limited by Python": ("iv", {"stop": "1 V", "cycles": "50"}),
}


class Watch(QObject):
    """Counts the frames of the first plot, and the gaps between the turns of the event loop."""

    def __init__(self, window):
        super().__init__()
        self.frames, self.turns = [], []
        self._window = window
        self._beat = timer(self, 10, self._turn)
        self._beat.setTimerType(Qt.TimerType.PreciseTimer)
        self._watched = None

    def run(self, jobs, each_turn=lambda: None):
        self.frames, self.turns, self._each_turn, self._last = [], [], each_turn, jobs[-1]
        self._loop = QEventLoop()
        self._window.queue.run(jobs)
        self._beat.start()
        self._loop.exec()
        self._beat.stop()
        assert all(job.state == "finished" for job in jobs), jobs[0].problem

    def _turn(self):
        self.turns.append((time.perf_counter(), time.thread_time()))
        self._each_turn()
        if self._watched is None and (shown := self._window.live.plots.grid.shown):
            self._watched = next(iter(shown)).graph.viewport()
            self._watched.installEventFilter(self)
        if self._last.state != "running" and not self._window.queue.having("checking", "waiting"):
            self._loop.quit()

    def eventFilter(self, watched, event):  # noqa: N802
        if event.type() == QEvent.Type.Paint:
            self.frames.append(time.perf_counter())
        return False


def start_up():
    times = []
    for _ in range(3):
        began = time.time()
        done = subprocess.run([sys.executable, "-c", START_UP], capture_output=True, check=True)
        shown, processor = map(float, done.stdout.split())
        times.append((shown - began, processor))
    wall, processor = map(statistics.median, zip(*times, strict=True))
    print(f"Window drawn after {wall:.2f} s ({processor:.2f} s of CPU)")


def headless(name, values):
    run = labctl.run(name, BENCH, progress=False, **values)
    run.path.unlink()
    return run.cost["wall_s"]


def streaming(window, watch):
    for title, (name, values) in WORKLOADS.items():
        alone, shown, rates, stalls, shares = [], [], [], [], []
        for _ in range(REPEATS):
            alone.append(headless(name, values))
            watch.run([job := QueuedRun(find_procedure(name), values)])
            shown.append(labctl.load(job.path).cost["wall_s"])
            # No rows arrive in the first quarter second, nor during the closing analysis.
            first = watch.turns[0][0] + 0.5
            span = shown[-1] - 0.5
            rates.append(sum(first <= frame < first + span for frame in watch.frames) / span)
            gaps = np.diff(watch.turns, axis=0)
            stalls.append(gaps.max(axis=0))
            shares.append(gaps[:, 1].sum() / gaps[:, 0].sum())
            gui_scaling.wait(window)
            job.path.unlink()
        wall, processor = 1e3 * np.max(stalls, axis=0)
        print(
            f"{title}\n  {min(shown):.2f} s against {min(alone):.2f} s headless "
            f"({min(shown) / min(alone) - 1:+.0%}), {min(rates):.1f} frames a second\n"
            f"  longest stall {wall:.0f} ms ({processor:.0f} ms of CPU), "
            f"window's thread busy {max(shares):.0%} of the time"
        )


def memory(watch):
    jobs = [QueuedRun(find_procedure("iv"), {"stop": "1 V", "points": "11"}) for _ in range(RUNS)]
    sizes = dict.fromkeys(range(100, RUNS + 1, 100))

    def note():
        for count, size in sizes.items():
            if size is None and jobs[count - 1].state == "finished":
                processes = [psutil.Process(), *psutil.Process().children()]
                sizes[count] = sum(each.memory_info().rss for each in processes) / 2**20

    watch.run(jobs, note)
    print(
        "Memory:", ", ".join(f"{size:.1f} MB after {count} runs" for count, size in sizes.items())
    )


def main(mode="", *rows):
    if mode and mode not in SCALES:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        print(f"Load average {psutil.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
        if not mode:
            start_up()
        application = prepare()
        window = Window(Memory(Path(folder) / "settings.ini"), BENCH)
        window.show()
        try:
            window.tabs.setCurrentWidget(window.measure)
            gui_scaling.wait(window)
            if mode:
                gui_scaling.compare(window, SCALES[mode], rows)
            else:
                memory(watch := Watch(window))  # first: a long run's heap would hide a leak
                streaming(window, watch)
        finally:
            window.release()
            application.quit()


if __name__ == "__main__":
    main(*sys.argv[1:])
