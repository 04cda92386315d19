"""Bursts of gate pulses, with the drain current recorded throughout."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from instruments.core.errors import InstrumentError, Refused
from instruments.core.requests import Acquisition, Request, Sampling, Stress, Waveform
from instruments.core.roles import Readings, Status
from procedures.framework.gated import GatedMeasurement
from procedures.framework.parameters import Choice, OptionalQuantity, Quantity
from procedures.framework.streams import AMPERES, INDEX, STATUS, TIME, VOLTS, Column
from procedures.synaptic.spikes import Spikes, count_pulses, find_spikes

_BASELINE = 0.1
_EDGE = 10e-6
_AT_LIMIT = 0.97  # of the compliance, which leaves room for the two instruments' errors
_SMU_INTERVALS = (10e-3, 5e-3, 2e-3, 1e-3, 0.5e-3, 0.2e-3, 0.1e-3)
_PULSE_SAMPLES = 15  # more take long to fetch, and fewer leave a long wait after the last
_REST_SAMPLES = 4000
_SHORT_RECORD = 5000  # samples
_SMU_INTEGRATION = 0.2e-3  # each channel's reading makes a pulse this much longer


class SpikeBurst(NamedTuple):
    pulses: int
    interval: float  # from the end of one pulse to the start of the next
    tail: float  # recorded after the last


@dataclass(frozen=True)
class _GatePulse(Sampling):
    """Sampling that counts towards the device's pulses. In a plan, one stands for them all."""

    pulses: int = 1

    def stress(self) -> list[Stress]:
        return [each._replace(pulses=self.pulses) for each in super().stress()]


class _Delays(NamedTuple):
    lead: float  # from a call to the SMUs until its first sample
    between: float  # from the last sample of one call to the first of the next


class Spiking(GatedMeasurement):
    """A digitiser times a whole burst. SMUs time each pulse, and the computer the gaps.

    A digitiser has no compliance, so the drain stays on its SMU either way. The digitiser takes
    the drain current as what leaves by the source, less what came in by the gate.
    """

    amplitude = Quantity("Amplitude of the gate pulses", "V", profile="set.amplitude")
    width = Quantity("Width of each spike", "s", positive=True, profile="set.width")
    drain_voltage = Quantity("Drain bias", "V", profile="read.voltage")
    compliance = Quantity(
        "Limit of the drain current", "A", positive=True, profile="read.compliance"
    )
    current_range = OptionalQuantity(
        "Fixed range for the drain current", "A", positive=True, automatic="compliance"
    )
    instrument = Choice(
        "What makes the pulses and reads the current; best is the digitiser if it can",
        ("best", "smu", "digitiser"),
        "best",
    )

    def bursts(self) -> list[SpikeBurst]:
        raise NotImplementedError

    def requests(self) -> Iterator[Request]:
        if self.amplitude == 0:
            raise Refused("amplitude is 0 V, which makes no pulse. Give the pulses a height.")
        if self._digitised:
            yield from self._digitiser_requests()
            return
        yield self.drain_bias(self.drain_voltage)
        yield replace(self._pulse(), pulses=sum(burst.pulses for burst in self.bursts()))
        for burst in self.bursts():
            yield from map(self._rest, (_BASELINE, burst.interval, burst.tail))

    def trace_columns(self, **own: Column) -> dict[str, Column]:
        trace = {"time": TIME, "gate_voltage": VOLTS, "current": AMPERES, "status": STATUS}
        return trace | {"pulse": INDEX, "burst_time": TIME} | own | self.bias_columns()

    def play(self, burst: SpikeBurst, share: tuple[float, float], **labels: ArrayLike) -> Spikes:
        """Record a burst in the stream `trace`. It takes the progress from one share to another."""
        began, kept = self.elapsed(), []
        duration = _BASELINE + burst.pulses * (self.width + burst.interval) + burst.tail
        self.summary["instrument"] = "digitiser" if self._digitised else "smu"
        with self.bench.holding(self.drain_bias(self.drain_voltage)):
            for block, pulse in self._capture(burst) if self._digitised else self._sample(burst):
                rows: dict[str, NDArray[Any]] = {
                    "time": block.time - self.start_time,
                    "gate_voltage": block.voltage,
                    "current": block.current[self.drain],
                    "status": block.status,
                    "pulse": np.broadcast_to(pulse, len(block)),
                }
                kept.append(rows)
                since = rows["time"] - kept[0]["time"][0]
                self.record(
                    "trace", **rows, burst_time=since, **labels, **self.bias_currents(block)
                )
                self.progress(float(np.interp(self.elapsed() - began, (0, duration), share)))
        spikes = find_spikes({name: np.concatenate([e[name] for e in kept]) for name in kept[0]})
        if len(spikes.peak) != burst.pulses:
            raise InstrumentError(
                f"The gate voltage shows {len(spikes.peak)} of {burst.pulses} pulses. Check the "
                "gate for a short circuit."
            )
        return spikes

    def shortest_interval(self) -> float:
        return 0.0 if self._digitised else self._delays.between

    @cached_property
    def _digitised(self) -> bool:
        if self.instrument != "best":
            return self.instrument == "digitiser"
        try:
            self.bench.check(self._digitiser_requests())
        except Refused:
            return False
        return True

    def _digitiser_requests(self) -> list[Request]:
        self.bench.require("digitiser")
        if self.biased:
            raise Refused("The digitiser cannot record bias terminals. Give instrument=smu.")
        source = self.bench.profile.reference
        if not self.bench.layout.terminals[source].pulser:
            raise Refused(
                f"The digitiser has no compliance, so '{self.drain}' stays on its SMU and its "
                f"current is read at '{source}'. Give that a pulser, or use instrument=smu."
            )
        return [self.drain_bias(self.drain_voltage), *map(self._waveform, self.bursts())]

    def _capture(self, burst: SpikeBurst) -> Iterator[tuple[Readings, ArrayLike]]:
        begun, gate = 0, 0.0  # at the end of the block before
        for block in self.bench.digitiser.capture(self._waveform(burst)):
            counts = count_pulses(np.r_[gate, block.voltage], self.amplitude)
            pulse = begun + counts[1:] - counts[0]
            begun, gate = pulse[-1], block.voltage[-1]
            yield self._at_drain(block), pulse

    def _at_drain(self, block: Readings) -> Readings:
        """The SMU cannot be asked while the digitiser runs, so the current shows its compliance."""
        current = -block.current[self.bench.profile.reference] - block.current[self.gate]
        limited = (np.abs(current) >= _AT_LIMIT * self.compliance) * np.uint8(Status.COMPLIANCE)
        return replace(block, current={self.drain: current}, status=block.status | limited)

    def _waveform(self, burst: SpikeBurst) -> Waveform:
        edge = min(_EDGE, self.width / 10, burst.interval / 10)
        corners = [(0.0, 0.0)]
        for pulse in range(burst.pulses):
            start = _BASELINE + pulse * (self.width + burst.interval)
            end = start + self.width
            corners += [(start, 0), (start + edge, self.amplitude)]
            corners += [(end, self.amplitude), (end + edge, 0)]
        last = corners[-1][0] + burst.tail
        times, gate = zip(*corners, (last, 0.0), strict=True)
        # A peak is the mean of a pulse's last tenth, so a short record takes more samples.
        finer = max(self.width / 100, last / _SHORT_RECORD)
        return Waveform(
            times,
            {self.gate: gate, self.bench.profile.reference: (0.0,) * len(times)},
            current_range=self.current_range or self.compliance,
            sample_interval=min(1e-3, self.width / 20, burst.interval / 4, finer),
        )

    def _sample(self, burst: SpikeBurst) -> Iterator[tuple[Readings, ArrayLike]]:
        smu, clock = self.bench.smu, self.bench.clock
        delays = self._delays if burst.pulses > 1 else _Delays(0.0, 0.0)
        yield from zip(smu.sample(self._rest(_BASELINE)), repeat(0))
        for pulse in range(1, burst.pulses + 1):
            for block in smu.sample(self._pulse()):
                due = block.time[-1] + burst.interval
                yield block, pulse
            if pulse < burst.pulses:
                if (spare := due - clock.now() - 3 * delays.between) > 0:
                    yield from zip(smu.sample(self._rest(spare)), repeat(pulse))
                clock.sleep(due - delays.lead - clock.now())
        yield from zip(smu.sample(self._rest(burst.tail)), repeat(burst.pulses))

    @cached_property
    def _delays(self) -> _Delays:
        """Timed with two pulses of 0 V."""
        smu, trial = self.bench.smu, self._sampling(0.0, *self._pulse_samples)
        *_, first = smu.sample(trial)
        called = self.bench.clock.now()
        second, *_ = smu.sample(trial)
        return _Delays(second.time[0] - called, second.time[0] - first.time[-1])

    @cached_property
    def _pulse_samples(self) -> tuple[float, int]:
        """An interval that divides the width, since a pulse lasts from first sample to last."""
        fitting = [
            (interval, steps + 1)
            for interval in _SMU_INTERVALS
            if (steps := round(self.width / interval))
            and math.isclose(steps * interval, self.width, rel_tol=0.01)
        ]
        fitting.sort(key=lambda each: abs(math.log(each[1] / _PULSE_SAMPLES)))
        for interval, count in fitting:
            with suppress(Refused):
                self.bench.smu.check(self._sampling(0.0, interval, count))
                return interval, count
        if not fitting:
            raise Refused(
                "On SMUs, width must be a multiple of 100 µs. Round it, or use a 4225-PMU."
            )
        return max(fitting)  # the plan's check gives the reason

    def _pulse(self) -> _GatePulse:
        return _GatePulse(**vars(self._sampling(self.amplitude, *self._pulse_samples)))

    def _rest(self, duration: float) -> Sampling:
        interval = _SMU_INTERVALS[0] * math.ceil(duration / _SMU_INTERVALS[0] / _REST_SAMPLES)
        return self._sampling(0.0, interval, int(duration / interval) + 1)

    def _sampling(self, voltage: float, interval: float, count: int) -> Sampling:
        return Sampling(
            self.gate,
            voltage,
            self.gate_compliance,
            interval,
            count,
            also=(self.drain, *self.biased),
            acquisition=Acquisition(self.current_range or self.compliance, _SMU_INTEGRATION),
        )
