"""Staircase sweeps, and the timing and automatic abort that every kind of sweep shares."""

from collections.abc import Callable, Generator, Sequence

from simulated_backends.emulators.b1500.channels import B1500SmuChannel
from simulated_backends.emulators.b1500.errors import FlexError, require
from simulated_backends.emulators.b1500.formats import DataColumn
from simulated_backends.emulators.b1500.mainframe import B1500State
from simulated_backends.emulators.b1500.output import Element
from simulated_backends.emulators.b1500.settings import FlexSource, Steps, SweepControl
from simulated_backends.emulators.b1500.smu.meter import MeterReadout, selected
from simulated_backends.emulators.b1500.smu.ranges import CURRENT, VOLTAGE, SmuQuantity
from simulated_backends.emulators.b1500.smu.sources import SourceProgram, checked
from simulated_backends.emulators.b1500.syntax import Job, command, on_grid, one_of

MOST_STEPS = 10001
_SOURCE_WAIT = 2e-4
_FILTER_RISE = 4.2e-4

Point = Generator[float, float, tuple[list[Element], bool]]
"""Takes one step. Gives its elements, and whether the sweep has to stop there."""


def _source_wait(frame: B1500State, programs: Sequence[SourceProgram]) -> float:
    factor, offset = frame.settings.waits[1]
    return factor * (_SOURCE_WAIT + _FILTER_RISE * any(p.smu.filter for p in programs)) + offset


@command("WV", VOLTAGE)
@command("WI", CURRENT)
def set_staircase(
    frame: B1500State,
    quantity: SmuQuantity,
    channel: int,
    mode: int,
    ranging: int,
    start: float,
    stop: float,
    points: int,
    compliance: float | None = None,
    power: float | None = None,
) -> None:
    smu, steps = (
        frame.find(B1500SmuChannel, channel),
        Steps(mode, start, stop, points).checked(MOST_STEPS),
    )
    source = checked(
        frame, FlexSource(smu, quantity, ranging, start, steps, compliance, power), 223
    )
    settings = frame.settings
    settings.staircase, settings.synchronous, settings.pulsed_sweep = source, None, None


@command("WSV", VOLTAGE)
@command("WSI", CURRENT)
def set_synchronous(
    frame: B1500State,
    quantity: SmuQuantity,
    channel: int,
    ranging: int,
    start: float,
    stop: float,
    compliance: float | None = None,
    power: float | None = None,
) -> None:
    smu, primary = (
        frame.find(B1500SmuChannel, channel),
        frame.settings.staircase or frame.settings.pulsed_sweep,
    )
    if primary is None or primary.quantity is not quantity:
        raise FlexError(220)
    require(smu is not primary.smu, 151)
    steps = primary.steps._replace(start=start, stop=stop).checked(MOST_STEPS)
    source = FlexSource(smu, quantity, ranging, start, steps, compliance, power)
    frame.settings.synchronous = checked(frame, source, 223)


@command("WT", "")
@command("WTDCV", "DCV")
@command("WTFC", "FC")
def set_timing(
    frame: B1500State,
    kind: str,
    hold: float,
    delay: float,
    step_delay: float = 0.0,
    source_trigger: float = 0.0,
    measure_trigger: float = 0.0,
) -> None:
    control = frame.settings.sweeps[kind]
    control.hold, control.delay, control.step_delay, control.trigger_delays = (
        on_grid(hold, 0, 655.35, 0.01),
        on_grid(delay, 0, 65.535, 1e-4),
        on_grid(step_delay, 0, 1, 1e-4),
        (on_grid(source_trigger, 0, 65.535, 1e-4), on_grid(measure_trigger, 0, 65.535, 1e-4)),
    )


@command("WM", "")
@command("WMDCV", "DCV")
@command("WMFC", "FC")
def set_abort(frame: B1500State, kind: str, abort: int, post: int = 1) -> None:
    control = frame.settings.sweeps[kind]
    control.abort, control.post = one_of(abort, 1, 2), one_of(post, 1, 2)


def step_through(
    frame: B1500State,
    columns: Sequence[DataColumn],
    hold: float,
    points: int,
    take: Callable[[int], Point],
    rest: Callable[[bool], None],
) -> Job:
    """`rest` sets the outputs before the first step and after the last: True if all went well."""
    with frame.report(columns) as report:
        completed = False
        try:
            rest(False)
            yield from frame.pause(hold)
            for step in range(points):
                elements, stop = yield from take(step)
                report.add(elements)
                if stop:
                    report.pad(points - step - 1)
                    frame.queue_error(227)
                    return
            completed = True
        finally:
            rest(completed)


def dwell(frame: B1500State, control: SweepControl, measuring_since: float) -> Job:
    """The step delay counts from the start of the measurement."""
    return frame.pause(measuring_since + control.step_delay - frame.circuit.time)


class SweptSources:
    """The primary source and, if there is one, the synchronous source."""

    def __init__(self, frame: B1500State, primary: FlexSource | None, missing_error: int) -> None:
        if primary is None:
            raise FlexError(missing_error)
        settings = frame.settings
        self.control = settings.sweeps[""]
        self.programs = [SourceProgram(frame, s, 223) for s in (primary, settings.synchronous) if s]
        self.outputs = [program.outputs() for program in self.programs]
        self.points = len(self.outputs[0])
        self._reported = [n for n in range(len(self.programs)) if n + 1 == settings.format_mode]
        self.columns = [self.programs[n].column for n in self._reported]

    def force(self, step: int, first: int = 0) -> None:
        for program, outputs in zip(self.programs[first:], self.outputs[first:], strict=True):
            program.smu.force(outputs[step])

    def rest(self, completed: bool, first: int = 0) -> None:
        for program in self.programs[first:]:
            at_stop = completed and self.control.post == 2
            program.smu.force(program.stop if at_stop else program.start)

    def conclude(
        self, step: int, readout: MeterReadout, elements: list[Element]
    ) -> tuple[list[Element], bool]:
        """Reaching the power compliance stops a sweep even with automatic abort off."""
        stop = self.control.abort == 2 and any(element.status for element in elements)
        stop |= any(
            program.smu in readout.limited and outputs[step].compliance < program.compliance
            for program, outputs in zip(self.programs, self.outputs, strict=True)
        )
        last = step == self.points - 1
        levels = [self.programs[n].element(self.outputs[n][step], last) for n in self._reported]
        return elements + levels, stop


def staircase(frame: B1500State) -> Job:
    sweep = SweptSources(frame, frame.settings.staircase, 220)
    readout = selected(frame, sweep.programs)
    readout.parallel |= frame.settings.mode == 16
    delay = max(sweep.control.delay, _source_wait(frame, sweep.programs))

    def take(step: int) -> Point:
        sweep.force(step)
        measuring_since = frame.circuit.time + delay
        elements = yield from readout.settle_and_read(delay)
        yield from dwell(frame, sweep.control, measuring_since)
        return sweep.conclude(step, readout, elements)

    columns = readout.columns + sweep.columns
    return step_through(frame, columns, sweep.control.hold, sweep.points, take, sweep.rest)
