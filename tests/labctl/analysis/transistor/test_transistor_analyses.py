"""Each analysis on data made from a formula."""

import numpy as np
import pytest
from scipy import optimize, stats

from labctl import Refused, analyse
from labctl.analysis.core.fitting import NoFit, fit_curve, fit_line


def noise(count, size):
    return np.random.default_rng(5).normal(0, size, count)


def test_a_line_agrees_with_scipy():
    x = np.linspace(3, 9, 20)
    y = 2 - 0.5 * x + noise(20, 0.1)
    ours, theirs = fit_line(x, y), stats.linregress(x, y)
    assert ours[:5] == pytest.approx(
        (theirs.slope, theirs.intercept, theirs.stderr, theirs.intercept_stderr, theirs.rvalue**2)
    )
    with pytest.raises(NoFit):
        fit_line([1, 1], [1, 2])


def test_a_curve_in_picoamperes_agrees_with_scipy_in_round_numbers():
    def curve(x, height, time):
        return height * np.exp(-x / time)

    x = np.linspace(0, 5, 40)
    y = curve(x, 3, 1.2) + noise(40, 0.05)
    values, covariance = optimize.curve_fit(curve, x, y)
    ours = fit_curve(curve, x * 1e6, y * 1e-12, [1e-12, 1e6])
    assert ours.values * [1e12, 1e-6] == pytest.approx(values, rel=1e-4)
    assert ours.errors * [1e12, 1e-6] == pytest.approx(np.sqrt(np.diag(covariance)), rel=1e-3)
    assert np.isinf(fit_curve(lambda x, a, b: a * b * x, x, y, [1, 1]).errors).all()


@pytest.mark.parametrize("sign", [1, -1])
def test_decay_starts_at_the_peak_and_leaves_out_flagged_points(run_of, sign):
    time = np.linspace(0, 8, 400)
    current = 2e-9 + (time > 1) * 5e-8 * np.exp(-(time - 1) / 0.8) + noise(400, 2e-10)
    status = np.arange(400) % 37 == 0
    current[status] = 1e-3
    result = analyse(run_of(time=time, current=sign * current, status=status), "decay")
    assert result["decay_time_s"] == pytest.approx(0.8, abs=3 * result["decay_time_error_s"])
    assert result["decay_time_error_s"] < 0.005
    assert result["decay_level_A"] == pytest.approx(sign * 2e-9, rel=0.03)


@pytest.mark.parametrize("scatter", [0, 1e-11])
def test_a_steady_current_has_no_decay(run_of, scatter):
    run = run_of(time=np.arange(200.0), current=1e-9 + noise(200, scatter))
    assert analyse(run, "decay")["decay"] == "no decay found"


def test_arrhenius_recovers_the_energy(run_of):
    celsius = np.linspace(-50, 100, 7)
    times = 1e-3 * np.exp(0.3 / (8.617e-5 * (celsius + 273.15)) + noise(7, 0.02))
    result = analyse(run_of(temperature=celsius, tau=times), "arrhenius", value="tau")
    assert result["activation_energy_eV"] == pytest.approx(0.3, abs=0.003)
    assert 0 < result["activation_energy_error_eV"] < 0.002
    with pytest.raises(Refused, match="two or more"):
        analyse(run_of(temperature=[25, 25], tau=[1, 2]), "arrhenius", value="tau")


def test_ppf_finds_two_times_or_one_or_none(run_of):
    interval = np.geomspace(5e-3, 2, 30)
    fast, slow = 0.6 * np.exp(-interval / 0.02), 0.2 * np.exp(-interval / 0.4)

    def fitted(excess):
        return analyse(run_of(interval=interval, facilitation=1 + excess + noise(30, 0.002)), "ppf")

    both = fitted(fast + slow)
    assert (both["ppf_fast_time_s"], both["ppf_slow_time_s"]) == pytest.approx(
        (0.02, 0.4), rel=0.03
    )
    assert both["ppf_fast_amplitude"] == pytest.approx(0.6, rel=0.02)
    assert fitted(slow)["ppf_time_s"] == pytest.approx(0.4, rel=0.03)
    assert fitted(0)["ppf"] == "no facilitation found"


def test_stdp_fits_each_side_alone(run_of):
    delay = np.r_[-10:0, 1:11] * 5e-3
    change = (delay > 0) * 0.8 * np.exp(-delay / 0.017) + noise(20, 0.005)
    result = analyse(run_of(delay=delay, change=change), "stdp")
    assert (result["causal_amplitude"], result["causal_time_s"]) == pytest.approx(
        (0.8, 0.017), 0.03
    )
    assert result["acausal"] == "no window found"
    mirrored = analyse(run_of(delay=-delay, change=-change), "stdp")
    assert mirrored["acausal_amplitude"] == pytest.approx(-result["causal_amplitude"])


def test_epsc_finds_the_pulses_in_a_bare_trace(run_of):
    tick = np.arange(1000)
    on = (tick >= 100) & (tick < 400) & (tick % 100 < 41)
    current = 1e-8 + on * 1e-7 * (tick // 100) + (tick > 340) * 2e-8 + noise(1000, 1e-10)
    result = analyse(run_of(time=tick * 1e-3, gate_voltage=2.0 * on, current=current), "epsc")
    assert result["pulses_found"] == 3
    assert (result["achieved_width_s"], result["achieved_interval_s"]) == pytest.approx(
        (0.04, 0.06)
    )
    assert (result["gain"], result["remaining_change_A"]) == pytest.approx((3, 2e-8), rel=0.005)
    dead = run_of(time=tick * 1e-3, gate_voltage=2.0 * on, current=noise(1000, 1e-10))
    assert analyse(dead, "epsc")["epsc"] == "did not respond"


@pytest.mark.parametrize(("regime", "power"), [("linear", 1), ("saturation", 2)])
@pytest.mark.parametrize("kind", [1, -1], ids=["n-type", "p-type"])
def test_transfer_recovers_thresholds_and_hysteresis(run_of, regime, power, kind):
    up = np.linspace(-1, 3, 81)
    gate, threshold = np.r_[up, up[::-1]], np.repeat([0.9, 0.4], 81)
    current = 1e-5 * np.maximum(gate - threshold, 0) ** power * (1 + noise(162, 5e-4)) + 1e-11
    run = run_of(time=np.arange(162) * 0.1, gate_voltage=kind * gate, drain_current=kind * current)
    result = analyse(run, "transfer", regime=regime)
    found = (result["rising_threshold_V"], result["falling_threshold_V"])
    assert found == pytest.approx((0.9, 0.4) if kind == 1 else (-0.4, -0.9), abs=0.015)
    assert result["hysteresis_V"] == pytest.approx(0.5, abs=0.005)
    assert result["sweep_rate_V_per_s"] == pytest.approx(0.5)
    assert result["on_off_ratio"] == pytest.approx(1e6 * 2.1**power, rel=0.005)


def test_a_dead_transistor_did_not_turn_on(run_of):
    for current in (1e-6 + noise(50, 1e-9), noise(50, 1e-12)):
        run = run_of(gate_voltage=np.linspace(0, 2, 50), drain_current=current)
        assert analyse(run, "transfer")["transfer"] == "did not turn on"


def test_output_gives_the_conductance_at_each_gate_voltage(run_of):
    drain, gate = np.tile(np.linspace(0, 0.5, 51), 2), np.repeat([1.0, 2.0], 51)
    run = run_of(
        drain_voltage=drain, gate_voltage=gate, drain_current=1e-4 * (gate - drain / 2) * drain
    )
    assert analyse(run, "output")["channel_conductance_S"] == pytest.approx([1e-4, 2e-4], rel=0.011)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_the_equivalent_circuit_has_as_many_elements_as_the_spectrum(run_of, count):
    ohms, farads = np.array([[2e3, 5e5, 3e7], [1e-9, 4e-9, 2e-8]])[:, :count]
    frequency = np.geomspace(0.1, 1e6, 36)
    impedance = (ohms / (1 + 2j * np.pi * frequency[:, None] * ohms * farads)).sum(axis=1)
    impedance *= 1 + noise(72, 0.003).view(complex)
    run = run_of(frequency=frequency, resistance=impedance.real, reactance=impedance.imag)
    found = analyse(run, "equivalent-circuit")["at 0 V"]
    assert found["resistances_ohm"] == pytest.approx(ohms, rel=0.01)
    assert found["capacitances_F"] == pytest.approx(farads, rel=0.01)


def test_noise_gets_no_circuit(run_of):
    resistance, reactance = noise(40, 1e9).reshape(2, -1)
    run = run_of(frequency=np.geomspace(1e3, 1e6, 20), resistance=resistance, reactance=reactance)
    assert isinstance(analyse(run, "equivalent-circuit")["at 0 V"], str)


def test_a_lossless_capacitor_has_no_resistance(run_of):
    frequency = np.geomspace(1e3, 1e6, 10)
    impedance = (1 + noise(20, 0.001).view(complex)) / (2j * np.pi * frequency * 1e-10)
    run = run_of(frequency=frequency, resistance=impedance.real, reactance=impedance.imag)
    found = analyse(run, "equivalent-circuit")["at 0 V"]
    assert found["capacitances_F"] == pytest.approx([1e-10], rel=0.002)
    assert found["resistances_ohm"] == [None]


def test_two_intervals_do_not_show_that_there_is_no_facilitation(run_of):
    run = run_of(interval=np.array([0.01, 0.1]), facilitation=np.array([1.5, 1.2]))
    assert "too few" in analyse(run, "ppf")["ppf"]


def test_output_curves_are_no_transfer_curve(run_of):
    gate, drain = np.repeat(np.arange(6.0), 10), np.tile(np.arange(10.0), 6)
    with pytest.raises(NoFit, match="use output"):
        analyse(run_of(gate_voltage=gate, drain_current=gate * drain), "transfer")
