"""The CVU, with the limits of a 4215. Its noise and reading times are estimates.

It drives its terminals while it reads and while user mode holds a bias, and floats otherwise.
"""

import math

from simulated_backends.circuit.sample import Drive
from simulated_backends.emulators.impedance import parameters, with_noise
from simulated_backends.emulators.k4200.cabling import CVU_HIGH, CVU_LOW
from simulated_backends.emulators.k4200.common import custom_speed
from simulated_backends.emulators.k4200.errors import WRONG_PAGE, require
from simulated_backends.emulators.k4200.mainframe import CVU_TEST, DATA_READY, K4200State, Work
from simulated_backends.emulators.k4200.settings import CvuSettings
from simulated_backends.emulators.k4200.smu import OVER_RANGE, OVERFLOW, SPEEDS
from simulated_backends.emulators.k4200.syntax import command, look_up, one_of, staircase, within

_MODELS = {0: "Z deg", 1: "R X", 2: "Cp G", 3: "Cs R", 4: "Cp D", 5: "Cs D"}
_RANGES = (0.0, 1e-6, 30e-6, 1e-3)
_SWEPT_FREQUENCIES = [n * 10.0**power for power in range(3, 7) for n in range(1, 10)] + [1e7]
_MOST_POINTS = 4096


def _bias(volts: float) -> float:
    return round(within(volts, -30, 30), 3)


def _frequency(hertz: float) -> float:
    return round(within(hertz, 1e3, 1e7), -3)


def _apply(frame: K4200State, bias: float | None) -> None:
    for port, level in ((CVU_HIGH, bias), (CVU_LOW, 0.0)):
        frame.cabling.drive(port, None if bias is None else Drive(level or 0.0))


def _rest(frame: K4200State) -> None:
    _apply(frame, frame.cvu.bias if frame.cvu.bias and not frame.cvu.system_mode else None)


def _read(frame: K4200State, bias: float, frequency: float) -> Work[tuple[float, ...]]:
    settings, speed = frame.cvu, frame.cvu.speed
    _apply(frame, bias)
    yield from frame.elapse(speed.settling(1.0) + speed.aperture)
    y = frame.circuit.admittance(CVU_HIGH, CVU_LOW, frequency)
    if abs(y) * settings.amplitude > (settings.range or _RANGES[-1]) * OVER_RANGE:
        return OVERFLOW, OVERFLOW
    y = with_noise(y, frequency, settings.amplitude, speed.aperture, frame.rng)
    values = parameters(y, 2 * math.pi * frequency)
    return tuple(values[name] for name in _MODELS[settings.model].split())


@command(":CVU:RESET")
def reset(frame: K4200State) -> None:
    frame.stop(CVU_TEST)
    frame.cvu = CvuSettings()
    _rest(frame)


@command(":CVU:MODE")
def set_mode(frame: K4200State, mode: int) -> None:
    frame.cvu.system_mode = bool(one_of(mode, (0, 1)))
    _rest(frame)


@command(":CVU:MODEL")
def set_model(frame: K4200State, model: int) -> None:
    frame.cvu.model = one_of(model, _MODELS)


@command(":CVU:SPEED")
def set_speed(frame: K4200State, speed: int, *factors: float) -> None:
    require(speed == 3 or not factors)
    frame.cvu.speed = custom_speed(*factors) if speed == 3 else look_up(SPEEDS, speed + 1)


@command(":CVU:ACV")
def set_amplitude(frame: K4200State, volts: float) -> None:
    frame.cvu.amplitude = within(volts, 0.01, 1)


@command(":CVU:FREQ")
def set_frequency(frame: K4200State, hertz: float) -> None:
    frame.cvu.frequency = _frequency(hertz)


@command(":CVU:DCV")
def set_bias(frame: K4200State, volts: float) -> None:
    frame.cvu.bias = _bias(volts)
    _rest(frame)


@command(":CVU:ACZ:RANGE")
def set_range(frame: K4200State, amps: float) -> None:
    frame.cvu.range = one_of(amps, _RANGES)


@command(":CVU:MEASZ?")
def read_now(frame: K4200State) -> str:
    require(not frame.cvu.system_mode, WRONG_PAGE)
    pair = frame.wait_for(_read(frame, frame.cvu.bias, frame.cvu.frequency))
    _rest(frame)
    return ",".join(f"{value:.6E}" for value in pair)


@command(":CVU:SWEEP:LISTDCV")
def list_biases(frame: K4200State, *biases: float) -> None:
    require(1 <= len(biases) <= _MOST_POINTS)
    frame.cvu.points = tuple((_bias(bias), None) for bias in biases)


@command(":CVU:SWEEP:DCV")
def sweep_bias(frame: K4200State, start: float, stop: float, step: float) -> None:
    list_biases(frame, *staircase(start, stop, step, _MOST_POINTS))


@command(":CVU:BIAS:DCV:SAMPLE")
def sample(frame: K4200State, bias: float, count: int) -> None:
    list_biases(frame, *[bias] * one_of(count, range(1, _MOST_POINTS + 1)))


@command(":CVU:SWEEP:FREQ")
def sweep_frequency(frame: K4200State, start: float, stop: float) -> None:
    """The sweep visits each frequency of one significant digit."""
    low, high = sorted(map(_frequency, (start, stop)))
    visited = sorted({low, high, *(f for f in _SWEPT_FREQUENCIES if low < f < high)})
    frame.cvu.points = tuple((None, f) for f in (visited if start <= stop else visited[::-1]))


def _test(frame: K4200State) -> Work[None]:
    settings, origin = frame.cvu, frame.circuit.time
    frame.cvu_data = []
    try:
        for swept_bias, swept_frequency in settings.points:
            bias = settings.bias if swept_bias is None else swept_bias
            frequency = swept_frequency or settings.frequency
            pair = yield from _read(frame, bias, frequency)
            time = frame.circuit.time - origin
            frame.cvu_data.append({"Z": pair, "V": (bias,), "F": (frequency,), "T": (time,)})
    finally:
        _rest(frame)
        frame.announce_data()


@command(":CVU:TEST:RUN")
def run(frame: K4200State) -> None:
    require(frame.cvu.system_mode, WRONG_PAGE)
    require(frame.cvu.points)
    frame.start(CVU_TEST, _test(frame))


@command(":CVU:DATA:Z?", "Z")
@command(":CVU:DATA:VOLT?", "V")
@command(":CVU:DATA:FREQ?", "F")
@command(":CVU:DATA:TSTAMP?", "T")
def data(frame: K4200State, column: str) -> str:
    frame.flags &= ~DATA_READY
    items = (";".join(f"{value:.6E}" for value in point[column]) for point in frame.cvu_data)
    return frame.delimiter.join(items)
