import math
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import ClassVar, NamedTuple

import numpy as np

from instruments.core.errors import Refused
from instruments.core.sequences import PulseStep, Sequence, Step, WaitStep
from procedures.dc.loops import PULSES
from procedures.framework.parameters import Count, OptionalQuantity, Quantity
from procedures.framework.presentation import Presentation
from procedures.framework.sequenced import MOST_AT_ONCE, SequenceMeasurement, in_parts
from procedures.framework.settling import ReadsAfterPulses
from procedures.framework.streams import INDEX, TIME, VOLTS, Plot, Streams
from procedures.framework.switching_gates import SwitchingGates

_MOST_READS = 1_000_000
_MOST_PLANNED = 256  # bursts of a train


class _Train(NamedTuple):
    way: str
    pulses: int
    amplitude: float
    width: float
    last_amplitude: float | None
    last_width: float | None


class Pulse(SwitchingGates, ReadsAfterPulses, SequenceMeasurement):
    """Potentiation and depression: trains of set and reset pulses, with a read after each.

    The first row is a read before any pulse, with amplitude 0. Amplitudes step evenly, and widths
    by a constant factor, from one read to the next.
    """

    name: ClassVar[str] = "pulse"
    presentation = Presentation(
        "Potentiation and depression",
        "Pulses",
        common=(
            "set_pulses",
            "set_amplitude",
            "set_width",
            "reset_pulses",
            "reset_amplitude",
            "reset_width",
            "cycles",
            "read_voltage",
        ),
    )
    roles = ("smu", "pulser")
    analyses = ("pulse-response", "nonlinearity", "state-count")
    plots = (Plot("Pulse response", "pulse", "pulse", ("conductance",)),)

    set_pulses = Count("Potentiating pulses in a cycle", 32, minimum=0)
    set_amplitude = Quantity("Amplitude of the set pulses", "V", profile="set.amplitude")
    set_width = Quantity("Width of the set pulses", "s", positive=True, profile="set.width")
    set_last_amplitude = OptionalQuantity(
        "Amplitude of the last set pulse, reached in steps", "V", automatic="no steps"
    )
    set_last_width = OptionalQuantity(
        "Width of the last set pulse, reached in steps", "s", positive=True, automatic="no steps"
    )
    reset_pulses = Count("Depressing pulses in a cycle", 32, minimum=0)
    reset_amplitude = Quantity("Amplitude of the reset pulses", "V", profile="reset.amplitude")
    reset_width = Quantity("Width of the reset pulses", "s", positive=True, profile="reset.width")
    reset_last_amplitude = OptionalQuantity(
        "Amplitude of the last reset pulse, reached in steps", "V", automatic="no steps"
    )
    reset_last_width = OptionalQuantity(
        "Width of the last reset pulse, reached in steps", "s", positive=True, automatic="no steps"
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

    def sequences(self) -> Iterable[Sequence]:
        if not self._trains():
            raise Refused("set_pulses and reset_pulses are both 0. Give at least one pulse.")
        if any(train.amplitude * (train.last_amplitude or 0.0) < 0 for train in self._trains()):
            raise Refused(
                "A train cannot step through 0 V. Give its first and last amplitude one sign."
            )
        if any(self._reads(train) > _MOST_READS for train in self._trains()):
            raise Refused(
                f"A train has at most {_MOST_READS:,} reads. Raise pulses_per_read, or give fewer "
                "pulses and more cycles."
            )
        bursts = chain.from_iterable(map(self._planned_bursts, self._trains()))
        return [Sequence(tuple(chain.from_iterable(map(self._with_read, bursts))))]

    def _planned_bursts(self, train: _Train) -> list[PulseStep]:
        """The first and the last bound the stress, and the last counts for all that are left out.

        Widths in between are listed too, since a source cannot time every width within a burst.
        """
        last = self._reads(train) - 1
        every = math.ceil(last / _MOST_PLANNED) if train.last_width else last
        listed = self._bursts(train, range(0, last, max(every, 1)))
        left = train.pulses * self.cycles - len(listed) * self.pulses_per_read
        return [self._burst(train, last, left), *listed]

    def measure_device(self) -> None:
        per_cycle, done, pulses = sum(map(self._reads, self._trains())), 0, 0
        first = self.play_all([self.read_step()])
        self.record("pulse", pulse=0, cycle=0, amplitude=0.0, width=0.0, **first)
        for bursts, repeats in self._parts():
            counts, began = np.array([burst.count for burst in bursts]), done
            amplitude, width = np.array([(burst.amplitude, burst.width) for burst in bursts]).T
            for rows in self.play(chain.from_iterable(map(self._with_read, bursts)), repeats):
                read = done + np.arange(len(rows["time"]))
                n = (read - began) % len(bursts)
                which = {"pulse": pulses + np.cumsum(counts[n]), "cycle": read // per_cycle}
                self.record("pulse", **which, amplitude=amplitude[n], width=width[n], **rows)
                done, pulses = done + len(read), which["pulse"][-1]
                activity = f"cycle {which['cycle'][-1] + 1} of {self.cycles}"
                self.progress(done / per_cycle / self.cycles, activity)

    def _parts(self) -> Iterator[tuple[list[PulseStep], int]]:
        """The bursts of each sequence to play, and its repeats. Short cycles make one sequence."""
        trains = [(train, range(self._reads(train))) for train in self._trains()]
        if sum(len(steps) for _, steps in trains) <= MOST_AT_ONCE:
            yield [burst for each in trains for burst in self._bursts(*each)], self.cycles
            return
        for _ in range(self.cycles):
            for train, steps in trains:
                if train.last_amplitude is None and train.last_width is None and len(steps) > 1:
                    yield self._bursts(train, steps[:1]), len(steps) - 1
                    yield self._bursts(train, steps[-1:]), 1  # it may have fewer pulses
                else:
                    yield from ((self._bursts(train, part), 1) for part, _ in in_parts(len(steps)))

    def _with_read(self, burst: PulseStep) -> list[Step]:
        return [burst, WaitStep(self.settle), self.read_step()]

    def _trains(self) -> list[_Train]:
        trains = (
            _Train(way, *(getattr(self, f"{way}_{field}") for field in _Train._fields[1:]))
            for way in ("set", "reset")
        )
        return [train for train in trains if train.pulses]

    def _reads(self, train: _Train) -> int:
        return -(-train.pulses // self.pulses_per_read)

    def _bursts(self, train: _Train, steps: range) -> list[PulseStep]:
        full = self.pulses_per_read
        return [self._burst(train, step, min(train.pulses - step * full, full)) for step in steps]

    def _burst(self, train: _Train, step: int, count: int) -> PulseStep:
        along = step / max(self._reads(train) - 1, 1)
        amplitude, width = train.amplitude, train.width
        if train.last_amplitude is not None:
            amplitude += along * (train.last_amplitude - amplitude)
        if train.last_width is not None:
            width = float(f"{width * (train.last_width / width) ** along:.12g}")
        period = width + self.gap if self.gap else None
        return self.pulse_step(train.way, amplitude, width, count, period, self.edge)
