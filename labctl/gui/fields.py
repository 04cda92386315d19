"""Any list of parameters as fields to fill in."""

from collections.abc import Mapping
from typing import Any

from PyQt6.QtCore import QEvent, QObject, Qt, pyqtSignal
from PyQt6.QtWidgets import QComboBox, QFormLayout, QLabel, QLineEdit, QToolButton, QWidget

from instruments.core.errors import Refused
from instruments.core.units import SYMBOLS
from labctl.gui.widgets import label, restyle, tip
from labctl.running.descriptions import bounds_of, default_of
from labctl.running.plain_words import in_plain_words
from procedures.framework.parameters import Choice, Flag, Parameter
from procedures.framework.presentation import Presentation

_LONGEST_PLACEHOLDER = 22  # letters; a longer rule is in the hint


class _Options(QComboBox):
    """The first entry leaves the choice to the procedure."""

    def __init__(self, choices: Mapping[str, str]) -> None:
        super().__init__()
        self.addItem("", "")
        for value, shown in choices.items():
            self.addItem(shown, value)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setSizeAdjustPolicy(self.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)

    def text(self) -> str:
        return str(self.currentData())

    def setText(self, text: str) -> None:  # noqa: N802
        self.setCurrentIndex(max(self.findData(text, flags=Qt.MatchFlag.MatchFixedString), 0))

    def setPlaceholderText(self, text: str | None) -> None:  # noqa: N802
        place = self.findData(text)
        self.setItemText(0, f"{self.itemText(place)} (default)" if place > 0 else text)

    def wheelEvent(self, event: Any) -> None:  # noqa: N802
        event.ignore()  # scrolling the form must not change a setting


Field = QLineEdit | _Options


class Fields(QWidget):
    """An empty field shows its default in grey. One that holds a value is never folded away or
    hidden, so nothing is applied that cannot be seen."""

    edited = pyqtSignal()
    explained = pyqtSignal(str)  # the hint of the field that has just got the keyboard

    def __init__(
        self,
        parameters: Mapping[str, Parameter[Any]],
        presentation: Presentation | None = None,
        *,
        with_reasons: bool = True,
    ) -> None:
        """`with_reasons` writes beneath a wrong field why it is wrong."""
        super().__init__()
        self.parameters, self.presentation = parameters, presentation or Presentation()
        self.captions = {name: self.presentation.caption(name) for name in parameters}
        self.fields: dict[str, Field] = {}
        self.reasons: dict[str, QLabel] = {}
        self._with_reasons = with_reasons
        self._completed: dict[str, str] = {}
        self._lacking = {"array"}  # until the bench is known
        self._withheld: set[str] = set()
        self._layout = layout = QFormLayout(self)
        layout.setContentsMargins(0, 0, 4, 0)
        layout.setVerticalSpacing(3)
        layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        self.fold = QToolButton()
        self.fold.setCheckable(True)
        self.fold.setAutoRaise(True)
        self.fold.toggled.connect(self._arrange)
        common = self.presentation.common
        common = tuple(parameters) if common is None else common
        self._advanced = [name for name in parameters if name not in common]
        for name in common:
            self._add(name)
        layout.addRow(self.fold)
        for name in self._advanced:
            self._add(name)
        self.show_defaults({})

    def values(self) -> dict[str, str]:
        texts = {name: self.fields[name].text().strip() for name in self.parameters}
        return {name: text for name, text in texts.items() if text}

    def fill(self, values: Mapping[str, str]) -> None:
        for name, field in self.fields.items():
            field.setText(values.get(name, ""))

    def shown(self) -> list[str]:
        return [name for name, field in self.fields.items() if self._layout.isRowVisible(field)]

    def in_tab_order(self) -> list[QWidget]:
        fields: list[QWidget] = list(self.fields.values())
        fields.insert(len(fields) - len(self._advanced), self.fold)
        return fields

    def hide_field(self, name: str) -> None:
        """For a value that the view supplies itself."""
        self._withheld.add(name)
        self._arrange()

    def lack(self, features: set[str]) -> None:
        """Hide what needs a feature that the bench has not got."""
        self._lacking = features
        self._arrange()

    def show_defaults(self, completed: Mapping[str, str]) -> None:
        """`completed` holds the values that the run would have on the connected bench."""
        self._completed = dict(completed) or self._completed  # a refusal must not shift the rows
        for name, field in self.fields.items():
            default = completed.get(name) if not field.text().strip() else None
            rule = self._default(name)
            is_short = len(rule) <= _LONGEST_PLACEHOLDER or self.parameters[name].default
            field.setPlaceholderText(default or (rule if is_short else "automatic"))
        self._arrange()

    def first_mistake(self) -> str:
        """Marks every field that cannot be read, or is out of its own range."""
        mistakes = []
        for name, field in self.fields.items():
            parameter, reason = self.parameters[name], ""
            try:
                parameter.convert(field.text())
            except Refused as error:
                reason = self.reworded(str(error).removeprefix(f"{parameter.name}: "))
                mistakes.append(f"{self.captions[name]}: {reason}")
            restyle(field, "wrong", bool(reason))
            self.reasons[name].setText(reason)
            self._layout.setRowVisible(self.reasons[name], bool(reason) and self._with_reasons)
        return mistakes[0] if mistakes else ""

    def reworded(self, text: str) -> str:
        return in_plain_words(text, self.captions)

    def eventFilter(self, field: QObject | None, event: QEvent | None) -> bool:  # noqa: N802
        if event and event.type() == QEvent.Type.FocusIn and isinstance(field, QWidget):
            self.explained.emit(field.accessibleDescription())
        return False

    def _inapplicable(self, words: Mapping[str, str]) -> set[str]:
        return self.presentation.inapplicable(words, self._lacking)

    def _arrange(self) -> None:
        typed = self.values()
        defaults = {
            name: each.text(each.default)
            for name, each in self.parameters.items()
            if each.default is not None
        }
        unused = self._inapplicable(self._completed | defaults | typed) | self._withheld
        in_use = {name for name, field in self.fields.items() if name in typed or field.hasFocus()}
        foldable = set(self._advanced) - unused - in_use
        is_open = self.fold.isChecked()
        hidden = (unused - in_use) | self._withheld | (set() if is_open else foldable)
        for name, field in self.fields.items():
            self._layout.setRowVisible(field, name not in hidden)
        self.fold.setText("▾ Fewer settings" if is_open else f"▸ More settings ({len(foldable)})")
        self._layout.setRowVisible(self.fold, bool(foldable))

    def _default(self, name: str) -> str:
        parameter = self.parameters[name]
        default = default_of(parameter)
        return self.reworded(default) if parameter.default is None else default

    def _hint(self, name: str) -> str:
        parameter = self.parameters[name]
        meaning = self.reworded(parameter.description or self.captions[name]).rstrip(".")
        bounds = bounds_of(parameter)
        return f"{meaning}{f' ({bounds})' if bounds else ''}. Default: {self._default(name)}."

    def _add(self, name: str) -> None:
        parameter = self.parameters[name]
        field = self.fields[name] = self._field(parameter)
        units = SYMBOLS.get(parameter.units, parameter.units)
        caption = label(self.captions[name] + (f" ({units})" if units else ""))
        field.setAccessibleName(self.captions[name])
        field.setAccessibleDescription(self._hint(name))
        for part in (caption, field):
            part.setToolTip(tip(field.accessibleDescription()))
        field.installEventFilter(self)
        reason = self.reasons[name] = label("", "problem", wrap=True)
        self._layout.addRow(caption, field)
        self._layout.addRow(reason)
        self._layout.setRowVisible(reason, False)

    def _field(self, parameter: Parameter[Any]) -> Field:
        if isinstance(parameter, Choice | Flag):
            choices = {each: each for each in getattr(parameter, "choices", ())}
            options = _Options(choices or {"true": "yes", "false": "no"})
            options.currentIndexChanged.connect(self._changed)
            return options
        line = QLineEdit()
        line.setMaxLength(2**31 - 1)  # a long list must not be cut short
        line.textChanged.connect(self._changed)
        return line

    def _changed(self) -> None:
        self.first_mistake()
        self._arrange()
        self.edited.emit()
