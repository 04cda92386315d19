"""Scales a model's spreads and noise until simulated cells scatter as the data do."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from instruments.core.roles import Floats
from instruments.core.units import ZERO_CELSIUS
from labctl.analysis.switching.cycles import switching_cycles
from labctl.twins.data.scatter import Scatter, deviations, separate
from labctl.twins.data.traces import FEWEST_REPEATS, NoiseLevel, StimulusResponse
from labctl.twins.harness import conducting, play, read_stimulus, starting
from labctl.twins.parameters import Recipe, changed, numbers_of
from labctl.twins.twin import Twin
from simulated_backends.arrays.bulk import read_variance
from simulated_backends.devices.base import DeviceModel, Stimulus

_CELLS = 100
_ROUNDS = 4
_CLOSE = 0.08
_LARGEST_CHANGE = 3.0  # of a spread, in one round
_FEWEST_CYCLES = 5
_SLOW = 8  # one part in so many of a train's cosines
_LARGEST_FANO = 3.0  # more white noise than this is not shot noise
_NUDGE = 0.1
_NOTICEABLE = 0.2  # the least share of a noise term that a parameter must explain
_READ_TIME = 1e-3


def fit_cycle_spreads(twin: Twin, recipe: Recipe, polarity: int) -> None:
    """From the device with the most repeats, of each kind of data."""
    by_kind = {}
    own = [(t, c.curve) for c in twin.comparisons for t in c.trace.each_device().values()]
    for trace, curve in sorted(own, key=lambda each: each[0].readings.size):
        by_kind[trace.kind] = trace, curve
    if "iv" in by_kind and len((swept := by_kind["iv"][0]).readings) >= _FEWEST_CYCLES:
        _match(twin, swept, polarity, lambda each: _sweep_spreads(each, recipe))
    if "pulses" in by_kind and hasattr(twin.model, "cycle_spread"):
        pulsed = by_kind["pulses"][0]
        if len(pulsed.readings) >= FEWEST_REPEATS:
            _match(
                twin,
                pulsed,
                polarity,
                lambda each: {"cycle_spread": _scatter(twin.model, each).step or np.nan},
            )
        _match_read_noise(twin, pulsed)


def fit_device_spreads(twin: Twin, polarity: int) -> None:
    """Each device's size and speed, to first order about the twin."""
    found = defaultdict(list)
    for trace, _ in twin.comparisons:
        cells = starting(twin.model, trace, 3, polarity)
        if len(set(trace.devices)) < FEWEST_REPEATS or not cells.keys() >= {"size", "speed"}:
            continue
        cells |= {"size": np.exp([0, _NUDGE, 0]), "speed": np.exp([0, 0, _NUDGE])}
        middle, *nudged = trace.compared(play(twin.model, trace, cells).readings)
        slopes = np.transpose(nudged - middle) / _NUDGE
        for own in trace.each_device().values():
            known = np.isfinite(apart := trace.compared(own.typical) - middle)
            if trace.is_pulsed:
                size, speed = np.linalg.lstsq(slopes[known], apart[known])[0]
                found["step_spread"].append(speed)
            else:  # where a sweep switches tells of thresholds, and little of speed
                known &= slopes[:, 0] > slopes[:, 0].max() / 2
                size = np.median(apart[known] / slopes[known, 0])
            found["range_spread"].append(size)
    twin.adopt({name: float(np.std(values, ddof=1)) for name, values in found.items()})


def fit_noise_levels(twin: Twin, levels: Sequence[NoiseLevel]) -> None:
    """The 1/f parameters, and the Fano factor of a model that has one."""
    for term, prefix in (("flicker", "flicker"), ("white", "fano")):
        if shown := [each for each in levels if np.isfinite(getattr(each, term))]:
            wanted = np.array([getattr(each, term) for each in shown])
            predicted = partial(noise_terms, shown, term)
            values = _scaled(twin.model, prefix, predicted, wanted)
            if values.get("fano", 0) < _LARGEST_FANO:
                twin.adopt(values)
            ratio = np.median(predicted(twin.model) / wanted)
            twin.notes.append(f"The twin's {term} noise is {ratio:.2g} times that measured.")


def noise_terms(levels: Sequence[NoiseLevel], term: str, model: DeviceModel) -> Floats:
    """The model's `white` or `flicker`, scaled to each current, which its range may not hold."""
    found = []
    for level in levels:
        at = Stimulus(level.voltage, 0.0, level.celsius + ZERO_CELSIUS)
        cells = conducting(model, 1, at, level.current)
        ratio = np.abs(level.current / model.current(cells, at))
        found.append(getattr(model.noise(cells, at), term) * ratio ** (1 + (term == "flicker")))
    return np.concatenate(found)


def _scaled(
    model: DeviceModel, prefix: str, predicted: Callable[[DeviceModel], Floats], wanted: Floats
) -> dict[str, float]:
    """Those parameters that start with `prefix` and that matter here, times a common factor."""
    every = {n: v or 1.0 for n, v in numbers_of(model).items() if n.startswith(prefix)}
    whole = predicted(changed(model, every))
    parts = {name: whole - predicted(changed(model, every | {name: 0.0})) for name in every}
    total = sum(parts.values())
    first = {n: every[n] for n, part in parts.items() if (part > _NOTICEABLE * total).any()}
    without = predicted(changed(model, dict.fromkeys(first, 0.0)))
    added = predicted(changed(model, first)) - without
    if not (clear := (added > 0) & (wanted - without > _NOTICEABLE * wanted)).any():
        return {}
    factor = float(np.median((wanted - without)[clear] / added[clear]))
    return {name: value * factor for name, value in first.items()}


def _match(
    twin: Twin,
    trace: StimulusResponse,
    polarity: int,
    spreads: Callable[[StimulusResponse], dict[str, float]],
) -> None:
    wanted = {name: value for name, value in spreads(trace).items() if np.isfinite(value)}
    for _ in range(_ROUNDS if wanted else 0):
        model, rng = twin.model, np.random.default_rng(0)
        cells = starting(model, trace, _CELLS, polarity)
        if trace.voltage.min() < 0 < trace.voltage.max():  # a cycle starts where the last ended
            cells = play(model, trace, cells, rng).states[-1]
        readings = play(model, trace, cells, rng).readings
        got = spreads(replace(trace, readings=readings, devices=trace.devices[:1] * _CELLS))
        ratios = {name: wanted[name] / got[name] for name in wanted if got[name] > 0}
        bounded = {n: np.clip(r, 1 / _LARGEST_CHANGE, _LARGEST_CHANGE) for n, r in ratios.items()}
        twin.adopt({name: getattr(model, name) * ratio for name, ratio in bounded.items()})
        if all(abs(ratio - 1) < _CLOSE for ratio in ratios.values()):
            return


def _sweep_spreads(trace: StimulusResponse, recipe: Recipe) -> dict[str, float]:
    """The mean distance from the median, in logarithms, which one odd cycle hardly moves."""
    if not recipe.spreads:
        return {}
    repeats, points = trace.readings.shape
    cycle, voltage = np.repeat(np.arange(repeats), points), np.tile(trace.voltage, repeats)
    cycles = switching_cycles(voltage, trace.readings.ravel(), cycle=cycle)
    found = {}
    for name, result in recipe.spreads.items():
        logs = np.log(np.abs([getattr(each, result) for each in cycles]))
        logs = logs[np.isfinite(logs)]
        enough = len(logs) >= _FEWEST_CYCLES
        found[name] = float(np.abs(logs - np.median(logs)).mean()) if enough else np.nan
    return found


def _scatter(model: DeviceModel, trace: StimulusResponse) -> Scatter:
    """What is slow may be the model's misfit or the cell's history, so only the quick part counts.

    Each repeat is compared with the model's curve from that repeat's own first read.
    """
    volts, first = trace.bias[0], np.nan_to_num(trace.readings[:, 0], nan=trace.mean_curve[0])
    cells = conducting(model, len(first), read_stimulus(trace), first * volts)
    expected = play(model, trace, cells).readings
    apart = replace(trace, readings=trace.readings - expected)
    trains = [
        each._replace(slowest=max(len(each.rows) // _SLOW, each.slowest))
        for each in deviations(apart, apart.mean_curve)
    ]
    return separate(trains, [0.0] * len(trains))


def _match_read_noise(twin: Twin, trace: StimulusResponse) -> None:
    """Reads that scatter more than the model's raise its 1/f noise. Quieter ones leave it."""
    at, volts, noise = read_stimulus(trace), trace.bias[0], _scatter(twin.model, trace)
    cells = conducting(twin.model, 1, at, float(np.nanmean(trace.typical)) * volts)

    def variance(model: DeviceModel) -> Floats:
        return np.asarray(np.add(*read_variance(model, cells, at, _READ_TIME)))

    wanted = np.array([noise.read * volts]) ** 2
    if wanted > variance(twin.model) and (
        values := _scaled(twin.model, "flicker", variance, wanted)
    ):
        twin.adopt(values)
        twin.notes.append("The scatter of the reads, the instrument's included, is taken as 1/f.")
