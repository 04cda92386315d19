"""Volatile cells that turn streams of bits into currents, and the pool of what they answered."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from instruments.bench import Bench
from instruments.core.errors import InstrumentError, Refused
from instruments.core.requests import ArrayPulses, Request
from instruments.core.roles import Singles
from procedures.framework.procedure import Procedure
from procedures.pulsed.pulse_stream import PulseStream

_REST = 10e-3  # seconds at 0 V before a stream
# A working cell's answer to all ones is above so many times that to all zeros, plus the noise.
_LEAST_CONTRAST, _LEAST_SIGMAS = 2.0, 4.0


class Slots(NamedTuple):
    amplitude: float
    width: float
    gap: float


class Answer(NamedTuple):
    """One stream played into one cell. The first bit is the highest in `pattern`."""

    cell: int
    pattern: int
    repeat: int
    response: float
    energy: float
    duration: float  # from the first slot to the end of the read
    status: int


Take = Callable[[Answer], None]


class Reservoir(Protocol):
    description: str

    def requests(self, bits: int, repeats: int) -> Iterable[Request]: ...

    def play(self, bits: int, repeats: int, take: Take) -> None:
        """Every pattern into every cell, with one read each time."""


class ArrayReservoir:
    """Cells of a simulated array. Its reads have only the device's noise, so a meter's is added."""

    def __init__(self, run: Procedure, slots: Slots, cells: int, meter_noise: float) -> None:
        self.description = f"{cells} cells of the array"
        self._run = run
        self._slots = slots
        self._cells = cells
        self._meter_noise = meter_noise

    def requests(self, bits: int, repeats: int) -> Iterable[Request]:
        bench, (amplitude, width, gap) = self._run.bench, self._slots
        if gap < width:
            raise Refused("On an array, the gap is at least as long as the pulse. Lengthen gap.")
        if self._cells > bench.array.size:
            raise Refused(f"The bench '{bench.name}' has {bench.array.size} cells. Lower cells.")
        ones = repeats * bits * 2 ** (bits - 1)
        return [ArrayPulses(bench.profile.pulse_terminal, amplitude, width, ones)]

    def play(self, bits: int, repeats: int, take: Take) -> None:
        bench = self._run.bench
        for repeat, pattern, cell in np.ndindex(repeats, 2**bits, self._cells):
            bench.clock.sleep(_REST)
            began, spent = bench.clock.now(), bench.cost.energy
            self._stream(bench, cell, f"{pattern:0{bits}b}")
            (conductance,), (status,) = bench.array.read([cell])
            current = conductance * bench.profile.need("read.voltage")
            current += self._meter_noise * self._run.rng.standard_normal()
            energy, duration = bench.cost.energy - spent, bench.clock.now() - began
            take(Answer(cell, pattern, repeat, current, energy, duration, status))

    def _stream(self, bench: Bench, cell: int, bits: str) -> None:
        """One cell at a time: an array pulses cells in turn, and the first would have forgotten."""
        amplitude, width, gap = self._slots
        for slot, bit in enumerate(bits):
            if slot:
                bench.clock.wait(gap - width)
            if bit == "1":
                bench.array.pulse([cell], amplitude, width)  # it rests for a width too
            else:
                bench.clock.wait(2 * width)


class PmuReservoir:
    """The cell under the probes, measured as `pulse-stream` does it."""

    description = "one cell on the PMU"

    def __init__(self, run: Procedure, slots: Slots) -> None:
        self._run = run
        self._slots = slots

    def requests(self, bits: int, repeats: int) -> Iterable[Request]:
        return self._shots(bits, repeats).plan()

    def play(self, bits: int, repeats: int, take: Take) -> None:
        shots = self._shots(bits, repeats)
        shots.start_time, shots.sink, shots.take = self._run.start_time, self._run.sink, take
        shots.measure_device()

    def _shots(self, bits: int, repeats: int) -> "_Shots":
        values = self._slots._asdict()
        return _Shots(self._run.bench, bits=bits, repeats=repeats, rest=_REST, **values)


class _Shots(PulseStream):
    """Stores each waveform, and hands on its response together with its energy."""

    take: Take

    def record(self, stream: str, /, **columns: Any) -> None:
        if stream == "waveform":
            super().record(stream, **columns)
            watts = columns["voltage"] * columns["current"]
            self._energy = float(np.sum(watts[1:] * np.diff(columns["delay"])))
            return
        duration = self.bits * (self.width + self.gap) - self.gap + self.edge + self.read_time
        answer = {name: columns[name] for name in ("pattern", "repeat", "response", "status")}
        self.take(Answer(cell=0, energy=self._energy, duration=duration, **answer))


class Pool:
    """The answers to streams of one length, which stand in for playing every image.

    The streams of an image go to the working cells in turn. Each draws one of that cell's answers
    to its pattern, so it has the cell's own spread, that of one shot, and the noise of one read.
    """

    def __init__(self, answers: NDArray[np.float64]) -> None:
        """`answers` has an `Answer` in each row."""
        self.answers = answers
        cell, pattern, repeat, response, energy, duration, status = answers.T
        place = tuple(index.astype(np.intp) for index in (cell, pattern, repeat))
        responses, energies = np.full((2, *(index.max() + 1 for index in place)), np.nan)
        responses[place], energies[place] = np.where(status, np.nan, [response, energy])
        good = np.count_nonzero(~np.isnan(responses), axis=2)
        means = np.nansum(responses, axis=2) / np.maximum(good, 1)
        noise = np.median(np.nan_to_num(responses[:, 0] - means[:, :1]).std(axis=1))
        least = _LEAST_CONTRAST * np.abs(means[:, 0]) + _LEAST_SIGMAS * noise
        working = good.all(axis=1) & (means[:, -1] > least)
        if not working.any():
            raise InstrumentError(
                "No cell gave good reads that rise with the pulses. The reservoir needs volatile "
                "cells: check amplitude and width with `labctl run pulse-stream`."
            )
        self.cells, self.dead_cells = int(working.sum()), int((~working).sum())
        self.levels = means[working].mean(axis=0)  # the mean answer to each pattern
        self._good = good[working]
        # An input is how long a row of the readout is on. Sorting puts flagged answers last.
        shares = np.sort(responses[working], axis=2) / self.levels[-1]
        self._inputs = np.maximum(shares, 0).astype(np.float32)
        self._watts = np.nansum(energies[working], axis=2) / self._good / duration.mean()

    def outputs(self, patterns: NDArray[np.uint8], rng: np.random.Generator) -> Singles:
        """For images × streams, as shares of the mean answer to all ones."""
        cells = np.arange(patterns.shape[1]) % self.cells
        outputs: Singles = self._inputs[cells, patterns, rng.integers(self._good[cells, patterns])]
        return outputs

    def power(self, patterns: NDArray[np.uint8]) -> float:
        """The mean over the images, with all the streams of one played at once."""
        cells = np.arange(patterns.shape[1]) % self.cells
        return float(self._watts[cells, patterns].sum(axis=1).mean())
