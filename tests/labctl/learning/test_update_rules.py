import numpy as np
import pytest
import torch

import labctl
from labctl.learning.ann.training import Ann
from labctl.learning.rules.base import RULES
from labctl.torch import place

ARRAY = "sim:array:fe-diode"
PLUGIN = '''
import numpy as np

import labctl


class CoinToss(labctl.UpdateRule):
    """Pulse each weight with a chance of its wanted change."""

    name = "coin-toss"

    def __init__(self, cells, rng):
        super().__init__(cells, rng)
        self.updates = 0

    def apply(self):
        cells = self.cells
        due = np.flatnonzero(self.rng.random(len(self.pending)) < np.abs(self.pending))
        chosen, up = due, self.pending[due] > 0
        self.updates += 1
        if cells.signed:  # the two cells of a pair take turns
            second = self.updates % 2
            chosen, up = 2 * due + second, up != second
        self.move(chosen, up.astype(int))
        self.pending[:] = 0
        return due

    def move(self, chosen, up):
        reading = self.cells.step_and_read(chosen, up)
        self.cells.levels[chosen] = self.cells.response.level(reading.conductance)


class Blind(CoinToss):
    name = "blind"

    def move(self, chosen, up):
        self.cells.step_unread(chosen, up)


class Roomy(CoinToss):
    name = "roomy"
    copies = 2


class Forgetful(CoinToss):
    name = "forgetful"

    def apply(self):
        self.pending = np.zeros_like(self.pending)
        return []
'''


@pytest.fixture(autouse=True)
def plugin(tmp_path, monkeypatch):
    monkeypatch.setattr(RULES, "plugged_in", {})
    (tmp_path / "rules.py").write_text(PLUGIN)
    labctl.load_plugin(tmp_path / "rules.py")


def fit(weights, rng, steps, middle=0):
    """The mean square error of a linear fit, before and after."""
    truth = middle + np.linspace(-0.4, 0.4, 32, dtype=np.float32).reshape(8, 4)
    (layer,), losses = weights.matrices, []
    for _ in range(steps):
        inputs = rng.random((16, 8), np.float32)
        errors = layer.multiply(inputs) - inputs @ truth
        layer.descend(inputs, errors / 16, rate=0.1)
        weights.apply()
        losses.append(np.mean(errors**2))
    return losses[0], np.mean(losses[-10:])


@pytest.mark.parametrize("rule", ["coin-toss", "blind", "roomy"])
def test_a_plug_in_rule_learns_and_a_blind_one_reads_only_once_an_epoch(rule):
    rng = np.random.default_rng(1)
    with (
        labctl.open_bench(ARRAY, seed=1) as bench,
        labctl.ArrayWeights(bench, [(8, 4)], [1.0], rng, rule=rule) as weights,
    ):
        weights.scatter(rng, 0.3, 0.6)
        (layer,) = weights.matrices
        scattered = layer.values()
        first, last = fit(weights, rng, 200)
        assert last < first / 10
        assert np.array_equal(layer.values(), scattered) == (rule == "blind")
        weights.refresh()
        assert not np.array_equal(layer.values(), scattered)
        assert weights.cells == (128 if rule == "roomy" else 64)


@pytest.mark.parametrize("signed", [True, False])
@pytest.mark.parametrize("rule", ["mixed-precision", "stochastic", "tiki-taka"])
def test_each_built_in_rule_learns_and_goes_on_exactly_from_its_state(rule, signed):
    rng, made = np.random.default_rng(1), []
    with labctl.open_bench("sim:array-stack:fe-diode", seed=1) as bench:
        for _ in range(2):
            saved = {k: v.copy() for k, v in made[0].state().items()} if made else None
            options = {"rule": rule, "signed": signed, "state": saved}
            made.append(weights := labctl.ArrayWeights(bench, [(8, 4)], [1.0], rng, **options))
            if not saved:
                weights.randomise(rng)
                first, last = fit(weights, rng, 150, 0 if signed else 0.5)
                assert last < first / 5
        sample, ends = bench.snapshot(), []
        for weights in made:
            bench.restore(sample)
            ends.append(fit(weights, np.random.default_rng(2), 12))
        assert ends[0] == ends[1]


def test_coincidences_add_up_to_the_product_and_nothing_is_read():
    rng = np.random.default_rng(1)
    inputs, errors = rng.random((3, 40), np.float32), rng.normal(size=(3, 30)).astype(np.float32)
    with labctl.open_bench(ARRAY, seed=1) as bench:
        weights = labctl.ArrayWeights(bench, [(40, 30)], [1.0], rng, rule="stochastic")
        (layer,), pulses, reads = weights.matrices, bench.cost.pulses, bench.cost.reads
        rule, pulse = layer.bank._rule, layer.bank.step * layer.bank.resolution
        for _ in range(400):
            layer.descend(inputs, errors, rate=pulse / 2)
        assert rule.net_pulses / 200 == pytest.approx(-(inputs.T @ errors).ravel(), abs=0.6)
        unsigned = 200 * (inputs.T @ np.abs(errors)).sum()
        weights.apply()
        assert (bench.cost.pulses - pulses) / unsigned == pytest.approx(1, abs=0.03)
        assert bench.cost.reads == reads
        through_cells = layer.backward(errors)
        weights.refresh()
        assert through_cells == pytest.approx(errors @ layer.values().T, abs=0.1)


@pytest.mark.slow
def test_every_training_takes_it_by_name(measure, cli):
    small = {"train_images": 600, "test_images": 100, "epochs": 1}
    for name, values in (
        ("bayesnn", small | {"hidden": 0, "compare": False, "passes": 1}),
        ("rc", small | {"cells": 2, "shots": 16, "batch": 50}),
    ):
        own, usual = (measure(name, rule=rule, **values) for rule in ("coin-toss", "auto"))
        assert [run.parameters["rule"] for run in (own, usual)] == ["coin-toss", "mixed-precision"]
        assert own.summary["test_accuracy"] > 0.3
        cells = [run.streams["cells"]["conductance"] for run in (own, usual)]
        assert not np.array_equal(*cells)
    assert "Pulse each weight with a chance" in cli("list").out
    assert "coin-toss" in cli("describe", "ann").out


def test_its_numbers_and_its_random_stream_are_in_the_checkpoint(measure, monkeypatch):
    values = {"epochs": 6, "batch": 50, "rule": "coin-toss", "learning_rate": 0.7}
    whole = measure("ann", "sim:array-9x3:transistor", **values)
    train, counted = Ann._train, []

    def train_and_stop_once(self):
        train(self)
        counted.append(self._cells._rule.updates)
        if len(counted) == 4:
            raise labctl.Aborted

    monkeypatch.setattr(Ann, "_train", train_and_stop_once)
    resumed = labctl.resume(measure("ann", "sim:array-9x3:transistor", **values).path)
    assert counted == [1, 2, 3, 4, 4, 5, 6]
    assert np.array_equal(resumed.streams["maps"]["map"], whole.streams["maps"]["map"][4:])


def test_a_placed_model_takes_it_and_resumes_only_with_it():
    model = torch.nn.Linear(8, 2)
    with labctl.open_bench(ARRAY, seed=1) as bench:
        with pytest.raises(labctl.Aborted), place(model, bench, rule="coin-toss") as placed:
            optimiser = placed.pulsed(torch.optim.SGD(model.parameters(), lr=1))
            before = model.weight.detach().clone()
            model(torch.ones(1, 8)).sum().backward()
            optimiser.step()
            assert (model.weight - before).mean() < -0.01
            placed.end_epoch()
            raise labctl.Aborted
        refused = pytest.raises(labctl.Refused, match="rule='coin-toss'")
        with refused, place(model, bench, resume=placed.path, rule="stochastic"):
            pass


def test_mistakes_are_refused(measure):
    with pytest.raises(labctl.Refused, match="needs 54 cells"):
        measure("ann", "sim:array-9x3:transistor", rule="roomy")
    rng = np.random.default_rng(1)
    with labctl.open_bench(ARRAY, seed=1) as bench:
        with pytest.raises(labctl.Refused, match="Did you mean 'coin-toss'"):
            labctl.ArrayWeights(bench, [(8, 4)], [1.0], rng, rule="cointoss")
        assert bench.cost.pulses == 0
        weights = labctl.ArrayWeights(bench, [(8, 4)], [1.0], rng, rule="forgetful")
        with pytest.raises(labctl.Refused, match="that of the update rule 'forgetful'"):
            labctl.ArrayWeights(bench, [(8, 4)], [1.0], rng, state=weights.state())
        with pytest.raises(labctl.Refused, match="in place"):
            weights.apply()
