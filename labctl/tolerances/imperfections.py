"""The ways in which a device falls short: how large each is, and how to scale it."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from instruments.core.roles import Floats
from instruments.core.units import ZERO_CELSIUS
from labctl.tolerances.variant import Variant
from labctl.twins.harness import conducting, made, pulse_stimulus
from labctl.twins.parameters import changed, numbers_of
from simulated_backends.arrays.bulk import read_variance
from simulated_backends.devices.base import ROOM_TEMPERATURE, Cells, Stimulus
from simulated_backends.devices.pulse_response import PulseResponse, Response

_MOST_BITS, _FEWEST_BITS = 16, 2
_SAMPLE = 2000  # cells whose steps give the step noise
NEGLIGIBLE = 1e-5  # a level
_FINEST_STEP = 0.25  # of the profile's: the 8-bit read after a pulse would not see a finer one
_STEP_NOISES = (
    *("cycle_spread", "up.step_noise", "down.step_noise", "wander"),
    *("set_deviation", "growth_deviation", "rupture_deviation", "thinning_spread"),
)


class Imperfection(NamedTuple):
    """Its level is 0 in a perfect device. `scaled` takes it away with a factor of 0."""

    name: str
    meaning: str  # of its level
    level: Callable[[Variant], float]
    scaled: Callable[[Variant, float], Variant]
    worst: float  # no higher level is tried
    in_bits: bool = False  # the level is 2^-bits, and otherwise a share

    def shown(self, level: float) -> float:
        """In its `unit`."""
        return -math.log2(level) if self.in_bits else 100 * level

    @property
    def unit(self) -> str:
        return "bits" if self.in_bits else "%"


def imperfections_of(device: Variant, is_trained_in_cells: bool) -> list[Imperfection]:
    """Those that the device has, and that its model lets one change."""
    found = [*_OF_ANY_DEVICE]
    if isinstance(device.model, PulseResponse):
        found += _OF_PULSE_RESPONSE
    if is_trained_in_cells:  # write-verify shortens its pulses anyway
        found.append(_STEP_SIZE)
    return [each for each in found if each.level(device) > NEGLIGIBLE]


def _parameters(name: str, meaning: str, worst: float, *names: str) -> Imperfection:
    """One whose level is the first of some parameters that scale together."""
    return Imperfection(
        name, meaning, lambda device: getattr(device.model, names[0], 0.0), _scaling(*names), worst
    )


def _scaling(*names: str) -> Callable[[Variant, float], Variant]:
    def scaled(device: Variant, factor: float) -> Variant:
        own = numbers_of(device.model)
        return device.having({name: own[name] * factor for name in names if name in own})

    return scaled


def _read(device: Variant) -> Stimulus:
    return Stimulus(device.spec.layout.profile.need("read.voltage"))


def _ends(device: Variant) -> tuple[float, float]:
    if isinstance(model := device.model, PulseResponse):
        return model.off_conductance, model.on_conductance
    low, high = device.spec.layout.profile.need("conductance")
    return low, high


def _at_mid_range(device: Variant, count: int = 1) -> Cells:
    if isinstance(device.model, PulseResponse):
        return made(device.model, np.full(count, 0.5))
    read = _read(device)
    return conducting(device.model, count, read, sum(_ends(device)) / 2 * float(read.voltage))


def _moved(device: Variant, cells: Cells, at: Stimulus, duration: float) -> Floats:
    """What a stimulus adds to each cell's conductance, as a share of the range."""
    model, read, (low, high) = device.model, _read(device), _ends(device)
    after = cells | model.advance(cells, at, np.full(len(cells["stuck"]), duration))
    rest = device.spec.layout.profile.settling_time
    after |= model.advance(after, Stimulus(0.0), np.full(len(cells["stuck"]), rest))
    change = model.current(after, read) - model.current(cells, read)
    return np.asarray(change / read.voltage / (high - low))


def _steps(device: Variant, count: int = 1) -> Floats:
    """Of one nominal step from mid-range, as ways × cells. One cell has no noise."""
    profile, cells, steps = device.spec.layout.profile, _at_mid_range(device, count), []
    if count > 1:
        cells |= device.model.redraw(cells, np.random.default_rng(0))
    for way, sign in (("set", 1), ("reset", -1)):
        at = pulse_stimulus(device.model, profile.need(f"{way}.amplitude"))
        width = profile.need(f"{way}.width") * (profile.get(f"{way}.burst") or 1)
        steps.append(sign * _moved(device, cells, at, width))
    return np.array(steps)


def _step_noise(device: Variant) -> float:
    return float(_steps(device, _SAMPLE).std(axis=1).mean() / abs(_steps(device).mean()))


def _read_noise(device: Variant) -> float:
    read, (low, high) = _read(device), _ends(device)
    time = device.spec.layout.profile.read.time
    variance = sum(read_variance(device.model, _at_mid_range(device), read, time))
    return device.loudness * float(np.sqrt(variance).item() / abs(read.voltage)) / (high - low)


def _drift(device: Variant) -> float:
    kelvin = ROOM_TEMPERATURE if device.celsius is None else device.celsius + ZERO_CELSIUS
    moved = _moved(device, _at_mid_range(device), Stimulus(0.0, 0.0, kelvin), device.after)
    return abs(moved.item()) * device.array.drift


def _with_drift(device: Variant, factor: float) -> Variant:
    if not factor:
        return replace(device, array=changed(device.array, {"drift": False}))
    if isinstance(device.model, PulseResponse):
        return _scaling("forgetting.rate")(device, factor)
    return replace(device, after=device.after * factor)  # the same as a shorter lifetime


def _with_converters(device: Variant, factor: float) -> Variant:
    bits = round(device.array.converter_bits - math.log2(factor)) if factor else _MOST_BITS
    bits = min(max(bits, _FEWEST_BITS), _MOST_BITS)
    return replace(device, array=changed(device.array, {"converter_bits": bits}))


def _ways(device: Variant) -> dict[str, Response]:
    assert isinstance(device.model, PulseResponse)
    return {"up": device.model.up, "down": device.model.down}


def _with_bend(device: Variant, factor: float) -> Variant:
    """The step at mid-range stays. No bend grows beyond 1, which would narrow the range."""
    for name, way in _ways(device).items():
        most = max(abs(way.bend), 1.0)
        bend = min(max(way.bend * factor, -most), most)
        step = way.step * max(1 - way.bend / 2, 0.05) / max(1 - bend / 2, 0.05)
        device = device.having({f"{name}.bend": bend, f"{name}.step": step})
    return device


def _up_over_down(device: Variant) -> float:
    up, down = np.abs(_steps(device)).ravel()
    return float(up / down) if up and down else 1.0


def _with_asymmetry(device: Variant, factor: float) -> Variant:
    """The geometric mean of the two steps stays."""
    ratio, ways = _up_over_down(device), _ways(device)
    wanted = (1 + factor * (max(ratio, 1 / ratio) - 1)) ** math.copysign(1, ratio - 1)
    shift = math.sqrt(wanted / ratio)
    return device.having(
        {"up.step": ways["up"].step * shift, "down.step": ways["down"].step / shift}
    )


def _with_off_conductance(device: Variant, factor: float) -> Variant:
    """The range stays, and so does the off state's spread as a share of itself."""
    low, high = _ends(device)
    return device.having(
        {"off_conductance": low * factor, "on_conductance": low * factor + high - low}
    )


_OF_ANY_DEVICE = (
    _parameters("stuck cells", "share of the cells", 0.5, "stuck_fraction"),
    _parameters("range spread", "σ between cells", 1.0, "range_spread", "off_spread"),
    _parameters("step spread", "σ between cells", 2.0, "step_spread"),
    Imperfection(
        "step noise", "σ of a step, over the step", _step_noise, _scaling(*_STEP_NOISES), 8
    ),
    Imperfection(
        "read noise",
        "σ of a read, over the range",
        _read_noise,
        lambda device, factor: replace(device, loudness=factor),
        0.5,
    ),
    Imperfection("drift", "change of a cell, over the range", _drift, _with_drift, 0.48),
    Imperfection(
        "converters",
        "resolution",
        lambda device: 2.0**-device.array.converter_bits,
        _with_converters,
        2.0**-_FEWEST_BITS,
        in_bits=True,
    ),
)
_OF_PULSE_RESPONSE = (
    Imperfection(
        "nonlinearity",
        "share of a step lost across the range",
        lambda device: sum(abs(way.bend) for way in _ways(device).values()) / 2,
        _with_bend,
        1.0,
    ),
    Imperfection(
        "asymmetry",
        "excess of the larger step, up or down",
        lambda device: math.expm1(abs(math.log(_up_over_down(device)))),
        _with_asymmetry,
        9.0,
    ),
    Imperfection(
        "off conductance",
        "over the range",
        lambda device: (ends := _ends(device))[0] / (ends[1] - ends[0]),
        _with_off_conductance,
        20.0,
    ),
)
_STEP_SIZE = Imperfection(
    "step size",
    "of a pulse, over the range",
    lambda device: device.step * float(abs(_steps(device).mean())),
    lambda device, factor: replace(device, step=max(factor, _FINEST_STEP)),
    0.4,
)
