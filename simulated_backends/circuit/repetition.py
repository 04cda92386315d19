"""Long pulse trains, at the cost of two periods for each stretch of them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from instruments.core.roles import Floats
from simulated_backends.circuit.sample import Circuit

_ROUNDING = 1e-9  # a relative change of state below this is no change
_SHORT_EDGE = 0.2  # of the flat top; a shorter edge is solved in fewer steps
_DRIFT = 0.02  # the share by which a period's effect may change within a stretch that is foreseen
_COMES_BACK = 0.01  # of the way that a quantity went, if it ends that near its start
_SPARE_RNG = np.random.default_rng(0)  # only to learn which quantities a model draws


class Segment(NamedTuple):
    duration: float
    ramp_to: Mapping[str, float]


class PeriodEffect(NamedTuple):
    """What one period did to each quantity of the cells, and to the energy spent."""

    start: Floats
    net: Floats
    travel: Floats

    def drift_from(self, earlier: "PeriodEffect") -> float:
        """The largest share by which a growth, or the rate of a decay, has changed since."""
        size = np.abs(self.net)
        counts = size > _ROUNDING * np.abs(self.start) + _COMES_BACK * self.travel
        decays = (self.net * self.start < 0) & (earlier.start != 0)
        shrunk = np.divide(self.start, earlier.start, out=np.ones_like(size), where=decays)
        apart = np.minimum(np.abs(self.net - earlier.net), np.abs(self.net - earlier.net * shrunk))
        return float((apart[counts] / size[counts]).max(initial=0.0))


class StretchPace(NamedTuple):
    one_by_one: int  # periods, at the start
    share: float  # of the periods done, which one stretch may cover
    growth: float  # the most from one stretch to the next, where the periods' effect is foreseen


USUAL_PACE = StretchPace(32, 1 / 4, 8.0)


class Stretches:
    """Takes a train through its periods: one by one at first, and then many as one."""

    def __init__(self, circuit: Circuit, pace: StretchPace = USUAL_PACE) -> None:
        self._circuit, self._pace = circuit, pace
        self._effect: PeriodEffect | None = None
        self._count = 0  # of the latest stretch
        self._foreseen = 0.0  # periods over which the effect stays within its drift

    def longest(self, done: int) -> int:
        """The most periods in the next stretch."""
        usual = done * self._pace.share if done >= self._pace.one_by_one else 0
        return int(max(usual, min(self._foreseen, self._count * self._pace.growth), 1))

    def play(self, period: Sequence[Segment], count: int) -> None:
        earlier, self._effect = self._effect, repeat(self._circuit, period, count)
        self._foreseen = 0.0
        if earlier and self._effect:
            drift = max(self._effect.drift_from(earlier), _ROUNDING)
            self._foreseen = self._count * _DRIFT / drift
        self._count = count


def repeat(circuit: Circuit, period: Sequence[Segment], count: int) -> PeriodEffect | None:
    """Run one period exactly, and approximate the other `count - 1` from what it did.

    Where the state went one way, they act as one longer period. Where it went there and back, it
    stays on that cycle, and only what grew throughout, such as wear, is carried forward. Keep
    `count` a small share of the periods already run.

    Gives the effect of a period that went there and back, unless chance had a part in it.
    """
    energy, history = circuit.cost.energy, [dict(circuit.cells)]
    weights = edge_weights(period)
    for (duration, ramp_to), weight in zip(period, weights, strict=True):
        circuit.run(duration, ramp_to, weight)
        history.append(dict(circuit.cells))
    redrawn = circuit.model.redraw(history[-1], _SPARE_RNG)
    others, spent = count - 1, circuit.cost.energy - energy
    if redrawn and not others:
        return None

    names = [name for name in history[0] if name not in redrawn]
    path = np.array([[cells[name] for name in names] for cells in history])
    travel, net = np.abs(np.diff(path, axis=0)).sum(axis=0), path[-1] - path[0]
    moved = travel > _ROUNDING * np.abs(path).max(axis=0)
    if not np.any(moved & (travel > 2 * np.abs(net))):
        if others:
            for (duration, ramp_to), weight in zip(period, weights, strict=True):
                circuit.run(others * duration, ramp_to, weight)
        return None

    # What has been changing all along changes by a small share in one more period.
    steady = (np.abs(net) > 0.999 * travel) & (np.abs(net) < np.abs(path[0]))
    share = np.divide(net, path[0], out=np.zeros_like(net), where=steady)
    # A decay goes on geometrically, so that it cannot cross zero.
    decay = path[-1] * ((1 + np.minimum(share, 0)) ** others - 1)
    grown = path[-1] + np.where(share > 0, others * net, decay)
    circuit.cells |= dict(zip(names, grown, strict=True))
    circuit.cost.energy += others * spent
    circuit.time += others * sum(segment.duration for segment in period)
    if redrawn:
        return None
    return PeriodEffect(np.append(path[0], 0.0), np.append(net, spent), np.append(travel, 0.0))


def edge_weights(period: Sequence[Segment]) -> list[float]:
    """An edge between 0 V and a flat top counts for little if the top is much longer."""
    weights = [1.0] * len(period)
    for n, (duration, ramp_to) in enumerate(period):
        if ramp_to:
            top = n + 1 if any(ramp_to.values()) else n - 1
            if 0 <= top < len(period) and period[top].duration and not period[top].ramp_to:
                weights[n] = min(1.0, duration / (_SHORT_EDGE * period[top].duration))
    return weights
