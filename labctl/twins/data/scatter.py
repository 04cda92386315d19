"""Tells the noise of reads from that of steps, by how each spreads over frequency."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from instruments.core.roles import Floats, Indices
from labctl.twins.data.traces import FEWEST_REPEATS, StimulusResponse

_TAKEN_BY_FIT = 3  # the slowest cosines, which a fitted curve has removed from a lone train
_WORTH_A_TERM = 6.0  # in log-likelihood
_SHORTEST = 6


class Deviations(NamedTuple):
    """Of one train's repeats from their mean, one row each."""

    trace: StimulusResponse
    rows: Indices
    values: Floats
    slowest: int  # the first cosine that can be trusted


class Scatter(NamedTuple):
    """Standard deviations, in the units of the readings."""

    read: float
    step: float  # that one pulse adds for good
    wander: float
    wander_pulses: float


def deviations(trace: StimulusResponse, curve: Floats) -> Iterator[Deviations]:
    """Too few repeats have no mean of their own, and `curve` stands in for it."""
    repeats = len(trace.readings)
    has_mean = repeats >= FEWEST_REPEATS
    apart = trace.readings - curve
    if has_mean:
        apart = (trace.readings - trace.typical) * np.sqrt(repeats / (repeats - 1))
    for train in trace.trains:
        rows = train[np.isfinite(apart[:, train]).all(axis=0)]
        if len(rows) >= _SHORTEST:
            yield Deviations(trace, rows, apart[:, rows], 1 if has_mean else _TAKEN_BY_FIT)


def separate(trains: Sequence[Deviations], rates: Sequence[float]) -> Scatter:
    """Maximum likelihood, on each train's cosine transform. `rates` are the shares of a deviation
    that one pulse of each train takes back.

    Read noise is white, step noise is a random walk, and wander is a walk that soon forgets.
    """
    from scipy.fft import dct
    from scipy.optimize import minimize

    parts = []
    for (trace, rows, values, slowest), rate in zip(trains, rates, strict=True):
        power = (dct(values, norm="ortho") ** 2).mean(axis=0)
        angle = np.pi * np.arange(len(rows)) / len(rows)
        steady = np.outer([len(values), trace.pulses[rows[1:]].mean(), max(rate, 0)], angle**0)
        parts.append(np.vstack([power, angle, steady])[:, slowest:])
    if not parts or not (table := np.hstack(parts))[0].any():
        return Scatter(0.0, 0.0, 0.0, 1.0)
    power, angle, weight, pulses, rate = table
    unit = power.mean()

    def walk(rate: Floats | float) -> Floats:
        kept = np.exp(-rate * pulses)
        added = pulses * np.where(kept < 1, (1 - kept**2) / (2 * rate * pulses + 1e-300), 1)
        return np.asarray(added / (1 + kept**2 - 2 * kept * np.cos(angle)))

    lasting = walk(rate)

    def cost(logs: Floats) -> float:
        read, step, *wander = np.exp(logs)
        expected = read + step * lasting
        if wander:
            expected += wander[0] * 2 / wander[1] * walk(1 / wander[1])
        return float(weight @ (np.log(expected) + power / unit / expected)) / 2

    bounds = [(-25.0, 5.0)] * 2
    plain = minimize(cost, [-1.0, -3.0 - np.log(pulses.mean())], bounds=bounds)
    read, step, wander, fading = *np.exp(plain.x), 0.0, 1.0
    steps_alone = float(np.average(power / unit / lasting, weights=weight))
    if (
        cost(np.log([1e-30, steps_alone])) - plain.fun < _WORTH_A_TERM
        and read < step * lasting.min()
    ):
        read, step = 0.0, steps_alone
    # Wander that is quicker than two reads is read noise, and what outlasts a train is not wander.
    quickest, slowest_fading = 2 * pulses.mean(), np.pi / angle.min() * pulses.mean() / 4
    if slowest_fading > 2 * quickest:
        span = np.log([quickest, slowest_fading])
        start = [plain.x[0], plain.x[1] - 2, -1.0, span.mean()]
        full = minimize(cost, start, bounds=[*bounds, bounds[0], tuple(span)])
        if plain.fun - full.fun > _WORTH_A_TERM:
            read, step, wander, fading = np.exp(full.x)
    return Scatter._make([*np.sqrt(unit * np.array([read, step, wander])).tolist(), float(fading)])
