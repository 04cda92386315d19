"""Where a bench's noise samples come from: its entropy cells, or the cell under the probes."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from instruments.bench import Bench
from instruments.core.errors import InstrumentError
from instruments.core.requests import Acquisition, Bias, Request, Sampling, Spot
from instruments.core.roles import Entropy, Floats, Indices, Singles, Status
from instruments.core.units import format_quantity
from instruments.scopes import Clipped, Saturated

VOLTAGE_LEVELS = 25  # across the voltage range: of the noise curve, and of the pools

_SETTLE = 0.05  # seconds at the bias before a record
_FEWEST_STEPS = 2.5  # of the converter in one σ; a scope's own noise is about one step
_SPACING = 1.5  # over the amplifier's bandwidth; one pole then leaves a correlation of 1e-4
_READINGS_EACH = 2.25  # a pair for each sample, and some to make up for ties
_SPAN = 14  # in σ
_WIDENINGS = 12
_SCOPE_STEPS = 200  # on a screen, at least
_SMU_INTERVAL = 10e-3
_BRIEF = Acquisition(integration=100e-6)  # a longer one averages the noise below a converter step
_NEVER_REUSED = "no sample was reused"


class OutOfReach(InstrumentError):
    """At this bias the instruments do not show the cell's noise. A lower one may do."""


def entropy_of(bench: Bench, pool: int | None = None) -> Entropy | None:
    """Find a bench's source of random noise.

    That is its entropy role, or else the cell under the probes if it has `entropy_voltage`.

    Nothing is sent until the first sample. `pool` lets a probed cell's samples be reused: see
    `ProbedCell`. Put `entropy_requests` in the plan, and `reuse_of` in the summary.
    """
    if bench.has("entropy"):
        return bench.entropy
    if not bench.has("smu") or bench.profile.entropy_voltage is None:
        return None
    return ScopedCell(bench, pool) if bench.has("scope") else SampledCell(bench, pool)


def entropy_requests(entropy: Entropy) -> list[Request]:
    """What sampling this source asks of the SMU, for a procedure's plan."""
    if not isinstance(entropy, ProbedCell):
        return []
    return [entropy.request(voltage) for voltage in entropy.voltage_range]


def reuse_of(entropy: Entropy) -> str:
    """Say in words whether and how often the samples of a noise source have been reused."""
    return entropy.reuse if isinstance(entropy, ProbedCell) else _NEVER_REUSED


class ProbedCell(ABC):
    """The cell under the probes as one noise source. It is back at 0 V after each call.

    With a `pool`, the voltage is rounded to one of `VOLTAGE_LEVELS`, and once that many samples
    have been captured at a level, further ones are drawn from them at random.
    """

    size = 1
    shortest_record: int  # enough samples to give σ within a few per cent
    longest_record: int

    def __init__(self, bench: Bench, pool: int | None = None) -> None:
        self.voltage_range: tuple[float, float] = bench.profile.need("entropy_voltage")
        self._bench = bench
        self._terminal = bench.profile.drive
        self._compliance: float = bench.profile.need("read.compliance")
        self._pool = pool
        self._pools: dict[float, Singles] = {}
        self._rng: np.random.Generator | None = None
        self._captured = self._delivered = 0
        self._ranges: dict[float, float] = {}  # in amperes, of the last record at each voltage

    @property
    def reuse(self) -> str:
        if self._delivered == self._captured:
            return _NEVER_REUSED
        return (
            f"{self._captured:,} captured samples were reused at random to give "
            f"{self._delivered:,}, each {self._delivered / self._captured:,.1f} times on average"
        )

    def sample(self, sources: Indices, voltage: float, rounds: int) -> Singles:
        count = rounds * len(sources)
        if self._pool is None:
            samples = self._fresh(voltage, count)
        else:
            samples = self._pooled(voltage, count, self._pool)
        self._delivered += count
        return samples.reshape(rounds, len(sources))

    def floor(self, voltage: float) -> float:
        """The σ at 0 V, on the range that the last record at this voltage had."""
        record = self._at_zero(self._ranges[voltage], 2 * self.shortest_record)
        return float(np.std(record[1::2] - record[:-1:2]) / math.sqrt(2))

    @abstractmethod
    def _at_zero(self, current_range: float, count: int) -> Floats: ...

    @abstractmethod
    def request(self, voltage: float) -> Request:
        """What a record at this voltage asks of the SMU."""

    @abstractmethod
    def _record(self, voltage: float, count: int) -> Floats:
        """Independent readings of the current: `count` of them, or as many as fit."""

    def _pooled(self, voltage: float, count: int, most: int) -> Singles:
        levels = np.linspace(*self.voltage_range, VOLTAGE_LEVELS)
        level = float(levels[np.abs(levels - voltage).argmin()])
        held = self._pools.get(level, np.empty(0, np.float32))
        fresh = self._fresh(level, min(count, most - len(held)))
        if len(fresh):
            held = self._pools[level] = np.concatenate([held, fresh])
        self._rng = self._rng or self._bench.new_rng()
        return np.concatenate([fresh, self._rng.choice(held, count - len(fresh))])

    def _fresh(self, voltage: float, count: int) -> Singles:
        samples = np.empty(count, np.float32)
        done = 0
        while done < count:
            wanted = min(max(count - done, self.shortest_record), self.longest_record)
            record = self._record(voltage, round(_READINGS_EACH * wanted))
            noise = _fluctuations(record, voltage)[: count - done]
            samples[done : done + len(noise)] = noise
            done += len(noise)
        self._captured += count
        return samples


class ScopedCell(ProbedCell):
    """Biased by the SMU, and captured through the amplifier and the oscilloscope."""

    shortest_record = 2000
    longest_record = 8192

    def request(self, voltage: float) -> Spot:
        return Spot(self._terminal, voltage, self._compliance, _SETTLE)

    def _record(self, voltage: float, count: int) -> Floats:
        bench, amplifier = self._bench, self._bench.scope.amplifier
        reading = bench.smu.spot(self.request(voltage))
        _check_flags(reading.status.max(), voltage)
        current = float(reading.current[self._terminal][0])
        # The SMU and the amplifier disagree by more than the noise, so find the trace first.
        rough_span = 0.1 * abs(current) + 1e-3 * amplifier.output_limit / abs(amplifier.gain)
        try:
            with bench.holding(Bias(self._terminal, voltage, self._compliance)):
                bench.clock.sleep(_SETTLE)
                rough = self._capture(self.shortest_record, rough_span, current)
                span = max(_SPAN * float(rough.std()), rough_span / 256)
                record = self._capture(count, span, float(rough.mean()))
        except Saturated as error:
            raise OutOfReach(str(error)) from error
        # A large offset widens the screen, which the converter's step shows.
        self._ranges[voltage] = max(span, _SCOPE_STEPS * _step(record))
        return record

    def _at_zero(self, current_range: float, count: int) -> Floats:
        with self._bench.holding(Bias(self._terminal, 0.0, self._compliance)):
            self._bench.clock.sleep(_SETTLE)
            return self._capture(count, current_range, 0.0)

    def _capture(self, count: int, span: float, centre: float, tries: int = _WIDENINGS) -> Floats:
        scope = self._bench.scope
        spacing = _SPACING / scope.amplifier.bandwidth
        try:
            record = scope.capture(count * spacing, count, span, centre)
        except Clipped as error:
            if isinstance(error, Saturated) or tries == 0:
                raise
            return self._capture(count, 2 * span, centre, tries - 1)
        # A time base in steps may sample faster than it was asked to.
        return record.current[:: math.ceil(0.9 * spacing / record.interval)].astype(float)


class SampledCell(ProbedCell):
    """Sampled by the SMU itself, at up to 100 readings a second."""

    shortest_record = 150
    longest_record = 1024

    def request(self, voltage: float, count: int = shortest_record) -> Sampling:
        timing = (_SMU_INTERVAL, count, _SETTLE)
        return Sampling(self._terminal, voltage, self._compliance, *timing, acquisition=_BRIEF)

    def _record(self, voltage: float, count: int) -> Floats:
        record = self._sampled(self.request(voltage, count))
        self._ranges[voltage] = float(np.abs(record).max())
        return record

    def _at_zero(self, current_range: float, count: int) -> Floats:
        fixed = replace(_BRIEF, current_range=current_range)
        return self._sampled(replace(self.request(0.0, count), acquisition=fixed))

    def _sampled(self, request: Sampling) -> Floats:
        blocks = list(self._bench.smu.sample(request))
        for block in blocks:
            _check_flags(np.bitwise_or.reduce(block.status), request.voltage)
        return np.concatenate([block.current[self._terminal] for block in blocks])


def _check_flags(status: np.uint8, voltage: float) -> None:
    if int(status) & (Status.COMPLIANCE | Status.OTHER_COMPLIANCE | Status.OVERFLOW):
        raise OutOfReach(
            f"At {format_quantity(voltage, 'V')} the cell's current reaches its compliance, so "
            "its noise cannot be read. Reset the cell, or lower the voltage."
        )


def _step(current: Floats) -> float:
    return float(np.diff(np.unique(current)).min(initial=np.inf))


def _fluctuations(current: Floats, voltage: float) -> Floats:
    """The differences within pairs of samples, scaled to the σ of one.

    They have no mean and no drift, and either sign is exactly as likely once ties are left out.
    Subtracting the record's mean would bias the signs, since it falls between converter steps.
    """
    noise = (current[1::2] - current[:-1:2]) / math.sqrt(2)
    untied: Floats = noise[noise != 0]
    if noise.std() < _FEWEST_STEPS * _step(current):
        raise OutOfReach(
            f"At {format_quantity(voltage, 'V')} the cell's noise is too small beside its current "
            "for the instrument to resolve. Lower the voltage."
        )
    return untied * math.sqrt(untied.size / noise.size)
