"""Fits the general pulse-response model, which needs no preset to start from."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from labctl.analysis.core.fitting import fit_curve
from labctl.analysis.core.series import rms
from labctl.analysis.tables.temperature import ROOM_CELSIUS
from labctl.twins.data.conditions import AssumedConditions
from labctl.twins.data.gathering import FitData
from labctl.twins.data.scatter import Deviations, deviations, separate
from labctl.twins.data.traces import FEWEST_REPEATS, StimulusResponse
from labctl.twins.harness import made
from labctl.twins.twin import Twin, TwinAgreement
from labctl.twins.variability import fit_noise_levels
from simulated_backends.arrays.bulk import read_variance
from simulated_backends.devices.base import Stimulus
from simulated_backends.devices.pulse_response import PulseResponse, Response, accrued, dose

_REFERENCE_SPREAD, _REFERENCE_STUCK = 0.1, 0.01
_RAMP = 0.9  # amplitudes that span more than this share of the largest show the threshold
_STEEPEST = 1e4  # in e-foldings across a train
_LEAST_TRAVEL = 0.05  # of the range


class _Pulse(NamedTuple):
    """The largest pulse of one polarity."""

    amplitude: float
    width: float
    threshold: float
    is_ramped: bool
    train: float  # the most pulses in a train


class _Mean(NamedTuple):
    """dG/dn = drift − rate G, in siemens. Index 0 is up."""

    drift: Floats
    rate: Floats
    pulses: list[_Pulse]
    curves: list[Floats]

    @property
    def ends(self) -> tuple[float, float]:
        every = np.concatenate(self.curves)
        return max(float(every.min()), 0.0), float(every.max())

    @property
    def middle_step(self) -> float:
        """The geometric mean of both ways, as a share of the range."""
        low, high = self.ends
        steps = np.abs(self.drift - self.rate * (low + high) / 2) / (high - low)
        return float(np.sqrt(steps.prod()))


def _without_resistor(trace: StimulusResponse) -> StimulusResponse:
    """With the amplitudes that the cell feels in the middle of its range."""
    share = 1 / (1 + trace.series_resistor * float(np.nanmean(trace.typical)))
    return replace(trace, voltage=share * trace.voltage, series_resistor=0.0)


def fit_general(data: FitData, conditions: AssumedConditions) -> Twin:
    traces = list(map(_without_resistor, data.pulsed))
    if not traces:
        raise Refused(
            "pulse-response is fitted to reads between pulses, and these files hold none. Add "
            "such a file, pass data=pulses if they are, or fit a model such as rram."
        )
    if len(temperatures := sorted({each.celsius for each in traces})) > 1:
        raise Refused(
            f"These runs were made at {' and '.join(f'{each:g}' for each in temperatures)} °C, and "
            "pulse-response does not change with temperature. Fit the runs of one temperature."
        )
    mean = _fit_mean(traces, data.polarity or 1)
    low, high = mean.ends
    span = high - low
    own = {name: _fit_device(each, data.polarity or 1) for name, each in _by_device(traces).items()}
    trains = [each for _, fit in own.values() for each in fit]
    rates = [mean.rate[int(_is_falling(each, mean))] for each in trains]
    noise = separate(trains, rates)
    # A bound at the very end of the mean curve would push the scatter there to one side.
    walked = max(accrued(2 * rate, p.train) for rate, p in zip(mean.rate, mean.pulses, strict=True))
    beyond = max(max(np.nanmax(t.readings) - high, low - np.nanmin(t.readings), 0) for t in traces)
    steps = (mean.drift - mean.rate * [low, high]) * [1, -1] / span
    up, down = (
        Response(
            amplitude=pulse.amplitude,
            width=pulse.width,
            threshold=pulse.threshold,
            step=step,
            bend=rate / step,
            step_noise=noise.step / span,
        )
        for pulse, step, rate in zip(mean.pulses, steps, mean.rate, strict=True)
    )
    model = PulseResponse(
        off_conductance=low,
        on_conductance=high,
        overshoot=min(2 * noise.step * float(np.sqrt(walked)), beyond) / span,
        up=up,
        down=down,
        wander=noise.wander / span,
        wander_pulses=noise.wander_pulses,
        read_noise=tuple(noise.read / span * _noise_shape(trains, low, span)),
        read_time=conditions.get("read_time"),
        flicker=0.0,
        off_spread=_REFERENCE_SPREAD * span / max(low, span),
        range_spread=_REFERENCE_SPREAD,
        step_spread=_REFERENCE_SPREAD,
        stuck_fraction=_REFERENCE_STUCK,
    )
    fitted = ["off_conductance", "on_conductance", "read_noise", "wander", "wander_pulses"]
    for way, pulse in zip(("up", "down"), mean.pulses, strict=True):
        names = ("step", "bend", "step_noise", *["threshold"] * pulse.is_ramped)
        fitted += [f"{way}.{name}" for name in names]
    twin = Twin(model, fitted, list(map(TwinAgreement, traces, mean.curves)))
    _adopt_noise_levels(twin, model, data)
    _adopt_device_spreads(twin, [fit for fit, _ in own.values() if fit])
    twin.notes.append(
        "The twin is ohmic. That a pulse acts in proportion to its width, and to the square of its "
        "excess over the threshold, is assumed."
    )
    if not data.retention:
        twin.notes.append(model.ageing_note())
    if temperatures != [ROOM_CELSIUS]:
        twin.notes.append(
            f"At any temperature it acts as the device did at {temperatures[0]:g} °C."
        )
    if len(traces) < len(data.traces):
        twin.notes.append("This model takes nothing from sweeps, so they were left out.")
    return twin


def _by_device(traces: Sequence[StimulusResponse]) -> dict[str, list[StimulusResponse]]:
    found = defaultdict(list)
    for trace in traces:
        for device, own in trace.each_device().items():
            found[device].append(own)
    return found


def _fit_device(
    traces: list[StimulusResponse], polarity: int
) -> tuple[_Mean | None, list[Deviations]]:
    """One device's own curve, if it went both ways, and its scatter about it."""
    try:
        mean = _fit_mean(traces, polarity)
    except Refused:
        mean = None
    curves = mean.curves if mean else [each.mean_curve for each in traces]
    return mean, [found for each in zip(traces, curves, strict=True) for found in deviations(*each)]


def _is_falling(train: Deviations, mean: _Mean) -> bool:
    return bool(train.trace.voltage[train.rows[-1]] * mean.pulses[0].amplitude < 0)


def _noise_shape(trains: Sequence[Deviations], low: float, span: float) -> Floats:
    """The scatter from read to read at each end of the range, over its mean."""
    if not trains:
        return np.ones(2)
    level = np.concatenate([(t.trace.mean_curve[t.rows[1:]] - low) / span for t in trains])
    size = np.concatenate([np.abs(np.diff(t.values)).mean(axis=0) for t in trains])
    line = np.linalg.lstsq(np.c_[1 - level, level], size)[0].clip(0)
    return np.asarray(line / (rms(line[0] + level * (line[1] - line[0])) or 1.0))


def _adopt_noise_levels(twin: Twin, model: PulseResponse, data: FitData) -> None:
    """The 1/f noise that a trace shows was part of the reads' scatter too, so it is taken off."""
    fit_noise_levels(twin, data.noise)
    ends = made(twin.model, np.array([0.0, 1.0]))
    _, flicker = read_variance(twin.model, ends, Stimulus(1.0), model.read_time)
    left = (
        np.square(model.read_noise) - flicker / (model.on_conductance - model.off_conductance) ** 2
    )
    twin.adopt({"read_noise": tuple(np.sqrt(left.clip(0)).tolist())})


def _adopt_device_spreads(twin: Twin, devices: list[_Mean]) -> None:
    if len(devices) >= FEWEST_REPEATS:
        values = np.array([(m.ends[0], m.ends[1] - m.ends[0], m.middle_step) for m in devices])
        spreads = values.std(axis=0, ddof=1) / np.maximum(values.mean(axis=0), 1e-300)
        names = ("off_spread", "range_spread", "step_spread")
        twin.adopt(dict(zip(names, spreads.tolist(), strict=True)))


def _largest_pulse(traces: Sequence[StimulusResponse], sign: int, way: str) -> _Pulse:
    trains = [(t, rows[1:]) for t in traces for rows in t.trains if t.voltage[rows[-1]] * sign > 0]
    if not trains:
        raise Refused(
            f"These files hold no pulses that take the conductance {way}, and a twin needs both "
            "ways. Add such a file, or name the columns: potentiation=COLUMN depression=COLUMN."
        )
    volts = np.concatenate([np.abs(t.voltage[rows]) for t, rows in trains])
    widths = np.concatenate([t.duration[rows] / t.pulses[rows] for t, rows in trains])
    largest, read = float(volts.max()), max(abs(each.bias[0]) for each in traces)
    if largest <= read:
        raise Refused(
            f"Pulses of {largest:g} V are no larger than the reads at {read:g} V. Pass "
            "set_amplitude, reset_amplitude and read_voltage as they were."
        )
    most = max(float(t.pulses[rows].sum()) for t, rows in trains)
    is_ramped = bool(volts.min() < _RAMP * largest)
    return _Pulse(sign * largest, float(widths.max()), (largest + read) / 2, is_ramped, most)


def _fit_mean(traces: Sequence[StimulusResponse], polarity: int) -> _Mean:
    """Each trace has its own start, and each of its trains goes on from the last."""
    pulses = [_largest_pulse(traces, polarity, "up"), _largest_pulse(traces, -polarity, "down")]
    ramped = [way for way in (0, 1) if pulses[way].is_ramped]
    lengths = np.array([each.train for each in pulses])
    typical = np.concatenate([each.typical for each in traces])
    low, span = np.nanmin(typical), np.nanmax(typical) - np.nanmin(typical)
    level, known = (typical - low) / span, np.isfinite(typical)

    def with_thresholds(values: Sequence[float] | Floats) -> list[_Pulse]:
        new = dict(zip(ramped, values[4:], strict=False))
        return [p._replace(threshold=new.get(way, p.threshold)) for way, p in enumerate(pulses)]

    def curves(values: Sequence[float] | Floats) -> list[Floats]:
        drift, rate = np.reshape(values[:4], (2, 2)) / lengths
        now = with_thresholds(values)
        return [_curve(each, (each.typical - low) / span, drift, rate, now) for each in traces]

    read = max(abs(each.bias[0]) for each in traces)
    guess = [2.0, -0.5, 1.5, 1.5, *(pulses[way].threshold for way in ramped)]
    bounds = [(-_STEEPEST, _STEEPEST)] * 4
    bounds += [(read, 0.99 * abs(pulses[way].amplitude)) for way in ramped]
    repeats = np.concatenate([np.full(len(t.voltage), len(t.readings)) for t in traces])
    values = fit_curve(
        lambda rows, *values: np.concatenate(curves(values))[rows],
        np.flatnonzero(known),
        level[known],
        guess,
        tuple(np.transpose(bounds)),
        repeats[known] ** -0.5,
    ).values
    drift, rate = np.reshape(values[:4], (2, 2)) / lengths
    fitted = [low + span * each for each in curves(values)]
    mean = _Mean(drift * span + rate * low, rate, with_thresholds(values), fitted)
    _check_both_ways(mean, lengths)
    return mean


def _curve(
    trace: StimulusResponse, level: Floats, drift: Floats, rate: Floats, pulses: list[_Pulse]
) -> Floats:
    """From the start that suits the measured `level` best. The curve is linear in its start, so
    that needs no search, which would slow down with every further trace."""
    parts = np.outer([0.0, 1.0], np.ones(len(level)))  # from a start at 0, and per unit of start
    for rows in trace.trains:
        way, first, rest = int(trace.voltage[rows[-1]] * pulses[0].amplitude < 0), rows[0], rows[1:]
        amplitude, width, threshold, *_ = pulses[way]
        doses = dose(trace.voltage[rest], trace.duration[rest] / width, amplitude, threshold)
        step = [drift[way], 0.0] - rate[way] * parts[:, first]
        parts[:, rest] = parts[:, [first]] + np.outer(step, accrued(rate[way], doses.cumsum()))
    known = np.isfinite(level)
    from_zero, share = parts[:, known]
    start = share @ (level[known] - from_zero) / max(share @ share, 1e-300)
    return np.asarray(parts[0] + np.clip(start, -1.0, 2.0) * parts[1])


def _check_both_ways(mean: _Mean, lengths: Floats) -> None:
    low, high = mean.ends
    travel = (mean.drift - mean.rate * [low, high]) * [1, -1] * accrued(mean.rate, lengths)
    if not high > low or (travel < _LEAST_TRAVEL * (high - low)).any():
        raise Refused(
            "The pulses do not take the conductance up with one polarity and down with the other. "
            "Check the order of the rows, and name the columns as potentiation=COLUMN "
            "depression=COLUMN, or resistance=COLUMN if they are in ohms."
        )
