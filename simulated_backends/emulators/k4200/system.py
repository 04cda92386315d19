"""System mode: the pages that define a test, start it and fetch its data."""

import math
import re

from simulated_backends.emulators.k4200.errors import require
from simulated_backends.emulators.k4200.mainframe import DATA_READY, SMU_TEST, K4200State
from simulated_backends.emulators.k4200.settings import (
    COMMON,
    CONSTANT,
    FUNCTIONS,
    MODES,
    VAR1,
    Definition,
    KxciSource,
)
from simulated_backends.emulators.k4200.smu import CURRENT, OTHER, VOLTAGE
from simulated_backends.emulators.k4200.smu_test import SmuTest
from simulated_backends.emulators.k4200.syntax import (
    Name,
    command,
    engineering,
    look_up,
    one_of,
    staircase,
    within,
)
from simulated_backends.emulators.k4200.variants import BARE_READINGS, LATE_START, PLAIN_TIMES

_LARGEST = {VOLTAGE: 210.0, CURRENT: 0.105}
_POINTS_A_DECADE = {2: 10, 3: 25, 4: 50}
_SWEEP_POINTS, _LIST_POINTS, _STEPS = 1024, 4096, 32
_UNNAMED = Name("")
_STARTING_TIME = 0.1  # as long as Keithley's examples wait before they poll


def _source(quantity: str, levels: list[float], compliance: float) -> KxciSource:
    require(max(map(abs, levels)) <= _LARGEST[quantity])
    require(abs(compliance) <= _LARGEST[OTHER[quantity]])
    return KxciSource(quantity, tuple(levels), compliance)


def _require_role(frame: K4200State, channel: int, quantity: str, function: int) -> None:
    defined = look_up(frame.system.channels, channel)
    require(defined.mode != COMMON and (defined.forced, defined.function) == (quantity, function))


def _names(frame: K4200State) -> dict[str, int]:
    return {name: n for n, each in frame.system.channels.items() for name in each.names.values()}


@command("CH", page="DE")
def define(
    frame: K4200State,
    channel: int,
    voltage: Name = _UNNAMED,
    current: Name = _UNNAMED,
    mode: int = 0,
    function: int = 0,
) -> None:
    frame.smu(channel)
    if not voltage:
        frame.system.channels.pop(channel, None)
        return
    require(voltage != current and (mode != COMMON or function == CONSTANT))
    frame.system.channels[channel] = Definition(
        {VOLTAGE: voltage, CURRENT: current}, one_of(mode, MODES), one_of(function, FUNCTIONS)
    )


@command("VR", VOLTAGE, page="SS")
@command("IR", CURRENT, page="SS")
def set_sweep(
    frame: K4200State, quantity: str, kind: int, start: float, stop: float, *rest: float
) -> None:
    require(len(rest) == (2 if kind == 1 else 1))
    if kind == 1:
        levels = staircase(start, stop, rest[0], _SWEEP_POINTS)
    else:
        require(start * stop > 0)
        first, last = math.log10(abs(start)), math.log10(abs(stop))
        powers = staircase(first, last, 1 / look_up(_POINTS_A_DECADE, kind), _SWEEP_POINTS)
        require(max(powers) < 3)
        levels = [math.copysign(10**power, start) for power in powers]
    frame.system.sweep = _source(quantity, levels, rest[-1])
    frame.system.lists.clear()


@command("VL", VOLTAGE, page="SS")
@command("IL", CURRENT, page="SS")
def set_list(
    frame: K4200State, quantity: str, channel: int, master: int, compliance: float, *levels: float
) -> None:
    _require_role(frame, channel, quantity, VAR1)
    require(master in (0, 1) and 1 <= len(levels) <= _LIST_POINTS)
    frame.system.lists[channel] = _source(quantity, list(levels), compliance)


@command("VP", VOLTAGE, page="SS")
@command("IP", CURRENT, page="SS")
def set_steps(
    frame: K4200State,
    quantity: str,
    start: float,
    step: float,
    count: int,
    compliance: float,
    index: int = 1,
) -> None:
    levels = [start + n * step for n in range(one_of(count, range(1, _STEPS + 1)))]
    frame.system.steps[one_of(index, range(1, 5))] = _source(quantity, levels, compliance)


@command("VC", VOLTAGE, page="SS")
@command("IC", CURRENT, page="SS")
def set_constant(
    frame: K4200State, quantity: str, channel: int, level: float, compliance: float
) -> None:
    _require_role(frame, channel, quantity, CONSTANT)
    frame.system.constants[channel] = _source(quantity, [level], compliance)


@command("HT", "HT", 0, 655.3, page="SS")
@command("DT", "DT", 0, 6.553, page="SS")
@command("WT", "WT", 0, 100, page="SM")
@command("IN", "IN", 0.01, 10, page="SM")
def set_time(frame: K4200State, name: str, least: float, most: float, seconds: float) -> None:
    frame.system.times[name] = within(seconds, least, most)


@command("ST", page="SS")
def set_standby(frame: K4200State, channel: int, on: int) -> None:
    frame.smu(channel)
    frame.system.standby[channel] = one_of(on, (0, 1))


@command("NR", page="SM")
def set_readings(frame: K4200State, count: int) -> None:
    frame.system.readings = one_of(count, range(1, _LIST_POINTS + 1))


@command("DM", page="SM")
def set_display(frame: K4200State, mode: int) -> None:
    frame.system.list_display = one_of(mode, (1, 2)) == 2


@command("LI", page="SM")
def list_names(frame: K4200State, *names: Name) -> None:
    require(names and set(names) <= _names(frame).keys())
    frame.system.listed = names


@command("XN", "X", page="SM")
@command("YA", "YA", page="SM")
@command("YB", "YB", page="SM")
def plot(frame: K4200State, axis: str, name: Name, scale: int, low: float, high: float) -> None:
    require(scale in (1, 2) and name in _names(frame))
    frame.system.plotted[axis] = name


@command("XT", page="SM")
def plot_against_time(frame: K4200State, low: float, high: float) -> None:
    frame.system.plotted.pop("X", None)


@command("ME", page="MD")
def control_test(frame: K4200State, action: int) -> None:
    """Data-ready stays as it was, so without `BC` it is stale."""
    if one_of(action, (1, 3, 4)) == 4:
        frame.stop(SMU_TEST)
        return
    frame.require_idle()
    test = SmuTest(frame)
    if action == 1:
        frame.buffer, frame.stamps = {}, {}
    frame.start(SMU_TEST, test.run())
    if LATE_START in frame.variants:
        frame.seems_idle_until = frame.clock.now() + _STARTING_TIME


def _stamps(frame: K4200State, channel: int, part: slice = slice(None)) -> list[str]:
    look_up(frame.system.channels, channel)
    times = frame.stamps.get(channel, [])[part]
    if PLAIN_TIMES in frame.variants:
        return [f"{time:.6f}" for time in times]
    return [engineering(time, frame.digits).strip() for time in times]


@command("DO")
def all_readings(frame: K4200State, name: Name) -> str:
    """A 4200A takes a final T or S to ask for the times or statuses of the name before it."""
    names, digits = _names(frame), frame.digits
    suffix = name[-1] if name[-1] in "TS" and not frame.scs else ""
    if timed := re.fullmatch(r"CH(\d)T", name):
        items = _stamps(frame, int(timed[1]))
    elif suffix == "T":
        items = _stamps(frame, look_up(names, name[:-1]))
    else:
        readings = frame.buffer.get(one_of(name.removesuffix(suffix), names), [])
        items = [r.status + ("" if suffix else engineering(r.value, digits)) for r in readings]
        if BARE_READINGS in frame.variants and not suffix:
            items = [item[1:].strip() for item in items]
    frame.flags &= ~DATA_READY
    return frame.delimiter.join(items)


@command("RD")
def one_reading(frame: K4200State, name: Name, index: int) -> str:
    require(index >= 1)
    if timed := re.fullmatch(r"CH(\d)T", name):
        found = _stamps(frame, int(timed[1]), slice(index - 1, index))
    else:
        readings = frame.buffer.get(one_of(str(name), _names(frame)), [])
        found = [engineering(r.value, frame.digits).strip() for r in readings[index - 1 : index]]
    return found[0] if found else "0"
