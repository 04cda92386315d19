"""The tables behind the figures of a noise run. Each has rows for every bias and temperature."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import wraps

import numpy as np

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from labctl.analysis.noise.conditions import FLOOR_ERROR, NoiseCondition, conditions
from labctl.analysis.tables.plot_tables import Derivation, register_table
from labctl.analysis.tables.table import Table
from labctl.storage.reader import Run

_TRACE_POINTS = 2000
_FEWEST_LAGS, _FADED = 20, 0.05
_DWELL_POINTS = 50

Rows = Mapping[str, tuple[Floats, str]]


def _for_each_condition(rows_of: Callable[[NoiseCondition], Rows]) -> Derivation:
    @wraps(rows_of)
    def derive(run: Run) -> Table:
        blocks = []
        for number, each in enumerate(conditions(run)):
            with suppress(Refused):
                rows = rows_of(each)
                same = np.ones(len(next(iter(rows.values()))[0]))
                labels = {
                    "condition": (number * same, ""),
                    "voltage": (each.voltage * same, "V"),
                    "temperature": (np.round(each.temperature) * same, "degC"),
                }
                blocks.append({**rows, **labels})
        if not blocks:
            return Table()
        return Table(
            **{
                name: (np.concatenate([block[name][0] for block in blocks]), units)
                for name, (_, units) in blocks[0].items()
            }
        )

    return derive


def _spectrum(condition: NoiseCondition) -> Rows:
    """The device's density, with the floor taken off and the chain's response undone.

    `measured` is the spectrum of the samples as they are.
    """
    terms, bands = condition.fit.terms, condition.biased.bands
    undo = terms.density(bands.frequency) / condition.biased.chain.sampler(bands.frequency)(terms)
    low, high = bands.band()
    clear = (low > (1 + FLOOR_ERROR) * condition.floor) & (not condition.hidden)
    density, lower, upper = (
        np.where(clear, (each - condition.floor) * undo, np.nan)
        for each in (bands.density, low, high)
    )
    return {
        "frequency": (bands.frequency, "Hz"),
        "density": (density, "A²/Hz"),
        "lower_95": (lower, "A²/Hz"),
        "upper_95": (upper, "A²/Hz"),
        "floor": (condition.floor * undo, "A²/Hz"),
        "measured": (bands.density, "A²/Hz"),
    }


def _device_spectrum(condition: NoiseCondition) -> Rows:
    rows = _spectrum(condition)
    if np.isnan(rows["density"][0]).all():
        raise Refused("No band stands clear of the floor.")
    return rows


def _relative_spectrum(condition: NoiseCondition) -> Rows:
    if not condition.has_current:
        raise Refused("There is no current to divide by.")
    rows = _device_spectrum(condition)
    return {**rows, "S/I²": (rows["density"][0] / condition.current**2, "1/Hz")}


register_table("spectrum")(_for_each_condition(_spectrum))
register_table("device_spectrum")(_for_each_condition(_device_spectrum))
register_table("relative_spectrum")(_for_each_condition(_relative_spectrum))


@register_table("noise_trace")
@_for_each_condition
def noise_trace(condition: NoiseCondition) -> Rows:
    biased = _with_samples(condition).biased
    shown = 10 * biased.telegraph.dwell.sum() / biased.samples.interval if biased.telegraph else 0
    current = next(biased.samples.pieces())[: max(_TRACE_POINTS, int(shown))]
    return {
        "time": (biased.samples.interval * np.arange(len(current), dtype=float), "s"),
        "fluctuation": (current - biased.extent.mean, "A"),
    }


@register_table("noise_histogram")
@_for_each_condition
def noise_histogram(condition: NoiseCondition) -> Rows:
    biased = _with_samples(condition).biased
    current, share = biased.histogram
    return {"fluctuation": (current - biased.extent.mean, "A"), "share": (share, "")}


@register_table("autocorrelation")
@_for_each_condition
def autocorrelation(condition: NoiseCondition) -> Rows:
    """Of the samples, to three times the lag at which it has faded."""
    correlation = condition.biased.welch.correlation
    faded = int(np.argmax(np.r_[correlation, 0.0] < _FADED))
    correlation = correlation[: max(_FEWEST_LAGS, 3 * faded)]
    lag = condition.biased.samples.interval * np.arange(len(correlation), dtype=float)
    return {"lag": (lag, "s"), "correlation": (correlation, "")}


@register_table("dwell_times")
@_for_each_condition
def dwell_times(condition: NoiseCondition) -> Rows:
    """The share of dwells that last longer than each time. One trap gives exponentials."""
    found = condition.biased.telegraph
    if found is None or min(map(len, found.dwells)) == 0:
        raise Refused("There is no telegraph noise.")
    times = np.linspace(0, max(each.max() for each in found.dwells), _DWELL_POINTS)
    low, high = ((each > times[:, None]).mean(axis=1) for each in found.dwells)
    return {"dwell_time": (times, "s"), "low_level": (low, ""), "high_level": (high, "")}


def _with_samples(condition: NoiseCondition) -> NoiseCondition:
    if condition.biased.extent.good == 0:
        raise Refused("Every sample is flagged.")
    return condition
