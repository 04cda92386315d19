from collections.abc import Iterable
from typing import ClassVar

from instruments.core.errors import Refused
from instruments.core.requests import Request, Waveform
from procedures.framework.measurement import Measurement
from procedures.framework.parameters import Count, OptionalQuantity, Quantity
from procedures.framework.streams import AMPERES, INDEX, STATUS, TIME, VOLTS, Plot
from procedures.pulsed.pulse_shapes import PulseShape


class Pund(Measurement):
    """Switching charge: two positive pulses (P, U) and two negative ones (N, D), with the current.

    A negative pulse first presets the film. The second pulse of a pair switches nothing, so the
    difference between the two is the switched charge.
    """

    name: ClassVar[str] = "pund"
    default_bench = "sim:k4200:fe-diode-pad"
    roles = ("digitiser",)
    analyses = ("polarisation",)
    streams: ClassVar = {
        "pund": {
            "time": TIME,
            "voltage": VOLTS,
            "current": AMPERES,
            "status": STATUS,
            "cycle": INDEX,
            "time_in_cycle": TIME,
        }
    }
    plots = (
        Plot("PUND voltage", "pund", "time_in_cycle", ("voltage",), split="cycle"),
        Plot("PUND current", "pund", "time_in_cycle", ("current",), split="cycle"),
        Plot("Current magnitude", "pund", "time_in_cycle", ("current",), log_y=True, split="cycle"),
    )

    amplitude = Quantity(
        "Height of P and U", "V", positive=True, automatic="the device's positive pulse"
    )
    negative_amplitude = Quantity(
        "Height of the preset, N and D",
        "V",
        automatic="minus amplitude if that is given, else the device's negative pulse",
    )
    width = Quantity("Width of each pulse at half height", "s", "500 us", positive=True)
    edge = Quantity("Rise and fall time", "s", positive=True, automatic="2 % of the width")
    gap = Quantity("Time at 0 V between pulses", "s", positive=True, automatic="half the width")
    cycles = Count("Times to repeat all five pulses", 1, maximum=10_000)
    current_range = Quantity("Largest current to expect", "A", "10 mA", positive=True)
    samples = Count("Samples for each pulse and its gap", 1000, minimum=20, maximum=10_000)
    area = OptionalQuantity(
        "Area of the electrode in m², such as 1e-8 for 100 µm × 100 µm",
        positive=True,
        maximum=1e-3,
        profile="area",
    )

    def complete(self) -> None:
        given, profile = self.values(), self.bench.profile
        if given["amplitude"] is None:
            lower, higher = sorted(profile.need(f"{kind}.amplitude") for kind in ("set", "reset"))
            self.amplitude = higher
        else:
            lower = -self.amplitude
        if given["negative_amplitude"] is None:
            self.negative_amplitude = lower
        self.edge = self.edge or max(round(self.width / 50, 8), 20e-9)
        self.gap = self.gap or self.width / 2

    def requests(self) -> Iterable[Request]:
        if self.negative_amplitude >= 0:
            raise Refused("negative_amplitude must be below 0 V. Give it a minus sign.")
        return [self._waveform()] * self.cycles

    def measure_device(self) -> None:
        waveform, terminal = self._waveform(), self.bench.profile.pulse_terminal
        for cycle in range(self.cycles):
            began = None
            for block in self.bench.digitiser.capture(waveform):
                began = block.time[0] if began is None else began
                self.record(
                    "pund",
                    time=block.time - self.start_time,
                    voltage=block.voltage,
                    current=block.current[terminal],
                    status=block.status,
                    cycle=cycle,
                    time_in_cycle=block.time - began,
                )
            self.progress((cycle + 1) / self.cycles)

    def _waveform(self) -> Waveform:
        up, down = self.amplitude, self.negative_amplitude
        return PulseShape(self.width, self.edge, self.gap).waveform(
            self.bench.profile.pulse_terminal,
            (down, up, up, down, down),
            self.current_range,
            self.samples,
        )
