from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import numpy as np

from instruments.core.errors import Refused
from instruments.core.requests import Request, Waveform
from instruments.core.roles import Floats
from instruments.core.units import format_quantity
from procedures.framework.measurement import Measurement
from procedures.framework.parameters import (
    Count,
    OptionalQuantities,
    OptionalQuantity,
    OptionalText,
    Quantity,
)
from procedures.framework.presentation import Presentation
from procedures.framework.streams import AMPERES, INDEX, TIME, VOLTS, Plot
from procedures.pulsed.captures import CAPTURED, capture, sensed_at_return
from procedures.pulsed.triangles import LARGEST_RANGE
from procedures.pulsed.waveform_files import read_corners

_GRID = 10e-9  # on which pulse units place corners and samples
_EDGE = 20e-9
_SAMPLES, _MOST_SAMPLES = 1000, 20_000  # in a repeat, and in all
_REST, _REST_SAMPLES = 1e-3, 100
_USUAL_RISE = 100e-6


class ArbitraryWaveform(Measurement):
    """A voltage of any shape, with the current captured.

    Give its corners as lists or as a file. Straight lines join them. It starts and ends at 0 V, and
    two corners at one time make an edge of 20 ns. Times are rounded to 10 ns. With no corners, it
    is a triangle to the read voltage.
    """

    name: ClassVar[str] = "waveform"
    presentation = Presentation(
        "Waveform of any shape",
        "Pulses",
        common=("voltages", "times", "interval", "file", "repeats", "current_range"),
    )
    default_bench = "sim:k4200:rram"
    roles = ("digitiser",)
    analyses = ("waveform",)
    streams: ClassVar = {
        "waveform": CAPTURED | {"repeat": INDEX, "programmed_voltage": VOLTS, "offset": AMPERES},
        "corners": {"corner_time": TIME, "level": VOLTS},
    }
    plots = (
        Plot("Voltage", "waveform", "time", ("voltage", "programmed_voltage")),
        Plot("Current", "waveform", "time", ("current",)),
        Plot("Current against voltage", "waveform", "voltage", ("current",), split="repeat"),
    )

    voltages = OptionalQuantities("Voltage of each corner", "V", automatic="from the file")
    times = OptionalQuantities(
        "Time of each corner", "s", minimum=0, automatic="from the file, or follows from interval"
    )
    interval = OptionalQuantity(
        "Time from corner to corner, in place of times", "s", positive=True, automatic="none"
    )
    file = OptionalText(
        "CSV file with a column of times and one of voltages, or voltages alone", automatic="none"
    )
    repeats = Count("Times to play it, with no gap", 1, maximum=100_000)
    current_range = Quantity(
        "Largest current to expect", "A", positive=True, automatic="the terminal's limit"
    )
    sample_interval = Quantity(
        "Time between samples",
        "s",
        positive=True,
        automatic=f"for {_SAMPLES} in a repeat, or about {_MOST_SAMPLES:,} in all",
    )

    def complete(self) -> None:
        profile, duration = self.bench.profile, self._corners[0][-1]
        limit = profile.limits_of(profile.pulse_terminal).current
        self.current_range = self.current_range or min(limit, LARGEST_RANGE)
        usual = max(duration / _SAMPLES, duration * self.repeats / _MOST_SAMPLES)
        self.sample_interval = self.sample_interval or max(round(usual, 8), _GRID)

    def requests(self) -> Iterable[Request]:
        return [self._at_rest(), self._waveform()]

    def measure_device(self) -> None:
        times, levels = self._corners
        self.record("corners", corner_time=times, level=levels)
        offset = np.mean(capture(self.bench, self._at_rest())["current"])
        rows = capture(self.bench, self._waveform())
        # Each sample is the mean over its interval.
        since = rows["time"] - rows["time"][0] + self.sample_interval / 2
        repeat = np.minimum(since // times[-1], self.repeats - 1).astype(int)
        programmed = np.interp(since - repeat * times[-1], times, levels)
        rows["time"] -= self.start_time
        self.record("waveform", **rows, repeat=repeat, programmed_voltage=programmed, offset=offset)
        self.progress(1)

    def _waveform(self) -> Waveform:
        times, levels = (tuple(each.tolist()) for each in self._corners)
        driven = {self.bench.profile.pulse_terminal: levels}
        played = Waveform(times, driven, self.repeats, self.current_range, self.sample_interval)
        return sensed_at_return(self.bench, played, self.biased)

    def _at_rest(self) -> Waveform:
        """0 V on the same range, which shows the meter's offset."""
        driven = {self.bench.profile.pulse_terminal: (0.0, 0.0)}
        played = Waveform((0.0, _REST), driven, 1, self.current_range, _REST / _REST_SAMPLES)
        return sensed_at_return(self.bench, played, self.biased)

    @cached_property
    def _corners(self) -> tuple[Floats, Floats]:
        """Read once, so that what is played is what was checked."""
        times, levels = self._as_given()
        if len(times) != len(levels):
            raise Refused(f"There are {len(times)} times and {len(levels)} voltages. Pair them.")
        if len(back := np.flatnonzero(np.diff(times) < 0)):
            raise Refused(f"Corner {back[0] + 2} comes before the one ahead of it. Sort the times.")
        if levels[0] or levels[-1] or not levels.any():
            raise Refused(
                "A waveform starts at 0 V, leaves it, and ends there. Add a corner at 0 V to each "
                "end."
            )
        ticks = np.round((times - times[0]) / _GRID)
        # A step takes its edge from the stretch after it.
        earliest = np.arange(len(ticks)) * round(_EDGE / _GRID)
        placed = np.maximum.accumulate(ticks - earliest) + earliest
        if (placed - ticks).max() > 2 * _EDGE / _GRID:
            raise Refused(f"Corners must be {format_quantity(_EDGE, 's')} apart. Use fewer.")
        return np.asarray((placed * _GRID).round(8), float), levels

    def _as_given(self) -> tuple[Floats, Floats]:
        times: Floats | None = None if self.times is None else np.array(self.times)
        if self.file:
            if self.voltages or self.times:
                raise Refused("Give the corners in a file or as lists, and not both.")
            times, levels = read_corners(Path(self.file))
        elif self.voltages or self.times:
            levels = np.array(self.voltages or ())
        else:
            levels = np.array([0.0, self.bench.profile.need("read.voltage"), 0.0])
            return np.linspace(0, 2 * (self.interval or _USUAL_RISE), 3), levels
        if (times is None) == (self.interval is None):
            raise Refused("The corners need either times or an interval, as in interval=1us.")
        evenly = np.linspace(0, (len(levels) - 1) * (self.interval or 0.0), len(levels))
        return evenly if times is None else times, levels
