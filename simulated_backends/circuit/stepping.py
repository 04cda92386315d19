"""Takes cells through time, in steps as long as their rate of change allows."""

import math
import operator
from typing import NamedTuple

import numpy as np

from instruments.core.roles import Cost, Indices
from simulated_backends.circuit.nodes import CellsOnNodes
from simulated_backends.circuit.operating_point import OperatingPoint, Sources
from simulated_backends.devices.base import Cells, DeviceModel, Stimulus
from simulated_backends.devices.maths import Values, absolute, any_of, sign, total, where

AT_REST = 1e-3  # volts across a cell that count as no bias
_SHORTEST_STEP = 1e-13
_STEADY = 0.01  # of the allowed change in voltage; less needs no check of its effect
_WORTH_PROBING = 4  # steps of a ramp
_QUIET_SHARES = (0.85, 0.7, 0.5)  # of a ramp, from its weaker end, to try as one step
_MINOR = 0.02  # of what one step at the stronger end does
_ROUNDING = 1e-12  # of a cell's own state


class _Ramp(NamedTuple):
    first: Sources
    last: Sources
    duration: float

    def sources_at(self, share: float) -> Sources:
        if self.last is self.first:
            return self.first
        ends = zip(self.first.voltage, self.last.voltage, strict=True)
        return Sources([a + (b - a) * share for a, b in ends], *self.first[1:])


def _furthest(one: list[float], other: list[float]) -> float:
    return float(max(map(abs, map(operator.sub, one, other))))


class CellsInTime(CellsOnNodes):
    def __init__(
        self, model: DeviceModel, rng: np.random.Generator, pins: Indices | None, cost: Cost | None
    ) -> None:
        super().__init__(model, rng, pins)
        self.cost = cost or Cost()
        self.resolution = 0.01  # the largest relative change of a voltage within one solver step
        self._rng = rng
        self._idle = 0.0  # seconds at 0 V by which the cells have yet to age
        self._polarity: Values = 0.0

    def _rest(self, duration: float) -> None:
        """Most messages arrive with every source at 0 V, where there is nothing to solve."""
        if any(self._latest.voltage):
            self._latest, self._solved_for = self._unbiased(), None
        self._idle, self._polarity = self._idle + duration, 0.0
        if self._idle >= self.model.steady_for:
            at = self._stimulus(self._latest.voltage)
            self._cells = self._cells | self.model.evolve(self._cells, at, self._idle)
            self._idle = 0.0

    def _integrate(
        self, first: Sources, last: Sources, now: OperatingPoint, duration: float, weight: float
    ) -> OperatingPoint:
        """Let time pass while the sources go in a straight line from `first` to `last`."""
        allowed = self.resolution * max(*map(abs, first.voltage + last.voltage), AT_REST)
        ramp = _Ramp(first, last, duration)
        if last is first:
            return self._step(ramp, 0.0, 1.0, 1, allowed)
        # A ramp is cut into steps of five tolerances, each taken at its midpoint.
        wanted = _furthest(first.voltage, last.voltage) / (5 * allowed)
        steps = max(1, math.ceil(max(weight * wanted, min(wanted, 2))))
        start, stop, powers = 0.0, 0.0, 0.0
        if steps >= _WORTH_PROBING:
            start, stop, powers = self._quiet_part(ramp, now, steps)
        if start > 0:
            self._step(ramp, 0.0, start, math.ceil(steps * start - 1e-9), allowed)
        if stop > start:
            middle = self._step(ramp, start, stop, 1, allowed)
            self.cost.energy += (powers - 2 * middle.power) * (stop - start) * duration / 6
        if stop < 1:
            self._step(ramp, stop, 1.0, math.ceil(steps * (1 - stop) - 1e-9), allowed)
        return self._solve(last)

    def _quiet_part(
        self, ramp: _Ramp, now: OperatingPoint, steps: int
    ) -> tuple[float, float, float]:
        """The part of a ramp that needs only one step, and the sum of the powers at its ends.

        Rates rise so steeply with voltage that only the top of an edge counts, if any of it does.
        The powers turn the step's energy into that of Simpson's rule.
        """
        weak, strong = now, self._solve(ramp.last)
        pairs = (weak.at.voltage, strong.at.voltage), (weak.at.gate, strong.at.gate)
        rises, falls = (
            any(any_of(side * (absolute(b) - absolute(a)) > AT_REST) for a, b in pairs)
            for side in (1, -1)
        )
        if (rises and falls) or any(any_of(a * b < -(AT_REST**2)) for a, b in pairs):
            return 0.0, 0.0, 0.0
        if falls:
            weak, strong = strong, weak
        self._redraw_on_new_bias(strong.at)
        cells = self._cells
        least, most = (
            cells | self.model.evolve(cells, each.at, ramp.duration) for each in (weak, strong)
        )
        changing = [name for name in cells if most[name] is not cells[name]]
        if not changing:
            return 0.0, 1.0, weak.power + strong.power
        pick = operator.itemgetter(*changing)
        start, at_least, at_most = (np.array(pick(each)) for each in (cells, least, most))
        allowed = _MINOR / steps * abs(at_most - start) + _ROUNDING * abs(start) + 1e-24
        point, reached = strong, most
        for share in (1.0, *_QUIET_SHARES):
            if share < 1:
                point = self._solve(ramp.sources_at(1 - share if falls else share))
                reached = cells | self.model.evolve(cells, point.at, ramp.duration)
            if (abs(np.array(pick(reached)) - at_least) <= allowed).all():
                return *((1 - share, 1.0) if falls else (0.0, share)), weak.power + point.power
        return 0.0, 0.0, 0.0

    def _step(
        self, ramp: _Ramp, start: float, stop: float, steps: int, allowed: float
    ) -> OperatingPoint:
        """Cross part of a ramp, shortening steps over which the voltages move enough to matter."""
        model, duration = self.model, (stop - start) * ramp.duration
        elapsed, step, longest = 0.0, duration / steps, duration / steps
        while (left := duration - elapsed) > 1e-12 * duration:
            step = min(step, left)
            sources = ramp.sources_at(start + (elapsed + step / 2) / ramp.duration)
            begin = self._solve(sources)
            at = begin.at
            self._redraw_on_new_bias(at)
            cells, end, strain = self._cells, begin, 0.0
            changed = model.evolve(cells, at, step)
            if any(values is not cells[name] for name, values in changed.items()):
                self._cells = cells | changed
                end = self._solve(sources)
                strain = _furthest(end.voltage, begin.voltage) / allowed
            if _STEADY < strain <= 1:
                strain = max(strain, self._correct(cells, end.at, step) / self.resolution)
                end = self._solve(sources) if strain <= 1 else end
            if strain > 1 and step > max(_SHORTEST_STEP, 1e-15 * elapsed):
                self._cells, step = cells, step / 4
                continue
            self.cost.energy += (begin.power + end.power) / 2 * step
            if self._cells is not cells:
                moved = model.charge(self._cells, at) - model.charge(cells, at)
                on_gate = model.gate_charge(self._cells, at) - model.gate_charge(cells, at)
                self.cost.energy += total(moved * at.voltage + on_gate * at.gate)
            elapsed += step
            step = min(step * (2 if strain < 0.5 else 1), longest)
        return end

    def _correct(self, before: Cells, at: Stimulus, step: float) -> float:
        """Average a step with the same one taken at its end voltage (Heun's method).

        Gives the share by which the currents after the two differ.
        """
        early, late = self._cells, self.model.evolve(before, at, step)
        self._cells = early | {name: (early[name] + late[name]) / 2 for name in late}
        first, second = (self.model.current(cells, at) for cells in (early, early | late))
        return total(abs(second - first)) / max(total(abs(first)), 1e-300)

    def _redraw_on_new_bias(self, at: Stimulus) -> None:
        bias = at.gate if self.network.gated and not self.model.gate_selects else at.voltage
        polarity = sign(bias) * (absolute(bias) > AT_REST)
        fresh, self._polarity = (polarity != self._polarity) & (polarity != 0), polarity
        if any_of(fresh):
            cells, drawn = self._cells, self._as_kept(self.model.redraw(self._arrays(), self._rng))
            self._cells = cells | {name: where(fresh, drawn[name], cells[name]) for name in drawn}
