"""SMU pulses: a pulsed spot, a pulsed sweep, and a staircase with a pulsed bias."""

from collections.abc import Generator, Sequence

from simulated_backends.emulators.b1500.channels import B1500SmuChannel, ChannelOutput
from simulated_backends.emulators.b1500.errors import FlexError, require
from simulated_backends.emulators.b1500.mainframe import B1500State
from simulated_backends.emulators.b1500.output import Element
from simulated_backends.emulators.b1500.settings import PULSE_ADC, FlexSource, PulseTiming, Steps
from simulated_backends.emulators.b1500.smu.meter import MeterReadout, selected
from simulated_backends.emulators.b1500.smu.ranges import CURRENT, VOLTAGE, SmuQuantity
from simulated_backends.emulators.b1500.smu.sources import SourceProgram, checked, two_levels
from simulated_backends.emulators.b1500.smu.sweeps import (
    MOST_STEPS,
    Point,
    SweptSources,
    step_through,
)
from simulated_backends.emulators.b1500.syntax import Job, command, on_grid, truncate

_RISE = 1e-4  # of a pulse's width, this much is not available for measuring


@command("PT")
def set_timing(
    frame: B1500State, hold: float, width: float, period: float = 0.0, trigger: float = 0.0
) -> None:
    """Without a period, the shortest is used."""
    require(width >= 500e-6, 239)
    require(width <= 2, 238)
    width = truncate(width, 1e-4)
    shortest = max(round(width + (10e-3 if width > 0.1 else 2e-3), 4), 5e-3)
    period = on_grid(period or shortest, shortest, 5, 1e-4, 233)
    require(0 <= trigger <= width)
    frame.settings.pulse_timing = PulseTiming(on_grid(hold, 0, 655.35, 0.01), width, period)


def _checked(frame: B1500State, source: FlexSource, compliance_error: int) -> FlexSource:
    levels = source.base, source.steps.start, source.steps.stop
    require(source.quantity is VOLTAGE or min(levels) >= 0 or max(levels) <= 0, 126)
    return checked(frame, source, compliance_error)


@command("PV", VOLTAGE)
@command("PI", CURRENT)
def set_pulse(
    frame: B1500State,
    quantity: SmuQuantity,
    channel: int,
    ranging: int,
    base: float,
    peak: float,
    compliance: float | None = None,
) -> None:
    source = two_levels(
        frame.find(B1500SmuChannel, channel), quantity, ranging, base, peak, compliance
    )
    frame.settings.pulse = _checked(frame, source, 231)


@command("PWV", VOLTAGE)
@command("PWI", CURRENT)
def set_pulsed_sweep(
    frame: B1500State,
    quantity: SmuQuantity,
    channel: int,
    mode: int,
    ranging: int,
    base: float,
    start: float,
    stop: float,
    points: int,
    compliance: float | None = None,
) -> None:
    smu, steps = (
        frame.find(B1500SmuChannel, channel),
        Steps(mode, start, stop, points).checked(MOST_STEPS),
    )
    source = _checked(frame, FlexSource(smu, quantity, ranging, base, steps, compliance), 223)
    settings = frame.settings
    settings.pulsed_sweep, settings.synchronous, settings.staircase = source, None, None


def _bias_pulse(frame: B1500State, missing_error: int) -> SourceProgram:
    if frame.settings.pulse is None:
        raise FlexError(missing_error)
    return SourceProgram(frame, frame.settings.pulse, 231)


def _readout(frame: B1500State, programs: Sequence[SourceProgram]) -> MeterReadout:
    return selected(frame, programs, PULSE_ADC, frame.settings.pulse_timing.width - _RISE)


def _pulse(
    frame: B1500State, readout: MeterReadout, program: SourceProgram, peak: ChannelOutput
) -> Generator[float, float, list[Element]]:
    """The reading ends with the pulse."""
    program.smu.force(peak)
    try:
        ranges = readout.ranges({})
        yield from frame.pause(frame.settings.pulse_timing.width - readout.schedule(ranges)[1])
        return (yield from readout.read(ranges))
    finally:
        program.smu.force(program.base)


def pulsed_spot(frame: B1500State) -> Job:
    program = _bias_pulse(frame, 230)
    readout = _readout(frame, [program])
    with frame.report(readout.columns) as report:
        program.smu.force(program.base)
        yield from frame.pause(frame.settings.pulse_timing.hold)
        report.add((yield from _pulse(frame, readout, program, program.start)))


def pulsed_sweep(frame: B1500State) -> Job:
    sweep = SweptSources(frame, frame.settings.pulsed_sweep, 221)
    return _sweep(frame, sweep, sweep.programs[0], sweep.outputs[0])


def staircase_with_pulsed_bias(frame: B1500State) -> Job:
    sweep, bias = SweptSources(frame, frame.settings.staircase, 220), _bias_pulse(frame, 222)
    require(all(program.smu is not bias.smu for program in sweep.programs), 151)
    return _sweep(frame, sweep, bias, [bias.start] * sweep.points)


def _sweep(
    frame: B1500State, sweep: SweptSources, pulsed: SourceProgram, peaks: Sequence[ChannelOutput]
) -> Job:
    timing = frame.settings.pulse_timing
    readout = _readout(frame, [*sweep.programs, pulsed])
    first_stepped = int(pulsed is sweep.programs[0])

    def take(step: int) -> Point:
        sweep.force(step, first_stepped)
        if step:
            yield from frame.pause(timing.period - timing.width)
        elements = yield from _pulse(frame, readout, pulsed, peaks[step])
        return sweep.conclude(step, readout, elements)

    def rest(completed: bool) -> None:
        sweep.rest(completed, first_stepped)
        pulsed.smu.force(pulsed.base)

    columns = readout.columns + sweep.columns
    return step_through(frame, columns, timing.hold, sweep.points, take, rest)
