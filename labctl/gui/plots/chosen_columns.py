"""A plot of the two columns that the user chooses."""

from functools import partial
from pathlib import Path

from PyQt6.QtWidgets import QWidget

from labctl.gui.plots.choice_box import ChoiceBox
from labctl.gui.plots.plot_grid import PlotGrid
from labctl.gui.plots.requests import LatestRequest
from labctl.gui.plots.saving import Saver
from labctl.gui.widgets import column, label, row
from labctl.gui.worker import Worker
from labctl.plotting.axes import spoken
from labctl.services.viewing.readings import ChosenPlot, chosen_plot


class ChosenColumns(QWidget):
    def __init__(self, computing: Worker, saver: Saver) -> None:
        super().__init__()
        self.request = LatestRequest(computing, "readings", self._refused)
        self._path: Path | None = None
        self.table, self.across, self.up = (
            ChoiceBox(name, self._read, 16) for name in ("Table", "X", "Y")
        )
        self.grid = PlotGrid("", saver)
        tools = row(label("Y"), self.up, label("against X"), self.across, None, self.table)
        self.setLayout(column(tools, self.grid, grow=self.grid))

    def follow(self, path: Path | None) -> None:
        """Again for the same run, it adds the new rows and keeps the zoom."""
        fresh, self._path = path != self._path, path
        self._read(fresh)

    def _read(self, fresh: bool = True) -> None:
        if self._path:
            choice = self.table.value, self.across.value, self.up.value
            task = partial(chosen_plot, self._path, *choice)
            self.request.compute(task, partial(self._present, fresh))
        else:
            self.request.withdraw()
            self._refused("Choose a run.")

    def _present(self, fresh: bool, found: ChosenPlot) -> None:
        self.table.offer({name: spoken(name) for name in found.tables}, found.plot.stream)
        self.table.setVisible(len(found.tables) > 1)
        self.across.offer(found.headings, found.plot.x)
        self.up.offer(found.headings, found.plot.y[0])
        self.grid.present([found.content], fresh)

    def _refused(self, reason: str) -> None:
        self.grid.hint.setText(reason)
        self.grid.present([])
