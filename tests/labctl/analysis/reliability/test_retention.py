"""Retention times of decays made from formulas."""

import numpy as np
import pytest

from labctl import analyse


def noise(count, size):
    return np.random.default_rng(5).normal(0, size, count)


TIMES = np.geomspace(1, 1e4, 60)


@pytest.mark.parametrize(
    ("curve", "lifetime"),
    [
        (np.exp(-((TIMES / 1e6) ** 0.5)), 1e6 * (1e-3 - np.log(0.9)) ** 2),
        (np.exp(-TIMES / 2e4), 1 - 2e4 * np.log(0.9)),
        (TIMES**-0.02, 0.9**-50),
        (TIMES**0.02, 1.1**50),
    ],
)
def test_retention_time_of_known_decays(run_of, curve, lifetime):
    run = run_of(time=TIMES, conductance=1e-5 * curve * (1 + noise(60, 1e-3)))
    result = analyse(run, "retention")
    assert abs(result["retention_time_s"] - lifetime) < 4 * result["retention_time_error_s"]
    assert result["retention_time_error_s"] < 0.1 * lifetime
    assert ("extrapolation" in result["retention"]) == (lifetime > 1e4)


def test_a_steady_state_gets_no_retention_time(run_of):
    result = analyse(run_of(time=TIMES, conductance=1 + noise(60, 0.01)), "retention")
    assert "no change" in result["retention"]
    assert "retention_time_s" not in result


@pytest.mark.parametrize("lifetime", np.geomspace(1e5, 1e8, 10))
def test_a_loss_that_has_hardly_begun_is_never_ruled_out(run_of, lifetime):
    reads = np.exp(np.log(0.9) * TIMES / lifetime) * (1 + noise(60, 1e-3))
    result = analyse(run_of(time=TIMES, conductance=reads), "retention")
    assert result.get("retention_time_at_least_s", 0) <= lifetime
    low, _ = result.get("extrapolated_ten_year_interval_S", (0, None))
    assert low <= 0.9 ** (3.16e8 / lifetime)
    if "no change" in result["retention"]:
        assert result["retention_time_at_least_s"] == pytest.approx(1e4)
        assert "no drift" in result["extrapolated_ten_year_conductance"]


def test_a_faint_drift_does_not_pass_for_a_sure_power_law(run_of):
    extended = 0
    exponent, rng = 2.2e-4, np.random.default_rng(0)
    for _ in range(40):
        reads = TIMES**-exponent * rng.normal(1, 1e-3, 60)
        result = analyse(run_of(time=TIMES, conductance=reads), "retention")
        if result.get("stretch") == pytest.approx(0, abs=1e-6):
            extended += 1
            low, high = result["extrapolated_ten_year_interval_S"]
            assert low < 0.99 and high > 3.16e8**-exponent  # it may speed up, or level off
    assert extended


def test_a_small_loss_is_timed_but_not_followed_to_a_floor_that_it_does_not_show(run_of):
    reads = (0.1 + 0.9 * np.exp(-TIMES / 3e5)) * (1 + noise(60, 1e-4))
    result = analyse(run_of(time=TIMES, conductance=reads), "retention")
    assert result["retention_time_s"] == pytest.approx(-3e5 * np.log(8 / 9), rel=0.05)
    assert "falls over 2-fold" in result["extrapolated_ten_year_conductance"]


def test_a_few_clean_reads_overrule_a_law_that_misses_them(run_of):
    time = np.array([1, 2500, 6500, 6e4, 9e4, 1.5e5, 4.7e5, 5.2e5, 9e5])
    ohms = np.array([4.4, 4.8, 5.1, 9.6, 11.5, 20, 440, 550, 1300])
    result = analyse(run_of(time=time, conductance=1 / ohms), "retention")
    assert 2500 < result["retention_time_s"] < 6500
