"""Simulated RRAM loops against measured ones, both through the switching analysis.

    python benchmarks/rram_loops.py LOOPS.csv [CELLS]

The file has the columns cycle, V and I. Each simulated cell gives 50 loops, in about 25 s.
"""

import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

import labctl
from labctl.analysis.switching.cycles import SweptCycle, cycles_of, switching_cycles

QUANTITIES = (
    "set_voltage",
    "reset_peak_voltage",
    "reset_drop_voltage",
    "on_resistance",
    "off_resistance",
)


class Row(NamedTuple):
    quantity: str
    statistic: str
    measured: float
    simulated: float

    @property
    def error(self) -> float:
        return self.simulated / self.measured - 1


def value_of(cycle: SweptCycle, quantity: str) -> float:
    """The analysis withholds the noisiest off resistances, but a spread needs them all."""
    if quantity != "off_resistance":
        return float(getattr(cycle, quantity))
    back = next(each.excursion.back for each in cycle.sweeps if each.polarity > 0)
    assert back
    return cycle.read_voltage / float(back.interpolate(back.current, cycle.read_voltage))


def statistics(cells: list[list[SweptCycle]], quantity: str) -> dict[str, float]:
    """Each statistic is taken over one cell's cycles, then averaged over the cells."""
    values = np.array([[value_of(cycle, quantity) for cycle in cycles] for cycles in cells])
    lower, median, upper = np.nanpercentile(values, [25, 50, 75], axis=1).mean(axis=1)
    name, scaled = ("s.d. of ln", np.log(values)) if "resistance" in quantity else ("s.d.", values)
    deviation = np.sqrt(np.nanvar(scaled, axis=1, ddof=1).mean())
    return {"median": median, name: deviation, "interquartile": upper - lower}


def compare(measured_file: Path, cells: int = 6, loops: int = 50) -> list[Row]:
    cycle, voltage, current = np.loadtxt(measured_file, delimiter=",", skiprows=1, unpack=True)
    measured = [switching_cycles(voltage, current, cycle=cycle)]
    simulated = []
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(1, cells + 1):
            out = Path(folder, f"{seed}.h5")
            run = labctl.run("iv", "sim:b1500:rram", out=out, seed=seed, cycles=loops)
            simulated.append(cycles_of(run))
    return [
        Row(quantity, name, value, statistics(simulated, quantity)[name])
        for quantity in QUANTITIES
        for name, value in statistics(measured, quantity).items()
    ]


if __name__ == "__main__":
    print(f"{'':35}{'measured':>10}{'simulated':>11}")
    for row in compare(Path(sys.argv[1]), *map(int, sys.argv[2:])):
        numbers = f"{row.measured:10.4g}{row.simulated:11.4g}{row.error:+7.0%}"
        print(f"{row.quantity:20}{row.statistic:15}{numbers}")
