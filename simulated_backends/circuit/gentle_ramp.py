"""All the steps of a ramp in one call of the model, where the cells change little during it.

That is so for most edges of pulses, which would otherwise take nearly all of a simulation's time.
"""

from typing import NamedTuple

import numpy as np

from instruments.core.roles import Floats
from simulated_backends.circuit.network import Network, NodeSources
from simulated_backends.devices.base import Cells

_LINEAR = 0.02  # how far the rate of change may fall or rise over the whole ramp
_SLIGHT = 1e-5  # of a cell's own state: so small an error needs no steady rate
_ROUNDING = 1e-9  # of the largest state among the cells


class SourceRamp(NamedTuple):
    """The sources at each end, and the voltages of the nodes there with the cells unchanged."""

    first: NodeSources
    last: NodeSources
    start: Floats
    end: Floats
    duration: float
    steps: int


def cross_gently(
    network: Network, cells: Cells, ramp: SourceRamp, temperature: float, tolerance: float
) -> tuple[Cells, float] | None:
    """The quantities that changed and the energy spent, or None if the ramp is not gentle.

    Each step starts from the same state, and their changes add up. That holds if the nodes move
    in straight lines, to `tolerance` volts, and if the state at either end would change at a
    steady rate for as long as the ramp lasts.
    """
    model, steps, count = network.model, ramp.steps, len(cells["stuck"])
    way = ((np.arange(steps) + 0.5) / steps)[:, None]
    voltages = ramp.start + way * (ramp.end - ramp.start)
    # The first and the last step are taken again, for the whole duration.
    at = network.stimulus(voltages[[*range(steps), 0, -1]], temperature)
    at = at._replace(
        voltage=np.ravel(at.voltage), gate=np.ravel(at.gate) if network.gated else at.gate
    )
    copies = {name: np.tile(values, steps + 2) for name, values in cells.items()}

    def by_step(values: Floats | float) -> Floats:
        return np.broadcast_to(values, np.shape(at.voltage)).reshape(-1, count)[:steps]

    currents = network.on_nodes(
        by_step(model.current(copies, at)), by_step(model.gate_current(copies, at))
    )
    sources = ramp.first.voltage + way * (ramp.last.voltage - ramp.first.voltage)
    off_line = np.abs(voltages + ramp.first.resistance * currents - sources)
    if (np.abs(currents) > ramp.first.limit).any() or off_line.max() > tolerance:
        return None

    step = ramp.duration / steps
    evolved = model.evolve(copies, at, np.repeat([step] * steps + [ramp.duration] * 2, count))
    changed = {}
    for name, values in evolved.items():
        gains = values.reshape(-1, count) - cells[name]
        total, expected = gains[:steps].sum(axis=0), steps * gains[[0, steps - 1]]
        size = np.abs(cells[name])
        allowed = _LINEAR * np.abs(expected).max(axis=0) + _SLIGHT * size + _ROUNDING * size.max()
        if (np.abs(gains[steps:] - expected) > allowed + 1e-15).any():
            return None
        changed[name] = cells[name] + total
    after = copies | evolved
    work = (model.charge(after, at) - model.charge(copies, at)) * at.voltage
    work += (model.gate_charge(after, at) - model.gate_charge(copies, at)) * at.gate
    return changed, float(np.vdot(voltages, currents) * step + by_step(work).sum())
