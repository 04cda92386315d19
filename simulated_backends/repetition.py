"""Long pulse trains, at the cost of two periods for each stretch of them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from simulated_backends.circuit import Circuit

_ROUNDING = 1e-9  # a relative change of state below this is no change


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
    for duration, ramp_to in period:
        circuit.run(duration, ramp_to)
        history.append(dict(circuit.cells))
    if not (others := count - 1):
        return

    redrawn = circuit.model.redraw(circuit.cells, np.random.default_rng(0))
    cycling, growth = False, {}
    for name in circuit.cells.keys() - redrawn.keys():
        path = np.array([cells[name] for cells in history])
        travel, net = np.abs(np.diff(path, axis=0)).sum(axis=0), path[-1] - path[0]
        moved = travel > _ROUNDING * np.abs(path).max(axis=0)
        cycling |= bool(np.any(moved & (travel > 2 * np.abs(net))))
        growth[name] = net * (np.abs(net) > 0.999 * travel)
    if cycling:
        circuit.cells |= {name: circuit.cells[name] + others * net for name, net in growth.items()}
        circuit.cost.energy += others * (circuit.cost.energy - energy)
        circuit.time += others * sum(segment.duration for segment in period)
    else:
        for duration, ramp_to in period:
            circuit.run(others * duration, ramp_to)
