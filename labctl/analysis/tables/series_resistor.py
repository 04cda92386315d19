"""Takes a resistor in the drive lead off the readings, so that analyses see the device alone."""

import tomllib

import numpy as np

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from instruments.core.units import format_quantity, parse_quantity
from labctl.analysis.tables.spans import CHOSEN
from labctl.analysis.tables.table import Sliceable, Table
from labctl.storage.reader import Run

_CONDUCTANCES = ("conductance", "on_conductance", "off_conductance")
_RESISTANCES = ("resistance", "on_resistance", "off_resistance")
_DRIVEN = 0.1  # of the highest voltage
_MOSTLY = 0.9
_TOLERANCE = 1.1  # of the resistor, for when the device is all but a short


def ohms_in(option: str, given: object) -> float:
    try:
        ohms = parse_quantity(given, "ohm")
    except Refused as error:
        raise Refused(f"{option}: {error}") from None
    if ohms < 0:
        raise Refused(f"{option} cannot be negative. Give it like 1kohm.")
    return ohms


def series_resistor_of(run: Run) -> float:
    """In ohms: as chosen, as a parameter, as the bench file declares it, or the shunt."""
    given = run.parameters.get("series_resistor")
    stated = run.parameters.get(CHOSEN, {}).get("series_resistor", given)
    if stated is None and "series_resistor" in run.bench_file:
        stated = tomllib.loads(run.bench_file).get("pulses", {}).get("series_resistor")
    if stated is None:
        return max((each.source.shunt for each in run.streams.values() if each.source), default=0.0)
    return ohms_in("series_resistor", stated)


def at_device(
    run: Run, table: Table, wanted: tuple[str, ...], needed: tuple[str, ...] = ()
) -> Table:
    """The wanted voltages, conductances and resistances, less the resistor.

    The source's voltage stays as `applied_voltage`. In compliance a source gives less than it
    records, so the voltage of such a flagged reading is an upper bound. The drain voltage is left
    where it only labels a curve. A transistor's impedance is measured at its gate.
    """
    asked = table.keys() & wanted & {"voltage", "drain_voltage", *_CONDUCTANCES, *_RESISTANCES}
    if not asked or not (ohms := series_resistor_of(run)):
        return table
    changed: dict[str, tuple[Sliceable, str]] = {}
    is_read = table.keys() >= {"voltage", "current"}
    if is_read:
        across = _less_drop(run, table, "voltage", "current", ohms)
        changed = {"voltage": (across, "V"), "applied_voltage": (table["voltage"], "V")}
    if "drain_voltage" in needed and "drain_current" in table:
        changed["drain_voltage"] = (
            _less_drop(run, table, "drain_voltage", "drain_current", ohms),
            "V",
        )
    with np.errstate(all="ignore"):
        for name in asked & {*_CONDUCTANCES}:
            if name == "conductance" and is_read and not table.imported:
                # In a wired array, only the voltage knows of the drop that other cells cause.
                own = table["current"] / across
            else:
                own = table[name] / (1 - table[name] * ohms)
            changed[name] = own, table.units[name]
    for name in () if "reactance" in table and run.profile.get("gate") else asked & {*_RESISTANCES}:
        changed[name] = table[name] - ohms, "ohm"
    if not is_read and "reactance" not in table:
        for name in changed.keys() - {"drain_voltage"}:
            share = table[name] * ohms if name in _CONDUCTANCES else ohms / table[name]
            _check_share(run, float(np.median(np.nan_to_num(share))), ohms)
    return table.having(**changed)


def _less_drop(run: Run, table: Table, voltage_name: str, current_name: str, ohms: float) -> Floats:
    voltage, current = table[voltage_name], table[current_name]
    size = np.nan_to_num(np.abs(voltage))
    driven = (size > _DRIVEN * size.max(initial=0)) & np.isfinite(current) & (table["status"] == 0)
    negative = current[driven & (voltage < 0)]
    if table.imported and negative.sum() > _MOSTLY * np.abs(negative).sum():  # saved as magnitudes
        current = np.where(voltage < 0, -current, current)
    if power := np.abs(voltage * current)[driven].sum():
        _check_share(run, ohms * np.square(current[driven]).sum() / power, ohms)
    return np.asarray(voltage - ohms * np.nan_to_num(current, posinf=0, neginf=0))


def _check_share(run: Run, share: float, ohms: float) -> None:
    """`share` is the part of the voltage that the resistor would take."""
    if share > _TOLERANCE:
        raise Refused(
            f"More current flows in {run.path} than a series resistor of "
            f"{format_quantity(ohms, 'ohm')} lets through. Pass series_resistor= with the value "
            "that was fitted, or with 0 if the voltage was measured across the device alone."
        )
