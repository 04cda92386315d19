"""What is stored with each run about the sample."""

from functools import partial

from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QLineEdit, QWidget

from labctl.campaigns.device_names import next_device
from labctl.gui.labels.note_field import NoteField
from labctl.gui.memory import Memory
from labctl.gui.widgets import button, label, row
from labctl.storage.labels import Labels

_REMEMBERED = ("sample", "device", "area", "operator")


class LabelsBar(QWidget):
    changed = pyqtSignal()  # the sample, device or area

    def __init__(self, memory: Memory, note: NoteField) -> None:
        super().__init__()
        self.note, self.fields = note, dict[str, QLineEdit]()
        layout = row()
        for name in _REMEMBERED:
            field = self.fields[name] = QLineEdit(memory.get(f"labels/{name}", ""))
            field.setAccessibleName(name)
            field.textChanged.connect(partial(memory.set, f"labels/{name}"))
            field.textChanged.connect(self.changed)
            layout.addWidget(label(name.capitalize()))
            layout.addWidget(field, 1)
            if name == "device":
                layout.addWidget(button("Next device", self.step, "Count the name up (Ctrl+N)"))
            layout.addSpacing(6)
        self.fields["area"].setPlaceholderText("Such as 25 um2")
        for name in ("sample", "device"):
            self.fields[name].textChanged.connect(note.leave_device)
        layout.addWidget(note, 5)
        self.setLayout(layout)

    def labels(self) -> Labels:
        """Raises Refused if the area cannot be read."""
        texts = {name: field.text() for name, field in self.fields.items()}
        return Labels(notes=self.note.for_next_run(), **texts)

    def place(self) -> tuple[str, str]:
        """The sample and the device."""
        return self.fields["sample"].text().strip(), self.fields["device"].text().strip()

    def turn_to(self, labels: Labels) -> None:
        """Name the device that a recipe has reached, as that is where the probes now are."""
        for name in ("sample", "device", "area"):
            self.fields[name].setText(labels.texts().get(name, ""))

    def step(self) -> None:
        self.fields["device"].setText(next_device(self.fields["device"].text()))
