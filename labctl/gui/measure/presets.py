"""Named sets of values for a procedure's form."""

from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtWidgets import QComboBox, QInputDialog, QWidget

from labctl.gui.measure.form import Form
from labctl.gui.measure.saved_values import Saved, SavedValues
from labctl.gui.memory import Memory
from labctl.gui.widgets import button, label, row


class Presets(QWidget):
    chosen = pyqtSignal(Saved)

    def __init__(self, memory: Memory) -> None:
        super().__init__()
        self._memory = memory
        self._form: Form | None = None
        self.names = QComboBox()
        self.names.setPlaceholderText("none")
        self.names.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.names.textActivated.connect(self.load)
        buttons = (
            button("Save…", self._ask_name, "Keep these values under a name"),
            button("Delete", self.delete, "Forget this preset"),
        )
        for each in buttons:
            each.setMinimumWidth(56)
        self.setLayout(row(label("Preset"), self.names, *buttons, grow=self.names))

    def serve(self, form: Form) -> None:
        self._form = form
        self._list("")

    def load(self, name: str) -> None:
        if self._form and name in (saved := self._saved().presets()):
            self.chosen.emit(saved[name])

    def _ask_name(self) -> None:
        dialog = QInputDialog(self)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setWindowTitle("Save a preset")
        dialog.setLabelText("Name")
        dialog.setTextValue(self.names.currentText())
        dialog.textValueSelected.connect(self.save)
        dialog.show()

    def save(self, name: str) -> None:
        if self._form and (name := name.strip()):
            self._saved().keep_preset(name, self._form.values())
            self._list(name)

    def delete(self) -> None:
        self._saved().delete_preset(self.names.currentText())
        self._list("")

    def _saved(self) -> SavedValues:
        assert self._form
        return SavedValues(self._memory, self._form.kind.name)

    def _list(self, chosen: str) -> None:
        self.names.clear()
        self.names.addItems(sorted(self._saved().presets()))
        self.names.setCurrentIndex(self.names.findText(chosen))
