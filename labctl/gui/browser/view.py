"""The Runs tab: find stored runs, look at one, compare several, and hand them over."""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QFileDialog, QLineEdit, QMenu, QStackedWidget, QWidget

from labctl.gui.bench.station import Station
from labctl.gui.browser.actions import EXPORTS, RunActions
from labctl.gui.browser.comparison_view import ComparisonView
from labctl.gui.browser.run_list import RunList
from labctl.gui.plots.run_view import RunView
from labctl.gui.widgets import (
    add_action,
    boxed,
    button,
    choose_files,
    column,
    label,
    restyle,
    row,
    split,
    timer,
    tip,
)
from labctl.storage.reader import Run

_HINT = "Choose a run, or several to compare them."


class Browser(QWidget):
    again_asked = pyqtSignal(Run)
    run_asked = pyqtSignal(list)
    problem = pyqtSignal(str)
    told = pyqtSignal(str)

    def __init__(self, station: Station) -> None:
        super().__init__()
        self._station = station
        self.search, self.count = QLineEdit(), label("", "faint")
        self.list = RunList(station.computing, station.folder)
        self.search.setPlaceholderText("Search: W3 iv, or set_voltage<-0.9 date=today")
        self.search.setClearButtonEnabled(True)
        self.search.textChanged.connect(self.list.search)
        self.mistake = label("", "problem", wrap=True)
        self.view = RunView("stored", _HINT, station.computing)
        self.act = RunActions(station, self.list, self)
        self._selecting = timer(self, 60, self._show_selected, once=True)
        self._pages = QStackedWidget()
        self._pages.addWidget(self.view)
        self.finder = boxed(column(self._tools(), self.mistake, self.list))
        parts = split("runs", (self.finder, 185), (self._pages, 400), down=True, grow=None)
        self.setLayout(column(parts, margin=6))
        self._wire()
        self._listed()

    def _tools(self) -> QWidget:
        act, export, more = self.act, QMenu(self), QMenu(self)
        for text, (to, options) in EXPORTS.items():
            add_action(export, text, partial(act.export, to, options))
        export.addSeparator()
        add_action(export, "Report, as one web page…", act.report)
        add_action(export, "Fit a twin…", act.fit_twin)
        add_action(more, "The data folder", lambda: self.open_folder(self._station.folder))
        add_action(more, "Another data folder…", partial(self._choose_folder, self._store_in))
        add_action(
            more, "A folder only to look at…", partial(self._choose_folder, self.open_folder)
        )
        more.addSeparator()
        add_action(more, "Import files of other programs…", act.choose_imports)
        self.export, self.open = button("Export", lambda: None), button("Open", lambda: None)
        self.export.setMenu(export)
        self.open.setMenu(more)
        self.compare = button("Compare", self._show_selected, "Figures of one run's cycles too")
        self.compare.setCheckable(True)
        self.labels = button("Labels…", act.label, "Correct the labels, or add a note")
        self.resume = button("Resume", act.resume, "Go on with a run that was cut off")
        self.again = button("Run again", act.again, "Fill the form with this run's settings")
        buttons = self.open, self.compare, self.labels, self.export, self.resume, self.again
        return boxed(row(self.search, self.count, *buttons, grow=self.search))

    def _wire(self) -> None:
        self.list.selection_changed.connect(self._selecting.start)
        self.list.selection_changed.connect(self._enable)
        self.list.changed.connect(self._listed)
        self._station.folder_changed.connect(self.open_folder)
        self.act.imported.connect(self.search.clear)
        self.act.relabelled.connect(self._selecting.start)
        self.act.again_asked.connect(self.again_asked)
        self.act.run_asked.connect(self.run_asked)
        for source in (self.list, self.view, self.act):
            source.problem.connect(self.problem)
        for teller in (self.view, self.act):
            teller.told.connect(self.told)

    @cached_property
    def comparison(self) -> ComparisonView:
        view = ComparisonView(self._station.computing)
        view.told.connect(self.told)
        view.problem.connect(self.problem)
        self._pages.addWidget(view)
        return view

    def showEvent(self, event: object) -> None:  # noqa: N802
        self.list.browse(self.list.folder)

    def open_folder(self, folder: Path) -> None:
        """It is read only while the tab is on show."""
        if self.isVisible():
            self.list.browse(folder)
        else:
            self.list.query = self.list.query._replace(folder=folder.resolve())

    def reveal(self, *paths: Path) -> None:
        """Choose these runs, which lie in one folder."""
        self.search.clear()
        if not paths[0].resolve().is_relative_to(self.list.folder):
            self.list.browse(paths[0].parent)
        self.list.note(*paths, select=True)

    def _choose_folder(self, then: Callable[[Path], None]) -> None:
        mode = QFileDialog.FileMode.Directory
        choose_files(self, "Open a folder", lambda paths: then(paths[0]), mode=mode)

    def _store_in(self, folder: Path) -> None:
        self._station.store_in(folder)
        self.open_folder(folder)  # also if it is read-only

    def _listed(self) -> None:
        self.count.setText(self.list.count_text())
        self.count.setToolTip(tip(str(self.list.folder)))
        self.mistake.setText(mistake := self.list.listing.mistake)
        self.mistake.setVisible(bool(mistake))
        restyle(self.search, "wrong", bool(mistake))
        self._enable()

    def _show_selected(self) -> None:
        paths = list(map(Path, self.list.selected()))
        if len(paths) > 1 or (paths and self.compare.isChecked()):
            self.view.clear("")
            self._pages.setCurrentWidget(self.comparison)
            self.comparison.open(paths, self.list.folder)
            return
        if self._pages.currentWidget() is not self.view:
            self.comparison.request.withdraw()
        self._pages.setCurrentWidget(self.view)
        self.view.open(paths[0]) if paths else self.view.clear(_HINT)

    def _enable(self) -> None:
        files = self.list.selected()
        self.resume.setEnabled(len(files) == 1 and files[0] in self.list.listing.unfinished)
        for each in (self.again, self.compare):
            each.setEnabled(len(files) == 1)
        for each in (self.export, self.labels):
            each.setEnabled(bool(files))
