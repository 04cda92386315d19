"""The array: a map of each layer, actions on chosen cells, and one cell's history."""

from collections.abc import Callable
from functools import partial

import numpy as np
from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtWidgets import (
    QLineEdit,
    QSpinBox,
    QStackedLayout,
    QTreeWidget,
    QTreeWidgetItem,
    QWidget,
)

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from instruments.core.units import format_quantity
from labctl.gui.array.array_map import ArrayPicture
from labctl.gui.array.cell_actions import CellActions, cells_text
from labctl.gui.bench.station import Station
from labctl.gui.plots.curve_plot import CurvePlot
from labctl.gui.plots.requests import LatestRequest
from labctl.gui.plots.saving import Saver
from labctl.gui.widgets import as_table, boxed, button, column, label, restyle, row, split
from labctl.plotting import Axis, Heatmap
from labctl.plotting.grouping import STORED, Curves
from labctl.services.jobs import QueuedRun
from labctl.services.measuring import Connection
from labctl.services.viewing import cell_log
from labctl.services.viewing.cell_log import Event, LabelledArray
from labctl.services.viewing.titled_panels import Titled
from procedures.arrays.job import ArrayJob, Ranges, among
from procedures.framework.streams import Plot

_HISTORY = Plot("History", "", "reading", ("conductance",))
_LANE = "cells"
_LISTED = 200  # of a cell's latest readings
_HOW = "Click or drag to choose cells, and hold Ctrl to add more."


class ArrayView(QWidget):
    run_asked = pyqtSignal(list)
    told = pyqtSignal(str)
    problem = pyqtSignal(str)

    def __init__(self, station: Station, make_actions: Callable[[], CellActions]) -> None:
        super().__init__()
        self._make_actions = make_actions
        self.history: list[Event] = []  # of the first chosen cell
        self._array: LabelledArray | None = None  # that was measured last
        self._contents: dict[object, Titled] = {}
        self._station = station
        self._connection: Connection | None = None
        self._chosen = np.zeros((1, 1, 1), bool)
        self._reads, self._events = (
            LatestRequest(station.computing, _LANE, self.problem.emit) for _ in range(2)
        )
        self._pages = QStackedLayout(self)
        self._pages.addWidget(self._empty_page())
        self._is_built = False
        station.changed.connect(self._bench_changed)
        station.ended.connect(self._ended)

    def _empty_page(self) -> QWidget:
        bench = ArrayJob.default_bench
        offer = button(f"Use {bench}", partial(self._station.connect_to, bench))
        self._offer, text = offer, label("The connected bench has no array.", "faint")
        text.setAlignment(Qt.AlignmentFlag.AlignCenter)
        return boxed(column(None, text, row(None, offer, None), None))

    def _build(self) -> None:
        """Left until the tab is first seen, so that the window opens sooner."""
        self._is_built = True
        self.map, self.trend, self.events = ArrayPicture(), CurvePlot(), QTreeWidget()
        self.map.picked.connect(self._picked)
        saver = Saver(self._station.computing, self)
        saver.told.connect(self.told)
        saver.problem.connect(self.problem)
        for canvas in (self.map, self.trend):
            saver.serve(canvas, partial(self._contents.__getitem__, canvas))
        self.layer, self.cells, self.mistake = (
            QSpinBox(),
            QLineEdit(),
            label("", "problem", wrap=True),
        )
        self.layer.setPrefix("Layer ")
        self.layer.valueChanged.connect(self._draw)
        self.map.tools.insertWidget(1, self.layer)
        self.cells.setMaxLength(2**31 - 1)
        self.cells.setPlaceholderText("such as 0-15, 40")
        self.cells.textChanged.connect(self._cells_typed)
        self.cell_actions = self._make_actions()
        self.cell_actions.run_asked.connect(self.run_asked)
        self.cell_actions.problem.connect(self.problem)
        as_table(self.events)
        self.events.setHeaderLabels(("Time", "Run", "Conductance"))
        side = column(
            row(label("Cells"), self.cells, button("All", self._choose_all), grow=self.cells),
            self.mistake,
            self.cell_actions,
            self.trend,
            self.events,
        )
        for place, share in ((2, 7), (3, 7), (4, 3)):
            side.setStretch(place, share)
        self.events.setMinimumHeight(60)
        page = split("array", (self.map, 900), (boxed(side), 400))
        self._pages.addWidget(boxed(row(page, margin=6)))

    def showEvent(self, event: object) -> None:  # noqa: N802
        self._present()

    def _bench_changed(self) -> None:
        connection = self._station.connection
        if connection is not self._connection:
            self._connection, self._array = connection, None
            self._reads.withdraw()
            self._events.withdraw()
            shape = (connection and connection.array_shape) or (1, 1, 1)
            if self._is_built:
                self.layer.setValue(0)
                self.cells.clear()
            self._chosen = np.zeros(shape, bool)
            if connection and connection.array_shape:
                self._array = LabelledArray(connection.identity, shape, "", "")
            self._present()

    def _present(self) -> None:
        connection = self._connection
        if not self.isVisible():
            return
        if not (connection and connection.array_shape):
            self._offer.setVisible(connection is None or connection.simulated)
            self._pages.setCurrentIndex(0)
            return
        if not self._is_built:
            self._build()
        self._pages.setCurrentIndex(1)
        self.layer.setMaximum(len(self._chosen) - 1)
        self.layer.setVisible(len(self._chosen) > 1)
        self.cell_actions.show_defaults()
        self._draw()
        self._cells_typed()

    def _name(self, canvas: ArrayPicture | CurvePlot, title: str) -> None:
        assert self._array and self._connection and canvas.panel
        place = f"{self._array.sample} {self._array.device}".strip()
        origin = "simulated" * self._connection.simulated
        self._contents[canvas] = Titled(title + f", {place}" * bool(place), canvas.panel, origin)
        canvas.name(self._contents[canvas].title)

    def _draw(self) -> None:
        if self._array:
            task = partial(cell_log.latest_reads, self._array, self.layer.value())
            self._reads.submit(task, self._draw_map)

    def _draw_map(self, values: Floats) -> None:
        places = Axis("column", whole=True), Axis("row", whole=True)
        self.map.present(Heatmap(*places, Axis("conductance", "S"), values), fresh=False)
        self.map.mark(self._chosen[self.layer.value()])
        self._name(self.map, "Nothing read yet" if np.isnan(values).all() else "Latest conductance")
        self.map.readout.say(_HOW)

    def _picked(self, rows: slice, columns: slice, adding: bool) -> None:
        chosen = self._chosen & adding
        chosen[self.layer.value(), rows, columns] = True
        self.cells.setText(cells_text(chosen))
        self.cells.setCursorPosition(0)

    def _choose_all(self) -> None:
        self.cells.setText(cells_text(np.ones_like(self._chosen)))

    def _cells_typed(self) -> None:
        chosen, mistake = np.zeros(self._chosen.size, bool), ""
        try:
            if text := self.cells.text().strip():
                chosen = among("Cells", Ranges("").parse(text), chosen.size)
        except Refused as error:
            mistake = str(error)
        self._chosen = chosen.reshape(self._chosen.shape)
        restyle(self.cells, "wrong", bool(mistake))
        self.mistake.setText(mistake)
        self.mistake.setVisible(bool(mistake))
        self.cell_actions.offer(chosen)
        self.map.mark(self._chosen[self.layer.value()])
        if self._array:
            cell = int(chosen.argmax())
            task = partial(cell_log.history_of, self._array, cell)
            self._events.submit(task, partial(self._show_history, cell))

    def _show_history(self, cell: int, events: list[Event]) -> None:
        self.history = events
        curve = Curves(_HISTORY, {"reading": "", "conductance": "S"}, STORED)
        curve.add(
            {
                "reading": np.arange(1, len(events) + 1),
                "conductance": np.array([event.conductance for event in events]),
                "status": np.array([event.status for event in events], np.uint8),
            }
        )
        self.trend.present(curve.panel(), curve.rows)
        self._name(self.trend, f"Cell {cell}")
        self.events.clear()
        for started, procedure, conductance, status in events[::-1][:_LISTED]:
            value = format_quantity(conductance, "S") if np.isfinite(conductance) else "not read"
            value += " (flagged)" if status else ""
            self.events.addTopLevelItem(QTreeWidgetItem((started, procedure, value)))

    def _ended(self, job: QueuedRun) -> None:
        def done(_: None) -> None:
            if self.isVisible() and self._is_built:
                self._draw()
                self._cells_typed()

        is_on_cells = "array" in job.kind.roles or "cell" in job.values
        if job.path and is_on_cells and self._array:
            self._array = self._array._replace(sample=job.labels.sample, device=job.labels.device)
            task = partial(cell_log.note_run, self._array, job.path)
            self._station.computing.submit(task, done, lambda e: self.problem.emit(str(e)), _LANE)
