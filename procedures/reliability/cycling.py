"""Ways to set and reset a cell over and over."""

from dataclasses import dataclass, replace
from typing import Literal

from instruments.bench import Bench
from instruments.core.errors import Refused
from instruments.core.requests import PulseTrain, Request, Sweep, Waveform

Direction = Literal["set", "reset"]

_TEN_TO_NINETY = 0.8  # the share of a straight edge that a PulseTrain's edge time covers


@dataclass(frozen=True)
class DcCycling:
    set: Sweep
    reset: Sweep

    def requests(self, cycles: int, singles: int) -> list[Request]:
        return [self.set, self.reset]

    def switch(self, bench: Bench, direction: Direction) -> None:
        list(bench.smu.sweep(getattr(self, direction)))


@dataclass(frozen=True)
class PulsedCycling:
    set: PulseTrain
    reset: PulseTrain
    gap: float  # at 0 V after each pulse

    @property
    def period(self) -> float:
        return self.burst(1).times[-1]

    def requests(self, cycles: int, singles: int) -> list[Request]:
        """`cycles` in bursts, and this many single pulses in each direction."""
        pulses = [replace(pulse, count=singles) for pulse in (self.set, self.reset)]
        return [*pulses, self.burst(cycles)] if cycles else [*pulses]

    def switch(self, bench: Bench, direction: Direction) -> None:
        bench.pulser.fire(getattr(self, direction))

    def burst(self, cycles: int) -> Waveform:
        """Alternate set and reset pulses, which the instrument repeats by itself."""
        times, levels = [0.0], [0.0]
        for pulse in (self.set, self.reset):
            ramp, start = pulse.edge / _TEN_TO_NINETY, times[-1]
            if ramp >= pulse.width:
                raise Refused(
                    "The edge leaves a pulse no flat top. Make it shorter than the width."
                )
            corners = (ramp, pulse.width, pulse.width + ramp, pulse.width + ramp + self.gap)
            times += [start + corner for corner in corners]
            levels += [pulse.amplitude, pulse.amplitude, 0.0, 0.0]
        return Waveform(tuple(times), {self.set.terminal: tuple(levels)}, cycles)
