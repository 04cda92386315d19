"""What the pulse unit records of the charge on cables and devices."""

import numpy as np
import pytest

import labctl
from instruments.core.requests import Waveform
from simulated_backends.circuit.charging import at_both_ends, conserving_current


def test_only_the_driven_channel_sees_its_cable_charge():
    ramp = Waveform((0, 1e-6, 2e-6), {"top": (0, 1, 0)}, current_range=1e-3, sample_interval=1e-8)
    with labctl.open_bench("sim:k4200:resistor", seed=1) as bench:
        (block,) = bench.digitiser.capture(ramp)
    extra = block.current["top"] + block.current["bottom"]
    rising, falling = extra[30:95].mean(), extra[130:195].mean()
    assert (rising - falling) / 2 == pytest.approx(20e-12 * 1e6, rel=0.03)


def test_a_decay_taken_in_doubling_steps_keeps_its_charge():
    times = np.r_[0, 2.0 ** np.arange(-3, 5)]
    means = -np.diff(np.exp(-times)) / np.diff(times)
    current = conserving_current(times, np.zeros_like(times), means)
    assert np.trapezoid(current, at_both_ends(times)) == pytest.approx(1, abs=1e-6)
