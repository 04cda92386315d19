"""The numbers beside the plots."""

import html
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QComboBox, QLineEdit, QTextBrowser, QWidget

from labctl.analysis.core.registry import all_analyses, result_of
from labctl.analysis.wording import origin, result_rows
from labctl.gui import theme
from labctl.gui.background import Background, explain
from labctl.gui.widgets import boxed, button, column, row, tip
from labctl.plotting import Figure
from labctl.plotting.axes import spoken
from labctl.plugins.procedures import all_procedures
from labctl.running.descriptions import option_rows
from labctl.running.migration import current_parameters
from labctl.services.jobs import read_assignments, typed
from labctl.storage.reader import Run

_LONGEST_BESIDE = 22  # characters; a longer value goes under its name
_LOG_LINES = 20

Section = tuple[str, Sequence[tuple[str, str]]]


class Results(QWidget):
    analysed = pyqtSignal(str, object)  # an analysis that the user chose, and any figure of it

    def __init__(self) -> None:
        super().__init__()
        self._analyses = Background("analyses", self)
        self._runs: Sequence[Run] = []
        self._page = ""
        self._sections: Sequence[Section] = []
        self.text = QTextBrowser()
        self.text.setPlaceholderText("Results appear here.")
        self.analysis, self.options = QComboBox(), QLineEdit()
        self.analysis.setPlaceholderText("Another analysis")
        self.analysis.setMinimumWidth(80)
        self.analysis.currentTextChanged.connect(self._describe)
        self.options.setPlaceholderText("Options, as NAME=VALUE")
        self.options.returnPressed.connect(self.analyse)
        choice = row(self.analysis, button("Analyse", self.analyse), grow=self.analysis)
        self._tools = boxed(column(choice, self.options))
        self._tools.setEnabled(False)
        self.setLayout(column(self.text, self._tools))

    def present_live(self, summary: Mapping[str, Any], cost: Mapping[str, Any]) -> None:
        self._runs = []
        self._tools.setEnabled(False)
        self._write([("So far", result_rows(summary)), ("Cost", result_rows(cost))])

    def present(self, runs: Sequence[Run], first: Sequence[Section] = ()) -> None:
        self._runs = runs
        self._tools.setEnabled(bool(runs))
        if self.analysis.count() != len(names := all_analyses()):
            self.analysis.clear()
            self.analysis.addItems(names)
        if len(runs) == 1:
            self._write([*first, *_sections(runs[0])])
        else:
            self._write([*first, *((run.path.stem, result_rows(run.summary)) for run in runs)])

    def analyse(self) -> None:
        runs, name, options = self._runs, self.analysis.currentText(), self.options.text()

        figures: list[Figure] = []

        def section(run: Run) -> Section:
            title = name if len(runs) == 1 else f"{name}: {run.path.stem}"
            try:
                result = result_of(run, name, **read_assignments(options))
            except Exception as error:  # the other runs may still have a result
                return title, [("no result", explain(error))]
            try:
                if len(runs) == 1 and result.figure:
                    figures.append(result.figure)
            except Exception as error:
                return title, [*result_rows(result), ("no figure", explain(error))]
            return title, result_rows(result)

        def show(sections: list[Section]) -> None:
            if runs is self._runs:
                self.present(runs, sections)
                self.text.scrollToAnchor("top")

        def done(sections: list[Section]) -> None:
            show(sections)
            if runs is self._runs:
                self.analysed.emit(name, figures[0] if figures else None)

        if not name:
            self.analysis.showPopup()
            return
        show([(name, [("", "Working…")])])
        self._analyses.submit(
            lambda: [section(run) for run in runs if runs is self._runs],
            done,
            lambda error: show([(name, [("no result", explain(error))])]),
        )

    def _describe(self, name: str) -> None:
        if function := all_analyses().get(name):
            self.analysis.setToolTip(tip(inspect.getdoc(function) or ""))
            defaults = "\n".join(f"{option}: {value}" for option, value in option_rows(function))
            self.options.setToolTip(tip(defaults or "This analysis has no options."))

    def recolour(self) -> None:
        self._write(self._sections)

    def _write(self, sections: Sequence[Section]) -> None:
        self._sections = sections
        page = f"<style>.name {{ color: {theme.current().faint} }}</style>"
        page += "<a name='top'></a>" + "".join(_table(*each) for each in sections if each[1])
        if page != self._page and (bar := self.text.verticalScrollBar()):
            self._page, place = page, bar.value()
            self.text.setHtml(page)
            bar.setValue(place)


def _sections(run: Run) -> list[Section]:
    kind = all_procedures().get(run.procedure)
    settings = result_rows(run.parameters)
    if kind:
        settings = [
            (spoken(name), text) for name, text in typed(kind, current_parameters(run)).items()
        ]
    about = {
        "status": run.status,
        "data": origin(run.simulated),
        "sample": run.sample,
        "device": run.device,
        "operator": run.operator,
        "notes": run.notes,
        "started": run.start_time[:19].replace("T", " "),
        "bench": run.bench,
        "file": str(run.path),
    }
    return [
        ("Results", result_rows(run.summary)),
        ("Log", [("", line.partition(" ")[2]) for line in run.log.splitlines()[-_LOG_LINES:]]),
        ("Cost", result_rows(run.cost)),
        ("Run", [(name, text) for name, text in about.items() if text]),
        ("Settings", settings),
    ]


def _table(title: str, rows: Sequence[tuple[str, str]]) -> str:
    lines = []
    for name, value in rows:
        grey, shown = f"<span class='name'>{html.escape(name)}</span>", html.escape(value)
        if name and len(value) <= _LONGEST_BESIDE:
            lines.append(
                f"<tr><td>{grey}</td><td align='right' style='white-space:nowrap'>{shown}</td></tr>"
            )
        else:
            lines.append(f"<tr><td>{grey}{'<br>' if name else ''}{shown}</td></tr>")
    # A table for each row lets a short value leave its room to a long name.
    tables = "".join(f"<table width='100%' cellspacing='1'>{line}</table>" for line in lines)
    return f"<p style='margin-bottom:3px'><b>{html.escape(title)}</b></p>{tables}"
