"""Long pulse trains, at the cost of two periods for each stretch of them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from simulated_backends.circuit.sample import Circuit

_ROUNDING = 1e-9  # a relative change of state below this is no change
_SHORT_EDGE = 0.2  # of the flat top; a shorter edge is solved in fewer steps


class Segment(NamedTuple):
    duration: float
    ramp_to: Mapping[str, float]


def repeat(circuit: Circuit, period: Sequence[Segment], count: int) -> None:
    """Run one period exactly, and approximate the other `count - 1` from what it did.

    Where the state went one way, they act as one longer period. Where it went there and back, it
    stays on that cycle, and only what grew throughout, such as wear, is carried forward. Keep
    `count` a small share of the periods already run.
    """
    energy, history = circuit.cost.energy, [dict(circuit.cells)]
    weights = edge_weights(period)
    for (duration, ramp_to), weight in zip(period, weights, strict=True):
        circuit.run(duration, ramp_to, weight)
        history.append(dict(circuit.cells))
    if not (others := count - 1):
        return

    redrawn = circuit.model.redraw(history[-1], np.random.default_rng(0))
    names = [name for name in history[0] if name not in redrawn]
    path = np.array([[cells[name] for name in names] for cells in history])
    travel, net = np.abs(np.diff(path, axis=0)).sum(axis=0), path[-1] - path[0]
    moved = travel > _ROUNDING * np.abs(path).max(axis=0)
    if np.any(moved & (travel > 2 * np.abs(net))):
        # What has been changing all along changes by a small share in one more period.
        steady = (np.abs(net) > 0.999 * travel) & (np.abs(net) < np.abs(path[0]))
        share = np.divide(net, path[0], out=np.zeros_like(net), where=steady)
        # A decay goes on geometrically, so that it cannot cross zero.
        decay = path[-1] * ((1 + np.minimum(share, 0)) ** others - 1)
        grown = path[-1] + np.where(share > 0, others * net, decay)
        circuit.cells |= dict(zip(names, grown, strict=True))
        circuit.cost.energy += others * (circuit.cost.energy - energy)
        circuit.time += others * sum(segment.duration for segment in period)
    else:
        for (duration, ramp_to), weight in zip(period, weights, strict=True):
            circuit.run(others * duration, ramp_to, weight)


def edge_weights(period: Sequence[Segment]) -> list[float]:
    """An edge between 0 V and a flat top counts for little if the top is much longer."""
    weights = [1.0] * len(period)
    for n, (duration, ramp_to) in enumerate(period):
        if ramp_to:
            top = n + 1 if any(ramp_to.values()) else n - 1
            if 0 <= top < len(period) and period[top].duration and not period[top].ramp_to:
                weights[n] = min(1.0, duration / (_SHORT_EDGE * period[top].duration))
    return weights
