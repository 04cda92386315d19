import math
from collections.abc import Iterable
from typing import ClassVar, NamedTuple

import numpy as np

from instruments.core.errors import InstrumentError
from instruments.core.requests import Bias, Request
from instruments.core.roles import Record
from instruments.core.units import format_quantity
from instruments.scopes.errors import Clipped, Saturated
from procedures.framework.parameters import Count, Quantity
from procedures.framework.presentation import Presentation
from procedures.framework.streams import AMPERES, Column, Streams
from procedures.noise.records import RECORD_COLUMNS, Condition, NoiseMeasurement

_MOST_POINTS, _LONGEST_RECORD = 1_000_000, 100.0  # in one record, if the scope holds so many
_TRIAL_POINTS, _LONGEST_TRIAL, _MOST_TRIALS = 2000, 1.0, 6
_QUICK_POINTS, _SHORTEST_INTERVAL = 20_000, 1e-8
_SPAN_PER_SWING = 2.2
_USABLE_OUTPUT = 0.8  # of the amplifier's limit
_GAIN_TOLERANCE = 1.5  # an amplifier's gains are a factor of two or more apart
_OFFSET, _SMU_OFFSET = 0.05, 50e-12  # volts at the scope, and amperes


class Screen(NamedTuple):
    span: float
    centre: float


class ScopeNoise(NoiseMeasurement):
    """Current noise through a transimpedance amplifier and an oscilloscope.

    At each temperature and voltage it fits the screen to the signal and records it, and then does
    the same at 0 V as a reference. A record far quicker than the amplifier gives the scope's own
    noise on each screen. A clipped record is taken again on a wider screen.
    """

    name: ClassVar[str] = "scope-noise"
    presentation = Presentation(
        "Current noise, by oscilloscope",
        "Noise",
        common=("voltages", "samples", "interval"),
        applies={"thermal": ("temperatures",)},
    )
    roles = ("smu", "scope")

    samples = Count("Samples at each voltage", 200_000, minimum=1000)
    interval = Quantity(
        "Time between samples",
        "s",
        positive=True,
        maximum=0.1,
        automatic="about a third of a cycle at the amplifier's bandwidth",
    )

    def complete(self) -> None:
        super().complete()
        self.interval = self.interval or float(
            f"{1 / (3 * self.bench.scope.amplifier.bandwidth):.0e}"
        )

    def declare_streams(self) -> Streams:
        chain = {
            "gain": Column("V/A"),
            "bandwidth": Column("Hz"),
            "amplifier_noise": Column("A/rtHz"),
            "digitiser_noise": AMPERES,
        }
        return {"samples": {"current": Column("A", "f4")}, "records": RECORD_COLUMNS | chain}

    def requests(self) -> Iterable[Request]:
        yield from super().requests()
        yield from map(self._bias, self.voltages)

    def record_condition(self, condition: Condition, voltage: float) -> None:
        current = self.steady_current(voltage)
        try:
            self._take(condition, voltage, self.samples, current)
        except Saturated:
            raise Saturated(self._lower_gain(voltage, current)) from None
        self._take(condition, 0.0, min(self.samples, self._longest_record()), None)

    def _take(
        self, condition: Condition, voltage: float, samples: int, current: float | None
    ) -> None:
        """`current` is what the SMU has just read at this voltage. The reference has none."""
        amplifier, reference = self.bench.scope.amplifier, current is None
        with self.bench.holding(self._bias(voltage)):
            self.bench.clock.sleep(self.hold)
            screen = self._find_screen(min(samples * self.interval, _LONGEST_TRIAL))
            records = math.ceil(samples / self._longest_record())
            points = math.ceil(samples / records)
            # The current of another biased terminal reaches the amplifier too.
            if current is not None and not self.biased and not self._shows(screen, current):
                self._check_gain(screen, voltage)
            for done in range(records):
                self.report((reference * records + done) / (records + 1), voltage)
                record, screen = self._capture(points, self.interval, screen)
                self.begin_record(
                    condition,
                    start=record.start - self.start_time,
                    interval=record.interval,
                    reference=reference,
                    voltage=voltage,
                    range=screen.span,
                    gain=amplifier.gain,
                    bandwidth=amplifier.bandwidth,
                    amplifier_noise=amplifier.noise,
                    digitiser_noise=self._digitiser_noise(screen),
                )
                self.add_samples(len(record.current), current=record.current)

    def _shows(self, screen: Screen, current: float) -> bool:
        margin = screen.span / 2 + _SMU_OFFSET + _OFFSET / abs(self.bench.scope.amplifier.gain)
        least, most = sorted((current / _GAIN_TOLERANCE, current * _GAIN_TOLERANCE))
        return least - margin <= screen.centre <= most + margin

    def _check_gain(self, screen: Screen, voltage: float) -> None:
        """The device may have jumped since the SMU read it, so it is read once more."""
        if not self._shows(screen, current := self.steady_current(voltage)):
            raise InstrumentError(
                f"At {voltage:g} V the SMU reads {format_quantity(current, 'A', 3)} and the "
                f"oscilloscope {format_quantity(screen.centre, 'A', 3)}, so the noise would be "
                "wrong too. Set the amplifier to DC coupling, and to the gain and sign that "
                "scope.amplifier.gain gives in the bench file."
            )
        self.bench.smu.bias(self._bias(voltage))
        self.bench.clock.sleep(self.hold)

    def _bias(self, voltage: float) -> Bias:
        return Bias(self.bench.profile.drive, voltage, self.compliance)

    def _longest_record(self) -> int:
        """A scope knows its memory once it has taken a record. A plug-in's may never say."""
        held = getattr(self.bench.scope, "most_points", _MOST_POINTS)
        return min(_MOST_POINTS, held, round(_LONGEST_RECORD / self.interval))

    def _full_span(self) -> float:
        amplifier = self.bench.scope.amplifier
        return 2.2 * amplifier.output_limit / abs(amplifier.gain)

    def _find_screen(self, duration: float) -> Screen:
        """A scope's noise grows with its span, so close in until the signal fills the screen."""
        screen = Screen(self._full_span(), 0.0)
        for _ in range(_MOST_TRIALS):
            trial, used = self._capture(_TRIAL_POINTS, duration / _TRIAL_POINTS, screen)
            low, high = float(trial.current.min()), float(trial.current.max())
            screen = Screen(max(_SPAN_PER_SWING * (high - low), used.span / 30), (low + high) / 2)
            if screen.span > used.span / 2:
                break
        return screen

    def _capture(self, points: int, interval: float, screen: Screen) -> tuple[Record, Screen]:
        """A record, and the screen that held it."""
        while True:
            try:
                return self.bench.scope.capture(points * interval, points, *screen), screen
            except Clipped as error:
                if isinstance(error, Saturated) or screen.span > 2 * self._full_span():
                    raise
                screen = screen._replace(span=2 * screen.span)

    def _digitiser_noise(self, screen: Screen) -> float:
        """The rms of what changes between samples too close for the amplifier to follow.

        The amplifier's part grows in proportion to the lag, so two lags cancel it.
        """
        interval = max(1e-3 / self.bench.scope.amplifier.bandwidth, _SHORTEST_INTERVAL)
        current = self._capture(_QUICK_POINTS, interval, screen)[0].current.astype(float)
        one, two = (np.var(current[lag:] - current[:-lag]) / 2 for lag in (1, 2))
        return math.sqrt(max(2 * one - two, 0.0))

    def _lower_gain(self, voltage: float, current: float) -> str:
        amplifier = self.bench.scope.amplifier
        fits = _USABLE_OUTPUT * amplifier.output_limit / (abs(current) or math.inf)
        gain = 10.0 ** math.floor(math.log10(min(fits or math.inf, abs(amplifier.gain) / 2)))
        return (
            f"At {voltage:g} V the device draws {format_quantity(current, 'A', 3)}, and the "
            f"amplifier saturates at a gain of {abs(amplifier.gain):.0e} V/A. Lower the voltage, "
            f"or set a gain of {gain:.0e} V/A on the amplifier and in the bench file."
        ).replace("e+0", "e")
