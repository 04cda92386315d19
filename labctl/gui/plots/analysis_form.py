"""The choice of an analysis, with its options as fields."""

from functools import partial
from pathlib import Path

from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QLineEdit, QWidget

from labctl.gui.fields import Fields
from labctl.gui.plots.choice_box import ChoiceBox
from labctl.gui.plots.requests import LatestRequest
from labctl.gui.widgets import boxed, button, column, label, row, scrolled, tip
from labctl.gui.worker import Worker
from labctl.plugins.loading import LOADED
from labctl.services.viewing.analysing import Analysed, Analysis, analyse_runs, analyses
from labctl.services.viewing.findings import Findings
from procedures.framework.presentation import Presentation

_TALLEST = 190  # pixels


class AnalysisForm(QWidget):
    analysed = pyqtSignal(str, Analysed)
    problem = pyqtSignal(str)

    def __init__(self, computing: Worker) -> None:
        super().__init__()
        self.fields: Fields | None = None
        self.request = LatestRequest(computing, "analyses", self.problem.emit)
        self._listing = LatestRequest(computing, "analyses", self.problem.emit)
        self._paths: list[Path] = []
        self._analyses: dict[str, Analysis] = {}
        self._plugins: list[Path] | None = None  # that were loaded when they were listed
        self.choice = ChoiceBox("Analysis", self._chosen, 8)
        self.choice.offer({"": "Another analysis…"}, "")
        self.go = button("Analyse", self.analyse)
        self._options = scrolled(QWidget())
        self._options.hide()
        self.setLayout(column(self._options, row(self.choice, self.go, grow=self.choice)))
        self.setEnabled(False)

    def turn_to(self, paths: list[Path]) -> None:
        self._paths = paths
        self.request.withdraw()
        self.setEnabled(bool(paths))
        if paths and self._plugins != LOADED:
            self._plugins = list(LOADED)
            self._listing.compute(analyses, self._list)

    def analyse(self) -> None:
        if not (name := self.choice.value) or self.fields is None:
            self.choice.showPopup()
        elif not self.fields.first_mistake():
            kinds = self.fields.parameters
            options = {key: kinds[key].convert(text) for key, text in self.fields.values().items()}
            self.analysed.emit(name, Analysed(Findings(f"Analysis: {name}. Working…"), []))
            task = partial(analyse_runs, self._paths, name, options)
            self.request.submit(task, partial(self.analysed.emit, name))

    def _list(self, found: dict[str, Analysis]) -> None:
        self._analyses = found
        self.choice.offer({"": "Another analysis…"} | {n: n for n in found}, self.choice.value)

    def _chosen(self) -> None:
        self._options.setVisible(bool(self.choice.value))
        if not self.choice.value:
            self.fields = None
            return
        description, own, further = self._analyses[self.choice.value]
        self.fields = Fields(own | further, Presentation(common=tuple(own)))
        for field in self.fields.findChildren(QLineEdit):
            field.returnPressed.connect(self.analyse)
        self.choice.setToolTip(tip(description))
        page = boxed(column(label(description, "faint", wrap=True), self.fields, None))
        self._options.setWidget(page)
        self._options.setFixedHeight(_TALLEST if own else _TALLEST // 2)
