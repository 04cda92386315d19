"""The driver under each reading of the evidence on KXCI. The device is 10 kΩ unless named."""

from pathlib import Path

import numpy as np
import pytest

import labctl
from instruments.core.errors import InstrumentError, Refused
from instruments.core.requests import Bias, Sampling, Spot, Sweep, Waveform
from instruments.core.roles import Status
from instruments.k4200.replies import parse_stamps
from labctl.benches.bench_file import read_bench
from labctl.benches.connect import open_rig
from simulated_backends.emulators.faults import Faulty

SOCKET, GPIB = "TCPIP::127.0.0.1::1225::SOCKET", "GPIB0::17::INSTR"
HISLIP = "TCPIP::127.0.0.1::hislip0::INSTR"
PULSES = "pulses = { voltage_limit = 2, unlimited_current = true }"
framings = pytest.mark.parametrize("address", [SOCKET, GPIB])


def bench_file(variants="", address=SOCKET, keys="", device="resistor"):
    Path("bench.toml").write_text(
        f"""
        simulated = true
        analyser = {{ model = "k4200", address = "{address}"{keys} }}
        simulation = {{ device = "{device}", kxci = "{variants}" }}
        terminals = {{ top = {{ smu = 1 }}, bottom = {{ smu = 2 }} }}
        """
    )
    return "bench.toml"


def joined(blocks):
    parts = [(b.time, b.current["top"], b.status) for b in blocks]
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


@framings
@pytest.mark.parametrize("delay", [1e-3, 0.2])
@pytest.mark.parametrize("variant", ["bare-readings", "plain-times", "late-start", "as-4145"])
def test_a_sweep_into_compliance_follows_ohms_law(address, delay, variant):
    with labctl.open_bench(bench_file(variant, address)) as bench:
        time, current, status = joined(bench.smu.sweep(Sweep("top", 0, 1, 6, 50e-6, delay=delay)))
        assert current * 1e6 == pytest.approx([0, 20, 40, 50, 50, 50], abs=0.2)
        assert status.tolist() == [0, 0, 0, 1, 1, 1]
        assert np.diff(time) == pytest.approx([delay] * 5, abs=0.03)
        bench.smu.bias(Bias("bottom", 0, 30e-6))
        status = joined(bench.smu.sweep(Sweep("top", 0, 0.6, 4, 1e-3, delay=delay)))[2]
        assert status.tolist() == [0, 0, 2, 2]


def test_a_late_sample_in_compliance_is_flagged(rigged, monkeypatch):
    """Its letter is L, which hides the C."""
    monkeypatch.setattr("instruments.k4200.smu.K4200Smu._integration", lambda *_: 0.02)
    bench, rig = rigged(bench_file())
    status = joined(bench.smu.sample(Sampling("top", 1, 50e-6, 0.01, 4)))[2]
    assert {reading.status for reading in rig.emulators["k4200"]._frame.buffer["I1"]} == {"L"}
    assert (status & Status.COMPLIANCE.value).all()


@pytest.mark.parametrize("variant", ["bare-readings", "unstored-stop"])
def test_forming_ends_at_the_same_voltage(variant):
    usual, other = (
        labctl.run("forming", bench_file(each, device="rram-pristine"), seed=1, points=31)
        for each in ("", variant)
    )
    assert other.summary["outcome"] == usual.summary["outcome"] == "formed"
    for column in ("voltage", "status"):
        assert np.array_equal(other.streams["forming"][column], usual.streams["forming"][column])
    last = [run.streams["forming"]["current"][-1] for run in (usual, other)]
    assert last[1] == pytest.approx(last[0], rel=5e-3)
    voltages = [run.summary["forming_voltage_V"] for run in (usual, other)]
    assert voltages[0] == voltages[1]


@framings
def test_an_unstored_stop_at_the_first_point(address):
    with labctl.open_bench(bench_file("unstored-stop", address)) as bench:
        sweep = Sweep("top", 1, 2, 3, 50e-6, stop_on_compliance=True)
        assert joined(bench.smu.sweep(sweep))[2].tolist() == [1]


def test_a_shared_buffer_names_its_remedy(monkeypatch):
    monkeypatch.setattr("simulated_backends.emulators.k4200.smu_test._BUFFER", 10)
    sweep = Sweep("top", 0, 1, 8, 1e-3)
    with (
        labctl.open_bench(bench_file("shared-buffer")) as bench,
        pytest.raises(InstrumentError, match=r"after 5 of 8 points.*most_readings"),
    ):
        list(bench.smu.sweep(sweep))
    with labctl.open_bench(bench_file("shared-buffer", keys=", most_readings = 5")) as bench:
        assert joined(bench.smu.sweep(sweep))[1] == pytest.approx(np.arange(8) / 7e4, abs=2e-7)


@pytest.mark.parametrize("framing", ["ethernet", "gpib"])
@pytest.mark.parametrize("address", [HISLIP, "Analyser"])
def test_the_framing_of_hislip_or_an_alias_is_given_or_found(rigged, framing, address):
    given, rig = rigged(bench_file(address=address, keys=f', framing = "{framing}"'))
    assert rig.clock.now() < 1
    given.close()
    found = open_rig(read_bench(bench_file(address=address)), rig, 1)
    assert found.smu.spot(Spot("top", 1, 1e-3)).current["top"] == pytest.approx([1e-4], rel=0.01)


def test_a_plain_time_that_is_cut_short_on_gpib_is_not_believed(rigged):
    def with_faults(rig):
        rig.emulators["k4200"] = Faulty(rig.emulators["k4200"], rig.clock)

    bench, rig = rigged(bench_file("plain-times", GPIB), prepare=with_faults)
    faulty, position = rig.emulators["k4200"], 0
    while position == 0 or faulty.struck:
        faulty.inject("cut reply", after=position)
        position += 1
        try:
            time = joined(bench.smu.sweep(Sweep("top", 0, 1, 2, 1e-3, delay=0.55)))[0]
        except InstrumentError:
            continue
        assert time[1] - time[0] == pytest.approx(0.55, abs=0.02)
    assert position > 20


def pulsed_bench(variants, keys=""):
    path = Path(bench_file(variants, keys=keys))
    text = path.read_text().replace("smu = 1", "smu = 1, pulser = 1")
    path.write_text(text.replace("smu = 2", "smu = 2, pulser = 2") + PULSES)
    return labctl.open_bench(path)


def square(length, interval):
    times = (0, 1e-6, length, length + 1e-6)
    return Waveform(times, {"top": (0, 1, 1, 0)}, current_range=1e-3, sample_interval=interval)


@pytest.mark.parametrize(
    ("variants", "interval", "spacing", "notes"),
    [
        ("whole-rates, init-first", 760e-9, 640e-9, 0),  # 200 MS/s over 128
        ("short-captures", 760e-9, 3.8e-3 / 4096, 1),
        ("short-captures", None, 1e-6, 0),
    ],
)
def test_a_capture_follows_ohms_law_at_the_rate_that_the_pmu_can_keep(
    caplog, variants, interval, spacing, notes
):
    with pulsed_bench(variants) as bench:
        time, current, _ = joined(bench.digitiser.capture(square(3.8e-3, interval)))
    assert np.median(np.diff(time)) == pytest.approx(spacing, rel=0.01)
    assert np.median(current) == pytest.approx(1 / 10_100, rel=0.01)
    assert len(caplog.messages) == notes


def test_a_capture_too_long_to_be_thinned_needs_the_bench_files_word():
    with pulsed_bench("") as bench, pytest.raises(Refused, match="long_captures = true"):
        bench.digitiser.check(square(5, 1e-3))
    with pulsed_bench("", keys=", long_captures = true") as bench:
        assert len(joined(bench.digitiser.capture(square(5, 1e-3)))[0]) == pytest.approx(5e3, abs=5)
    with (
        pulsed_bench("short-captures", keys=", long_captures = true") as bench,
        pytest.raises(InstrumentError, match="-951"),
    ):
        list(bench.digitiser.capture(square(5, 1e-3)))


def test_times_in_any_notation():
    assert parse_stamps("0,N 1.5E-3,.25,2.000,3e0,0,0").tolist() == [0, 1.5e-3, 0.25, 2, 3]


def test_a_misspelt_variant_is_refused():
    with pytest.raises(Refused, match="late-start"):
        labctl.open_bench(bench_file("late-strat"))
