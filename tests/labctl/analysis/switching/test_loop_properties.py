"""Loops made from formulas keep their verdicts and values, however a lab has recorded them.

`pytest --effort 50` tries many more seeds.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
from pytest import approx

from labctl import analyse
from labctl.analysis.core.registry import result_of

CYCLES, POINTS = 4, 80


def there_and_back(tip):
    out = np.linspace(0, tip, POINTS + 1)
    return np.r_[out, out[-2::-1]]


class Loop(NamedTuple):
    voltage: np.ndarray
    current: np.ndarray
    truth: dict  # None for a key that must be absent


def states(voltage, turns_on, turns_off):
    on, found = False, []
    for row, volts in enumerate(voltage):
        on = not turns_off(row, volts) if on else turns_on(row, volts)
        found.append(on)
    return np.array(found)


def drawn(rng):
    """A set voltage, the size of a reset voltage, and both resistances."""
    on = 10 ** rng.uniform(3, 5)
    return rng.uniform(0.8, 1.6), rng.uniform(0.7, 1.5), on, on * 10 ** rng.uniform(1, 2.5)


SWEEP = np.r_[there_and_back(2), there_and_back(-2)]
NO_VOLTAGES = dict.fromkeys(("set_voltage_V", "reset_peak_voltage_V", "reset_drop_voltage_V"))


def filament(rng, series=0.0):
    set_at, reset_at, on, off = drawn(rng)
    closed = states(SWEEP, lambda _, v: v > set_at, lambda _, v: v < -reset_at)
    cell = np.where(closed, on, off)
    current = np.minimum(SWEEP / (cell + series * on), np.inf if series else 0.6 / on)
    truth = {
        "switching_mode": "bipolar",
        "set_voltage_V": set_at * off / (off + series * on),
        "reset_drop_voltage_V": -reset_at / (1 + series),
        "on_resistance_ohm": on,
        "off_resistance_ohm": off,
    }
    return Loop(current * cell if series else SWEEP, current, truth)


def snap_back(rng):
    return filament(rng, series=rng.uniform(0.7, 2))


def unipolar(rng):
    set_at, _, on, off = drawn(rng)
    voltage, half = np.r_[there_and_back(2), there_and_back(1.2)], 2 * POINTS
    closed = states(
        voltage, lambda row, v: row < half and v > set_at, lambda row, v: row > half and v > 0.55
    )
    limit = np.where(np.arange(len(voltage)) <= half, 0.4 / on, np.inf)
    truth = {
        "switching_mode": "unipolar",
        "set_voltage_V": set_at,
        "reset_drop_voltage_V": 0.55,
        "on_off_ratio": off / on,
    }
    return Loop(voltage, np.minimum(voltage / np.where(closed, on, off), limit), truth)


def threshold(rng):
    set_at, _, on, off = drawn(rng)
    hold = rng.uniform(0.3, 0.6)
    closed = states(SWEEP, lambda _, v: abs(v) > set_at, lambda _, v: abs(v) < hold)
    truth = {
        "switching_mode": "threshold",
        "set_voltage_V": set_at,
        "hold_voltage_V": hold,
        "on_resistance_ohm": None,
        "off_resistance_ohm": off,
    }
    return Loop(SWEEP, SWEEP / np.where(closed, on, off), truth)


STATE = np.cumsum(SWEEP**3) / np.sum(there_and_back(2) ** 3)


def gradual(rng):
    ratio, off = rng.uniform(1.5, 3), 10 ** rng.uniform(4, 8)
    truth = NO_VOLTAGES | {"switching_mode": "bipolar", "set": "gradual", "reset": "gradual"}
    return Loop(SWEEP, SWEEP / off * (1 + (ratio - 1) * STATE), truth | {"on_off_ratio": ratio})


def interface(rng):
    """Steep, and with branches that meet at the turns."""
    ratio, scale = rng.uniform(5, 50), rng.uniform(0.2, 0.3)
    current = 1e-9 * np.sinh(SWEEP / scale) * ratio**STATE
    truth = NO_VOLTAGES | {"switching_mode": "bipolar", "set": "gradual", "reset": "gradual"}
    return Loop(SWEEP, current, truth | {"on_off_ratio": ratio})


def self_rectifying(rng):
    ratio = rng.uniform(5, 50)
    current = 1e-9 * np.where(SWEEP > 0, np.sinh(SWEEP / 0.5) * ratio**STATE, SWEEP / 100)
    return Loop(SWEEP, current, NO_VOLTAGES | {"switching_mode": "bipolar", "on_off_ratio": ratio})


def resistor(rng):
    ohms = 10 ** rng.uniform(2, 9)
    truth = NO_VOLTAGES | {"switching_mode": "did not switch", "read_current_A": 0.2 / ohms}
    return Loop(SWEEP, np.clip(SWEEP, -1.5, 1.5) / ohms, truth)


def diode(rng):
    current = np.minimum(1e-9 * np.expm1(SWEEP / rng.uniform(0.06, 0.3)), 1e-3)
    return Loop(SWEEP, current, NO_VOLTAGES | {"switching_mode": "did not switch"})


KINDS = (
    filament,
    snap_back,
    unipolar,
    threshold,
    gradual,
    interface,
    self_rectifying,
    resistor,
    diode,
)
CHANGES = (
    "none",
    "noise",
    "offset",
    "polarity",
    "magnitudes",
    "units",
    "resistor",
    "half",
    "missing",
)


def recorded(loop, change, rng):
    """The columns, and the options, for several cycles of a loop with 0.5 % of noise or more."""
    voltage, current = np.tile(loop.voltage, CYCLES), np.tile(loop.current, CYCLES)
    small = abs(loop.current[np.argmax(loop.voltage >= 0.2)])
    options, rows = {}, np.arange(len(voltage))
    if change == "resistor":
        ohms = 0.3 / np.abs(current).max()
        voltage, options = voltage + ohms * current, {"series_resistor": ohms}
        # The source keeps going, so after a reset the cell's voltage skips ahead.
        legs = np.abs(voltage).reshape(-1, 2 * POINTS + 1)
        behind = (legs < np.maximum.accumulate(legs, axis=1)) & (rows[: 2 * POINTS + 1] <= POINTS)
        rows = rows[~behind.ravel()]
    current = current * rng.normal(1, 0.05 if change == "noise" else 0.005, len(current))
    current += rng.normal(0, 0.002 * small, len(current))
    if change == "offset":
        current += rng.choice([-0.5, 0.5]) * small
    if change == "polarity":
        voltage, current = -voltage, -current
    if change == "magnitudes":
        current = np.abs(current + 0.02 * small)
    if change == "half":
        rows = rows[rows % (2 * POINTS + 1) % 2 == 0]
    if change == "missing":
        rows = rows[rows // len(loop.voltage) != 1]
    scale = 1e3 if change == "units" else 1.0
    return {"voltage": voltage[rows] * scale, "current": current[rows] * scale**2}, options


def faults(found, truth, sign):
    for key, true in truth.items():
        value = found.get(key)
        if isinstance(true, float) and value is not None:
            value = abs(value) if key == "read_current_A" else value * sign ** key.endswith("_V")
            true = approx(true, abs=0.07) if key.endswith("_V") else approx(true, rel=0.15)
        if value != true:
            yield key, value, true


@pytest.fixture
def seeds(effort):
    return range(2 * effort)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("kind", KINDS)
def test_a_loop_keeps_its_verdict_and_values(run_of, seeds, kind, change):
    wrong = []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        loop = kind(rng)
        columns, options = recorded(loop, change, rng)
        run = run_of(**columns)
        run.parameters.update(options)
        if change == "units":
            run.streams["data"].units |= {"voltage": "mV", "current": "uA"}
        found = analyse(run, "switching")
        if missed := list(faults(found, loop.truth, -1 if change == "polarity" else 1)):
            wrong.append((seed, missed))
    assert not wrong, f"{len(wrong)} of {len(seeds)}: {wrong[:2]}"


def test_noise_alone_never_switches(run_of, seeds):
    for seed in seeds:
        current = np.random.default_rng(seed).normal(0, 1e-12, 3 * len(SWEEP))
        found = analyse(run_of(voltage=np.tile(SWEEP, 3), current=current), "switching")
        assert found["switching_mode"] == "did not switch"
        assert "noise" in found["read_current"]


def test_gradual_loops_get_no_weibull_fit_of_voltages(run_of):
    rng = np.random.default_rng(0)
    columns, _ = recorded(gradual(rng), "noise", rng)
    found = analyse(run_of(**columns), "cycle-statistics")
    assert [key for key in found if "voltage" in key] == ["read_voltage_V"]
    assert found["on_resistance"]["cycles"] == CYCLES


def relay(voltage, set_at=1.01, reset_at=-1.21, on=1e3, off=1e5):
    closed = states(voltage, lambda _, v: v > set_at, lambda _, v: v < reset_at)
    return voltage / np.where(closed, on, off)


def test_a_reset_in_undeclared_compliance_says_so_and_has_no_peak(run_of):
    found = analyse(run_of(voltage=SWEEP, current=np.clip(relay(SWEEP), -8e-4, 5e-4)), "switching")
    assert "reset_peak_voltage_V" not in found
    assert "in compliance" in found["reset_note"]
    assert found["reset_drop_voltage_V"] == approx(-1.225)
    assert (found["set_limited_to_A"], found["reset_limited_to_A"]) == approx((5e-4, 8e-4))


def test_the_reset_peak_is_not_the_larger_current_at_the_turn(run_of):
    current = relay(SWEEP, reset_at=-0.51, off=3e3)
    found = analyse(run_of(voltage=SWEEP, current=current), "switching")
    assert (found["reset_peak_voltage_V"], found["reset_drop_voltage_V"]) == approx((-0.5, -0.525))


def test_cycles_that_set_at_opposite_polarities_are_not_averaged(run_of):
    voltage, current = np.r_[SWEEP, -SWEEP], np.r_[relay(SWEEP), -relay(SWEEP)]
    run = run_of(voltage=voltage, current=current, cycle=np.repeat([0, 1], len(SWEEP)))
    found = analyse(run, "switching")
    assert (found["set_voltage_V"], found["read_voltage_V"]) == approx((1.025, 0.2))
    assert found["cycles_with_set_voltage"] == 1


def test_compliance_at_one_polarity_moves_the_read_to_the_other(run_of):
    found = analyse(run_of(voltage=SWEEP, current=np.minimum(relay(SWEEP), 5e-5)), "switching")
    assert (found["read_voltage_V"], found["on_off_ratio"]) == approx((-0.2, 100))


def test_a_median_is_not_taken_from_the_few_cycles_that_rise_above_the_noise(run_of):
    current = np.concatenate([relay(SWEEP, off=each) for each in (1e5, 1e9, 1e9)])
    current += np.random.default_rng(0).normal(0, 1e-8, len(current))
    found = analyse(run_of(voltage=np.tile(SWEEP, 3), current=current), "switching")
    assert "noise" in found["off_resistance"]
    assert found["on_resistance_ohm"] == approx(1e3, rel=0.01)


def test_one_way_sweeps_give_both_states(run_of):
    out = np.linspace(0, 2, 81)
    voltage = np.r_[out, -out]
    found = analyse(run_of(voltage=voltage, current=relay(voltage)), "switching")
    assert (found["switching_mode"], found["on_off_ratio"]) == ("bipolar", approx(100))


def test_a_reset_on_the_way_back_has_its_voltage(run_of):
    closed = states(SWEEP, lambda _, v: v > 1, lambda row, v: row > 3 * POINTS + 1 and v > -1.51)
    found = analyse(run_of(voltage=SWEEP, current=SWEEP / np.where(closed, 1e3, 1e5)), "switching")
    assert found["reset_drop_voltage_V"] == approx(-1.5)


def test_a_gradual_set_that_falls_off_is_threshold_switching_and_not_rectification(run_of):
    on = states(SWEEP, lambda _, v: v == 2, lambda _, v: v < 0.3)
    runaway = 1 + 999 * np.exp((SWEEP - 2) / 0.15)
    current = 1e-9 * SWEEP * np.where(on, 1000, runaway)
    assert (
        analyse(run_of(voltage=SWEEP, current=current), "switching")["switching_mode"]
        == "threshold"
    )


def test_a_diodes_knee_in_a_one_way_sweep_is_no_set(run_of):
    voltage = np.linspace(0, 10, 201)
    current = 5e-4 * np.logaddexp(0, (voltage - 0.6) / 0.05) + 4e-7
    current *= np.random.default_rng(0).normal(1, 0.003, 201)
    found = analyse(run_of(voltage=voltage, current=current), "switching")
    assert found["switching_mode"] == "did not switch"


def test_a_scopes_dense_and_noisy_loop(run_of):
    rng = np.random.default_rng(0)
    voltage = np.interp(np.arange(40_000), np.arange(5) * 10_000, [0, 2, 0, -2, 0])
    current = np.convolve(relay(voltage) + rng.normal(0, 3e-6, 40_000), np.ones(9) / 9, "same")
    run = run_of(voltage=voltage + rng.normal(0, 0.01, 40_000), current=current)
    truth = {"set_voltage_V": 1.01, "reset_drop_voltage_V": -1.21, "off_resistance_ohm": 1e5}
    assert not list(faults(analyse(run, "switching"), truth, 1))


@pytest.mark.parametrize("noise", [0.001, 0.05])
def test_resistance_tells_noise_from_a_bend(run_of, seeds, noise):
    for seed in seeds:
        scatter = np.random.default_rng(seed).normal(1, noise, len(SWEEP))
        found = analyse(run_of(voltage=SWEEP, current=SWEEP / 1e4 * scatter + 1e-5), "resistance")
        assert found["resistance_ohm"] == approx(1e4, abs=6 * found["resistance_error_ohm"])
        bent = analyse(run_of(voltage=SWEEP, current=np.sinh(SWEEP) * scatter), "resistance")
        assert bent["resistance"] == "not ohmic"


def test_arrhenius_takes_the_read_current_of_sweeps(run_of):
    celsius = np.repeat([0.0, 40, 80, 120], len(SWEEP))
    current = np.tile(np.sinh(SWEEP), 4) * np.exp(-0.35 / (8.617333e-5 * (celsius + 273.15)))
    run = run_of(voltage=np.tile(SWEEP, 4), current=current, temperature=celsius)
    result = result_of(replace(run, simulated=False), "arrhenius", read_voltage=0.5)
    assert result.number("activation_energy_eV") == approx(-0.35, abs=1e-3)
    assert result.figure.panels[0].marks[1].label == "-0.35 eV"
