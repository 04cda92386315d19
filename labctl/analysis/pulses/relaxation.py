"""Relaxation times of a volatile cell, against the amplitude and width of the pulse."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from instruments.core.roles import Floats
from instruments.core.units import format_quantity
from labctl.analysis.core.fitting import NoFit, fit_curve
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import (
    Conclusion,
    Method,
    Result,
    Value,
    Verdict,
)
from labctl.analysis.tables.columns import table_with
from labctl.analysis.tables.table import Table, groups
from labctl.plotting import Axis, Figure, Panel
from labctl.storage.reader import Run

_FEWEST_SAMPLES = 8
_SIGNIFICANT = 5  # standard errors
_MOST_DRAWN = 8
_METHOD = (
    "time constant of one exponential and a constant, fitted to the unflagged read after the "
    "pulse with all repeats together; trend: ln(time) linear in amplitude and ln(width)"
)


class Relaxing(Verdict):
    RELAXED = "relaxed"
    DID_NOT_SWITCH = "did not switch"
    DID_NOT_RELAX = "did not relax"
    UNRESOLVED = "unresolved"
    TOO_FEW_READINGS = "too few settled readings"


class Decay(NamedTuple):
    """Only a cell that relaxed has a time."""

    outcome: Relaxing
    time: float | None = None
    error: float | None = None
    samples: int | None = None
    height: float = math.nan  # above the level, at the first settled sample
    level: float = math.nan


def fit_decay(delay: Floats, current: Floats) -> Decay:
    """Rows with a negative delay show the cell before the pulse, at the same read voltage."""
    before = current[delay < 0]
    order = np.argsort(delay, kind="stable")[len(before) :]
    if min(len(before), len(order)) < _FEWEST_SAMPLES:
        return Decay(Relaxing.TOO_FEW_READINGS)
    time, excess = delay[order] - delay[order[0]], current[order] - before.mean()
    # The mean of the first n samples, for every n: a fast decay shows only in the first few.
    counts = np.arange(1, len(excess) + 1)
    running = excess.cumsum() / counts
    clarity = np.abs(running) / np.sqrt(1 / counts + 1 / len(before))
    if clarity.max() <= _SIGNIFICANT * before.std(ddof=1):
        return Decay(Relaxing.DID_NOT_SWITCH)
    early = running[min(clarity.argmax(), len(excess) // 4)]
    if excess[-len(excess) // 10 :].mean() / early > 0.5:
        return Decay(Relaxing.DID_NOT_RELAX)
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
        return Decay(Relaxing.UNRESOLVED)
    lifetime, error = float(fit.values[1]), float(fit.errors[1])
    if lifetime > time[-1]:
        return Decay(Relaxing.DID_NOT_RELAX)
    if error < lifetime / 2:
        height, level = early * fit.values[0], before.mean() + early * fit.values[2]
        return Decay(Relaxing.RELAXED, lifetime, error, len(time), height, level)
    return Decay(Relaxing.UNRESOLVED)


def decays(table: Table) -> dict[tuple[float, float], Decay]:
    """By amplitude and width."""
    found = {}
    for pulse, rows in groups(table["amplitude"], table["width"]):
        good = rows[table["status"][rows] == 0]
        found[pulse] = fit_decay(table["delay"][good], table["current"][good])
    return found


def trend(amplitude: Floats, width: Floats, time: Floats) -> Result:
    """How the time grows with whichever of amplitude and width was varied."""
    causes = {("amplitude_slope", "1/V"): amplitude, ("width_exponent", ""): np.log(width)}
    varied = {name: x - x.mean() for name, x in causes.items() if len(np.unique(x)) > 1}
    if not varied or len(time) < len(varied) + 2:
        return Result()
    fit = fit_curve(
        lambda x, level, *slopes: level + np.array(slopes) @ x,
        list(varied.values()),
        np.log(time),
        [np.log(time).mean()] + [0.0] * len(varied),
    )
    result = Result()
    for (name, unit), slope, error in zip(varied, fit.values[1:], fit.errors[1:], strict=True):
        if np.isfinite(error):
            result.add(Value(name, slope, unit, error, len(time)))
    return result


@register_analysis("relaxation")
def relaxation(run: Run) -> Result:
    """The relaxation time for each amplitude and width, and its trend with both.

    A cell that did not relax kept over half of its change to the end of the read: lengthen
    read_time to tell a slow cell from a non-volatile one. One that relaxes before the meter has
    settled looks as if it did not switch.
    """
    found = decays(table := table_with(run, "amplitude", "width", "delay", "current"))
    timed = [(*pulse, each.time) for pulse, each in found.items() if each.time is not None]
    outcomes, times, errors, samples, *_ = map(list, zip(*found.values(), strict=True))
    return Result(
        Value("amplitude", [amplitude for amplitude, _ in found], "V"),
        Value("width", [width for _, width in found], "s"),
        Conclusion("outcome", outcomes),
        Value("relaxation_time", times, "s", errors, samples),
        Value("samples_fitted", samples),
        *trend(*np.array(timed).reshape(-1, 3).T).values(),
        Method("relaxation_method", _METHOD),
        figure=partial(_figure, table, found),
    )


def _figure(table: Table, found: dict[tuple[float, float], Decay]) -> Figure:
    panel = Panel(Axis("time after the pulse", "s"), Axis("current", "A"))
    after = table.where((table["status"] == 0) & (table["delay"] >= 0))
    stride = math.ceil(len(found) / _MOST_DRAWN)
    for pulse, rows in list(groups(after["amplitude"], after["width"]))[::stride]:
        decay, delay = found[pulse], after["delay"][rows]
        outcome = format_quantity(decay.time, "s", 3) if decay.time else decay.outcome
        label = f"{format_quantity(pulse[0], 'V')}, {format_quantity(pulse[1], 's')}: {outcome}"
        panel.points(delay, after["current"][rows], label)
        if decay.time:
            time = np.linspace(0, np.ptp(delay), 200)
            fitted = decay.level + decay.height * np.exp(-time / decay.time)
            panel.line(delay.min() + time, fitted, role="fit")
    return Figure("Relaxation", panel)
