"""The sample under the probes: cells, the sources that drive them, and their passage in time."""

import math
from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from instruments.roles import Cost, Floats, Indices
from simulated_backends.devices.base import ROOM_TEMPERATURE, DeviceModel, Stimulus
from simulated_backends.network import Network, Solution, Sources
from simulated_backends.noise import NoiseSource

_AT_REST = 1e-3  # volts across a cell that count as no bias
_SHORTEST_STEP = 1e-13
_RECORD_PIECES = 24


class Drive(NamedTuple):
    """A voltage source. A current source is one set to its compliance, limited to its current."""

    voltage: float
    limit: float = math.inf
    resistance: float = 0.0


class PortState(NamedTuple):
    """What a source sees, without noise. The current flows out of the source."""

    voltage: float
    current: float
    limited: bool


class Trace(NamedTuple):
    voltage: Floats
    current: Floats
    limited: NDArray[np.bool_]


class Player(Protocol):
    """An instrument that runs the circuit by itself, as during a sweep."""

    def play_until(self, time: float) -> bool:
        """Do the work that ends by `time`. True if some remains, which holds the circuit back."""


class ShortCircuit(RuntimeError):
    """Two sources met on one node. No correct driver lets this happen."""


class Circuit:
    """Instruments drive ports, such as `b1500.4`; `wiring` says which node each port is on.

    A port that is not wired sees an open circuit.
    """

    def __init__(
        self,
        model: DeviceModel,
        wiring: Mapping[str, int],
        rng: np.random.Generator,
        pins: Indices | None = None,
        cost: Cost | None = None,
    ) -> None:
        """Without `pins` there is one cell, with terminal n of the model on node n."""
        self.model = model
        self.network = Network(
            model, np.arange(len(model.terminals))[:, None] if pins is None else pins
        )
        self.cells = model.populate(self.network.pins.shape[1], rng)
        self.wiring = dict(wiring)
        self.series_resistance = np.zeros(self.network.nodes)
        self.players: list[Player] = []
        self.temperature = ROOM_TEMPERATURE
        self.time = 0.0
        self.cost = cost or Cost()
        self.resolution = 0.01  # the largest relative change of a voltage within one solver step
        self.drives: dict[str, Drive] = {}
        self._rng = rng
        self._noise = NoiseSource(rng)
        self._voltage: Floats = np.zeros(self.network.nodes)
        self._polarity: Floats = np.zeros(self.network.pins.shape[1])

    def catch_up(self, now: float) -> None:
        """Bring the sample up to the clock. An instrument calls this before it acts."""
        busy = [player.play_until(now) for player in self.players]
        if not any(busy) and now > self.time:
            self.run(now - self.time)

    def drive(self, port: str, drive: Drive | None) -> None:
        """Step a source to a new setting, or disconnect it."""
        if drive is None:
            self.drives.pop(port, None)
        else:
            self.drives[port] = drive

    def run(
        self, duration: float, ramp_to: Mapping[str, float] | None = None
    ) -> dict[str, PortState]:
        """Let time pass, with some sources ramping linearly, and say what each source then sees.

        Currents include the charge that moved during this call, spread over its duration.
        """
        first = last = self._sources()
        if ramp_to:
            for port, voltage in ramp_to.items():
                self.drives[port] = self.drives[port]._replace(voltage=voltage)
            last = self._sources()
        solution = self._solve(first)
        current = solution.current
        if duration > 0:
            before = self._charge(solution)
            solution = self._integrate(first, last, solution, duration)
            current = solution.current + (self._charge(solution) - before) / duration
            self.time += duration
        return {port: self._port_state(port, solution, current) for port in self.drives}

    def noise(self, count: int, interval: float, aperture: float) -> dict[str, Floats]:
        """The cells' noise in each source's current, for samples that end now."""
        density = self.model.noise(self.cells, self._stimulus(self._voltage))
        white, flicker = density.white, density.flicker
        start = self.time - (count - 1) * interval
        series = self._noise.draw(white.sum(), flicker.sum(), start, count, interval, aperture)
        # One series serves all nodes, scaled to the noise of the cells on each.
        share = self.network.on_nodes(white + flicker) / max((white + flicker).sum(), 1e-300)
        scale = np.sign(share) * np.sqrt(np.abs(share))
        return {
            port: series * (scale[self.wiring[port]] if port in self.wiring else 0.0)
            for port in self.drives
        }

    def record(self, count: int, interval: float, aperture: float) -> dict[str, Trace]:
        """Noisy samples at constant drive, one at the end of each interval."""
        knots = np.unique(np.geomspace(1, count, _RECORD_PIECES).round())
        states = [self.run(steps * interval) for steps in np.diff(knots, prepend=0)]
        samples = np.arange(1, count + 1)
        traces = {}
        for port, noise in self.noise(count, interval, aperture).items():
            voltage, current, limited = (
                np.interp(samples, knots, column)
                for column in np.array([s[port] for s in states]).T
            )
            traces[port] = Trace(voltage, current + noise * (limited < 0.5), limited >= 0.5)
        return traces

    def _sources(self) -> Sources:
        voltage, resistance, limit = np.zeros((3, self.network.nodes))
        taken: dict[int, str] = {}
        for port, drive in self.drives.items():
            if (node := self.wiring.get(port)) is not None:
                if taken.setdefault(node, port) != port:
                    raise ShortCircuit(f"{taken[node]} and {port} drive the same terminal.")
                voltage[node], limit[node], resistance[node] = drive
        return Sources(voltage, resistance + self.series_resistance, limit)

    def _stimulus(self, voltage: Floats) -> Stimulus:
        return self.network.stimulus(voltage, self.temperature)

    def _solve(self, sources: Sources) -> Solution:
        solution = self.network.solve(self.cells, sources, self.temperature, self._voltage)
        self._voltage = solution.voltage
        return solution

    def _charge(self, solution: Solution) -> Floats:
        at = self._stimulus(solution.voltage)
        return self.network.on_nodes(
            self.model.charge(self.cells, at), self.model.gate_charge(self.cells, at)
        )

    def _integrate(self, first: Sources, last: Sources, now: Solution, duration: float) -> Solution:
        """Step through time, shortening steps in which a node's voltage moves too far."""
        swing = last.voltage - first.voltage
        scale = max(np.abs(first.voltage).max(), np.abs(last.voltage).max(), _AT_REST)
        allowed = self.resolution * scale
        # A ramp is cut into steps of five tolerances, each taken at its midpoint.
        longest = duration / max(1, math.ceil(np.abs(swing).max() / (5 * allowed)))
        elapsed, step = 0.0, longest
        while (left := duration - elapsed) > 1e-12 * duration:
            step = min(step, left)
            sources = first._replace(
                voltage=first.voltage + swing * (elapsed + step / 2) / duration
            )
            start = now if last is first else self._solve(sources)
            at = self._stimulus(start.voltage)
            self._redraw_on_new_bias(at)
            cells = self.cells
            self.cells = cells | self.model.evolve(cells, at, step)
            end = self._solve(sources)
            drift = np.abs(end.voltage - start.voltage).max()
            if drift > allowed and step > max(_SHORTEST_STEP, 1e-15 * elapsed):
                self.cells, step = cells, step / 4
                continue
            moved = self.model.charge(self.cells, at) - self.model.charge(cells, at)
            conducted = (start.voltage @ start.current + end.voltage @ end.current) / 2 * step
            self.cost.energy += float(conducted + np.sum(moved * at.voltage))
            now, elapsed = end, elapsed + step
            step = min(step * (2 if drift < allowed / 2 else 1), longest)
        return now if last is first else self._solve(last)

    def _redraw_on_new_bias(self, at: Stimulus) -> None:
        bias = np.asarray(at.gate if len(self.model.terminals) > 2 else at.voltage)
        polarity = np.sign(bias) * (np.abs(bias) > _AT_REST)
        fresh = (polarity != self._polarity) & (polarity != 0)
        self._polarity = polarity
        if fresh.any():
            for name, drawn in self.model.redraw(self.cells, self._rng).items():
                self.cells[name] = np.where(fresh, drawn, self.cells[name])

    def _port_state(self, port: str, solution: Solution, current: Floats) -> PortState:
        drive, node = self.drives[port], self.wiring.get(port)
        if node is None:
            return PortState(drive.voltage, 0.0, False)
        delivered = float(min(max(current[node], -drive.limit), drive.limit))
        voltage = solution.voltage[node] + solution.current[node] * self.series_resistance[node]
        return PortState(float(voltage), delivered, bool(solution.limited[node]))
