"""A twin's device profile, which goes no further than its data did."""

import math
from typing import Any

import numpy as np

from instruments.core.profile import STEP_UNITS, Profile
from instruments.core.roles import Floats
from instruments.core.units import format_quantity
from labctl.analysis.tables.temperature import ROOM_CELSIUS
from labctl.twins.data.gathering import FitData
from labctl.twins.data.traces import StimulusResponse
from labctl.twins.harness import conducting, made, play, pulse_stimulus, starting
from labctl.twins.options import FitOptions
from labctl.twins.twin import Twin
from simulated_backends.devices.base import DeviceModel, Stimulus
from simulated_backends.devices.pulse_response import PulseResponse

_NOMINAL_PULSES, _CROSSED = 32, 0.9  # training and write-verify count on this response
_WIDTHS = np.geomspace(100e-9, 1.0, 400)
_HEADROOM = 3.0  # of a compliance over the typical read, for cells that conduct better
_LEVELS = np.linspace(0.1, 0.7, 4)  # of the range

TomlTable = dict[str, Any]


def profile_of(
    twin: Twin, data: FitData, base: Profile | None, options: FitOptions, name: str
) -> TomlTable:
    """Adds to the twin's notes what it had to choose."""
    model, traces = twin.model, [each.trace for each in twin.comparisons]
    base = base or Profile.model_validate({"limits": {"top": {"voltage": (0, 0), "current": 1}}})
    is_gated = len(model.terminals) > 2
    driven = [each.bias for each in traces] + [[each.voltage for each in data.noise]]
    switched = np.concatenate([[0.0], *(each.voltage for each in traces)])
    reached = np.concatenate([[0.0], *driven, [] if is_gated else switched])
    read = _read_voltage(traces, options.read_voltage or base.read.voltage, reached)
    polarity = data.polarity or int(np.sign(base.set.amplitude or 1))
    low, high = _conductance_range(twin, read, polarity)
    current = max(_most_current(traces, data), _HEADROOM * high * abs(read))

    limits = {base.drive: _limits(reached, current)}
    if base.gate:
        limits[base.gate] = _limits(switched, base.limits[base.gate].current)
    read_time = getattr(model, "read_time", base.read.time)
    table: TomlTable = {
        "name": name,
        **base.model_dump(include={"drive", "reference", "gate", "pulsed", "area"}),
        "read": _in_units(voltage=read, compliance=current, time=read_time),
        "limits": limits,
    }
    if high > low:
        table["conductance"] = [format_quantity(each, "S") for each in (low, high)]
        table["levels"] = [format_quantity(low + each * (high - low), "S") for each in _LEVELS]
    amplitudes = []
    for way, sign, ends in (("set", polarity, (low, high)), ("reset", -polarity, (high, low))):
        if not (farthest := float((switched * sign).max())):
            twin.notes.append(f"The data never {way} the device, so the profile has no {way}.")
            continue
        measured = _measured_pulse(traces, sign)
        amplitude = sign * min(abs(base.get(f"{way}.amplitude") or farthest), farthest)
        amplitude, width = measured or (amplitude, base.get(f"{way}.width") or _WIDTHS[0])
        nominal = _nominal_width(model, amplitude, read, *ends) or width
        if measured:
            burst = options.burst or max(math.ceil(nominal / width), 1)
        else:
            burst, width = 1, nominal
            twin.notes.append(f"No {way} pulse was measured, so the profile's is a guess.")
        compliance = min([current, *(t.limit[t.voltage * sign > 0].min(initial=1) for t in traces)])
        table[way] = _in_units(
            voltage=sign * farthest, compliance=compliance, amplitude=amplitude, width=width
        )
        if burst > 1:
            table[way]["burst"] = burst
            twin.notes.append(f"Training and `program` take {burst} {way} pulses as one step.")
        amplitudes.append(abs(amplitude))
    if amplitudes:
        harmless = min(base.disturb_limit or math.inf, min(amplitudes) / 2)
        table["disturb_limit"] = format_quantity(harmless, "V")
    return {key: value for key, value in table.items() if value is not None}


def _in_units(**values: float) -> TomlTable:
    return {name: format_quantity(float(each), STEP_UNITS[name]) for name, each in values.items()}


def _limits(voltages: Floats, current: float) -> TomlTable:
    ends = [format_quantity(float(each), "V") for each in (voltages.min(), voltages.max())]
    return {"voltage": ends, "current": format_quantity(current, "A")}


def _read_voltage(traces: list[StimulusResponse], usual: float | None, reached: Floats) -> float:
    if biased := [each.bias for each in traces if each.bias.any()]:
        # Of one polarity, as output curves that run both ways have their middle at 0 V.
        sides = biased[0][biased[0] > 0], biased[0][biased[0] < 0]
        return float(np.median(max(sides, key=len)))
    if usual and reached.min() <= usual <= reached.max():
        return usual
    farthest = float(reached[np.abs(reached).argmax()])
    return math.copysign(min(abs(usual or farthest), abs(farthest)), farthest)


def _most_current(traces: list[StimulusResponse], data: FitData) -> float:
    """Pulse currents are not recorded, so those are taken as ohmic."""
    swept = [np.nanmax(np.abs(t.readings)) for t in traces if not t.is_pulsed]
    pulsed = [np.nanmax(t.readings) * np.abs(t.voltage).max() for t in traces if t.is_pulsed]
    return float(max([*swept, *pulsed, *(abs(each.current) for each in data.noise)]))


def _conductance_range(twin: Twin, read: float, polarity: int) -> tuple[float, float]:
    """What the twin covers under the data's stimuli, the pulses if there are any, read at 25 °C."""
    model, at = twin.model, Stimulus(read)
    pulsed = [each for each in twin.comparisons if each.trace.is_pulsed]
    driving = pulsed or [each for each in twin.comparisons if each.trace.kind == "iv"]
    is_as_fitted = isinstance(model, PulseResponse) or all(
        each.trace.celsius == ROOM_CELSIUS for each in pulsed
    )
    if pulsed and is_as_fitted:
        values = np.concatenate([each.curve for each in pulsed])
    elif driving:
        with np.errstate(all="ignore"):
            played = [play(model, t, starting(model, t, 1, polarity)) for t, _ in driving]
        values = np.array([model.current(s, at) for each in played for s in each.states]) / read
    else:
        values = model.current(made(model, np.array([0.0, 1.0])), at) / read
    low, high = max(float(values.min()), 0.0), float(values.max())
    return (low, high) if high > 1.01 * low else (high, high)


def _measured_pulse(traces: list[StimulusResponse], sign: int) -> tuple[float, float] | None:
    """The highest, and of those the widest."""
    pulses = [
        (float(t.voltage[row] * sign), float(t.duration[row] / t.pulses[row]))
        for t in traces
        for row in np.flatnonzero(t.pulses * t.voltage * sign > 0)
    ]
    return (sign * max(pulses)[0], max(pulses)[1]) if pulses else None


def _nominal_width(
    model: DeviceModel, amplitude: float, read: float, start: float, end: float
) -> float | None:
    """The shortest at which 32 pulses cross 90 % of the range, if any does."""
    cells = conducting(model, len(_WIDTHS), Stimulus(read), start * read)
    with np.errstate(all="ignore"):
        cells |= model.advance(cells, pulse_stimulus(model, amplitude), _NOMINAL_PULSES * _WIDTHS)
        crossed = (model.current(cells, Stimulus(read)) / read - start) / (end - start) >= _CROSSED
    return float(f"{_WIDTHS[crossed][0]:.2g}") if crossed.any() and start != end else None
