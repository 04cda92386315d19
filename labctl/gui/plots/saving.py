"""Copies a plot's numbers, and saves figures at a journal's size."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PyQt6.QtCore import QObject, pyqtSignal
from PyQt6.QtWidgets import QApplication, QComboBox, QWidget

from instruments.core.errors import LabctlError
from labctl.gui.plots.panel_canvas import PanelCanvas
from labctl.gui.widgets import add_action, choose_files
from labctl.gui.worker import Worker
from labctl.plotting import Figure, PrintStyle
from labctl.services.viewing.copying import panel_text
from labctl.services.viewing.file_tasks import save_figure
from labctl.services.viewing.titled_panels import Titled
from labctl.storage.file_names import unused

_KINDS = "PDF (*.pdf);;SVG (*.svg);;PNG (*.png)"
_WIDTHS = {
    "One column for one panel, two for a row": None,
    "One column (89 mm)": "single",
    "Two columns (183 mm)": "double",
}


class Saver(QObject):
    told = pyqtSignal(str)
    problem = pyqtSignal(str)

    def __init__(self, computing: Worker, parent: QWidget) -> None:
        super().__init__(parent)
        self.folder = Path()  # where the dialog opens
        self._computing, self._parent = computing, parent

    def serve(self, canvas: PanelCanvas, content: Callable[[], Titled]) -> None:
        def copy() -> None:
            panel = canvas.as_chosen()
            note = getattr(panel, "note", "")
            told = f"Copied the points that are drawn ({note})." if note else "Copied the data."
            self.copy(partial(panel_text, panel, content().origin), told)

        def save() -> None:
            shown = content()
            figure = Figure(shown.name, canvas.as_chosen(), simulated=bool(shown.origin))
            figure.partly_measured = shown.origin.startswith("partly")
            self.choose_file(figure)

        canvas.menu.insertAction(
            canvas.menu.actions()[0], add_action(canvas.menu, "Copy data", copy)
        )
        add_action(canvas.menu, "Save for a journal…", save)

    def copy(self, text: Callable[[], str], told: str) -> None:
        def done(found: str) -> None:
            if clipboard := QApplication.clipboard():
                clipboard.setText(found)
                self.told.emit(told)

        self._computing.compute(text, done, self._failed, "copying")

    def choose_file(self, figure: Figure) -> None:
        def save(paths: list[Path]) -> None:
            task = partial(save_figure, figure, paths[0], PrintStyle(_WIDTHS[width.currentText()]))
            self.told.emit("Drawing the figure…")
            self._computing.compute(task, lambda done: self.told.emit(done.told), self._failed)

        width = QComboBox()
        width.addItems(_WIDTHS)
        name, title = str(unused(self.folder / "figure.pdf")), "Save for a journal"
        choose_files(self._parent, title, save, _KINDS, save_as=name, extra=("Width:", width))

    def _failed(self, error: LabctlError) -> None:
        self.told.emit("")
        self.problem.emit(str(error))
