"""Works out the quantities that an imported record implies, from those that it holds."""

import numpy as np

from labctl.analysis.curves import varies
from labctl.analysis.tables.table import Columns

_MOSTLY = 0.9
_CHARGING = 0.3  # of the current, which then follows the voltage's slope
_STAND_INS = {"drain_voltage": "voltage", "drain_current": "current"}


def add_implied(table: Columns, area: float | None = None) -> None:
    with np.errstate(all="ignore"):
        if area and "current_density" in table:
            table.setdefault("current", table["current_density"] * area)
        if {"voltage", "current"} <= table.keys() and _is_of_grounded_terminal(table):
            table["current"] = -table["current"]
        for name, stand_in in _STAND_INS.items():
            if name not in table and stand_in in table and "gate_voltage" in table:
                table[name] = table[stand_in]
        if "frequency" in table:
            _add_impedance(table)
        if "capacitance" in table and "voltage" in table:
            table.setdefault("bias", table["voltage"])
        _add_conductances(table)


def _is_of_grounded_terminal(table: Columns) -> bool:
    """Such a current runs against the voltage, or in a capacitor against the voltage's slope."""
    voltage, current = table["voltage"], table["current"]

    def share(values: np.ndarray) -> float:
        return float(np.nansum(values) / np.nansum(np.abs(values)))

    if (power := share(voltage * current)) < -_MOSTLY:
        return True
    is_signed = abs(share(current)) < _MOSTLY
    return power < 0 and is_signed and share(np.diff(voltage) * current[1:]) < -_CHARGING


def _add_impedance(table: Columns) -> None:
    if "negative_reactance" in table:
        table.setdefault("reactance", -table["negative_reactance"])
    if table.keys() >= {"impedance", "phase"} and not table.keys() >= {"resistance", "reactance"}:
        whole = table["impedance"] * np.exp(1j * np.radians(table["phase"]))
        table["resistance"], table["reactance"] = whole.real, whole.imag
    if "reactance" in table and not varies(table["frequency"]):
        admittance = 1 / (table.get("resistance", 0.0) + 1j * table["reactance"])
        table.setdefault("capacitance", admittance.imag / (2 * np.pi * table["frequency"]))


def _add_conductances(table: Columns) -> None:
    is_steady = "voltage" in table and not varies(table["voltage"])
    for state in ("", "on_", "off_"):
        conductance, current = f"{state}conductance", f"{state}current"
        if f"{state}resistance" in table:
            table.setdefault(conductance, 1 / table[f"{state}resistance"])
        if is_steady and current in table:
            ratio = table[current] / table["voltage"]
            table.setdefault(conductance, np.abs(ratio) if state else ratio)
    if is_steady and "conductance" in table and "reactance" not in table:
        table.setdefault("current", table["conductance"] * table["voltage"])
