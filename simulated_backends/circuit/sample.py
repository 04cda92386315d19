"""The sample under the probes: cells, the sources that drive them, and their passage in time."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from instruments.core.roles import Cost, Floats, Indices
from simulated_backends.circuit.gentle_ramp import SourceRamp, cross_gently
from simulated_backends.circuit.network import Network, NodeSources, Solution
from simulated_backends.circuit.noise import NoiseGenerator
from simulated_backends.devices.base import ROOM_TEMPERATURE, Cells, DeviceModel, Stimulus

_AT_REST = 1e-3  # volts across a cell that count as no bias
_SHORTEST_STEP = 1e-13
_STEADY = 0.01  # of the allowed change in voltage; less needs no check of its effect
_WORTH_ONE_CALL = 4  # steps of a ramp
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
        or not math.isclose(a.voltage, b.voltage, rel_tol=_STRAIGHT, abs_tol=_AT_REST)
        for a, b in zip(before.values(), after.values(), strict=True)
    )


class Circuit:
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
        """Without `pins` there is one cell, with terminal n of the model on node n."""
        self.model = model
        self.network = Network(
            model, np.arange(len(model.terminals))[:, None] if pins is None else pins
        )
        self.cells = model.populate(self.network.pins.shape[1], rng)
        self.wiring = dict(wiring)
        self.series_resistance = np.zeros(self.network.nodes)
        self.buffers: dict[str, float] = {}  # output resistances that replace those of some ports
        self.cable_capacitance: dict[str, float] = {}  # to ground, of ports that have no guard
        self.players: list[Player] = []
        self.temperature = ROOM_TEMPERATURE
        self.time = 0.0
        self.cost = cost or Cost()
        self.resolution = 0.01  # the largest relative change of a voltage within one solver step
        self.drives: dict[str, Drive] = {}
        self._rng = rng
        self._idle = 0.0  # seconds at 0 V by which the cells have yet to age
        self._noise = NoiseGenerator(rng)
        self._voltage: Floats = np.zeros(self.network.nodes)
        self._polarity: Floats = np.zeros(self.network.pins.shape[1])

    def rewire(self, pins: Indices, nodes: int) -> None:
        """Put the same cells between other nodes. Those of the ports keep their numbers."""
        self.network = Network(self.model, pins, nodes)
        self.series_resistance = np.r_[self.series_resistance, np.zeros(nodes)][:nodes]
        self._voltage = np.zeros(nodes)

    def catch_up(self, now: float) -> None:
        """Bring the sample up to the clock. An instrument calls this before it acts."""
        busy = [player.play_until(now) for player in self.players]
        if not any(busy) and now > self.time:
            if any(drive.voltage for drive in self.drives.values()):
                self.run(now - self.time)
            else:
                self._rest(now - self.time)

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
                self.drives[port] = self.drives[port]._replace(voltage=voltage)
            last = self._sources()
        solution = self._solve(first)
        current = solution.current
        if duration > 0:
            start, cells = solution, self.cells
            solution = self._integrate(first, last, solution, duration, weight)
            if solution is not start:
                moved = self._charge(self.cells, solution) - self._charge(cells, start)
                moved += self._cable_charge(solution) - self._cable_charge(start)
                current = solution.current + moved / duration
            self.time += duration
        return {port: self._port_state(port, solution, current) for port in self.drives}

    def noise(self, count: int, interval: float, aperture: float) -> dict[str, Floats]:
        """The cells' noise in each source's current, for samples that end now."""
        white, flicker, trap = self.model.noise(self.cells, self._stimulus(self._voltage))
        start = self.time - (count - 1) * interval
        series = self._noise.draw(
            white.sum(), flicker.sum(), start, count, interval, aperture, trap
        )
        # One series serves all nodes, scaled to the noise of the cells on each.
        share = self.network.on_nodes(white + flicker) / max((white + flicker).sum(), 1e-300)
        scale = np.sign(share) * np.sqrt(np.abs(share))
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
            before = self.cells, self.time, self.cost.energy
            state = self.run(steps * interval)
            if steps > 1 and (_moved(states[-1], state) or (until and until(state))):
                self.cells, self.time, self.cost.energy = before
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
        at = self._stimulus(self._solve(sources).voltage)
        matrix = self.network.admittance(self.cells, at, frequency)
        held = sources.limit > 0
        equations = np.where(held, sources.resistance, 1.0)[:, None] * matrix + np.diag(held)
        signal = np.arange(self.network.nodes) == self.wiring[driven]
        equations += np.diag(1e-12 * np.abs(np.diag(equations)) + 1e-30)  # for unconnected nodes
        return complex(-(matrix @ np.linalg.solve(equations, signal))[self.wiring[sensed]])

    def _rest(self, duration: float) -> None:
        """Most messages arrive with every source at 0 V, where there is nothing to solve."""
        self.time, self._idle = self.time + duration, self._idle + duration
        self._voltage, self._polarity = np.zeros(self.network.nodes), np.zeros_like(self._polarity)
        if self._idle >= self.model.steady_for:
            at = self._stimulus(self._voltage)
            self.cells, self._idle = self.cells | self.model.evolve(self.cells, at, self._idle), 0.0

    def _sources(self) -> NodeSources:
        voltage, resistance, limit = np.zeros((3, self.network.nodes))
        taken: dict[int, str] = {}
        for port, drive in self.drives.items():
            if (node := self.wiring.get(port)) is not None:
                if taken.setdefault(node, port) != port:
                    raise ShortCircuit(f"{taken[node]} and {port} drive the same terminal.")
                voltage[node], limit[node], resistance[node] = drive
        return NodeSources(voltage, resistance + self.series_resistance, limit)

    def _stimulus(self, voltage: Floats) -> Stimulus:
        return self.network.stimulus(voltage, self.temperature)

    def _solve(self, sources: NodeSources) -> Solution:
        solution = self.network.solve(self.cells, sources, self.temperature, self._voltage)
        self._voltage = solution.voltage
        return solution

    def _charge(self, cells: Cells, solution: Solution) -> Floats:
        at = self._stimulus(solution.voltage)
        return self.network.on_nodes(
            self.model.charge(cells, at), self.model.gate_charge(cells, at)
        )

    def _cable_charge(self, solution: Solution) -> Floats:
        """A cable ends before any series resistor. Its own RC time is too short to matter."""
        farads = np.zeros(self.network.nodes)
        for port in self.cable_capacitance.keys() & self.drives.keys() & self.wiring.keys():
            farads[self.wiring[port]] = self.cable_capacitance[port]
        charge: Floats = farads * (solution.voltage + solution.current * self.series_resistance)
        return charge

    def _integrate(
        self, first: NodeSources, last: NodeSources, now: Solution, duration: float, weight: float
    ) -> Solution:
        """Step through time, shortening steps over which the voltages move enough to matter."""
        swing = last.voltage - first.voltage
        scale = max(np.abs(first.voltage).max(), np.abs(last.voltage).max(), _AT_REST)
        allowed = self.resolution * scale
        # A ramp is cut into steps of five tolerances, each taken at its midpoint.
        steps = max(1, math.ceil(weight * np.abs(swing).max() / (5 * allowed)))
        if steps >= _WORTH_ONE_CALL:
            ramp = SourceRamp(first, last, now.voltage, self._solve(last).voltage, duration, steps)
            if self._cross_gently(ramp, allowed):
                return self._solve(last)
        elapsed, step, longest = 0.0, duration / steps, duration / steps
        while (left := duration - elapsed) > 1e-12 * duration:
            step = min(step, left)
            sources = first._replace(
                voltage=first.voltage + swing * (elapsed + step / 2) / duration
            )
            start = now if last is first else self._solve(sources)
            at = self._stimulus(start.voltage)
            self._redraw_on_new_bias(self._polarity_at(at))
            cells = self.cells
            changed = self.model.evolve(cells, at, step)
            if not changed and last is first:
                self.cost.energy += float(now.voltage @ now.current) * left
                break
            self.cells = cells | changed
            end = self._solve(sources) if changed else start
            drift = np.abs(end.voltage - start.voltage).max()
            strain = drift / allowed
            if _STEADY < strain <= 1:
                strain = max(strain, self._correct(cells, end, step) / self.resolution)
                end = self._solve(sources) if strain <= 1 else end
            if strain > 1 and step > max(_SHORTEST_STEP, 1e-15 * elapsed):
                self.cells, step = cells, step / 4
                continue
            moved = self.model.charge(self.cells, at) - self.model.charge(cells, at)
            on_gate = self.model.gate_charge(self.cells, at) - self.model.gate_charge(cells, at)
            conducted = (start.voltage @ start.current + end.voltage @ end.current) / 2 * step
            self.cost.energy += float(conducted + np.sum(moved * at.voltage + on_gate * at.gate))
            now, elapsed = end, elapsed + step
            step = min(step * (2 if strain < 0.5 else 1), longest)
        return now if last is first else self._solve(last)

    def _cross_gently(self, ramp: SourceRamp, allowed: float) -> bool:
        start, end = (self._polarity_at(self._stimulus(each)) for each in (ramp.start, ramp.end))
        if (start * end < 0).any():
            return False
        self._redraw_on_new_bias(np.sign(start + end))
        crossed = cross_gently(self.network, self.cells, ramp, self.temperature, allowed / 2)
        if crossed:
            self.cells = self.cells | crossed[0]
            self.cost.energy += crossed[1]
        return crossed is not None

    def _correct(self, before: Cells, end: Solution, step: float) -> float:
        """Average a step with the same one taken at its end voltage (Heun's method).

        Gives the share by which the currents after the two differ.
        """
        at, early = self._stimulus(end.voltage), self.cells
        late = self.model.evolve(before, at, step)
        self.cells = early | {name: (early[name] + late[name]) / 2 for name in late}
        first, second = (self.model.current(cells, at) for cells in (early, early | late))
        return float(np.abs(second - first).sum() / max(np.abs(first).sum(), 1e-300))

    def _polarity_at(self, at: Stimulus) -> Floats:
        by_gate = self.network.gated and not self.model.gate_selects
        bias = np.asarray(at.gate if by_gate else at.voltage)
        polarity: Floats = np.sign(bias) * (np.abs(bias) > _AT_REST)
        return polarity

    def _redraw_on_new_bias(self, polarity: Floats) -> None:
        fresh = (polarity != self._polarity) & (polarity != 0)
        self._polarity = polarity
        if fresh.any():
            drawn = self.model.redraw(self.cells, self._rng)
            self.cells = self.cells | {n: np.where(fresh, drawn[n], self.cells[n]) for n in drawn}

    def _port_state(self, port: str, solution: Solution, current: Floats) -> PortState:
        drive, node = self.drives[port], self.wiring.get(port)
        if node is None:
            return PortState(drive.voltage, 0.0, False)
        delivered = float(min(max(current[node], -drive.limit), drive.limit))
        voltage = solution.voltage[node] + solution.current[node] * self.series_resistance[node]
        charging = float(current[node] - solution.current[node])
        return PortState(float(voltage), delivered, bool(solution.limited[node]), charging)
