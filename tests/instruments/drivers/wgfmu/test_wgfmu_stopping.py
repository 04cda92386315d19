"""The WGFMU's abort holds the voltage of its instant, so a stop must never land on a pulse."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import labctl
from instruments.b1500.wgfmu.programs import LONGEST_RUN, WgfmuLoop, runs_of
from instruments.core.errors import Aborted
from instruments.core.requests import Waveform
from instruments.core.sequences import FastReads, PulseStep, ReadStep, Sequence
from labctl import PulseTrain, Spot

BENCH = "sim:b1500-wgfmu:resistor"


@pytest.fixture
def stop_at(rigged):
    """Gives how long after the stop the outputs were off, and the levels that aborts held."""

    def stop(moment, work):
        bench, rig = rigged(BENCH)
        sequencer, held = rig.emulators["b1500"].sequencer, []
        abort = sequencer.abort

        def watched_abort():
            running = sequencer.running
            abort()
            held.extend([sequencer.channels[101].level] * running)

        sequencer.abort = watched_abort
        asked = bench.clock.now() + moment
        bench.clock.should_stop = lambda: bench.clock.now() >= asked
        wait = bench.clock.wait  # a wall clock's sleep ends within 50 ms of a stop

        def doze(seconds):
            wait(min(seconds, max(asked - bench.clock.now(), 0) + 0.05))
            bench.clock.check_stop()

        bench.clock._doze = doze
        with pytest.raises(Aborted):
            work(bench)
        assert [channel.level for channel in sequencer.channels.values()] == [0] * 4
        bench.make_safe()  # as the end of a run does
        assert not rig.emulators["b1500"].outputs_on
        return bench.clock.now() - asked, held

    return stop


@pytest.mark.parametrize("moment", [0.2, 0.41, 0.77])
def test_a_dense_train_is_never_aborted(stop_at, moment):
    train = PulseTrain("top", 2, 0.9e-3, 10**6, 1e-3)
    delay, held = stop_at(moment, lambda bench: bench.pulser.fire(train))
    assert (held, delay < 0.5) == ([], True)


@pytest.mark.parametrize("moment", [0.2, 0.41, 0.77])
def test_a_long_waveform_is_aborted_in_a_pause(stop_at, moment):
    times = np.r_[0, np.add.outer(np.arange(200) * 1e-3, [1e-6, 9e-4, 9.01e-4, 1e-3]).ravel(), 0.24]
    burst = Waveform(tuple(times), {"top": (0, *(2, 2, 0, 0) * 200, 0)}, 1000)
    delay, held = stop_at(moment, lambda bench: bench.pulser.fire(burst))
    assert (held, delay < 0.5) == ([0], True)


def test_a_long_waveform_with_no_pause_ends_by_itself_if_its_pulses_are_brief(stop_at):
    times = np.r_[0, np.add.outer(np.arange(300) * 4e-3, [1e-6, 3.9e-3, 3.901e-3, 4e-3]).ravel()]
    burst = Waveform(tuple(times), {"top": (0, *(2, 2, 0, 0) * 300)})
    _, held = stop_at(0.2, lambda bench: bench.pulser.fire(burst))
    assert held == []


def test_a_slow_sine_is_aborted_at_once(stop_at):
    times = np.linspace(0, 10, 1001)
    sine = Waveform(tuple(times), {"top": tuple(np.sin(np.pi * times).round(6))})
    delay, _ = stop_at(0.5, lambda bench: bench.pulser.fire(sine))
    assert delay < 0.2


def test_a_long_pulse_is_cut_short_and_its_samples_so_far_are_kept(stop_at):
    stress, blocks = Waveform((0, 1e-3, 20, 21), {"top": (0, 1, 1, 0)}, 1, 1e-3, 0.01), []
    delay, _ = stop_at(
        10, lambda bench: [blocks.append(b) for b in bench.digitiser.capture(stress)]
    )
    assert delay < 0.3
    current = np.concatenate([block.current["top"] for block in blocks])
    assert current[1:] == pytest.approx(1e-4, rel=0.02)
    assert len(current) > 950


def test_a_stopped_sequence_has_a_reading_for_every_pulse(stop_at):
    steps = PulseStep("top", 2, 5e-3), ReadStep("top", 0.5, 1e-4)
    reads, costs = [], []

    def cycle(bench):
        costs.append(bench.cost)
        for block in bench.play(Sequence(steps, 10**6, FastReads(1e-4, 1e-3))):
            reads.extend(block.time)

    delay, held = stop_at(0.4, cycle)
    assert (held, delay < 0.3) == ([], True)
    assert len(reads) == costs[0].pulses > 30


@given(st.lists(st.tuples(st.integers(10**4, 2 * 10**6 - 1), st.integers(1, 9000)), min_size=1))
def test_runs_are_brief_and_hold_every_repeat_in_order(shapes):
    loops = [WgfmuLoop((0, length), {"n": (n,)}, count) for n, (length, count) in enumerate(shapes)]
    runs = list(runs_of(loops))
    assert max(run.duration for run in runs) < LONGEST_RUN + 1e-5
    parts = [(part.levels["n"][0], part.repeats) for run in runs for part in run.loops]
    order, repeats = np.array(parts).T
    assert (np.diff(order) >= 0).all()
    assert np.bincount(order, repeats).tolist() == [count for _, count in shapes]


def test_a_train_cut_into_runs_has_all_its_pulses_and_its_read_straight_after(rigged):
    bench, rig = rigged(BENCH)
    steps = PulseStep("top", 2, 1e-5, 50_000), ReadStep("top", 0.5, 1e-4)
    (block,) = bench.play(Sequence(steps, 1, FastReads(1e-4, 1e-3)))
    assert rig.cost.energy == pytest.approx(50_000 * 1e-5 * 2**2 / 1e4, rel=0.01)
    assert 0 < bench.clock.now() - block.time[0] < 0.01
    assert rig.emulators["b1500"].sequencer.total > 0.29  # the read came with a full run


def test_a_session_survives_more_changeovers_than_its_library_would(sim_bench):
    bench = sim_bench(BENCH)
    for _ in range(155):
        bench.pulser.fire(PulseTrain("top", 1, 1e-6))
        bench.smu.bias(labctl.Bias("top", 0, 1e-3))
    assert bench.smu.spot(Spot("top", 1, 1e-3)).current["top"] == pytest.approx([1e-4], rel=0.01)
