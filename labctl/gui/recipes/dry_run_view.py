"""A recipe's dry run: the stress and the duration of each step, and of the whole."""

from functools import partial
from typing import Any

from PyQt6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem, QWidget

from instruments.core.units import format_quantity
from labctl.gui.bench.station import Station
from labctl.gui.durations import time_text
from labctl.gui.plots.requests import LatestRequest
from labctl.gui.widgets import as_table, column, label, restyle
from labctl.services.queued_recipe import QueuedRecipe
from labctl.services.recipe_checks import dry_run
from labctl.services.recipe_file import title_of_procedure

_HEADINGS = ("Step", "Runs", "Lowest", "Highest", "Most current", "Pulses", "Duration")
_NOT_YET = "Press Dry run for the stress and the duration of each step. Nothing is sent."


class DryRunView(QWidget):
    def __init__(self, station: Station) -> None:
        super().__init__()
        self._station = station
        refused = partial(self._say, style="problem")
        self._request = LatestRequest(station.computing, "dry runs", refused)
        self.table, self.about = QTreeWidget(), label(_NOT_YET, wrap=True)
        as_table(self.table)
        self.table.setObjectName("roomy")
        self.table.setHeaderLabels(_HEADINGS)
        if header := self.table.header():
            header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.setLayout(column(self.about, self.table, grow=self.table, margin=6))

    def forget(self) -> None:
        """The recipe or the bench has changed."""
        self._request.withdraw()
        self.table.clear()
        self._say(_NOT_YET)

    def rehearse(self, recipe: QueuedRecipe) -> None:
        assert self._station.connection
        self.forget()
        self._say("Taking one simulated device through every step…")
        task = partial(dry_run, self._station.connection, recipe)
        self._request.submit(task, self._present)

    def _present(self, whole: dict[str, Any]) -> None:
        steps = whole["steps"]
        for step in steps:
            self._add(f"{step['step']}  {title_of_procedure(step['procedure'])}", step)
        total = self._add("Whole recipe", whole)
        font = total.font(0)
        font.setBold(True)
        for place in range(len(_HEADINGS)):
            total.setFont(place, font)
        lines = [
            f"SIMULATED on “{whole['stand_in_device']}”, with no step skipped. Nothing was sent.",
            f"Devices: {whole['devices']:,}. Most pulses on one: "
            f"{whole['most_pulses_on_a_device']:,}.",
        ]
        if heating := whole.get("heating_and_cooling_s"):
            lines.append(f"Heating and cooling take {time_text(heating)} of the whole.")
        if moves := whole["probe_moves"]:
            lines.append(f"Probe moves: {moves:,}. The time that you take for them is not counted.")
        early = (step for step in steps if "ended_early" in step)
        lines += [
            f"Step {s['step']} ended early, and may take longer: {s['ended_early']}" for s in early
        ]
        self._say("\n".join(lines))

    def _add(self, title: str, part: dict[str, Any]) -> QTreeWidgetItem:
        current = part["worst_case_current_A"]
        cells = [
            title,
            f"{part['runs']:,}",
            format_quantity(part["lowest_voltage_V"], "V"),
            format_quantity(part["highest_voltage_V"], "V"),
            "no limit" if current == float("inf") else format_quantity(current, "A"),
            f"{part['pulses']:,}",
            time_text(part["expected_duration_s"]),
        ]
        return QTreeWidgetItem(self.table, cells)

    def _say(self, text: str, style: str = "") -> None:
        self.about.setText(text)
        restyle(self.about, "objectName", style)
