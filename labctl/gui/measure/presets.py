"""Named sets of values for a procedure's form."""

from collections.abc import Callable
from functools import partial

from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtWidgets import QInputDialog, QMenu, QPushButton

from labctl.gui.measure.saved_values import Saved, SavedValues
from labctl.gui.widgets import add_action, tip


class Presets(QPushButton):
    chosen = pyqtSignal(Saved)

    def __init__(self, store: Callable[[], SavedValues], present: Callable[[], Saved]) -> None:
        """`store` is that of the procedure on show, and `present` gives what its form holds."""
        super().__init__("Presets")
        self._store, self._present = store, present
        self.list = QMenu(self)
        self.list.aboutToShow.connect(self._fill_list)
        self._deletions = QMenu("Delete", self)
        self.setMenu(self.list)
        self.setToolTip(tip("Keep these values and their sweep under a name"))

    def names(self) -> list[str]:
        return sorted(self._store().presets())

    def load(self, name: str) -> None:
        if saved := self._store().presets().get(name):
            self.chosen.emit(saved)

    def save(self, name: str) -> None:
        if name := name.strip():
            self._store().keep_preset(name, self._present())

    def delete(self, name: str) -> None:
        self._store().delete_preset(name)

    def _fill_list(self) -> None:
        self.list.clear()
        self._deletions.clear()
        for name in self.names():
            add_action(self.list, name.replace("&", "&&"), partial(self.load, name))
            add_action(self._deletions, name.replace("&", "&&"), partial(self.delete, name))
        self.list.addSeparator()
        add_action(self.list, "Save these values…", self._ask_name)
        if self.names():
            self.list.addMenu(self._deletions)

    def _ask_name(self) -> None:
        dialog = QInputDialog(self)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setWindowTitle("Save a preset")
        dialog.setLabelText("Name")
        dialog.textValueSelected.connect(self.save)
        dialog.show()
