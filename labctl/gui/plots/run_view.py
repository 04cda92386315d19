"""The plots and results of a run that is under way, or of a stored one."""

import time
from functools import partial
from itertools import chain
from pathlib import Path

from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtWidgets import QWidget

from labctl.analysis.figures import Span
from labctl.gui.plots.analysis_form import AnalysisForm
from labctl.gui.plots.curve_plot import CurvePlot
from labctl.gui.plots.feed import Feed
from labctl.gui.plots.plot_grid import PlotGrid
from labctl.gui.plots.plot_tabs import PlotTabs
from labctl.gui.plots.requests import LatestRequest
from labctl.gui.plots.results import Results
from labctl.gui.plots.saving import Saver
from labctl.gui.widgets import boxed, column, row, split, timer
from labctl.gui.worker import Worker
from labctl.plotting import Panel
from labctl.services.viewing import run_pages
from labctl.services.viewing.analysing import Analysed
from labctl.services.viewing.findings import Findings
from labctl.services.viewing.run_pages import Evidence, RunPage
from labctl.services.viewing.titled_panels import Titled

_FRAME = 40  # milliseconds, as are the next two
_FIRST_ROWS = 250
_WAIT_FOR_EVIDENCE = 400  # so that a quick figure need not replace a plot that has just come up
_REREAD_AFTER = 1.0  # seconds, and at least this many times what the last reading took:
_REREAD_SHARE = 10
_NO_EVIDENCE = Evidence({}, Findings())


class RunView(QWidget):
    told = pyqtSignal(str)
    problem = pyqtSignal(str)

    def __init__(self, name: str, hint: str, computing: Worker) -> None:
        super().__init__()
        self.path: Path | None = None  # of the stored run on show
        self._reading, self._zooming, self._evidence = (
            LatestRequest(computing, f"{lane} of {name} runs", self.problem.emit)
            for lane in ("plots", "plots", "evidence")  # apart, as an analysis may take long
        )
        self._feed: Feed | None = None
        self._coming: Feed | None = None
        self._unseen: Path | None = None  # of a run that ended while this was hidden
        self._live: dict[str, Titled] = {}
        self._reread_began = self._reread_at = self._opened_at = 0.0
        self._page: tuple[Path, RunPage] | None = None
        self._summarised = _NO_EVIDENCE  # of the run's own analyses
        self._chosen: dict[str, Analysed] = {}  # the one that the user chose
        self._zoomed: set[CurvePlot] = set()
        self._saver = Saver(computing, self)
        self.plots = PlotTabs(hint, computing, self._saver)
        self.results, self.analysis = Results(), AnalysisForm(computing)
        self.plots.zoomed.connect(self._zoom)
        self.analysis.analysed.connect(self._present_chosen)
        self._saver.told.connect(self.told)
        for source in (self._saver, self.analysis):
            source.problem.connect(self.problem)
        side = boxed(column(self.results, self.analysis, grow=self.results))
        self.setLayout(row(split(name, (self.plots, 730), (side, 265))))
        self._switch = timer(self, _FIRST_ROWS, self._go_live, once=True)
        self._patience = timer(self, _WAIT_FOR_EVIDENCE, self._present_stored, once=True)
        self._timers = timer(self, _FRAME, self._frame), timer(self, 200, self._update_numbers)
        self._timers[0].setTimerType(Qt.TimerType.PreciseTimer)

    def follow(self, feed: Feed) -> None:
        """The last run stays on show until this one can have rows."""
        self._coming = feed
        self._switch.start()

    def finish(self, path: Path, more_to_come: bool) -> None:
        """Of a quick succession of runs, only one a second is drawn, and none out of sight."""
        self._switch.stop()
        self._coming = None
        if not self.isVisible():
            self._leave()
            self._unseen = path
        elif self._feed or not more_to_come or time.monotonic() > self._opened_at + 1:
            self._opened_at = time.monotonic()
            self.open(path, with_evidence=not more_to_come)

    def open(self, path: Path, with_evidence: bool = True) -> None:
        def read(page: RunPage) -> None:
            self._page = path, page
            self._patience.start() if self._evidence.busy else self._present_stored()

        def evident(evidence: Evidence) -> None:
            self._summarised = evidence
            self._present_stored()

        self._leave()
        self._reading.compute(partial(run_pages.page_of, path), read)
        if with_evidence:
            self._evidence.compute(partial(run_pages.evidence_in, path), evident)

    def clear(self, hint: str) -> None:
        self._leave()
        self.plots.grid.hint.setText(hint)
        self.plots.present([])
        self.plots.follow(None)
        self.results.present()

    def showEvent(self, event: object) -> None:  # noqa: N802
        if path := self._unseen:
            self.clear("")  # an earlier run must not pass for this one
            self.open(path)

    def _leave(self) -> None:
        self._feed = self._page = self.path = self._unseen = None
        self._summarised, self._chosen, self._live = _NO_EVIDENCE, {}, {}
        self._zoomed.clear()
        self.analysis.turn_to([])
        for request in (self._reading, self._zooming, self._evidence):
            request.withdraw()
        for each in (*self._timers, self._patience):
            each.stop()

    def _present_stored(self, first: bool = False) -> None:
        """A chosen analysis comes first, and in place of its figure with no options."""
        self._patience.stop()
        if self._page is None:
            return
        path, page = self._page
        if path != self.path:
            self.path, self._saver.folder = path, path.parent
            self.analysis.turn_to([path])
            self.plots.follow(path)
        chosen = self._chosen.values()
        figures, found = self._summarised
        others = [each for name, each in figures.items() if name not in self._chosen]
        rest = [page.plots, *others] if page.plots_come_first else [*others, page.plots]
        self.plots.grid.hint.setText("There is nothing to draw.")
        self.plots.present(list(chain(*(each.plots for each in chosen), *rest)), first=first)
        self.results.present(*(each.findings for each in chosen), found, page.findings)

    def _present_chosen(self, name: str, found: Analysed) -> None:
        self._chosen = {name: found}
        self._present_stored(first=bool(found.plots))

    def _go_live(self) -> None:
        feed, self._coming = self._coming, None
        assert feed
        self._leave()
        self._feed, self._reread_at = feed, time.monotonic() + _REREAD_AFTER
        self.plots.grid.hint.setText("Measuring. The plots follow.")
        self.plots.follow(feed.path)
        self._present_live(feed.growing(), fresh=True)
        self._update_numbers()
        for each in self._timers:
            each.start()

    def _present_live(self, contents: list[Titled], fresh: bool = False) -> None:
        assert self._feed
        self._live |= {each.name: each for each in contents}
        titles = (plot.title for plot in self._feed.plots)
        self.plots.present([self._live[title] for title in titles if title in self._live], fresh)

    def _frame(self) -> None:
        assert self._feed
        self._feed.advance()
        if self.plots.grid.isVisible():
            self.plots.grid.refresh()

    def _update_numbers(self) -> None:
        """What is not drawn from the rows as they come is read from the file now and then."""
        feed = self._feed
        assert feed
        if not self.isVisible():
            return
        self.results.present(feed.findings())
        if self._reading.busy or self.plots.is_reading:
            now = time.monotonic()
            self._reread_at = now + max(_REREAD_AFTER, _REREAD_SHARE * (now - self._reread_began))
        elif time.monotonic() > self._reread_at:
            self._reread_began = time.monotonic()
            self._reread_at = self._reread_began + _REREAD_AFTER
            self.plots.follow(feed.path)
            if feed.derived:
                task = partial(run_pages.plots_so_far, feed.path, feed.derived)
                self._reading.compute(task, self._present_live)

    def _zoom(self, grid: PlotGrid, canvas: CurvePlot, span: Span | None) -> None:
        """A thinned plot of a stored run is read again for the span on show."""
        whole = grid.shown.get(canvas)
        if not (self.path and whole and whole.thinned and isinstance(whole.panel, Panel)):
            return

        def show(part: Titled) -> None:
            if part.rows and grid.shown.get(canvas) is whole and isinstance(part.panel, Panel):
                self._zoomed.add(canvas)
                canvas.present(part.panel, part.rows, fresh=False)

        self._zooming.withdraw()
        if span:
            task = partial(run_pages.zoomed_plot, self.path, whole.thinned, span)
            self._zooming.compute(task, show)
        elif canvas in self._zoomed:
            self._zoomed.remove(canvas)
            canvas.present(whole.panel, whole.rows)
