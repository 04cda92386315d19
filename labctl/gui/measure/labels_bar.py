"""What is stored with each run about the sample."""

from functools import partial

from PyQt6.QtWidgets import QLineEdit, QWidget

from labctl.gui.memory import Memory
from labctl.gui.widgets import button, label, row
from labctl.services.jobs import next_device
from labctl.storage.labels import TEXT_LABELS, Labels


class LabelsBar(QWidget):
    def __init__(self, memory: Memory) -> None:
        super().__init__()
        self.fields: dict[str, QLineEdit] = {}
        layout = row()
        for name in TEXT_LABELS:
            field = self.fields[name] = QLineEdit(memory.get(f"labels/{name}", ""))
            field.setAccessibleName(name)
            field.textChanged.connect(partial(memory.set, f"labels/{name}"))
            layout.addWidget(label(name.capitalize()))
            layout.addWidget(field, 4 if name == "notes" else 1)
            if name == "device":
                layout.addWidget(button("Next device", self.step, "Count the name up (Ctrl+N)"))
            layout.addSpacing(8 if name != "notes" else 0)
        self.setLayout(layout)

    def labels(self) -> Labels:
        return Labels(**{name: field.text() for name, field in self.fields.items()})

    def step(self) -> None:
        self.fields["device"].setText(next_device(self.fields["device"].text()))
