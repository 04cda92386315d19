from collections.abc import Iterable
from typing import ClassVar

import numpy as np

from instruments.core.requests import Request, Waveform
from procedures.ferroelectric.films import FilmMeasurement
from procedures.framework.parameters import Count, Flag, Quantity
from procedures.framework.presentation import Presentation
from procedures.framework.streams import INDEX, NUMBER, Column, Plot
from procedures.pulsed.captures import CAPTURED, capture, sensed_at_return

_SLOWDOWN = 2


class PvLoop(FilmMeasurement):
    """A hysteresis loop: the charge that a triangular voltage moves.

    One period presets the film, and the others are measured. A last period at half the frequency
    tells leakage, which stays the same, from charging, which halves. The stream `loop` holds what
    was measured, and the analysis takes the leakage off.
    """

    name: ClassVar[str] = "pv-loop"
    presentation = Presentation(
        "P–V loop", "Ferroelectrics", common=("amplitude", "frequency", "cycles", "area")
    )
    analyses = ("pv-loop",)
    streams: ClassVar = {
        "loop": CAPTURED | {"cycle": INDEX, "charge": Column("C")},
        "slow_loop": CAPTURED | {"slowdown": NUMBER},
    }
    plots = (
        Plot("Charge, with the leakage", "loop", "voltage", ("charge",), split="cycle"),
        Plot("Current", "loop", "voltage", ("current",), split="cycle"),
    )

    frequency = Quantity("Frequency of the triangle", "Hz", "1 kHz", positive=True)
    cycles = Count("Periods to measure", 3, maximum=50)
    samples = Count(
        "Samples in each period",
        minimum=50,
        maximum=10_000,
        automatic="1000, or one every 10 ns if that is fewer",
    )
    compensate = Flag("Add the slow period that measures the leakage", True)

    def rise_time(self) -> float:
        return self.amplitude / (2 * (self.amplitude - self.negative_amplitude) * self.frequency)

    def complete(self) -> None:
        self.samples = self.samples or int(np.clip(1e8 / self.frequency, 50, 1000))
        super().complete()

    def requests(self) -> Iterable[Request]:
        yield self._triangle(1, self.cycles + 1)
        if self.compensate:
            yield self._triangle(_SLOWDOWN, 1)

    def measure_device(self) -> None:
        rows = capture(self.bench, self._triangle(1, self.cycles + 1))
        time, current = rows.pop("time"), np.nan_to_num(rows["current"])
        cycle = np.minimum(((time - time[0]) * self.frequency).astype(int), self.cycles)
        # The film ends each measured period as it began, so their mean current is no charging.
        charge = np.cumsum((current - current[cycle > 0].mean()) * np.gradient(time))
        charge -= charge[cycle > 0].mean()
        self.record("loop", **rows, time=time - self.start_time, cycle=cycle, charge=charge)
        if self.compensate:
            self.progress(0.8, "measuring the leakage")
            rows = capture(self.bench, self._triangle(_SLOWDOWN, 1))
            rows["time"] -= self.start_time
            self.record("slow_loop", **rows, slowdown=_SLOWDOWN)
        self.progress(1)

    def _triangle(self, slowdown: int, periods: int) -> Waveform:
        """Its slope is the same everywhere, even where the two heights differ."""
        period, rise = slowdown / self.frequency, slowdown * self.rise_time()
        times = (0.0, rise, rise + period / 2, period)
        levels = {
            self.bench.profile.pulse_terminal: (0.0, self.amplitude, self.negative_amplitude, 0.0)
        }
        played = Waveform(times, levels, periods, self.current_range, period / self.samples)
        return sensed_at_return(self.bench, played, self.biased)
