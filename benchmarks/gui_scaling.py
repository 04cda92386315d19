"""The modes `jobs` and `scaling` of gui_speed.py: each job through the window and headless.

Times are the processor's, for the window and the two processes that work for it, from the click
until the result is drawn. `stall` is the most processor time that the window's process spent
between two turns of its event loop. Growth is the time at ten times the size over the first.
"""

import gc
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import scaling_rows
import workflow_scaling
from PyQt6.QtCore import QEventLoop, QTimer
from PyQt6.QtWidgets import QFileDialog
from scaling import LEAST_SECONDS, TOO_FAST
from scaling_rows import Made, Measure, measured

import labctl
from instruments.core.errors import LabctlError
from labctl.gui.widgets import timer
from labctl.plugins.procedures import find_procedure
from labctl.running.sessions import session
from labctl.services.jobs import QueuedRun

SMALL_TRAINING = {"epochs": 1, "test_images": 64, "compare": "false"}
RUNS = scaling_rows.RUNS | {
    "bayesnn": measured("bayesnn", "train_images", 1200, network="chip", **SMALL_TRAINING),
    "bayesnn cnn": measured("bayesnn", "train_images", 64, network="cnn", **SMALL_TRAINING),
    "ann": measured("ann", "epochs", 1),
    "rc": measured("rc", "train_images", 500, test_images=100, epochs=1),
}
ARRAY = """simulated = true
simulation = {{ device = "fe-diode" }}
bulk_array = {{ rows = {}, columns = 2000 }}
pulses = {{ voltage_limit = "20 V", unlimited_current = true }}
"""


class Work(NamedTuple):
    headless: Callable[[], object]
    click: Callable[[], object]


class Figures(NamedTuple):
    headless: float
    window: float
    stall: float


def is_at_rest(window):
    timers = (each for each in window.findChildren(QTimer) if each.isSingleShot())
    is_busy = window.station.computing.busy or window.queue.having("checking", "waiting")
    return window.station.idle and not is_busy and not any(each.isActive() for each in timers)


def wait(window, each_turn=lambda: None):
    def turn():
        each_turn()
        if window.notice.isVisible() or is_at_rest(window):
            loop.quit()

    loop, beat = QEventLoop(), timer(window, 2, turn)
    beat.start()
    loop.exec()
    beat.stop()
    if window.notice.isVisible():
        raise LabctlError(window.notice.message.text())


def processor_time():
    processes = psutil.Process(), *psutil.Process().children()
    return sum(sum(each.cpu_times()[:2]) for each in processes)


def stored(source: Measure | Made) -> Path:
    if isinstance(source, Made):
        source.write(path := Path("made.h5"))
        return path
    return labctl.run(source.name, source.bench, seed=1, progress=False, **source.values).path


def connected(window, bench, tab):
    window.station.connect_to(bench)
    window.tabs.setCurrentWidget(tab)
    wait(window)
    return labctl.open_bench(bench, 1)


def running(row, window, scale):
    job = row(scale)
    kind, values = find_procedure(job.name), {k: str(v) for k, v in job.values.items()}
    opened = connected(window, job.bench or kind.default_bench, window.measure)
    return Work(
        lambda: labctl.run(job.name, opened, progress=False, **job.values),
        partial(window.queue.run, [QueuedRun(kind, values)]),
    )


def browsing(window, select=True):
    window.tabs.setCurrentWidget(browser := window.browser)
    browser.open_folder(Path.cwd())
    wait(window)
    if select:
        browser.list.selectAll()
        wait(window)
    return browser


def analysing(name, source, window, scale):
    run = labctl.load(stored(source(scale)))
    form = browsing(window).view.analysis
    form.choice.setCurrentText(name)
    form.choice.activated.emit(0)
    return Work(partial(labctl.analyse, run, name), form.analyse)


def importing(size, prepare, window, scale):
    words = prepare(size * scale).words
    paths = [words[1]] if "--out" in words else sorted(words[1].iterdir())
    return Work(
        lambda: [labctl.import_file(path, "headless") for path in paths],
        partial(browsing(window).act.import_files, [path.resolve() for path in paths], {}),
    )


def saving(window, choose, name):
    """Opens the dialog, and gives the click that writes the file."""
    choose()
    (dialog,) = (each for each in window.findChildren(QFileDialog) if each.isVisible())
    wait(window)

    def click():
        dialog.filesSelected.emit([str(Path(name).resolve())])
        dialog.close()

    return click


def reporting(size, prepare, window, scale):
    paths = [word for word in prepare(size * scale).words if isinstance(word, Path)]
    click = saving(window, browsing(window).act.report, "window.html")
    return Work(partial(labctl.write_report, paths, "headless.html"), click)


def exporting(source, window, scale):
    path = stored(source(scale))
    click = saving(window, partial(browsing(window).act.export, "mat", {}), "window.mat")
    return Work(partial(labctl.export, path, out="headless.mat"), click)


def recorded(formula, size, plot):
    columns = formula(size, np.random.default_rng(1))
    columns["cycle"] = np.arange(len(columns["current"])) // 100
    streams = {"data": dict.fromkeys(columns, labctl.Column())}
    with session(labctl.open_bench("sim:b1500:resistor"), "made-up", streams, plots=(plot,)) as run:
        run.record("data", **columns)
    return run.path


def opening(formula, size, plot, way, window, scale):
    run = labctl.load(recorded(formula, size * scale, plot))
    browser = browsing(window, select=False)
    for name, each in browser.view.plots.ways.items():
        if each.isChecked() != (name == way):
            each.click()
    return Work(
        lambda: [stream[column] for stream in run.streams.values() for column in stream],
        browser.list.selectAll,
    )


def listing(window, scale):
    first = stored(Measure("iv", {"points": 5}))
    for number in range(500 * scale):
        shutil.copy(first, f"{number}.h5")
    time.sleep(3)  # the index keeps only files that have settled
    labctl.find(".")
    return Work(partial(labctl.table, "."), partial(browsing, window, select=False))


def comparing(window, scale):
    for seed in range(10 * scale):
        labctl.run("iv", "sim:b1500:rram", seed=seed, cycles=3, points=41, progress=False)
    return Work(partial(labctl.plot, "runs"), browsing(window, select=False).list.selectAll)


def mapping(window, scale):
    (bench := Path("array.toml").resolve()).write_text(ARRAY.format(200 * scale))
    opened = connected(window, str(bench), window.array)
    window.array.cells.setText(f"0-{opened.array.size - 1}")
    return Work(
        lambda: labctl.run("array-map", opened, progress=False), window.array.cell_actions.go.click
    )


TRACE = labctl.Plot("Trace", "data", "time", ("current",))
LOOPS = labctl.Plot("Loops", "data", "voltage", ("current",), split="cycle")
ROWS = {
    **{f"run {name}": partial(running, row) for name, row in RUNS.items()},
    **{
        f"analyze {name}": partial(analysing, name, source)
        for name, source in sorted(scaling_rows.ANALYSED.items())
    },
    **{
        f"{group} {name}": partial(prepare, *case)
        for group, prepare in (("import", importing), ("report", reporting))
        for name, case in workflow_scaling.CASES[group].items()
        if "figures" not in name  # which the window does not offer
    },
    "large export": partial(exporting, scaling_rows.made(scaling_rows.loops, 1000)),
    "large run": partial(opening, scaling_rows.gappy_trace, 1_000_000, TRACE, ""),
    "large sheet": partial(opening, scaling_rows.gappy_trace, 1_000_000, TRACE, "Data"),
    "large cycles": partial(opening, scaling_rows.loops, 5000, LOOPS, ""),
    "large folder": listing,
    "large comparison": comparing,
    "large array": mapping,
}


def timed(window, prepare, scale) -> Figures:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        work = prepare(window, scale)
        began = time.process_time()
        work.headless()
        headless = time.process_time() - began
        window.station.folder = Path(folder, "runs")
        gc.freeze()  # the headless run's libraries and data are not in a real window's process
        began, turns = processor_time(), [time.process_time()]
        beat = timer(window, 2, lambda: turns.append(time.process_time()))
        beat.start()
        work.click()
        wait(window)
        beat.stop()
        stall = max(np.diff([*turns, time.process_time()]))
        return Figures(headless, processor_time() - began, stall)


def line(sizes: list[Figures]) -> str:
    text = "".join(f"{f.headless:8.2f} s{f.window:6.2f} s{1e3 * f.stall:5.0f} ms" for f in sizes)
    for small, large in pairwise(sizes):
        growth = large.window / max(small.window, LEAST_SECONDS)
        text += f"  growth {growth:4.1f}" + "  TOO FAST" * (growth > TOO_FAST)
    return text


def compare(window, scales, starts):
    if not (names := [name for name in ROWS if name.startswith(tuple(starts or [""]))]):
        sys.exit(f"There is no such row. Choose from: {', '.join(ROWS)}.")
    print(f"{'Simulated':36}" + "".join(f"{f'× {scale}':>26}" for scale in scales))
    print(" " * 36 + f"{'headless':>10}{'window':>8}{'stall':>8}" * len(scales))
    for name in names:
        try:
            print(f"{name:36}" + line([timed(window, ROWS[name], scale) for scale in scales]))
        except LabctlError as error:
            print(f"{name:36}FAILED: {error}")
            window.notice.hide()
        sys.stdout.flush()
