"""The voltage that a source meter really puts on the device, as its circuit sees it."""

from itertools import groupby, pairwise

import numpy as np
import pytest

import labctl
from instruments.core.errors import Aborted
from labctl import PulseTrain, Sampling, Sweep
from simulated_backends.emulators.faults import FAULTS

pytestmark = pytest.mark.parametrize("model", ["k2400", "k2450", "k2600"])


@pytest.fixture
def watched(rigged, model):
    """A bench, its rig, and a function that lists each level with how long it lasted."""
    bench, rig = rigged(f"sim:{model}:rram")
    circuit, steps, drive = rig.circuit, [], rig.circuit.drive

    def noted(port, how):
        drive(port, how)
        if port.endswith("smu1"):
            steps.append((how.voltage, how.limit, circuit.time) if how else (0, 0, circuit.time))

    def levels():
        firsts = [next(group) for _, group in groupby(steps, lambda step: step[0])]
        return [(a[0], a[1], b[2] - a[2]) for a, b in pairwise(firsts)]

    circuit.drive = noted
    return bench, rig, levels


@pytest.mark.parametrize(("volts", "compliance"), [(-0.5, 300e-6), (0.5, 2e-3)])
def test_pulses_have_their_width_their_count_and_the_compliance_of_their_polarity(
    watched, volts, compliance
):
    bench, _, levels = watched
    bench.pulser.fire(PulseTrain("top", volts, 5e-3, 3, 20e-3))
    pulses = levels()[1:]
    assert np.array(pulses[::2]) == pytest.approx(np.array([(volts, compliance, 5e-3)] * 3), 0.03)
    assert [length for *_, length in pulses[1::2]] == pytest.approx([15e-3] * 2, rel=0.03)


def test_a_sweep_does_not_linger_at_its_end(watched):
    bench, _, levels = watched
    list(bench.smu.sweep(Sweep("top", 0.1, 0.4, 4, 1e-3, delay=0.05)))
    volts, _, lengths = np.array(levels()[1:]).T
    assert volts == pytest.approx([0.1, 0.2, 0.3, 0.4])
    assert lengths[-1] < 1.2 * lengths[-2]


@pytest.mark.parametrize(
    "request_", [Sweep("top", 0.1, 0.3, 500, 1e-3, delay=0.1), Sampling("top", 0.2, 1e-3, 0.1, 500)]
)
def test_a_stop_ends_a_list_at_once_and_keeps_its_readings(watched, model, request_):
    bench, rig, _ = watched
    clock, asked, blocks = bench.clock, bench.clock.now() + 5, []
    clock.should_stop = lambda: clock.now() >= asked

    def doze(seconds):  # a wall clock's sleep ends within 50 ms of a stop
        clock.wait(min(seconds, max(asked - clock.now(), 0) + 0.05))
        clock.check_stop()

    clock._doze = doze
    play = bench.smu.sweep if isinstance(request_, Sweep) else bench.smu.sample
    with pytest.raises(Aborted):
        [blocks.append(block) for block in play(request_)]
    assert clock.now() - asked < 0.5
    assert not rig.emulators[model].outputs_on
    assert asked - blocks[-1].time[-1] < 0.5


@pytest.mark.parametrize("fault", FAULTS)
def test_sim_bench_offers_each_fault(sim_bench, model, fault):
    bench = sim_bench(f"sim:{model}:resistor", fault=fault, after=3)
    try:
        run = labctl.run("iv", bench, stop=1, points=3)
    except labctl.InstrumentError:
        assert fault != "open interlock"  # which matters only above 42 V
    else:
        assert fault in ("open interlock", "cut reply")
        assert run.summary["resistance_ohm"] == pytest.approx(1e4, rel=0.01)


def test_a_slow_record_ends_with_its_last_sample(rigged, model):
    bench, _ = rigged(f"sim:{model}:resistor")
    *_, last = bench.smu.sample(Sampling("top", 0.5, 1e-3, 30.0, 2))
    assert bench.clock.now() - last.time[-1] < 1
