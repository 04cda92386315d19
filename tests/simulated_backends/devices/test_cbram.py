"""The conductive-bridge model, against formulas, an ODE solver and the authors' measurements."""

from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import labctl
from labctl.benches.presets import load_preset
from simulated_backends.devices.base import BOLTZMANN, ROOM_TEMPERATURE, Stimulus

NO_SPREAD = {"range_spread": 0, "step_spread": 0, "cycle_spread": 0}
READ = Stimulus(0.1)


def nominal(preset="cbram", **changes):
    return load_preset(preset).build().model_copy(update=NO_SPREAD | changes)


def nominal_file(preset):
    lines = "".join(f"{name} = 0\n" for name in NO_SPREAD)
    Path("nominal.toml").write_text(f'extends = "{preset}"\n[parameters]\n{lines}')
    return "nominal.toml"


def cell(model, height=0.0, section=0.0):
    cells = model.populate(1, np.random.default_rng(0))
    return cells | {"height": np.array([height]), "section": np.array([section])}


def after(model, cells, volts, duration, kelvin=ROOM_TEMPERATURE):
    return cells | model.advance(cells, Stimulus(volts, 0.0, kelvin), duration)


def test_a_cold_bridged_filament_thickens_by_the_sinh_law():
    model = nominal(thermal_resistance=0)
    law = model.thickening
    rate = law.rate * np.sinh((0.4 - law.onset) / law.scale)
    grown = after(model, cell(model, 1.0, 0.3), 0.4, 1 / rate)
    assert grown["section"] == pytest.approx(1 - 0.7 / np.e, rel=1e-6)


@pytest.mark.parametrize(
    ("preset", "start", "volts", "duration"),
    [
        ("cbram", (0.0, 0.0), 0.525, 1e-5),
        ("cbram", (0.0, 0.0), 0.25, 3.0),
        ("cbram", (0.0, 0.0), 0.2, 3600.0),
        ("cbram", (1.0, 0.05), 0.0, 0.1),
        ("cbram", (1.0, 1.0), -0.05, 0.3),
        ("cbram-fast", (0.0, 0.0), 0.3, 700e-9),
        ("cbram-fast", (1.0, 0.2), 0.04, 300e-9),
    ],
)
def test_one_advance_matches_an_ode_solver(preset, start, volts, duration):
    model = nominal(preset)
    voltage = np.array([volts])
    heating = model.thermal_resistance * volts * model._rectified(Stimulus(voltage))

    def slope(_, state):
        rates = model._rates(ROOM_TEMPERATURE, *state, volts, 1.0, heating.item())
        return np.array(rates[::2]) * (1 - state) - np.array(rates[1::2]) * state

    exact = solve_ivp(slope, (0, duration), start, "LSODA", rtol=1e-6, atol=1e-9).y[:, -1]
    ours = after(model, cell(model, *start), volts, duration)
    expected = model.current(cell(model, *exact), READ)
    assert model.current(ours, READ) == pytest.approx(expected, rel=0.005, abs=0)


def test_cells_with_their_own_voltage_and_duration_move_as_they_would_alone():
    model = nominal()
    volts, durations = np.array([0.5, 0.2, 0, -0.3, 20]), np.array([1e-4, 9, 3e4, 0, 1e-9])
    together = after(model, model.populate(5, np.random.default_rng(0)), volts, durations)
    alone = [after(model, cell(model), *each) for each in zip(volts, durations, strict=True)]
    assert together["section"] == pytest.approx([each["section"][0] for each in alone])
    assert np.isfinite(model.current(together, Stimulus(np.array([-200, 200, 0, 40, 1])))).all()


def test_heat_speeds_diffusion_by_its_barrier():
    model = nominal()
    thin, hot = cell(model, 1.0, 0.0), 358.15
    lifetimes = [
        -1e-4 / np.log(after(model, thin, 0.0, 1e-4, kelvin)["height"][0])
        for kelvin in (ROOM_TEMPERATURE, hot)
    ]
    assert lifetimes[0] == pytest.approx(model.height_lifetime)
    ratio = np.exp(0.4 / 8.617333e-5 * (1 / ROOM_TEMPERATURE - 1 / hot))
    assert lifetimes[0] / lifetimes[1] == pytest.approx(ratio, rel=1e-4)


def test_joule_heat_wears_a_filament_that_carries_current():
    thick = cell(nominal(), 1.0, 0.5)
    assert after(nominal(), thick, 0.1, 1e5)["section"] < 0.48
    assert after(nominal(thermal_resistance=0), thick, 0.1, 1e5)["section"] == pytest.approx(0.5)


def test_noise_at_zero_bias_is_thermal():
    model = nominal()
    on = cell(model, 1.0, 0.5)
    conductance = model.current(on, Stimulus(1e-6)) / 1e-6
    thermal = 4 * BOLTZMANN * ROOM_TEMPERATURE * conductance
    assert model.noise(on, Stimulus(0.0)).white == pytest.approx(thermal, rel=1e-3, abs=0)


def test_the_fast_cell_forgets_a_short_pulse_and_keeps_a_long_one():
    model = nominal("cbram-fast")
    short, long = (
        after(model, after(model, cell(model), 0.1, width), 0.0, 1.0) for width in (1e-7, 1e-4)
    )
    assert model.current(short, READ) < 1e-10
    assert model.current(long, READ) > 1e-3


@pytest.mark.parametrize(("stop", "stays_on"), [(0.26, False), (0.36, True)])
def test_a_sweep_leaves_the_cell_on_only_above_the_threshold_range(rigged, stop, stays_on):
    bench, rig = rigged("sim:b1500:cbram")
    with bench:
        iv = labctl.run("iv", bench, stop=stop, points=53, delay=0.02, shape="double").streams["iv"]
        rig.circuit.run(3600)
    assert iv["current"].max() > 1e-7
    assert (rig.circuit.model.current(rig.circuit.cells, READ) > 1e-7) == stays_on


@pytest.mark.parametrize(
    ("name", "stop", "step_time", "target"),
    [("threshold", 0.25, 3.0, 0.12), ("bipolar", 0.5, 0.24, 0.28)],
)
def test_loops_match_the_authors_measurements(measure, shared, name, stop, step_time, target):
    table = np.loadtxt(shared / f"papers/cbram-data/iv-{name}.csv", delimiter=",", skiprows=1)
    sweep = {"stop": stop, "points": round(stop / 0.05) + 1, "delay": step_time, "shape": "bipolar"}
    iv = measure("iv", f"sim:b1500:{nominal_file('cbram')}", **sweep).streams["iv"]
    levels = iv["voltage"].round(3)
    ours = np.abs(iv["current"][(levels != 0) & (levels != np.roll(levels, 1))])
    error = np.log10(ours.clip(30e-12) / table[table[:, 0] != 0, 1].clip(30e-12))
    assert np.sqrt(np.mean(error**2)) <= target


def test_a_loop_in_compliance_does_not_depend_on_the_solver_step(rigged):
    def loop(resolution):
        bench, rig = rigged("sim:b1500:cbram")
        rig.circuit.resolution *= resolution
        with bench:
            labctl.run("iv", bench, stop=0.5, points=11, delay=0.24, shape="double")
        return rig.circuit.model.current(rig.circuit.cells, READ)

    assert loop(0.5) == pytest.approx(loop(1), rel=0.01)


def test_array_cells_meet_the_reference_conditions():
    model, profile = load_preset("cbram").build(), load_preset("cbram").device
    rng = np.random.default_rng(1)
    cells = model.populate(1000, rng)
    working = cells["stuck"] == 0
    assert working.mean() == 0.99

    def train(pulse):
        levels = [model.current(cells, READ)[working] / READ.voltage]
        for _ in range(32):
            cells.update(model.redraw(cells, rng))
            cells.update(model.evolve(cells, Stimulus(pulse.amplitude), pulse.width))
            levels.append(model.current(cells, READ)[working] / READ.voltage)
        return np.array(levels)

    up, down = train(profile.set), train(profile.reset)
    low, high = profile.conductance
    rises, falls = np.diff(up.mean(axis=1)), -np.diff(down.mean(axis=1))
    assert up[-1].mean() == pytest.approx(high, rel=0.05)
    assert down[-1].mean() < low + 0.1 * (high - low)
    assert up[-1].std() / up[-1].mean() > 0.09
    steps = np.diff(up, axis=0)[1]
    assert steps.std() / steps.mean() > 0.3
    assert 0.2 * high > rises[0] > 1.3 * falls[0]
    assert rises[1] > 3 * rises[15] > 0
    assert falls[1] > 2.5 * falls[15] > 0


def test_the_lowest_level_survives_a_day_and_a_million_reads():
    model, profile = nominal(), load_preset("cbram").device
    low, high = profile.conductance
    lowest = cell(model, 1.0, low / high - model.seed_section)
    read = after(model, lowest, profile.read.voltage, 1e6 * profile.read.time)
    kept = after(model, after(model, read, -profile.disturb_limit, 1), 0.0, 86400)
    assert model.current(kept, READ) / READ.voltage == pytest.approx(low, rel=0.03)


def test_a_gradual_set_that_falls_off_again_is_threshold_switching(measure):
    run = measure("iv", "sim:k4200:cbram", stop=0.26, shape="double")
    assert run.summary["switching_mode"] == "threshold"
