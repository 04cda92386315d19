"""What every analyser's roles must do, with a 10 kΩ resistor between top and bottom.

To run it on hardware, fit such a resistor and pass `--hardware BENCH.toml` to pytest.
"""

import numpy as np
import pytest

import labctl
from instruments.core.requests import ImpedanceSweep, SweepPulse, Waveform
from instruments.core.sequences import FastReads, PulseStep, ReadStep, Sequence
from labctl import Acquisition, Bias, PulseTrain, Refused, Sampling, Spot, Status, Sweep

R = 1e4


@pytest.fixture
def bench(bench_name):
    with labctl.open_bench(bench_name, seed=1) as opened:
        yield opened


def need(bench, role):
    if not bench.has(role):
        pytest.skip(f"this bench has no {role}")


def joined(blocks, terminal="top"):
    blocks = list(blocks)
    parts = ((b.time, b.voltage, b.current[terminal], b.status) for b in blocks)
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


@pytest.mark.parametrize("acquisition", [Acquisition(), Acquisition(1e-4, 0.02)])
def test_spot(bench, acquisition):
    reading = bench.smu.spot(Spot("top", -0.5, 1e-4, delay=0.01, acquisition=acquisition))
    assert reading.current["top"] == pytest.approx([-0.5 / R], rel=0.01)
    assert reading.status.tolist() == [0]


def test_a_double_sweep_repeats_its_turning_point_and_keeps_its_delay(bench):
    start = bench.clock.now()
    time, voltage, current, status = joined(
        bench.smu.sweep(Sweep("top", 0, 0.4, 3, 1e-3, double=True, delay=0.05))
    )
    assert voltage == pytest.approx([0, 0.2, 0.4, 0.4, 0.2, 0], abs=1e-3)
    assert current == pytest.approx(voltage / R, abs=4e-7)
    assert not status.any()
    assert (np.diff(time) >= 0.0499).all()
    assert start <= time[0] < time[-1] <= bench.clock.now()


def test_the_return_current_is_opposite(bench):
    if not bench.layout.terminals["bottom"].smu:
        pytest.skip("the bottom terminal is not on an SMU")
    blocks = list(bench.smu.sweep(Sweep("top", 0.1, 0.5, 3, 1e-3, also=("bottom",))))
    assert joined(blocks, "bottom")[2] == pytest.approx(-joined(blocks)[2], rel=0.01)


def test_compliance_is_flagged_and_can_end_the_sweep(bench):
    *_, current, status = joined(bench.smu.sweep(Sweep("top", 0, 1, 11, 55e-6)))
    assert (status & Status.COMPLIANCE.value > 0).tolist() == [False] * 6 + [True] * 5
    assert current.max() == pytest.approx(55e-6, rel=0.02)
    _, voltage, _, status = joined(
        bench.smu.sweep(Sweep("top", 0, 1, 11, 55e-6, stop_on_compliance=True))
    )
    assert voltage[-1] == pytest.approx(0.6, abs=0.06)
    assert (status > 0).tolist() == [False] * 6 + [True]
    assert bench.smu.spot(Spot("top", 0.1, 1e-3)).status.tolist() == [0]


def test_a_current_beyond_a_fixed_range_is_never_a_good_wrong_number(bench):
    try:
        reading = bench.smu.spot(Spot("top", 1, 1e-3, acquisition=Acquisition(1e-6)))
    except Refused:
        assert bench.cost.reads == 0
    else:
        assert reading.status[0] or reading.current["top"][0] == pytest.approx(1 / R, rel=0.01)


def test_sampling(bench):
    time, voltage, current, _ = joined(bench.smu.sample(Sampling("top", 0.3, 1e-3, 0.1, 8)))
    assert np.diff(time) == pytest.approx([0.1] * 7, rel=0.05)
    assert voltage == pytest.approx([0.3] * 8, abs=1e-3)
    assert current == pytest.approx([0.3 / R] * 8, rel=0.01)


def test_a_pulsed_sweep_is_right_or_refused(bench):
    sweep = Sweep("top", 0.2, 1, 5, 1e-3, pulse=SweepPulse(2e-3, 20e-3))
    try:
        bench.check([sweep])
    except Refused as refusal:
        assert "puls" in str(refusal)
    else:
        _, voltage, current, _ = joined(bench.smu.sweep(sweep))
        assert current == pytest.approx(np.linspace(0.2, 1, 5) / R, rel=0.02)
        assert voltage == pytest.approx(np.linspace(0.2, 1, 5), abs=1e-3)


def test_the_smu_reads_again_after_pulses(bench):
    need(bench, "pulser")
    bench.pulser.fire(PulseTrain("top", 0.5, max(1e-6, bench.pulser.shortest_width), count=3))
    assert bench.smu.spot(Spot("top", 0.2, 1e-3)).current["top"] == pytest.approx(
        [0.2 / R], rel=0.01
    )


def test_capture(bench):
    need(bench, "digitiser")
    waveform = Waveform(
        (0, 1e-6, 2e-6, 12e-6, 13e-6, 14e-6), {"top": (0, 0, 1, 1, 0, 0)}, current_range=1e-3
    )
    time, voltage, current, status = joined(bench.digitiser.capture(waveform))
    flat = (np.abs(time - time[0] - 8e-6) < 2e-6) & (status == 0)
    assert voltage[flat].mean() / current[flat].mean() == pytest.approx(R, rel=0.03)


def test_fast_reads_between_pulses_and_back_to_the_smu(bench):
    need(bench, "sequencer")
    steps = PulseStep("top", 1, 1e-6), ReadStep("top", 0.5, 1e-4), ReadStep("top", -0.5, 1e-4)
    time, voltage, current, status = joined(bench.play(Sequence(steps, 3, FastReads(1e-4, 1e-3))))
    assert voltage == pytest.approx([0.5, -0.5] * 3, abs=0.01)
    assert voltage / current == pytest.approx([R] * 6, rel=0.02)
    assert not status.any()
    assert (np.diff(time) >= 1e-4).all()
    assert bench.smu.spot(Spot("top", 0.2, 1e-3)).current["top"] == pytest.approx(
        [0.2 / R], rel=0.01
    )


def test_impedance_and_back_to_the_smu(bench):
    need(bench, "impedance")
    blocks = list(bench.impedance.measure(ImpedanceSweep("top", (1e3, 1e4), bias=0.1)))
    assert np.concatenate([b.impedance for b in blocks]) == pytest.approx([R, R], rel=0.02)
    assert bench.smu.spot(Spot("top", 0.2, 1e-3)).current["top"] == pytest.approx(
        [0.2 / R], rel=0.01
    )


def test_the_bench_works_again_after_make_safe(bench):
    bench.smu.bias(Bias("top", 0.5, 1e-3))
    bench.make_safe()
    assert bench.smu.spot(Spot("top", 0.2, 1e-3)).current["top"] == pytest.approx(
        [0.2 / R], rel=0.01
    )
