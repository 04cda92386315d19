from collections.abc import Iterable, Iterator
from itertools import product
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from instruments.bench import Bench
from instruments.core.errors import Refused
from instruments.core.requests import Request, Sweep, SweepPulse, Waveform
from instruments.core.sequences import Sequence, Step, WaitStep
from instruments.core.units import format_quantity
from procedures.dc.former_names import FORMER_PULSE_IV
from procedures.dc.loops import PULSES, WAYS, word
from procedures.framework.parameters import (
    Choice,
    Count,
    OptionalChoice,
    OptionalQuantity,
    Quantity,
)
from procedures.framework.presentation import Presentation
from procedures.framework.sequenced import SequenceMeasurement, in_parts
from procedures.framework.settling import ReadsAfterPulses
from procedures.framework.short_plans import bounding_amplitudes, repeated
from procedures.framework.streams import AMPERES, INDEX, STATUS, TIME, VOLTS, Column, Plot, Streams
from procedures.framework.switching_gates import SwitchingGates
from procedures.pulsed.pulse_shapes import PulseShape

_SAMPLES = 200  # of a captured pulse and its gap
_WINDOW = (0.7, 0.95)  # the part of the flat top that gives the pulse's current
_SMU_GAP = 10e-3

Row = dict[str, ArrayLike]


class PulseIv(SwitchingGates, ReadsAfterPulses, SequenceMeasurement):
    """Pulses of growing amplitude, with the current during each, a read after each, or both.

    The current during a pulse comes from the digitiser, as the mean over 70 to 95 % of the flat
    top, and the whole waveform is kept. A bench with no digitiser pulses its SMU instead, which
    needs long pulses. With no stop it runs a loop, to set_amplitude and then to reset_amplitude.
    """

    name: ClassVar[str] = "pulse-iv"
    presentation = Presentation(
        "Pulsed IV",
        "Pulses",
        common=("shape", "set_amplitude", "reset_amplitude", "stop", "width", "points", "cycles"),
        applies={
            "shape=bipolar": (
                "set_amplitude",
                "reset_amplitude",
                "first",
                "set_current_range",
                "reset_current_range",
            ),
            "shape=single|double": ("stop",),
        },
        captions={"first": "First half"},
    )
    roles = ("smu",)

    set_amplitude = OptionalQuantity(
        "Largest set pulse of a loop", "V", automatic="device.set.amplitude"
    )
    reset_amplitude = OptionalQuantity(
        "Largest reset pulse of a loop", "V", automatic="device.reset.amplitude"
    )
    first = OptionalChoice("Which half of a loop runs first", WAYS, automatic="set")
    start = Quantity(
        "First amplitude; a loop's second half starts in proportion",
        "V",
        automatic="one step from 0 V",
    )
    stop = OptionalQuantity(
        "Largest amplitude of a plain series",
        "V",
        automatic="none in a loop, else device.set.amplitude",
    )
    points = Count("Pulses from start to the largest", 20, minimum=2, maximum=10_000)
    shape = Choice(
        "Path of one cycle, as in iv",
        ("single", "double", "bipolar"),
        automatic="single if stop is given, else bipolar",
    )
    cycles = Count("Times to repeat", 1, maximum=10_000)
    width = Quantity("Width of each pulse at half height", "s", positive=True, profile="set.width")
    edge = Quantity("Rise and fall time, except on an SMU", "s", "20 ns", positive=True)
    gap = Quantity(
        "Least time at 0 V between pulses", "s", positive=True, automatic="the width, or more"
    )
    sense = Choice(
        "When to measure the current",
        ("during", "after", "both"),
        automatic="both where the bench can or a current range is given, else after",
    )
    current_range = OptionalQuantity(
        "Largest current to expect during a pulse; on an SMU also its limit",
        "A",
        positive=True,
        automatic="the device's compliance for that polarity, or the terminal's limit if less",
    )
    set_current_range = OptionalQuantity(
        "Largest current to expect in a loop's set pulses",
        "A",
        positive=True,
        automatic="as current_range",
    )
    reset_current_range = OptionalQuantity(
        "Largest current to expect in a loop's reset pulses",
        "A",
        positive=True,
        automatic="as current_range",
    )

    def __init__(self, bench: Bench | None = None, /, **values: object) -> None:
        super().__init__(bench, **FORMER_PULSE_IV.refuse(values, bench))

    def complete(self) -> None:
        super().complete()
        given, profile = self.values(), self.bench.profile
        ranges = [name for name in ("current_range", *PULSES.limits) if given[name]]
        if ranges and self.sense == "after":
            raise Refused(
                f"{ranges[0]} has no effect with sense=after, whose pulses are neither measured "
                "nor limited. Leave one of them out."
            )
        self.shape = PULSES.shape(given)
        if self.shape == "bipolar":
            on_smu = not self.bench.has("digitiser")
            loop = PULSES.turns(given, profile) | PULSES.split_limit(given, profile, binding=on_smu)
            PULSES.check_signs(given, profile, with_limits=False)
            for name, value in loop.items():
                setattr(self, name, value)
        elif self.stop is None:
            self.stop = profile.need("set.amplitude")
        if given["start"] is None:
            self.start = self._halves()[0][0] / self.points
        self.width = self.width or profile.need("set.width")
        self.gap = self.gap or max(self.width, 200e-9)
        only_after = not ranges and self.bench.has("pulser") and self._obstacle()
        self.sense = self.sense or ("after" if only_after else "both")

    def declare_analyses(self) -> tuple[str, ...]:
        during = ("pulse-energy",) if self.sense != "after" else ()
        return during + (("pulse-response", "pulse-switching") if self.sense != "during" else ())

    def declare_streams(self) -> Streams:
        which = {"pulse": INDEX, "cycle": INDEX, "amplitude": VOLTS, "width": TIME}
        sample = {"voltage": VOLTS, "current": AMPERES, "status": STATUS}
        streams: dict[str, dict[str, Column]] = {}
        if self.sense != "after":
            streams["pulses"] = {"time": TIME} | which | sample
            if self.bench.has("digitiser"):
                streams["waveform"] = {"time": TIME, "pulse": INDEX} | sample
        if self.sense != "during":
            streams["reads"] = self.read_columns(**which)
        return streams

    def declare_plots(self) -> tuple[Plot, ...]:
        plots = (
            Plot("Current during a pulse", "pulses", "voltage", ("current",), split="cycle"),
            Plot("Read after a pulse", "reads", "amplitude", ("conductance",), split="cycle"),
        )
        return tuple(plot for plot in plots if plot.stream in self.declare_streams())

    def sequences(self) -> Iterable[Sequence]:
        if (largest := self._halves()[0][0]) == 0:
            raise Refused("The largest pulse is 0 V. Give it an amplitude.")
        if self.start * largest < 0:
            raise Refused(
                f"start and the pulses that follow it, to {format_quantity(largest, 'V')}, need "
                f"one sign. Write {word('start', -self.start, 'V')}. For both polarities use "
                "shape=bipolar."
            )
        if self.sense == "after":
            for pulses, times in self._planned_pulses():
                yield Sequence(self._pulses_and_reads(volts for volts, _ in pulses), times)
        elif self.sense == "both":
            yield Sequence((WaitStep(self.settle), self.read_step()))

    def requests(self) -> Iterable[Request]:
        yield from super().requests()
        if self.sense == "after":
            return
        if obstacle := self._obstacle():
            remedy = (
                " Or use sense=after, with no current range." if self.bench.has("pulser") else ""
            )
            raise Refused(obstacle + remedy)
        for pulses, times in self._planned_pulses():
            for amplitude, expected in pulses:
                yield from self.gate_biases(self._way(amplitude))
                yield from repeated(self._request(amplitude, expected), times)

    def _planned_pulses(self) -> Iterator[tuple[list[tuple[float, float]], int]]:
        """Pulses that bound the run's, and how often they come. One counts for those left out."""
        pulses = self._pulses()
        listed = [pulses[n] for n in bounding_amplitudes([volts for volts, _ in pulses])]
        yield listed, self.cycles
        if left_out := len(pulses) - len(listed):
            yield listed[-1:], left_out * self.cycles

    def measure_device(self) -> None:
        amplitudes, done = np.array(self._pulses())[:, 0], 0
        if self.sense != "during":
            first = self.play_all([self.read_step()])
            self.record("reads", pulse=0, cycle=0, amplitude=0.0, width=0.0, **first)
        if self.sense != "after":
            self._measure_during()
            return
        for part, repeats in in_parts(len(amplitudes), self.cycles):
            for rows in self.play(self._pulses_and_reads(amplitudes[part].tolist()), repeats):
                pulse = done + np.arange(len(rows["time"]))
                cycle, n = np.divmod(pulse, len(amplitudes))
                which = {"pulse": pulse + 1, "cycle": cycle, "amplitude": amplitudes[n]}
                self.record("reads", **which, width=self.width, **rows)
                done += len(n)
                self.progress(done / len(amplitudes) / self.cycles)

    def _measure_during(self) -> None:
        pulses = self._pulses()
        for done, (cycle, (amplitude, expected)) in enumerate(product(range(self.cycles), pulses)):
            which = {"pulse": done + 1, "cycle": cycle, "amplitude": amplitude, "width": self.width}
            with self.bench.holding(*self.gate_biases(self._way(amplitude))):
                request = self._request(amplitude, expected)
                if isinstance(request, Waveform):
                    self.record("pulses", **which, **self._capture(request, done + 1))
                else:
                    self.record("pulses", **which, **self._pulse_smu(request))
            if self.sense == "both":
                after = self.play_all([WaitStep(self.settle), self.read_step()])
                self.record("reads", **which, **after)
            self.progress((done + 1) / len(pulses) / self.cycles)

    def _pulses_and_reads(self, amplitudes: Iterable[float]) -> tuple[Step, ...]:
        after = WaitStep(self.gap + self.settle), self.read_step()
        pulses = (
            self.pulse_step(self._way(volts), volts, self.width, edge=self.edge)
            for volts in amplitudes
        )
        return tuple(step for pulse in pulses for step in (pulse, *after))

    def _way(self, amplitude: float) -> str:
        if self.set_amplitude:
            return "set" if amplitude * self.set_amplitude > 0 else "reset"
        return self.bench.profile.way_of(amplitude)

    def _halves(self) -> list[tuple[float, float]]:
        """The largest amplitude and the current range of each half of a cycle."""
        halves = PULSES.halves(self.values())
        return [(largest, given or self._own_range(largest)) for largest, given in halves]

    def _pulses(self) -> list[tuple[float, float]]:
        """The amplitude and the current range of each pulse of a cycle."""
        (largest, expected), *second = self._halves()
        out = np.linspace(self.start, largest, self.points)
        path = out if self.shape == "single" else np.concatenate([out, out[-2::-1]])
        paths = [(path, expected), *((path * turn / largest, amps) for turn, amps in second)]
        return [(float(f"{volts:.12g}"), amps) for each, amps in paths for volts in each if volts]

    def _obstacle(self) -> str | None:
        """Why the current cannot be measured during these pulses."""
        digitised = self.bench.has("digitiser")
        try:
            if digitised:
                self._check_capture(self._waveform(*self._halves()[0]))
            else:
                self.bench.smu.check(self._smu_pulse(*self._halves()[0]))
        except Refused as reason:
            return f"{'' if digitised else 'With no digitiser, an SMU makes the pulses. '}{reason}"
        return None

    def _check_capture(self, waveform: Waveform) -> None:
        self.bench.digitiser.check(waveform)
        settling = self.bench.digitiser.settling_time(waveform)
        if settling > _WINDOW[0] * (self.width - self.edge):
            raise Refused(
                f"This current range takes {format_quantity(settling, 's')} to settle, which is "
                "too long for these pulses. Use a longer width or a larger current_range."
            )

    def _request(self, amplitude: float, expected: float) -> Waveform | Sweep:
        if self.bench.has("digitiser"):
            return self._waveform(amplitude, expected)
        return self._smu_pulse(amplitude, expected)

    def _own_range(self, amplitude: float) -> float:
        profile = self.bench.profile
        limit = self.bench.limiter.limits(profile.pulse_terminal).current
        resets = amplitude * (profile.set.amplitude or profile.set.voltage or 0.0) < 0
        own = (profile.reset.compliance if resets else None) or profile.set.compliance
        return min(own or limit, limit)

    def _shape(self) -> PulseShape:
        return PulseShape(self.width, self.edge, self.gap)

    def _waveform(self, amplitude: float, expected: float) -> Waveform:
        terminal = self.bench.profile.pulse_terminal
        return self._shape().waveform(terminal, [amplitude], expected, _SAMPLES)

    def _smu_pulse(self, amplitude: float, expected: float) -> Sweep:
        timing = SweepPulse(self.width, self.width + max(self.gap, _SMU_GAP))
        terminal = self.bench.profile.pulse_terminal
        return Sweep(terminal, amplitude, amplitude, 1, expected, pulse=timing)

    def _pulse_smu(self, request: Sweep) -> Row:
        (reading,) = self.bench.smu.sweep(request)
        return {
            "time": reading.time - self.start_time,
            "voltage": reading.voltage,
            "current": reading.current[request.terminal],
            "status": reading.status,
        }

    def _capture(self, request: Waveform, pulse: int) -> Row:
        terminal, blocks = next(iter(request.levels)), list(self.bench.digitiser.capture(request))
        time = np.concatenate([block.time for block in blocks]) - self.start_time
        voltage = np.concatenate([block.voltage for block in blocks])
        current = np.concatenate([block.current[terminal] for block in blocks])
        status = np.concatenate([block.status for block in blocks])
        self.record(
            "waveform", time=time, pulse=pulse, voltage=voltage, current=current, status=status
        )
        window = time[0] + np.interp(_WINDOW, (0, 1), self._shape().top)
        first, last = np.searchsorted(time, window)
        top = slice(first, max(last, first + 1))
        return {
            "time": time[top].mean(),
            "voltage": voltage[top].mean(),
            "current": current[top].mean(),
            "status": np.bitwise_or.reduce(status[top]),
        }
