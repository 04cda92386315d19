"""A tab for each plot of a run, and the other ways to look at its readings."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QStackedLayout, QTabBar, QToolButton, QWidget

from labctl.gui.plots.chosen_columns import ChosenColumns
from labctl.gui.plots.curve_plot import CurvePlot
from labctl.gui.plots.data_sheet import DataSheet
from labctl.gui.plots.plot_grid import PlotGrid
from labctl.gui.plots.saving import Saver
from labctl.gui.widgets import column, row, tip
from labctl.gui.worker import Worker
from labctl.services.viewing.titled_panels import Titled

_WAYS = {
    "All": "Every plot side by side",
    "X–Y": "Choose the columns to plot, also resistance, conductance and current density",
    "Data": "The readings as a table",
}


class PlotTabs(QWidget):
    """The tab that the user chose last comes up again for every run that has it."""

    zoomed = pyqtSignal(PlotGrid, CurvePlot, object)

    def __init__(self, hint: str, computing: Worker, saver: Saver) -> None:
        super().__init__()
        self.contents: Sequence[Titled] = ()
        self.readings: dict[str, ChosenColumns | DataSheet] = {}  # each made when first asked for
        self._computing, self._saver = computing, saver
        self._path: Path | None = None
        self._preferred = self._way = ""
        self._names: list[str] = []
        self._is_filling = False
        self.grid, self.tabs = self._watched(PlotGrid(hint, saver)), QTabBar()
        self.tabs.setExpanding(False)
        self.tabs.setDrawBase(False)
        self.tabs.currentChanged.connect(self._choose_tab)
        self.tabs.tabBarClicked.connect(self._choose_tab)
        self.ways = {name: QToolButton() for name in _WAYS}
        for name, each in self.ways.items():
            each.setText(name)
            each.setToolTip(tip(_WAYS[name]))
            each.setCheckable(True)
            each.clicked.connect(partial(self._choose_way, name))
        self._pages = QStackedLayout()
        self._pages.addWidget(self.grid)
        tools = row(self.tabs, *self.ways.values(), grow=self.tabs)
        tools.setSpacing(2)
        self.setLayout(column(tools, self._pages, grow=self._pages))

    def present(self, contents: Sequence[Titled], fresh: bool = True, first: bool = False) -> None:
        """With `first`, the first plot comes up whatever the user chose before."""
        self.contents, self._is_filling = contents, True
        names = self._names = _numbered([each.name for each in contents])
        if first and names:
            self._preferred, self._way = names[0], "All" * (self._way == "All")
        texts = [name.replace("&", "&&") for name in names]
        if texts != [self.tabs.tabText(place) for place in range(self.tabs.count())]:
            while self.tabs.count():
                self.tabs.removeTab(0)
            for text in texts:
                self.tabs.addTab(text)
        self.tabs.setCurrentIndex(names.index(self._preferred) if self._preferred in names else 0)
        self._is_filling = False
        self._show(fresh)

    def follow(self, path: Path | None) -> None:
        """The file that the data sheet and the chosen columns are read from."""
        self._path = path
        if page := self.readings.get(self._way):
            page.follow(path)

    @property
    def is_reading(self) -> bool:
        return self._way in self.readings and self.readings[self._way].request.busy

    def _choose_tab(self, place: int) -> None:
        if place >= 0 and not self._is_filling:
            self._preferred, self._way = self._names[place], ""
            self._show(True, place)

    def _choose_way(self, name: str, is_on: bool) -> None:
        self._way = name * is_on
        if name != "All" and name not in self.readings:
            kind = DataSheet if name == "Data" else ChosenColumns
            self.readings[name] = page = kind(self._computing, self._saver)
            self._pages.addWidget(page)
            if isinstance(page, ChosenColumns):
                self._watched(page.grid)
        self._show(True)
        self.follow(self._path)

    def _show(self, fresh: bool, place: int | None = None) -> None:
        for name, each in self.ways.items():
            each.setChecked(name == self._way)
        self._pages.setCurrentWidget(self.readings.get(self._way, self.grid))
        if self._way not in self.readings:
            place = self.tabs.currentIndex() if place is None else place
            chosen = self.contents if self._way == "All" else self.contents[place : place + 1]
            self.grid.present(chosen, fresh)

    def _watched(self, grid: PlotGrid) -> PlotGrid:
        grid.zoomed.connect(partial(self.zoomed.emit, grid))
        return grid


def _numbered(names: list[str]) -> list[str]:
    """The second of a name gets a 2."""
    earlier = [names[:place].count(name) for place, name in enumerate(names)]
    return [name + f" {n + 1}" * bool(n) for name, n in zip(names, earlier, strict=True)]
