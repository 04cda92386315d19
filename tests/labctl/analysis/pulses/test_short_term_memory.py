"""Known answers, in data that no device model made."""

import numpy as np
import pytest

from labctl.analysis.pulses.relaxation import decays, fit_decay, trend
from labctl.analysis.pulses.stream_levels import (
    count_distinct,
    ending_ratio,
    levels_of,
    slot_effect,
)

DELAY = np.tile(np.r_[np.arange(-300, -100), np.arange(10, 200)] * 1e-8, 3)


def trace(lifetime, height=1e-4, kept=0.0, seed=0):
    noise = np.random.default_rng(seed).normal(3e-6, 1e-6, len(DELAY))
    return noise + (DELAY > 0) * (height * np.exp(-np.abs(DELAY) / lifetime) + kept)


@pytest.mark.parametrize("lifetime", [50e-9, 300e-9, 1e-6])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_decay_gives_its_time_constant(lifetime, sign):
    found = fit_decay(DELAY, sign * trace(lifetime))
    assert found.time == pytest.approx(lifetime, abs=3 * found.error)
    assert found.error < 0.1 * lifetime


def test_the_stated_error_is_the_scatter_between_measurements():
    fits = [fit_decay(DELAY, trace(200e-9, seed=seed)) for seed in range(30)]
    scatter = np.std([each.time for each in fits])
    assert np.mean([each.error for each in fits]) == pytest.approx(scatter, rel=0.35)


@pytest.mark.parametrize(
    ("current", "outcome"),
    [
        (trace(1e-7, height=0), "did not switch"),
        (np.zeros_like(DELAY), "did not switch"),
        (trace(1e-7, height=0, kept=5e-5), "did not relax"),
        (trace(2e-5), "did not relax"),
    ],
)
def test_a_cell_that_does_not_decay_gets_no_time(current, outcome):
    assert fit_decay(DELAY, current)[:4] == (outcome, None, None, None)


def test_flagged_samples_are_left_out():
    unsettled = (DELAY > 0) & (DELAY < 2e-7)
    table = {
        "amplitude": np.repeat([1.0, 2.0], len(DELAY)),
        "width": np.full(2 * len(DELAY), 1e-6),
        "delay": np.tile(DELAY, 2),
        "current": np.tile(trace(300e-9) + 1e-3 * unsettled, 2),
        "status": 8 * np.r_[unsettled, DELAY > 0],
    }
    found = decays(table)
    assert found[1.0, 1e-6].time == pytest.approx(300e-9, rel=0.03)
    assert found[2.0, 1e-6].outcome == "too few settled readings"


def test_the_trend_recovers_a_power_of_width_and_an_exponential_of_amplitude():
    amplitude, width = (each.ravel() for each in np.meshgrid([1, 1.5, 2], [1e-6, 3e-6, 1e-5]))
    time = 1e-3 * np.exp(1.7 * amplitude) * width**0.6
    found = trend(amplitude[1:], width[1:], time[1:]).summary()
    assert (found["amplitude_slope_per_V"], found["width_exponent"]) == pytest.approx((1.7, 0.6))
    assert "width_exponent" not in trend(amplitude[:3], width[:3], time[:3])
    assert trend(amplitude[:1], width[:1], time[:1]) == {}


def leaky_integrator(weights, noise):
    """A pulse in slot n from the end adds weights[n]."""
    pattern = np.tile(np.arange(2 ** len(weights)), 200)
    clean = sum(weight * (pattern >> n & 1) for n, weight in enumerate(weights))
    return levels_of(pattern, clean + np.random.default_rng(0).normal(0, noise, len(pattern)))


def test_slot_effects_and_the_ending_ratio_follow_the_weights():
    levels = leaky_integrator([100, 10, 4], noise=0.5)
    for bit, weight in enumerate([100, 10, 4]):
        effect, error = slot_effect(levels, bit)
        assert effect == pytest.approx(weight, abs=4 * error)
        assert error == pytest.approx(0.5 * np.sqrt(8 / 200) / 4, rel=0.1)
    assert ending_ratio(levels).number("ending_ratio") == pytest.approx(100 / 14, rel=0.01)
    assert count_distinct(levels) == 8


def test_slots_lost_in_the_noise_add_no_levels():
    assert count_distinct(leaky_integrator([100, 10, 0.3, 0.03], noise=0.5)) == 4
    assert count_distinct(leaky_integrator([0, 0], noise=0.5)) == 1


def test_a_ratio_to_noise_is_only_a_bound():
    assert ending_ratio(leaky_integrator([100, 0], noise=0.5)).keys() == {"ending_ratio_at_least"}
