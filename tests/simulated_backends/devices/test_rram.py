import numpy as np
import pytest
from pytest import approx

from labctl.analysis.core.registry import analyse
from labctl.analysis.switching.cycles import cycles_of
from labctl.benches.presets import load_preset
from simulated_backends.circuit.repetition import Segment, repeat
from simulated_backends.circuit.sample import Circuit, Drive
from simulated_backends.devices.base import Stimulus

PRESET = load_preset("rram")
MODEL, PROFILE = PRESET.build(), PRESET.device


def cells(count=100):
    return MODEL.populate(count, np.random.default_rng(0))


def conductance(state):
    return MODEL.current(state, Stimulus(0.2)) / 0.2


def pulsed(state, amplitude, count=1, width=1e-6):
    rng = np.random.default_rng(1)
    for _ in range(count):
        state = state | MODEL.redraw(state, rng)
        state |= MODEL.evolve(state, Stimulus(amplitude), width)
    return state


def wired(resolution=0.01):
    circuit = Circuit(MODEL, {"top": 0, "bottom": 1}, np.random.default_rng(0))
    circuit.resolution = resolution
    circuit.drive("bottom", Drive(0.0))
    return circuit


def swept(circuit, stop, compliance):
    """The resistance after a staircase."""
    for volts in np.linspace(0, stop, 16):
        circuit.drive("top", Drive(volts, compliance))
        circuit.run(0.01)
    return 1 / conductance(circuit.cells).item()


def test_loops_on_the_wire_are_near_the_measured_medians(measure):
    run = measure("iv", "sim:b1500:rram", cycles=5, points=31)
    assert run.summary["switching_mode"] == "bipolar"
    assert run.summary["set_voltage_V"] == approx(-0.90, rel=0.15)
    assert run.summary["reset_drop_voltage_V"] == approx(1.34, rel=0.15)
    assert run.summary["on_resistance_ohm"] == approx(2920, rel=0.15)
    assert 7.9 < run.summary["on_off_ratio"] < 173
    statistics = analyse(run, "cycle-statistics")["set_voltage"]
    assert statistics["each_cycle_V"] == [each.set_voltage for each in cycles_of(run)]
    assert statistics["weibull_scale_V"] == approx(0.9, rel=0.15)


def test_a_resistor_did_not_switch(measure):
    summary = measure("iv", "sim:b1500:resistor", points=11).summary
    assert [(k, v) for k, v in summary.items() if "set" in k or "switching" in k] == [
        ("switching_mode", "did not switch"),
        ("reset", "no reset"),
    ]


def test_the_compliance_sets_the_on_state_and_the_stop_voltage_the_off_state():
    def resistances(compliance, stop):
        circuit = wired()
        return swept(circuit, -1.5, compliance), swept(circuit, stop, 1e-2)

    on = [resistances(each, 1.5)[0] for each in (200e-6, 400e-6, 800e-6)]
    assert (on[0] - on[1]) / (on[1] - on[2]) == approx(2, rel=0.25)  # R = R0 + V / compliance
    off = [resistances(300e-6, each)[1] for each in (1.1, 1.4, 1.6)]
    assert off[1] > 2 * off[0] and off[2] > 2 * off[1]


def test_halving_the_solver_step_changes_little():
    def results(circuit):
        found = [swept(circuit, -1.5, 300e-6), swept(circuit, 1.5, 2e-3)]
        for volts in (-1.3, 1.85) * 4:
            circuit.drive("top", Drive(volts, resistance=50))
            circuit.run(32e-6)
            found.append(conductance(circuit.cells).item())
        return [*found, circuit.cost.energy]

    change = np.abs(np.divide(results(wired(0.01)), results(wired(0.005))) - 1)
    after_reset_pulse = np.isin(np.arange(len(change)), [3, 5, 7, 9])
    assert change[~after_reset_pulse].max() < 0.01
    # A reset pulse magnifies the error of the set before it about tenfold.
    assert change[after_reset_pulse].mean() < 0.01 and change.max() < 0.02


@pytest.mark.parametrize(("volts", "time"), [(-1.3, 1e-5), (-1.1, 10), (0.9, 1), (1.85, 3e-5)])
def test_one_long_step_equals_many_short_ones(volts, time):
    start = pulsed(cells(), -1.3, 16) if volts > 0 else cells()
    stepped = start
    for _ in range(200):
        stepped = stepped | MODEL.advance(stepped, Stimulus(volts), time / 200)
    whole = start | MODEL.advance(start, Stimulus(volts), time)
    assert np.quantile(np.abs(conductance(whole) / conductance(stepped) - 1), 0.9) < 0.01


def test_nominal_pulses_meet_the_reference_conditions():
    lowest, highest = PROFILE.conductance
    fresh = cells(2000)
    first = conductance(pulsed(fresh, PROFILE.set.amplitude)) - conductance(fresh)
    assert first.std() / first.mean() > 0.3
    assert first.mean() < 0.15 * (highest - lowest)
    on = pulsed(fresh, PROFILE.set.amplitude, 32)
    off = pulsed(on, PROFILE.reset.amplitude, 32)
    assert np.median(conductance(on) - conductance(off)) > 0.9 * (highest - lowest)
    assert conductance(on).std() / conductance(on).mean() > 0.1


@pytest.mark.parametrize("sign", [1, -1])
def test_pulses_at_the_disturb_limit_leave_a_cell_alone(sign):
    assert PROFILE.reset.amplitude / 3 < PROFILE.disturb_limit
    state = pulsed(cells(), PROFILE.set.amplitude, 4)
    after = pulsed(state, sign * PROFILE.disturb_limit, 100)
    assert np.quantile(np.abs(conductance(after) / conductance(state) - 1), 0.95) < 0.01


def test_heat_shortens_retention():
    on = pulsed(cells(), PROFILE.set.amplitude, 16)
    cool, hot = (
        np.median(conductance(on | MODEL.advance(on, Stimulus(0.0, 0.0, t), 1e7)) / conductance(on))
        for t in (298.15, 523.15)
    )
    assert cool > 0.999 and hot < 0.9


def test_an_unlimited_pulse_overshoots_and_a_large_one_breaks_the_cell_for_good():
    limited = 1 / swept(wired(), -1.5, 100e-6)
    assert np.median(conductance(pulsed(cells(), -1.5, width=1e-2))) > 3 * limited
    broken = pulsed(cells(), -4.0, width=1e-2)
    assert conductance(pulsed(broken, 2.0, width=1.0)) == approx(conductance(broken))


def test_a_repeated_period_wears_the_cell_as_the_single_periods_do():
    period = []
    for volts in (-1.3, 1.75):
        period += [Segment(25e-9, {"top": volts}), Segment(32e-6, {}), Segment(25e-9, {"top": 0})]
    wear = []
    for counts in ([1] * 45, [1] * 5 + [10] * 4):
        circuit = wired()
        circuit.drive("top", Drive(0.0))
        for count in counts:
            repeat(circuit, period, count)
        wear.append(circuit.cells["wear"].item())
        assert circuit.cells["gap"] < 5
    assert wear[1] == approx(wear[0], rel=0.25)


def test_a_read_that_is_skipped_as_inert_would_have_changed_nothing(monkeypatch):
    model, rng = load_preset("rram").build(), np.random.default_rng(1)
    cells = model.create(rng.random(320), rng)
    for volts in (-0.2, 0.2):
        assert model.advance(cells, Stimulus(volts), np.full(320, 1e-4))["gap"] is cells["gap"]
    monkeypatch.setattr(type(model), "_is_inert", lambda *_: False)
    for volts in (-0.2, 0.2):
        after = model.advance(cells, Stimulus(volts), np.full(320, 1e-4))["filament"]
        assert after == pytest.approx(cells["filament"], rel=1e-7)
