"""Volatile cells that turn streams of bits into currents, on a simulated array or a pulse unit."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np

from instruments.bench import Bench
from instruments.core.errors import Refused
from instruments.core.requests import ArrayPulses, Request
from procedures.framework.procedure import Procedure
from procedures.pulsed.pulse_stream import PulseStream

_REST = 10e-3  # seconds at 0 V before a stream


class StreamPulses(NamedTuple):
    amplitude: float
    width: float
    gap: float


class StreamResponse(NamedTuple):
    """One stream played into one cell. The first bit is the highest in `pattern`."""

    cell: int
    pattern: int
    repeat: int
    response: float
    energy: float
    duration: float  # from the first slot to the end of the read
    status: int


OnResponse = Callable[[StreamResponse], None]


class Reservoir(Protocol):
    description: str
    why_no_energy: str  # empty if a stream's energy is known; otherwise each response has NaN

    def requests(self, bits: int, repeats: int) -> Iterable[Request]: ...

    def play(self, bits: int, repeats: int, take: OnResponse) -> None:
        """Every pattern into every cell, with one read each time."""


class ArrayReservoir:
    """Cells of a simulated array. Its reads have only the device's noise, so a meter's is added."""

    why_no_energy = ""

    def __init__(self, run: Procedure, slots: StreamPulses, cells: int, meter_noise: float) -> None:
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

    def play(self, bits: int, repeats: int, take: OnResponse) -> None:
        bench = self._run.bench
        for repeat, pattern, cell in np.ndindex(repeats, 2**bits, self._cells):
            bench.clock.sleep(_REST)
            began, spent = bench.clock.now(), bench.cost.energy
            self._stream(bench, cell, f"{pattern:0{bits}b}")
            (conductance,), (status,) = bench.array.read([cell])
            current = conductance * bench.profile.need("read.voltage")
            current += self._meter_noise * self._run.rng.standard_normal()
            energy, duration = bench.cost.energy - spent, bench.clock.now() - began
            take(StreamResponse(cell, pattern, repeat, current, energy, duration, status))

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

    description = "one cell on the pulse unit"
    why_no_energy = "not measured: the current lags short pulses"

    def __init__(self, run: Procedure, slots: StreamPulses) -> None:
        self._run = run
        self._slots = slots

    def requests(self, bits: int, repeats: int) -> Iterable[Request]:
        return self._shots(bits, repeats).plan()

    def play(self, bits: int, repeats: int, take: OnResponse) -> None:
        shots = self._shots(bits, repeats)
        shots.start_time, shots.sink, shots.take = self._run.start_time, self._run.sink, take
        shots.measure_device()

    def _shots(self, bits: int, repeats: int) -> "_Shots":
        values = self._slots._asdict()
        return _Shots(self._run.bench, bits=bits, repeats=repeats, rest=_REST, **values)


class _Shots(PulseStream):
    """Stores each waveform, and hands on its response."""

    take: OnResponse

    def record(self, stream: str, /, **columns: Any) -> None:
        if stream == "waveform":
            super().record(stream, **columns)
            return
        duration = self.bits * (self.width + self.gap) - self.gap + self.edge + self.read_time
        values = {name: columns[name] for name in ("pattern", "repeat", "response", "status")}
        self.take(StreamResponse(cell=0, energy=np.nan, duration=duration, **values))
