"""What can be done with the chosen runs: label, export, report, fit, resume and repeat."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from PyQt6.QtCore import QObject, pyqtSignal
from PyQt6.QtWidgets import QFileDialog, QWidget

from instruments.core.errors import LabctlError
from labctl.gui.bench.station import Station
from labctl.gui.browser.dialogs import LabelsDialog, show_picture
from labctl.gui.browser.run_list import RunList
from labctl.gui.fields import Fields
from labctl.gui.fields_dialog import FieldsDialog
from labctl.gui.widgets import choose_files
from labctl.services.measuring import NO_BENCH
from labctl.services.resuming import resuming_job
from labctl.services.viewing import file_tasks
from labctl.services.viewing.file_tasks import Written
from labctl.services.viewing.options import Parameters
from labctl.storage.file_names import unused
from labctl.storage.reader import Run, load
from procedures.framework.presentation import Presentation

EXPORTS: dict[str, tuple[str, dict[str, bool]]] = {
    "Workbook, for Excel and Origin…": ("xlsx", {}),
    "Workbook with current densities…": ("xlsx", {"density": True}),
    "Workbook of the results alone…": ("xlsx", {"readings": False}),
    "MAT file, for MATLAB…": ("mat", {}),
    "Plain CSV files…": ("csv", {"plain": True}),
    "CSV files with every setting…": ("csv", {}),
}


class RunActions(QObject):
    again_asked = pyqtSignal(Run)
    run_asked = pyqtSignal(list)
    imported = pyqtSignal()
    relabelled = pyqtSignal()
    told = pyqtSignal(str)
    problem = pyqtSignal(str)

    def __init__(self, station: Station, runs: RunList, parent: QWidget) -> None:
        super().__init__(parent)
        self.dialog: FieldsDialog | None = None
        self._station, self._runs, self._parent = station, runs, parent
        self._compute = partial(station.computing.compute, failed=self._failed)
        self._import_options: dict[str, str] = {}

    def label(self) -> None:
        paths = self._paths()

        def store(changes: dict[str, str], note: str, keep: bool) -> None:
            dialog = self.dialog
            assert dialog

            def done(written: Written) -> None:
                dialog.accept()
                self._written(written)
                self.relabelled.emit()

            def refused(error: LabctlError) -> None:
                dialog.go.setEnabled(True)
                dialog.mistake.setText(str(error))

            dialog.go.setEnabled(False)  # or a note might be added twice
            task = partial(file_tasks.correct_labels, paths, changes, note, keep)
            self._compute(task, done, failed=refused)

        def ask(shared: Mapping[str, str | None]) -> None:
            what = f"these {len(paths):,} runs" if len(paths) > 1 else paths[0].name
            self._open(LabelsDialog(self._parent, what, shared, store))

        self._compute(partial(file_tasks.shared_labels, paths), ask, lane="labels")

    def export(self, to: str, options: Mapping[str, bool]) -> None:
        def write(paths: list[Path], out: Path) -> None:
            self.told.emit("Exporting…")
            self._compute(partial(file_tasks.export_runs, paths, out, to, options), self._written)

        if to == "csv":
            self._choose_file("Export into a new folder", "export", "_csv", write)
        else:
            self._choose_file("Export", "export", f".{to}", write)

    def report(self) -> None:
        def write(paths: list[Path], out: Path) -> None:
            self.told.emit("Writing the report…")
            self._compute(partial(file_tasks.report_runs, paths, out), self._written)

        self._choose_file("Write a report", "report", ".html", write)

    def choose_imports(self) -> None:
        def ask(paths: list[Path], parameters: Parameters) -> None:
            def act() -> None:
                self._import_options = fields.values()
                dialog.accept()
                self.import_files(paths, self._import_options)

            fields = Fields(parameters, Presentation(common=("sample", "device", "area")))
            fields.fill(self._import_options)
            what = f"Each of the {len(paths):,} files" if len(paths) > 1 else paths[0].name
            text = f"{what} becomes a run in {self._runs.folder.name}. All fields are optional."
            self._open(
                dialog := FieldsDialog(self._parent, "Import", text, fields, ("Import", act))
            )

        def chosen(paths: list[Path]) -> None:
            self._compute(file_tasks.import_options, partial(ask, paths), lane="labels")

        choose_files(self._parent, "Import", chosen, mode=QFileDialog.FileMode.ExistingFiles)

    def import_files(self, paths: list[Path], options: Mapping[str, str]) -> None:
        def done(written: Written) -> None:
            self._written(written)
            if written.runs:
                self.imported.emit()
                self._runs.note(written.runs[-1], select=True)

        self.told.emit("Importing…")
        task = partial(file_tasks.import_files, paths, self._runs.folder, options)
        self._station.computing.submit(task, done, self._failed)

    def fit_twin(self) -> None:
        paths = self._paths()

        def ask(parameters: Parameters) -> None:
            def fit(_: list[Path], out: Path) -> None:
                dialog.go.setEnabled(False)
                dialog.mistake.setText("")
                self.told.emit("Fitting the twin…")
                task = partial(file_tasks.fit_twin, paths, out, fields.values())
                self._compute(task, done, failed=refused)

            def done(found: tuple[Written, Path]) -> None:
                dialog.accept()
                self._written(found[0])
                show_picture(self._parent, "The twin over the data", found[1])

            def refused(error: LabctlError) -> None:
                self.told.emit("")
                dialog.go.setEnabled(True)
                dialog.mistake.setText(str(error))

            fields = Fields(parameters, Presentation(common=("model", "data", "time_limit")))
            text = (
                "A twin is a simulated device that is fitted to these runs, for rehearsals. The "
                "further settings state conditions that a file does not record."
            )
            choose = partial(self._choose_file, "Save the twin", "twin", ".toml", fit, paths)
            self._open(
                dialog := FieldsDialog(self._parent, "Fit a twin", text, fields, ("Fit…", choose))
            )

        self._compute(file_tasks.twin_options, ask, lane="labels")

    def resume(self) -> None:
        if (connection := self._station.connection) is None:
            self.problem.emit(NO_BENCH)
            return
        task = partial(resuming_job, self._paths()[0], connection.name)
        self._compute(task, lambda job: self.run_asked.emit([job]), lane="labels")

    def again(self) -> None:
        task = partial(load, self._paths()[0], streams=False)
        self._compute(task, self.again_asked.emit, lane="labels")

    def _paths(self) -> list[Path]:
        return list(map(Path, self._runs.selected()))

    def _open(self, dialog: FieldsDialog) -> None:
        if self.dialog:
            self.dialog.close()
        self.dialog = dialog

    def _choose_file(
        self,
        title: str,
        stem: str,
        ending: str,
        write: Callable[[list[Path], Path], object],
        chosen: list[Path] | None = None,
    ) -> None:
        paths = chosen or self._paths()
        name = unused(self._runs.folder / f"{paths[0].stem if len(paths) == 1 else stem}{ending}")
        pattern = f"*{name.suffix}" * bool(name.suffix)
        choose_files(
            self._parent, title, lambda out: write(paths, out[0]), pattern, save_as=str(name)
        )

    def _written(self, written: Written) -> None:
        self.told.emit(written.told)
        if written.problem:
            self.problem.emit(written.problem)
        if written.runs:
            self._runs.note(*written.runs)

    def _failed(self, error: LabctlError) -> None:
        self.told.emit("")
        self.problem.emit(str(error))
