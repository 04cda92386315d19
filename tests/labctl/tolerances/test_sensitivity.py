from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from scipy.stats import ttest_rel

import labctl
from labctl.benches.bench_file import read_bench
from labctl.tolerances.evidence import conclusion
from labctl.tolerances.imperfections import imperfections_of
from labctl.tolerances.options import StudyOptions
from labctl.tolerances.search import Need, Search, costs_of
from labctl.tolerances.trials import Trials
from labctl.tolerances.variant import Variant

WAY = {"width": 1e-6, "threshold": 0.5, "bend": 0.5, "step_noise": 0.012}
TWIN = {
    "model": "pulse-response",
    "parameters": {
        "off_conductance": 20e-6,
        "on_conductance": 100e-6,
        "overshoot": 0,
        "up": WAY | {"amplitude": 1, "step": 0.06},
        "down": WAY | {"amplitude": -1, "step": 0.04},
        **dict.fromkeys(("wander", "flicker"), 0),
        "wander_pulses": 1,
        "read_noise": [0.01, 0.01],
        "read_time": 1e-3,
        **dict.fromkeys(("off_spread", "range_spread", "step_spread"), 0.1),
        "stuck_fraction": 0.01,
        "forgetting": {"resting_conductance": 0, "rate": 0.01, "stretch": 0, "onset": 1}
        | {"temperature": 298.15, "activation_energy": 0, "spread": 0.3},
    },
    "device": {
        "read": {"voltage": 0.2, "compliance": 1e-3, "time": 1e-3},
        "set": {"amplitude": 1, "width": 1e-6},
        "reset": {"amplitude": -1, "width": 1e-6},
        "limits": {"top": {"voltage": [-1, 1], "current": 1e-3}},
    },
}


@pytest.fixture
def device():
    Path("twin.toml").write_text(tomli_w.dumps(TWIN))
    return Variant.of(read_bench("sim:array:twin.toml"), 1e4, None)


def levels(device, imperfections):
    return {each.name: each.level(device) for each in imperfections}


def test_levels_follow_from_the_preset_and_each_scales_alone(device):
    imperfections = imperfections_of(device, True)
    own = levels(device, imperfections)
    step = 0.05 * 0.75
    assert own == pytest.approx(
        {
            "stuck cells": 0.01,
            "range spread": 0.1,
            "step spread": 0.1,
            "step noise": 0.012 / step,
            "read noise": 0.01,
            "drift": 60 * (1 - 1e4**-0.01) / 80,
            "converters": 1 / 256,
            "nonlinearity": 0.5,
            "asymmetry": 0.5,
            "off conductance": 0.25,
            "step size": step,
        },
        rel=0.04,
    )
    for each in imperfections:
        halved = levels(each.scaled(device, 0.5), imperfections)
        expected = own | {each.name: own[each.name] / 2}
        if each.name == "off conductance":  # drift is towards 0 S
            expected["drift"] *= 50 / 60
        assert halved == pytest.approx(expected, rel=0.06), each.name


@pytest.mark.parametrize("preset", ["fe-diode", "rram"])
def test_the_opened_array_has_the_read_noise_that_is_stated(preset):
    device = replace(Variant.of(read_bench(f"sim:array:{preset}"), 1, None), loudness=10)
    quiet = replace(device, loudness=3)
    spreads = []
    for each in (device, quiet):
        with each.open(1000, 1) as bench:
            reads = bench.array.read_repeatedly(np.arange(500), 20).conductance
            spreads.append(np.median(reads.std(axis=0)))
    assert spreads[0] / spreads[1] == pytest.approx(10 / 3, rel=0.15)


def test_a_cost_is_clear_where_a_t_test_says_so():
    for yours, without in np.random.default_rng(0).normal([[0], [1.5]], 1, (40, 2, 3)):
        assert costs_of(yours, [without])[0].is_clear == (ttest_rel(yours, without).pvalue < 0.05)


def test_one_cost_in_twenty_is_clear_by_chance_however_lucky_the_seeds():
    rng, clear = np.random.default_rng(0), []
    for _ in range(1000):
        yours, *without = rng.normal(0, 1, (8, 3)) + rng.normal(0, 10, 3)
        clear += [each.is_clear for each in costs_of(yours, without)]
    assert np.mean(clear) == pytest.approx(0.05, abs=0.015)


def test_the_search_finds_the_limits_of_a_known_law(device):
    imperfections = imperfections_of(device, False)[:5]

    def accuracies(variant, doing):
        model = variant.model
        loss = 4 * model.stuck_fraction + 0.03 * variant.loudness + 0.01 * model.step_spread
        return 1 - loss + np.array([-1e-3, 0, 1e-3])

    search = Search(device, imperfections, accuracies)
    findings, factors = search.findings(0.979)
    stuck, read, spread, *rest = findings
    assert [each.imperfection.name for each in findings[:2]] == ["stuck cells", "read noise"]
    assert [each.cost.is_clear for each in findings] == [True, True, True, False, False]
    assert (stuck.need, read.need, spread.need) == (Need.LOWER, Need.LOWER, Need.ENOUGH)
    assert read.needed <= 0.01 / 3 < read.failing  # half of the 2 points to spare
    assert search.scores(factors).mean() >= 0.979
    assert search.scores({**factors, "step spread": spread.needed / 0.1}).mean() >= 0.979
    assert stuck.failing == pytest.approx(stuck.needed * 2**0.5)

    findings, factors = search.findings(0.85)
    assert factors == {}
    assert findings[0].need == Need.ENOUGH
    assert findings[0].needed <= (0.15 - 0.031) / 4 < findings[0].failing
    assert search.findings(1.01)[1] is None
    assert all(each.cost.gain == 0 for each in rest)


def test_a_strong_drift_is_followed_down_to_its_limit_and_a_failed_check_is_said(device):
    forgetful = device.having({"forgetting.rate": 1e4})
    (drift,) = (each for each in imperfections_of(forgetful, False) if each.name == "drift")
    search = Search(forgetful, [drift], lambda variant, _: np.full(2, 1 - drift.level(variant)))
    findings, _ = search.findings(0.98)
    assert 0.01 < findings[0].needed <= 0.02
    yours = search.scores({})
    assert "To reach" in conclusion(findings, yours, np.array([0.98, 0.99]), 0.98)
    assert "not quite enough" in conclusion(findings, yours, np.array([0.9, 0.91]), 0.98)


@pytest.fixture
def clusters():
    rng, labels = np.random.default_rng(0), np.arange(600) % 4
    centres = rng.random((4, 16)) * np.linspace(0.4, 1, 4)[:, None]
    np.savez("net.npz", weights_1=(centres - centres.mean(0)).T, biases_1=-(centres**2).sum(1) / 2)
    inputs = np.clip(centres[labels] + rng.normal(0, 0.2, (600, 16)), 0, 1)
    np.savez("data.npz", x_train=inputs, y_train=labels, x_test=inputs, y_test=labels)
    return {"dataset": "data.npz", "hidden": 0, "seeds": 2}


def test_the_command_names_the_fault_that_a_device_was_given(cli, device, clusters, monkeypatch):
    few = [each for each in imperfections_of(device, False) if each.name in ("converters", "drift")]
    monkeypatch.setattr("labctl.tolerances.study.imperfections_of", lambda *_: few)  # quicker
    Path("noisy.toml").write_text('extends = "twin.toml"\nparameters.forgetting.rate = 0.4\n')
    words = "weights=net.npz dataset=data.npz seeds=2 accuracy=85% --bench sim:array:noisy.toml"
    found = cli("sensitivity", *words.split(), "--json").json
    worst = found["imperfections"][0]
    assert (worst["name"], worst["verdict"]) == ("drift", "must improve")
    assert worst["needed"] < worst["yours"]
    assert found["your_accuracy"] < 0.75 < found["improved_accuracy"]
    assert found["simulated"]
    assert "not good enough" in found["conclusion"]
    assert " drift from 74 % to " in found["conclusion"]
    assert Path(found["table_file"]).read_text("utf-8-sig").splitlines()[1].startswith("drift,")
    assert Path(found["figure"]).stat().st_size > 10000


def test_a_small_data_set_is_trained_on_until_it_is_learned(device, clusters):
    usual, brief = (Trials(StudyOptions(**clusters, epochs=n), device) for n in (None, 1))
    assert min(usual.software()) > max(0.93, *brief.software())


def test_an_accuracy_out_of_reach_is_said_to_be(cli, clusters, monkeypatch):
    monkeypatch.setattr(labctl.Figure, "save", lambda *_: None)
    out = cli(
        "sensitivity", "hidden=0", "dataset=data.npz", "seeds=2", "epochs=1", "accuracy=1"
    ).out
    for words in ("SIMULATED", "trained in the cells", "out of reach", "within the seeds' spread"):
        assert words in out


@pytest.mark.parametrize(
    ("bench", "options", "cause"),
    [
        ("sim:b1500:rram", {}, "no simulated array"),
        ("sim:array-9x3:transistor", {}, "needs 128 cells"),
        ("sim:array:rram", {"after": "1m"}, "milliseconds or minutes"),
        ("sim:array:rram", {"reads": 4}, "reads has no effect"),
        ("sim:array:rram", {"acuracy": 0.9}, "accuracy"),
        ("sim:array:rram", {"accuracy": 90}, "accuracy"),
        ("sim:array:rram", {"rule": "none"}, "update rule"),
        ("sim:array:rram", {"out": "data.npz"}, "must end in"),
        ("sim:array:rram", {"out": "nowhere/a.png"}, "cannot be written"),
    ],
)
def test_refusals(clusters, bench, options, cause):
    with pytest.raises(labctl.Refused, match=cause):
        labctl.sensitivity(bench, **clusters | options)
