import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

from labctl.benches.presets import load_preset
from simulated_backends.devices.base import Stimulus

NO_SPREAD = dict.fromkeys(("threshold_deviation", "transconductance_spread"), 0.0)
MODEL = load_preset("1t1r").build().model_copy(update=NO_SPREAD)
READ = Stimulus(0.2, 2.5)


def fresh(count=1):
    return MODEL.populate(count, np.random.default_rng(1))


@pytest.mark.parametrize("gate", [0.8, 1.05])
def test_the_gate_sets_the_compliance_by_the_square_law(gate):
    cells, at = fresh(5), Stimulus(2.0, gate)
    cells |= MODEL.evolve(cells, at, 1e-3)
    saturated = 2e-3 / 2 * (gate - 0.5) ** 2
    assert MODEL.current(cells, at) == pytest.approx(saturated * 1.04, rel=0.03)


def test_an_open_gate_adds_only_the_resistance_of_the_channel():
    cells = fresh()
    cells["filament"][:] = 500e-6
    small = READ._replace(voltage=1e-3)
    whole, alone = (1e-3 / each.current(cells, small) for each in (MODEL, MODEL.rram))
    assert whole - alone == pytest.approx(1 / (2e-3 * (2.5 - 0.5)), rel=1e-3)


def test_a_closed_gate_protects_the_cell_unless_the_top_goes_below_it():
    cells = fresh()
    assert MODEL.evolve(cells, Stimulus(2.5, 0.0), 100.0)["filament"] == pytest.approx(17e-6)
    assert abs(MODEL.current(cells, Stimulus(-2.0, -2.0))) < 1e-10
    assert abs(MODEL.current(cells, Stimulus(-2.0, 0.0))) > 1e-5


def test_one_long_step_ends_where_an_ode_solver_does():
    cells, at = fresh(), Stimulus(1.6, 0.9)
    cells["filament"][:] = 80e-6

    def rate(_, filament):
        now = cells | {"filament": filament}
        current = MODEL.current(now, at)[0]
        across = brentq(lambda v: MODEL.rram.current(now, Stimulus(v))[0] - current, 0, 1.6)
        return (MODEL.rram.advance(now, Stimulus(across), 1e-9)["filament"] - filament) / 1e-9

    expected = solve_ivp(rate, (0, 1e-4), cells["filament"], rtol=1e-3, atol=1e-9).y[0, -1]
    assert expected > 150e-6
    assert MODEL.evolve(cells, at, 1e-4)["filament"] == pytest.approx(expected, rel=0.05)
