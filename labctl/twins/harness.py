"""Plays a trace's stimulus on many cells at once, with no instrument in between."""

from typing import Any, NamedTuple

import numpy as np

from instruments.core.roles import Floats
from labctl.twins.data.traces import StimulusResponse
from simulated_backends.devices.base import PROBE, ROOM_TEMPERATURE, Cells, DeviceModel, Stimulus

_PULSER_RESISTANCE = 50.0
_AT_LIMIT = 2e-3  # relative
_MOST_TRIES = 14
_HALVINGS = 16


class Typical(np.random.Generator):
    """Draws the middle of each distribution, which gives a cell without variability."""

    def __init__(self) -> None:
        super().__init__(np.random.PCG64(0))

    def random(self, size: Any) -> Any:  # type: ignore[override]
        return np.full(size, 0.5)

    def normal(self, loc: Any, scale: Any, size: Any) -> Any:  # type: ignore[override]
        return np.zeros(size) + loc

    laplace = normal  # type: ignore[assignment]

    def lognormal(self, mean: Any, sigma: Any, size: Any) -> Any:  # type: ignore[override]
        return np.zeros(size) + np.exp(mean + sigma**2 / 2)

    def weibull(self, a: Any, size: Any) -> Any:  # type: ignore[override]
        return np.ones(size)


class Played(NamedTuple):
    readings: Floats  # one row for each cell, without read noise
    states: list[Cells]  # at each reading


def made(model: DeviceModel, level: Floats) -> Cells:
    """Cells without variability."""
    return model.create(level, Typical()) | {"stuck": np.zeros(len(level))}


def read_stimulus(trace: StimulusResponse) -> Stimulus:
    return Stimulus(trace.bias[0], 0.0, trace.kelvin)


def conducting(model: DeviceModel, count: int, at: Stimulus, current: Floats | float) -> Cells:
    """Cells at the level that comes closest to this current."""
    level = np.zeros(count)
    for halving in range(1, _HALVINGS + 1):
        trial = level + 0.5**halving
        is_below = np.abs(model.current(made(model, trial), at)) <= abs(current)
        level = np.where(is_below, trial, level)
    return made(model, level)


def starting(model: DeviceModel, trace: StimulusResponse, count: int, polarity: int) -> Cells:
    """A sweep that sets starts as made. Any other trace starts from its first clear reading."""
    known = np.flatnonzero(np.isfinite(trace.mean_curve))
    if trace.is_pulsed:
        current = trace.mean_curve[known[0]] * trace.bias[0]
        return conducting(model, count, read_stimulus(trace), current)
    row = known[len(known) // 20 + 1 :][:1]
    if trace.kind == "iv" and row.size and trace.voltage[row[0]] * polarity < 0:
        at = Stimulus(trace.voltage[row[0]], 0.0, trace.kelvin)
        return conducting(model, count, at, trace.typical[row[0]])
    return made(model, np.zeros(count))


def pulse_stimulus(
    model: DeviceModel, amplitude: Floats | float, kelvin: float = ROOM_TEMPERATURE
) -> Stimulus:
    is_gated = len(model.terminals) > 2
    return Stimulus(0.0, amplitude, kelvin) if is_gated else Stimulus(amplitude, 0.0, kelvin)


def play(
    model: DeviceModel,
    trace: StimulusResponse,
    cells: Cells,
    rng: np.random.Generator | None = None,
) -> Played:
    """With `rng`, cells vary from pulse to pulse and from sweep to sweep."""
    readings, states, sign = [], [], 0.0
    across = np.full(len(cells["stuck"]), np.inf)
    for row, (voltage, duration) in enumerate(zip(trace.voltage, trace.duration, strict=True)):
        if rng and (trace.is_pulsed or np.sign(voltage) != sign):
            cells = cells | model.redraw(cells, rng)
        sign = np.sign(voltage)
        if trace.is_pulsed:
            cells, reading = _pulse_and_read(model, cells, trace, row)
        elif trace.kind == "transfer":
            at = Stimulus(trace.bias[row], voltage, trace.kelvin)
            cells, reading = _hold(model, cells, at, duration)
        else:
            cells, reading, across = _limited(model, cells, trace, row, across)
        readings.append(reading)
        states.append(cells)
    return Played(np.array(readings).T, states)


def _hold(model: DeviceModel, cells: Cells, at: Stimulus, duration: float) -> tuple[Cells, Floats]:
    if duration > 0:
        cells = cells | model.advance(cells, at, np.full(len(cells["stuck"]), duration))
    return cells, model.current(cells, at)


def _pulse_and_read(
    model: DeviceModel, cells: Cells, trace: StimulusResponse, row: int
) -> tuple[Cells, Floats]:
    read = Stimulus(trace.bias[row], 0.0, trace.kelvin)
    if amplitude := trace.voltage[row]:
        at = pulse_stimulus(model, _loaded(model, cells, amplitude, trace), trace.kelvin)
        cells = cells | model.advance(cells, at, trace.duration[row])
        for at, duration in ((read._replace(voltage=0.0), trace.rest), (read, trace.read_time)):
            if duration > 0:
                cells = cells | model.advance(cells, at, duration)
    return cells, model.current(cells, read) / read.voltage


def _loaded(model: DeviceModel, cells: Cells, amplitude: float, trace: StimulusResponse) -> Floats:
    """What the generator's own resistance and any resistor leave of a pulse, by Newton's method."""
    volts, kelvin = np.full(len(cells["stuck"]), amplitude), trace.kelvin
    ohms = _PULSER_RESISTANCE + trace.series_resistor
    for _ in range(6 if trace.series_resistor else 2):
        here, beyond = (
            ohms * model.current(cells, pulse_stimulus(model, volts + nudge, kelvin))
            for nudge in (0.0, PROBE)
        )
        volts = volts - (volts + here - amplitude) / (1 + (beyond - here) / PROBE)
    return volts


def _limited(
    model: DeviceModel, cells: Cells, trace: StimulusResponse, row: int, guess: Floats
) -> tuple[Cells, Floats, Floats]:
    """A cell gets the voltage at which it ends the step on the limit, or on the resistor's line.

    That voltage is returned as the next step's guess. It is infinite for cells below the limit.
    """
    voltage, duration, limit = trace.voltage[row], trace.duration[row], trace.limit[row]
    full, sign = abs(voltage), np.sign(voltage)
    most = min(limit, full / trace.series_resistor) if trace.series_resistor else limit
    volts, low, high = np.minimum(guess, full), np.zeros(len(guess)), np.full(len(guess), np.inf)
    last = None
    for _ in range(_MOST_TRIES):
        after, current = _hold(model, cells, Stimulus(sign * volts, 0.0, trace.kelvin), duration)
        excess = np.log(np.clip(np.abs(current) / limit, 1e-30, 1e30))
        if trace.series_resistor and full:
            needed = volts + trace.series_resistor * np.abs(current)
            excess = np.maximum(excess, np.log(needed / full))
        settled = (np.abs(excess) < _AT_LIMIT) | ((excess < 0) & (volts == full))
        if settled.all():
            break
        low, high = np.where(excess < 0, volts, low), np.where(excess > 0, volts, high)
        power = (excess - last[1]) / np.log(volts / last[0]) if last else np.ones(len(volts))
        aimed = np.minimum(volts * np.exp(-excess / np.clip(power, 1, 1e3)), full)
        aimed = np.where((aimed > low) & (aimed < high), aimed, (low + np.minimum(high, full)) / 2)
        last, volts = (volts, excess), np.where(settled, volts, aimed)
    else:  # a cell that snaps on is left just short of it, and gets there in the next steps
        volts = np.where(settled, volts, low)
        after, current = _hold(model, cells, Stimulus(sign * volts, 0.0, trace.kelvin), duration)
        left = (full - volts) / trace.series_resistor if trace.series_resistor else limit
        current = np.where(settled, current, sign * left)
    return after, np.clip(current, -most, most), np.where(volts < full, volts, np.inf)
