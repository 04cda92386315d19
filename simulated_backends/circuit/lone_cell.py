"""The operating point of one cell between its own sources, in plain floats.

One current flows through both sources and the cell, so the network's equations shrink to one.
"""

import math
from collections.abc import Callable

from simulated_backends.circuit.operating_point import OperatingPoint, Sources
from simulated_backends.devices.base import Cells, DeviceModel, Stimulus
from simulated_backends.devices.maths import Values

_SOLVED = 1e-7  # a relative error, and in volts the most that a gate's current may move a node
_LARGEST_FALL = 8.0  # in the logarithm of the voltage, in one step of the search
_ITERATIONS, _LEAK_ITERATIONS = 100, 4
_TINY = 1e-300


def solve_lone_cell(
    model: DeviceModel, cell: Cells, sources: Sources, temperature: float, near: OperatingPoint
) -> OperatingPoint | None:
    """None for a gate that floats or is in compliance, which takes the whole network to solve."""
    levels, resistances, limits = sources
    if len(levels) == 2:
        return _solve_channel(model, cell, sources, temperature, near)
    if not all(limits):
        return None
    # The gate's small current drops a little voltage in two sources, and counts in their limits.
    leak: Values = near.current[2]
    direction = math.copysign(1.0, levels[0] - levels[1])
    for _ in range(_LEAK_ITERATIONS):
        shifted = [levels[0], levels[1] + resistances[1] * leak, levels[2] - resistances[2] * leak]
        left = [limits[0], max(limits[1] - direction * leak, limits[1] / 2)]
        near = _solve_channel(model, cell, Sources(shifted, resistances, left), temperature, near)
        assumed, leak = leak, model.gate_current(cell, near.at)
        if abs(leak - assumed) * (resistances[1] + resistances[2] + 1 / limits[1]) < _SOLVED:
            if abs(leak) > min(limits[2], limits[1] / 2):
                break
            back = near.current[1] - leak
            voltages, currents = [*near.voltage, shifted[2]], [near.current[0], back, leak]
            return OperatingPoint(voltages, currents, [*near.limited, False], near.at)
    return None


def _solve_channel(
    model: DeviceModel, cell: Cells, sources: Sources, temperature: float, near: OperatingPoint
) -> OperatingPoint:
    """For the first two nodes. A gate is taken to be at its source's voltage."""
    levels, resistances, limits = sources
    gated = len(levels) > 2
    limit, drive = min(limits[:2]), levels[0] - levels[1]
    direction, series = math.copysign(1.0, drive), resistances[0] + resistances[1]
    weaker = int(limits[1] < limits[0])  # the node whose source limits the current
    at = near.at
    current = 0.0
    limited = False

    def bottom(across: float, through: float) -> float:
        if limited and weaker:
            return levels[0] - resistances[0] * through - across
        return levels[1] + resistances[1] * through

    def mismatch(size: float) -> float:
        """How many times too much this voltage on the cell asks of the sources."""
        nonlocal at, current
        across, gate = direction * size, 0.0
        if gated:
            through = direction * limit if limited else (drive - across) / (series or 1.0)
            gate = levels[2] - bottom(across, through)
        at = Stimulus(across, gate, temperature)
        current = float(model.current(cell, at))
        return abs(current) / limit if limited else (size + series * abs(current)) / abs(drive)

    if not (limit and drive):
        limited = True  # with no current, an open end follows the other
        at = Stimulus(0.0, levels[2] - bottom(0.0, 0.0) if gated else 0.0, temperature)
    else:
        before = float(near.at.voltage)
        guess = abs(before) if before * drive > 0 else abs(drive)
        if series:
            _search(mismatch, abs(drive), _behind(series, abs(drive), near))
        else:
            mismatch(abs(drive))
        if limited := abs(current) > limit:
            _search(mismatch, abs(float(at.voltage)), guess)
    across = float(at.voltage)
    low = bottom(across, current)
    flags = [False, False]
    flags[weaker] = bool(limited and limit and drive)
    return OperatingPoint([low + across, low], [current, -current], flags, at)


def _behind(series: float, drive: float, near: OperatingPoint) -> float:
    """The voltage on the cell, if it has the conductance that it had."""
    before = float(near.at.voltage)
    return drive / (1 + series * abs(near.current[0] / before)) if before else drive


def _search(mismatch: Callable[[float], float], most: float, guess: float) -> None:
    """Call `mismatch`, which rises with the voltage, until it gives 1.

    Secants between logarithms suit resistors and diodes alike. A step that would leave the known
    bounds halves them instead.
    """
    low, high = -math.inf, math.log(most)
    guess = min(guess, most) or most  # one from a vanishing voltage may have come to 0
    x, slope = math.log(guess), 1.0
    y = math.log(mismatch(guess) + _TINY)
    for _ in range(_ITERATIONS):
        low, high = (low, x) if y > 0 else (x, high)
        if abs(y) < _SOLVED or high - low < _SOLVED**2:
            return
        next_x = max(x - y / slope, x - _LARGEST_FALL)
        if not low < next_x < high:
            next_x = (max(low, high - _LARGEST_FALL) + high) / 2
        next_y = math.log(mismatch(math.exp(next_x)) + _TINY)
        x, y, slope = next_x, next_y, max((next_y - y) / (next_x - x), 1e-6)
