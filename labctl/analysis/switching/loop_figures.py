"""The evidence for the analyses of loops: the sweeps, with what was found marked on them."""

import numpy as np

from instruments.core.units import value_text
from labctl.analysis.core.results import Part, Result
from labctl.analysis.switching.cycles import CYCLE_UNITS, SweptCycle
from labctl.analysis.switching.medians import values_of
from labctl.plotting import Axis, Figure, Panel

_MOST_CYCLES = 50
_NEAR_ZERO = 0.025  # of the highest voltage; a current there is mostly the meter's offset
_MARKED = {
    "forming_voltage": "forming",
    "set_voltage": "set",
    "hold_voltage": "hold",
    "reset_peak_voltage": "reset peak",
    "reset_drop_voltage": "reset drop",
}


def loop_figure(title: str, cycles: list[SweptCycle], result: Result) -> Figure | None:
    if not cycles:
        return None
    shown = cycles[:: 1 + (len(cycles) - 1) // _MOST_CYCLES]
    panel = Panel(Axis("voltage", "V"), Axis("|current|", "A", log=True))
    panel.note = f"{len(shown)} of {len(cycles):,} cycles" * (len(shown) < len(cycles))
    sweeps = [each.excursion for cycle in shown for each in cycle.sweeps]
    for side, label in enumerate(("away from 0 V", "back to 0 V")):
        legs = [(each.polarity, each.branches[side]) for each in sweeps if each.branches[side:]]
        if not legs:
            continue
        voltage = np.concatenate([np.r_[sign * leg.voltage, np.nan] for sign, leg in legs])
        current = np.concatenate([np.r_[leg.current, np.nan] for _, leg in legs])
        limited = np.concatenate([np.r_[leg.limited, False] for _, leg in legs])
        is_away = np.abs(voltage) > _NEAR_ZERO * np.nanmax(np.abs(voltage))
        panel.line(voltage, np.where(is_away, current, np.nan), label)
        if limited.any() and side == 0:
            panel.points(voltage[limited], current[limited], "in compliance", "flagged")
    voltages = {label: result.number(f"{name}_V") for name, label in _MARKED.items()}
    if np.isfinite(voltages["reset peak"] + voltages["reset drop"]):  # two labels would collide
        peak, drop = voltages.pop("reset peak"), voltages.pop("reset drop")
        panel.vertical(peak, "reset, peak to drop", to=None if peak == drop else drop)
    for label, found in voltages.items():
        if np.isfinite(found):
            panel.vertical(found, f"{label} {value_text(found, 'V', 3)}")
    read = result.number("read_voltage_V")
    for label, state in ("LRS", "on"), ("HRS", "off"):
        if np.isfinite(ohms := result.number(f"{state}_resistance_ohm")):
            panel.marker(read, read / ohms, f"{label} {value_text(ohms, 'ohm', 3)}")
    if np.isfinite(amperes := result.number("read_current_A")):
        panel.marker(read, amperes, f"read {value_text(amperes, 'A', 3)}")
    mode = result.get("switching_mode")
    return Figure(f"{title}: {mode.stored}" if mode else title, panel)


def statistics_figure(cycles: list[SweptCycle], result: Result) -> Figure | None:
    share = Axis("cycles at or below", "share")
    panels = {
        "V": Panel(Axis("voltage", "V"), share),
        "ohm": Panel(Axis("resistance", "ohm", log=True), share),
    }
    for colour, (name, unit) in enumerate(CYCLE_UNITS.items()):
        if unit not in panels or not isinstance(part := result.get(name), Part):
            continue
        values = values_of(cycles, name)
        values = np.sort(values[np.isfinite(values)])
        below = (np.arange(len(values)) + 0.5) / len(values)
        panels[unit].points(values, below, name.replace("_", " "), colour=colour)
        shape = part.result.number("weibull_shape")
        if np.isfinite(scale := part.result.number(f"weibull_scale_{unit}")):
            grid = np.linspace(values[0], values[-1], 100)
            survived = np.exp(-((np.abs(grid) / scale) ** shape))
            fitted = 1 - survived if values[0] > 0 else survived
            panels[unit].line(grid, fitted, role="fit", colour=colour)
    drawn = [each for each in panels.values() if each.marks]
    if not drawn:
        return loop_figure("Cycle statistics", cycles, result)
    return Figure("Cycle statistics, with Weibull fits", *drawn)
