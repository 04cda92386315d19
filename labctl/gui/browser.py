"""Stored runs: find, overlay, import, export, report and repeat them."""

from collections.abc import Callable
from pathlib import Path

from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtWidgets import QFileDialog, QLineEdit, QTreeWidget, QTreeWidgetItem, QWidget

import labctl
from labctl import sessions
from labctl.gui.background import Background, explain
from labctl.gui.run_index import Entry, entries, matches
from labctl.gui.run_view import RunView
from labctl.gui.widgets import (
    as_table,
    boxed,
    button,
    choose_files,
    column,
    label,
    row,
    split,
    timer,
    tip,
)
from labctl.paths import unused
from labctl.storage.reader import Run, load

_MOST_OVERLAID = 16
_WIDTHS = (20, 15, 15, 11, 12, 13, 12, 45)  # characters


class Browser(QWidget):
    again_asked = pyqtSignal(Run)
    problem = pyqtSignal(str)
    done = pyqtSignal(str)

    def __init__(self) -> None:
        super().__init__()
        self.folder = sessions.RUNS_FOLDER
        self.rows: dict[Path, tuple[Entry, QTreeWidgetItem]] = {}
        self._files = Background("files", self)
        self.search, self.list, self.count = QLineEdit(), QTreeWidget(), label("", "faint")
        self.search.setPlaceholderText("Search sample, device, procedure, date, operator, notes")
        self.search.setClearButtonEnabled(True)
        self.search.textChanged.connect(self._filter)
        as_table(self.list)
        self.list.setHeaderLabels(name.capitalize() for name in Entry._fields[:-1])
        self.list.setSortingEnabled(True)
        self.list.sortByColumn(0, Qt.SortOrder.DescendingOrder)
        for place, width in enumerate(_WIDTHS):
            self.list.setColumnWidth(place, width * self.fontMetrics().horizontalAdvance("0"))
        self._selecting = timer(self, 60, self._show_selected, once=True)
        self.list.itemSelectionChanged.connect(self._selecting.start)
        self.view = RunView("stored", "Choose a run, or several to overlay them.")
        self.view.problem.connect(self.problem)
        self.again = button("Run again", self._again, "Fill the form with this run's settings")
        self.export = button("Export CSV", self._export, "Into a new folder beside each run")
        self.report = button("Report", self._report, "One HTML page, beside the first run")
        tools = row(
            self.search,
            self.count,
            button("Folder…", self.choose_folder, "Browse the runs in another folder"),
            button("Import…", self.choose_imports, "Files from other programs"),
            *(self.export, self.report, self.again),
            grow=self.search,
        )
        self.finder = boxed(column(tools, self.list))
        parts = split("browser", (self.finder, 190), (self.view, 400), down=True, grow=1)
        self.setLayout(column(parts, margin=6))
        self._enable()

    def selected(self) -> list[Path]:
        return [
            path
            for path, (_, item) in self.rows.items()
            if item.isSelected() and not item.isHidden()
        ]

    def refresh(self, select: Path | None = None) -> None:
        folder = self.folder

        def done(found: list[Entry]) -> None:
            self._fill(found)
            if select and (shown := self.rows.get(select.resolve())):
                self.search.clear()
                self.list.setCurrentItem(shown[1])

        self._files.submit(lambda: list(entries(folder)), done, self._failed)

    def reveal(self, path: Path) -> None:
        self.folder = path.parent
        self.refresh(path)

    def choose_folder(self) -> None:
        def chosen(paths: list[Path]) -> None:
            self.folder = paths[0]
            self.refresh()

        choose_files(self, "Browse a folder", chosen, mode=QFileDialog.FileMode.Directory)

    def choose_imports(self) -> None:
        choose_files(self, "Import", self.import_files, mode=QFileDialog.FileMode.ExistingFiles)

    def import_files(self, paths: list[Path]) -> None:
        folder = self.folder

        def importing(path: Path) -> Callable[[], Run]:
            return lambda: labctl.import_file(path, out=folder)

        for path in paths:
            self._files.submit(importing(path), lambda run: self.refresh(run.path), self._failed)

    def _export(self) -> None:
        paths = self.selected()

        def write() -> str:
            for path in paths:
                folder = unused(path.with_name(f"{path.stem}_csv"))
                labctl.export_csv(load(path), folder)
            others = f", and {len(paths) - 1} more beside it" if len(paths) > 1 else ""
            return f"Wrote {folder}{others}"

        self._files.submit(write, self.done.emit, self._failed)

    def _report(self) -> None:
        paths = self.selected()

        def write() -> str:
            runs = [load(path) for path in paths]
            return f"Wrote {labctl.write_report(runs, unused(paths[0].with_suffix('.html')))}"

        self._files.submit(write, self.done.emit, self._failed)

    def _again(self) -> None:
        path = self.selected()[0]
        self._files.submit(lambda: load(path), self.again_asked.emit, self._failed)

    def _fill(self, found: list[Entry]) -> None:
        current = set(found)
        for path, (entry, item) in list(self.rows.items()):
            if entry not in current:
                self.list.takeTopLevelItem(self.list.indexOfTopLevelItem(item))
                del self.rows[path]
        new = {e.path: (e, QTreeWidgetItem(e[:-1])) for e in found if e.path not in self.rows}
        for path, (_, item) in new.items():
            item.setToolTip(0, tip(str(path)))
        self.list.addTopLevelItems(item for _, item in new.values())
        self.rows |= new
        self._filter()

    def _filter(self) -> None:
        for entry, item in self.rows.values():
            item.setHidden(not matches(entry, self.search.text()))
        shown = sum(not item.isHidden() for _, item in self.rows.values())
        self.count.setText(f"{shown:,} of {len(self.rows):,} in {self.folder.resolve().name}")
        self.count.setToolTip(tip(str(self.folder.resolve())))
        self._enable()

    def _show_selected(self) -> None:
        self._enable()
        if len(paths := self.selected()) > _MOST_OVERLAID:
            self.done.emit(f"Only the first {_MOST_OVERLAID} of {len(paths)} runs are drawn.")
        self.view.open(paths[:_MOST_OVERLAID])

    def _enable(self) -> None:
        count = len(self.selected())
        self.again.setEnabled(count == 1)
        self.export.setEnabled(count > 0)
        self.report.setEnabled(count > 0)

    def _failed(self, error: BaseException) -> None:
        self.problem.emit(explain(error))
