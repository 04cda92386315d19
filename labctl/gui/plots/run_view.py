"""The plots and results of a run that is under way, or of stored ones."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtWidgets import QWidget

from labctl.analysis.core.plot_tables import plot_table
from labctl.analysis.core.registry import all_analyses
from labctl.analysis.wording import simulated_suffix
from labctl.gui.background import Background, explain
from labctl.gui.bench.feed import Feed
from labctl.gui.plots.curve_plot import CurvePlot
from labctl.gui.plots.frame_pacing import FRAME, FramePace, favour_the_window
from labctl.gui.plots.plot_grid import Overlay, PlotGrid
from labctl.gui.plots.results import Results
from labctl.gui.plots.sketches import Curves, Sketch, Span, sketch_of, sketches_of
from labctl.gui.widgets import row, split, timer
from labctl.storage.reader import Run, load

T = TypeVar("T")

_FIRST_ROWS = 250
_REREAD_AFTER = 2.0  # seconds, and at least this many times what the last reading took:
_REREAD_SHARE = 20


class RunView(QWidget):
    problem = pyqtSignal(str)

    def __init__(self, name: str, hint: str) -> None:
        super().__init__()
        self.runs: list[Run] = []
        self._files = Background("plots", self)
        self._feed: Feed | None = None
        self._pace = FramePace()
        self._showing = 0  # counts up, so that a late reading is known for one
        self._coming: Feed | None = None
        self._reread_at = self._opened_at = 0.0
        self._switch = timer(self, _FIRST_ROWS, self._go_live, once=True)
        self._whole: dict[CurvePlot, Sequence[tuple[str, Curves]]] = {}
        self.plots, self.results = PlotGrid(hint), Results()
        self.plots.zoomed.connect(self._zoom)
        self.setLayout(row(split(name, (self.plots, 700), (self.results, 275))))
        self._timers = timer(self, FRAME, self._frame), timer(self, 500, self._update_numbers)
        self._timers[0].setTimerType(Qt.TimerType.PreciseTimer)

    def follow(self, feed: Feed) -> None:
        """The last run stays on show until this one can have rows."""
        self._coming = feed
        self._switch.start()

    def finish(self, path: Path, more_to_come: bool) -> None:
        """Of a quick succession of runs, only one a second is drawn."""
        self._switch.stop()
        self._coming = None
        favour_the_window()
        if self._feed or not more_to_come or time.monotonic() > self._opened_at + 1:
            self._opened_at = time.monotonic()
            self.open([path])

    def _go_live(self) -> None:
        feed, self._coming = self._coming, None
        self._showing += 1
        self._feed, self.runs, self._reread_at = feed, [], time.monotonic() + _REREAD_AFTER
        self._present_live([])
        self._update_numbers()
        self._pace = FramePace()
        for each in self._timers:
            each.start()

    def open(self, paths: Sequence[Path]) -> None:
        """Several runs are overlaid."""
        self._showing += 1
        self._feed = None
        for each in self._timers:
            each.stop()

        def read() -> tuple[list[Run], list[Overlay]]:
            all_analyses()  # imported here, not by the window's thread as it lists them
            runs = [load(path) for path in paths]
            return runs, _overlays(runs)

        def done(found: tuple[list[Run], list[Overlay]]) -> None:
            self.plots.when_ready(found[1], partial(self._present_stored, *found))

        self._read(read, done)

    def _read(self, task: Callable[[], T], done: Callable[[T], object]) -> None:
        showing = self._showing

        def arrived(found: T | None) -> None:
            if found is not None and showing == self._showing:
                done(found)

        self._files.submit(
            lambda: task() if showing == self._showing else None,
            arrived,
            lambda error: self.problem.emit(explain(error)),
        )

    def _present_stored(self, runs: list[Run], overlays: list[Overlay]) -> None:
        self.runs, self._whole = runs, {}
        self.plots.hint.setText("There is nothing to draw." if runs else "Choose a run.")
        self.plots.present(overlays, simulated_suffix(all(run.simulated for run in runs)))
        self.results.present(runs)

    def _present_live(self, derived: list[Sketch]) -> None:
        assert self._feed
        by_plot = {sketch.plot: sketch for sketch in (*self._feed.sketches, *derived)}
        overlays = [[("", by_plot[plot])] for plot in self._feed.plots if plot in by_plot]
        self.plots.hint.setText("Measuring. The plots follow.")
        suffix = simulated_suffix(self._feed.simulated)
        present = partial(self.plots.present, overlays, suffix, live=True, fresh=not derived)
        self.plots.when_ready(overlays, present)

    def _frame(self) -> None:
        assert self._feed
        self._pace.frame_begins()
        self._feed.advance()
        if self.isVisible():
            self.plots.refresh()

    def _update_numbers(self) -> None:
        feed = self._feed
        assert feed
        self.results.present_live(dict(feed.procedure.summary), feed.cost())
        if not feed.derived or (began := time.monotonic()) < self._reread_at:
            return
        self._reread_at = float("inf")

        def done(derived: list[Sketch]) -> None:
            now = time.monotonic()
            self._reread_at = now + max(_REREAD_AFTER, _REREAD_SHARE * (now - began))
            if derived:
                self._present_live(derived)

        self._read(lambda: sketches_of(load(feed.path), feed.derived), done)

    def _zoom(self, canvas: CurvePlot, span: Span | None) -> None:
        """A thinned plot of one stored run is read again for the span on show."""
        if len(self.runs) != 1:
            return
        run, whole = self.runs[0], self._whole.setdefault(canvas, canvas.sources)

        def show(sketch: Sketch) -> None:
            if isinstance(sketch, Curves) and sketch.rows:
                canvas.sources = [("", sketch)]
                canvas.redraw()

        if span is None and canvas.sources is not whole:
            canvas.sources = whole
            canvas.redraw()
            canvas.fit()
        elif span and whole[0][1].thinned:
            plot = whole[0][1].plot
            self._read(lambda: sketch_of(plot_table(run, plot.stream), plot, span), show)


def _overlays(runs: list[Run]) -> list[Overlay]:
    """Curves of the same columns share their axes."""
    mixed = len({run.simulated for run in runs}) > 1
    found: dict[object, list[tuple[str, Sketch]]] = {}
    for number, run in enumerate(runs):
        words = (run.start_time[11:19], run.sample, run.device)
        name = " ".join(filter(None, words)) + simulated_suffix(mixed and run.simulated)
        for place, sketch in enumerate(sketches_of(run)):
            plot = sketch.plot
            shared = len(runs) > 1 and isinstance(sketch, Curves)
            key = (plot.x, plot.y, plot.log_x, plot.log_y) if shared else (number, place)
            found.setdefault(key, []).append((name if len(runs) > 1 else "", sketch))
    return list(found.values())
