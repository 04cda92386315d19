import math
from collections.abc import Iterable
from typing import ClassVar

import numpy as np

from instruments.core.requests import Acquisition, Request, Sampling
from instruments.core.roles import Status
from procedures.framework.parameters import Count, OptionalQuantity, Quantity
from procedures.framework.presentation import Presentation
from procedures.framework.streams import AMPERES, INDEX, STATUS, TIME, Streams
from procedures.noise.records import RECORD_COLUMNS, Condition, NoiseMeasurement

_LONGEST_RECORD = 100_000
_HEADROOM = 1.1
_LOWEST_RANGE = 1e-11
_APERTURE_STEP = 2e-6  # the B1500A's; the 4200's is finer


class SmuNoise(NoiseMeasurement):
    """Low-frequency current noise, sampled by an SMU.

    At each temperature and voltage it records the current on a fixed range, and then the same
    range at 0 V as a reference. By default each sample integrates over one line cycle. At a
    shorter interval it integrates for less, which lets in more of the meter's noise and the mains.
    """

    name: ClassVar[str] = "noise"
    presentation = Presentation(
        "Current noise, by SMU",
        "Noise",
        common=("voltages", "samples", "interval"),
        applies={"thermal": ("temperatures",)},
    )
    roles = ("smu",)

    samples = Count("Samples at each voltage", 4096, minimum=128)
    interval = Quantity(
        "Time between samples",
        "s",
        positive=True,
        automatic="two line cycles for each terminal on an SMU",
    )
    current_range = OptionalQuantity(
        "Fixed current range",
        "A",
        positive=True,
        automatic="the lowest that holds a first reading, raised if a sample overflows",
    )

    def complete(self) -> None:
        super().complete()
        self.interval = self.interval or self._whole_cycle_interval()

    def declare_streams(self) -> Streams:
        return {
            "samples": {"time": TIME, "current": AMPERES, "status": STATUS},
            "records": RECORD_COLUMNS | {"aperture": TIME, "attempt": INDEX},
        }

    def requests(self) -> Iterable[Request]:
        yield from super().requests()
        for voltage in self.voltages:
            yield self._sampling(voltage, self.samples, self.current_range)

    def record_condition(self, condition: Condition, voltage: float) -> None:
        reach = _HEADROOM * abs(self.steady_current(voltage))
        held = self.current_range or self._decade(max(reach, _LOWEST_RANGE))
        attempt = 0
        # Leaving out the samples that overflow would make the noise look smaller than it is.
        while not self._take(condition, voltage, held, attempt, reference=False):
            self.log(f"The {held:g} A range overflowed at {voltage:g} V. Starting again.")
            held, attempt = self._decade(2 * held), attempt + 1
        self._take(condition, 0.0, held, attempt, reference=True)

    def _take(
        self, condition: Condition, voltage: float, held: float, attempt: int, reference: bool
    ) -> bool:
        """False if it gave up for a higher range."""
        may_rise = not (reference or self.current_range) and held < self.compliance
        done = 0
        for first in range(0, self.samples, _LONGEST_RECORD):
            request = self._sampling(voltage, self.samples - first, held)
            self.begin_record(
                condition,
                start=self.elapsed() + self.hold,
                interval=self.interval,
                reference=reference,
                voltage=voltage,
                range=held,
                aperture=request.acquisition.integration,
                attempt=attempt,
            )
            overflowed = False
            for block in self.bench.smu.sample(request):
                self.add_samples(
                    len(block),
                    time=block.time - self.start_time,
                    current=block.current[request.terminal],
                    status=block.status,
                )
                overflowed |= bool(np.any(block.status & np.uint8(Status.OVERFLOW)))
                done += len(block)
                self.report((reference + done / self.samples) / 2, voltage)
            if overflowed and may_rise:
                return False
        return True

    def _sampling(self, voltage: float, count: int, held: float | None) -> Sampling:
        return Sampling(
            self.bench.profile.drive,
            voltage,
            self.compliance,
            self.interval,
            min(count, _LONGEST_RECORD),
            self.hold,
            acquisition=Acquisition(held, self._aperture()),
        )

    def _decade(self, current: float) -> float:
        return min(10.0 ** math.ceil(math.log10(current)), self.compliance)

    def _line_cycle(self) -> float:
        stated = (getattr(each, "line_frequency", 0.0) for each in self.bench.instruments.values())
        return 1 / max(stated)

    def _apertures_in_interval(self) -> int:
        """An analyser gives half of each interval to integration, shared among its SMUs."""
        return 2 * sum(bool(terminal.smu) for terminal in self.bench.layout.terminals.values())

    def _whole_cycle_interval(self) -> float:
        return math.ceil(round(1e3 * self._apertures_in_interval() * self._line_cycle(), 6)) / 1e3

    def _aperture(self) -> float:
        """No more than the analyser will give, since the Fano factor is in proportion to it."""
        steps = math.floor(round(self.interval / self._apertures_in_interval() / _APERTURE_STEP, 6))
        return min(max(steps, 1) * _APERTURE_STEP, self._line_cycle())
