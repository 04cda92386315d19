"""What holds for a whole recipe: its labels, temperatures, cells and thresholds."""

import re
from typing import Any

from PyQt6.QtCore import QSignalBlocker, pyqtSignal
from PyQt6.QtWidgets import QWidget

from labctl.campaigns.plan_draft import Block
from labctl.gui.fields import Fields
from labctl.gui.widgets import column, label
from labctl.services.jobs import as_typed
from procedures.framework.parameters import Choice, Flag, OptionalQuantity, OptionalText, Parameter
from procedures.framework.presentation import Presentation

_AS_ABOVE = "as named above"
_SETTINGS: dict[str, Parameter[Any]] = {
    "description": OptionalText("Stored with every run"),
    "sample": OptionalText("Stored with every run", automatic=_AS_ABOVE),
    "operator": OptionalText("Stored with every run", automatic=_AS_ABOVE),
    "temperatures": OptionalText("Every step is run at each of them, as in 25 C, 85 C"),
    "probe_hot": Flag("Keep the temperature while the probes are moved", False),
    "outer_loop": Choice(
        "Take a device through every temperature, or every device through one temperature. "
        "The second needs probing while hot",
        ("device", "temperature"),
        "device",
    ),
    "cells": OptionalText("The cells of a wired array to go through, as in 0, 1, 5, or all"),
    "pristine_resistance": OptionalQuantity(
        "A cell that reads below this is formed already", "ohm", 10e6, positive=True
    ),
    "open_resistance": OptionalQuantity(
        "Probes that read above this have not landed. Without it, any current counts as contact",
        "ohm",
        positive=True,
    ),
}
_CAPTIONS = {"probe_hot": "Probe while hot", "outer_loop": "Outer loop"}
_CAPTIONS |= {"pristine_resistance": "Pristine above", "open_resistance": "No contact above"}
_LISTS = ("temperatures", "cells")


class SettingsPage(QWidget):
    edited = pyqtSignal()

    def __init__(self) -> None:
        super().__init__()
        self._top, self._shown = Block(), dict[str, str]()
        self.fields, hint = Fields(_SETTINGS, Presentation(captions=_CAPTIONS)), label(wrap=True)
        self.fields.edited.connect(self._write)
        self.fields.explained.connect(hint.setText)
        rest = label("Further labels, the seed and the bench are set under Text.", "faint")
        self.setLayout(column(self.fields, hint, None, rest, margin=6))

    def present(self, top: Block) -> None:
        with QSignalBlocker(self.fields):
            self.fields.fill({name: _text(name, top.get(name)) for name in _SETTINGS})
        self._top, self._shown = top, self.fields.values()

    def _write(self) -> None:
        before, self._shown = self._shown, self.fields.values()
        for name in _SETTINGS:
            if (text := self._shown.get(name)) != before.get(name):
                self._top.set(name, text and _value(name, text))
        self.edited.emit()


def _text(name: str, value: object) -> str:
    if name in _LISTS and isinstance(value, list):
        return ", ".join(map(str, value))
    return as_typed(_SETTINGS[name], value)


def _value(name: str, text: str) -> object:
    """What is wrong is written as it is, for the recipe's check to refuse."""
    if name not in _LISTS or text == "all":
        return text == "true" if name == "probe_hot" else text
    if name == "temperatures" and re.search(r"\d,\d", text):  # 2,5 may be one or two
        return [text]
    words = filter(None, map(str.strip, re.split("[,;]", text)))
    return [int(word) if word.isdecimal() else word for word in words]
