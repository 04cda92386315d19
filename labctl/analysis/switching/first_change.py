"""What a search for switching found, and the device profile that follows from it."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from instruments.core.errors import Refused
from instruments.core.profile import STEP_UNITS, Profile
from instruments.core.settings import validate
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import (
    Conclusion,
    Missing,
    Part,
    Remark,
    Result,
    ResultEntry,
    Value,
    Verdict,
)
from labctl.analysis.tables.columns import table_with
from labctl.analysis.tables.table import Table
from labctl.plotting import Axis, Figure, Panel
from labctl.storage.drafts import write_text
from labctl.storage.reader import Run

Entries = dict[str, dict[str, float]]

_COLUMNS = ("amplitude", "changed", "conductance_before", "conductance_after", "read_voltage")
_LASTING, _VOLATILE, _WEAR = 1, 2, 3
_SUDDEN = 0.25  # of a change, which its last stress has made
_FORMING = 1e6  # the factor by which the conductance rose
_MARGIN = 1.2  # on the voltage, since no two cycles are alike
_RESOLVED = 6.0  # standard deviations
_READ_HEADROOM = 100  # over the highest read, since a full set goes further


class SearchOutcome(Verdict):
    BIPOLAR = "switches both ways"
    ONE_WAY = "changed once; reverse=true also looks for the way back"
    NO_WAY_BACK = "changed, and the other polarity did not undo it. That may be wear"
    WEAR = "wear: both polarities moved it the same way. A capacitor needs pv-loop"
    CREPT = "changed little by little, as wear also does. Only reverse=true tells the two apart"
    VOLATILE = "the stress raised the current, but the change did not last"
    NO_CHANGE = "no change. A pristine cell needs forming, and a capacitor pv-loop"
    UNREADABLE = "no change, but the read current is lost in noise"
    CUT_SHORT = "no change before the run ended"


@register_analysis("find-switching")
def find_switching(run: Run, save: Path | None = None) -> Result:
    """The stress at which a device first changed, and a profile for it.

    A rise of the conductance is a set, and a fall is a reset. The proposed voltages are 20 % beyond
    those found, but within the search's bounds. `save` names a new file for the whole `[device]`
    table, which takes the place of the one in your bench file.
    """
    table = table_with(run, *_COLUMNS, "stress_compliance", "stress_current", "noise")
    lasting = table.where(table["changed"] == _LASTING)
    rose = ~(lasting["conductance_after"] < lasting["conductance_before"])
    found: dict[str, dict[str, float]] = {}
    for row, has_risen in enumerate(rose):
        found.setdefault("set" if has_risen else "reset", {n: lasting[n][row] for n in lasting})
    outcome = _outcome(run, table, len(found))
    result = Result(
        Conclusion("outcome", outcome),
        Value("stresses", table.rows),
        Value("highest_stress", max(table["amplitude"].max(), 0.0), "V"),
        Value("lowest_stress", min(table["amplitude"].min(), 0.0), "V"),
        figure=partial(_figure, table, found),
    )
    if table["changed"][-1] == _VOLATILE:
        result.add(Value("threshold_voltage", table["amplitude"][-1], "V"))
    for way, step in found.items() if outcome != SearchOutcome.CREPT else ():
        result.add(Value(f"first_{way}_voltage", step["amplitude"], "V"))
        result.add(Value(f"conductance_before_{way}", step["conductance_before"], "S"))
        result.add(Value(f"conductance_after_{way}", step["conductance_after"], "S"))
    if outcome not in (SearchOutcome.BIPOLAR, SearchOutcome.ONE_WAY):
        if save:
            raise Refused(f"There is no profile to save. The outcome of {run.path} is: {outcome}.")
        return result.add(Missing("proposed", "no lasting switching was found"))
    if (step := found.get("set", {})) and (
        step["conductance_after"] > _FORMING * abs(step["conductance_before"])
    ):
        note = "so large a rise may be forming. Reset the cell, and search again for its set"
        result.add(Remark("set_note", note))
    proposed = _proposed(run, table, found)
    result.add(Part("proposed", Result(*_as_values(proposed))))
    if save:
        _save(run, proposed, save)
        return result.add(Remark("profile_file", str(save)))
    hint = "save it with: labctl analyze RUN.h5 find-switching save=device.toml"
    return result.add(Remark("proposed_note", hint))


def _outcome(run: Run, table: Table, ways: int) -> SearchOutcome:
    if not ways and table["changed"][-1] == _WEAR:
        return SearchOutcome.WEAR
    if ways == 1:
        if table["changed"][:-1].any() and run.status == "finished":
            return SearchOutcome.NO_WAY_BACK
        return SearchOutcome.CREPT if _has_crept(table) else SearchOutcome.ONE_WAY
    if ways or table["changed"].any():
        return SearchOutcome.BIPOLAR if ways else SearchOutcome.VOLATILE
    if run.status != "finished":
        return SearchOutcome.CUT_SHORT
    is_resolved = table["conductance_before"][-1] > _RESOLVED * table["noise"][-1]
    return SearchOutcome.NO_CHANGE if is_resolved else SearchOutcome.UNREADABLE


def _has_crept(table: Table) -> bool:
    row = int(np.argmax(table["changed"] == _LASTING))
    before, after = table["conductance_before"], table["conductance_after"]
    if not row or before[row - 1] != before[row]:  # the first stress at this read voltage
        return False
    return bool(abs(after[row] - after[row - 1]) < _SUDDEN * abs(after[row] - before[row]))


def _proposed(run: Run, table: Table, found: Entries) -> Entries:
    given, limits = run.parameters, run.profile["limits"][run.profile["drive"]]
    volts = next(iter(found.values()))["read_voltage"]
    highest = np.nanmax(np.abs([table["conductance_after"], table["conductance_before"]]))
    compliance = min(max(_READ_HEADROOM * highest * abs(volts), 1e-6), limits["current"])
    entries = {"read": {"voltage": volts, "compliance": compliance}}
    for way, step in found.items():
        level = min(max(_MARGIN * step["amplitude"], given["lowest"]), given["highest"])
        if given["mode"] == "pulsed":
            entries[way] = {"amplitude": level, "width": given["width"]}
        else:  # a reset must not be held back, and a set must
            compliance = step["stress_compliance"] * (2 if way == "reset" else 1)
            entries[way] = {"voltage": level, "compliance": min(compliance, given["most_current"])}
    known = {name: value for name, value in run.profile["read"].items() if value}
    entries["read"] |= {name: known[name] for name in entries["read"] if name in known}
    return {way: {n: _towards_zero(v) for n, v in each.items()} for way, each in entries.items()}


def _towards_zero(value: float) -> float:
    """To three digits, and never beyond a limit that it sits at."""
    rounded = float(f"{value:.3g}")
    return rounded if abs(rounded) <= abs(value) * (1 + 1e-9) else float(f"{value * 0.995:.3g}")


def _as_values(entries: Entries) -> Iterator[ResultEntry]:
    for way, each in entries.items():
        yield from (Value(f"{way}_{name}", value, STEP_UNITS[name]) for name, value in each.items())


def _save(run: Run, proposed: Entries, path: Path) -> None:
    device: dict[str, Any] = dict(run.profile)
    way = "set" if "set" in proposed else "reset"
    level = proposed[way].get("voltage") or proposed[way]["amplitude"]
    for each in ("set", "reset"):  # what the profile said before stays, unless it has been refuted
        known = device[each]
        agreement = level * (known.get("voltage") or known.get("amplitude") or 0.0)
        device[each] = known if (agreement >= 0) == (each == way) or not agreement else {}
    for way, entries in proposed.items():
        device[way] = device[way] | entries
    profile = validate(Profile, device, "the proposed profile")
    table = profile.model_dump(mode="json", exclude_none=True, exclude_defaults=True)
    origin = "SIMULATED data" if run.simulated else "one search"
    heading = f"# Proposed by find-switching, from {origin}. Values are in SI units.\n"
    write_text(path, heading + tomli_w.dumps({"device": table}))


def _figure(table: Table, found: Entries) -> Figure:
    volts, searches = table["amplitude"], np.r_[0, np.cumsum(table["changed"][:-1] > 0)]
    reads = Panel(Axis("stress", "V"), Axis("conductance after it", "S", log=True))
    stress = Panel(Axis("stress", "V"), Axis("current under it", "A", log=True))
    for search, label in enumerate(("search", "way back")):
        rows = searches == search
        reads.points(volts[rows], table["conductance_after"][rows], label)
        stress.points(volts[rows], table["stress_current"][rows], label)
    for number, (way, step) in enumerate(found.items(), 2):
        reads.marker(step["amplitude"], step["conductance_after"], f"first {way}", colour=number)
    if table["changed"][-1] == _VOLATILE:
        stress.marker(volts[-1], table["stress_current"][-1], "jump", colour=2)
    panels = (reads, stress) if np.isfinite(table["stress_current"]).any() else (reads,)
    return Figure("Search for switching", *panels)
