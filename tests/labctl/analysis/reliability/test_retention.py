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
