"""Which channel is cabled to each terminal, as a diagram and as a table to change."""

from functools import partial

from PyQt6.QtWidgets import QCheckBox, QLayout, QPushButton, QSpinBox, QWidget

from instruments.core.wiring import Terminal
from labctl.benches.setting_up.draft import BenchDraft, ListedInstrument
from labctl.benches.setting_up.entries import PULSE_ENTRIES
from labctl.gui.setting_up.diagram import Diagram
from labctl.gui.setting_up.editor import Editor
from labctl.gui.setting_up.page import Options, Page, grid, heading, hint
from labctl.gui.widgets import button, column, label, row

_COLUMNS = {
    "smu": "SMU",
    "pulser": "Pulse channel",
    "selector": "Selector port",
    "cmu": "CMU",
    "input": "Matrix input",
}
_GROUND, _OPEN = Terminal(ground=True), Terminal()


class _Channel(QSpinBox):
    """Its lowest value stands for none."""

    def __init__(self, number: int | None, first: int) -> None:
        super().__init__()
        self.setRange(first - 1, 9999)
        self.setSpecialValueText("none")
        self.setValue(self.minimum() if number is None else number)
        self.setFixedWidth(95)

    def currentData(self) -> int | None:  # noqa: N802
        return None if self.value() == self.minimum() else self.value()

    def wheelEvent(self, event: object) -> None:  # noqa: N802
        event.ignore()  # type: ignore[attr-defined]


class WiringPage(Page):
    title = "Wiring"
    purpose = "No instrument can see its cables. Follow each one, and make the diagram agree."

    def __init__(self, editor: Editor) -> None:
        super().__init__(editor)
        self.diagram: Diagram | None = None
        editor.edited.connect(self._redraw)

    def build(self) -> QLayout:
        draft = self.editor.draft
        self.diagram = Diagram(draft)
        self.channels: dict[str, dict[str, Options | _Channel]] = {}
        self.suggestions: dict[str, QPushButton] = {}
        sources = draft.sources()
        has_pulsers = any(each.kind and not each.kind.pulses_from_smu for each in sources)
        kinds = ["smu", "pulser", "selector", "cmu"] if has_pulsers else ["smu"]
        kinds += ["input"] if draft.get("array") else []
        rows: list[list[QWidget | str | None]] = [
            [
                label(each, "faint")
                for each in ("Terminal", "Goes to", *map(_COLUMNS.get, kinds))
                if each
            ]
        ]
        rows += [self._row(name, each, kinds) for name, each in draft.terminals().items()]
        self.gate = QCheckBox("The device has a gate")
        self.gate.setChecked(bool(draft.terminal_for("gate")))
        self.gate.toggled.connect(lambda on: self.editor.change(lambda d: d.set_gate(on), True))
        table = column(grid(rows), self.gate, None)
        advice = column(*(part for each in sources for part in self._advice_of(each)), None)
        parts: list[QWidget | QLayout] = [self.diagram, row(table, advice, grow=advice)]
        if has_pulsers or draft.get("pulses"):
            parts += [
                heading("What limits the current of pulses"),
                hint("A pulse generator has no compliance, so pulses are refused until you say."),
                self.captioned(PULSE_ENTRIES, 2),
            ]
        return column(*parts, None)

    def _redraw(self) -> None:
        if self.diagram and self.isVisible() and self.editor.draft.is_toml:
            self.diagram.refresh()

    def _row(self, name: str, terminal: Terminal, kinds: list[str]) -> list[QWidget | str | None]:
        sources = self.editor.draft.sources()
        ends: dict[str, object] = {
            each.title if len(sources) == 1 else f"{each.title} ({each.name})": each.name
            for each in sources
        }
        chosen = terminal.instrument or (_GROUND if terminal.ground else _OPEN)
        end = Options({"Nothing": _OPEN, "Ground": _GROUND} | ends, chosen)
        end.activated.connect(partial(self._rewire, name, end))
        fields: dict[str, Options | _Channel] = {"end": end}
        self.channels[name] = fields
        for kind in kinds if terminal.instrument else ():
            if kind == "cmu":
                fields[kind] = sides = Options(
                    {"none": None, "high": "high", "low": "low"}, terminal.cmu
                )
                sides.activated.connect(partial(self._renumber, name))
            else:
                fields[kind] = number = _Channel(getattr(terminal, kind), int(kind != "selector"))
                number.valueChanged.connect(partial(self._renumber, name))
        return [name, *fields.values()]

    def _advice_of(self, source: ListedInstrument) -> list[QWidget | QLayout]:
        if (survey := self.editor.draft.surveys.get(source.name)) is None:
            return []
        for purpose in survey.additions:
            wire = partial(BenchDraft.wire_as_suggested, source=source, purpose=purpose)
            self.suggestions[purpose] = button(
                f"Wire it {purpose[0].lower()}{purpose[1:]}",
                partial(self.editor.change, wire, True),
            )
        smus = ", ".join(map(str, survey.smus)) or "none"
        numbering = source.kind.smu_numbering if source.kind else ""
        return [
            hint(f"SMUs of the {source.title}: {smus}. {numbering}"),
            *(row(self.suggestions[purpose], None) for purpose in survey.additions),
        ]

    def _rewire(self, name: str, ends: Options) -> None:
        self.editor.change(lambda draft: draft.connect(name, ends.currentData()), rearranges=True)

    def _renumber(self, name: str) -> None:
        values = {kind: field.currentData() for kind, field in self.channels[name].items()}
        values["instrument"] = values.pop("end")
        self.editor.change(lambda draft: draft.set_channels(name, values))
