"""The runs of a folder as a table that fills while it is read, and can be searched."""

import time
from functools import partial
from pathlib import Path

from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtWidgets import QTreeWidget, QTreeWidgetItem

from labctl.gui.background import Background, explain
from labctl.gui.browser.run_index import RunEntry, entries_of, entries_under, matches
from labctl.gui.widgets import as_table, tip
from labctl.storage import file_names

_WIDTHS = (20, 15, 15, 11, 12, 13, 12, 45)  # characters
_BATCH_TIME = 0.2  # seconds of reading between two additions to the table
_LARGEST_BATCH = 500


class _Row(QTreeWidgetItem):
    entry: RunEntry

    def fill(self, entry: RunEntry) -> None:
        self.entry = entry
        for place, text in enumerate(entry[:-1]):
            self.setText(place, text)
        self.setToolTip(0, tip(str(entry.path)))


class RunList(QTreeWidget):
    changed = pyqtSignal()  # which runs are listed or shown
    problem = pyqtSignal(str)

    def __init__(self) -> None:
        super().__init__()
        self.folder = file_names.RUNS_FOLDER.resolve()
        self.rows: dict[Path, _Row] = {}
        self.is_reading = False
        self._search = ""
        self._hidden: set[Path] = set()
        self._readings = 0  # counts up, so that a late batch is known for one
        self._index = Background("index", self)
        as_table(self)
        self.setHeaderLabels(name.capitalize() for name in RunEntry._fields[:-1])
        self.setSortingEnabled(True)
        self.sortByColumn(0, Qt.SortOrder.DescendingOrder)
        for place, width in enumerate(_WIDTHS):
            self.setColumnWidth(place, width * self.fontMetrics().horizontalAdvance("0"))

    def selected(self) -> list[Path]:
        """The newest first."""
        chosen = (row.entry for row in self.selectedItems() if isinstance(row, _Row))
        return [entry.path for entry in sorted(chosen, reverse=True)]

    def count_text(self) -> str:
        shown, so_far = len(self.rows) - len(self._hidden), " so far" * self.is_reading
        return f"{shown:,} of {len(self.rows):,}{so_far} in {self.folder.name}"

    def search(self, text: str) -> None:
        self._search = text
        for row in self.rows.values():
            self._filter(row)
        self.changed.emit()

    def browse(self, folder: Path, select: Path | None = None) -> None:
        """Reads the folder again, the run to select first."""
        if (folder := folder.resolve()) != self.folder:
            self.folder, self.rows, self._hidden = folder, {}, set()
            self.clear()
        self._readings += 1
        self.is_reading = True
        self.changed.emit()
        if select:
            self.note(select, select=True)
        reading, before = self._readings, set(self.rows)

        def done(found: set[Path]) -> None:
            if reading == self._readings:
                self.is_reading = False
                self._remove(before - found)

        self._index.submit(partial(self._read, folder, reading), done, self._failed)

    def note(self, path: Path, select: bool = False) -> None:
        """Lists a new or changed run, without reading the whole folder."""

        def done(found: list[RunEntry]) -> None:
            if (resolved := path.resolve()).is_relative_to(self.folder):
                self._add(found)
            if select and (row := self.rows.get(resolved)):
                self.setCurrentItem(row)

        self._index.submit(partial(entries_of, path), done, self._failed)

    def _read(self, folder: Path, reading: int) -> set[Path]:
        """On the index's thread."""

        def add(batch: list[RunEntry]) -> None:
            if reading == self._readings:
                self._add(batch)

        found, batch, due = set(), [], time.monotonic() + _BATCH_TIME
        for entry in entries_under(folder):
            if reading != self._readings or self._index.ended:
                break
            found.add(entry.path)
            batch.append(entry)
            if len(batch) == _LARGEST_BATCH or time.monotonic() > due:
                self._index.post(partial(add, batch))
                batch, due = [], time.monotonic() + _BATCH_TIME
        self._index.post(partial(add, batch))
        return found

    def _add(self, found: list[RunEntry]) -> None:
        new, changed = [], []
        for entry in found:
            if (row := self.rows.get(entry.path)) is None:
                new.append(row := self.rows.setdefault(entry.path, _Row()))
            elif row.entry == entry:
                continue
            row.fill(entry)
            changed.append(row)
        self.addTopLevelItems(new)
        for row in changed:
            self._filter(row)
        self.changed.emit()

    def _remove(self, paths: set[Path]) -> None:
        for path in paths:
            self.takeTopLevelItem(self.indexOfTopLevelItem(self.rows.pop(path)))
        self._hidden -= paths
        self.changed.emit()

    def _filter(self, row: _Row) -> None:
        hidden = not matches(row.entry, self._search)
        if hidden != (row.entry.path in self._hidden):
            self._hidden ^= {row.entry.path}
            row.setHidden(hidden)

    def _failed(self, error: BaseException) -> None:
        self.problem.emit(explain(error))
