"""The transistor's equations, against formulas and against themselves."""

import numpy as np
import pytest

from instruments.core.clock import VirtualClock
from instruments.core.roles import Cost
from labctl.benches.presets import load_preset
from simulated_backends.arrays.bulk import SimulatedArray
from simulated_backends.devices.base import Stimulus

PRESET = load_preset("transistor")
MODEL = PRESET.build()


def cells_of(count):
    return MODEL.populate(count, np.random.default_rng(3))


def after(cells, gate, duration, drain=0.0):
    return cells | MODEL.evolve(cells, Stimulus(drain, gate), duration)


def conductance(cells, drain=0.1):
    return MODEL.current(cells, Stimulus(drain)) / drain


@pytest.mark.parametrize("gate", [-3, 0, 1, 3, 10])
def test_one_long_step_equals_many_short_ones(gate):
    start = stepped = after(cells_of(4), 3, 0.5)
    for _ in range(20):
        stepped = after(stepped, gate, 0.02)
    for name, values in after(start, gate, 0.4).items():
        assert stepped[name] == pytest.approx(values, rel=1e-9, abs=1e-12)


def test_the_channel_is_the_same_from_either_end():
    cells = after(cells_of(4), 2, 0.3)
    swapped = MODEL.current(cells, Stimulus(-0.7, 1.5 - 0.7))
    assert swapped == pytest.approx(-MODEL.current(cells, Stimulus(0.7, 1.5)))


def test_a_settled_channel_follows_the_square_law():
    currents = []
    for gate in (0.9, 1.4):  # 0.5 V and 1 V above the onset
        cells = after(cells_of(1), gate, 20, drain=1.2)
        currents.append(MODEL.current(cells, Stimulus(1.2, gate))[0])
    assert currents[1] / currents[0] == pytest.approx(4, rel=0.05)


@pytest.mark.parametrize("frequency", [0.1, 2, 3e4])
def test_the_gate_admittance_is_what_a_sine_gives_in_time(frequency):
    cells, steps = after(cells_of(1), 1.0, 100, drain=0.1), 80
    expected = MODEL.gate_admittance(cells, Stimulus(0.1, 1.0), frequency)
    phase, flows = 2 * np.pi * (np.arange(steps) + 0.5) / steps, []
    # Long enough for the start to fade, or too brief for the slow states to notice it.
    for level in np.tile(1 + 1e-3 * np.cos(phase), 6):
        at = Stimulus(0.1, level)
        cells = after(cells, level, 0.5 / steps / frequency, drain=0.1)
        flows.append(
            [f(cells, at)[0] for f in (MODEL.current, MODEL.gate_current, MODEL.gate_charge)]
        )
        cells = after(cells, level, 0.5 / steps / frequency, drain=0.1)
    channel, leakage, charge = np.exp(-1j * phase) @ np.array(flows)[-steps:] * 2e3 / steps
    assert channel == pytest.approx(expected[0][0], rel=0.01)
    assert leakage + 2j * np.pi * frequency * charge == pytest.approx(expected[1][0], rel=0.01)


def test_an_array_meets_the_reference_conditions_and_serves_the_network():
    clock, cells = VirtualClock(), np.arange(300)
    array = SimulatedArray(MODEL, (15, 20), 0.1, 1e-3, clock, Cost(), np.random.default_rng(1))

    def settled(amplitude, pulses):
        array.pulse(cells, np.full(300, amplitude), np.full(300, 0.09), np.full(300, pulses))
        clock.wait(15)
        return array.read(cells).conductance

    made = array.read(cells).conductance
    first, trained, full = settled(3, 4), settled(3, 28), settled(3, 64)
    depressed, erased = settled(-3, 4), settled(-3, 60)
    assert np.quantile(made, [0.01, 0.98]) == pytest.approx([10e-9, 80e-9], rel=0.1)
    assert 1e-6 < np.median(first) < np.median(trained) < 5e-6
    assert np.median(trained / full) > 0.9
    assert np.median(full) == pytest.approx(PRESET.device.conductance[1], rel=0.05)
    assert np.std(full[full > 1e-6]) / np.median(full) >= 0.095
    assert 1 - np.median(depressed / full) > 1.2 * np.median(first / full)
    assert np.median(erased / made) == pytest.approx(1, abs=0.1)


def test_reading_at_1_volt_is_nearly_ohmic_and_changes_nothing():
    trained = after(after(cells_of(4), 3, 2), 0, 20)
    assert conductance(trained, 1.0) == pytest.approx(conductance(trained), rel=0.07)
    read = after(trained, 0, 100, drain=1.0)
    assert conductance(read) == pytest.approx(conductance(trained), rel=0.002)
