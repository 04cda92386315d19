"""The device's limits, which the user states, and its usual conditions."""

from functools import partial

from PyQt6.QtWidgets import QLayout, QWidget

from labctl.benches.presets import Preset, load_preset
from labctl.benches.setting_up.entries import (
    DEVICE_ENTRIES,
    STEP_COLUMNS,
    STEPS,
    limit_entries,
    limited_terminals,
    step_entry,
)
from labctl.benches.titles import device_titles
from labctl.gui.setting_up.page import Options, Page, grid, heading, hint
from labctl.gui.widgets import column, label, row

_Rows = list[list[QWidget | str | None]]


class DevicePage(Page):
    title = "Device"
    purpose = "Say what your sample can take. Values have units, such as 100 uA or 1 us."

    def build(self) -> QLayout:
        titles = {title: name for name, title in device_titles().items()}
        self.presets = Options({"Choose a preset…": None, **titles})
        self.presets.activated.connect(self._load_preset)
        return column(
            heading("Limits"),
            hint(
                "Nothing beyond these is ever applied. Only you know your sample, so no preset "
                "fills them in."
            ),
            grid(self._limits()),
            heading("Usual conditions"),
            hint(
                "Every form starts from these. Signs give the polarity. Forming alone may go "
                "beyond the limits, as far as its own voltage."
            ),
            row(label("Start from"), self.presets, None),
            grid(self._steps()),
            heading("More about it"),
            hint("These may stay empty. Programming to a level needs the two conductances."),
            self.captioned(DEVICE_ENTRIES, 3),
            None,
        )

    def _limits(self) -> _Rows:
        titles = ("Terminal", "Lowest voltage", "Highest voltage", "Largest current")
        rows: _Rows = [[label(each, "faint") for each in titles]]
        for terminal in limited_terminals(self.editor.draft):
            rows.append([terminal, *(self.field(e, "needed") for e in limit_entries(terminal))])
        return rows

    def _steps(self) -> _Rows:
        has_gate = bool(self.editor.draft.terminal_for("gate"))
        keys = [key for key in STEP_COLUMNS if key != "gate" or has_gate]
        rows: _Rows = [[None, *(label(STEP_COLUMNS[key], "faint") for key in keys)]]
        for step, own in STEPS.items():
            fields = (self.field(step_entry(step, key)) if key in own else None for key in keys)
            rows.append([step.capitalize(), *fields])
        return rows

    def _load_preset(self) -> None:
        def take(preset: Preset) -> None:
            if draft is self.editor.draft:
                self.editor.change(lambda _: draft.start_from(name, preset.device), True)

        draft, computing = self.editor.draft, self.editor.station.computing
        if name := self.presets.currentData():
            computing.compute(
                partial(load_preset, name),
                take,
                lambda error: self.editor.problem.emit(str(error)),
                "bench files",
            )
