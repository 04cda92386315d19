"""init, doctor, dry runs and transcripts. No test here opens a VISA resource."""

import io
import json
from pathlib import Path

import h5py
import numpy as np
import pytest
import pyvisa

import labctl
from labctl.benches.bench_file import read_bench

EXAMPLES = sorted((Path(__file__).parents[3] / "examples" / "benches").glob("*.toml"))


@pytest.fixture(autouse=True)
def visa(monkeypatch):
    class Manager:
        visalib = type("Library", (), {"library_path": "py"})

        def __init__(self, library=""):
            pass

        def list_resources(self):
            return ("ASRL1::INSTR", "GPIB0::17::INSTR")

        def open_resource(self, address):
            opened.append(address)
            raise ValueError("Please install linux-gpib to use this resource type.")

    opened = []
    monkeypatch.setattr(pyvisa, "ResourceManager", Manager)
    return opened


def simulated(text, device="resistor"):
    Path("sim.toml").write_text(f'simulated = true\nsimulation.device = "{device}"\n{text}')
    return "sim.toml"


@pytest.mark.parametrize(
    "analyser", [("--b1500", "GPIB0::17::INSTR"), ("--k4200", "GPIB0::17::INSTR")]
)
def test_init_writes_a_file_that_the_doctor_passes(cli, analyser):
    others = ["--tektronix", "TCPIP::127.0.0.1::4000::SOCKET", "--b2200", "GPIB0::22::INSTR"]
    assert cli("init", *analyser, *others, "--temptronic", "GPIB0::1::INSTR").code == 0
    assert not read_bench("bench.toml").layout.simulated
    assert cli("init", *analyser).code == 2
    outcome = cli(
        "doctor", "--bench", simulated(Path("bench.toml").read_text()), "--resistor", "10k"
    )
    assert outcome.code == 0, outcome.out
    assert "ok    resistor: measured" in outcome.out
    assert outcome.out.count("identity") == 4


def test_init_offers_what_visa_lists(cli, monkeypatch):
    keyboard = io.StringIO("\nb16\nB1500\n")
    keyboard.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", keyboard)
    assert cli("init").code == 0
    assert read_bench("bench.toml").file.addresses() == {"b1500": "GPIB0::17::INSTR"}


@pytest.mark.parametrize(
    ("old", "new", "resistor", "cause"),
    [
        ("bottom = { smu = 4 }", 'bottom = "open"', "10k", "Almost no current"),
        ("", "", "1M", "leak in parallel"),
        ("", "", "9k", "poor contact"),
        ('current = "100 uA"', 'current = "1 uA"', "1M", "touching"),
    ],
)
def test_the_doctor_names_the_likely_cause(cli, old, new, resistor, cause):
    cli("init", "--b1500", "GPIB0::17::INSTR")
    bench = simulated(Path("bench.toml").read_text().replace(old, new))
    outcome = cli("doctor", "--bench", bench, "--resistor", resistor)
    assert outcome.code == 1
    assert cause in outcome.out


def test_the_doctor_explains_a_missing_gpib_driver(cli):
    cli("init", "--b1500", "GPIB0::17::INSTR")
    outcome = cli("doctor", "--bench", "bench.toml")
    assert outcome.code == 1
    assert "FAIL  b1500 address" in outcome.out
    assert "vendor VISA" in outcome.out


def test_a_dry_run_sends_nothing_and_states_the_stress(cli, visa, tmp_path):
    bench = next(path for path in EXAMPLES if path.stem == "two-terminal")
    words = (
        "run",
        "pulse",
        "set_pulses=5",
        "reset_pulses=3",
        "read_delay=1s",
        "--bench",
        bench,
        "--dry-run",
    )
    summary = cli(*words, "--json").json["summary"]
    assert (summary["lowest_voltage_V"], summary["highest_voltage_V"]) == (-2.5, 2)
    assert summary["worst_case_current_A"] == pytest.approx(2.5 / 1050)
    assert summary["pulses"] == 8
    assert 9 < summary["expected_duration_s"] < 11
    assert cli(*words, "set_amplitude=9V").code == 2
    assert not visa
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_example_benches_open_in_simulation(sim_bench, visa, path):
    bench = sim_bench(path)
    cell = 0 if bench.layout.array else None
    run = labctl.run("iv", bench, stop="0.1 V", points=3, compliance="10 uA", cell=cell)
    assert (run.simulated, run.streams["iv"].rows, visa) == (True, 3, [])


@pytest.mark.parametrize("bench", ["sim:b1500:fe-diode", "sim:k4200:fe-diode"])
@pytest.mark.parametrize("words", [("iv", "points=9"), ("pulse", "set_pulses=2", "reset_pulses=1")])
def test_a_replay_gives_the_same_data(cli, bench, words):
    assert cli("run", *words, "--bench", bench, "--transcript", "--out", "a.h5").code == 0
    original, replayed = (
        run.streams[words[0]] for run in (labctl.load("a.h5"), labctl.replay("a.h5"))
    )
    assert np.array_equal(original["current"], replayed["current"])
    assert cli("replay", "a.h5").code == 0


def test_a_replay_notices_a_driver_that_departs(cli):
    cli("run", "iv", "stop=1V", "points=3", "--transcript", "--out", "a.h5")
    assert any(
        "WV 3,1,0,0,1,3" in json.loads(line).get("sent", "")
        for line in cli("replay", "a.h5", "--print").out.splitlines()
    )
    with h5py.File("a.h5", "r+") as file:
        file["parameters"][()] = file["parameters"][()].replace(b'"points": 3', b'"points": 4')
    outcome = cli("replay", "a.h5")
    assert outcome.code == 1
    assert "the transcript has" in outcome.err
