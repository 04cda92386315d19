"""The readings of a run as rows and columns."""

import math
from functools import partial
from pathlib import Path
from typing import Any

from PyQt6.QtCore import QAbstractTableModel, QModelIndex, Qt
from PyQt6.QtGui import QColor, QKeyEvent, QKeySequence
from PyQt6.QtWidgets import QSpinBox, QWidget

from instruments.core.roles import Status
from labctl.gui import theme
from labctl.gui.plots.choice_box import ChoiceBox
from labctl.gui.plots.requests import LatestRequest
from labctl.gui.plots.saving import Saver
from labctl.gui.plots.tables import LongTable
from labctl.gui.widgets import button, column, label, row
from labctl.gui.worker import Worker
from labctl.plotting.axes import spoken
from labctl.plotting.figures import simulated_suffix
from labctl.services.viewing.copying import columns_text
from labctl.services.viewing.readings import ROWS_IN_A_SHEET, ShownReadings, sheet_of

Role = Qt.ItemDataRole
_ROOT = QModelIndex()
_NOTHING = ShownReadings([], "", 0, 0, {}, False)


class _Cells(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        self.sheet, self.headings, self._rows = _NOTHING, list[str](), 0

    def fill(self, sheet: ShownReadings) -> None:
        """More rows of the same sheet keep the selection."""
        rows = min(map(len, sheet.columns.values()), default=0)
        grows = list(sheet.columns) == self.headings and rows > self._rows
        self.beginInsertRows(_ROOT, self._rows, rows - 1) if grows else self.beginResetModel()
        self.sheet, self.headings, self._rows = sheet, list(sheet.columns), rows
        self.endInsertRows() if grows else self.endResetModel()

    def rowCount(self, parent: QModelIndex = _ROOT) -> int:  # noqa: N802
        return self._rows

    def columnCount(self, parent: QModelIndex = _ROOT) -> int:  # noqa: N802
        return len(self.headings)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:  # noqa: N802
        if role != Role.DisplayRole:
            return None
        is_top = orientation == Qt.Orientation.Horizontal
        return self.headings[section] if is_top else f"{self.sheet.first + section + 1:,}"

    def data(self, index: QModelIndex, role: int = 0) -> Any:
        if role == Role.DisplayRole:
            return self.text(index.row(), index.column())
        if role == Role.TextAlignmentRole:
            return Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
        if role == Role.ForegroundRole and (flags := self.sheet.columns.get("status")) is not None:
            return QColor(theme.current().error) if flags[index.row()] else None
        return None

    def text(self, row: int, place: int) -> str:
        values = self.sheet.columns[self.headings[place]]
        (value,) = values[row : row + 1].tolist()
        if self.headings[place] == "status" and isinstance(value, int):
            return ", ".join(spoken(str(each.name).lower()) for each in Status if value & each)
        if isinstance(value, float):
            return f"{value:.6g}" if math.isfinite(value) else ""
        return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


class _Grid(LongTable):
    def keyPressEvent(self, event: QKeyEvent | None) -> None:  # noqa: N802
        if event and event.matches(QKeySequence.StandardKey.Copy):
            event.ignore()  # the sheet copies every chosen cell, where Qt would copy one
        else:
            super().keyPressEvent(event)


class DataSheet(QWidget):
    def __init__(self, computing: Worker, saver: Saver) -> None:
        super().__init__()
        self.request = LatestRequest(computing, "readings", self._refused)
        self._saver = saver
        self._path: Path | None = None
        self.cells = _Cells()
        self.view, self.count = _Grid(self.cells), label("", "faint")
        self.table, self.first = ChoiceBox("Table", self._read, 16), QSpinBox()
        self.first.setPrefix("From row ")
        self.first.setSingleStep(ROWS_IN_A_SHEET)
        self.first.setRange(1, 1)
        self.first.setKeyboardTracking(False)
        self.first.valueChanged.connect(lambda: self._read())
        self.copy = button("Copy", self._copy, "The chosen cells, or else all, with every digit")
        tools = row(self.count, None, self.first, self.table, self.copy)
        self.setLayout(column(tools, self.view, grow=self.view))

    def follow(self, path: Path | None) -> None:
        if path != self._path:
            self._path = path
            self._refused("Reading…" if path else "Choose a run.")
            self.first.setValue(1)
        self._read()

    def keyPressEvent(self, event: QKeyEvent | None) -> None:  # noqa: N802
        if event and event.matches(QKeySequence.StandardKey.Copy):
            self._copy()
        else:
            super().keyPressEvent(event)

    def _read(self) -> None:
        self.request.withdraw()
        if self._path:
            task = partial(sheet_of, self._path, self.table.value, self.first.value() - 1)
            self.request.compute(task, self._present)

    def _present(self, sheet: ShownReadings) -> None:
        is_new = list(sheet.columns) != self.cells.headings
        self.cells.fill(sheet)
        self.table.offer({name: spoken(name) for name in sheet.tables}, sheet.table)
        self.table.setVisible(len(sheet.tables) > 1)
        self.first.setMaximum(max(sheet.rows, 1))
        self.first.setVisible(sheet.rows > ROWS_IN_A_SHEET)
        part = f"{self.cells.rowCount():,} of " * (self.cells.rowCount() < sheet.rows)
        self.count.setText(f"{part}{sheet.rows:,} rows{simulated_suffix(sheet.simulated)}")
        self.copy.setEnabled(bool(sheet.columns))
        for place, heading in enumerate(self.cells.headings if is_new else ()):
            is_whole = sheet.columns[heading].dtype.kind in "iu" and heading != "status"
            self.view.fit_column(place, [heading, "000" if is_whole else "-0.00000e-00"])

    def _refused(self, reason: str) -> None:
        self.cells.fill(_NOTHING)
        self.count.setText(reason)
        self.copy.setEnabled(False)

    def _copy(self) -> None:
        sheet, headings = self.cells.sheet, self.cells.headings
        rows = self.view.chosen_rows() or slice(None)
        chosen = [headings[place] for place in self.view.chosen_columns()] or headings
        if columns := [(heading, sheet.columns[heading][rows]) for heading in chosen]:
            told = f"Copied {len(columns[0][1]):,} rows."
            self._saver.copy(partial(columns_text, columns, "simulated" * sheet.simulated), told)
