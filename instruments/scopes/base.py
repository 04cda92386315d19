"""A capture, whatever the oscilloscope: set up, acquire, fetch, check and scale."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from instruments.core.checks import check_range
from instruments.core.clock import Clock
from instruments.core.errors import InstrumentError, Refused
from instruments.core.roles import Record
from instruments.core.units import format_quantity
from instruments.core.wiring import Amplifier
from instruments.scopes.errors import Clipped, Saturated
from instruments.transport.link import REPLY_TIMEOUT, Link
from instruments.transport.scpi import ScpiInstrument

_POLL = 0.1  # older firmware freezes if it is asked without a pause
_SLOWEST_TRANSFER = 1e5  # bytes a second
_MOST_POINTS = 20_000_000
_MOST_TRIGGERS = 3
_NARROWEST, _WIDEST = 0.01, 40.0  # volts across the screen
_LINEAR_SHARE = 0.98  # of the amplifier's output limit


class ScopeTrace(NamedTuple):
    """A whole record as the scope sent it. Volts are `(code - reference) * step + origin`."""

    codes: NDArray[np.integer]
    reference: float
    step: float
    origin: float
    interval: float
    clipped: bool


def round_lengths(points: int) -> list[int]:
    """Record lengths in 1-2-5 steps that hold `points`, shortest first."""
    lengths = (first * 10**decade for decade in range(3, 8) for first in (1, 2, 5))
    return [length for length in lengths if points <= length <= _MOST_POINTS]


class Oscilloscope(ScpiInstrument, ABC):
    def __init__(self, link: Link, clock: Clock, channel: int, amplifier: Amplifier) -> None:
        super().__init__(link, clock)
        self.channel = channel
        self.amplifier = amplifier
        self.most_points = _MOST_POINTS  # in one record, until a capture has shown its memory
        self._acquiring = False
        self._forget_errors()

    def capture(self, duration: float, points: int, span: float, centre: float = 0.0) -> Record:
        """Record currents from `centre - span / 2` to `centre + span / 2`.

        A scope has only certain sample rates, so take the interval from the record. It has
        `points` samples, or down to half as many if the scope's memory holds no more. Its start
        is good to about 0.1 s.
        """
        self._check(duration, points, span, centre)
        self.clock.check_stop()
        interval, gain = duration / points, self.amplifier.gain
        self._prepare()
        self._fit_screen(span * abs(gain), centre * gain)
        length = self._choose_length(points)
        wanted = interval * length / (length // points)
        window = self._set_window(wanted)
        self.raise_errors("being set up")
        if not 0.6 <= window / wanted <= 2.6:  # further than the steps of a time base explain
            raise self._cannot(duration, points)
        start = self._acquire(window)
        trace = self._fetch(length)
        self.raise_errors("recording")
        if not math.isclose(len(trace.codes) * trace.interval, window, rel_tol=0.25):
            raise InstrumentError(
                f"The {self.title} sent {len(trace.codes)} points, which are not the whole "
                "record. Turn its zoom off, or press Default Setup."
            )
        stride = max(1, min(round(interval / trace.interval), len(trace.codes) // points))
        if 2 * len(trace.codes) < points:
            raise self._cannot(duration, points)
        self._check_linear(trace, span, centre)
        volts = (trace.codes[::stride][:points] - trace.reference) * trace.step + trace.origin
        return Record(start, stride * trace.interval, (volts / gain).astype(np.float32))

    def make_safe(self) -> None:
        """End an unfinished capture. A scope has no output, so failing to is no danger."""
        if self._acquiring:
            self._acquiring = False
            with suppress(InstrumentError):
                self._stop()

    @abstractmethod
    def _prepare(self) -> None:
        """Stop, and set every mode that a record of plain samples depends on."""

    @abstractmethod
    def _set_screen(self, height: float, middle: float) -> tuple[float, float]:
        """Ask for a screen, in volts, and say which the scope took."""

    @abstractmethod
    def _choose_length(self, points: int) -> int:
        """The record length to work with, which is at least `points`."""

    @abstractmethod
    def _set_window(self, seconds: float) -> float:
        """Ask for a record of this duration, and say which the scope took."""

    @abstractmethod
    def _arm(self) -> None: ...

    @abstractmethod
    def _armed(self) -> bool: ...

    @abstractmethod
    def _trigger(self) -> None: ...

    def _waits_for_trigger(self) -> bool:
        """Whether it has ignored the last one, where it can tell."""
        return False

    @abstractmethod
    def _stopped(self) -> bool: ...

    @abstractmethod
    def _stop(self) -> None: ...

    @abstractmethod
    def _fetch(self, length: int) -> ScopeTrace: ...

    def _read_block(self, message: str, size: int) -> bytes:
        """A definite-length block of `size` bytes. They may contain line ends."""
        with self.exchange(), self.link.allowing(size / _SLOWEST_TRANSFER):
            self.write(message)
            head: bytes = self.read_bytes(2)
            if head[:1] == b"#" and head[1:].isdigit() and head != b"#0":
                head += self.read_bytes(int(head[1:]))
            if not (head[2:].isdigit() and int(head[2:]) == size):
                raise self.link.garbled(head)
            block: bytes = self.read_bytes(size)
            if surplus := self.read():
                raise self.link.garbled(surplus)
            return block

    def _processed(self, how: str) -> InstrumentError:
        return InstrumentError(
            f"The {self.title} took its record in {how} mode, which distorts noise, so it was "
            "not kept. Leave the scope's panel alone during a run."
        )

    def _check(self, duration: float, points: int, span: float, centre: float) -> None:
        owner = f"the {self.title}"
        check_range("The record's duration", duration, 1e-7, 1e4, "s", owner)
        check_range("The number of points", points, 2, _MOST_POINTS, "", owner)
        if not (0 < span < math.inf and math.isfinite(centre)):
            raise Refused(f"A span of {span} A around {centre} A is no range. Give one above 0.")
        if abs(centre * self.amplifier.gain) >= self.amplifier.output_limit:
            raise self._saturated()

    def _fit_screen(self, height: float, middle: float) -> None:
        """A fine range takes only a small offset, so widen it until the span is on screen."""
        height = asked = min(max(height, _NARROWEST), _WIDEST)
        while True:
            taken, at = self._set_screen(asked, middle)
            if asked >= _WIDEST or abs(at - middle) + 0.45 * height <= taken / 2:
                return
            asked = min(2 * asked, _WIDEST)

    def _acquire(self, window: float) -> float:
        """Take one record, with the trigger in its middle, and say when it began."""
        self._acquiring = True
        self._arm()
        self._await(self._armed, window)
        for _ in range(_MOST_TRIGGERS):
            start = self.clock.now() - window / 2
            self._trigger()
            if self._await(self._stopped, window, unless=self._waits_for_trigger):
                self._acquiring = False
                return start
        raise self._unfinished(window)

    def _await(
        self, done: Callable[[], bool], window: float, unless: Callable[[], bool] = lambda: False
    ) -> bool:
        deadline = self.clock.now() + 2 * window + REPLY_TIMEOUT
        self.clock.sleep(window / 2 + _POLL)
        while not done():
            if unless():
                return False
            if self.clock.now() > deadline:
                raise self._unfinished(window)
            self.clock.sleep(_POLL)
        return True

    def _unfinished(self, window: float) -> InstrumentError:
        self.raise_errors("recording")
        return InstrumentError(
            f"The {self.title} did not finish a record of {format_quantity(window, 's')}. "
            "Press Default Setup on it, and try again."
        )

    def _check_linear(self, trace: ScopeTrace, span: float, centre: float) -> None:
        ends = np.array([trace.codes.min(), trace.codes.max()], float)
        peak = np.abs((ends - trace.reference) * trace.step + trace.origin).max()
        if peak >= _LINEAR_SHARE * self.amplifier.output_limit:
            raise self._saturated()
        if trace.clipped:
            raise Clipped(
                f"The record is clipped: the current left the span of {format_quantity(span, 'A')} "
                f"around {format_quantity(centre, 'A')}. Widen the span."
            )

    def _saturated(self) -> Saturated:
        most = format_quantity(self.amplifier.output_limit / abs(self.amplifier.gain), "A")
        return Saturated(
            f"The current reaches the amplifier's limit of {most}, so the record would be clipped. "
            "Lower the bias, or lower the gain on the amplifier and in the bench file."
        )

    def _cannot(self, duration: float, points: int) -> Refused:
        return Refused(
            f"The {self.title} cannot take {points} points in {format_quantity(duration, 's')}. "
            "Ask for fewer points, or a duration within its time base."
        )
