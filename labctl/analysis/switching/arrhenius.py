"""Activation energies."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from instruments.core.settings import Volts
from instruments.core.units import ZERO_CELSIUS
from labctl.analysis.core.constants import BOLTZMANN, CHARGE
from labctl.analysis.core.fitting import LineFit, NoFit, fit_line
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import (
    Method,
    Missing,
    Remark,
    Result,
    Value,
)
from labctl.analysis.curves import varies
from labctl.analysis.switching.cycles import SwitchingMode, switching_cycles
from labctl.analysis.switching.medians import read_current_of
from labctl.analysis.tables.columns import holds, table_with
from labctl.analysis.tables.table import Table, groups
from labctl.analysis.tables.temperature import nominal_temperatures, temperature_of
from labctl.plotting import Axis, Figure, Panel
from labctl.storage.reader import Run, load

_DECAY_TIME, _READ_CURRENT = "decay_time_s", "read_current_A"
_NO_SWEEP = "it has no sweep of unflagged readings"
_GOOD_FIT, _WORST_STRAY = 0.9, 0.3  # R², and in the logarithm


class Arrhenius(NamedTuple):
    """value = prefactor × exp(energy / kT): the energy of a time is positive, a rate's negative."""

    energy: float  # electronvolts
    energy_error: float
    prefactor: float
    line: LineFit  # ln(value) against 1 / kT

    def at(self, celsius: float) -> float:
        return float(self.prefactor * np.exp(self.energy * _coldness(celsius)))


def fit_arrhenius(celsius: ArrayLike, values: ArrayLike) -> Arrhenius:
    """A line through ln|value| against 1 / kT. Raises NoFit for fewer than two temperatures."""
    line = fit_line(_coldness(celsius), np.log(np.abs(values)))
    return Arrhenius(line.slope, line.slope_error, float(np.exp(line.intercept)), line)


def _coldness(celsius: ArrayLike) -> Floats:
    return np.asarray(CHARGE / (BOLTZMANN * np.add(celsius, ZERO_CELSIUS)))


@register_analysis("arrhenius")
def arrhenius(
    run: Run, value: str = "", others: str = "", read_voltage: Volts | None = None
) -> Result:
    """The activation energy E of value = A exp(E/kT): positive for a time, negative for a rate.

    `value` names a column beside `temperature`, in °C. With `others`, the files of further runs
    between commas, it names an entry of each run's summary instead. By default it is decay_time_s,
    or for sweeps read_current_A: the current at read_voltage, as `switching` gives it for a sweep
    that does not switch. A current is a rate.
    """
    runs = [run, *(load(path.strip()) for path in others.split(",") if others)]
    is_swept = holds(run, "voltage", "current") and varies(table_with(run, "voltage")["voltage"])
    is_timed = _DECAY_TIME in run.summary or not is_swept
    value = value or (_DECAY_TIME if is_timed else _READ_CURRENT)
    result = Result(Method("arrhenius_method", f"least squares of ln {value} against 1/kT"))
    if value == _READ_CURRENT and is_swept:
        celsius, values = _read_currents(runs, read_voltage, result)
    elif others:
        celsius, values = np.array([_summarised(each, value) for each in runs]).T
    elif value == _DECAY_TIME and not holds(run, "temperature", value):
        table_with(run, "voltage", "current")  # which says what an import lacks
        raise Refused(f"{run.path} is no series of temperatures. Pass value=COLUMN or others=.")
    else:
        table = table_with(run, "temperature", value).unflagged()
        celsius, values = table["temperature"], table[value]
    usable = (np.abs(values) > 0) & np.isfinite(values + celsius)
    celsius, values, count = celsius[usable], values[usable], int(usable.sum())
    if len(set(nominal_temperatures(celsius.tolist()).values())) < 2:
        raise NoFit(f"It takes {value} at two or more temperatures, over 2 °C apart. Add others=.")
    fit = fit_arrhenius(celsius, values)
    result.figure = partial(_figure, celsius, values, value, fit)
    if fit.line.r_squared < _GOOD_FIT and _strays(fit, celsius, values) > _WORST_STRAY:
        reason = "the values jump or turn with temperature, and follow no one Arrhenius law"
        return result.add(Missing("activation_energy", reason), Value("points_fitted", count))
    return result.add(
        Value("activation_energy", fit.energy, "eV", fit.energy_error, count),
        Value("prefactor", fit.prefactor, count=count),
        Value("arrhenius_r_squared", fit.line.r_squared, count=count),
        Value("points_fitted", count),
    )


def _strays(fit: Arrhenius, celsius: Floats, values: Floats) -> float:
    """How far the mean at each temperature lies from the line, beyond its own scatter, in ln."""
    nominal = nominal_temperatures(celsius.tolist())
    residuals = np.log(np.abs(values)) - fit.line.intercept - fit.energy * _coldness(celsius)
    parts = [residuals[rows] for _, rows in groups(np.array(list(map(nominal.get, celsius))))]
    excess = np.mean([each.mean() ** 2 - each.var() / max(len(each) - 1, 1) for each in parts])
    return float(np.sqrt(max(excess, 0.0)))


def _read_currents(runs: list[Run], voltage: float | None, result: Result) -> Floats:
    """The temperatures and their currents. The coldest sweep settles the read voltage for all.

    A device that has switched or broken down is another one, so hotter sweeps are left out.
    """
    found, broken = [], ""
    sweeps = [(*each, run) for run in runs for each in _at_each_temperature(run)]
    for celsius, table, run in sorted(sweeps, key=lambda each: each[0]):
        voltage = voltage or run.profile.get("read", {}).get("voltage")
        columns = table["voltage"], table["current"], table["status"]
        cycles = switching_cycles(*columns, table.get("cycle"), voltage, applied=table.applied)
        if any(each.mode != SwitchingMode.NONE for each in cycles):
            broken = f"the device switches or breaks down in its sweep at {celsius:g} °C"
            result.add(Remark("temperatures_note", f"{broken}. Only colder sweeps are used"))
            break
        current = read_current_of(cycles) or Missing("read_current", _NO_SWEEP)
        if cycles and cycles[0].read_voltage * (voltage or 0) < 0:
            current = Missing("read_current", f"it cannot be read at {voltage:g} V")
        voltage = voltage or (cycles[0].read_voltage if cycles else None)
        found.append((celsius, current, run))
    if broken and len(found) < 2:
        raise Refused(f"In {runs[0].path}, {broken}, and there are not two colder ones to fit.")
    currents = []
    for celsius, current, run in found:
        if isinstance(current, Missing):
            why = f"{current.stored}." + f" Also, {broken}." * bool(broken)
            raise Refused(f"{run.path} has no read current at {celsius:g} °C: {why}")
        currents.append((celsius, current.number))
    result.add(Value("read_voltage", voltage or np.nan, "V"))
    return np.reshape(currents, (-1, 2)).T


def _at_each_temperature(run: Run) -> Iterator[tuple[float, Table]]:
    table = table_with(run, "voltage", "current", optional=("cycle", "temperature"))
    if (celsius := temperature_of(run)) is not None:
        yield celsius, table
    elif "temperature" not in table:
        raise Refused(f"{run.path} has no temperature. Label it with one, as in temperature=25C.")
    else:
        table = table.where(np.isfinite(table["temperature"]))
        nominal = nominal_temperatures(readings := table["temperature"].tolist())
        for (each,), rows in groups(np.array([nominal[reading] for reading in readings])):
            yield each, table.where(rows)


def _figure(celsius: Floats, values: Floats, name: str, fit: Arrhenius) -> Figure:
    panel = Panel(Axis("1/kT", "1/eV"), Axis(name, log=True)).points(_coldness(celsius), values)
    ends = np.array([celsius.min(), celsius.max()])
    panel.line(_coldness(ends), list(map(fit.at, ends)), f"{fit.energy:.3g} eV", "fit")
    return Figure("Arrhenius plot", panel)


def _summarised(run: Run, value: str) -> tuple[float, float]:
    celsius, number = temperature_of(run), Result.from_summary(run.summary).number(value)
    if celsius is None or np.isnan(number):
        raise Refused(
            f"The summary of {run.path} has no number "
            f"{'temperature_degC' if celsius is None else value}. Use runs that were given a "
            "temperature, and a value that labctl show lists for them."
        )
    return celsius, number
