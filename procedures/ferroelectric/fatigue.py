import math
from collections.abc import Iterable
from typing import ClassVar

import numpy as np

from instruments.core.errors import Refused
from instruments.core.requests import Request, Waveform
from instruments.core.sequences import PulseStep, Sequence
from instruments.core.units import format_quantity
from procedures.ferroelectric.films import FilmMeasurement
from procedures.ferroelectric.pund import PUND
from procedures.framework.log_counts import log_counts, share_of_time
from procedures.framework.parameters import Count, Quantity
from procedures.framework.presentation import Presentation
from procedures.framework.short_plans import repeated
from procedures.framework.streams import INDEX, STATUS, TIME, VOLTS, Column, Plot
from procedures.pulsed.captures import capture, sensed_at_return
from procedures.pulsed.triangles import LARGEST_RANGE, Triangles

_COULOMBS = Column("C")
_SAMPLES = 500
_EDGE_SHARE = 0.05  # of half a cycle
_NEARLY_FULL = 0.9  # of the current range


class Fatigue(FilmMeasurement):
    """Switched charge against cycles, from wake-up through fatigue to breakdown.

    The instrument cycles the film with square pulses, and a triangular PUND measures it at
    log-spaced counts. Each PUND switches the film once, and so counts as a cycle. The run ends
    early when the film breaks down, or has little left to switch.
    """

    name: ClassVar[str] = "fatigue"
    presentation = Presentation(
        "Wake-up and fatigue", "Ferroelectrics", common=("amplitude", "cycles", "frequency", "area")
    )
    default_bench = "sim:k4200:fe-capacitor-pristine"
    roles = ("digitiser", "pulser")
    analyses = ("fatigue",)
    resumes_after_pulses = True
    follows_one_state = True
    streams: ClassVar = {
        "fatigue": {
            "time": TIME,
            "cycle": INDEX,
            "switched_charge": _COULOMBS,
            "charge_error": _COULOMBS,
            "positive_charge": _COULOMBS,
            "negative_charge": _COULOMBS,
            "leaked_charge": _COULOMBS,
            "positive_voltage": VOLTS,
            "negative_voltage": VOLTS,
            "status": STATUS,
        },
        "pund": PUND,
    }
    plots = (
        Plot("Charge", "fatigue", "cycle", ("switched_charge", "leaked_charge"), log_x=True),
        Plot(
            "Switching voltages",
            "fatigue",
            "cycle",
            ("positive_voltage", "negative_voltage"),
            log_x=True,
        ),
        Plot("PUND current", "pund", "voltage", ("current",), split="cycle"),
    )

    cycles = Count("Cycles in all", 1_000_000)
    frequency = Quantity("Frequency of the cycling", "Hz", "100 kHz", positive=True, maximum=5e6)
    points_per_decade = Count("Measurements in each decade of cycles", 3, maximum=100)
    width = Quantity("Rise time of each triangle of the PUND", "s", "250 us", positive=True)
    stop_below = Quantity(
        "Stop once the charge is under this share of its highest", "", 0.1, minimum=0, maximum=1
    )

    def rise_time(self) -> float:
        return self.width

    def requests(self) -> Iterable[Request]:
        counts = self._counts()
        yield from repeated(self._pund(self.current_range), len(counts))
        if between := self.cycles - len(counts):
            yield self._cycling(between)

    def measure_device(self) -> None:
        done, doubtful, highest, scale = 0, 0, 0.0, self.current_range
        if resumed := self.resumption:
            done, doubtful = (int(resumed.state[name]) for name in ("done", "doubtful"))
            highest, scale = (float(resumed.state[name]) for name in ("highest", "scale"))
            # Nothing says how far a broken burst got. Its cycles are not given again, or counted.
            lost = math.ceil(resumed.pulses / 2)
            done, doubtful = done + lost, doubtful + lost
            self.summary["most_uncounted_cycles"] = doubtful
        self.checkpoint(done=done, doubtful=doubtful, highest=highest, scale=scale)
        for count in (each for each in self._counts() if each > done):
            share = share_of_time(self._counts(), done, 1 / self.frequency, self.elapsed())
            self.progress(share, f"cycling to {count:,}")
            if between := count - done - 1:
                list(self.bench.play(self._cycling(between)))
            charge, peak = self._measure(count - doubtful, scale)
            if math.isnan(charge) and count == 1:
                raise Refused(
                    f"The film draws over {format_quantity(scale, 'A')} before any cycling. Give "
                    "a larger current_range, or check it for a short with read."
                )
            if not charge >= self.stop_below * highest:
                self.log(f"Stopped at cycle {count - doubtful:,}: the film has failed.")
                break
            if peak > _NEARLY_FULL * scale:  # leakage grows, and wake-up sharpens the peak
                scale = max(min(2 * peak, LARGEST_RANGE), scale)
            done, highest = count, max(highest, charge)
            self.checkpoint(done=done, doubtful=doubtful, highest=highest, scale=scale)
        self.progress(1)

    def _measure(self, cycle: int, current_range: float) -> tuple[float, float]:
        """Record one PUND. Gives its switched charge and its highest current."""
        rows = capture(self.bench, self._pund(current_range))
        up, down = (self._triangles.switched(rows, first) for first in (1, 3))
        time, charge = rows.pop("time") - self.start_time, (up.charge + down.charge) / 2
        self.record("pund", **rows, time=time, cycle=cycle, time_in_cycle=time - time[0])
        self.record(
            "fatigue",
            time=time[0],
            cycle=cycle,
            switched_charge=charge,
            charge_error=math.hypot(up.error, down.error) / 2,
            positive_charge=up.charge,
            negative_charge=down.charge,
            leaked_charge=max(up.leaked, down.leaked),
            positive_voltage=up.voltage,
            negative_voltage=down.voltage,
            status=up.status | down.status,
        )
        return charge, float(np.abs(np.nan_to_num(rows["current"])).max())

    def _counts(self) -> list[int]:
        return log_counts(self.cycles, self.points_per_decade)

    @property
    def _triangles(self) -> Triangles:
        return Triangles(self.width, self.width)

    def _pund(self, current_range: float) -> Waveform:
        up, down = self.amplitude, self.negative_amplitude
        terminal, heights = self.bench.profile.pulse_terminal, (down, up, up, down, down)
        played = self._triangles.waveform(terminal, heights, current_range, _SAMPLES)
        return sensed_at_return(self.bench, played, self.biased)

    def _cycling(self, cycles: int) -> Sequence:
        half = round(0.5 / self.frequency, 8)
        edge = max(round(_EDGE_SHARE * half, 8), 20e-9)
        pulses = (
            PulseStep(self.bench.profile.pulse_terminal, height, half - 2 * edge, 1, half, edge)
            for height in (self.amplitude, self.negative_amplitude)
        )
        return Sequence(tuple(pulses), cycles)
