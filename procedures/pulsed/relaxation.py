from itertools import product
from typing import ClassVar

from procedures.framework.parameters import Quantities, Quantity
from procedures.framework.presentation import Presentation
from procedures.framework.streams import TIME, VOLTS, Plot
from procedures.pulsed.pulse_then_read import WAVEFORM, Corners, PulseThenRead


class Relaxation(PulseThenRead):
    """How fast a volatile cell falls back after one pulse, against amplitude and width.

    The cell is held at the read voltage before and after the pulse. The stream `relaxation` holds
    those two reads, with `delay` counted from the end of the pulse, and `waveform` holds every
    sample. Samples taken before the current range has settled are flagged.
    """

    name: ClassVar[str] = "relaxation"
    presentation = Presentation(
        "Relaxation after a pulse",
        "Pulses",
        common=("amplitudes", "widths", "read_voltage", "read_time", "repeats"),
    )
    analyses = ("relaxation",)
    streams: ClassVar = {
        "relaxation": WAVEFORM | {"amplitude": VOLTS, "width": TIME},
        "waveform": WAVEFORM,
    }
    plots = (
        Plot(
            "Relaxation",
            "relaxation",
            "delay",
            ("current",),
            "points",
            log_y=True,
            split="condition",
        ),
        Plot("Whole shots", "waveform", "delay", ("current",), "points", split="condition"),
    )

    amplitudes = Quantities("Heights of the pulse", "V", profile="set.amplitude")
    widths = Quantities(
        "Widths of the pulse, at half height", "s", positive=True, profile="set.width"
    )
    read_time = Quantity(
        "Length of the read before and after the pulse", "s", "2 us", positive=True
    )

    def conditions(self) -> list[Corners]:
        return [self.pulse(0.0, *each, base=self.read_voltage) for each in self._pulses()]

    def measure_device(self) -> None:
        pulses = self._pulses()
        for shot in self.shots():
            amplitude, width = pulses[shot.condition]
            reads = shot.before | shot.after
            self.record(
                "relaxation",
                time=shot.time[reads],
                delay=shot.delay[reads],
                condition=shot.condition,
                repeat=shot.repeat,
                voltage=shot.voltage[reads],
                current=shot.current[reads],
                status=shot.status[reads],
                amplitude=amplitude,
                width=width,
            )

    def _pulses(self) -> list[tuple[float, float]]:
        return list(product(self.amplitudes, self.widths))
