"""What a device's runs say of its state: its resistance, and the sweeps that changed it."""

import math
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from instruments.core.errors import Refused
from instruments.core.profile import Profile
from instruments.core.roles import Floats
from labctl.storage.reader import Run, load, load_outline

_SWEEP_STREAMS = {"iv": "iv", "forming": "forming"}  # by procedure
_READ_STREAMS = {"read": "reads", "pulse": "pulse"}
_MOST_RECALLED = 200  # runs
_LONGEST_CURVE = 5000  # rows
_AT_LIMIT = 0.95  # of the compliance


class Reading(NamedTuple):
    resistance: float  # infinite if the read gave none
    voltage: float
    bound: str = ""  # "<" if it was in compliance, and ">" if the current was lost in the noise


class HistoryStep(NamedTuple):
    """One run in the life of a device."""

    path: Path
    change: str  # "form", "set", "reset", "other", or empty if it only looked
    reading: Reading | None = None  # at its end
    curve: tuple[Floats, Floats] | None = None  # voltages and currents
    outcome: str = ""  # of a forming or a contact check


def step_of(path: Path, profile: Profile, action: str = "") -> HistoryStep:
    """`action` is the button that made the run, if that is known."""
    run = load_outline(path)
    if run.procedure == "contact":
        ohms, volts = run.summary.get("resistance_ohm"), profile.read.voltage
        reading = Reading(ohms, volts) if ohms and volts else None
        return HistoryStep(path, "", reading, outcome=run.summary.get("outcome", ""))
    if run.procedure not in _SWEEP_STREAMS | _READ_STREAMS:
        return HistoryStep(path, "other")
    run = load(path)
    reading = _reading(run) if run.status == "finished" else None
    change = action if action in ("set", "reset") else _change(run, profile)
    return HistoryStep(path, change, reading, _curve(run), run.summary.get("outcome", ""))


def stored_steps(
    folder: Path, place: tuple[str, str, str], profile: Profile, simulated: bool, since: float
) -> list[HistoryStep]:
    """The latest runs of one sample, device and cell, oldest first. `since` is a time stamp."""
    from labctl.catalogue import find  # slow to import

    runs = [
        run
        for run in (find(folder).in_time_order() if folder.is_dir() else ())
        if (run.sample, run.device, run.settings.get("cell", "")) == place
        and run.simulated == simulated
        and run.status != "running"
        and run.started.timestamp() >= since
    ]
    steps = []
    for run in runs[-_MOST_RECALLED:]:
        with suppress(Refused):  # a damaged file leaves the others
            steps.append(step_of(run.path, profile))
    return steps


def _change(run: Run, profile: Profile) -> str:
    given = run.parameters
    if run.procedure == "read" or run.summary.get("outcome") == "already conducts":
        return ""
    if run.procedure == "forming":
        return "form"
    if run.procedure == "iv":
        is_one_way = given.get("shape") != "bipolar" and given.get("stop")
        return _way_of_sweep(given["stop"], profile) if is_one_way else "other"
    ways = [way for way in ("set", "reset") if given.get(f"{way}_pulses")]
    return ways[0] if len(ways) == 1 else "other"


def _way_of_sweep(volts: float, profile: Profile) -> str:
    """A unipolar cell is reset by the lower of its two voltages."""
    sets, resets = profile.set.voltage or 0.0, profile.reset.voltage or 0.0
    if sets * resets > 0:
        return "set" if abs(volts - sets) < abs(volts - resets) else "reset"
    if not (polarity := sets or -resets):
        return "other"
    return "set" if volts * polarity > 0 else "reset"


def _reading(run: Run) -> Reading | None:
    given, summary = run.parameters, run.summary
    if run.procedure == "iv":
        return None
    volts = given["read_voltage"]
    if ohms := summary.get("resistance_ohm"):
        return Reading(ohms, volts)
    if ohms := summary.get("resistance_at_least_ohm"):
        return Reading(ohms, volts, ">")
    if run.procedure == "forming":
        if summary.get("outcome") != "formed":
            return None
        siemens = summary["conductance_after_S"]
        limit = min(given["compliance"], given.get("read_compliance") or math.inf)
        flagged = siemens * abs(volts) > _AT_LIMIT * limit
    else:
        reads = run.streams[_READ_STREAMS[run.procedure]]
        siemens, flagged = float(reads["conductance"][-1]), bool(reads["status"][-1])
    return Reading(1 / siemens if siemens > 0 else math.inf, volts, "<" * flagged)


def _curve(run: Run) -> tuple[Floats, Floats] | None:
    stream = run.streams.get(_SWEEP_STREAMS.get(run.procedure, ""))
    if stream is None or not stream.rows:
        return None
    last = slice(-_LONGEST_CURVE, None)
    return stream.read("voltage", last), stream.read("current", last)
