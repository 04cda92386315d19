from dataclasses import replace

import numpy as np
import pytest

import labctl
from labctl import FastReads, PulseStep, ReadStep, Refused, Sequence, SmuReads, Status, WaitStep

READ = ReadStep("top", 0.1, 100e-6)
PULSE = PulseStep("top", 1.0, 1e-6)


def played(bench, sequence):
    blocks = list(bench.play(sequence))
    columns = zip(*((b.time, b.voltage, b.current["top"], b.status) for b in blocks), strict=True)
    return [np.concatenate(column) for column in columns]


@pytest.mark.parametrize("reads", [FastReads(12e-6, 1e-3), SmuReads(1e-3)])
def test_both_kinds_of_read_obey_ohms_law(reads):
    with labctl.open_bench("sim:k4200:resistor", seed=1) as bench:
        sequence = Sequence((PULSE, WaitStep(1e-4), READ, replace(READ, voltage=-0.5)), 3, reads)
        _, voltage, current, status = played(bench, sequence)
        assert (bench.cost.pulses, bench.cost.reads) == (3, 6)
    assert not status.any()
    # The 100 Ω of the two pulse channels alone would be 1 %.
    assert (voltage / current)[1::2] == pytest.approx(10e3, rel=0.005)
    assert (voltage / current)[::2] == pytest.approx(10e3, rel=0.02)


def test_the_other_channel_catches_what_overflows():
    with labctl.open_bench("sim:k4200:resistor", seed=1) as bench:
        steps = (replace(READ, voltage=2.0),)
        _, voltage, current, status = played(bench, Sequence(steps, 1, FastReads(1e-5, 1e-3)))
        assert (voltage / current, status) == (pytest.approx(10e3, rel=0.01), 0)
        _, _, current, status = played(bench, Sequence(steps, 1, FastReads(1e-5)))
        assert np.isnan(current) and status == Status.OVERFLOW


def test_a_long_train_and_a_long_wait_keep_their_times():
    steps = (READ, replace(PULSE, count=1000, period=1e-5), READ, WaitStep(30.0), READ)
    with labctl.open_bench("sim:k4200:resistor", seed=1) as bench:
        time, *_ = played(bench, Sequence(steps, 1, FastReads(2e-5)))
        assert bench.cost.pulses == 1000
    assert np.diff(time) == pytest.approx([0.0101, 30.0], rel=0.01)


@pytest.mark.parametrize("reads", [FastReads(1e-4), SmuReads(1e-3)])
def test_a_step_over_the_limits_refuses_the_whole_sequence(reads):
    steps = (replace(PULSE, amplitude=-1.3), READ, replace(PULSE, amplitude=2.5), READ)
    with labctl.open_bench("sim:k4200:rram", seed=1) as bench:
        with pytest.raises(Refused, match="outside the device's limits"):
            list(bench.play(Sequence(steps, 1, reads)))
        assert bench.cost.pulses == 0


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("sim:k4200:rram", FastReads),
        ("sim:k4200:fe-diode", SmuReads),
        ("sim:k4200:resistor", SmuReads),
        ("sim:b1500:rram", SmuReads),
    ],
)
def test_reads_are_fast_only_where_they_resolve_the_device(name, kind):
    with labctl.open_bench(name, seed=1) as bench:
        read = ReadStep("top", bench.profile.read.voltage, bench.profile.read.time)
        assert isinstance(bench.choose_reads(Sequence((PULSE, read))).reads, kind)
