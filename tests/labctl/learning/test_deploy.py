import json
from pathlib import Path

import numpy as np
import pytest

import labctl
from labctl.analysis.figures import figure_of, missing_plugin
from labctl.learning.deployment.ageing import Deployment
from labctl.plotting.printing import draw

BENCH = """
simulated = true
simulation.device = "{device}"
pulses = {{ voltage_limit = "20 V", unlimited_current = true }}
bulk_array = {{ rows = 64, columns = 64, {array} }}
"""
OURS = {"weights": "net.npz", "dataset": "data.npz"}


def bench_file(array="drift = true", **parameters):
    lines = "".join(f"parameters.{name} = {value}\n" for name, value in parameters.items())
    Path("cell.toml").write_text(f'extends = "fe-diode"\n{lines}')
    Path("bench.toml").write_text(BENCH.format(device="cell.toml", array=array))
    return "bench.toml"


@pytest.fixture(autouse=True)
def nearest_centre():
    """A classifier whose biases matter, so that it fails when its weights shrink."""
    rng = np.random.default_rng(0)
    centres = rng.uniform(0.2, 0.8, (5, 24)) * np.linspace(0.5, 1, 5)[:, None]
    labels = np.arange(500) % 5
    inputs = np.clip(centres[labels] + rng.normal(0, 0.2, (500, 24)), 0, 1)
    np.savez("data.npz", x_train=inputs, y_train=labels, x_test=inputs, y_test=labels)
    weights, biases = (centres - centres.mean(axis=0)).T, -(centres**2).sum(axis=1) / 2
    np.savez("net.npz", weights_1=weights, biases_1=biases)
    return inputs, labels, weights, biases


def test_the_command_scores_at_each_time_beside_software(cli, nearest_centre):
    inputs, labels, weights, biases = nearest_centre
    words = f"deploy net.npz dataset=data.npz times=1y,1h,1d --bench {bench_file()} --json"
    out = cli(*words.split()).out
    summary = json.loads(out)["summary"]
    assert summary["software_accuracy"] == np.mean((inputs @ weights + biases).argmax(1) == labels)
    assert summary["times_s"] == pytest.approx([3600, 86400, 365.25 * 86400], rel=1e-3)
    assert summary["accuracy"] == pytest.approx([summary["software_accuracy"]] * 3, abs=0.04)
    run = labctl.load(json.loads(out)["file"])
    assert all(draw(figure_of(run, plot)).axes for plot in run.plots)


def test_a_bake_costs_accuracy_and_a_gain_wins_it_back(measure):
    hot = {"temperature": 125, "bake": True, "times": "1h,30d"}
    run = measure("deploy", bench_file(), compensation="column", **hot, **OURS)
    rows, software = run.streams["ages"], run.summary["software_accuracy"]
    assert rows["uncompensated_accuracy"][-1] < software - 0.3
    assert rows["accuracy"][-1] > software - 0.1
    assert rows["gain"][1] == pytest.approx(1, abs=0.05)
    assert rows["gain"][2] > 3
    assert rows["temperature"] == pytest.approx(25)
    assert run.summary["temperature_degC"] == 125


@pytest.mark.parametrize(
    ("device", "choice", "most"),
    [
        ({"array": "stuck_fraction = 0.1"}, {"cells_per_weight": 8}, 0.5),
        ({"flicker_on": 3e-18}, {"reads": 16}, 0.85),
    ],
)
def test_more_cells_mend_stuck_ones_and_more_reads_mend_noise(measure, device, choice, most):
    plain, mended = (
        measure("deploy", bench_file(**device), times=1, **OURS, **each).streams["ages"]
        for each in ({}, choice)
    )
    assert mended["sum_error"].mean() < most * plain["sum_error"].mean()


def test_a_wired_array_is_read_again_at_each_time(measure):
    inputs = np.tile(np.eye(2), (5, 1))
    labels = inputs.argmax(axis=1)
    np.savez("two.npz", x_train=inputs, y_train=labels, x_test=inputs, y_test=labels)
    np.savez("small.npz", weights_1=np.eye(2), biases_1=[0, 0.3])
    values = {"weights": "small.npz", "dataset": "two.npz", "times": "1min,1y", "reads": 2}
    run = measure("deploy", "sim:b1500-9x3:transistor", **values)
    assert run.summary["accuracy"] == [1, 0.5]
    assert run.summary["products"] == ["summed from read-back conductances"]


def test_a_resumed_run_sends_no_pulse_and_holds_the_whole_curve(measure, monkeypatch):
    values = {"temperature": 100, "bake": True, "compensation": "layer", **OURS}
    whole, wait = measure("deploy", bench_file(), **values), Deployment._age_until

    def stop_late(self, due):
        if due > 1e5:
            raise labctl.Aborted
        wait(self, due)

    with monkeypatch.context() as patch:
        patch.setattr("procedures.framework.procedure.checkpoint_pause", lambda saving: 0)
        patch.setattr(Deployment, "_age_until", stop_late)
        broken = measure("deploy", "bench.toml", **values)
    original = Path("net.npz").read_bytes()
    np.savez("net.npz", weights_1=np.ones((24, 5)))
    with pytest.raises(labctl.Refused, match="weights have changed"):
        labctl.resume(broken.path)
    Path("net.npz").write_bytes(original)
    resumed = labctl.resume(broken.path)
    assert resumed.cost["pulses"] == 0
    for column in ("time", "accuracy", "gain"):
        assert resumed.streams["ages"][column] == pytest.approx(whole.streams["ages"][column])


def test_a_bench_that_cannot_drift_says_so(measure):
    run = measure("deploy", bench_file("drift = false"), **OURS)
    assert "drift off" in run.summary["simulated_ageing"]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"cells_per_weight": 3}, "even"),
        ({"cells_per_weight": 64}, "need 7,680 cells"),
        ({"bake": True}, "no effect"),
        ({"times": "0s"}, "above 0"),
        ({"weights": "turned.npz"}, "takes 5 inputs, and an example has 24"),
        ({"weights": "model.pt"}, "numpy.savez"),
        ({"weights": "normed.npz"}, "1.weight is not part of a Linear"),
        ({"weights": "none.npz"}, "cannot be read"),
        ({"weights": None}, "needs a value for weights"),
    ],
)
def test_refusals(measure, values, cause):
    np.savez("turned.npz", weights_1=np.ones((5, 24)))
    np.savez("normed.npz", **{"0.weight": np.ones((5, 24)), "1.weight": np.ones(5)})
    with pytest.raises(labctl.Refused, match=cause):
        measure("deploy", bench_file(), **OURS | values)
    assert not list(Path().rglob("*.h5"))


def test_a_state_dict_scores_as_its_model_does(measure, nearest_centre):
    torch = pytest.importorskip("torch")
    inputs, labels = (torch.tensor(each) for each in nearest_centre[:2])
    torch.manual_seed(0)
    layers = torch.nn.Linear(24, 24, bias=False), torch.nn.ReLU(), torch.nn.Linear(24, 5)
    model = torch.nn.Sequential(*layers).double()
    optimiser = torch.optim.SGD(model.parameters(), 0.5)
    for _ in range(60):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs), labels).backward()
        optimiser.step()
    np.savez("state.npz", **model.state_dict())
    run = measure("deploy", bench_file(), times=1, **OURS | {"weights": "state.npz"})
    own = (model(inputs).argmax(1) == labels).double().mean().item()
    assert run.summary["software_accuracy"] == pytest.approx(own, abs=0.003)
    assert own > 0.6


def test_a_pytorch_model_ages_as_the_same_weights_from_a_file_do(measure, nearest_centre):
    torch = pytest.importorskip("torch")
    from labctl.torch import deploy

    inputs, labels, weights, biases = (torch.tensor(each) for each in nearest_centre)
    model = torch.nn.Sequential(torch.nn.Conv1d(1, 5, 24), torch.nn.Flatten())
    model.load_state_dict({"0.weight": weights.T[:, None], "0.bias": biases})
    before = model[0].weight.clone()

    def evaluate(aged):
        return (aged(inputs[:, None].float()).argmax(1) == labels).float().mean()

    choices = {"temperature": 125, "bake": True, "compensation": "layer", "cells_per_weight": 4}
    with labctl.open_bench(bench_file(), seed=1) as bench:
        run = deploy(model, bench, evaluate, times="1d,30d", **choices)
        with pytest.raises(labctl.Refused, match="model that it is given"):
            deploy(model, bench, lambda _: evaluate(model))
        with pytest.raises(labctl.Refused, match="from 0 to 1"):
            deploy(model, bench, lambda aged: 100 * evaluate(aged))
    same = measure("deploy", "bench.toml", seed=1, times="1d,30d", **choices, **OURS)
    for key in ("software_accuracy", "accuracy", "uncompensated_accuracy"):
        assert run.summary[key] == pytest.approx(same.summary[key], abs=0.02)
    assert run.summary["summed_share"] == 1
    assert not missing_plugin(run.procedure, run.summary)
    assert torch.equal(model[0].weight, before)
