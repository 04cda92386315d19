"""Charge and energy in a PUND waveform made from a formula."""

import numpy as np
import pytest

from labctl import Status, analyse


def noise(count, size):
    return np.random.default_rng(5).normal(0, size, count)


def pund_of(charge, leak=(1e-5, 1e-5)):
    """Sine-squared pulses on 100 pF, with leakage, a meter offset and noise."""
    time = np.arange(5000) * 1e-7
    slot, phase = np.divmod(np.arange(5000), 1000)
    bump = np.sin(np.pi * np.clip((phase - 200) / 600, 0, 1)) ** 2
    voltage = 3 * np.array([-1, 1, 1, -1, -1])[slot] * bump
    peak = np.exp(-(((phase - 400) / 30) ** 2)) / (30e-7 * np.sqrt(np.pi))
    current = charge * np.array([0, 1, 0, -1, 0])[slot] * peak + 1e-10 * np.gradient(voltage, time)
    current += voltage * np.where(voltage > 0, *leak) + 5e-6 + noise(5000, 1e-6)
    return {"time": time, "voltage": voltage + noise(5000, 0.01)[::-1], "current": current}


def test_polarisation_is_half_the_switched_charge_over_the_area(run_of):
    result = analyse(run_of(**pund_of(3e-9)), "polarisation", area=1e-8)
    error = result["remanent_polarisation_error_uC_per_cm2"]
    assert abs(result["remanent_polarisation_uC_per_cm2"] - 15) < 4 * error < 0.15
    assert result["positive_charge_C"] / result["negative_charge_C"] == pytest.approx(1, abs=0.01)


def test_polarisation_says_why_a_polarity_gives_nothing(run_of):
    plain = analyse(run_of(**pund_of(0, leak=(0, 0))), "polarisation", area=1e-8)
    assert all("did not switch" in plain[f"{side}_pulses"] for side in ("positive", "negative"))
    assert "switched_charge_C" not in plain
    diode = analyse(run_of(**pund_of(3e-9, leak=(1e-3, 0))), "polarisation")
    assert "leakage" in diode["positive_pulses"]
    assert diode["switched_charge_C"] / 3e-9 == pytest.approx(1, abs=0.01)
    status = np.where(np.arange(5000) == 3400, Status.OVERFLOW, 0).astype(np.uint8)
    clipped = analyse(run_of(**pund_of(3e-9), status=status), "polarisation")
    assert "flagged" in clipped["negative_pulses"]


def test_pulse_energy_is_that_of_the_resistor_alone(run_of):
    result = analyse(run_of(**pund_of(0, leak=(1e-4, 1e-4))), "pulse-energy")
    # The mean of sin⁴ is 3/8, and the capacitor gives back what it took.
    assert result["energy_per_pulse_J"] / (9 * 1e-4 * 60e-6 * 3 / 8) == pytest.approx(1, abs=0.01)


def square_pund(rng, switching_time=2e-6, reverse_leak=0.0, forward_leak=0.0):
    """3 nC that switch exponentially in 50 µs pulses, and leakage through the share that is up."""
    slot, phase = np.divmod(np.arange(5000), 1000)
    voltage = 3.0 * np.array([-1, 1, 1, -1, -1])[slot] * ((phase >= 250) & (phase < 750))
    up, kept = np.zeros(5000), np.exp(-1e-7 / switching_time)
    for row in np.arange(1, 5000):
        goal = float(voltage[row] > 0) if voltage[row] else up[row - 1]
        up[row] = goal + (up[row - 1] - goal) * kept
    current = 3e-9 * np.diff(up, prepend=0) / 1e-7 + rng.normal(0, 2e-6, 5000)
    current += up * voltage * np.where(voltage > 0, forward_leak, reverse_leak)
    return {"time": np.arange(5000) * 1e-7, "voltage": voltage, "current": current}


def test_the_stated_error_is_the_spread_between_repeats(run_of):
    rng, columns = np.random.default_rng(0), square_pund(np.random.default_rng(0))
    repeats = [
        columns | {"current": columns["current"] + rng.normal(0, 2e-5, 5000)} for _ in range(40)
    ]
    found = [analyse(run_of(**each), "polarisation") for each in repeats]
    spread = np.std([each["switched_charge_C"] for each in found])
    stated = np.mean([each["switched_charge_error_C"] for each in found])
    assert 0.6 < spread / stated < 1.3


def test_leakage_that_depends_on_the_state_leaves_only_a_bound(run_of):
    columns = square_pund(np.random.default_rng(0), reverse_leak=5e-5, forward_leak=1e-2)
    found = analyse(run_of(**columns), "polarisation", area=1e-8)
    assert not {"switched_charge_C", "remanent_polarisation_uC_per_cm2"} & found.keys()
    assert "depends on the state" in found["remanent_polarisation"]
    assert found["remanent_polarisation_at_most_uC_per_cm2"] == pytest.approx(16.5, rel=0.02)


def test_pulses_that_end_before_the_film_has_switched_give_no_polarisation(run_of):
    found = analyse(
        run_of(**square_pund(np.random.default_rng(0), 3e-5)), "polarisation", area=1e-8
    )
    assert "still switching" in found["remanent_polarisation"]
    assert not [key for key in found if key.endswith("per_cm2")]
