"""Commands for the mainframe as a whole, and for every kind of output."""

import math

from simulated_backends.emulators.b1500.channels import HIGH_VOLTAGE, B1500SmuChannel, Channel, Cmu
from simulated_backends.emulators.b1500.errors import MESSAGES, require
from simulated_backends.emulators.b1500.formats import FORMATS, DataColumn
from simulated_backends.emulators.b1500.mainframe import SLOTS, B1500State, States
from simulated_backends.emulators.b1500.smu.meter import in_compliance
from simulated_backends.emulators.b1500.smu.ranges import VOLTAGE
from simulated_backends.emulators.b1500.syntax import Job, command, on_grid, one_of

_READY, _DATA_READY, _INTERLOCK_OPEN, _ERROR = 16, 1, 8, 32


@command("*IDN?")
def identify(frame: B1500State) -> str:
    return "Agilent Technologies,B1500A,SIMULATED,A.06.02.2023.0401"


@command("UNT?")
def list_modules(frame: B1500State, mode: int = 0) -> str:
    models = ["B1500A"] * one_of(mode, 0, 1) + [frame.modules.get(slot, "0") for slot in SLOTS]
    return ";".join(f"{model},0" for model in models)


@command("ERRX?")
def next_error(frame: B1500State, mode: int = 0) -> str:
    one_of(mode, 0, 1)
    code = frame.errors.popleft() if frame.errors else 0
    return f"{code:+d}" if mode else f'{code:+d},"{MESSAGES.get(code, "Unknown error.")}"'


@command("ERR?")
def all_errors(frame: B1500State, mode: int = 0) -> str:
    one_of(mode, 0, 1)
    codes = [min(code, 999) for code in frame.errors] + [0] * 4
    frame.errors.clear()
    return ",".join(map(str, codes[: 1 if mode else 4]))


@command("EMG?")
def error_message(frame: B1500State, code: int) -> str:
    return MESSAGES[one_of(code, *MESSAGES)]


@command("*OPC?")
def operation_complete(frame: B1500State) -> str:
    return "1"


@command("NUB?")
def waiting_elements(frame: B1500State) -> str:
    return str(sum(report.elements for report in frame.reports))


def status_byte(frame: B1500State, ready: bool) -> int:
    waiting = frame.reply is not None or any(report.elements for report in frame.reports)
    return (
        _READY * ready
        + _DATA_READY * waiting
        + _INTERLOCK_OPEN * frame.interlock_open
        + _ERROR * bool(frame.errors)
    )


@command("*STB?")
def read_status_byte(frame: B1500State) -> str:
    return str(status_byte(frame, ready=True))


@command("LOP?")
def operation_status(frame: B1500State) -> str:
    states = frame.run(0.0)
    return "LOP" + ",".join(f"{_slot_status(frame, slot, states):02d}" for slot in SLOTS)


def _slot_status(frame: B1500State, slot: int, states: States) -> int:
    live = [c for n, c in frame.channels.items() if c.on and slot in (n, n // 100)]
    match live:
        case [B1500SmuChannel() as smu]:
            forcing = 1 if smu.output.quantity is VOLTAGE else 2 + (smu.output.level < 0)
            return forcing + 10 * bool(in_compliance(smu, frame.cabling.seen_by(slot, states)))
        case [Cmu()]:
            return 40
    return int(bool(live))


@command("*RST")
def reset(frame: B1500State) -> None:
    frame.reset()


@command("BC")
def clear_buffers(frame: B1500State) -> None:
    frame.discard_output()


@command("FMT")
def set_format(frame: B1500State, layout: int, mode: int = 0) -> None:
    one_of(mode, 0, 1, 2)
    frame.settings.format, frame.settings.format_mode = one_of(layout, *FORMATS), mode
    frame.reports.clear()


@command("CM", "auto_calibration")
@command("TSC", "time_stamps")
@command("AZ", "auto_zero")
@command("PAD", "parallel")
@command("LMN", "cmu_monitor")
def set_switch(frame: B1500State, name: str, state: int) -> None:
    setattr(frame.settings, name, one_of(state, 0, 1))


@command("TSR")
def reset_timer(frame: B1500State) -> None:
    frame.timer_origin = frame.circuit.time


@command("TSQ")
def read_timer(frame: B1500State) -> None:
    with frame.report([DataColumn("T", 0)]) as report:
        report.add([frame.stamp()])


@command("PA")
def pause(frame: B1500State, seconds: float = -1.0) -> Job:
    """Without a time it waits for a trigger, which never comes."""
    return frame.pause(math.inf if seconds < 0 else on_grid(seconds, 0, 99.9999, 1e-4))


@command("INTLKVTH")
def set_interlock_threshold(frame: B1500State, voltage: float) -> None:
    require(voltage in (0, HIGH_VOLTAGE))
    frame.interlock_threshold = voltage


@command("INTLKVTH?")
def interlock_threshold(frame: B1500State) -> str:
    return f"{frame.interlock_threshold:g}"


def _named(frame: B1500State, numbers: tuple[int, ...]) -> list[Channel]:
    require(len(numbers) <= 15, 122)
    return [frame.channel(number) for number in numbers] or list(frame.channels.values())


def _live(frame: B1500State, numbers: tuple[int, ...]) -> list[Channel]:
    channels = _named(frame, numbers)
    require(not numbers or all(channel.on for channel in channels), 200)
    return [channel for channel in dict.fromkeys(channels) if channel.on]


@command("CN")
def enable(frame: B1500State, *numbers: int) -> None:
    for channel in _named(frame, numbers):
        channel.enable()


@command("CL")
def disable(frame: B1500State, *numbers: int) -> None:
    channels = _named(frame, numbers)
    require(
        not numbers or not any(isinstance(c, B1500SmuChannel) and c.high_voltage for c in channels),
        151,
    )
    for channel in channels:
        channel.disable()
        frame.settings.zeroed.discard(channel)
    if not frame.pulsing:
        frame.train = None


@command("DZ")
def zero(frame: B1500State, *numbers: int) -> None:
    """A running SPGU takes no notice."""
    for channel in _live(frame, numbers):
        channel.zero()
        frame.settings.zeroed.add(channel)


@command("RZ")
def restore(frame: B1500State, *numbers: int) -> None:
    channels, zeroed = _live(frame, numbers), frame.settings.zeroed
    require(zeroed.issuperset(channels) if numbers else zeroed, 205)
    channels = [channel for channel in channels if channel in zeroed]
    for channel in channels:
        if isinstance(channel, B1500SmuChannel):
            frame.check_interlock(channel.remembered.highest_voltage)
    for channel in channels:
        channel.restore()
        zeroed.discard(channel)


@command("IN")
def initialise(frame: B1500State, *numbers: int) -> None:
    for channel in _live(frame, numbers):
        channel.initialise()
