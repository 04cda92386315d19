from collections.abc import Iterable, Iterator
from typing import ClassVar, NamedTuple

from instruments.core.errors import Refused
from instruments.core.requests import PulseTrain, Request
from procedures.dc.loops import PULSES
from procedures.framework.parameters import Count, OptionalQuantity, Quantity
from procedures.framework.reading import ReadingMeasurement
from procedures.framework.settling import ReadsAfterPulses
from procedures.framework.streams import INDEX, TIME, VOLTS, Plot, Streams


class _Train(NamedTuple):
    pulses: int
    amplitude: float
    width: float
    last_amplitude: float | None
    last_width: float | None


class Pulse(ReadsAfterPulses, ReadingMeasurement):
    """Potentiation and depression: trains of set and reset pulses, with a read after each.

    The first row is a read before any pulse, with amplitude 0. Amplitudes step evenly, and widths
    by a constant factor, from one read to the next.
    """

    name: ClassVar[str] = "pulse"
    roles = ("smu", "pulser")
    analyses = ("pulse-response", "nonlinearity", "state-count")
    plots = (Plot("Pulse response", "pulse", "pulse", ("conductance",)),)

    set_pulses = Count("Potentiating pulses in a cycle", 32, minimum=0)
    set_amplitude = Quantity("Their amplitude", "V", profile="set.amplitude")
    set_width = Quantity("Their width", "s", positive=True, profile="set.width")
    set_last_amplitude = OptionalQuantity("Amplitude that they step to", "V", automatic="no steps")
    set_last_width = OptionalQuantity(
        "Width that they step to", "s", positive=True, automatic="no steps"
    )
    reset_pulses = Count("Depressing pulses in a cycle", 32, minimum=0)
    reset_amplitude = Quantity("Their amplitude", "V", profile="reset.amplitude")
    reset_width = Quantity("Their width", "s", positive=True, profile="reset.width")
    reset_last_amplitude = OptionalQuantity(
        "Amplitude that they step to", "V", automatic="no steps"
    )
    reset_last_width = OptionalQuantity(
        "Width that they step to", "s", positive=True, automatic="no steps"
    )
    cycles = Count("Times to repeat both trains", 1)
    pulses_per_read = Count("Pulses in the burst between two reads", 1)
    gap = OptionalQuantity(
        "Time at 0 V after each pulse of a burst", "s", positive=True, automatic="about its width"
    )
    edge = Quantity("Rise and fall time", "s", "20 ns", positive=True)

    def complete(self) -> None:
        super().complete()
        PULSES.check_signs(self.values(), self.bench.profile, with_limits=False)

    def declare_streams(self) -> Streams:
        return {"pulse": self.read_columns(pulse=INDEX, cycle=INDEX, amplitude=VOLTS, width=TIME)}

    def requests(self) -> Iterable[Request]:
        if not self._trains():
            raise Refused("set_pulses and reset_pulses are both 0. Give at least one pulse.")
        yield self.read_request()
        for train in self._trains():
            if train.amplitude * (train.last_amplitude or 0.0) < 0:
                raise Refused(
                    "A train cannot step through 0 V. Give its first and last amplitude one sign."
                )
            # The steps lie between the first burst and the last, so those two are the worst.
            count = train.pulses * self.cycles
            if count > 1:
                yield self._burst(train, self._reads(train) - 1, count - 1)
            yield self._burst(train, 0, 1)

    def measure_device(self) -> None:
        done, total = 0, self.cycles * (self.set_pulses + self.reset_pulses)
        self._record_read(0, 0, 0.0, 0.0)
        for cycle in range(self.cycles):
            for burst in self._bursts():
                self.bench.pulser.fire(burst)
                self.let_settle()
                done += burst.count
                self._record_read(done, cycle, burst.amplitude, burst.width)
                self.progress(done / total, f"cycle {cycle + 1} of {self.cycles}")

    def _trains(self) -> list[_Train]:
        trains = (
            _Train(*(getattr(self, f"{kind}_{field}") for field in _Train._fields))
            for kind in ("set", "reset")
        )
        return [train for train in trains if train.pulses]

    def _reads(self, train: _Train) -> int:
        return -(-train.pulses // self.pulses_per_read)

    def _bursts(self) -> Iterator[PulseTrain]:
        for train in self._trains():
            for step in range(self._reads(train)):
                left = train.pulses - step * self.pulses_per_read
                yield self._burst(train, step, min(left, self.pulses_per_read))

    def _burst(self, train: _Train, step: int, count: int) -> PulseTrain:
        along = step / max(self._reads(train) - 1, 1)
        amplitude, width = train.amplitude, train.width
        if train.last_amplitude is not None:
            amplitude += along * (train.last_amplitude - amplitude)
        if train.last_width is not None:
            width = float(f"{width * (train.last_width / width) ** along:.12g}")
        period = width + self.gap if self.gap else None
        terminal = self.bench.profile.pulse_terminal
        return PulseTrain(terminal, amplitude, width, count, period, self.edge)

    def _record_read(self, pulse: int, cycle: int, amplitude: float, width: float) -> None:
        row = self.read(self.start_time)
        self.record("pulse", pulse=pulse, cycle=cycle, amplitude=amplitude, width=width, **row)
