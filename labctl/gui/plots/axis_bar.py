"""Fields for the limits of a plot's axes."""

from typing import NamedTuple

from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QCheckBox, QLineEdit, QWidget

from labctl.gui.widgets import label, restyle, row


class AxisChoice(NamedTuple):
    """What the user has asked of an axis. The rest stays as the figure has it."""

    low: str = ""
    high: str = ""
    log: bool | None = None


class AxisFields(QWidget):
    edited = pyqtSignal()

    def __init__(self, name: str) -> None:
        super().__init__()
        self.low, self.high, self.log = QLineEdit(), QLineEdit(), QCheckBox("Log")
        for field, end in ((self.low, "from"), (self.high, "to")):
            field.setPlaceholderText("auto")
            field.setAccessibleName(f"{name} {end}")
            field.setMinimumWidth(30)
            field.editingFinished.connect(self.edited)
        self.log.clicked.connect(self.edited)
        self.setLayout(row(label(f"{name} from"), self.low, label("to"), self.high, self.log))

    def choice(self) -> AxisChoice:
        return AxisChoice(self.low.text().strip(), self.high.text().strip(), self.log.isChecked())

    def present(self, choice: AxisChoice, is_log: bool, is_wrong: bool) -> None:
        for field, text in ((self.low, choice.low), (self.high, choice.high)):
            if not (field.hasFocus() and field.isModified()):
                field.setText(text)
            restyle(field, "wrong", is_wrong)
        self.log.setChecked(is_log)
