"""The sample under the probes: cells, the sources that drive them, and their passage in time."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from instruments.core.roles import Cost, Floats, Indices
from simulated_backends.circuit.noise import NoiseGenerator
from simulated_backends.circuit.operating_point import OperatingPoint, Sources
from simulated_backends.circuit.stepping import AT_REST, CellsInTime
from simulated_backends.devices.base import Cells, DeviceModel
from simulated_backends.devices.maths import total

_STRAIGHT = 0.05  # a record is interpolated over relative changes up to this


class Drive(NamedTuple):
    """The source that an `Emulator` puts on a port of the simulated circuit.

    It is a voltage source. A current source is one set to its compliance, limited to its current.
    """

    voltage: float
    limit: float = math.inf
    resistance: float = 0.0


class PortState(NamedTuple):
    """What a source sees, without noise. The current flows out of the source."""

    voltage: float
    current: float
    limited: bool
    charging: float = 0.0  # the part of `current` that is charge moved, as a mean over the step


class PortSamples(NamedTuple):
    voltage: Floats
    current: Floats
    limited: NDArray[np.bool_]


class Player(Protocol):
    """An instrument that runs the circuit by itself, as during a sweep."""

    def play_until(self, time: float) -> bool:
        """Do the work that ends by `time`. True if some remains, which holds the circuit back."""


class ShortCircuit(RuntimeError):
    """Two sources met on one node. No correct driver lets this happen."""


def _moved(before: Mapping[str, PortState], after: Mapping[str, PortState]) -> bool:
    return any(
        a.limited != b.limited
        or not math.isclose(a.current, b.current, rel_tol=_STRAIGHT, abs_tol=1e-16)
        or not math.isclose(a.voltage, b.voltage, rel_tol=_STRAIGHT, abs_tol=AT_REST)
        for a, b in zip(before.values(), after.values(), strict=True)
    )


class Circuit(CellsInTime):
    """The simulated sample and its cables, as an emulator drives and reads them.

    Instruments drive ports, such as `b1500.4`; `wiring` says which node each port is on. A port
    that is not wired sees an open circuit.
    """

    def __init__(
        self,
        model: DeviceModel,
        wiring: Mapping[str, int],
        rng: np.random.Generator,
        pins: Indices | None = None,
        cost: Cost | None = None,
    ) -> None:
        super().__init__(model, rng, pins, cost)
        self.wiring = dict(wiring)
        self.series_resistance = [0.0] * self.network.nodes
        self.buffers: dict[str, float] = {}  # output resistances that replace those of some ports
        self.cable_capacitance: dict[str, float] = {}  # to ground, of ports that have no guard
        self.players: list[Player] = []
        self.time = 0.0
        self.drives: dict[str, Drive] = {}
        self._noise = NoiseGenerator(rng)

    def rewire(self, pins: Indices, nodes: int) -> None:
        """Put the same cells between other nodes. Those of the ports keep their numbers."""
        self._rewire(pins, nodes)
        self.series_resistance = (self.series_resistance + [0.0] * nodes)[:nodes]

    def catch_up(self, now: float) -> None:
        """Bring the sample up to the clock. An instrument calls this before it acts."""
        busy = [player.play_until(now) for player in self.players]
        if not any(busy) and now > self.time:
            if any(drive.voltage for drive in self.drives.values()):
                self.run(now - self.time)
            else:
                self._rest(now - self.time)
                self.time = now

    def drive(self, port: str, drive: Drive | None) -> None:
        """Step a source to a new setting, or disconnect it."""
        if drive is None:
            self.drives.pop(port, None)
        elif port in self.buffers:
            self.drives[port] = drive._replace(resistance=self.buffers[port])
        else:
            self.drives[port] = drive

    def run(
        self, duration: float, ramp_to: Mapping[str, float] | None = None, weight: float = 1.0
    ) -> dict[str, PortState]:
        """Let time pass, with some sources ramping linearly, and say what each source then sees.

        Currents include the charge that moved during this call, spread over its duration. A ramp
        with a small `weight` in the result, such as the edge of a long pulse, takes fewer steps.
        """
        first = last = self._sources()
        if ramp_to:
            for port, voltage in ramp_to.items():
                self.drives[port] = Drive(voltage, *self.drives[port][1:])
            last = self._sources()
        start = end = self._solve(first)
        charging = [0.0] * self.network.nodes
        if duration > 0:
            cells = self._cells
            end = self._integrate(first, last, start, duration, weight)
            if end is not start:
                charging = [each / duration for each in self._charge_moved(cells, start, end)]
            self.time += duration
        return {port: self._port_state(port, end, charging) for port in self.drives}

    def noise(self, count: int, interval: float, aperture: float) -> dict[str, Floats]:
        """The cells' noise in each source's current, for samples that end now."""
        white, flicker, trap = self.model.noise(self._cells, self._stimulus(self._latest.voltage))
        start = self.time - (count - 1) * interval
        series = self._noise.draw(
            total(white), total(flicker), start, count, interval, aperture, trap
        )
        # One series serves all nodes, scaled to the noise of the cells on each.
        shares = self._on_nodes((white + flicker) / max(total(white + flicker), 1e-300))
        scale = [math.copysign(math.sqrt(abs(share)), share) for share in shares]
        return {
            port: series * (scale[self.wiring[port]] if port in self.wiring else 0.0)
            for port in self.drives
        }

    def record(
        self,
        count: int,
        interval: float,
        aperture: float,
        until: Callable[[dict[str, PortState]], bool] | None = None,
    ) -> dict[str, PortSamples]:
        """Noisy samples at constant drive, one at the end of each interval.

        The record ends early, with the sample for which `until` first holds.
        """
        knots, states = [1], [self.run(interval)]
        steps = count
        while knots[-1] < count and not (until and until(states[-1])):
            steps = min(steps, count - knots[-1])
            before = self._cells, self.time, self.cost.energy
            state = self.run(steps * interval)
            if steps > 1 and (_moved(states[-1], state) or (until and until(state))):
                self._cells, self.time, self.cost.energy = before
                steps = max(steps // 4, 1)
                continue
            knots.append(knots[-1] + steps)
            states.append(state)
            steps *= 2
        count = knots[-1]
        samples = np.arange(1, count + 1)
        traces = {}
        for port, noise in self.noise(count, interval, aperture).items():
            voltage, current, limited = (
                np.interp(samples, knots, column)
                for column in np.array([s[port][:3] for s in states]).T
            )
            traces[port] = PortSamples(voltage, current + noise * (limited < 0.5), limited >= 0.5)
        return traces

    def admittance(self, driven: str, sensed: str, frequency: float) -> complex:
        """The small-signal current into the port `sensed`, for each volt on the port `driven`.

        Every other source holds its node still, through its resistance.
        """
        if not all(port in self.wiring and port in self.drives for port in (driven, sensed)):
            return 0j
        sources = self._sources()
        at = self.network.stimulus(np.array(self._solve(sources).voltage), self.temperature)
        matrix = self.network.admittance(self.cells, at, frequency)
        held = np.greater(sources.limit, 0)
        equations = np.where(held, sources.resistance, 1.0)[:, None] * matrix + np.diag(held)
        signal = np.arange(self.network.nodes) == self.wiring[driven]
        equations += np.diag(1e-12 * np.abs(np.diag(equations)) + 1e-30)  # for unconnected nodes
        return complex(-(matrix @ np.linalg.solve(equations, signal))[self.wiring[sensed]])

    def _sources(self) -> Sources:
        nodes = self.network.nodes
        sources = Sources([0.0] * nodes, list(self.series_resistance), [0.0] * nodes)
        taken: dict[int, str] = {}
        for port, drive in self.drives.items():
            if (node := self.wiring.get(port)) is not None:
                if taken.setdefault(node, port) != port:
                    raise ShortCircuit(f"{taken[node]} and {port} drive the same terminal.")
                sources.voltage[node], sources.limit[node] = float(drive.voltage), drive.limit
                sources.resistance[node] += drive.resistance
        return sources

    def _charge_moved(
        self, before: Cells, start: OperatingPoint, end: OperatingPoint
    ) -> list[float]:
        """From each source, into the cells and its own cable, whose RC time is negligible."""
        model, cells = self.model, self._cells
        moved = self._on_nodes(
            model.charge(cells, end.at) - model.charge(before, start.at),
            model.gate_charge(cells, end.at) - model.gate_charge(before, start.at),
        )
        for port, farads in self.cable_capacitance.items():
            if port in self.drives and (node := self.wiring.get(port)) is not None:
                moved[node] += farads * (self._on_cable(node, end) - self._on_cable(node, start))
        return moved

    def _on_cable(self, node: int, point: OperatingPoint) -> float:
        """The voltage before any series resistor."""
        return point.voltage[node] + point.current[node] * self.series_resistance[node]

    def _port_state(self, port: str, point: OperatingPoint, charging: list[float]) -> PortState:
        drive, node = self.drives[port], self.wiring.get(port)
        if node is None:
            return PortState(drive.voltage, 0.0, False)
        delivered = min(max(point.current[node] + charging[node], -drive.limit), drive.limit)
        return PortState(
            self._on_cable(node, point), delivered, point.limited[node], charging[node]
        )
