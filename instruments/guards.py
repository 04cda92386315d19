"""Roles as procedures get them: every call is checked first, and a failed one ends safe."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from instruments.clock import Clock
from instruments.errors import Aborted, Refused
from instruments.limits import Exposure, Limiter
from instruments.requests import (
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
    Cost,
    Digitiser,
    ImpedanceMeter,
    Impedances,
    Matrix,
    Pulser,
    Readings,
    Smu,
)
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
