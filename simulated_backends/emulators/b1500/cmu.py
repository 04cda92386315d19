"""The MFCMU: spot readings, C-V and C-f sweeps. Its noise and reading times are estimates."""

import math
from collections.abc import Generator

from simulated_backends.emulators.b1500.cabling import port
from simulated_backends.emulators.b1500.channels import Cmu
from simulated_backends.emulators.b1500.errors import require
from simulated_backends.emulators.b1500.formats import (
    FORMATS,
    LAST_STEP,
    OVERFLOW,
    UNSETTLED,
    DataColumn,
)
from simulated_backends.emulators.b1500.mainframe import B1500State
from simulated_backends.emulators.b1500.output import Element
from simulated_backends.emulators.b1500.settings import CmuSource, Steps
from simulated_backends.emulators.b1500.smu.meter import LINE_CYCLE
from simulated_backends.emulators.b1500.smu.sweeps import Point, dwell, step_through
from simulated_backends.emulators.b1500.syntax import Job, command, on_grid, one_of
from simulated_backends.emulators.impedance import parameters, with_noise

_ADC = 2
_BIAS_RANGE = 40.0
_AUTOMATIC_TIME = 2e-3

# The two parameters that each IMP mode gives. A type letter not listed is the name's first.
_MODELS = {
    1: "R X", 2: "G B", 10: "Z rad", 11: "Z deg", 20: "Y -rad", 21: "Y -deg",
    100: "Cp G", 101: "Cp D", 102: "Cp Q", 103: "Cp Rp", 200: "Cs R", 201: "Cs D", 202: "Cs Q",
    300: "Lp G", 301: "Lp D", 302: "Lp Q", 303: "Lp Rp", 400: "Ls R", 401: "Ls D", 402: "Ls Q",
}  # fmt: skip
_LETTERS = {
    "R": "Z", "X": "Z", "Rp": "Z", "G": "Y", "B": "Y",
    "rad": "R", "-rad": "R", "deg": "P", "-deg": "P",
}  # fmt: skip


def _bias(voltage: float) -> float:
    return on_grid(voltage, -25, 25, 1e-3)


def _frequency(hertz: float) -> float:
    return on_grid(hertz, 1e3, 5e6, 1e-3)


@command("FC")
def set_frequency(frame: B1500State, channel: int, frequency: float) -> None:
    frame.live(Cmu, channel).frequency = _frequency(frequency)


@command("ACV")
def set_amplitude(frame: B1500State, channel: int, voltage: float) -> None:
    frame.live(Cmu, channel).amplitude = on_grid(voltage, 0, 0.25, 1e-3)


@command("DCV")
def set_bias(frame: B1500State, channel: int, voltage: float) -> None:
    cmu = frame.live(Cmu, channel)
    frame.check_interlock(_bias(voltage))
    cmu.force(_bias(voltage))


@command("IMP")
def set_model(frame: B1500State, mode: int) -> None:
    frame.settings.impedance_model = one_of(mode, *_MODELS)


@command("ACT")
def set_averaging(frame: B1500State, mode: int, number: int | None = None) -> None:
    default, most = (1, 100) if one_of(mode, 0, 2) else (2, 1023)
    number = default if number is None else number
    require(1 <= number <= most)
    frame.settings.cmu_averaging = (mode, number)


@command("WDCV", "DCV")
@command("WFC", "FC")
def set_sweep(
    frame: B1500State, kind: str, channel: int, mode: int, start: float, stop: float, points: int
) -> None:
    level = _bias if kind == "DCV" else _frequency
    steps = Steps(mode, level(start), level(stop), points).checked(1001)
    frame.settings.cmu_sweeps[kind] = CmuSource(frame.find(Cmu, channel), steps)


class _Bridge:
    def __init__(self, frame: B1500State, channel: int, stamped: bool) -> None:
        settings = frame.settings
        self.cmu = cmu = frame.live(Cmu, channel)
        self._frame, self._stamped = frame, stamped
        self._binary = not FORMATS[settings.format].digits
        self._names = _MODELS[1 if self._binary else settings.impedance_model].split()
        letters = [_LETTERS.get(name, name[0]) for name in self._names]
        letters = ["T"] * stamped + letters + ["V", "V"] * settings.cmu_monitor
        self.columns = [DataColumn(letter, cmu.number, adc=_ADC) for letter in letters]

    def read(self) -> Generator[float, float, list[Element]]:
        frame, cmu = self._frame, self.cmu
        stamp = frame.stamp()
        mode, number = frame.settings.cmu_averaging
        duration = number * (LINE_CYCLE if mode else _AUTOMATIC_TIME)
        states = yield from frame.elapse(duration)

        omega = 2 * math.pi * cmu.frequency
        y = frame.circuit.admittance(port(cmu.number), cmu.low_port, cmu.frequency)
        y = with_noise(y, cmu.frequency, cmu.amplitude, duration, frame.rng)
        status = 0 if cmu.amplitude else OVERFLOW | UNSETTLED  # no signal to balance on
        scale = 10.0 ** max(math.ceil(-math.log10(abs(y))), 0) if self._binary else 0.0
        values = parameters(y, omega)
        bias = frame.cabling.seen_by(cmu.number, states).voltage
        monitor = [Element(cmu.amplitude, 0.5), Element(bias, _BIAS_RANGE)]
        return (
            [stamp] * self._stamped
            + [Element(values[name], scale, status) for name in self._names]
            + monitor * frame.settings.cmu_monitor
        )


def _read_once(frame: B1500State, bridge: _Bridge) -> Job:
    with frame.report(bridge.columns) as report:
        report.add((yield from bridge.read()))


def _selected(frame: B1500State) -> _Bridge:
    return _Bridge(frame, frame.settings.measured[0].number, bool(frame.settings.time_stamps))


@command("TC", False)
@command("TTC", True)
def read_now(frame: B1500State, stamped: bool, channel: int, mode: int, ohms: float = 0.0) -> Job:
    require(one_of(mode, 0, 2) == 0 or ohms > 0)
    return _read_once(frame, _Bridge(frame, channel, stamped))


def spot(frame: B1500State) -> Job:
    return _read_once(frame, _selected(frame))


def sweep(frame: B1500State) -> Job:
    settings, bridge = frame.settings, _selected(frame)
    of_bias = settings.mode == 18
    kind = "DCV" if of_bias else "FC"
    require(kind in settings.cmu_sweeps and settings.cmu_sweeps[kind].cmu is bridge.cmu, 220)
    (cmu, steps), control = settings.cmu_sweeps[kind], settings.sweeps[kind]
    if of_bias:
        frame.check_interlock(max(abs(steps.start), abs(steps.stop)))
    levels = steps.levels().round(3).tolist()
    reported = settings.format_mode == 1

    def apply(level: float) -> None:
        if of_bias:
            cmu.force(level)
        else:
            cmu.frequency = level

    def take(step: int) -> Point:
        apply(levels[step])
        yield from frame.pause(control.delay)
        measuring_since = frame.circuit.time
        elements = yield from bridge.read()
        yield from dwell(frame, control, measuring_since)
        level = Element(levels[step], _BIAS_RANGE * of_bias, LAST_STEP * (step == len(levels) - 1))
        stop = control.abort == 2 and any(element.status for element in elements)
        return elements + [level] * reported, stop

    def rest(completed: bool) -> None:
        apply(steps.stop if completed and control.post == 2 else steps.start)

    source = DataColumn("V" if of_bias else "F", cmu.number, source=True, adc=_ADC)
    columns = bridge.columns + [source] * reported
    return step_through(frame, columns, control.hold, len(levels), take, rest)
