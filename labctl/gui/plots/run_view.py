"""The plots and results of a run that is under way, or of stored ones."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TypeVar

from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtWidgets import QWidget

from labctl.analysis.core.registry import all_analyses
from labctl.analysis.figures import Span, evidence_of, sketch_of, sketches_of
from labctl.analysis.tables.plot_tables import plot_table
from labctl.gui.background import Background, explain
from labctl.gui.plots.curve_plot import CurvePlot
from labctl.gui.plots.feed import Feed
from labctl.gui.plots.plot_grid import PlotGrid, Titled
from labctl.gui.plots.results import Results
from labctl.gui.widgets import row, split, timer
from labctl.plotting import Figure
from labctl.plotting.figures import simulated_suffix
from labctl.plotting.grouping import Curves, overlaid
from labctl.plotting.sketches import Sketch
from labctl.storage.reader import Run, load

T = TypeVar("T")

_FRAME = 40  # milliseconds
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
        self._showing = 0  # counts up, so that a late reading is known for one
        self._coming: Feed | None = None
        self._reread_at = self._opened_at = 0.0
        self._switch = timer(self, _FIRST_ROWS, self._go_live, once=True)
        self._evidence = Background("evidence", self)  # apart, as an analysis may take long
        self._declared: list[Titled] | None = None  # None until a stored run is on show
        self._summarised: dict[str, list[Titled]] = {}  # the figures of the run's own analyses
        self._chosen: dict[str, list[Titled]] = {}  # and of the one that the user chose
        self._zoomed: set[CurvePlot] = set()
        self.plots, self.results = PlotGrid(hint), Results()
        self.plots.zoomed.connect(self._zoom)
        self.results.analysed.connect(self._present_chosen)
        self.setLayout(row(split(name, (self.plots, 700), (self.results, 275))))
        self._timers = timer(self, _FRAME, self._frame), timer(self, 500, self._update_numbers)
        self._timers[0].setTimerType(Qt.TimerType.PreciseTimer)

    def follow(self, feed: Feed) -> None:
        """The last run stays on show until this one can have rows."""
        self._coming = feed
        self._switch.start()

    def finish(self, path: Path, more_to_come: bool) -> None:
        """Of a quick succession of runs, only one a second is drawn."""
        self._switch.stop()
        self._coming = None
        if self._feed or not more_to_come or time.monotonic() > self._opened_at + 1:
            self._opened_at = time.monotonic()
            self.open([path], with_evidence=not more_to_come)

    def _go_live(self) -> None:
        feed, self._coming = self._coming, None
        self._showing, self._declared = self._showing + 1, None
        self._feed, self.runs, self._reread_at = feed, [], time.monotonic() + _REREAD_AFTER
        self._present_live([])
        self._update_numbers()
        for each in self._timers:
            each.start()

    def open(self, paths: Sequence[Path], with_evidence: bool = True) -> None:
        """Several runs are overlaid. One alone is followed by the figures of its analyses."""
        self._showing, self._declared = self._showing + 1, None
        self._feed = None
        for each in self._timers:
            each.stop()

        def read() -> tuple[list[Run], list[Titled]]:
            all_analyses()  # imported here, not by the window's thread as it lists them
            runs = [load(path) for path in paths]
            return runs, _overlays(runs)

        def done(found: tuple[list[Run], list[Titled]]) -> None:
            self.plots.when_ready(found[1], partial(self._present_stored, *found, with_evidence))

        self._read(self._files, read, done)

    def _read(self, thread: Background, task: Callable[[], T], done: Callable[[T], object]) -> None:
        showing = self._showing

        def arrived(found: T | None) -> None:
            if found is not None and showing == self._showing:
                done(found)

        thread.submit(
            lambda: task() if showing == self._showing else None,
            arrived,
            lambda error: self.problem.emit(explain(error)),
        )

    def _present_stored(self, runs: list[Run], declared: list[Titled], with_evidence: bool) -> None:
        self.runs, self._declared, self._summarised, self._chosen = runs, declared, {}, {}
        self._zoomed.clear()
        self.plots.hint.setText("There is nothing to draw." if runs else "Choose a run.")
        self.plots.present(declared)
        self.results.present(runs)
        if with_evidence and len(runs) == 1:
            undrawn: list[str] = []
            done = partial(self._present_evidence, undrawn)
            self._read(self._evidence, lambda: dict(evidence_of(runs[0], undrawn)), done)

    def _present_evidence(self, undrawn: list[str], figures: dict[str, Figure]) -> None:
        self._summarised = {name: Titled.panels_of(each) for name, each in figures.items()}
        self._present_analysed()
        if undrawn:
            self.problem.emit(" ".join(undrawn))

    def _present_chosen(self, name: str, figure: Figure | None) -> None:
        self._chosen = {name: Titled.panels_of(figure)} if figure else {}
        self._present_analysed()

    def _present_analysed(self) -> None:
        """The chosen analysis comes first, and in place of its figure with no options."""
        if self._declared is None:
            return
        others = (each for name, each in self._summarised.items() if name not in self._chosen)
        contents = list(chain(*self._chosen.values(), self._declared, *others))
        self.plots.when_ready(contents, partial(self.plots.present, contents))

    def _present_live(self, derived: list[Sketch]) -> None:
        assert self._feed
        by_plot = {sketch.plot: sketch for sketch in (*self._feed.sketches, *derived)}
        suffix = simulated_suffix(self._feed.simulated)
        contents = [
            Titled.of(by_plot[plot], suffix) for plot in self._feed.plots if plot in by_plot
        ]
        self.plots.hint.setText("Measuring. The plots follow.")
        present = partial(self.plots.present, contents, live=True, fresh=not derived)
        self.plots.when_ready(contents, present)

    def _frame(self) -> None:
        assert self._feed
        self._feed.advance()
        if self.isVisible():
            self.plots.refresh()

    def _update_numbers(self) -> None:
        feed = self._feed
        assert feed
        self.results.present_live(feed.progress.summary, feed.progress.cost)
        if not feed.derived or (began := time.monotonic()) < self._reread_at:
            return
        self._reread_at = float("inf")

        def done(derived: list[Sketch]) -> None:
            now = time.monotonic()
            self._reread_at = now + max(_REREAD_AFTER, _REREAD_SHARE * (now - began))
            if derived:
                self._present_live(derived)

        self._read(self._files, lambda: sketches_of(load(feed.path), feed.derived), done)

    def _zoom(self, canvas: CurvePlot, span: Span | None) -> None:
        """A thinned plot of one stored run is read again for the span on show."""
        whole = dict(self.plots.shown).get(canvas)
        if len(self.runs) != 1 or not isinstance(whole, Curves):
            return
        run, plot = self.runs[0], whole.plot

        def show(part: Sketch) -> None:
            if isinstance(part, Curves) and part.rows and (canvas, whole) in self.plots.shown:
                self._zoomed.add(canvas)
                canvas.present(part.panel(), part.rows, fresh=False)

        if span is None and canvas in self._zoomed:
            self._zoomed.remove(canvas)
            canvas.present(whole.panel(), whole.rows)
        elif span and whole.thinned:
            self._read(
                self._files, lambda: sketch_of(plot_table(run, plot.stream), plot, span), show
            )


def _overlays(runs: list[Run]) -> list[Titled]:
    """Curves of the same columns share their axes."""
    suffix = simulated_suffix(all(run.simulated for run in runs))
    if len(runs) == 1:
        return [Titled.of(sketch, suffix) for sketch in sketches_of(runs[0])]
    curves: dict[object, list[tuple[str, Curves]]] = {}
    others = []
    for run in runs:
        words = (run.start_time[11:19], run.sample, run.device)
        name = " ".join(filter(None, words))
        for sketch in sketches_of(run):
            if isinstance(sketch, Curves):
                plot, called = sketch.plot, "simulated " * (run.simulated and not suffix) + name
                key = plot.x, plot.y, plot.log_x, plot.log_y
                curves.setdefault(key, []).append((called, sketch))
            else:
                others.append(Titled.of(sketch, f", {name}{simulated_suffix(run.simulated)}"))
    return [
        Titled(named[0][1].plot.title + suffix, overlaid(named), rows=sum(s.rows for _, s in named))
        for named in curves.values()
    ] + others
