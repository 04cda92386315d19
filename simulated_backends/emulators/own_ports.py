"""Keeps apart the ports of two emulators, which would otherwise give theirs the same names."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

from instruments.core.roles import Floats
from simulated_backends.circuit.sample import Circuit, Drive, PortSamples, PortState

T = TypeVar("T")


def with_own_ports(circuit: Circuit, prefix: str) -> Circuit:
    """The circuit for one emulator: it sees the ports that start with `prefix`, without it."""
    return cast(Circuit, _OwnPorts(circuit, prefix))


def whole(circuit: Circuit) -> Circuit:
    """The circuit itself, with every emulator's ports."""
    view: object = circuit
    return view.circuit if isinstance(view, _OwnPorts) else circuit


class _OwnPorts:
    circuit: Circuit
    prefix: str

    def __init__(self, circuit: Circuit, prefix: str) -> None:
        vars(self).update(circuit=circuit, prefix=prefix)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.circuit, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.circuit, name, value)

    @property
    def wiring(self) -> dict[str, int]:
        return self._own(self.circuit.wiring)

    @property
    def drives(self) -> dict[str, Drive]:
        return self._own(self.circuit.drives)

    def drive(self, port: str, drive: Drive | None) -> None:
        self.circuit.drive(self.prefix + port, drive)

    def run(
        self, duration: float, ramp_to: Mapping[str, float] | None = None, weight: float = 1.0
    ) -> dict[str, PortState]:
        ramps = {self.prefix + port: level for port, level in (ramp_to or {}).items()}
        return self._own(self.circuit.run(duration, ramps, weight))

    def noise(self, count: int, interval: float, aperture: float) -> dict[str, Floats]:
        return self._own(self.circuit.noise(count, interval, aperture))

    def record(
        self,
        count: int,
        interval: float,
        aperture: float,
        until: Callable[[dict[str, PortState]], bool] | None = None,
    ) -> dict[str, PortSamples]:
        ends = (lambda states: until(self._own(states))) if until else None
        return self._own(self.circuit.record(count, interval, aperture, ends))

    def admittance(self, driven: str, sensed: str, frequency: float) -> complex:
        return self.circuit.admittance(self.prefix + driven, self.prefix + sensed, frequency)

    def _own(self, by_port: Mapping[str, T]) -> dict[str, T]:
        prefix = self.prefix
        return {k.removeprefix(prefix): v for k, v in by_port.items() if k.startswith(prefix)}
