"""Leakage, fatigue and the butterfly, on data made from formulas."""

from dataclasses import replace

import numpy as np
import pytest

from labctl import Status, analyse

AREA = 1e-8
REMANENT = "positive_remanent_polarisation_uC_per_cm2"


def loop(frequency, periods, leak, lag=0.0):
    """20 µC/cm² that switch at ±1 V, beside 100 pF and a leakage that rises exponentially."""
    phase = np.arange(1000 * periods) / 1000
    time, voltage = phase / frequency, 3 * (1 - np.abs((4 * phase + 1) % 4 - 2))
    rising = np.sign(np.gradient(voltage))
    switched = 0.2 * np.tanh((voltage - rising) / 0.2)
    if lag:
        memory = np.exp(-time[:500] / lag)
        switched = np.convolve(switched, memory / memory.sum())[: len(time)]
    current = np.gradient(AREA * switched + 1e-10 * voltage, time) + leak * np.sinh(voltage / 0.7)
    return {"time": time, "voltage": voltage, "current": current}


@pytest.fixture
def two_loops(run_of):
    def make(leak, lag=0.0):
        fast = run_of(**loop(1e3, 3, leak, lag))
        second = {name: each[1000:] for name, each in loop(500, 2, leak, lag).items()}
        slow = run_of(**second, slowdown=np.full(1000, 2.0))
        return replace(fast, streams=fast.streams | {"slow": slow.streams["data"]})

    return make


def test_two_frequencies_take_the_leakage_off_a_loop(two_loops):
    run = two_loops(leak=4e-7)
    assert analyse(run, "pv-loop", area=AREA, compensate=False)[REMANENT] > 27
    found = analyse(run, "pv-loop", area=AREA)
    assert found[REMANENT] == pytest.approx(20, rel=0.01)
    leaked = 2 * 4e-7 * 0.7 * (np.cosh(3 / 0.7) - 1) / 12e3  # ∫ I dV over the ramp's V/s
    assert found["leaked_charge_C"] / leaked == pytest.approx(1, abs=0.02)


def test_switching_that_goes_on_past_the_tips_is_not_taken_for_leakage(two_loops):
    found = analyse(two_loops(leak=0, lag=8e-5), "pv-loop", area=AREA)
    assert "still switches" in found["leakage_compensation"]
    assert found[REMANENT] <= 20


def test_three_heights_part_a_diodes_leakage_from_its_switched_charge(run_of):
    """3 nC switch exponentially. What is still up leaks in proportion to V⁴."""
    rng, records = np.random.default_rng(1), []
    slot, phase = np.divmod(np.arange(5000), 1000)
    on, since = (phase >= 250) & (phase < 750), np.maximum(phase - 249, 0).clip(max=500) * 1e-7
    for cycle, (height, tau) in enumerate([(4, 1e-6), (3.6, 2e-6), (3.2, 5e-6)]):
        voltage = np.array([-4, 3, 3, -height, -height])[slot] * on
        left = np.exp(-since / tau)
        up = np.choose(slot, [0, 1 - np.exp(-since / 2e-6), 1, left, 0])
        current = 3e-9 * np.diff(up, prepend=0) / 1e-7 + rng.normal(0, 1e-6, 5000)
        current += up * np.where(voltage > 0, 1e-3 * voltage, -2e-6 * voltage**4)
        records.append((np.arange(5000) * 1e-7 + cycle, voltage, current, np.full(5000, cycle)))
    columns = dict(zip(("time", "voltage", "current", "cycle"), np.hstack(records), strict=True))
    found = analyse(run_of(**columns), "polarisation")
    assert found["switched_charge_at_most_C"] > 1.15 * 3e-9
    assert found["switched_charge_C"] / 3e-9 == pytest.approx(1, abs=0.02)
    forwards = ((columns["voltage"] > 0) * Status.OVERFLOW).astype(np.uint8)
    clipped = analyse(run_of(**columns, status=forwards), "polarisation")
    assert clipped["switched_charge_C"] == found["switched_charge_C"]


CYCLES = np.logspace(0, 9, 28)


def test_wake_up_and_fatigue_are_found_where_the_formula_puts_them(run_of):
    share = (1 - 0.3 / (1 + CYCLES / 100)) / (1 + CYCLES / 2e7)
    found = analyse(run_of(cycle=CYCLES, switched_charge=4e-9 * share), "fatigue", area=AREA)
    assert found["highest_remanent_polarisation_uC_per_cm2"] == pytest.approx(20, rel=0.01)
    assert found["wake_up_gain_share"] == pytest.approx(0.3 / 0.7, abs=0.015)
    assert found["half_woken_after_cycles"] == pytest.approx(100, rel=0.05)
    assert found["fatigued_after_cycles"] == pytest.approx(2e7, rel=0.05)
    assert found["outcome"] == "fatigued"


def test_a_film_that_breaks_down_or_never_switches_is_told_from_one_that_survives(run_of):
    def outcome(charge, **others):
        return analyse(run_of(cycle=CYCLES, switched_charge=charge, **others), "fatigue")

    steady, late = np.full(28, 4e-9), CYCLES > 2e8
    assert outcome(np.where(np.arange(28) == 9, 1e-9, steady))["outcome"] == "survived"
    overflow = (late * Status.OVERFLOW).astype(np.uint8)
    for broken in (outcome(steady, status=overflow), outcome(steady, leaked_charge=late * 1e-7)):
        assert "broke down" in broken["outcome"]
        assert broken["broken_by_cycles"] == CYCLES[late][0]
    assert outcome(np.random.default_rng(0).normal(0, 1e-12, 28))["outcome"] == "did not switch"


@pytest.mark.parametrize(
    ("up", "down", "height", "shape"),
    [
        (1.03, -0.61, 20, "butterfly"),
        (-0.5, 0.5, 20, "trapping"),
        (0.1, 0.1, 20, "tunable"),
        (1, -1, 0, "no peak"),
    ],
)
def test_the_peaks_of_capacitance_against_bias(run_of, up, down, height, shape):
    bias = np.r_[np.linspace(2, -2, 101), np.linspace(-2, 2, 101)[1:]]
    centre = np.where(np.arange(201) <= 100, down, up)
    picofarads = 80 + height * np.exp(-(((bias - centre) / 0.3) ** 2))
    picofarads += np.random.default_rng(0).normal(0, 0.03, 201)
    found = analyse(run_of(bias=bias, capacitance=picofarads * 1e-12, cycle=np.ones(201)), "cv")
    assert shape in found["shape"]
    if height:
        peaks = found["rising_peak_voltage_V"], found["falling_peak_voltage_V"]
        assert peaks == pytest.approx((up, down), abs=0.005)
        assert found["tunability_share"] == pytest.approx(0.2, abs=0.003)
