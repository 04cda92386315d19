"""Keeps the rows that lie in a chosen span of time, cycles or voltage."""

import math

import numpy as np

from instruments.core.errors import Refused
from instruments.core.roles import Floats, Indices
from instruments.core.units import parse_quantity
from labctl.analysis.tables.quantities import QUANTITIES
from labctl.analysis.tables.table import Table
from labctl.storage.reader import Run

SPANS = ("time_span", "cycle_span", "voltage_span")
CHOSEN = "chosen for analysis"
"""Where `choose` leaves the spans and the series resistor, among a run's parameters."""

_ONE_LEVEL = 0.02  # a single voltage stands for those within this share of it
_AWAY = 0.1  # of the highest voltage
_ROUNDING = 1e-9


def span_in(option: str, given: object) -> tuple[float, float]:
    """From `LOW..HIGH` with either end left open, from a pair, or from one value."""
    unit = QUANTITIES[option.removesuffix("_span")]
    ends = list(given) if isinstance(given, list | tuple) else [*str(given).split("..")]
    try:
        if len(ends) == 1:
            value = parse_quantity(ends[0], unit)
            margin = _ONE_LEVEL * abs(value) if unit == "V" else 0.0
            return value - margin, value + margin
        if len(ends) == 2:
            low, high = sorted(
                open_end if end in ("", None) else parse_quantity(end, unit)
                for end, open_end in zip(ends, (-math.inf, math.inf), strict=True)
            )
            return low, high
    except Refused as error:
        raise Refused(f"{option}: {error} A span is written like 2{unit}..5{unit}.") from None
    raise Refused(f"{option} has more than two ends. Write it like 2{unit}..5{unit}.")


def within_spans(run: Run, table: Table) -> Table:
    """Raises Refused if the table lacks what a span goes by, or if no row is left."""
    spans = {name: ends for name, ends in run.parameters.get(CHOSEN, {}).items() if name in SPANS}
    if not spans or not table.rows:
        return table
    if any("first" in each and not each.source for each in run.streams.values()):
        raise Refused(f"{run.path} is analysed record by record, so it takes no span.")
    kept = np.ones(table.rows, bool)
    for option, (low, high) in spans.items():
        name = option.removesuffix("_span")
        if (values := _values(table, name)) is None:
            raise Refused(f"These readings of {run.path} have no {name}. Leave out {option}.")
        kept &= (values >= low - _ROUNDING * abs(low)) & (values <= high + _ROUNDING * abs(high))
        if not kept.any():
            extent = f"{np.nanmin(values):g} to {np.nanmax(values):g} {QUANTITIES[name]}".strip()
            raise Refused(
                f"No reading of {run.path} is in {option}. Its {name} goes from {extent}."
            )
    return table.where(kept)


def _values(table: Table, name: str) -> Floats | Indices | None:
    if name == "voltage":
        swept = (table[each] for each in ("gate_voltage", "drain_voltage", "bias") if each in table)
        return table.applied if "voltage" in table else max(swept, key=_levels, default=None)
    if name == "cycle" and "cycle" not in table:
        return counted_cycles(table.applied) if "voltage" in table else None
    return table.get(name)


def _levels(voltage: Floats) -> int:
    return len(np.unique(voltage))


def counted_cycles(voltage: Floats) -> Indices:
    """From 0. A cycle starts where the voltage leaves 0 V in the way that it first did."""
    size = np.nan_to_num(np.abs(voltage))
    away = np.flatnonzero(size > _AWAY * size.max())
    side = np.sign(voltage[away])
    is_new = np.diff(side) != 0 if len(np.unique(side)) > 1 else np.diff(away) > 1
    is_new &= side[1:] == side[:1]
    gaps = zip(away[:-1][is_new] + 1, away[1:][is_new] + 1, strict=True)
    starts = [first + size[first:end].argmin() for first, end in gaps]
    return np.searchsorted(starts, np.arange(len(voltage)), "right")
