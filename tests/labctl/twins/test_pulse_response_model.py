import numpy as np
import pytest

from labctl.twins.harness import made
from simulated_backends.devices.base import Stimulus
from simulated_backends.devices.pulse_response import PulseResponse


def cell(step_noise=0.0, bend=1.0, **changes):
    pulse = {"width": 1e-6, "threshold": 1.0, "step": 0.02, "bend": bend, "step_noise": step_noise}
    values = {
        "off_conductance": 10e-6,
        "on_conductance": 50e-6,
        "overshoot": 1.0,
        "up": pulse | {"amplitude": -2.0},
        "down": pulse | {"amplitude": 3.0},
        "wander": 0.0,
        "wander_pulses": 10.0,
        "read_noise": (0.0, 0.0),
        "read_time": 1e-3,
        "flicker": 0.0,
        "off_spread": 0.05,
        "range_spread": 0.1,
        "step_spread": 0.2,
    }
    return PulseResponse(**values | changes)


@pytest.mark.parametrize(
    ("volts", "bend", "level"),
    [
        (-2.0, 1.0, 1 - 0.5 * np.exp(-0.4)),
        (-2.0, 0.0, 0.9),
        (-1.5, 0.0, 0.6),  # half the excess does a quarter
        (3.0, 1.0, 0.5 * np.exp(-0.4)),
        (0.9, 1.0, 0.5),
    ],
)
def test_twenty_widths_move_the_level_as_the_equation_says(volts, bend, level):
    model = cell(bend=bend)
    cells = made(model, np.array([0.5]))
    cells |= model.evolve(cells, Stimulus(volts), 20e-6)
    assert model.current(cells, Stimulus(0.1)) == pytest.approx(0.1 * (10e-6 + 40e-6 * level))


@pytest.mark.parametrize(("pulses", "steps"), [(1, 1), (1, 7), (25, 1)])
def test_noise_follows_the_dose_however_it_is_cut(pulses, steps):
    model, rng = cell(step_noise=0.01, wander=0.05), np.random.default_rng(1)
    cells = made(model, np.full(4000, 0.2))
    for _ in range(pulses):
        cells |= model.redraw(cells, rng)
        for _ in range(steps):
            cells |= model.evolve(cells, Stimulus(-2.0), 25e-6 / pulses / steps)
    assert cells["level"].std() == pytest.approx(0.01 * np.sqrt(-np.expm1(-1) / 0.04), rel=0.04)
    assert cells["wander"].std() == pytest.approx(0.05, rel=0.04)


def test_only_cells_among_others_have_spread():
    model, rng = cell(), np.random.default_rng(1)
    assert model.current(model.create(np.ones(1), rng), Stimulus(1.0)) == pytest.approx(50e-6)
    many = model.current(model.create(np.ones(4000), rng), Stimulus(1.0))
    assert many.std() == pytest.approx(np.hypot(0.5e-6, 4e-6), rel=0.05)
