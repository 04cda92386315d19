"""Stored runs: overlay, import, export, report and repeat them."""

from collections.abc import Callable
from functools import partial
from itertools import takewhile
from pathlib import Path

from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QFileDialog, QLineEdit, QWidget

import labctl
from instruments.core.errors import LabctlError, Refused
from labctl.gui.background import Background, explain
from labctl.gui.browser.run_list import RunList
from labctl.gui.plots.run_view import RunView
from labctl.gui.widgets import boxed, button, choose_files, column, label, row, split, timer, tip
from labctl.services.jobs import read_assignments
from labctl.storage.file_names import unused
from labctl.storage.reader import Run, load

_MOST_OVERLAID = 16
_MOST_EXPLAINED = 3  # of the files that could not be imported


class Browser(QWidget):
    again_asked = pyqtSignal(Run)
    problem = pyqtSignal(str)
    told = pyqtSignal(str)

    def __init__(self) -> None:
        super().__init__()
        self._files = Background("files", self, must_finish=True)
        self._settings = Background("settings", self)
        self._import_options = ""
        self.search, self.list, self.count = QLineEdit(), RunList(), label("", "faint")
        self.search.setPlaceholderText("Search sample, device, procedure, date, operator, notes")
        self.search.setClearButtonEnabled(True)
        self.search.textChanged.connect(self.list.search)
        self.search.textChanged.connect(self._enable)
        self._selecting = timer(self, 60, self._show_selected, once=True)
        self.list.itemSelectionChanged.connect(self._selecting.start)
        self.list.changed.connect(self._count)
        self.list.problem.connect(self.problem)
        self.view = RunView("stored", "Choose a run, or several to overlay them.")
        self.view.problem.connect(self.problem)
        self.again = button("Run again", self._again, "Fill the form with this run's settings")
        self.export = button("Export CSV", self._export, "Into a new folder beside each run")
        self.report = button("Report", self._report, "One HTML page, beside the newest run")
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

    def showEvent(self, event: object) -> None:  # noqa: N802
        self.list.browse(self.list.folder)

    def reveal(self, path: Path) -> None:
        self.search.clear()
        self.list.browse(path.parent, select=path)

    def choose_folder(self) -> None:
        mode = QFileDialog.FileMode.Directory
        choose_files(self, "Browse a folder", lambda paths: self.list.browse(paths[0]), mode=mode)

    def choose_imports(self) -> None:
        def chosen(paths: list[Path]) -> None:
            self._import_options = options.text()
            self.import_files(paths, self._import_options)

        options = QLineEdit(self._import_options)
        options.setPlaceholderText("Optional, such as sample=W3 current=I2 compliance=1mA")
        mode = QFileDialog.FileMode.ExistingFiles
        choose_files(self, "Import", chosen, mode=mode, extra=("Options:", options))

    def import_files(self, paths: list[Path], options: str = "") -> None:
        """A file that is refused does not keep the others out."""
        folder = self.list.folder

        def write() -> str:
            values, made, refusals = read_assignments(options), [], []
            for path in takewhile(lambda _: not self._files.ended, paths):
                try:
                    made.append(labctl.import_file(path, folder, **values).path)
                    self._files.post(partial(self.list.note, made[-1]))
                except LabctlError as error:
                    refusals.append(str(error))
            if made:
                self._files.post(self.search.clear)
                self._files.post(partial(self.list.note, made[-1], select=True))
            count = f"Imported {len(made):,} of {len(paths):,} files."
            if refusals:
                raise Refused(" ".join([count, *dict.fromkeys(refusals[:_MOST_EXPLAINED])]))
            return count

        self._write("Importing…", write)

    def _export(self) -> None:
        paths = self.list.selected()

        def write() -> str:
            for path in takewhile(lambda _: not self._files.ended, paths):
                folder = unused(path.with_name(f"{path.stem}_csv"))
                labctl.export_csv(load(path), folder)
            others = f", and {len(paths) - 1} more beside it" if len(paths) > 1 else ""
            return f"Wrote {folder}{others}"

        self._write("Exporting…", write)

    def _report(self) -> None:
        paths = self.list.selected()

        def write() -> str:
            runs = [load(path) for path in paths]
            return f"Wrote {labctl.write_report(runs, unused(paths[0].with_suffix('.html')))}"

        self._write("Writing the report…", write)

    def _write(self, activity: str, task: Callable[[], str]) -> None:
        def failed(error: BaseException) -> None:
            self.told.emit("")
            self.problem.emit(explain(error))

        self.told.emit(activity)
        self._files.submit(task, self.told.emit, failed)

    def _again(self) -> None:
        for path in self.list.selected():
            self._settings.submit(
                partial(load, path, streams=False),
                self.again_asked.emit,
                lambda error: self.problem.emit(explain(error)),
            )

    def _count(self) -> None:
        self.count.setText(self.list.count_text())
        self.count.setToolTip(tip(str(self.list.folder)))

    def _show_selected(self) -> None:
        self._enable()
        if len(paths := self.list.selected()) > _MOST_OVERLAID:
            self.told.emit(f"Only the newest {_MOST_OVERLAID} of {len(paths):,} runs are drawn.")
        self.view.open(paths[:_MOST_OVERLAID])

    def _enable(self) -> None:
        count = len(self.list.selectedItems())
        self.again.setEnabled(count == 1)
        self.export.setEnabled(count > 0)
        self.report.setEnabled(count > 0)
