"""Roles as procedures get them: every call is checked first, and a failed one ends safe."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from instruments.core.clock import Clock
from instruments.core.errors import Aborted, Refused
from instruments.core.requests import (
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
from instruments.core.roles import (
    Cost,
    Digitiser,
    ImpedanceMeter,
    Impedances,
    Indices,
    Matrix,
    Pulser,
    Readings,
    Roles,
    Smu,
)
from instruments.core.units import format_quantity
from instruments.core.wiring import Terminal
from instruments.safety.context import RunContext
from instruments.safety.exposure import Exposure
from instruments.safety.limits import Limiter
from instruments.safety.role_specs import register_role

_LEAK_DELAY = 0.02  # seconds in which the cables charge


class Guard:
    """What the guards of a bench's roles share: what is biased now, and the means to end it.

    A guard of your own calls `check_unbiased`, `check_at_rest` and `make_safe`, and reaches other
    roles with `role(name)`.
    """

    def __init__(
        self,
        limiter: Limiter,
        terminals: Mapping[str, Terminal],
        roles: Roles,
        role: Callable[[str], Any],
        clock: Clock,
        cost: Cost,
        make_safe: Callable[[], None],
        context: Callable[[], RunContext],
    ) -> None:
        self.limiter = limiter
        self.clock = clock
        self.cost = cost
        self.context = context
        self.cell = 0  # the one that the sources reach
        self.held: dict[str, Bias] = {}
        self._driving: list[str] = []
        self._roles = roles
        self.role = role
        self.make_safe = make_safe
        # The return path comes on first, then the gate, and the driven terminal last.
        profile = limiter.profile
        rank = {profile.reference: 0, profile.gate: 1, profile.drive: 3}
        on_smus = (name for name, terminal in terminals.items() if terminal.smu)
        self._on_smus = sorted(on_smus, key=lambda name: rank.get(name, 2))

    @contextmanager
    def applying(self, request: Request, check: Callable[..., None]) -> Iterator[None]:
        """Admit a request, hold idle terminals at 0 V, and make safe if the body fails."""
        self.clock.check_stop()
        # The device's limits speak first: they are the tighter ones.
        exposure = self.limiter.admit(request, self.held)
        if exposure.pulses:
            self.check_budget(np.array([self.cell]), np.array([exposure.pulses]))
        check(request)
        self.note(request)
        with self.driving([stress.terminal for stress in request.stress()], exposure):
            yield
        if isinstance(request, Bias):
            self.held[request.terminal] = request

    @contextmanager
    def driving(self, terminals: list[str], exposure: Exposure) -> Iterator[None]:
        """The part of `applying` that follows the checks. The terminals end at 0 V."""
        self.clock.check_stop()
        if self._driving:
            raise Refused("A sweep is still running. Read all its blocks before the next request.")
        self._driving = terminals
        try:
            self._hold_idle_terminals()
            self.context().applied += exposure
            if exposure.pulses:
                self.context().count_pulses(np.array([self.cell]), np.array([exposure.pulses]))
                self.cost.pulses += exposure.pulses
            yield
        except BaseException:
            # A sweep that was dropped long ago may be collected in the middle of another run.
            if self._driving is terminals:
                self.make_safe()
            raise
        self._driving = []
        self.held |= {terminal: self._idle(terminal) for terminal in terminals}

    def note(self, request: Request) -> None:
        if tell := self.context().note_request:
            tell(request)

    def check_budget(self, cells: Indices, pulses: Indices) -> None:
        if self.limiter.profile.pulse_budget:
            self.limiter.check_budget(int((self.context().pulses_had(cells) + pulses).max()))

    def forget(self) -> None:
        """The outputs are being turned off."""
        self.held.clear()
        self._driving = []

    def check_unbiased(self, action: str) -> None:
        """Refuse an action, worded like "Relays move", unless every terminal is at 0 V."""
        self.clock.check_stop()
        if live := [*self._driving, *(name for name, on in self.held.items() if on.voltage)]:
            raise Refused(
                f"{action} only at 0 V, and '{live[0]}' is biased. Bring it to 0 V first."
            )

    def check_at_rest(self, action: str) -> None:
        """Refuse an action while the bench's temperature source reads hot or cold."""
        thermal = self._roles.thermal
        if thermal and not thermal.is_at_rest(celsius := thermal.temperature()):
            raise Refused(
                f"{action} only near {thermal.resting:g} °C, and the sample is at {celsius:g} °C. "
                "Let it come to rest first."
            )

    def _hold_idle_terminals(self) -> None:
        idle = {name: self._idle(name) for name in self._on_smus if name not in self.held}
        if idle and self._roles.smu:
            self._roles.smu.bias(*idle.values())
            self.held |= idle

    def _idle(self, terminal: str) -> Bias:
        return Bias(terminal, 0.0, self.limiter.limits(terminal).current)

    def counted(self, blocks: Iterator[Readings]) -> Iterator[Readings]:
        driving = self._driving
        for block in blocks:
            self.cost.reads += len(block)
            yield block
            if self._driving is not driving:
                raise Aborted("The outputs were turned off in the middle of this measurement.")


@register_role("scope", "an oscilloscope")
@register_role("thermal", "a temperature source")  # which holds itself to the bench file's range
@register_role("entropy", "an entropy source")
def _as_it_is(role: object, guard: Guard) -> object:
    return role


@register_role("smu", "a terminal on an SMU")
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


@register_role("pulser", "a terminal on a pulse generator")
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


@register_role("digitiser", "a pulse unit that also measures, such as the Keithley 4225-PMU")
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


@register_role("impedance", "terminals on a capacitance unit")
class GuardedImpedanceMeter:
    def __init__(self, meter: ImpedanceMeter, guard: Guard) -> None:
        self._meter = meter
        self._guard = guard

    def check(self, request: ImpedanceSweep) -> None:
        self._meter.check(request)
        for trial in self._trials(request):
            self._guard.role("smu").check(trial)

    def measure(self, request: ImpedanceSweep) -> Iterator[Impedances]:
        self._guard.limiter.admit(request, self._guard.held)
        self.check(request)
        for trial in self._trials(request):
            if self._guard.role("smu").spot(trial).status.any():
                raise Refused(
                    f"At {format_quantity(trial.voltage, 'V')} the device draws more than "
                    f"{format_quantity(trial.compliance, 'A')}, and a capacitance unit cannot "
                    "limit that. Use a smaller bias or a larger compliance."
                )
        with self._guard.applying(request, self.check):
            self._guard.cost.reads += len(request.frequencies) * len(request.biases)
            yield from self._meter.measure(request)

    def _trials(self, request: ImpedanceSweep) -> list[Spot]:
        """Readings under compliance at both ends of the signal."""
        if (compliance := self._guard.limiter.leak_limit(request)) is None:
            return []
        (stress,) = request.stress()
        ends = sorted((stress.low, stress.high), key=abs)
        return [Spot(request.terminal, end, compliance, _LEAK_DELAY) for end in ends]


@register_role("matrix", "a switch matrix")
class GuardedMatrix:
    def __init__(self, matrix: Matrix, guard: Guard) -> None:
        self._matrix = matrix
        self._guard = guard

    def connect(self, routes: Mapping[int, int]) -> None:
        self._guard.check_unbiased("Relays move")
        self._matrix.connect(routes)
