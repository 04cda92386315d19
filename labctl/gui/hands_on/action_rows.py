"""The buttons of the actions, each with its few values beside it."""

from functools import partial

from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtWidgets import QGridLayout, QLineEdit, QPushButton, QWidget

from instruments.core.profile import Profile
from labctl.gui.memory import Memory
from labctl.gui.widgets import button, column, label, restyle, row
from labctl.services.hand_actions import ACTIONS, default_text, is_switched_by_sweeps, mistake_in


class ActionRows(QWidget):
    """An empty field shows the device's own value in grey. Each kind of device keeps its values."""

    pressed = pyqtSignal(str)
    entered = pyqtSignal()  # Enter was pressed in a field

    def __init__(self, memory: Memory) -> None:
        super().__init__()
        self.buttons: dict[str, QPushButton] = {}
        self.fields: dict[str, dict[str, QLineEdit]] = {name: {} for name in ACTIONS}
        self.reasons = {name: label("", "problem", wrap=True) for name in ACTIONS}
        self._memory, self._kept_as = memory, ""
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 4, 0)
        grid.setVerticalSpacing(16)
        grid.setColumnStretch(1, 1)
        for place, (name, action) in enumerate(ACTIONS.items()):
            made = button(f"{action.title}  ({action.key})", partial(self.pressed.emit, name))
            made.setToolTip(action.hint)
            made.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # or Space would press it
            made.setMinimumHeight(44)
            self.buttons[name] = made
            values = row()
            for key, parameter in action.values.items():
                caption = str(parameter.description) + f" ({parameter.units})" * bool(
                    parameter.units
                )
                captioned = column(label(caption, "faint"), self._field(name, key))
                captioned.setSpacing(0)
                values.addLayout(captioned, 2 if key == "pulses" else 3)
            grid.addWidget(made, 2 * place, 0, Qt.AlignmentFlag.AlignBottom)
            grid.addLayout(values, 2 * place, 1)
            grid.addWidget(self.reasons[name], 2 * place + 1, 0, 1, 2)
            self.reasons[name].hide()
        self.cell = QLineEdit()
        self.cell.setPlaceholderText("Cell: number, or row,column")
        self.cell.setAccessibleName("Cell")
        self.cell.returnPressed.connect(self.entered)
        grid.addWidget(self.cell, 0, 1)
        grid.setRowStretch(2 * len(ACTIONS), 1)

    def suit(self, profile: Profile, is_an_array: bool) -> None:
        self._kept_as = f"hands-on/{profile.name}"
        kept = self._memory.get(self._kept_as, {})
        for name, fields in self.fields.items():
            for key, field in fields.items():
                field.setPlaceholderText(default_text(ACTIONS[name].values[key], profile))
                field.setText(kept.get(name, {}).get(key, ""))
        for name in ("form", "set", "reset"):
            for part in (self.buttons[name], *self.fields[name].values()):
                part.setEnabled(is_switched_by_sweeps(profile))
        self.cell.setVisible(is_an_array)
        if not is_an_array:
            self.cell.clear()

    def typed(self) -> dict[str, dict[str, str]]:
        return {
            name: {key: text for key, field in fields.items() if (text := field.text().strip())}
            for name, fields in self.fields.items()
        }

    def explain(self, action: str, reason: str) -> None:
        self.reasons[action].setText(reason)
        self.reasons[action].setVisible(bool(reason))

    def _field(self, action: str, key: str) -> QLineEdit:
        field = self.fields[action][key] = QLineEdit()
        field.setAccessibleName(f"{ACTIONS[action].title} {key}")
        field.textChanged.connect(partial(self._edited, action))
        field.returnPressed.connect(self.entered)
        return field

    def _edited(self, action: str) -> None:
        reasons = []
        for key, field in self.fields[action].items():
            reasons.append(mistake_in(ACTIONS[action].values[key], field.text()))
            restyle(field, "wrong", bool(reasons[-1]))
        self.explain(action, next(filter(None, reasons), ""))
        if self._kept_as:
            self._memory.set(self._kept_as, self.typed())
