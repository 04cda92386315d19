from collections.abc import Iterable
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from instruments.errors import Refused
from instruments.requests import PulseTrain, Request, Sweep, SweepPulse, Waveform
from instruments.units import format_quantity
from procedures.parameters import Choice, Count, OptionalQuantity, Quantity
from procedures.pulse_shapes import PulseShape
from procedures.reading import ReadingMeasurement
from procedures.settling import ReadsAfterPulses
from procedures.streams import AMPERES, INDEX, STATUS, TIME, VOLTS, Column, Plot, Streams

_SAMPLES = 200  # of a captured pulse and its gap
_WINDOW = (0.7, 0.95)  # the part of the flat top that gives the pulse's current
_SMU_GAP = 10e-3

Row = dict[str, ArrayLike]


class PulseIv(ReadsAfterPulses, ReadingMeasurement):
    """Pulses of growing amplitude, with the current during each, a read after each, or both.

    The current during a pulse comes from the digitiser, as the mean over 70 to 95 % of the flat
    top, and the whole waveform is kept. A bench with no digitiser pulses its SMU instead, which
    needs long pulses. With no stop it runs to the device's own set and reset amplitudes.
    """

    name: ClassVar[str] = "pulse-iv"
    roles = ("smu",)

    start = Quantity("First amplitude", "V", automatic="one step from 0 V")
    stop = Quantity("Largest amplitude", "V", automatic="device.set.amplitude")
    points = Count("Pulses from start to stop", 20, minimum=2, maximum=10_000)
    shape = Choice(
        "Path of one cycle, as in iv",
        ("single", "double", "bipolar"),
        automatic="single if stop is given without negative_stop, else bipolar",
    )
    negative_stop = OptionalQuantity(
        "Largest amplitude of the second half of a bipolar cycle",
        "V",
        automatic="minus stop if that is given, else device.reset.amplitude",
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
        automatic="both where the bench can, else after",
    )
    current_range = OptionalQuantity(
        "Largest current to expect during a pulse; on an SMU also its limit",
        "A",
        positive=True,
        automatic="the device's compliance for that polarity, or the terminal's limit if less",
    )

    def complete(self) -> None:
        super().complete()
        given, profile = self.values(), self.bench.profile
        one_way = given["stop"] is not None and self.negative_stop is None
        self.shape = given["shape"] or ("single" if one_way else "bipolar")
        if self.shape != "bipolar" and self.negative_stop is not None:
            raise Refused(
                f"A {self.shape} series has no second half. Give shape=bipolar, or leave out "
                "negative_stop."
            )
        if given["stop"] is None:
            self.stop = profile.need("set.amplitude")
        if self.shape == "bipolar" and self.negative_stop is None:
            self.negative_stop = (
                profile.need("reset.amplitude") if given["stop"] is None else -self.stop
            )
        if given["start"] is None:
            self.start = self.stop / self.points
        self.width = self.width or profile.need("set.width")
        self.gap = self.gap or max(self.width, 200e-9)
        only_after = self.bench.has("pulser") and self._obstacle()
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

    def requests(self) -> Iterable[Request]:
        if self.start * self.stop < 0 or self.stop == 0:
            raise Refused("start and stop need one sign. For both polarities use shape=bipolar.")
        if self.sense != "during":
            yield self.read_request()
        if self.sense != "after" and (obstacle := self._obstacle()):
            remedy = " Or use sense=after." if self.bench.has("pulser") else ""
            raise Refused(obstacle + remedy)
        for _ in range(self.cycles):
            yield from map(self._request, self._amplitudes())

    def measure_device(self) -> None:
        amplitudes = self._amplitudes()
        if self.sense != "during":
            first = self.read(self.start_time)
            self.record("reads", pulse=0, cycle=0, amplitude=0.0, width=0.0, **first)
        for done, amplitude in enumerate(amplitudes * self.cycles):
            cycle = done // len(amplitudes)
            which = {"pulse": done + 1, "cycle": cycle, "amplitude": amplitude, "width": self.width}
            match request := self._request(amplitude):
                case Waveform():
                    self.record("pulses", **which, **self._capture(request, done + 1))
                case Sweep():
                    self.record("pulses", **which, **self._pulse_smu(request))
                case PulseTrain():
                    self.bench.pulser.fire(request)
                    self.bench.clock.sleep(self.gap)
            if self.sense != "during":
                self.let_settle()
                self.record("reads", **which, **self.read(self.start_time))
            self.progress((done + 1) / len(amplitudes) / self.cycles)

    def _amplitudes(self) -> list[float]:
        out = np.linspace(self.start, self.stop, self.points)
        path = out if self.shape == "single" else np.concatenate([out, out[-2::-1]])
        if self.shape == "bipolar" and self.negative_stop is not None:
            path = np.concatenate([path, path * self.negative_stop / self.stop])
        return [float(f"{volts:.12g}") for volts in path if volts]

    def _obstacle(self) -> str | None:
        """Why the current cannot be measured during these pulses."""
        digitised = self.bench.has("digitiser")
        try:
            if digitised:
                self._check_capture(self._waveform(self.stop))
            else:
                self.bench.smu.check(self._smu_pulse(self.stop))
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

    def _request(self, amplitude: float) -> Waveform | Sweep | PulseTrain:
        if self.sense == "after":
            terminal = self.bench.profile.pulse_terminal
            return PulseTrain(terminal, amplitude, self.width, edge=self.edge)
        if self.bench.has("digitiser"):
            return self._waveform(amplitude)
        return self._smu_pulse(amplitude)

    def _range(self, amplitude: float) -> float:
        profile = self.bench.profile
        limit = self.bench.limiter.limits(profile.pulse_terminal).current
        resets = amplitude * (profile.set.amplitude or profile.set.voltage or 0.0) < 0
        own = (profile.reset.compliance if resets else None) or profile.set.compliance
        return self.current_range or min(own or limit, limit)

    def _shape(self) -> PulseShape:
        return PulseShape(self.width, self.edge, self.gap)

    def _waveform(self, amplitude: float) -> Waveform:
        terminal = self.bench.profile.pulse_terminal
        return self._shape().waveform(terminal, [amplitude], self._range(amplitude), _SAMPLES)

    def _smu_pulse(self, amplitude: float) -> Sweep:
        timing = SweepPulse(self.width, self.width + max(self.gap, _SMU_GAP))
        terminal = self.bench.profile.pulse_terminal
        return Sweep(terminal, amplitude, amplitude, 1, self._range(amplitude), pulse=timing)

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
