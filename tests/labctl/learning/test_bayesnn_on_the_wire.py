import re
from pathlib import Path

import numpy as np
import pytest

import labctl
from labctl.benches.serving import serve

BENCHES = Path(__file__).parents[3] / "examples" / "benches"


def toy():
    """Two inputs, each of which names its class."""
    labels, inputs = np.arange(100) % 2, np.eye(2)
    np.savez("toy.npz", x_train=inputs[labels], y_train=labels, x_test=inputs, y_test=[0, 1])
    return {"dataset": "toy.npz", "hidden": 0, "epochs": 2, "batch": 10, "validation": 0}


@pytest.mark.slow
def test_the_last_layer_trains_through_pyvisa_on_served_emulators():
    with serve(BENCHES / "last-layer.toml", seed=1) as served:
        run = labctl.run(
            "bayesnn",
            served.write_bench("served.toml"),
            seed=1,
            crop=4,
            side=10,
            weight_scale=14,
            hidden=16,
            placement="simulated,array",
            as_found=True,
            epochs=1,
            train_images=12800,
            validation=0,
            test_images=1000,
            learning_rate=0.3,
            compare=False,
        )
    summary, (before, after) = run.summary, run.streams["maps"]["conductance"]
    assert summary["test_accuracy"] > 0.7
    assert summary["products"] == ["summed physically", "summed from read-back conductances"]
    assert after.shape == (16, 20)
    assert np.count_nonzero(after - before > 20e-12) > 25
    # Each cell is read at the start and the end, and otherwise only after a pulse.
    assert run.cost["reads"] < 2 * 320 + 1.2 * run.cost["pulses"] + 20


@pytest.mark.slow
def test_a_wired_run_goes_on_from_the_middle_of_an_epoch(monkeypatch):
    apply, applied = labctl.ArrayWeights.apply, []

    def cut_off(weights):
        applied.append(weights)
        if len(applied) == 5:
            raise labctl.Aborted
        return apply(weights)

    monkeypatch.setattr(labctl.ArrayWeights, "apply", cut_off)
    monkeypatch.setattr("procedures.framework.procedure.checkpoint_pause", lambda saving: 0)
    text = (BENCHES / "last-layer.toml").read_text(encoding="utf-8")
    lines = "rows = [1, 2]\ncolumns = [3, 4, 5, 6]"
    Path("two-rows.toml").write_text(re.sub("rows = .*\n.*", lines, text), encoding="utf-8")
    with serve("two-rows.toml", seed=1) as served:
        bench = served.write_bench("served.toml")
        broken = labctl.run("bayesnn", bench, seed=1, **toy(), as_found=True, compare=False)
        resumed = labctl.resume(broken.path)
    assert (broken.status, resumed.summary["test_accuracy"]) == ("aborted", 1)
    assert len(applied) == 20 + 1  # only the step that was cut is taken twice
    assert resumed.cost["reads"] == resumed.cost["pulses"] + 3 * 8  # on resuming, and each epoch


def test_a_dry_run_foretells_the_time_and_the_relay_operations(cli, monkeypatch):
    monkeypatch.setattr("labctl.running.pace._ALLOWANCE", 0)  # as for a long training
    text = (BENCHES / "last-layer.toml").read_text(encoding="utf-8")
    lines = "rows = [1, 2]\ncolumns = [3, 4, 5, 6]"
    Path("two-rows.toml").write_text(re.sub("rows = .*\n.*", lines, text), encoding="utf-8")
    words = [f"{name}={value}" for name, value in (toy() | {"epochs": 1, "compare": False}).items()]
    command = "train", "bayesnn", *words, "--bench", "two-rows.toml", "--seed", "1", "--json"
    foretold, run = (
        cli(*command, "--dry-run").json["summary"],
        labctl.load(cli(*command).json["file"]),
    )
    assert "extrapolated" not in foretold
    assert foretold["relay_operations"] == pytest.approx(run.cost["relay_operations"], rel=0.1)
    assert foretold["expected_duration_s"] == pytest.approx(run.cost["bench_s"], rel=0.1)
    assert run.cost["relay_operations"] > 16 and "instruments" in run.summary["timed_on"]


BEHIND_A_MATRIX = """
simulated = true
analyser = { model = "b1500", address = "GPIB0::17::INSTR" }
matrix = { model = "b2200", address = "GPIB0::22::INSTR" }
terminals = { top = { smu = 3, input = 1 }, bottom = { smu = 4, input = 2 } }
array = { rows = [1], columns = [2, 3], ground = 3 }
simulation = { device = "fe-diode-pad" }

[scope]
model = "infiniivision"
address = "TCPIP::127.0.0.1::5025::SOCKET"
amplifier = { gain = "1e8 V/A", bandwidth = "7 kHz", noise = "13 fA/rtHz" }
"""


@pytest.mark.parametrize(
    "bench", ["sim:b1500:fe-diode-pad", "matrix.toml"], ids=["probed", "spare"]
)
def test_noise_captured_from_a_probed_cell_is_pooled_and_the_run_says_so(measure, bench):
    Path("matrix.toml").write_text(BEHIND_A_MATRIX)
    values = toy() | {"placement": "software", "noise_pool": 100, "compare": False}
    run = measure("bayesnn", bench, **values)
    assert run.summary["test_accuracy"] == 1
    assert "own" in run.summary["entropy_source"]
    assert "samples were reused" in run.summary["entropy_source"]
    noise = run.streams["calibration"]["noise"]
    assert noise[-1] > 2 * noise[0]


def test_noise_that_is_only_the_amplifiers_is_refused(measure):
    with pytest.raises(labctl.InstrumentError, match="amplifier"):
        measure("bayesnn", BENCHES / "noise-chain.toml", **toy(), placement="software")
