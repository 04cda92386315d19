"""Remanent polarisation from a PUND waveform."""

from collections.abc import Iterator
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from instruments.core.errors import Refused
from instruments.core.units import format_quantity
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import Method, Missing, Remark, Result, ResultEntry, Value
from labctl.analysis.curves import scatter
from labctl.analysis.ferroelectric.diode_leakage import (
    Pair,
    SwitchedAlone,
    highest_of,
    moved_beyond,
    switched_alone,
)
from labctl.analysis.pulses.waveforms import CapturedPulse, captured_pulses
from labctl.analysis.tables.columns import table_with
from labctl.analysis.tables.dimensions import Area, area_of
from labctl.plotting import Axis, Figure, Panel
from labctl.storage.reader import Run

MICROCOULOMBS_PER_CM2 = 100.0  # in 1 C/m²
NO_AREA = "the area is not known. Pass it, as in area=400um2"

_CLEAR = 5.0  # standard errors
# The most that the second pulse may conduct, in switched charges: where the leakage is the same in
# both states, and where it is not.
_LEAKY, _LEAKY_BY_STATE = 3.0, 0.3
_ALIKE = 0.1  # the most by which the heights of a pair differ
_ON_THE_RAMP = 0.9  # of the height
_LATE_SWITCHING = 0.1  # of the switched charge
_LATE_CONDUCTION = 0.05  # of what the second pulse conducts meanwhile
_UNFINISHED = "the film was still switching late in the pulses. Make them longer or higher"
_BY_STATE = (
    "leakage that depends on the state adds to the charge. It takes three heights that all switch "
    "the film to tell them apart"
)


class Switched(NamedTuple):
    """The mean of one polarity's pairs. Charges count in the direction of the pulses."""

    charge: float
    error: float
    noise: float  # the error, without the spread between pairs
    leaked: float
    late: float  # the part of `charge` that flowed in the second half of the pulses
    late_leaked: float
    pairs: int
    voltage: float  # at which half of the charge had moved; NaN if that was on a flat top
    alone: SwitchedAlone | None  # less any leakage that depends on the state
    each_switched: bool  # beyond its own noise, however much the pairs differ

    @property
    def is_unfinished(self) -> bool:
        """A film that has finished switching conducts alike, late in both pulses."""
        switching = _LATE_SWITCHING * max(self.charge, 0.0)
        least = max(switching, _LATE_CONDUCTION * abs(self.late_leaked), _CLEAR * self.noise)
        return abs(self.late) > least

    @property
    def may_leak_by_state(self) -> bool:
        """The second pulse conducted more than the first, or too much to be measured."""
        return bool(self.charge < -_CLEAR * self.noise or np.isnan(self.leaked))

    def problem(self, leaky: float) -> str | None:
        if np.isnan(self.charge):
            return "flagged samples; use a larger current range or longer pulses"
        if abs(self.leaked) > leaky * max(self.charge, _CLEAR * self.error):
            return "leakage hides any switching"
        if self.charge <= (least := _CLEAR * self.error) and not self.each_switched:
            return f"did not switch more than {format_quantity(least, 'C', 3)}"
        return None


def _pairs(records: list[list[CapturedPulse]], sign: int) -> list[Pair]:
    """The first two pulses of this sign. Best are those that follow a pulse of the other."""
    preset: list[Pair] = []
    opening: list[Pair] = []
    for record in records:
        for place, (side, group) in enumerate(groupby(record, lambda p: np.sign(p.amplitude))):
            first, *rest = group
            if side == sign and rest and abs(rest[0].amplitude / first.amplitude - 1) < _ALIKE:
                (preset if place else opening).append((first, rest[0]))
    return preset or opening


def _mean(pairs: list[Pair], sign: int) -> Switched:
    highest = highest_of(pairs)
    whole = [(a, b) for a, b in highest if np.isfinite(a.charge + b.charge)] or highest
    rows = [
        (a.charge - b.charge, b.charge, a.late_charge - b.late_charge, b.late_charge)
        for a, b in whole
    ]
    charge, *others = (sign * np.mean(rows, axis=0)).tolist()
    noise = float(np.mean([_error(*pair) for pair in whole]))
    spread = np.std(rows, axis=0, ddof=1)[0] if len(whole) > 1 else 0.0
    leaked, late, late_leaked = others
    each_switched = bool(min(sign * row[0] for row in rows) > _CLEAR * noise)
    error, noise = (float(each / np.sqrt(len(whole))) for each in (max(noise, spread), noise))
    voltage = float(np.mean([_switching_voltage(*pair) for pair in whole]))
    alone = switched_alone(pairs)
    return Switched(
        charge, error, noise, leaked, late, late_leaked, len(whole), voltage, alone, each_switched
    )


def _error(first: CapturedPulse, second: CapturedPulse) -> float:
    """The noise, and the doubt about a peak that only a few samples catch."""
    steps = np.diff(moved_beyond(first, second))
    unresolved = np.linalg.norm(np.diff(steps)) ** 2 - 2 * len(steps) * scatter(steps) ** 2
    noise = np.hypot(first.charge_error, second.charge_error)
    return float(np.sqrt(noise**2 + max(unresolved, 0.0) / 12))


def _switching_voltage(first: CapturedPulse, second: CapturedPulse) -> float:
    moved = moved_beyond(first, second) * np.sign(first.amplitude)
    voltage = float(first.voltage[np.argmax(moved >= moved[-1] / 2)])
    return voltage if _is_triangle(first) and voltage / first.amplitude < _ON_THE_RAMP else np.nan


def _is_triangle(pulse: CapturedPulse) -> bool:
    height = pulse.voltage / pulse.amplitude
    return bool(np.sum(height > _ON_THE_RAMP) < np.sum(height > 0.5) / 2)


@register_analysis("polarisation")
def polarisation(run: Run, area: Area | None = None) -> Result:
    """Switched charge and remanent polarisation, from the pairs of pulses in a PUND waveform.

    `area` is by default the run's own. A polarity is left out if its second pulse
    conducts over three times the switched charge. Leakage that depends on the state does not cancel
    between the pulses, so where a polarity shows it, as in a diode, one height gives only upper
    bounds. Three give the charge itself. Triangles also give the voltages at which it switches.
    Pulses that end before the film has switched give a charge, but no polarisation.
    """
    table = table_with(run, "time", "voltage", "current", optional=("cycle",))
    records = captured_pulses(table)
    # No film gives out energy, so such a current is that of the grounded terminal.
    if table.imported and np.nansum([pulse.energy for each in records for pulse in each]) < 0:
        records = captured_pulses(table.having(current=(-table["current"], "A")))
    if all(len(each) <= 1 for each in records):  # a tester that saves each pulse by itself
        records = [[pulse for each in records for pulse in each]]
    signs = {"positive": 1, "negative": -1}
    found = {name: pairs for name, sign in signs.items() if (pairs := _pairs(records, sign))}
    if not found or len({np.sign(pulse.amplitude) for each in records for pulse in each}) < 2:
        raise Refused(
            f"{run.path} does not have pulses of both signs, with two of one sign and height in a "
            "row. Measure it with pund, or analyse a loop with pv-loop."
        )
    sides = {name: _mean(pairs, signs[name]) for name, pairs in found.items()}
    method = Method("polarisation_method", "PUND: charge of the first pulse less the second")
    entries = _entries(sides, area or area_of(run))
    return Result(method, *entries, figure=partial(_figure, found, sides))


def _entries(sides: dict[str, Switched], area: float | None) -> Iterator[ResultEntry]:
    by_state = any(side.may_leak_by_state for side in sides.values())
    bound, usable = "_at_most" * by_state, []
    for name, side in sides.items():
        if problem := side.problem(_LEAKY_BY_STATE if by_state else _LEAKY):
            yield Missing(f"{name}_pulses", problem)
        else:
            yield Value(f"{name}_charge{bound}", side.charge, "C", side.error, side.pairs)
            if np.isfinite(side.voltage) and not by_state:
                yield Value(f"{name}_switching_voltage", side.voltage, "V", count=side.pairs)
            usable.append(side)
    if not usable:
        return
    charges, pairs = [side.charge for side in usable], sum(side.pairs for side in usable)
    noise = float(np.linalg.norm([side.error for side in usable])) / len(usable)
    charge, error = float(np.mean(charges)), max(noise, float(np.ptp(charges)) / 2)
    yield Value("pulse_pairs", pairs)
    yield Value(f"switched_charge{bound}", charge, "C", error, pairs)
    if any(side.charge <= _CLEAR * side.error for side in usable):
        yield Remark("pairs_note", "the pairs differ, and this is their mean. Choose with record=")
    alone = next((side.alone for side in usable if side.alone), None) if by_state else None
    if by_state and not alone:
        yield Remark("switched_charge_note", "an upper bound, as the leakage depends on the state")
    if any(side.is_unfinished for side in sides.values()):
        yield Missing("remanent_polarisation", _UNFINISHED)
        return
    if alone:
        yield Method("leakage_method", "the charges at several heights, taken to instant switching")
        yield Value("switched_charge", alone.charge, "C", alone.error, alone.pairs)
    if by_state and not alone:
        yield Missing("remanent_polarisation", _BY_STATE)
    elif not area:
        yield Missing("remanent_polarisation", NO_AREA)
    if area:
        scale = MICROCOULOMBS_PER_CM2 / (2 * area)
        yield Value("area", area, "m²")
        yield Value(f"remanent_polarisation{bound}", charge * scale, "µC/cm²", error * scale, pairs)
        if alone:
            charge, error, pairs = alone
            yield Value("remanent_polarisation", charge * scale, "µC/cm²", error * scale, pairs)


def _figure(found: dict[str, list[Pair]], sides: dict[str, Switched]) -> Figure:
    since = Axis("time in the pulse", "s")
    currents, charges = [], []
    for name, pairs in found.items():
        first, second = highest_of(pairs)[-1]
        panel = Panel(since, Axis("current", "A"), f"{name} pulses")
        panel.line(first.time, first.current, "first").line(second.time, second.current, "second")
        axis, along = (
            (Axis("voltage", "V"), first.voltage) if _is_triangle(first) else (since, first.time)
        )
        below = Panel(axis, Axis("charge", "C"))
        below.line(along, moved_beyond(first, second), "first less second")
        if np.isfinite(mean := np.sign(first.amplitude) * sides[name].charge):
            below.horizontal(mean, format_quantity(mean, "C", 3))
        currents.append(panel)
        charges.append(below)
    return Figure("PUND", *currents, *charges, across=len(currents))
