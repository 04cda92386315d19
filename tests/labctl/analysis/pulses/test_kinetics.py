"""Switching kinetics and read disturb, on data made from formulas."""

import numpy as np
import pytest

from labctl import analyse

VOLTS = np.linspace(1, 2, 6)


def kinetics_of(run_of, share, time):
    volts, widths = (each.ravel() for each in np.meshgrid(VOLTS, np.logspace(-8, 0, 33)))
    switched = share(widths / time(volts)) + np.random.default_rng(0).normal(0, 0.005, len(volts))
    return analyse(run_of(amplitude=-volts, width=widths, switched=switched), "kinetics")


def test_avrami_curves_with_an_exponential_voltage_law(run_of):
    found = kinetics_of(run_of, lambda x: -np.expm1(-(x**1.5)), lambda v: 10 * np.exp(-v / 0.15))
    each, times = found["each_amplitude"], 10 * np.exp(-VOLTS / 0.15)
    assert (found["width_law"], found["voltage_law"]) == ("exponential", "exponential")
    assert each["switching_time_s"] == pytest.approx(times * np.log(2) ** (1 / 1.5), rel=0.04)
    assert each["avrami_exponent"] == pytest.approx([1.5] * 6, abs=0.06)
    assert found["exponential_voltage_V"] == pytest.approx(0.15, rel=0.01)


@pytest.mark.parametrize("power", [1, 3])
def test_a_lorentzian_spread_of_regions_with_merzs_law(run_of, power):
    regions = 10 ** (0.5 * np.tan(np.pi * (np.arange(500) - 249.5) / 500)).clip(-30, 30)
    activation = 12 ** (1 / power)
    found = kinetics_of(
        run_of,
        lambda x: -np.expm1(-((x[:, None] / regions) ** 2)).mean(axis=1),
        lambda v: 1e-7 * np.exp((activation / v) ** power),
    )
    assert (found["width_law"], found["voltage_law"]) == ("nucleation-limited",) * 2
    assert found["each_amplitude"]["nucleation_spread_decades"] == pytest.approx(
        [0.5] * 6, abs=0.03
    )
    assert found["field_exponent"] == pytest.approx(power, abs=0.11)
    assert found["activation_voltage_V"] == pytest.approx(activation, rel=0.04)


def test_filaments_that_switch_by_chance_give_their_law_within_the_stated_errors(run_of):
    grid = np.meshgrid(VOLTS, np.logspace(-8, 1, 19), range(3))
    volts, widths, _ = (each.ravel() for each in grid)
    times, misses, laws = 10 * np.exp(-VOLTS / 0.15), [], []
    for rng in map(np.random.default_rng, range(12)):
        switched = widths > 10 * np.exp(-volts / 0.15 + rng.normal(0, 1, len(volts)))
        found = analyse(run_of(amplitude=volts, width=widths, switched=switched * 1.0), "kinetics")
        each = found["each_amplitude"]
        time, error = np.array([each["switching_time_s"], each["switching_time_error_s"]])
        misses.extend(np.log(time / times) / (error / time))
        laws.append(found.get("exponential_voltage_V", np.nan))
    assert 0.6 < np.sqrt(np.mean(np.square(misses))) < 1.4
    assert np.isfinite(laws).sum() >= 10 and np.nanmean(laws) == pytest.approx(0.15, rel=0.05)


def test_widths_that_miss_the_switching_give_no_time_and_no_law(run_of):
    found = kinetics_of(run_of, lambda x: -np.expm1(-x), lambda v: 1e3 / v)
    assert found["each_amplitude"]["switching_time_s"] == [None] * 6
    assert "three amplitudes" in found["voltage_law"] and "more widths" in found["width_law"]


def disturbed(run_of, stresses, change, noise=1e-3):
    reads = np.r_[np.zeros(8), np.repeat(np.logspace(0, 8, 33).round(), 3)]
    stress, reads = (each.T.ravel() for each in np.meshgrid(stresses, reads))
    factor = 1 + change(stress, reads) + np.random.default_rng(0).normal(0, noise, len(reads))
    columns = {"stress": stress, "reads": reads, "voltage": np.full(len(reads), 0.2)}
    return analyse(run_of(**columns, conductance=1e-5 * factor), "read-disturb")


def test_reads_to_disturb_and_their_extrapolation_to_the_read_voltage(run_of):
    def lifetime(volts):
        return 10 ** (14 - np.abs(volts) / 0.08)

    found = disturbed(run_of, [-0.3, -0.6, -0.7, -0.8], lambda v, n: 0.2 * np.sqrt(n / lifetime(v)))
    assert found["each_stress"]["outcome"] == ["survived", *["disturbed"] * 3]
    expected = lifetime(np.array([0.6, 0.7, 0.8]))
    assert found["each_stress"]["reads_to_disturb"][1:] == pytest.approx(expected, rel=0.04)
    assert found["voltage_for_a_decade_V"] == pytest.approx(0.08, rel=0.02)
    assert found["extrapolated_reads_decades"] == pytest.approx(11.5, abs=0.1)


def test_neither_a_passing_jump_nor_noise_is_a_disturbance(run_of):
    assert disturbed(run_of, [0.2], lambda v, n: n == 100)["outcome"] == "survived"
    assert "too noisy" in disturbed(run_of, [0.2], lambda v, n: 0, noise=0.3)["outcome"]
