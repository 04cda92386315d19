"""The runs of a folder as a table that fills while it is read, and can be searched."""

from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from PyQt6.QtCore import (
    QAbstractTableModel,
    QItemSelection,
    QItemSelectionModel,
    QModelIndex,
    Qt,
    pyqtSignal,
)
from PyQt6.QtGui import QFont
from PyQt6.QtWidgets import QAbstractItemView

from instruments.core.units import value_text
from labctl.gui.plots.tables import LongTable
from labctl.gui.widgets import tip
from labctl.gui.worker import Worker
from labctl.services.viewing.listing import Listing, Query, listing_of

Role = Qt.ItemDataRole
_ROOT = QModelIndex()
_MEASURED_ROWS = 30  # for the width of a column
_MEANINGS = {"setting": "A setting or label that differs between these runs", "result": "A result"}


class _Runs(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        self.listing = Listing([], [], set())

    def fill(self, listing: Listing) -> None:
        self.beginResetModel()
        self.listing = listing
        self.endResetModel()

    def rowCount(self, parent: QModelIndex = _ROOT) -> int:  # noqa: N802
        return len(self.listing.files)

    def columnCount(self, parent: QModelIndex = _ROOT) -> int:  # noqa: N802
        return len(self.listing.columns)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:  # noqa: N802
        if orientation != Qt.Orientation.Horizontal or section >= self.columnCount():
            return None
        heading, _, _, group = self.listing.columns[section]
        if role == Role.FontRole and group == "result":
            font = QFont()
            font.setBold(True)
            return font
        if role == Role.ToolTipRole:
            return tip(_MEANINGS.get(group, ""))
        return heading if role == Role.DisplayRole else None

    def data(self, index: QModelIndex, role: int = 0) -> Any:
        if role == Role.DisplayRole:
            return self.text(index.row(), index.column())
        if role == Role.ToolTipRole:
            return tip(
                f"{self.text(index.row(), index.column())}\n{self.listing.files[index.row()]}"
            )
        return None

    def text(self, row: int, place: int) -> str:
        column = self.listing.columns[place]
        value = column.values[row]
        return ", ".join(
            value_text(each, column.unit, 3 if column.group == "result" else 4)
            if type(each) in (int, float)
            else " ".join(str(each).split())
            for each in (value if isinstance(value, list) else [value])
            if each is not None
        )


class RunList(LongTable):
    """The computing process keeps the runs, and searches and sorts them."""

    changed = pyqtSignal()  # which runs are listed
    selection_changed = pyqtSignal()
    problem = pyqtSignal(str)

    def __init__(self, computing: Worker, folder: Path) -> None:
        runs = _Runs()
        super().__init__(runs)
        self.runs, self.query = runs, Query(folder.resolve())
        self.is_reading = False
        self._computing = computing
        self._is_asking = self._is_stale = self._afresh = self._is_filling = False
        self._changed: list[Path] = []
        self._to_select: list[str] = []
        self.side.hide()
        self.setShowGrid(False)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.top.setStretchLastSection(True)
        self.top.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)
        self.top.setSortIndicatorShown(True)
        self.top.sectionClicked.connect(self._sort)
        self.chosen.selectionChanged.connect(self._announce_selection)

    @property
    def folder(self) -> Path:
        return self.query.folder

    @property
    def listing(self) -> Listing:
        return self.runs.listing

    def selected(self) -> list[str]:
        return [self.listing.files[row] for row in self.chosen_rows()]

    def count_text(self) -> str:
        shown, total, so_far = len(self.listing.files), self.listing.total, " so far"
        return f"{shown:,} of {total:,}{so_far * self.is_reading} in {self.folder.name}"

    def search(self, text: str) -> None:
        self._ask(self.query._replace(search=text))

    def browse(self, folder: Path) -> None:
        """Reads the folder again."""
        self._afresh = self.is_reading = True
        self._ask(self.query._replace(folder=folder.resolve()))

    def note(self, *paths: Path, select: bool = False) -> None:
        """Lists new or changed runs, without reading the whole folder."""
        self._changed += paths
        if select:
            self._to_select = [str(path.resolve()) for path in paths]
        self._ask(self.query)

    def _announce_selection(self) -> None:
        if not self._is_filling:
            self.selection_changed.emit()

    def _sort(self, place: int) -> None:
        heading = self.listing.columns[place].heading
        descending = heading == self.query.order and not self.query.descending
        self._ask(self.query._replace(order=heading, descending=descending))

    def _ask(self, query: Query) -> None:
        """One question at a time, so that fast typing does not queue up searches."""
        self.query, self._is_stale = query, self._is_asking
        if not self._is_asking:
            task = partial(listing_of, query, self._afresh, self._changed)
            self._is_asking, self._afresh, self._changed = True, False, []
            self._computing.submit(task, self._present, self._failed, "listing")

    def _present(self, listing: Listing) -> None:
        self._is_asking = False
        if not self._is_stale:
            self.is_reading = listing.is_reading
            self._fill(listing)
        if self._is_stale or listing.is_reading:
            self._ask(self.query)
        self.changed.emit()

    def _fill(self, listing: Listing) -> None:
        before, current = self.selected(), self.currentIndex().row()
        wanted, is_revealed = set(self._to_select or before), bool(self._to_select)
        first = self._to_select or self.listing.files[current : current + 1]
        headings = [each.heading for each in self.listing.columns] * bool(self.listing.files)
        self._is_filling, self._to_select = True, []
        self.runs.fill(listing)
        self._select([row for row, file in enumerate(listing.files) if file in wanted])
        if first and first[0] in listing.files:
            index = self.runs.index(listing.files.index(first[0]), 0)
            self.setAutoScroll(is_revealed)
            self.chosen.setCurrentIndex(index, QItemSelectionModel.SelectionFlag.NoUpdate)
            self.setAutoScroll(True)
        self._is_filling = False
        self._lay_out(resize=headings != [each.heading for each in listing.columns])
        if is_revealed or set(before) != set(self.selected()):
            self.selection_changed.emit()

    def _select(self, rows: list[int]) -> None:
        selection, last = QItemSelection(), self.runs.columnCount() - 1
        for _, pairs in groupby(enumerate(rows), lambda pair: pair[1] - pair[0]):
            block = [row for _, row in pairs]
            selection.select(self.runs.index(block[0], 0), self.runs.index(block[-1], last))
        self.chosen.select(selection, QItemSelectionModel.SelectionFlag.ClearAndSelect)

    def _lay_out(self, resize: bool) -> None:
        order = (
            Qt.SortOrder.DescendingOrder if self.query.descending else Qt.SortOrder.AscendingOrder
        )
        for place, column in enumerate(self.listing.columns):
            is_sorted = column.heading == self.query.order
            if is_sorted:
                self.top.setSortIndicator(place, order)
            if resize or place < 4:
                filled = (row for row, value in enumerate(column.values) if value not in (None, ""))
                rows = zip(filled, range(_MEASURED_ROWS), strict=False)
                texts = [self.runs.text(row, place) for row, _ in rows]
                self.fit_column(place, [f"{column.heading}  ", *texts])

    def _failed(self, error: BaseException) -> None:
        self._is_asking = self.is_reading = False
        self.problem.emit(str(error))
