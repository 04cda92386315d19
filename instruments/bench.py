"""A connected bench: guarded roles, named terminals and the device profile."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from instruments.array_lines import Lines, Selection
from instruments.clock import Clock, never
from instruments.disturb import DisturbCheck
from instruments.errors import OutputsUnknown, Refused
from instruments.guarded_array import GuardedArray
from instruments.guards import (
    Guard,
    GuardedDigitiser,
    GuardedImpedanceMeter,
    GuardedMatrix,
    GuardedPulser,
    GuardedSmu,
)
from instruments.limits import Exposure, Limiter
from instruments.profile import Profile
from instruments.requests import (
    ArrayPulses,
    Bias,
    ImpedanceSweep,
    PulseTrain,
    Request,
    Spot,
    Waveform,
)
from instruments.roles import Cost, Entropy, Instrument, Roles, Scope, Thermal
from instruments.selected_cell import CellPulser, CellSmu
from instruments.units import format_quantity
from instruments.wired_array import Sources, WiredArray
from instruments.wiring import OTHER_COLUMNS, OTHER_ROWS, ArrayWiring, PulseProtection, Terminal

T = TypeVar("T")

_ROLE_NAMES = {
    "smu": "a terminal on an SMU",
    "pulser": "a terminal on a pulse generator",
    "digitiser": "a pulse unit that also measures, such as the Keithley 4225-PMU",
    "impedance": "terminals on a capacitance unit",
    "scope": "an oscilloscope",
    "matrix": "a switch matrix",
    "thermal": "a temperature source",
    "array": "an array, or a cell wired to both an SMU and a pulse generator",
    "entropy": "an entropy source",
}


@dataclass(frozen=True)
class Layout:
    """What the bench file says."""

    name: str
    text: str
    simulated: bool
    profile: Profile
    terminals: Mapping[str, Terminal]
    protection: PulseProtection | None
    array: ArrayWiring | None = None


class Bench:
    def __init__(
        self,
        layout: Layout,
        instruments: Mapping[str, Instrument],
        roles: Roles,
        clock: Clock,
        cost: Cost,
        seed: int,
    ) -> None:
        self.layout = layout
        self.name = layout.name
        self.simulated = layout.simulated
        self.profile = layout.profile
        self.instruments = instruments
        self.clock = clock
        self.cost = cost
        self.seed = seed
        self.on_close = ExitStack()
        self.closed = False
        # The hidden state of a simulated sample, for checkpoints. A real one keeps its own.
        self.snapshot: Callable[[], Mapping[str, ArrayLike]] = dict
        self.restore: Callable[[dict[str, NDArray[Any]]], None] = lambda snapshot: None
        self.transcript: deque[str] = deque()  # bus traffic not yet stored, if it is being kept
        # Opens `sim:array:DEVICE` beside this bench, for the layers that do not fit on the wire.
        self.open_companion: Callable[[str], Bench] | None = None
        self._lines = _behind_matrix(layout, roles, clock, cost) if layout.array else None
        hidden = (OTHER_ROWS, OTHER_COLUMNS) if layout.array else ()
        terminals = {name: each for name, each in layout.terminals.items() if name not in hidden}
        self.limiter = Limiter(layout.profile, terminals, layout.protection)
        self._seeds = np.random.SeedSequence([seed, 1])
        self._roles = roles
        self._guard = Guard(self.limiter, terminals, roles.smu, clock, cost, self.make_safe)
        if roles.array is None and roles.smu and (roles.pulser or layout.array):
            note_read = self._lines.disturb.note_read if self._lines else lambda cell, siemens: None
            sources = Sources(self.smu, lambda: self.pulser, self._routing, note_read)
            wiring = layout.array or ArrayWiring(rows=(1,), columns=(2,))
            roles.array = WiredArray(sources, wiring, self.profile, clock, cost)
        self._array = GuardedArray(roles.array, self._guard) if roles.array else None

    def has(self, role: str) -> bool:
        return getattr(self._roles, role) is not None

    def require(self, role: str) -> None:
        self._role(role, getattr(self._roles, role))

    @property
    def smu(self) -> GuardedSmu:
        return GuardedSmu(self._role("smu", self._roles.smu), self._guard)

    @property
    def pulser(self) -> GuardedPulser:
        return GuardedPulser(self._role("pulser", self._roles.pulser), self._guard)

    @property
    def digitiser(self) -> GuardedDigitiser:
        return GuardedDigitiser(self._role("digitiser", self._roles.digitiser), self._guard)

    @property
    def impedance(self) -> GuardedImpedanceMeter:
        return GuardedImpedanceMeter(self._role("impedance", self._roles.impedance), self._guard)

    @property
    def array(self) -> GuardedArray:
        return self._role("array", self._array)

    @property
    def entropy(self) -> Entropy:
        return self._role("entropy", self._roles.entropy)

    @property
    def scope(self) -> Scope:
        return self._role("scope", self._roles.scope)

    @property
    def matrix(self) -> GuardedMatrix:
        if self._lines:
            raise Refused("This matrix belongs to the array. Use `with bench.selecting(cell):`.")
        return GuardedMatrix(self._role("matrix", self._roles.matrix), self._guard)

    @property
    def thermal(self) -> Thermal:
        return self._role("thermal", self._roles.thermal)

    def _role(self, name: str, role: T | None) -> T:
        if self.closed:
            raise Refused(f"The bench '{self.name}' is closed. Open it again with open_bench.")
        if self._lines and name in ("digitiser", "impedance"):
            raise Refused(
                "In an array, pulse currents and impedance would be those of a whole line. "
                "Measure them on a single device."
            )
        if role is None:
            raise Refused(
                f"This needs {_ROLE_NAMES[name]}, and the bench '{self.name}' has none. "
                "Choose another bench, or add one to the bench file."
            )
        return role

    def new_rng(self) -> np.random.Generator:
        """A generator that follows from the seed, apart from those of the simulated devices."""
        return np.random.default_rng(self._seeds.spawn(1)[0])

    def check(self, plan: Iterable[Request]) -> Exposure:
        """Refuse a plan that the device or an instrument cannot take. Nothing is sent."""
        total = Exposure()
        held: dict[str, float] = {}
        for request in plan:
            self.limiter.admit(request.stress(), held, total)
            self._check_instrument(request)
            if isinstance(request, Bias):
                held[request.terminal] = request.voltage
        return total

    def _check_instrument(self, request: Request) -> None:
        match request:
            case ArrayPulses():
                self._check_array(request)
            case Waveform() if self.has("digitiser"):
                self.digitiser.check(request)
            case PulseTrain() | Waveform():
                self.pulser.check(request)
            case ImpedanceSweep():
                self.impedance.check(request)
            case _:
                self.smu.check(request)

    def _check_array(self, request: ArrayPulses) -> None:
        if request.width < self.array.shortest_width:
            shortest = format_quantity(self.array.shortest_width, "s")
            raise Refused(f"Pulses on this bench must be at least {shortest} wide.")
        profile = self.profile
        read = Spot(profile.drive, profile.need("read.voltage"), profile.need("read.compliance"))
        self.limiter.admit(read.stress(), {}, Exposure())
        if self.has("pulser"):
            self.pulser.check(PulseTrain(request.terminal, request.amplitude, request.width))
            self.smu.check(read)

    def begin_run(self, *, forming: bool = False) -> None:
        """Start the count of stress afresh."""
        self.limiter.restart(forming=forming)
        if self._array:
            self._array.begin_run()

    def cell_number(self, cell: int | tuple[int, int] | str) -> int:
        """A cell behind the matrix, by its number or by its row and column, all from 0."""
        if self._lines is None:
            raise Refused(
                f"The bench '{self.name}' has no array behind a matrix, so there is no cell to "
                "choose. Leave cell out, or use a bench such as sim:b1500-crossbar:fe-diode."
            )
        rows, columns = self.array.shape
        cell = _parse_cell(cell) if isinstance(cell, str) else cell
        row, column = cell if isinstance(cell, tuple) else divmod(cell, columns)
        if row not in range(rows) or column not in range(columns):
            raise Refused(
                f"There is no cell {cell} among {rows} × {columns}. Give a number from 0 to "
                f"{rows * columns - 1}, or a row and a column that count from 0."
            )
        return int(row * columns + column)

    def selecting(self, cell: int | tuple[int, int] | str) -> AbstractContextManager[None]:
        """Let `smu` and `pulser` act on one cell behind the matrix, as if it were alone."""
        number = self.cell_number(cell)
        assert isinstance(self._roles.array, WiredArray)
        return self._roles.array.selecting(number)

    @contextmanager
    def _routing(self, selection: Selection) -> Iterator[None]:
        if (lines := self._lines) is None:
            yield
            return
        before = lines.selection
        self._choose(lines, selection)
        try:
            yield
        finally:
            lines.selection = None
        if before:
            self._choose(lines, before)

    def _choose(self, lines: Lines, selection: Selection) -> None:
        self._guard.check_relays_may_move()
        lines.selection = selection
        self.limiter.turn_to(selection.rows[0] * len(lines.wiring.columns) + selection.column)

    @contextmanager
    def holding(self, *biases: Bias) -> Iterator[None]:
        """Keep terminals biased around a measurement: the gate goes on first and off last."""
        ordered = sorted(biases, key=lambda bias: bias.terminal != self.profile.gate)
        try:
            for bias in ordered:
                self.smu.bias(bias)
            yield
            for bias in reversed(ordered):
                self.smu.bias(Bias(bias.terminal, 0.0, bias.compliance))
        except BaseException:
            self.make_safe()
            raise

    def make_safe(self) -> None:
        """Turn every output off, trying each instrument whatever happens to the others."""
        self._guard.forget()
        if self._lines:
            self._lines.forget()
        should_stop, self.clock.should_stop = self.clock.should_stop, never
        failures = []
        for name, instrument in self.instruments.items():
            try:
                instrument.make_safe()
            except Exception as error:
                failures.append(f"{name}: {error}")
        self.clock.should_stop = should_stop
        if failures:
            raise OutputsUnknown(
                "OUTPUTS MAY STILL BE ON. Turn them off at the instrument before you touch the "
                f"probes. {' '.join(failures)}"
            )

    def close(self) -> None:
        if not self.closed:
            with self.on_close:
                try:
                    self.make_safe()
                finally:
                    self.closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _parse_cell(text: str) -> int | tuple[int, int]:
    match = re.fullmatch(r"(\d{1,9})(?:\s*,\s*(\d{1,9}))?", text.strip("[]() "))
    if match is None:
        raise Refused(f"cell: '{text}' is not a number or row,column, such as 7 or 2,5.")
    return int(match[1]) if match[2] is None else (int(match[1]), int(match[2]))


def _behind_matrix(layout: Layout, roles: Roles, clock: Clock, cost: Cost) -> Lines:
    """Turn the sources' roles into those of the selected cell."""
    smu = roles.smu
    assert layout.array and smu and roles.matrix  # the bench file has been checked
    series = layout.protection.series_resistor if layout.protection else None
    disturb = DisturbCheck(layout.array, layout.terminals, layout.profile, series or 0.0)
    lines = Lines(layout.array, layout.terminals, layout.profile, disturb, smu, roles.matrix, cost)
    roles.smu = CellSmu(smu, lines, clock)
    roles.pulser = CellPulser(roles.pulser, smu, lines) if roles.pulser else None
    roles.digitiser = roles.impedance = None
    return lines
