"""A WGFMU in a bench file: its roles, its refusals, and the tools for real benches."""

from pathlib import Path

import numpy as np
import pytest

import labctl
from instruments.core.requests import Waveform
from instruments.core.sequences import FastReads, PulseStep, ReadStep, Sequence
from labctl import Bias, PulseTrain, Refused, Spot, Status
from simulated_backends.emulators.wgfmu.meter import WgfmuMeter

BENCH = "sim:b1500-wgfmu:resistor"
FILE = """
simulated = true
analyser = {{ model = "b1500", address = "GPIB0::17::INSTR", wgfmu = {{ {wgfmu} }} }}
terminals = {{ top = {top}, bottom = {bottom} }}
pulses = {{ voltage_limit = "10 V", {protection} }}
simulation = {{ device = "resistor" }}
device.limits.top = {{ voltage = ["-30 V", "30 V"], current = "10 mA" }}
"""


def bench_file(**changes):
    usual = {
        "wgfmu": "slots = [1]",
        "top": "{ smu = 3, pulser = 101 }",
        "bottom": "{ smu = 4, pulser = 102 }",
        "protection": "unlimited_current = true",
    }
    Path("wgfmu.toml").write_text(FILE.format(**usual | changes), "utf-8")
    return "wgfmu.toml"


def pulse(volts, width=1e-5, amperes=1e-3):
    times = (0, 2e-8, width, width + 2e-8, 2 * width)
    return Waveform(times, {"top": (0, volts, volts, 0, 0)}, 2, amperes, width / 10)


@pytest.mark.parametrize("bottom", ["{ smu = 4, pulser = 102 }", '"ground"', "{ smu = 4 }"])
@pytest.mark.parametrize("volts", [-8, 0.5])
def test_a_capture_gives_ohms_law_however_the_return_is_wired(sim_bench, bottom, volts):
    (block,) = sim_bench(bench_file(bottom=bottom)).digitiser.capture(pulse(volts))
    assert np.diff(block.time) == pytest.approx([1e-6] * 39)
    assert np.flatnonzero(block.status).tolist() == [0, 10, 20, 30]
    top = np.r_[1:10, 21:30]
    assert block.voltage[top] == pytest.approx(volts, abs=0.02)
    assert block.current["top"][top] == pytest.approx(volts / 1e4, abs=3e-6)


def test_a_current_beyond_the_range_is_flagged(sim_bench):
    (block,) = sim_bench(BENCH).digitiser.capture(pulse(2, amperes=1e-4))
    assert np.isnan(block.current["top"][1:10]).all()
    assert (block.status[1:10] & Status.OVERFLOW).all()


def test_pulses_too_short_for_fast_iv_come_through_50_ohms(rigged):
    bench, rig = rigged(BENCH)
    resistances = []
    for width in (100e-9, 200e-9):
        bench.pulser.fire(PulseTrain("top", 1, width))
        resistances.append(rig.circuit.drives["b1500.101"].resistance)
    assert resistances == [50, 0]


def test_a_ramp_is_pulsed_on_the_widest_range_and_read_on_its_own_with_few_calls(rigged):
    bench, rig = rigged(BENCH)
    read = ReadStep("top", 0.05, 1e-4)
    steps = [step for n in range(30) for step in (PulseStep("top", 2 + n / 10, 1e-6), read)]
    before = bench.cost.bus_messages
    (block,) = bench.play(Sequence(tuple(steps), 1, FastReads(1e-5, 1e-4)))
    assert block.current["top"] == pytest.approx([5e-6] * 30, abs=0.3e-6)
    assert block.current["top"].std() < 5e-9
    assert not any(meter.overloaded for meter in rig.emulators["b1500"].sequencer.meters.values())
    assert (bench.cost.bus_messages - before) / 2 < 2 * 30 + 60


def test_a_biased_gate_stays_on_its_smu_while_the_drain_is_pulsed(rigged):
    bench, rig = rigged("sim:b1500-wgfmu:transistor")
    bench.pulser.fire(PulseTrain("drain", 0.1, 1e-6))
    with bench.holding(Bias("gate", 1, 1e-6)):
        bench.pulser.fire(PulseTrain("drain", 0.1, 1e-6))
        drives = {port: drive.voltage for port, drive in rig.circuit.drives.items()}
    assert drives == {"b1500.101": 0, "b1500.102": 0, "b1500.5": 1}


@pytest.mark.parametrize(
    ("request_", "bottom", "words"),
    [
        (PulseTrain("top", 1, 40e-9), '"ground"', "at least 50 ns"),
        (PulseTrain("top", 6, 100e-9), '"ground"', "beyond 5 V .* needs 145 ns"),
        (pulse(1, 100e-9), '"ground"', "measures its own current"),
        (Waveform((0, 1, 2, 3), {"top": (0, 6, -1, 0)}), '"ground"', "only one polarity"),
        (pulse(1, amperes=0.1), '"ground"', "takes 0 A to 10 mA"),
        (Waveform((0, 1, 2), {"top": (0, 1, 0)}, 1, 1e-3, 1e-7), '"ground"', "4,000,000 samples"),
        (Spot("top", 26, 1e-3), '"ground"', "an RSU takes"),
    ],
)
def test_what_it_cannot_do_is_refused_before_anything_is_sent(sim_bench, request_, bottom, words):
    bench = sim_bench(bench_file(bottom=bottom))
    before = bench.cost.bus_messages
    with pytest.raises(Refused, match=words):
        bench.check([request_])
    assert bench.cost.bus_messages == before


def test_a_series_resistor_must_limit_the_current_with_no_help_from_50_ohms(sim_bench):
    bench = sim_bench(bench_file(protection='series_resistor = "160 ohm"'))
    with pytest.raises(Refused, match=r"can drive 12\.4\d* mA.* at least 200 Ω"):
        bench.check([PulseTrain("top", 2, 1e-6)])


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"top": "{ smu = 3, pulser = 101, selector = 0 }"}, "Leave selector out"),
        ({"top": "{ smu = 3, pulser = 103 }"}, "has channels 101 and 102"),
        ({"top": "{ smu = 3, pulser = 201, selector = 0 }"}, "on an HV-SPGU"),
        ({"wgfmu": "slots = [1, 3]"}, "wgfmu.slots has 3"),
        ({"wgfmu": "slots = [1], current_sign = 2"}, "wgfmu.current_sign"),
    ],
)
def test_slips_in_the_bench_file_are_named(changes, words):
    with pytest.raises(Refused, match=words):
        labctl.open_bench(bench_file(**changes))


@pytest.mark.parametrize(("unit", "stated"), [(1, 1), (-1, 1), (-1, -1), (1, -1)])
def test_doctor_settles_the_sign_of_the_current(cli, monkeypatch, unit, stated):
    values = WgfmuMeter.values.fget
    monkeypatch.setattr(WgfmuMeter, "values", property(lambda meter: unit * values(meter)))
    path = bench_file(wgfmu=f"slots = [1], current_sign = {stated}")
    outcome = cli("doctor", "--bench", path, "--resistor", "10k")
    assert (outcome.code == 0) == (unit == stated)
    assert f"current_sign = {unit}" in outcome.out
    assert ("beyond the range is flagged" in outcome.out) == (unit == stated)


def test_a_replay_of_a_capture_gives_the_same_data_and_a_dry_run_opens_nothing(cli):
    words = "run", "relaxation", "repeats=1", "--bench"
    outcome = cli(*words, "sim:b1500-wgfmu:cbram-fast", "--transcript", "--out", "a.h5")
    assert outcome.code == 0
    runs = labctl.load("a.h5"), labctl.replay("a.h5")
    assert np.array_equal(*(run.streams["waveform"]["current"] for run in runs))
    real = Path(bench_file())
    real.write_text(real.read_text("utf-8").replace("simulated = true", ""), "utf-8")
    values = "amplitudes=1V", "widths=1us", "read_voltage=0.1V"
    outcome = cli(*words[:3], *values, "--bench", real, "--dry-run", "--json")
    assert outcome.json["summary"]["pulses"] == 1
