"""A procedure's parameters as fields, made from its declaration."""

from collections.abc import Mapping
from typing import Any

from PyQt6.QtCore import QEvent, QObject, Qt, pyqtSignal
from PyQt6.QtWidgets import QComboBox, QFormLayout, QLineEdit, QWidget

from instruments.core.errors import Refused
from labctl.gui.widgets import label, restyle, tip
from labctl.plotting.axes import spoken
from labctl.running.descriptions import parameter_rows
from procedures.framework.parameters import Choice, Flag, Parameter
from procedures.framework.procedure import Procedure


class _Options(QComboBox):
    """The first entry leaves the choice to the procedure."""

    def __init__(self, choices: tuple[str, ...]) -> None:
        super().__init__()
        self.addItems(["", *choices])
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setSizeAdjustPolicy(self.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)

    def text(self) -> str:
        return self.currentText() if self.currentIndex() > 0 else ""

    def setText(self, text: str) -> None:  # noqa: N802
        self.setCurrentIndex(max(self.findText(text, Qt.MatchFlag.MatchFixedString), 0))

    def setPlaceholderText(self, text: str | None) -> None:  # noqa: N802
        self.setItemText(0, f"default: {text}")

    def wheelEvent(self, event: Any) -> None:  # noqa: N802
        event.ignore()  # scrolling the form must not change a setting


class Form(QWidget):
    """An empty field shows its default in grey."""

    edited = pyqtSignal()
    explained = pyqtSignal(str)

    def __init__(self, kind: type[Procedure]) -> None:
        super().__init__()
        self.kind = kind
        self.fields: dict[str, QLineEdit | _Options] = {}
        self._defaults: dict[str, str] = {}
        self._layout = layout = QFormLayout(self)
        layout.setContentsMargins(0, 0, 4, 0)
        layout.setVerticalSpacing(3)
        layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        for name, default, meaning in parameter_rows(kind):
            parameter = kind.declared()[name]
            field = self.fields[name] = self._field(parameter)
            self._defaults[name] = default
            units = {"degC": "°C", "ohm": "Ω"}.get(parameter.units, parameter.units)
            caption = label(spoken(name) + (f" ({units})" if units else ""))
            field.setAccessibleName(spoken(name))
            field.setAccessibleDescription(f"{meaning}. Default: {default}.")
            for part in (caption, field):
                part.setToolTip(tip(field.accessibleDescription()))
            field.installEventFilter(self)
            layout.addRow(caption, field)
        self.show_defaults({})

    def hide_field(self, name: str) -> None:
        self._layout.setRowVisible(self.fields[name], False)

    def values(self) -> dict[str, str]:
        return {name: text for name, field in self.fields.items() if (text := field.text().strip())}

    def fill(self, values: Mapping[str, str]) -> None:
        for name, field in self.fields.items():
            field.setText(values.get(name, ""))

    def show_defaults(self, completed: Mapping[str, str]) -> None:
        """`completed` holds the values that the run would have on the connected bench."""
        for name, field in self.fields.items():
            known = completed.get(name) if not field.text().strip() else None
            field.setPlaceholderText(known or self._defaults[name])

    def first_mistake(self) -> str:
        """Marks every field that cannot be read, or is out of its own range."""
        mistakes = []
        for name, parameter in self.kind.declared().items():
            mistake = ""
            try:
                parameter.convert(self.fields[name].text())
            except Refused as error:
                mistakes.append(mistake := str(error))
            restyle(self.fields[name], "wrong", bool(mistake))
        return mistakes[0] if mistakes else ""

    def eventFilter(self, field: QObject | None, event: QEvent | None) -> bool:  # noqa: N802
        if event and event.type() == QEvent.Type.FocusIn and isinstance(field, QWidget):
            self.explained.emit(field.accessibleDescription())
        return False

    def _field(self, parameter: Parameter[Any]) -> QLineEdit | _Options:
        if isinstance(parameter, Choice | Flag):
            options = _Options(getattr(parameter, "choices", ("true", "false")))
            options.currentIndexChanged.connect(self.edited)
            return options
        line = QLineEdit()
        line.setMaxLength(2**31 - 1)  # a long list must not be cut short
        line.textChanged.connect(self.edited)
        return line
