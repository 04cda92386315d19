"""Roles as procedures get them: every call is checked first, and a failed one ends safe."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike

from instruments.clock import Clock
from instruments.errors import Aborted, Refused
from instruments.limits import Exposure, Limiter
from instruments.requests import (
    ArrayPulses,
    Bias,
    ImpedanceSweep,
    PulseRequest,
    Request,
    Sampling,
    SmuRequest,
    Spot,
    Sweep,
    Waveform,
)
from instruments.roles import (
    Array,
    Conductances,
    Cost,
    Digitiser,
    Floats,
    ImpedanceMeter,
    Impedances,
    Indices,
    Matrix,
    Pulser,
    Readings,
    Singles,
    Smu,
    Tile,
)
from instruments.wired_array import Drift, WiredArray
from instruments.wiring import Terminal


class Guard:
    """What the guarded roles of one bench share."""

    def __init__(
        self,
        limiter: Limiter,
        terminals: Mapping[str, Terminal],
        smu: Smu | None,
        clock: Clock,
        cost: Cost,
        make_safe: Callable[[], None],
    ) -> None:
        self.limiter = limiter
        self.clock = clock
        self.cost = cost
        self.held: dict[str, float] = {}
        self._driving: list[str] = []
        self._smu = smu
        self._make_safe = make_safe
        # The return path comes on first, then the gate, and the driven terminal last.
        profile = limiter.profile
        rank = {profile.reference: 0, profile.gate: 1, profile.drive: 3}
        on_smus = (name for name, terminal in terminals.items() if terminal.smu)
        self._on_smus = sorted(on_smus, key=lambda name: rank.get(name, 2))

    @contextmanager
    def applying(self, request: Request, check: Callable[..., None]) -> Iterator[None]:
        """Admit a request, hold idle terminals at 0 V, and make safe if the body fails."""
        self.clock.check_stop()
        stresses = request.stress()
        # The device's limits speak first: they are the tighter ones.
        self.limiter.admit(stresses, self.held, Exposure())
        check(request)
        self.limiter.admit(stresses, self.held, self.limiter.exposure)
        if self._driving:
            raise Refused("A sweep is still running. Read all its blocks before the next request.")
        self._driving = driving = [stress.terminal for stress in stresses]
        try:
            self._hold_idle_terminals()
            self.cost.pulses += sum(stress.pulses for stress in stresses)
            yield
        except BaseException:
            # A sweep that was dropped long ago may be collected in the middle of another run.
            if self._driving is driving:
                self._make_safe()
            raise
        self._driving = []
        for stress in stresses:
            self.held[stress.terminal] = request.voltage if isinstance(request, Bias) else 0.0

    def forget(self) -> None:
        """The outputs are being turned off."""
        self.held.clear()
        self._driving = []

    def check_relays_may_move(self) -> None:
        self.clock.check_stop()
        if live := [*self._driving, *(name for name, voltage in self.held.items() if voltage)]:
            raise Refused(
                f"Relays move only at 0 V, and '{live[0]}' is biased. Bring it to 0 V first."
            )

    def _hold_idle_terminals(self) -> None:
        idle = [name for name in self._on_smus if name not in self.held]
        if idle and self._smu:
            self._smu.bias(*(Bias(name, 0.0, self.limiter.limits(name).current) for name in idle))
            self.held |= dict.fromkeys(idle, 0.0)

    def counted(self, blocks: Iterator[Readings]) -> Iterator[Readings]:
        driving = self._driving
        for block in blocks:
            self.cost.reads += len(block)
            yield block
            if self._driving is not driving:
                raise Aborted("The outputs were turned off in the middle of this measurement.")


class GuardedSmu:
    def __init__(self, smu: Smu, guard: Guard) -> None:
        self._smu = smu
        self._guard = guard

    def check(self, request: SmuRequest) -> None:
        self._smu.check(request)

    def bias(self, *biases: Bias) -> None:
        for bias in biases:
            if not isinstance(bias, Bias):  # it would stay on, but count as 0 V
                raise Refused(f"bias takes a Bias, not {bias!r}.")
            with self._guard.applying(bias, self.check):
                self._smu.bias(bias)

    def spot(self, request: Spot) -> Readings:
        with self._guard.applying(request, self.check):
            self._guard.cost.reads += 1
            return self._smu.spot(request)

    def sweep(self, request: Sweep) -> Iterator[Readings]:
        with self._guard.applying(request, self.check):
            yield from self._guard.counted(self._smu.sweep(request))

    def sample(self, request: Sampling) -> Iterator[Readings]:
        with self._guard.applying(request, self.check):
            yield from self._guard.counted(self._smu.sample(request))


class GuardedPulser:
    def __init__(self, pulser: Pulser, guard: Guard) -> None:
        self._pulser = pulser
        self._guard = guard

    @property
    def shortest_width(self) -> float:
        return self._pulser.shortest_width

    def check(self, request: PulseRequest) -> None:
        self._pulser.check(request)

    def fire(self, request: PulseRequest) -> None:
        with self._guard.applying(request, self.check):
            self._pulser.fire(request)


class GuardedDigitiser:
    def __init__(self, digitiser: Digitiser, guard: Guard) -> None:
        self._digitiser = digitiser
        self._guard = guard

    def check(self, request: Waveform) -> None:
        self._digitiser.check(request)

    def settling_time(self, request: Waveform) -> float:
        return self._digitiser.settling_time(request)

    def capture(self, request: Waveform) -> Iterator[Readings]:
        with self._guard.applying(request, self.check):
            yield from self._guard.counted(self._digitiser.capture(request))


class GuardedImpedanceMeter:
    def __init__(self, meter: ImpedanceMeter, guard: Guard) -> None:
        self._meter = meter
        self._guard = guard

    def check(self, request: ImpedanceSweep) -> None:
        self._meter.check(request)

    def measure(self, request: ImpedanceSweep) -> Iterator[Impedances]:
        with self._guard.applying(request, self.check):
            self._guard.cost.reads += len(request.frequencies)
            yield from self._meter.measure(request)


class GuardedMatrix:
    def __init__(self, matrix: Matrix, guard: Guard) -> None:
        self._matrix = matrix
        self._guard = guard

    def connect(self, routes: Mapping[int, int]) -> None:
        self._guard.check_relays_may_move()
        self._matrix.connect(routes)


class GuardedArray:
    """Also the array of users' own scripts, so it takes lists and single values."""

    def __init__(self, array: Array, guard: Guard) -> None:
        self._array = array
        self._guard = guard
        self._pulses = np.zeros(array.size if guard.limiter.profile.pulse_budget else 0, np.intp)

    @property
    def size(self) -> int:
        return self._array.size

    @property
    def shortest_width(self) -> float:
        return self._array.shortest_width

    @property
    def shape(self) -> tuple[int, int]:
        return self._array.shape

    @property
    def drifted(self) -> list[Drift]:
        """Wired cells that were found changed after their neighbours had been pulsed."""
        return self._array.drifted if isinstance(self._array, WiredArray) else []

    def sums_physically(self, tile: Tile) -> bool:
        return self._array.sums_physically(tile)

    def begin_run(self) -> None:
        self._pulses[:] = 0
        if isinstance(self._array, WiredArray):
            self._array.restart()

    def pulses_left(self, cells: ArrayLike) -> Indices:
        """What the device's pulse budget still allows each cell in this run."""
        chosen, budget = self._indices(cells), self._guard.limiter.profile.pulse_budget
        if budget is None:
            return np.full(len(chosen), np.iinfo(np.intp).max)
        return budget - self._pulses[chosen]

    def read(self, cells: ArrayLike) -> Conductances:
        self._guard.clock.check_stop()
        return self._array.read(self._indices(cells))

    def pulse(
        self, cells: ArrayLike, amplitude: ArrayLike, width: ArrayLike, count: ArrayLike = 1
    ) -> None:
        if pulses := self._admitted(cells, amplitude, width, count):
            self._array.pulse(*pulses)

    def pulse_and_read(
        self, cells: ArrayLike, amplitude: ArrayLike, width: ArrayLike, count: ArrayLike = 1
    ) -> Conductances:
        if pulses := self._admitted(cells, amplitude, width, count):
            if isinstance(self._array, WiredArray):
                return self._array.pulse_and_read(*pulses)
            self._array.pulse(*pulses)
        return self.read(cells)

    def multiply(self, tile: Tile, inputs: ArrayLike) -> Singles:
        self._guard.clock.check_stop()
        vectors = np.atleast_2d(np.asarray(inputs, np.float32))
        if tile.first < 0 or tile.first % 2 or tile.end > self.size:
            raise Refused(f"{tile} must start on an even cell and fit in {self.size:,} cells.")
        if vectors.shape[1:] != (tile.rows,) or not 0 <= vectors.min() <= vectors.max() < np.inf:
            raise Refused(
                f"Each input vector needs {tile.rows} finite values, none negative: "
                "inputs are the durations of read pulses."
            )
        return self._array.multiply(tile, vectors)

    def _indices(self, cells: ArrayLike) -> Indices:
        given = np.asarray(cells).ravel()
        if given.size and not (
            given.dtype.kind in "iu" and given.min() >= 0 and given.max() < self.size
        ):
            raise Refused(f"Cells are whole numbers from 0 to {self.size - 1:,} on this bench.")
        return given.astype(np.intp, copy=False)

    def _admitted(
        self, cells: ArrayLike, amplitude: ArrayLike, width: ArrayLike, count: ArrayLike
    ) -> tuple[Indices, Floats, Floats, Indices] | None:
        """The pulses for each cell, or None if no cell is named."""
        self._guard.clock.check_stop()
        chosen = self._indices(cells)
        if chosen.size == 0:
            return None
        if not (chosen[1:] > chosen[:-1]).all() and np.unique(chosen).size < chosen.size:
            raise Refused("A cell is named twice. Name it once, and give a count of pulses.")
        try:
            amplitudes = np.full(chosen.shape, amplitude, float)
            widths = np.full(chosen.shape, width, float)
            counts = np.empty(chosen.shape, np.intp)
            np.copyto(counts, count)  # refuses a fraction
        except (TypeError, ValueError, OverflowError):
            raise Refused(
                "Give amplitude and width as numbers in SI units, and count as an integer: "
                "one of each for all cells, or one for each cell."
            ) from None
        self._admit(chosen, amplitudes, widths, counts)
        return chosen, amplitudes, widths, counts

    def _admit(self, cells: Indices, amplitudes: Floats, widths: Floats, counts: Indices) -> None:
        if not (self.shortest_width <= widths.min() <= widths.max() < np.inf and counts.min() > 0):
            raise Refused(
                f"Pulses need a count of at least 1 and a width of at least "
                f"{self.shortest_width:g} s on this array."
            )
        limiter = self._guard.limiter
        terminal = limiter.profile.pulse_terminal
        extremes = (float(amplitudes.min()), float(amplitudes.max()))
        for amplitude in extremes:
            limiter.admit(ArrayPulses(terminal, amplitude, 0).stress(), {}, Exposure())
        if isinstance(self._array, WiredArray):
            self._array.check_pulses(amplitudes, widths, counts)
        if self._pulses.size:
            limiter.check_budget(int((self._pulses[cells] + counts).max()))
            self._pulses[cells] += counts
