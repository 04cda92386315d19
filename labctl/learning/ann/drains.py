"""Images applied to the drains, as in the paper, so that the channels' saturation counts."""

import numpy as np

from instruments.bench import Bench
from instruments.core.errors import InstrumentError
from instruments.core.requests import Sweep
from instruments.core.roles import Singles
from labctl.learning.ann.letters import VOLTAGE_STEPS


def drain_sweep(bench: Bench) -> Sweep:
    """Through every voltage that a pixel can have."""
    compliance = bench.profile.need("read.compliance")
    return Sweep(bench.profile.drive, 1 / VOLTAGE_STEPS, 1.0, VOLTAGE_STEPS, compliance)


def drain_currents(bench: Bench, shape: tuple[int, int]) -> Singles:
    """Each cell's current at each of those voltages, as pixels × voltages × outputs."""
    sweep, currents = drain_sweep(bench), np.empty((shape[0], VOLTAGE_STEPS, shape[1]), np.float32)
    for cell, (pixel, output) in enumerate(np.ndindex(shape)):
        with bench.selecting(cell):
            blocks = list(bench.smu.sweep(sweep))
        if any(block.status.any() for block in blocks):
            raise InstrumentError(
                f"The drain current of cell {cell} was in compliance or out of range. Raise "
                "device.read.compliance in the bench file."
            )
        currents[pixel, :, output] = np.concatenate([b.current[sweep.terminal] for b in blocks])
    return currents


def summed_currents(volts: Singles, currents: Singles) -> Singles:
    """The outputs for images × pixels."""
    steps = np.rint(volts * VOLTAGE_STEPS).astype(np.intp) - 1
    sums: Singles = currents[np.arange(volts.shape[1]), steps].sum(axis=1)
    return sums
