"""An SMU's steady output, its measurement settings and its immediate readings."""

from simulated_backends.emulators.b1500.channels import B1500SmuChannel
from simulated_backends.emulators.b1500.errors import require
from simulated_backends.emulators.b1500.formats import DataColumn
from simulated_backends.emulators.b1500.mainframe import B1500State
from simulated_backends.emulators.b1500.settings import HIGH_RESOLUTION, HIGH_SPEED, PULSE_ADC
from simulated_backends.emulators.b1500.smu.meter import Meter, MeterReadout, selected
from simulated_backends.emulators.b1500.smu.ranges import CURRENT, VOLTAGE, SmuQuantity
from simulated_backends.emulators.b1500.smu.sources import SourceProgram, checked, two_levels
from simulated_backends.emulators.b1500.syntax import Job, command, on_grid, one_of

# The default, least and greatest N, by ADC and mode: automatic, samples, line cycles, seconds.
_INTEGRATION = {
    (HIGH_SPEED, 0): (1, 1, 1023),
    (HIGH_SPEED, 1): (1, 1, 1023),
    (HIGH_SPEED, 2): (1, 1, 100),
    (HIGH_SPEED, 3): (2e-6, 2e-6, 20e-3),
    (HIGH_RESOLUTION, 0): (6, 1, 127),
    (HIGH_RESOLUTION, 1): (3, 1, 127),
    (HIGH_RESOLUTION, 2): (1, 1, 100),
    (PULSE_ADC, 2): (1, 1, 100),
    (PULSE_ADC, 3): (2e-6, 2e-6, 20e-3),
}


@command("DV", VOLTAGE)
@command("DI", CURRENT)
def force(
    frame: B1500State,
    quantity: SmuQuantity,
    channel: int,
    ranging: int,
    level: float,
    compliance: float | None = None,
    polarity: int = 0,
    compliance_ranging: int = 0,
) -> None:
    smu = frame.live(B1500SmuChannel, channel)
    one_of(polarity, 0, 1)
    require(smu.model.long_code(quantity.other, compliance_ranging) >= 0, 124)
    source = checked(frame, two_levels(smu, quantity, ranging, level, level, compliance), 212)
    smu.force(SourceProgram(frame, source, 201).start)
    frame.settings.sampling.sources.pop(smu.number, None)


@command("RI", CURRENT)
@command("RV", VOLTAGE)
def set_range(frame: B1500State, quantity: SmuQuantity, channel: int, ranging: int) -> None:
    smu = frame.find(B1500SmuChannel, channel)
    smu.ranging[quantity] = smu.model.long_code(quantity, ranging)


@command("RM")
def set_range_policy(frame: B1500State, channel: int, mode: int, rate: int = 50) -> None:
    require(11 <= rate <= 100)
    frame.find(B1500SmuChannel, channel).range_policy = (one_of(mode, 1, 2, 3), rate)


@command("CMM")
def set_measured_side(frame: B1500State, channel: int, side: int) -> None:
    frame.find(B1500SmuChannel, channel).side = one_of(side, 0, 1, 2, 3)


@command("AAD")
def choose_adc(frame: B1500State, channel: int, adc: int = HIGH_SPEED) -> None:
    smu = frame.find(B1500SmuChannel, channel)
    if one_of(adc, HIGH_SPEED, HIGH_RESOLUTION, PULSE_ADC) != PULSE_ADC:  # pulses take it anyway
        smu.adc = adc


@command("FL")
def set_filter(frame: B1500State, state: int, *channels: int) -> None:
    one_of(state, 0, 1)
    for smu in [frame.find(B1500SmuChannel, channel) for channel in channels] or frame.every(
        B1500SmuChannel
    ):
        smu.filter = state


@command("SSR")
def set_series_resistor(frame: B1500State, channel: int, state: int) -> None:
    smu = frame.find(B1500SmuChannel, channel)
    smu.series_resistor = one_of(state, 0, 1)
    if smu.on:
        smu.force(smu.output)


@command("AIT")
def set_integration(frame: B1500State, adc: int, mode: int, number: float | None = None) -> None:
    require((adc, mode) in _INTEGRATION)
    default, least, most = _INTEGRATION[adc, mode]
    number = default if number is None else on_grid(number, least, most, least)
    frame.settings.integration[adc] = (mode, number)


@command("AV")
def set_averaging(frame: B1500State, number: int, mode: int = 0) -> None:
    one_of(mode, 0, 1)
    set_integration(frame, HIGH_SPEED, 2 if number < 0 else mode, abs(number))


@command("WAT")
def set_wait(frame: B1500State, kind: int, factor: float, offset: float = 0.0) -> None:
    wait = on_grid(factor, 0, 10, 0.1), on_grid(offset, 0, 1, 1e-4)
    frame.settings.waits[one_of(kind, 1, 2)] = wait


def _read_now(
    frame: B1500State, stamped: bool, channel: int, ranging: dict[SmuQuantity, int]
) -> Job:
    smu = frame.live(B1500SmuChannel, channel)
    meters = [Meter(frame, smu, q, smu.model.long_code(q, code)) for q, code in ranging.items()]
    readout = MeterReadout(frame, meters, stamped=False)
    with frame.report([DataColumn("T", smu.number)] * stamped + readout.columns) as report:
        stamp = frame.stamp()
        report.add([stamp] * stamped + (yield from readout.settle_and_read()))


@command("TI", CURRENT, False)
@command("TV", VOLTAGE, False)
@command("TTI", CURRENT, True)
@command("TTV", VOLTAGE, True)
def read_one(
    frame: B1500State, quantity: SmuQuantity, stamped: bool, channel: int, ranging: int = 0
) -> Job:
    return _read_now(frame, stamped, channel, {quantity: ranging})


@command("TIV", False)
@command("TTIV", True)
def read_both(frame: B1500State, stamped: bool, channel: int, *ranging: int) -> Job:
    require(len(ranging) in (0, 2), 103)
    current, voltage = ranging or (0, 0)
    return _read_now(frame, stamped, channel, {CURRENT: current, VOLTAGE: voltage})


def spot(frame: B1500State) -> Job:
    readout = selected(frame)
    with frame.report(readout.columns) as report:
        report.add((yield from readout.settle_and_read()))
