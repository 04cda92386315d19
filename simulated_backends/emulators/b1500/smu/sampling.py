"""Sampling: readings at fixed intervals under a steady bias."""

import math
from collections.abc import Generator, Sequence

import numpy as np

from simulated_backends.circuit.sample import PortSamples
from simulated_backends.emulators.b1500.cabling import port
from simulated_backends.emulators.b1500.channels import B1500SmuChannel
from simulated_backends.emulators.b1500.errors import require
from simulated_backends.emulators.b1500.formats import FORMATS, DataColumn
from simulated_backends.emulators.b1500.mainframe import B1500State, States
from simulated_backends.emulators.b1500.output import Element, Report
from simulated_backends.emulators.b1500.settings import HIGH_SPEED
from simulated_backends.emulators.b1500.smu.meter import selected
from simulated_backends.emulators.b1500.smu.ranges import CURRENT, VOLTAGE, SmuQuantity
from simulated_backends.emulators.b1500.smu.sources import SourceProgram, checked, two_levels
from simulated_backends.emulators.b1500.syntax import Job, command, on_grid, one_of

_FAST_BELOW = 2e-3
_MOST_POINTS = 100001
_PER_DECADE = {2: 10, 3: 25, 4: 50, 5: 100, 6: 250, 7: 500}
_FAST_OVERHEAD = 20e-6  # of each interval, this much is not available for averaging
_SLOW_OVERHEAD = 5e-4


@command("MT")
def set_timing(
    frame: B1500State, bias_hold: float, interval: float, points: int, base_hold: float = 0.0
) -> None:
    fast = interval < _FAST_BELOW
    require(1 <= points <= _MOST_POINTS)
    early = fast and bias_hold < 0
    sampling = frame.settings.sampling
    sampling.bias_hold, sampling.interval, sampling.base_hold, sampling.points = (
        on_grid(bias_hold, *((-0.09, -1e-4, 1e-4) if early else (0, 655.35, 0.01))),
        on_grid(interval, 1e-4, 65.535, 1e-5 if fast else 1e-3),
        on_grid(base_hold, 0, 655.35, 0.01),
        points,
    )


@command("MV", VOLTAGE)
@command("MI", CURRENT)
def set_source(
    frame: B1500State,
    quantity: SmuQuantity,
    channel: int,
    ranging: int,
    base: float,
    bias: float,
    compliance: float | None = None,
) -> None:
    source = two_levels(
        frame.find(B1500SmuChannel, channel), quantity, ranging, base, bias, compliance
    )
    frame.settings.sampling.sources[source.smu.number] = checked(frame, source, 212)


@command("MCC")
def erase_sources(frame: B1500State, *channels: int) -> None:
    sources = frame.settings.sampling.sources
    for number in [frame.channel(channel).number for channel in channels] or list(sources):
        sources.pop(number, None)


@command("ML")
def set_spacing(frame: B1500State, mode: int) -> None:
    frame.settings.sampling.mode = one_of(mode, 1, *_PER_DECADE)


@command("MSC")
def set_abort(frame: B1500State, abort: int, post: int = 2) -> None:
    sampling = frame.settings.sampling
    sampling.abort, sampling.post = one_of(abort, 1, 2), one_of(post, 1, 2)


def sample(frame: B1500State) -> Job:
    return _Run(frame).job()


class _Run:
    def __init__(self, frame: B1500State) -> None:
        settings = frame.settings
        self.frame, self.setup = frame, settings.sampling
        setup, channels = self.setup, len(settings.measured)
        self.fast = setup.interval < _FAST_BELOW
        require(FORMATS[settings.format].size != 4, 650)
        require(setup.points <= _MOST_POINTS // channels)
        require(setup.mode == 1 or setup.points <= 1 + 11 * _PER_DECADE[setup.mode])
        self.programs = [SourceProgram(frame, source, 201) for source in setup.sources.values()]
        if self.fast:
            require(setup.mode == 1 and not frame.pulsing)
            require(setup.interval >= round(100e-6 + 20e-6 * (channels - 1), 5))
            longest = setup.interval - _FAST_OVERHEAD
            self.readout = selected(frame, self.programs, HIGH_SPEED, longest)
            self.readout.parallel = True
        else:
            self.readout = selected(frame, self.programs)
        self.indexed = settings.format_mode != 0
        self.live = [smu for smu in frame.every(B1500SmuChannel) if smu.on]
        self.taken = 0
        self.index = 1  # of the next sample, in intervals
        self.origin = 0.0  # the time of index 1

    def job(self) -> Job:
        frame, setup = self.frame, self.setup
        index = DataColumn("X", self.readout.meters[0].smu.number)
        with frame.report([index] * self.indexed + self.readout.columns) as report:
            try:
                self._force(biased=False)
                yield from frame.pause(setup.base_hold)
                self.origin = frame.circuit.time + max(setup.bias_hold, 0)
                early = math.ceil(round(-setup.bias_hold / setup.interval, 6))
                going = yield from self._take(report, min(early, setup.points))
                if going:
                    self._force(biased=True)
                    going = yield from self._take(report, setup.points)
                if not going:
                    report.pad(setup.points - self.taken)
                    frame.queue_error(227)
            finally:
                self._force(biased=setup.post == 2)

    def _force(self, biased: bool) -> None:
        for program in self.programs:
            program.smu.force(program.start if biased else program.base)

    def _take(self, report: Report, points: int) -> Generator[float, float, bool]:
        """Sample until there are so many points. False if the automatic abort came first."""
        frame, setup, readout = self.frame, self.setup, self.readout
        while self.taken < points:
            due = self.origin + (self.index - 1) * setup.interval
            ranges = readout.ranges(frame.run(0.0))
            starts, conversion = readout.schedule(ranges)
            busy = conversion + (0 if self.fast else _SLOW_OVERHEAD)
            stride = math.ceil(busy / setup.interval)  # samples are skipped while a channel is busy
            spacing = stride * setup.interval
            report.pace = 0.0
            # A block's first reading ends one spacing from now, so it follows a single reading.
            if abs(due + conversion - spacing - frame.circuit.time) < 1e-6 and self._in_blocks:
                report.pace = spacing
                report.earliest_end = frame.circuit.time + (points - self.taken) * spacing
                passed = yield spacing
                count = min(max(1, int(passed / spacing)), points - self.taken)
                offsets = [due + start - frame.circuit.time for start in starts]
                stopped = self._add_block(report, count, stride, offsets, readout.aperture(ranges))
            else:
                yield from frame.pause(due - frame.circuit.time)
                elements = yield from readout.read(ranges)
                report.add([Element(self.index)] * self.indexed + elements)
                self.taken += 1
                self.index = max(self.index + stride, self._next_logarithmic())
                stopped = setup.abort == 2 and any(element.status for element in elements)
            if stopped:
                return False
        return True

    @property
    def _in_blocks(self) -> bool:
        return self.setup.mode == 1 and not self.frame.pulsing

    def _next_logarithmic(self) -> int:
        if self.setup.mode == 1:
            return 0
        return round(math.pow(10, self.taken / _PER_DECADE[self.setup.mode]))

    def _add_block(
        self, report: Report, count: int, stride: int, offsets: Sequence[float], aperture: float
    ) -> bool:
        """Record up to `count` points. True if the last of them triggers the automatic abort."""
        frame, spacing = self.frame, stride * self.setup.interval
        aborts = self.setup.abort == 2
        stamps = [frame.stamp(offset) for offset in offsets]
        started = frame.circuit.time
        traces = frame.circuit.record(count, spacing, aperture, self._flagged if aborts else None)
        count = round((frame.circuit.time - started) / spacing)
        steps = np.arange(count, dtype=float)
        seen = {smu: traces.get(port(smu.number)) or self._open(smu, count) for smu in self.live}
        stamps = [stamp._replace(value=stamp.value + steps * spacing) for stamp in stamps]
        elements = self.readout.elements(seen, stamps)
        report.add_block([Element(self.index + steps * stride)] * self.indexed + elements, count)
        self.taken += count
        self.index += count * stride
        return aborts and any(np.any(element.status) for element in elements)

    def _open(self, smu: B1500SmuChannel, count: int) -> PortSamples:
        voltage = self.frame.cabling.seen_by(smu.number, {}).voltage
        return PortSamples(np.full(count, voltage), np.zeros(count), np.zeros(count, bool))

    def _flagged(self, states: States) -> bool:
        seen = {smu: self.frame.cabling.seen_by(smu.number, states) for smu in self.live}
        stamps = [Element(0.0)] * len(self.readout.meters)
        return any(element.status for element in self.readout.elements(seen, stamps))
