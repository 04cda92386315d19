"""The driver against the emulator, with a 10 kΩ resistor unless a test names another device."""

from pathlib import Path

import numpy as np
import pytest

from instruments.core.errors import Aborted, InstrumentError, Refused
from instruments.core.requests import (
    Bias,
    ImpedanceSweep,
    PulseTrain,
    Sampling,
    Spot,
    Sweep,
    Waveform,
)
from instruments.core.roles import Status
from labctl.benches.bench_file import read_bench
from labctl.benches.connect import open_rig
from simulated_backends.emulators.faults import Faulty

R = 1e4
SOCKET, GPIB = "TCPIP::127.0.0.1::1225::SOCKET", "GPIB0::17::INSTR"
TWO_RPMS = """
top = { smu = 1, pulser = 1, cmu = "high" }
bottom = { smu = 2, pulser = 2, cmu = "low" }
"""
SQUARE = {"times": (0, 1e-6, 2e-6, 12e-6, 13e-6, 20e-6), "levels": {"top": (0, 0, 1, 1, 0, 0)}}

framings = pytest.mark.parametrize("address", [SOCKET, GPIB])
generations = pytest.mark.parametrize("version", ["9.1-SP1", "1.12", "1.13"])


@pytest.fixture
def opened(rigged):
    def open_bench(address=SOCKET, version="1.13", terminals=TWO_RPMS, keys="", **options):
        Path("bench.toml").write_text(
            f"""
            simulated = true
            analyser = {{ model = "k4200", address = "{address}"{keys} }}
            simulation = {{ device = "resistor", clarius = "{version}" }}
            pulses = {{ voltage_limit = "20 V", unlimited_current = true }}
            impedance = {{ unlimited_current = true }}
            [terminals]
            {terminals}
            """
        )
        return rigged("bench.toml", **options)

    return open_bench


def joined(blocks, terminal="top"):
    parts = [(b.time, b.voltage, b.current[terminal], b.status) for b in blocks]
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


@framings
@generations
def test_every_role_in_turn(opened, address, version):
    bench, rig = opened(address, version)
    _, voltage, current, status = joined(bench.smu.sweep(Sweep("top", -1, 1, 5, 1e-3, delay=0.2)))
    assert current == pytest.approx(voltage / R, abs=2e-7)
    assert (len(voltage), status.any()) == (5, False)
    for amplitude in (2, -12):
        before = rig.cost.energy
        bench.pulser.fire(PulseTrain("top", amplitude, 1e-3, count=3))
        assert rig.cost.energy - before == pytest.approx(3e-3 * amplitude**2 / R, rel=0.03)
    (point,) = bench.impedance.measure(ImpedanceSweep("top", (1e3,), bias=0.5, hold=1))
    assert point.impedance == pytest.approx([R], rel=0.02)
    time, _, current, _ = joined(bench.smu.sample(Sampling("top", 0.3, 1e-3, 0.1, 8, hold=2)))
    assert current == pytest.approx([0.3 / R] * 8, rel=0.01)
    assert time[-1] == pytest.approx(bench.clock.now(), abs=0.3)
    assert bench.has("digitiser") == (version == "1.13")
    bench.close()
    assert not rig.emulators["k4200"].outputs_on


def test_streamed_readings_have_the_flags_that_the_instrument_gives(opened):
    bench, _ = opened()
    for limit, flag in ((1e-3, Status.COMPLIANCE), (25e-6, Status.OTHER_COMPLIANCE)):
        bench.smu.bias(Bias("bottom", 0, limit))
        quick, slow = (
            list(bench.smu.sweep(Sweep("top", 0, 0.5, 3, 30e-6, delay=delay))) for delay in (0, 1)
        )
        assert len(quick) == 1 < len(slow)
        assert joined(quick)[3][-1] == joined(slow)[3][-1] == flag
        assert joined(slow)[3][0] == 0


def test_long_measurements_take_consecutive_tests(opened):
    bench, _ = opened(keys=", most_readings = 4")
    time, voltage, current, _ = joined(bench.smu.sweep(Sweep("top", 0, 1, 5, 1e-3, double=True)))
    assert voltage.tolist() == [0, 0.25, 0.5, 0.75, 1, 1, 0.75, 0.5, 0.25, 0]
    assert current == pytest.approx(voltage / R, abs=2e-7)
    assert (np.diff(time) > 0).all()
    for compliance, points in ((25e-6, 4), (55e-6, 7)):
        sweep = Sweep("top", 0, 1, 11, compliance, stop_on_compliance=True)
        assert joined(bench.smu.sweep(sweep))[3].tolist() == [0] * (points - 1) + [1]
    assert len(joined(bench.smu.sample(Sampling("top", 1, 1e-3, 0.05, 9)))[0]) == 9


def test_a_gate_bias_stays_on_through_sweeps_pulses_and_reads(rigged):
    bench, rig = rigged("sim:k4200:transistor")
    bench.smu.bias(Bias("gate", 0.5, 1e-6))
    gate, run = [], rig.circuit.run

    def watching(*arguments):
        gate.append(rig.circuit.drives["k4200.smu3"].voltage)
        return run(*arguments)

    rig.circuit.run = watching
    list(bench.smu.sweep(Sweep("drain", 0, 0.2, 3, 1e-4)))
    bench.pulser.fire(PulseTrain("drain", 0.2, 1e-6))
    bench.smu.spot(Spot("drain", 0.1, 1e-4))
    assert set(gate) == {0.5}


@pytest.mark.parametrize("bottom", ["{ smu = 2, pulser = 2 }", "{ smu = 2 }", '"ground"'])
def test_the_return_is_held_however_it_is_wired(opened, bottom):
    bench, _ = opened(terminals=f"top = {{ smu = 1, pulser = 1 }}\nbottom = {bottom}")
    waveform = Waveform(**SQUARE, current_range=1e-3, sample_interval=1e-7)
    (block,) = bench.digitiser.capture(waveform)
    flat = (block.voltage > 0.98) & (block.status == 0)
    assert block.current["top"][flat].mean() == pytest.approx(1 / R, rel=0.03)
    assert ("bottom" in block.current) == ("pulser" in bottom)
    if "pulser" in bottom:
        assert block.current["bottom"][flat].mean() == pytest.approx(-1 / R, rel=0.03)


def test_a_pmu_with_no_rpm_measures_on_both_terminals(opened):
    bench, _ = opened(terminals="top = { pulser = 1 }\nbottom = { pulser = 2 }")
    levels = {"top": tuple(8 * level for level in SQUARE["levels"]["top"])}
    (block,) = bench.digitiser.capture(Waveform(SQUARE["times"], levels, sample_interval=1e-7))
    flat = (block.voltage > 7.8) & (block.status == 0)
    currents = [block.current[terminal][flat].mean() for terminal in ("top", "bottom")]
    assert currents == pytest.approx([8 / R, -8 / R], rel=0.04)


@framings
def test_a_capture_is_paged_timed_and_flagged(opened, address):
    bench, _ = opened(address)
    bench.clock.sleep(100)
    blocks = list(
        bench.digitiser.capture(
            Waveform(**SQUARE, repeats=3, current_range=1e-3, sample_interval=2e-8)
        )
    )
    time, voltage, current, status = joined(blocks)
    assert [len(block) for block in blocks] == [2048, 952]
    assert 100 < time[0] < bench.clock.now()
    assert np.diff(time) == pytest.approx(np.full(2999, 2e-8), rel=0.01)
    # Four corners in each of three repeats, with 250 ns to settle on the 1 mA range.
    assert (status == Status.UNSETTLED).sum() == pytest.approx(12 * 250 / 20, abs=12)
    flat = (status == 0) & (voltage > 0.98)
    assert current[flat].mean() == pytest.approx(1 / R, rel=0.02)


def test_a_current_beyond_the_range_is_nan(opened):
    bench, _ = opened()
    waveform = Waveform(**SQUARE, current_range=10e-6, sample_interval=1e-7)
    _, _, current, status = joined(bench.digitiser.capture(waveform))
    assert np.isnan(current[100])
    assert (status[np.isnan(current)] & Status.OVERFLOW.value).all()


@pytest.mark.parametrize(
    ("pulses", "seconds_on"),
    [
        (PulseTrain("top", 1, 2.5), 2.5),
        (
            Waveform(tuple(np.cumsum([0] + [1e-6, 1e-3] * 66)), {"top": (0,) + (1, 1, 0, 0) * 33}),
            0.033,
        ),
    ],
)
def test_wide_pulses_and_long_sequences(opened, pulses, seconds_on):
    bench, rig = opened()
    bench.pulser.fire(pulses)
    assert rig.cost.energy == pytest.approx(seconds_on / R, rel=0.03)


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        (PulseTrain("top", 1, 30e-9), "pulse width"),
        (PulseTrain("top", 1, 1e-6, period=1e-6), "period"),
        (Waveform((0, 1, 2), {"top": (0, 1, 0)}), "too slow"),
        (Waveform((0, 1e-6, 2e-6), {"top": (0, 1, 1)}), "ending at 0 V"),
        (Waveform((0, 1e-6, 1e-6, 2e-6), {"top": (0, 1, 0, 0)}), "shortest segment"),
        (Waveform(**SQUARE, repeats=100, sample_interval=5e-9), "65,536 samples"),
        (Waveform(**SQUARE, current_range=1), "current range"),
        (Sampling("top", 1, 1e-3, 1e-3, 5), "sampling interval"),
        (ImpedanceSweep("top", (100,)), "frequency"),
    ],
)
def test_refusals_send_nothing(opened, request_, cause):
    bench, _ = opened()
    before = bench.cost.bus_messages
    with pytest.raises(Refused, match=cause):
        bench.check([request_])
    assert bench.cost.bus_messages == before


@framings
@pytest.mark.parametrize("version", ["1.12", "1.13"])
@pytest.mark.parametrize("work", ["sweep", "pulses"])
def test_a_stop_acts_within_half_a_second(opened, address, version, work):
    bench, rig = opened(address, version)
    asked = bench.clock.now() + 1.0
    rig.clock.should_stop = lambda: rig.clock.now() > asked

    def sleep(seconds):  # as the wall clock does
        end = rig.clock.now() + seconds
        rig.clock.check_stop()
        while end - rig.clock.now() > 1e-9:
            rig.clock.wait(min(end - rig.clock.now(), 0.05))
            rig.clock.check_stop()

    rig.clock.sleep = sleep
    start = {
        "sweep": lambda: list(bench.smu.sweep(Sweep("top", 0, 1, 100, 1e-3, delay=5))),
        "pulses": lambda: bench.pulser.fire(PulseTrain("top", 1, 0.1, count=1000)),
    }
    with pytest.raises(Aborted):
        start[work]()
    assert rig.clock.now() - asked < 0.5
    assert not rig.emulators["k4200"].outputs_on


@framings
@pytest.mark.parametrize("work", ["sweep", "pulses"])
def test_connecting_stops_what_a_dead_process_left_running(opened, address, work):
    bench, rig = opened(address)

    def die(seconds):
        if seconds > 0.1:
            raise SystemExit

    rig.clock.sleep, bench.instruments["k4200"].make_safe = die, lambda: None
    start = {
        "sweep": lambda: list(bench.smu.sweep(Sweep("top", 1, 2, 100, 1e-3, delay=5))),
        "pulses": lambda: bench.pulser.fire(PulseTrain("top", 1, 0.1, count=1000)),
    }
    with pytest.raises(SystemExit):
        start[work]()
    del rig.clock.sleep
    assert rig.emulators["k4200"].outputs_on
    again = open_rig(read_bench("bench.toml"), rig, 1)
    assert not rig.emulators["k4200"].outputs_on
    reading = again.smu.spot(Spot("top", 0.2, 1e-3))
    assert reading.current["top"] == pytest.approx([0.2 / R], rel=0.01)


def test_no_cut_reply_on_gpib_shortens_or_repeats_a_capture(opened):
    def with_faults(rig):
        rig.emulators["k4200"] = Faulty(rig.emulators["k4200"], rig.clock)

    terminals = 'top = { smu = 1, pulser = 1 }\nbottom = "ground"'
    bench, rig = opened(GPIB, terminals=terminals, prepare=with_faults)
    faulty, position = rig.emulators["k4200"], 0
    waveform = Waveform(**SQUARE, current_range=1e-3, sample_interval=1e-6)
    while position == 0 or faulty.struck:
        faulty.inject("cut reply", after=position)
        before, position = rig.cost.energy, position + 1
        try:
            assert len(joined(bench.digitiser.capture(waveform))[0]) == 20
        except InstrumentError:
            assert not faulty.emulator.outputs_on
        assert rig.cost.energy - before < 1.5 * 11e-6 / R
    assert position > 20
