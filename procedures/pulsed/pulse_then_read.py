"""What measurements of short-term memory share: fast pulses, and a read straight after them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from instruments.core.errors import Refused
from instruments.core.requests import Request, Waveform
from instruments.core.roles import Flags, Floats
from procedures.framework.measurement import Measurement
from procedures.framework.parameters import Count, Quantity
from procedures.framework.short_plans import repeated
from procedures.framework.streams import AMPERES, INDEX, STATUS, TIME, VOLTS

WAVEFORM = {
    "time": TIME,
    "delay": TIME,
    "condition": INDEX,
    "repeat": INDEX,
    "voltage": VOLTS,
    "current": AMPERES,
    "status": STATUS,
}

_SAMPLES_IN_READ = 200
_SHORTEST_INTERVAL = 5e-9

Corners = list[tuple[float, float]]
"""Times and voltages, from where the first edge starts to where the last one does."""


class Shot(NamedTuple):
    """One capture. `delay` counts from the start of the read, and `before` marks the lead-in."""

    condition: int
    repeat: int
    time: Floats
    delay: Floats
    voltage: Floats
    current: Floats
    status: Flags
    before: NDArray[np.bool_]
    after: NDArray[np.bool_]


class PulseThenRead(Measurement):
    """Each shot is a lead-in, the pulses, and a read as long as the lead-in.

    Conditions take turns, so that a drifting device favours none of them.
    """

    default_bench = "sim:k4200:cbram-fast"
    roles = ("digitiser",)

    read_voltage = Quantity("Voltage of the read", "V", profile="read.voltage")
    read_time = Quantity("Length of the read", "s", "200 ns", positive=True)
    repeats = Count("Shots for each condition", 5, maximum=10_000)
    rest = Quantity("Least time at 0 V before each shot", "s", "10 ms", minimum=0)
    edge = Quantity("Rise and fall time", "s", "20 ns", positive=True)
    current_range = Quantity(
        "Largest current to expect; lower ranges settle more slowly", "A", "10 mA", positive=True
    )
    sample_interval = Quantity(
        "Time between samples", "s", positive=True, automatic="read_time / 200, and at least 5 ns"
    )

    def conditions(self) -> Sequence[Corners]:
        raise NotImplementedError

    def complete(self) -> None:
        self.sample_interval = self.sample_interval or max(
            self.read_time / _SAMPLES_IN_READ, _SHORTEST_INTERVAL
        )

    def pulse(self, start: float, amplitude: float, width: float, base: float = 0.0) -> Corners:
        """Up to where the pulse starts to fall. The width is taken at half height."""
        if self.edge >= width:
            raise Refused("The edge leaves a pulse no flat top. Make edge shorter than its width.")
        return [(start, base), (start + self.edge, amplitude), (start + width, amplitude)]

    def requests(self) -> Iterable[Request]:
        profile = self.bench.profile
        if profile.pulse_terminal != profile.drive:
            raise Refused(
                f"{self.name} reads the terminal that it pulses, but this device is pulsed on "
                f"'{profile.pulse_terminal}' and read on '{profile.drive}'. Use epsc."
            )
        if self.read_voltage == 0:
            raise Refused("read_voltage is 0 V, which gives no current. Use a small voltage.")
        waveforms = [self._waveform(corners) for corners in self.conditions()]
        return [each for waveform in waveforms for each in repeated(waveform, self.repeats)]

    def shots(self) -> Iterator[Shot]:
        """Play them all, and record each whole in the stream `waveform`."""
        waveforms = [self._waveform(corners) for corners in self.conditions()]
        for repeat in range(self.repeats):
            for condition, waveform in enumerate(waveforms):
                self.bench.clock.sleep(self.rest)
                shot = self._capture(waveform, condition, repeat)
                self.record("waveform", **{name: getattr(shot, name) for name in WAVEFORM})
                yield shot
                done = repeat + (condition + 1) / len(waveforms)
                self.progress(done / self.repeats, f"repeat {repeat + 1} of {self.repeats}")

    def _waveform(self, corners: Corners) -> Waveform:
        edge, lead = self.edge, self.edge + self.read_time
        read = lead + corners[-1][0] + edge
        times, levels = zip(
            (0.0, 0.0),
            (edge, corners[0][1]),
            *((lead + time, level) for time, level in corners),
            (read, self.read_voltage),
            (read + self.read_time, self.read_voltage),
            (read + self.read_time + edge, 0.0),
            strict=True,
        )
        terminal = self.bench.profile.drive
        return Waveform(times, {terminal: levels}, 1, self.current_range, self.sample_interval)

    def _capture(self, waveform: Waveform, condition: int, repeat: int) -> Shot:
        terminal = self.bench.profile.drive
        blocks = [
            (block.time, block.voltage, block.current[terminal], block.status)
            for block in self.bench.digitiser.capture(waveform)
        ]
        time, voltage, current, status = map(np.concatenate, zip(*blocks, strict=True))
        # The first sample may come up to an interval, and an unsampled edge, after the start.
        since, slack = time - time[0], self.edge + self.sample_interval
        delay = since - waveform.times[-3]
        before = (since >= self.edge) & (since < waveform.times[2] - slack)
        after = (delay >= 0) & (delay < self.read_time - slack)
        return Shot(
            condition,
            repeat,
            time - self.start_time,
            delay,
            voltage,
            current,
            status,
            before,
            after,
        )
