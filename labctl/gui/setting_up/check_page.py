"""The steps of `labctl doctor`, from the VISA library to the reading of a known resistor."""

from functools import partial

from PyQt6.QtWidgets import QLayout, QLineEdit, QWidget

from instruments.core.errors import Aborted, LabctlError, Refused
from labctl.benches.bench_file import BenchSpec
from labctl.benches.doctor import parse_resistor, resistor_question
from labctl.benches.driver_spec import Finding
from labctl.gui.questions import QuestionBox
from labctl.gui.setting_up.editor import Editor
from labctl.gui.setting_up.page import FIELD_WIDTH, Page, grid, heading, hint
from labctl.gui.widgets import button, column, label, row
from labctl.services.setting_up import check_bench


class CheckPage(Page):
    title = "Check"
    purpose = "Try each link of the chain before you trust it with a sample."

    def __init__(self, editor: Editor) -> None:
        super().__init__(editor)
        self.findings: list[Finding] = []
        self.outcome, self._style = "", ""
        self.question: QuestionBox | None = None
        self._typed = {"resistor": "10 kΩ", "cell": ""}
        editor.station.found.connect(self._list)
        editor.edited.connect(self._forget)

    def build(self) -> QLayout:
        self.instruments = button("Check the instruments", partial(self._start, False))
        self.measure = button("Measure the resistor", partial(self._start, True), style="primary")
        for each in (self.instruments, self.measure):
            each.setEnabled(self.editor.station.examined is None)
        self.resistor, self.cell = self._line("resistor"), self._line("cell")
        self.cell.setPlaceholderText("0, or row,column")
        where = [label("at cell"), self.cell] if self.editor.draft.get("array") else []
        return column(
            hint(
                "Both checks save the file and disconnect the present bench. The first only turns "
                "every output off. The second also applies up to 0.1 V, so put a resistor in the "
                "sample's place."
            ),
            row(self.instruments, None),
            row(self.measure, label("of"), self.resistor, *where, None),
            heading("Findings" if self.findings or self.outcome else ""),
            label(self.outcome, self._style, wrap=True),
            self._table(),
            None,
        )

    def _line(self, name: str) -> QLineEdit:
        made = QLineEdit(self._typed[name])
        made.setFixedWidth(FIELD_WIDTH)
        made.textChanged.connect(partial(self._typed.__setitem__, name))
        return made

    def _table(self) -> QLayout:
        rows: list[list[QWidget | str | None]] = []
        for step, ok, detail in self.findings:
            mark = label("✓" if ok else "✗", "good" if ok else "problem")
            rows.append([mark, step, label(detail, "" if ok else "problem", wrap=True)])
        table = grid(rows)
        table.setColumnStretch(2, 100)
        return table

    def _start(self, with_resistor: bool) -> None:
        try:
            ohms = parse_resistor(self._typed["resistor"]) if with_resistor else None
        except Refused as refusal:
            self._conclude(str(refusal), "problem")
            return
        cell = self._typed["cell"].strip() if self.editor.draft.get("array") else ""
        self.editor.save(then=partial(self._confirm, ohms, cell or None))

    def _confirm(self, ohms: float | None, cell: str | None, spec: BenchSpec) -> None:
        def answered(yes: bool) -> None:
            self.question = None
            if yes:
                self._examine(spec, ohms, cell)

        self._forget()
        if ohms is None or spec.layout.simulated:
            answered(True)
        else:
            text, yes = resistor_question(spec, ohms), "The resistor is connected"
            self.question = QuestionBox(self, "Apply a voltage?", text, answered, yes)

    def _examine(self, spec: BenchSpec, ohms: float | None, cell: str | None) -> None:
        mark = "SIMULATED. " if spec.layout.simulated else ""

        def done(healthy: bool) -> None:
            if not healthy:
                self._conclude(f"{mark}Mend what is marked ✗, then check again.", "problem")
            elif ohms is None:
                self._conclude(f"{mark}The instruments answer. Now measure a resistor.", "good")
            else:
                after = "Press Connect" if mark else "Put the sample back, and press Connect"
                self._conclude(f"{mark}The resistor reads as it should. {after}.", "good")

        def failed(error: LabctlError) -> None:
            stopped = "The check was stopped. It left no output on."
            self._conclude(
                mark + (stopped if isinstance(error, Aborted) else str(error)), "problem"
            )

        self.outcome, self._style = f"{mark}Checking…", ""
        self.editor.station.examine(spec, partial(check_bench, spec, ohms, cell), done, failed)
        self.rebuild()

    def _list(self, finding: Finding) -> None:
        self.findings.append(finding)
        self.rebuild()

    def _conclude(self, text: str, style: str) -> None:
        self.outcome, self._style = text, style
        self.rebuild()

    def _forget(self) -> None:
        """What was found, or asked, was about the file as it was."""
        if self.question:
            self.question.close()
        if not self.editor.station.examined:
            self.findings = []
            self._conclude("", "")
