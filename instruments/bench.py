"""A connected bench: guarded roles, named terminals and the device profile."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from instruments.arrays.behind_matrix import assemble_array, number_of_cell
from instruments.arrays.lines import ArrayLines, Selection
from instruments.arrays.wired import CellSources, WiredArray
from instruments.core.clock import Clock
from instruments.core.errors import OutputsUnknown, Refused, unknown
from instruments.core.layout import Layout
from instruments.core.requests import (
    ArrayPulses,
    Bias,
    ImpedanceSweep,
    PulseTrain,
    Request,
    Spot,
    Waveform,
)
from instruments.core.roles import Cost, Entropy, Instrument, Readings, Roles, Scope, Thermal
from instruments.core.sequences import PulseStep, Sequence
from instruments.core.units import format_quantity
from instruments.core.wiring import UNSELECTED, ArrayWiring
from instruments.mixing.sources import MixedSources
from instruments.safety.context import PulseCounts, RunContext
from instruments.safety.exposure import Exposure
from instruments.safety.guarded_array import GuardedArray
from instruments.safety.guards import (
    Guard,
    GuardedDigitiser,
    GuardedImpedanceMeter,
    GuardedMatrix,
    GuardedPulser,
    GuardedSmu,
)
from instruments.safety.limits import Limiter
from instruments.safety.read_mode import ReadModes
from instruments.safety.role_specs import ROLES
from instruments.sequencing.fast import FastPlayer

_MOST_REMEMBERED = 256  # requests of a plan


class Bench:
    """The instruments and the sample, connected and kept within the device's limits.

    `open_bench` makes it. Use it in a `with` block, which turns every output off at its end. Its
    roles do the work: `smu` sources a voltage and reads current, `pulser` fires pulses, `digitiser`
    records during them, and `array` reads and pulses cells. `profile` describes the device.
    """

    def __init__(
        self,
        layout: Layout,
        instruments: Mapping[str, Instrument],
        roles: Roles,
        clock: Clock,
        cost: Cost,
        seed: int,
        mixed: MixedSources | None = None,
    ) -> None:
        """The instruments are turned off in their order."""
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
        self.ageing_note = ""  # what a simulated sample's drift leaves out
        # Says which instrument would fill a role that this bench lacks.
        self.remedy: Callable[[str], str] = lambda role: "Choose another bench."
        self.transcript: deque[str] = deque()  # bus traffic not yet stored, if it is being kept
        # Opens `sim:array:DEVICE` beside this bench, for the layers that do not fit on the wire.
        self.open_companion: Callable[[str], Bench] | None = None
        self._lines, self._fast = None, None
        if layout.array:
            self._lines, self._fast = assemble_array(layout, roles, clock, cost)
        hidden = UNSELECTED if layout.array else ()
        terminals = {name: each for name, each in layout.terminals.items() if name not in hidden}
        self.context = self._between_runs = RunContext()
        self.runs_begun = 0
        self.limiter = Limiter(
            layout.profile,
            terminals,
            layout.protection,
            layout.unlimited_bias,
            lambda: self.context.may_form,
        )
        self._roles = roles
        if roles.sequencer and not self._lines:
            self._fast = FastPlayer(roles.sequencer, terminals, self.profile)
        self._mixed = mixed
        self._guard = Guard(
            self.limiter,
            terminals,
            roles,
            self.role,
            clock,
            cost,
            self.make_safe,
            lambda: self.context,
        )
        self._modes = ReadModes(self.name, self._guard, self.holding, self._fast, bool(self._lines))
        if roles.array is None and roles.smu and (roles.pulser or layout.array):
            sources = CellSources(
                self.play,
                self._check_instrument,
                self._modes.of_the_run,
                lambda read: self._fast.shortest_pulse(read) if self._fast else 0.0,
                lambda: self.pulser,
                self._routing,
                self._lines,
            )
            wiring = layout.array or ArrayWiring(rows=(1,), columns=(2,))
            roles.array = WiredArray(sources, wiring, self.profile, clock, cost)

    @property
    def rewinds(self) -> bool:
        """Whether a resumed run finds the sample as it was at the checkpoint."""
        return self.snapshot is not dict

    def has(self, role: str) -> bool:
        """Whether an instrument of this bench fills the role."""
        return getattr(self._roles, role, None) is not None

    def require(self, role: str) -> None:
        """Refuse, with the remedy, unless the role can be used now."""
        if role not in ROLES:
            raise unknown("role", role, ROLES)
        if self.closed:
            raise Refused(f"The bench '{self.name}' is closed. Open it again with open_bench.")
        if self._lines and role in ("digitiser", "impedance"):
            raise Refused(
                "In an array, pulse currents and impedance would be those of a whole line. "
                "Measure them on a single device."
            )
        if not self.has(role):
            raise Refused(
                f"This needs {ROLES[role].description}, and the bench '{self.name}' has none. "
                + self.remedy(role)
            )

    def role(self, name: str) -> Any:
        """Any role, behind its guard. The built-in ones are attributes too, as `bench.smu` is."""
        if self._lines and name == "matrix":
            raise Refused("This matrix belongs to the array. Use `with bench.selecting(cell):`.")
        self.require(name)
        role = self._fast if name == "sequencer" else getattr(self._roles, name)
        return ROLES[name].guarded(role, self._guard)

    @property
    def smu(self) -> GuardedSmu:
        return cast(GuardedSmu, self.role("smu"))

    @property
    def pulser(self) -> GuardedPulser:
        return cast(GuardedPulser, self.role("pulser"))

    @property
    def digitiser(self) -> GuardedDigitiser:
        return cast(GuardedDigitiser, self.role("digitiser"))

    @property
    def impedance(self) -> GuardedImpedanceMeter:
        return cast(GuardedImpedanceMeter, self.role("impedance"))

    @property
    def array(self) -> GuardedArray:
        return cast(GuardedArray, self.role("array"))

    @property
    def entropy(self) -> Entropy:
        return cast(Entropy, self.role("entropy"))

    @property
    def scope(self) -> Scope:
        return cast(Scope, self.role("scope"))

    @property
    def matrix(self) -> GuardedMatrix:
        return cast(GuardedMatrix, self.role("matrix"))

    @property
    def thermal(self) -> Thermal:
        return cast(Thermal, self.role("thermal"))

    def play(self, sequence: Sequence) -> Iterator[Readings]:
        """Play pulses, waits and reads, and yield the readings in blocks, one for each read.

        Nothing plays until you loop over them. Between two blocks its terminals are at 0 V, so
        the loop can be left there.
        """
        return self._modes.sequencer(sequence).play(sequence)

    def why_not_fast(self, sequence: Sequence) -> str | None:
        """Why the pulse unit should not read this sequence itself, or None if it can."""
        return self._modes.why_not_fast(sequence)

    def usual_read_mode(self, sequences: Iterable[Sequence]) -> str:
        """Either "fast" or "smu": what the profile asks for, or else the best for all of these."""
        return self._modes.usual(sequences)

    def choose_reads(self, sequence: Sequence) -> Sequence:
        """The sequence with fast reads where those resolve the device, and else with an SMU's."""
        return self._modes.with_reads(sequence)

    def new_rng(self) -> np.random.Generator:
        """A generator that follows from the seed, apart from those of the simulated devices."""
        return self.context.new_rng(self.seed)

    @contextmanager
    def running(self, context: RunContext) -> Iterator[RunContext]:
        """Do everything inside as one run."""
        if context.number is None:
            context.number = self.runs_begun
        self.runs_begun += 1
        outer, stopped_outside = self.context, self.clock.should_stop
        context.outer = None if outer is self._between_runs else outer
        self._between_runs.pulses = PulseCounts()
        if isinstance(self._roles.array, WiredArray):
            self._roles.array.restart()
        self.context = context
        self.clock.should_stop = lambda: context.stop() or stopped_outside()
        try:
            yield context
        finally:
            self.context, self.clock.should_stop = outer, stopped_outside

    def check(self, plan: Iterable[Request], *, may_form: bool = False) -> Exposure:
        """Refuse a plan that the device or an instrument cannot take. Nothing is sent."""
        total, held = Exposure(), dict(self._guard.held)
        running, self.context = self.context, RunContext(may_form=may_form)
        checked: dict[int, tuple[Request, Exposure]] = {}  # a plan may repeat one request often
        try:
            for request in plan:
                is_new = id(request) not in checked
                if is_new:
                    checked[id(request)] = request, self.limiter.admit(request, held)
                total += checked[id(request)][1]
                self.limiter.check_budget(total.pulses)
                if is_new:
                    self._check_instrument(request)
                if isinstance(request, Bias):
                    held[request.terminal] = request
                if isinstance(request, Bias) or len(checked) > _MOST_REMEMBERED:
                    checked.clear()
        finally:
            self.context = running
        return total

    def _check_instrument(self, request: Request) -> None:
        match request:
            case ArrayPulses():
                self._check_array(request)
            case Waveform() if self.has("digitiser"):
                self.digitiser.check(request)
            case PulseTrain() | Waveform():
                self.pulser.check(request)
            case Sequence():
                self._modes.sequencer(request).check(request)
            case ImpedanceSweep():
                self.impedance.check(request)
            case _:
                self.smu.check(request)

    def _check_array(self, request: ArrayPulses) -> None:
        if request.width < self.array.shortest_width:
            shortest = format_quantity(self.array.shortest_width, "s")
            raise Refused(
                f"Pulses on this bench must be at least {shortest} wide. Give a longer width. "
                "A B1500A's HV-SPGU or the 4200's PMU makes the shortest pulses."
            )
        profile = self.profile
        read = Spot(profile.drive, profile.need("read.voltage"), profile.need("read.compliance"))
        self.limiter.admit(read, {})
        if self.has("pulser"):
            train = PulseTrain(request.terminal, request.amplitude, request.width, request.count)
            self.pulser.check(train)
            held = profile.held_for(profile.way_of(request.amplitude))
            step = PulseStep(request.terminal, request.amplitude, request.width, held=held)
            self.limiter.admit(Sequence((step,)), {})
            self.smu.check(read)

    def cell_number(self, cell: int | tuple[int, int] | str) -> int:
        """A cell behind the matrix, by its number or by its row and column, all from 0."""
        if self._lines is None:
            raise Refused(
                f"The bench '{self.name}' has no array behind a matrix, so there is no cell to "
                "choose. Leave cell out, or use a bench such as sim:b1500-crossbar:fe-diode."
            )
        return number_of_cell(cell, self.array.shape)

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

    def _choose(self, lines: ArrayLines, selection: Selection) -> None:
        self._guard.check_unbiased("Relays move")
        lines.selection = selection
        self._guard.cell = selection.rows[0] * len(lines.wiring.columns) + selection.column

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
        if self._mixed:
            self._mixed.forget()
        failures = []
        with self.clock.uninterrupted():
            for name, instrument in self.instruments.items():
                try:
                    instrument.make_safe()
                except Exception as error:
                    failures.append(f"{name}: {error}")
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
