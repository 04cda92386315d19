import h5py
import numpy as np
import pytest
from pymeasure.experiment import Results, Worker

import labctl
from labctl import Status


def test_a_resistor_obeys_ohms_law_and_compliance_is_flagged(cli):
    outcome = cli(
        "run", "iv", "stop=2V", "compliance=151uA", "--bench", "sim:b1500:resistor", "--json"
    )
    assert (outcome.code, outcome.json["status"], outcome.json["simulated"]) == (
        0,
        "finished",
        True,
    )
    assert outcome.json["summary"]["resistance_ohm"] == pytest.approx(1e4, rel=0.005)
    iv = labctl.load(outcome.json["file"]).streams["iv"]
    assert np.array_equal(iv["status"] == Status.COMPLIANCE, iv["voltage"] > 1.51)
    assert np.all(np.diff(iv["time"]) >= 0.01)


def test_a_bipolar_cycle_mirrors_the_stop_voltage(measure):
    iv = measure("iv", "sim:b1500:resistor", stop=0.2, points=3, shape="bipolar", cycles=2).streams[
        "iv"
    ]
    loop = [0, 0.1, 0.2, 0.2, 0.1, 0, 0, -0.1, -0.2, -0.2, -0.1, 0]
    assert iv["voltage"] == pytest.approx(loop * 2)
    assert iv["cycle"].tolist() == [0] * 12 + [1] * 12


def test_the_same_seed_gives_the_same_data(measure):
    first, again, other = (measure("iv", seed=seed, points=11).streams["iv"] for seed in (5, 5, 6))
    assert all(np.array_equal(first[name], again[name]) for name in first)
    assert not np.array_equal(first["current"], other["current"])


@pytest.mark.parametrize(
    ("word", "sentence"),
    [
        ("stop=500V", "500 V on 'top' is outside the device's limits"),
        ("stop=1uA", "wrong unit"),
        ("stpo=1V", "Did you mean 'stop'?"),
        ("stop=nan", "not a number"),
        ("compliance=1A", "limit of 10 µA"),
        ("points=20000", "the B1500A takes 1 to 10001"),
        ("bias=gaet=1V", "no terminal 'gaet'"),
        ("stop", "not NAME=VALUE"),
    ],
)
def test_bad_input_is_refused_before_any_output(cli, tmp_path, monkeypatch, word, sentence):
    sent = []
    from simulated_backends.emulators.b1500 import B1500Emulator

    write = B1500Emulator.write
    monkeypatch.setattr(B1500Emulator, "write", lambda self, d: (sent.append(d), write(self, d)))
    outcome = cli("run", "iv", word)
    assert (outcome.code, outcome.out) == (2, "")
    assert sentence in outcome.err
    assert not any(b"CN" in line or b"DV" in line for line in sent)
    assert not list(tmp_path.iterdir())


def test_pulses_potentiate_then_depress(measure):
    pulse = measure("pulse", set_pulses=6, reset_pulses=6).streams["pulse"]
    steps = np.diff(pulse["conductance"])
    assert (steps[:6] > 0).all()
    assert (steps[6:] < 0).all()


@pytest.mark.parametrize("analyser", ["b1500", "k4200"])
def test_one_cell_is_programmed_on_the_wire(rigged, analyser):
    bench, rig = rigged(f"sim:{analyser}:fe-diode")
    run = labctl.run("program", bench, target="150 pS")
    from simulated_backends.devices.base import Stimulus

    true = rig.circuit.model.current(rig.circuit.cells, Stimulus(1.5))[0] / 1.5
    assert run.summary["yield"] == 1
    assert true == pytest.approx(150e-12, abs=0.025 * 294e-12)


def test_programming_finds_the_stuck_cells_and_lands_the_rest(rigged):
    bench, rig = rigged("sim:array:fe-diode")
    run = labctl.run("program", bench, cells=20000)
    stuck = rig.array.snapshot()["stuck"][:20000] > 0
    cells = run.streams["cells"]
    low, high = bench.profile.conductance
    error = np.abs(bench.array.read(range(20000)).conductance - cells["target"]) / (high - low)
    assert np.mean(error[~stuck] < 0.03) > 0.99
    assert not (cells["outcome"][~stuck] == 2).any()
    assert run.summary["dead_cells"] > 0.95 * stuck.sum()
    assert run.cost["pulses"] == cells["pulses"].sum()


def test_iv_runs_in_a_stock_pymeasure_worker(rigged):
    bench, rig = rigged("sim:b1500:resistor")
    procedure = labctl.make_procedure("iv", bench, stop="1 V", points=11)
    worker = Worker(Results(procedure, "results.csv"))
    worker.start()
    worker.join(timeout=60)
    results = Results.load("results.csv", type(procedure))
    assert procedure.status == procedure.FINISHED
    assert results.data["current (A)"].to_numpy() == pytest.approx(
        np.linspace(0, 1e-4, 11), abs=3e-7
    )
    assert results.procedure.stop == 1
    assert not rig.emulators["b1500"].outputs_on


def test_plain_h5py_reads_a_run(measure):
    run = measure("iv", "sim:b1500:resistor", points=5, stop=1, sample="W3 µ/α")
    with h5py.File(run.path) as file:
        assert (file.attrs["labctl_format"], file.attrs["procedure"]) == (1, "iv")
        assert (file.attrs["simulated"], file.attrs["seed"], file.attrs["sample"]) == (
            True,
            1,
            "W3 µ/α",
        )
        assert file["status"][()] == b"finished"
        assert file["streams/iv/current"].attrs["units"] == "A"
        assert file["streams/iv"].attrs["signal"] == "current"
        assert file["streams/iv/voltage"][:].tolist() == [0, 0.25, 0.5, 0.75, 1]
    assert run.path.parent.name == "runs"


def test_a_report_keeps_text_as_text_and_needs_no_network(cli, measure):
    run = measure("iv", points=5, sample="<script>$x^$</script>")
    assert cli("report", run.path, "--out", "r.html").code == 0
    page = (run.path.parent.parent / "r.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "SIMULATED" in page
    assert page.count('src="data:image/') == page.count("src=") >= 2
    assert cli("report", run.path, "--out", "r.html").code == 2


def test_list_and_describe_cover_every_procedure(cli):
    from labctl.plugins.procedures import all_procedures

    listing = cli("list").out
    for name, kind in all_procedures().items():
        description = cli("describe", name).out
        assert name in listing
        assert all(parameter in description for parameter in kind.declared())
