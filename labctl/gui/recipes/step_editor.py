"""The values of one step. Only what the user changes is written into the recipe."""

from functools import partial
from typing import Any

from PyQt6 import sip
from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtWidgets import QComboBox, QLineEdit, QMenu, QSpinBox, QWidget

from instruments.core.errors import Refused
from labctl.campaigns.plan_draft import Block
from labctl.gui.bench.station import Station
from labctl.gui.measure.form import Form
from labctl.gui.widgets import (
    add_action,
    boxed,
    button,
    column,
    label,
    restyle,
    row,
    scrolled,
    timer,
    tip,
)
from labctl.plugins.procedures import all_procedures
from labctl.services.inspection import Inspection, inspect_jobs
from labctl.services.jobs import QueuedRun, as_typed, list_text, listed_values
from labctl.services.recipe_file import CONDITIONS, for_the_file, title_of_procedure

_TYPING_PAUSE = 250  # milliseconds
_MOST_ROUNDS = 100_000
_WAYS = {"grid": "a run for each value", "each_round": "one value for each round"}


class StepEditor(QWidget):
    edited = pyqtSignal()
    reshaped = pyqtSignal()  # it needs other fields now, so it is to be made afresh

    def __init__(self, step: Block, is_in_a_loop: bool, station: Station) -> None:
        super().__init__()
        self.step, self.varied = step, dict[str, QLineEdit]()
        self.repeat, self.when = QSpinBox(), QComboBox()
        self.repeat.setRange(1, _MOST_ROUNDS)
        self.repeat.setPrefix("× ")
        self.repeat.setAccessibleName("Repeat")
        self.repeat.setValue(min(n, _MOST_ROUNDS) if type(n := step.get("repeat")) is int else 1)
        self.repeat.valueChanged.connect(self._set_repeat)
        self.repeat.setEnabled(not is_in_a_loop or bool(step.get("repeat")))
        name = str(step.get("procedure", ""))
        if step.steps:
            about = label(
                "Its steps are gone through in turn, this many times.", "faint", wrap=True
            )
            self.setLayout(column(label("Loop", "title"), about, row(self.repeat, None), None))
            return
        for value, words in CONDITIONS.items():
            self.when.addItem(words, value)
        self.when.setAccessibleName("Condition")
        self.when.setToolTip(tip("A read just before the run decides."))
        self.when.setCurrentIndex(self.when.findData(step.get("when", "always")))
        self.when.currentIndexChanged.connect(self._set_condition)
        heading = label(title_of_procedure(name), "title", wrap=True)
        how = row(label("Run"), self.when, self.repeat, grow=self.when)
        if (kind := all_procedures().get(name)) is None:
            missing = label("Load this procedure's file from the File menu.", "problem", wrap=True)
            self.setLayout(column(heading, how, missing, None))
            return
        self.form, self.hint = Form(kind), label("", "faint", wrap=True)
        self.hint.setFixedHeight(3 * self.fontMetrics().lineSpacing())
        self.hint.setAlignment(Qt.AlignmentFlag.AlignTop)
        self._station = station
        self._pause = timer(self, _TYPING_PAUSE, self._find_defaults, once=True)
        self._fill_form()
        fields = scrolled(boxed(column(*self._lists(), self.form, self._others(), None)))
        self.vary = button("Vary a setting", lambda: None, "Give one setting several values")
        self.vary.setMenu(self._vary_menu())
        self.setLayout(column(heading, how, fields, self.hint, row(self.vary, None), grow=fields))

    def _fill_form(self) -> None:
        form, given = self.form, self.step.get("parameters", {})
        if connection := self._station.connection:
            form.suit(connection.spec)
        form.fill({name: as_typed(form.parameters.get(name), v) for name, v in given.items()})
        self._shown = form.values()
        form.edited.connect(self._set_values)
        form.explained.connect(self.hint.setText)
        self.edited.connect(self._pause.start)
        self._pause.start()

    def _find_defaults(self) -> None:
        """Empty fields show what the step's first run would take on the connected bench."""

        def done(found: Inspection) -> None:
            if not sip.isdeleted(self):
                self.form.show_defaults(found.values)

        lists = self.step.get("grid", {}) | self.step.get("each_round", {})
        firsts = {k: str(v[0]) for k, v in lists.items() if isinstance(v, list) and v}
        if self._station.connection:
            job = QueuedRun(self.form.kind, self._shown | firsts)
            self._station.check(inspect_jobs, [job], done, lambda error: None)

    def _others(self) -> QWidget:
        """What the file holds and no field shows, such as a name from an earlier release."""
        given = self.step.get("parameters", {})
        others = [f"{name} = {value}" for name, value in given.items() if name not in self._shown]
        others += ["a new simulated device for each run"] * bool(self.step.get("fresh_device"))
        text = f"Also, under Text: {', '.join(others)}." * bool(others)
        return label(text, wrap=True)

    def _lists(self) -> list[QWidget]:
        parts = []
        for table, way in _WAYS.items():
            for name, values in self.step.get(table, {}).items():
                parameter = self.form.parameters.get(name)
                listed = values if isinstance(values, list) else [values]
                texts = [as_typed(parameter, value) for value in listed]
                field = self.varied[name] = QLineEdit()
                field.setMaxLength(2**31 - 1)
                field.setText(list_text(parameter, texts))
                field.setPlaceholderText("1, 2, 3 or FIRST:LAST:COUNT")
                field.setEnabled(parameter is not None)
                field.textChanged.connect(partial(self._set_list, table, name))
                caption = label(f"{self.form.captions.get(name, name)}: {way}", wrap=True)
                drop = button("One value", partial(self._stop_varying, table, name))
                parts.append(boxed(column(caption, row(field, drop, grow=field))))
                if parameter and name not in self._shown:
                    self.form.hide_field(name)
        return parts

    def _vary_menu(self) -> QMenu:
        menu = QMenu(self)
        for table, way in _WAYS.items():
            inner = QMenu(way.capitalize(), menu)
            menu.addMenu(inner)
            for name, caption in self.form.captions.items():
                if name not in self.varied:
                    add_action(inner, caption, partial(self.start_varying, table, name))
        return menu

    def start_varying(self, table: str, name: str) -> None:
        value = self.step.get("parameters", {}).get(name)
        self.step.set_within("parameters", name, None)
        self.step.set_within(table, name, [] if value is None else [value])
        self.edited.emit()
        self.reshaped.emit()

    def _stop_varying(self, table: str, name: str) -> None:
        values = self.step.get(table)[name]
        self.step.set_within(table, name, None)
        if isinstance(values, list) and values:
            self.step.set_within("parameters", name, values[0])
        self.edited.emit()
        self.reshaped.emit()

    def _set_list(self, table: str, name: str, text: str) -> None:
        """A list that cannot be read leaves none, so the recipe cannot run with the last one."""
        values: list[Any] = []
        try:
            values, reason = listed_values(self.form.parameters[name], text), ""
        except Refused as error:
            reason = self.form.reworded(str(error))
        restyle(self.varied[name], "wrong", bool(reason))
        self.hint.setText(reason)
        self.step.set_within(table, name, list(map(for_the_file, values)))
        self.edited.emit()

    def _set_values(self) -> None:
        before, self._shown = self._shown, self.form.values()
        for name in self.form.parameters:
            if (text := self._shown.get(name)) != before.get(name):
                self.step.set_within("parameters", name, text and for_the_file(text))
        self.edited.emit()

    def _set_repeat(self, times: int) -> None:
        is_needed = times > 1 or self.step.steps or self.step.get("each_round")
        self.step.set("repeat", times if is_needed else None)
        self.edited.emit()

    def _set_condition(self) -> None:
        self.step.set("when", self.when.currentData() if self.when.currentIndex() else None)
        self.edited.emit()
