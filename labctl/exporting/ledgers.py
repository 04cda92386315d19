"""The two tables that span all the exported runs: a row for each run, and one for each cycle."""

from typing import Any

from labctl.catalogue.listed_runs import ListedRun
from labctl.catalogue.variables import variables
from labctl.exporting.cycle_values import cycle_values
from labctl.storage.reader import Run
from labctl.storage.sheets import Sheet, SheetColumn

_FIRST = ("sample", "device", "procedure", "simulated", "status", "start_time")
_LAST = ("bench", "parent", "file")
_OF_A_CYCLE = ("sample", "device", "procedure", "simulated", "area_m2", "temperature_degC")


class Ledgers:
    """Runs are numbered from 1 as they are added. Both tables start with that `run_number`."""

    def __init__(self) -> None:
        self.runs: list[ListedRun] = []
        self._places: list[str] = []
        self._cycles: list[dict[str, list[Any]]] = []
        self.cycle_cells = 0

    @property
    def next_number(self) -> int:
        return len(self.runs) + 1

    def add(self, listed: ListedRun, run: Run, places: list[str]) -> None:
        """`places` are the sheets or files that hold its readings."""
        for device, values in cycle_values(run):
            about = {name: listed.facts[name] for name in _OF_A_CYCLE} | {"device": device}
            about = {"run_number": self.next_number} | about
            block = {name: [value] * len(values["cycle"]) for name, value in about.items()}
            self._cycles.append(block | {name: each.tolist() for name, each in values.items()})
            self.cycle_cells += len(self._cycles[-1]) * len(values["cycle"])
        self.runs.append(listed)
        self._places.append(", ".join(places))

    def summary(self) -> Sheet:
        """What `labctl.table` gives, less the columns that are empty."""
        found = {each.name: each for each in variables(self.runs)}
        order = [*_FIRST, *(name for name in found if name not in _FIRST + _LAST), *_LAST]
        columns = [SheetColumn("run_number", "", range(1, self.next_number))]
        for each in (found[name] for name in order):
            # Only a setting's name lacks its unit.
            unit = f" ({each.unit})" * bool(each.unit and each.group == "setting")
            if each.name in _FIRST or _has_any(each.values):
                columns.append(SheetColumn(each.name + unit, "", list(map(_single, each.values))))
        places = [SheetColumn("readings", "", self._places)] * _has_any(self._places)
        return Sheet("summary", columns + places, ledger=True)

    def cycles(self) -> Sheet:
        """It has only headings if no run has cycles."""
        names = ["run_number", *_OF_A_CYCLE, "cycle"]
        columns = []
        for name in dict.fromkeys([*names, *(name for block in self._cycles for name in block)]):
            blocks = (block.get(name) or [None] * len(block["cycle"]) for block in self._cycles)
            values = [value for block in blocks for value in block]
            if name in ("run_number", *_FIRST, "cycle") or _has_any(values):
                columns.append(SheetColumn(name, "", values))
        return Sheet("cycles", columns, ledger=True)


def _has_any(values: list[Any]) -> bool:
    return any(value not in (None, "") for value in values)


def _single(value: Any) -> Any:
    return ", ".join(map(str, value)) if isinstance(value, list) else value
