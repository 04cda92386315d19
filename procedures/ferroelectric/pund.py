from collections.abc import Iterable
from typing import ClassVar

from instruments.core.requests import Request, Waveform
from procedures.ferroelectric.films import FilmMeasurement
from procedures.framework.parameters import Choice, Count, Quantities, Quantity
from procedures.framework.presentation import Presentation
from procedures.framework.short_plans import repeated
from procedures.framework.streams import INDEX, TIME, Plot
from procedures.pulsed.captures import CAPTURED, capture, sensed_at_return
from procedures.pulsed.pulse_shapes import PulseShape
from procedures.pulsed.triangles import Triangles

PUND = CAPTURED | {"cycle": INDEX, "time_in_cycle": TIME}

_SHARES_FOR_A_DIODE = (1.0, 0.9, 0.8)


class Pund(FilmMeasurement):
    """Switching charge: two positive pulses (P, U) and two negative ones (N, D), with the current.

    A negative pulse first presets the film. The second pulse of a pair switches nothing, so the
    difference between the two is the switched charge. Triangles also show at which voltage it
    switches. A diode leaks until it has switched, which adds to the charge. So N and D are given
    at several heights, which tells the two apart.
    """

    name: ClassVar[str] = "pund"
    presentation = Presentation(
        "PUND",
        "Ferroelectrics",
        common=("shape", "amplitude", "width", "cycles", "area"),
        applies={"shape=square": ("edge",)},
    )
    default_bench = "sim:k4200:fe-diode-pad"
    analyses = ("polarisation",)
    streams: ClassVar = {"pund": PUND}
    plots = (
        Plot("PUND voltage", "pund", "time_in_cycle", ("voltage",), split="cycle"),
        Plot("PUND current", "pund", "time_in_cycle", ("current",), split="cycle"),
        Plot("Current magnitude", "pund", "time_in_cycle", ("current",), log_y=True, split="cycle"),
    )

    shape = Choice("Shape of the pulses", ("square", "triangle"), "square")
    width = Quantity("Width of each pulse at half height", "s", "500 us", positive=True)
    edge = Quantity(
        "Rise and fall time of a square pulse", "s", positive=True, automatic="2 % of the width"
    )
    gap = Quantity("Time at 0 V between pulses", "s", positive=True, automatic="half the width")
    cycles = Count("Times to repeat all five pulses, at each height", 1, maximum=10_000)
    negative_shares = Quantities(
        "Heights of N and D, as shares of negative_amplitude",
        positive=True,
        maximum=1,
        automatic="1, 0.9 and 0.8 for square pulses on a device that conducts, else 1",
    )
    samples = Count(
        "Samples for each pulse and its gap",
        minimum=20,
        maximum=10_000,
        automatic="2000, or 4000 for a device that conducts; fewer for short pulses",
    )

    def rise_time(self) -> float:
        return self.edge

    def complete(self) -> None:
        is_square = self.shape == "square"
        self.edge = self.edge or (
            max(round(self.width / 50, 8), 20e-9) if is_square else self.width
        )
        self.gap = self.gap or self.width / 2
        is_diode = is_square and self.bench.profile.conductance
        # A diode needs the noisiest range. Samples stay at least 10 ns apart.
        most = max(int((self.width + self.edge + self.gap) * 1e8), 20)
        self.samples = self.samples or min(4000 if is_diode else 2000, most)
        if self.values()["negative_shares"] is None:
            self.negative_shares = _SHARES_FOR_A_DIODE if is_diode else (1.0,)
        super().complete()

    def requests(self) -> Iterable[Request]:
        if self.shape == "triangle" and self.edge != self.width:
            self.refuse_unused("the pulses are triangles", "edge")
        return [each for waveform in self._waveforms() for each in repeated(waveform, self.cycles)]

    def measure_device(self) -> None:
        waveforms = self._waveforms() * self.cycles
        for cycle, waveform in enumerate(waveforms):
            rows = capture(self.bench, waveform)
            time = rows.pop("time")
            self.record(
                "pund",
                **rows,
                time=time - self.start_time,
                cycle=cycle,
                time_in_cycle=time - time[0],
            )
            self.progress((cycle + 1) / len(waveforms))

    def _waveforms(self) -> list[Waveform]:
        return [self._waveform(share) for share in self.negative_shares]

    def _waveform(self, share: float) -> Waveform:
        up, down = self.amplitude, self.negative_amplitude
        shape: PulseShape | Triangles = Triangles(self.width, self.gap)
        if self.shape == "square":
            shape = PulseShape(self.width, self.edge, self.gap)
        heights = (down, up, up, share * down, share * down)
        terminal = self.bench.profile.pulse_terminal
        played = shape.waveform(terminal, heights, self.current_range, self.samples)
        return sensed_at_return(self.bench, played, self.biased)
