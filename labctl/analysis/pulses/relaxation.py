"""Relaxation times of a volatile cell, against the amplitude and width of the pulse."""

from typing import NamedTuple

import numpy as np

from instruments.roles import Floats
from labctl.analysis.core.columns import columns
from labctl.analysis.core.fitting import NoFit, fit_curve
from labctl.analysis.core.registry import Result, register_analysis
from labctl.analysis.core.table import Columns, groups
from labctl.storage.reader import Run

RELAXED = "relaxed"
_FEWEST_SAMPLES = 8
_SIGNIFICANT = 5  # standard errors
_METHOD = (
    "time constant of one exponential and a constant, fitted to the unflagged read after the "
    "pulse with all repeats together; trend: ln(time) linear in amplitude and ln(width)"
)


class Decay(NamedTuple):
    """The outcome is relaxed, did not switch, did not relax, unresolved, or too few settled
    readings. Only the first has a time."""

    outcome: str
    time: float | None = None
    error: float | None = None


def fit_decay(delay: Floats, current: Floats) -> Decay:
    """Rows with a negative delay show the cell before the pulse, at the same read voltage."""
    before = current[delay < 0]
    order = np.argsort(delay, kind="stable")[len(before) :]
    if min(len(before), len(order)) < _FEWEST_SAMPLES:
        return Decay("too few settled readings")
    time, excess = delay[order] - delay[order[0]], current[order] - before.mean()
    # The mean of the first n samples, for every n: a fast decay shows only in the first few.
    counts = np.arange(1, len(excess) + 1)
    running = excess.cumsum() / counts
    clarity = np.abs(running) / np.sqrt(1 / counts + 1 / len(before))
    if clarity.max() <= _SIGNIFICANT * before.std(ddof=1):
        return Decay("did not switch")
    early = running[min(clarity.argmax(), len(excess) // 4)]
    if excess[-len(excess) // 10 :].mean() / early > 0.5:
        return Decay("did not relax")
    guess = time[np.abs(excess.cumsum()).argmax()] / 5
    try:
        fit = fit_curve(
            lambda t, height, lifetime, rest: early * (height * np.exp(-t / lifetime) + rest),
            time,
            excess,
            [1.0, max(guess, time[-1] / 100), 0.0],
            ([0, 0, -np.inf], np.inf),
        )
    except NoFit:
        return Decay("unresolved")
    lifetime, error = float(fit.values[1]), float(fit.errors[1])
    if lifetime > time[-1]:
        return Decay("did not relax")
    return Decay(RELAXED, lifetime, error) if error < lifetime / 2 else Decay("unresolved")


def decays(table: Columns) -> dict[tuple[float, float], Decay]:
    """By amplitude and width."""
    found = {}
    for pulse, rows in groups(table["amplitude"], table["width"]):
        good = rows[table["status"][rows] == 0]
        found[pulse] = fit_decay(table["delay"][good], table["current"][good])
    return found


def trend(amplitude: Floats, width: Floats, time: Floats) -> Result:
    """How the time grows with whichever of amplitude and width was varied."""
    causes = {"amplitude_slope{}_per_V": amplitude, "width_exponent{}": np.log(width)}
    varied = {name: x - x.mean() for name, x in causes.items() if len(np.unique(x)) > 1}
    if not varied or len(time) < len(varied) + 2:
        return {}
    fit = fit_curve(
        lambda x, level, *slopes: level + np.array(slopes) @ x,
        list(varied.values()),
        np.log(time),
        [np.log(time).mean()] + [0.0] * len(varied),
    )
    result: Result = {}
    for name, slope, error in zip(varied, fit.values[1:], fit.errors[1:], strict=True):
        if np.isfinite(error):
            result |= {name.format(""): slope, name.format("_error"): error}
    return result


@register_analysis("relaxation")
def relaxation(run: Run) -> Result:
    """The relaxation time for each amplitude and width, and its trend with both.

    A cell that did not relax kept over half of its change to the end of the read: lengthen
    read_time to tell a slow cell from a non-volatile one. One that relaxes before the meter has
    settled looks as if it did not switch.
    """
    found = decays(columns(run, "amplitude", "width", "delay", "current"))
    timed = [(*pulse, each.time) for pulse, each in found.items() if each.outcome == RELAXED]
    return {
        "amplitude_V": [amplitude for amplitude, _ in found],
        "width_s": [width for _, width in found],
        "outcome": [each.outcome for each in found.values()],
        "relaxation_time_s": [each.time for each in found.values()],
        "relaxation_time_error_s": [each.error for each in found.values()],
        **trend(*np.array(timed).reshape(-1, 3).T),
        "relaxation_method": _METHOD,
    }
