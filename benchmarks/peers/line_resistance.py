"""The currents out of a crossbar whose lines have resistance."""

import logging
from pathlib import Path

import numpy as np
from harness import Peer, Row, Stopwatch, Turn

SIZE, VECTORS, SEGMENT = 256, 1000, 1.0


def job() -> tuple[np.ndarray, np.ndarray]:
    """Conductances and voltages."""
    rng = np.random.default_rng(1)
    return rng.uniform(10e-6, 400e-6, (SIZE, SIZE)), rng.uniform(0, 0.2, (VECTORS, SIZE))


def ours(folder: Path) -> Turn:
    from simulated_backends.arrays.line_resistance import effective_conductance

    conductance, voltages = job()
    with Stopwatch() as watch:
        currents = voltages @ effective_conductance(conductance, SEGMENT)
    np.save(folder / "currents.npy", currents)
    return Turn(watch.seconds, f"{currents.size:,} currents")


def badcrossbar(folder: Path) -> Turn:
    import badcrossbar

    logging.disable()
    conductance, voltages = job()
    with Stopwatch() as watch:
        solution = badcrossbar.compute(
            voltages.T, 1 / conductance, SEGMENT, node_voltages=False, all_currents=False
        )
    difference = np.abs(np.load(folder / "currents.npy") / solution.currents.output - 1).max()
    assert difference < 1e-9
    return Turn(watch.seconds, f"within {difference:.0e} of labctl's")


ROWS = {
    "crossbar": Row(
        f"A {SIZE} × {SIZE} crossbar with line resistance, {VECTORS:,} vectors",
        ours,
        {"badcrossbar": Peer(badcrossbar)},
    )
}
