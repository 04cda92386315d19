"""The figure that compares the chosen runs, with the choice of what it shows."""

import copy
from functools import partial
from pathlib import Path

from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QWidget

from labctl.gui.plots.analysis_form import AnalysisForm
from labctl.gui.plots.choice_box import ChoiceBox
from labctl.gui.plots.panel_canvas import with_choices
from labctl.gui.plots.plot_grid import PlotGrid
from labctl.gui.plots.requests import LatestRequest
from labctl.gui.plots.results import Results
from labctl.gui.plots.saving import Saver
from labctl.gui.widgets import boxed, button, column, label, row, split
from labctl.gui.worker import Worker
from labctl.services.viewing.analysing import Analysed
from labctl.services.viewing.comparing import Compared, Request, compared
from labctl.services.viewing.findings import Findings
from labctl.services.viewing.titled_panels import Titled

_KINDS = {"": "automatic", "overlay": "overlay", "trend": "trend", "cdf": "CDF"}
_KINDS |= {"weibull": "Weibull", "box": "box plot", "map": "wafer map", "arrhenius": "Arrhenius"}
_CAPTIONS = {"kind": "Figure", "y": "of", "x": "against", "by": "Colours"}
_CAPTIONS |= {"panels": "Panels", "pool": "Pool"}
_USUAL_LETTERS = 9
_NOTHING = Compared(None, "", Findings(), {})


class ComparisonView(QWidget):
    """A choice lasts for other runs, as long as they have what it names."""

    told = pyqtSignal(str)
    problem = pyqtSignal(str)

    def __init__(self, computing: Worker) -> None:
        super().__init__()
        self.paths: list[Path] = []
        self.found = _NOTHING
        self.request = LatestRequest(computing, "comparing", self._refused)
        self._saver = Saver(computing, self)
        self.boxes = {part: ChoiceBox(text, self._ask, 3) for part, text in _CAPTIONS.items()}
        self.boxes["kind"].offer(_KINDS, "")
        self.save = button("Save figure…", self._save, "As PDF, SVG or PNG, at a journal's size")
        self.grid, self.results = PlotGrid("", self._saver), Results()
        self.analysis = AnalysisForm(computing)
        self.analysis.analysed.connect(self._present_analysed)
        self._saver.told.connect(self.told)
        for source in (self._saver, self.analysis):
            source.problem.connect(self.problem)
        self._tools = tools = row()
        for part, box in self.boxes.items():
            tools.addWidget(label(_CAPTIONS[part]))
            tools.addWidget(box, 1)
        tools.addWidget(self.save)
        figure = boxed(column(tools, self.grid, grow=self.grid))
        side = boxed(column(self.results, self.analysis, grow=self.results))
        self.setLayout(row(split("compared", (figure, 1080), (side, 260))))

    def open(self, paths: list[Path], folder: Path) -> None:
        """`folder` is offered for figures."""
        self.paths, self._saver.folder = paths, folder
        self.analysis.turn_to(paths)
        self.grid.hint.setText("Comparing…")
        self.grid.present([])  # a figure of other runs must not stand under this choice
        self._ask()

    def _request(self) -> Request:
        return Request(**{part: box.value for part, box in self.boxes.items()})

    def _ask(self) -> None:
        for box in self.boxes.values():  # a long choice gets the room that it needs
            self._tools.setStretchFactor(box, max(len(box.currentText()), _USUAL_LETTERS) + 4)
        self.save.setEnabled(False)
        self.results.present(Findings("Comparing…"))
        self.request.submit(partial(compared, self.paths, self._request()), self._present)

    def _present(self, found: Compared) -> None:
        asked = self._request()
        for part, words in found.choices.items():
            empty = "none" if part in ("panels", "pool") else "automatic"
            self.boxes[part].offer({"": empty} | words, self.boxes[part].value)
        if self._request() != asked:
            self._ask()
            return
        self.found = found
        self.grid.hint.setText(found.problem)
        self.grid.present(Titled.panels_of(found.figure) if found.figure else [])
        self.results.present(found.findings)
        self.save.setEnabled(found.figure is not None)

    def _refused(self, reason: str) -> None:
        self._present(_NOTHING._replace(problem=reason))

    def _present_analysed(self, name: str, found: Analysed) -> None:
        self.results.present(found.findings, self.found.findings)

    def _save(self) -> None:
        """With the scales and limits that were chosen on the screen."""
        if figure := copy.copy(self.found.figure):
            figure.panels = tuple(with_choices(e, self.grid.choices)[0] for e in figure.panels)
            self._saver.choose_file(figure)
