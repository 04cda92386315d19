"""The modes `jobs` and `scaling` of gui_speed.py: each job through the window and headless.

Times are the processor's, for the whole process, from the click until the result is drawn. `stall`
is the most that the window's own thread spent between two turns of its event loop. `MB` is the rise
in memory. Growth is the window's time at ten times the size over its time at the first.
"""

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
from PyQt6.QtCore import QEventLoop
from scaling import LEAST_SECONDS, TOO_FAST
from scaling_rows import Made, Measure, measured

import labctl
from instruments.core.errors import LabctlError
from labctl.gui.widgets import timer
from labctl.plugins.procedures import all_procedures, find_procedure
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
    is_done: Callable[[], object]


class Figures(NamedTuple):
    headless: float
    window: float
    stall: float
    megabytes: float


def wait(window, is_done, each_turn=lambda: None):
    def turn():
        each_turn()
        if window.notice.isVisible() or is_done():
            loop.quit()

    loop, beat = QEventLoop(), timer(window, 20, turn)
    beat.start()
    loop.exec()
    beat.stop()
    if window.notice.isVisible():
        raise LabctlError(window.notice.message.text())


def stored(source: Measure | Made) -> Path:
    if isinstance(source, Made):
        source.write(path := Path("made.h5"))
        return path
    return labctl.run(source.name, source.bench, seed=1, progress=False, **source.values).path


def connected(window, bench):
    window.station.connect_to(bench)
    wait(window, lambda: window.station.connection)


def running(row, window, scale):
    job = row(scale)
    bench = job.bench or find_procedure(job.name).default_bench
    connected(window, bench)
    window.tabs.setCurrentWidget(window.measure)
    values = {name: str(value) for name, value in job.values.items()}
    window.panel.choose(job.name, values)
    wait(window, lambda: window.panel.verdict.text() != "Checking…")
    window.panel.choose("iv", {"stop": "unreadable"})  # ends the rehearsal, which is not the job
    opened, before = labctl.open_bench(bench, 1), window.live.runs
    return Work(
        lambda: labctl.run(job.name, opened, progress=False, **job.values),
        partial(window.queue.run, [QueuedRun(find_procedure(job.name), values)]),
        lambda: window.live.runs and window.live.runs is not before,
    )


def browsing(window, paths):
    browser = window.browser
    window.tabs.setCurrentWidget(browser)
    browser.list.browse(Path.cwd())
    wait(window, lambda: all(path.resolve() in browser.list.rows for path in paths))


def shown(window):
    return [run.path for run in window.browser.view.runs]


def selected(window, paths):
    browsing(window, paths)
    window.browser.list.selectAll()
    wait(window, lambda: {path.resolve() for path in paths} & {*shown(window)})


def analysing(name, source, window, scale):
    selected(window, [path := stored(source(scale))])
    results, run = window.browser.view.results, labctl.load(path)
    results.analysis.setCurrentText(name)

    def is_done():
        page = results.text.toPlainText().strip()
        return page.startswith(name) and "Working…" not in page

    return Work(partial(labctl.analyse, run, name), results.analyse, is_done)


def importing(size, prepare, window, scale):
    work = prepare(size * scale)
    source = work.words[1]
    paths = [source] if "--out" in work.words else sorted(source.iterdir())
    browser = window.browser
    window.tabs.setCurrentWidget(browser)
    browser.list.browse(Path("imported"))

    def is_done():
        is_drawn = any(path.parent == browser.list.folder for path in shown(window))
        return is_drawn and len(browser.list.rows) == len(paths)

    def headless():
        for path in paths:
            labctl.import_file(path, "headless")

    return Work(headless, partial(browser.import_files, paths), is_done)


def written(window, paths, headless, button):
    selected(window, paths)
    window.progress.clearMessage()
    return Work(
        lambda: headless([labctl.load(path) for path in paths]),
        button.click,
        lambda: window.progress.currentMessage().startswith("Wrote"),
    )


def reporting(size, prepare, window, scale):
    paths = [word for word in prepare(size * scale).words if isinstance(word, Path)]

    def report(runs):
        labctl.write_report(runs, "headless.html")

    return written(window, paths, report, window.browser.report)


def exporting(source, window, scale):
    def export(runs):
        labctl.export_csv(runs[0], "headless")

    return written(window, [stored(source(scale))], export, window.browser.export)


def recorded(formula, size, plot):
    columns = formula(size, np.random.default_rng(1))
    columns["cycle"] = np.arange(len(columns["current"])) // 100
    streams = {"data": dict.fromkeys(columns, labctl.Column())}
    with session(labctl.open_bench("sim:b1500:resistor"), "made-up", streams, plots=(plot,)) as run:
        run.record("data", **columns)
    return run.path


def opening(formula, size, plot, window, scale):
    browsing(window, [path := recorded(formula, size * scale, plot)])

    def read_all():
        for stream in labctl.load(path).streams.values():
            for column in stream:
                stream[column]

    return Work(
        read_all,
        window.browser.list.selectAll,
        lambda: path.resolve() in shown(window),
    )


def listing(window, scale):
    first = stored(Measure("iv", {"points": 5}))
    paths = [Path(shutil.copy(first, f"{number}.h5")) for number in range(300 * scale)]
    browser = window.browser
    window.tabs.setCurrentWidget(browser)
    return Work(
        lambda: [labctl.load(path, streams=False) for path in paths],
        partial(browser.reveal, paths[0].resolve()),
        lambda: len(browser.list.rows) > len(paths) and paths[0].resolve() in shown(window),
    )


def mapping(window, scale):
    (bench := Path("array.toml").resolve()).write_text(ARRAY.format(200 * scale))
    connected(window, str(bench))
    window.tabs.setCurrentWidget(view := window.array)
    opened = labctl.open_bench(bench, 1)

    def read_all():
        view.cells.setText(f"0-{opened.array.size - 1}")
        view.cell_actions.go.click()

    return Work(
        lambda: labctl.run("array-map", opened, progress=False),
        read_all,
        lambda: view.events.topLevelItemCount() and window.live.runs,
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
    "large run": partial(opening, scaling_rows.gappy_trace, 1_000_000, TRACE),
    "large cycles": partial(opening, scaling_rows.loops, 5000, LOOPS),
    "large folder": listing,
    "large array": mapping,
}


def timed(window, prepare, scale) -> Figures:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        work = prepare(window, scale)
        began = time.process_time()
        work.headless()
        headless = time.process_time() - began
        window.station.folder = Path(folder, "runs")
        process = psutil.Process()
        began, turns, sizes = time.process_time(), [time.thread_time()], [process.memory_info().rss]

        def note():
            turns.append(time.thread_time())
            sizes.append(process.memory_info().rss)

        work.click()
        wait(window, work.is_done, note)
        window.repaint()
        note()
        stall = max(later - earlier for earlier, later in pairwise(turns))
        return Figures(headless, time.process_time() - began, stall, (max(sizes) - sizes[0]) / 1e6)


def line(sizes: list[Figures]) -> str:
    text = "".join(
        f"{f.headless:8.2f} s{f.window:6.2f} s{1e3 * f.stall:5.0f} ms{f.megabytes:6.0f}"
        for f in sizes
    )
    for small, large in pairwise(sizes):
        growth = large.window / max(small.window, LEAST_SECONDS)
        text += f"  growth {growth:4.1f}" + "  TOO FAST" * (growth > TOO_FAST)
    return text


def compare(window, scales, starts):
    if missing := all_procedures().keys() - RUNS.keys() - {"stream", "sums"}:
        sys.exit(f"There is no row for: {', '.join(sorted(missing))}.")
    if not (names := [name for name in ROWS if name.startswith(tuple(starts or [""]))]):
        sys.exit(f"There is no such row. Choose from: {', '.join(ROWS)}.")
    print(f"{'Simulated':36}" + "".join(f"{f'× {scale}':>32}" for scale in scales))
    print(" " * 36 + f"{'headless':>10}{'window':>8}{'stall':>8}{'MB':>6}" * len(scales))
    for name in names:
        try:
            print(f"{name:36}" + line([timed(window, ROWS[name], scale) for scale in scales]))
        except LabctlError as error:
            print(f"{name:36}FAILED: {error}")
            window.notice.hide()
        sys.stdout.flush()
