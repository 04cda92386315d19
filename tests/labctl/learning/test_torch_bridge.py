import copy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

import labctl
from labctl.learning.posterior.weight_noise import WeightNoise
from labctl.torch import place

SMALL = """
simulated = true
simulation = { device = "fe-diode" }
bulk_array = { rows = 64, columns = 128, converter_bits = %d }
pulses = { voltage_limit = "20 V", unlimited_current = true }
"""


@pytest.fixture(autouse=True)
def files(isolated):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    Path("small.toml").write_text(SMALL % 8)
    Path("fine.toml").write_text(SMALL % 16)


@pytest.fixture
def bench():
    with labctl.open_bench("small.toml", seed=1) as opened:
        yield opened


def stripes(count):
    """Noisy images with a bright row (class 0), column (1) or diagonal (2) anywhere."""
    labels, images = torch.randint(3, (count,)), torch.rand(count, 1, 8, 8) * 0.6
    for image, label, at in zip(images, labels, torch.randint(8, (count,)), strict=True):
        line = torch.arange(8)
        image[0][[(at, line), (line, at), (line, (line + at) % 8)][label]] = 1
    return images - 0.4, labels


def small_cnn():
    layers = nn.Conv2d(1, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.AdaptiveMaxPool2d(1)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(8, 3))


def train_epoch(model, optimiser, images, labels):
    for inputs, truth in zip(images.split(32), labels.split(32), strict=True):
        optimiser.zero_grad()
        (loss := cross_entropy(model(inputs), truth)).backward()
        optimiser.step()
    return loss


LAYERS = {
    "linear": (lambda: nn.Linear(70, 5), (2, 3, 70)),  # more rows than one sum covers
    "one vector": (lambda: nn.Linear(7, 5, bias=False), (7,)),
    "conv": (lambda: nn.Conv2d(3, 4, 3, padding=1), (2, 3, 6, 5)),
    "strided": (lambda: nn.Conv2d(3, 4, (3, 2), (2, 1), (0, 2), (1, 2)), (2, 3, 8, 7)),
    "groups": (lambda: nn.Conv2d(4, 6, 3, groups=2, padding="valid"), (2, 4, 5, 5)),
    "same": (lambda: nn.Conv2d(2, 3, 4, padding="same", padding_mode="reflect"), (2, 6, 6)),
    "series": (lambda: nn.Conv1d(4, 6, 3, 2, 2, 2, groups=2), (2, 4, 9)),
    "one series": (lambda: nn.Conv1d(2, 3, 4, padding="same", padding_mode="circular"), (2, 7)),
    "double": (lambda: nn.Conv2d(2, 3, 1).double(), (2, 2, 3, 3)),
}


@pytest.mark.parametrize("placement", ["array", "software"])
@pytest.mark.parametrize("kind", LAYERS)
def test_by_default_a_layer_and_its_gradients_are_pytorchs_own(kind, placement):
    build, shape = LAYERS[kind]
    plain = copy.deepcopy(layer := build())
    inputs = torch.randn(shape, dtype=layer.weight.dtype, requires_grad=True)
    with labctl.open_bench("fine.toml", seed=1) as bench, place(layer, bench, placement=placement):
        assert (layer.weight - plain.weight).abs().median() < 0.05 * plain.weight.abs().max()
        plain.load_state_dict(layer.state_dict())
        reads, ours, theirs = bench.cost.reads, layer(inputs), plain(inputs)
        assert (bench.cost.reads > reads) == (placement == "array")
        assert ours.shape == theirs.shape and ours.is_contiguous()
        assert (ours - theirs).std() < 0.06 * theirs.std()  # what is left is read noise
        errors = torch.randn_like(ours)
        torch.testing.assert_close(
            torch.autograd.grad(ours, [inputs, *layer.parameters()], errors),
            torch.autograd.grad(theirs, [inputs, *plain.parameters()], errors),
        )


def test_the_noise_of_an_output_is_sigma_times_the_norm_of_its_patch(bench):
    layer, image = nn.Conv2d(4, 6, 3, groups=2), torch.rand(1, 4, 4, 4)
    image[:, :2] *= 5
    with place(layer, bench, placement="software", bayesian=True) as placed:
        spread = layer(image.expand(4000, -1, -1, -1)).std(0).detach()
        placed.end_epoch()
    (sigma,) = labctl.load(placed.path).streams["epochs"]["sigma"][0]
    norms = nn.functional.unfold(image, 3).view(2, 18, 4).norm(dim=1).repeat_interleave(3, 0)
    assert spread.view(6, 4).numpy() == pytest.approx(sigma * norms.numpy(), rel=0.06)


@pytest.mark.parametrize("kind", LAYERS)
def test_the_gradient_through_the_noise_matches_finite_differences(monkeypatch, bench, kind):
    def frozen(self, *shape):
        return np.random.default_rng(0).standard_normal(shape, np.float32)

    monkeypatch.setattr(WeightNoise, "draw", frozen)
    build, shape = LAYERS[kind]
    layer, inputs = build().double(), torch.randn(shape, dtype=torch.float64, requires_grad=True)
    with place(layer, bench, placement="software", bayesian=True):
        assert torch.autograd.gradcheck(lambda x: layer(x).tanh_(), inputs, fast_mode=True)


def test_a_convolutional_network_learns_in_situ_and_is_stored_whole(bench):
    model, data, (images, labels) = small_cnn(), stripes(960), stripes(300)
    with place(model, bench, out="cnn.h5", bayesian=True) as placed:
        optimiser = placed.pulsed(torch.optim.Adam(model.parameters(), 0.03))
        schedule, before = torch.optim.lr_scheduler.StepLR(optimiser, 2, 0.3), bench.cost.pulses
        for _ in range(3):
            loss = train_epoch(model, optimiser, *data)
            stepped = copy.deepcopy(model.state_dict())
            placed.end_epoch(loss)  # which reads every cell again, with fresh noise
            torch.testing.assert_close(model.state_dict(), stepped, rtol=0, atol=0.04)
            schedule.step()
        assert (model.eval()(images).argmax(1) == labels).float().mean() > 0.95
    run = labctl.load("cnn.h5")
    epochs, cells = run.streams["epochs"], run.streams["cells"]
    assert (run.status, run.simulated, run.cost["pulses"]) == ("finished", True, bench.cost.pulses)
    assert epochs["pulsed_share"].sum() * 30 * 192 == pytest.approx(bench.cost.pulses - before)
    assert (epochs["sigma"][0] != epochs["sigma"][-1]).all()

    stored, copied = run.streams["model"], small_cnn().eval()
    copied.load_state_dict({name: torch.tensor(stored[name][0]) for name in stored})
    assert torch.equal(copied(images), model(images))  # which is an ordinary model again
    plus, minus = cells["conductance"][cells["layer"] == 2].reshape(8, 3, 2).T
    weights = model[-1].weight.detach().numpy()
    assert np.corrcoef((plus - minus).ravel() * 1e12, weights.ravel())[0, 1] > 0.99999


def test_a_large_model_is_exported_as_arrays(bench):
    model = nn.Sequential(nn.Embedding(600_000, 2), nn.Linear(2, 2))
    with place(model, bench) as placed:
        pass
    *tables, arrays = labctl.export_csv(labctl.load(placed.path), ".")
    with np.load(arrays) as stored:
        assert np.array_equal(stored["0.weight"][0], model[0].weight.detach().numpy())
        assert stored["# origin"] == "SIMULATED" and {p.suffix for p in tables} == {".csv"}


def test_a_resumed_loop_ends_exactly_as_an_unbroken_one():
    data, first = stripes(96), small_cnn()

    def train(model, out, stop=None, seed=1, **options):
        with (
            labctl.open_bench("small.toml", seed=seed) as bench,
            place(model, bench, out=out, **options) as placed,
        ):
            optimiser = placed.pulsed(torch.optim.AdamW(model.parameters(), 0.03))
            for epoch in range(placed.epoch, 3):
                train_epoch(model, optimiser, *data)
                if epoch == stop:
                    raise KeyboardInterrupt
                placed.end_epoch()
        return model.state_dict()

    own = {"kl_weight": [0.5, 0.1], "sigma_limit": 0.3, "resolution": 0.125, "tile_rows": 4}
    whole = train(copy.deepcopy(first), "whole.h5", **own)
    with pytest.raises(KeyboardInterrupt):
        train(first, "broken.h5", stop=1, **own)
    with pytest.raises(labctl.Refused, match=r"Give resolution=0\.125"):
        train(small_cnn(), "other.h5", resume="broken.h5", resolution=1)
    with pytest.raises(labctl.Refused, match="seed=1"):
        train(small_cnn(), "other.h5", seed=2, resume="broken.h5")
    with pytest.raises(labctl.Refused, match="not a run of this model"):
        train(small_cnn()[:3], "other.h5", resume="broken.h5")
    resumed = train(small_cnn(), "resumed.h5", resume="broken.h5")
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)
    assert labctl.load("resumed.h5").streams["epochs"]["epoch"].tolist() == [2, 3]


def test_a_model_in_eval_mode_fills_the_range_however_small_its_weights(bench):
    inputs, errors = torch.rand(50, 64), []
    for size in (1, 0.02):
        model = nn.Linear(64, 32, bias=False).eval().requires_grad_(False)
        model.weight.normal_(0, size)
        exact = model(inputs)
        with place(model, bench):
            errors.append(float((model(inputs) - exact).norm() / exact.norm()))
    assert max(errors) < 0.2


def test_frozen_layers_get_no_pulse_and_shared_weights_share_cells(bench):
    model = nn.Sequential(nn.Linear(6, 6), nn.Linear(6, 6), nn.Linear(6, 6), nn.Linear(6, 3))
    model[2].weight = model[1].weight
    model[0].weight.requires_grad_(False)
    data = torch.randn(3200, 6), torch.randint(3, (3200,))
    with place(model, bench, kl_weight=1.0) as placed:
        before = copy.deepcopy(model.state_dict())
        train_epoch(model, placed.pulsed(torch.optim.SGD(model[:3].parameters(), 0.2)), *data)
        changed = [k for k, v in model.state_dict().items() if not torch.equal(v, before[k])]
    assert [name for name in changed if "weight" in name] == ["1.weight", "2.weight"]
    assert labctl.load(placed.path).streams["cells"].rows == 2 * (36 + 36 + 18)


def test_a_transformer_cannot_go_round_the_cells(bench):
    model = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    with place(model, bench) as placed, torch.no_grad():
        reads = bench.cost.reads
        model(torch.rand(2, 5, 8))
        assert bench.cost.reads > reads
    assert labctl.load(placed.path).parameters["layers"] == ["linear1.weight", "linear2.weight"]


def test_weights_cannot_change_behind_the_cells_back(bench):
    model = small_cnn()
    with pytest.raises(labctl.Refused, match="through `pulsed`"), place(model, bench):
        with pytest.raises(labctl.Refused, match="state_dict"):
            copy.deepcopy(model)
        train_epoch(model, torch.optim.SGD(model.parameters(), 0.1), *stripes(64))


@pytest.mark.parametrize(("gradient", "rate"), [(torch.nan, 0.1), (1e30, 1e30)])
def test_a_step_that_is_not_finite_changes_nothing(bench, gradient, rate):
    model, (images, labels) = small_cnn(), stripes(32)
    with place(model, bench) as placed:
        optimiser = placed.pulsed(torch.optim.SGD(model.parameters(), rate))
        cross_entropy(model(images), labels).backward()
        pulses, before = bench.cost.pulses, copy.deepcopy(model.state_dict())
        model[-1].bias.grad[0] = gradient
        with pytest.raises(labctl.Refused, match=r"5\.bias.*NaN"):
            optimiser.step()
        torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert bench.cost.pulses == pulses


def test_a_run_that_ends_with_nan_has_failed(bench):
    with pytest.raises(labctl.Refused, match="NaN"), place(model := nn.Linear(2, 2), bench) as run:
        model.bias.detach()[0] = torch.nan
    assert labctl.load(run.path).status == "failed"


def test_after_a_bake_the_stored_model_is_what_the_cells_hold(bench):
    model, inputs = nn.Linear(20, 4, bias=False), torch.eye(20)
    with place(model, bench), torch.no_grad():
        fresh = model(inputs)
        bench.thermal.settle(125)
        bench.clock.sleep(30 * 86400)
        bench.thermal.settle(25)
        baked = model(inputs)
    assert (baked - fresh).std() > 0.5 * fresh.std() > 3 * (model(inputs) - baked).std()


def test_it_says_how_much_is_in_cells_and_what_the_model_went_round(bench, capsys):
    parts = {"used": nn.Conv1d(1, 2, 5), "bypassed": nn.Linear(6, 5), "table": nn.Embedding(6, 10)}
    with place(model := nn.ModuleDict(parts), bench) as placed:
        model["used"](torch.rand(1, 9))
        nn.functional.linear(torch.rand(6), model["bypassed"].weight)
    summary, told = labctl.load(placed.path).summary, capsys.readouterr().err
    assert (summary["placed_share"], summary["summed_share"]) == (0.4, 0.1)
    assert summary["products"][0] == "summed physically" and "never" in summary["products"][1]
    assert "(40 %)" in told and "digital: table.weight" in told and "of bypassed.weight" in told


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (nn.ReLU(), {}, "no Linear, Conv1d or Conv2d"),
        (nn.Linear(100, 100), {}, "20,000 cells"),
        (nn.Linear(2, 2), {"start": "randm"}, "random"),
        (nn.Linear(2, 2), {"placement": "array,array"}, "1 layers"),
        (nn.Linear(2, 2), {"weight_scale": 0}, "above 0"),
        (nn.Linear(2, 2), {"tile_rows": -1}, "tile_rows"),
        (nn.Linear(2, 2), {"bayesian": False, "kl_weight": 0.1}, "no effect"),
        (nn.Linear(2, 2), {"kl_weight": [1, 0]}, "2 values"),
        (nn.Linear(2, 2), {"sigma_limit": 0}, "above 0"),
        (nn.Linear(2, 2), {"resolution": 0}, "resolution"),
        (nn.LazyLinear(2), {}, "no Linear, Conv1d or Conv2d"),
    ],
)
def test_bad_choices_are_refused_before_any_pulse(bench, model, options, cause):
    with pytest.raises(labctl.Refused, match=cause), place(model, bench, **options):
        pass
    assert bench.cost.pulses == 0


def test_the_core_needs_no_torch_and_the_bridge_says_how_to_get_it():
    script = """
import sys
sys.modules["torch"] = None
from labctl import *
from labctl.cli import main
assert main(["describe", "bayesnn"]) == 0
sys.exit(main("train bayesnn network=cnn".split()))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 2 and '".[torch]"' in done.stderr
