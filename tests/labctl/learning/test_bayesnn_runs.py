import gzip
import hashlib
import struct
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest

import labctl
from labctl.analysis.figures import figure_of
from labctl.benches.bench_file import read_bench
from labctl.learning.bayesnn.architectures import STAGES, Architecture
from labctl.learning.bayesnn.trainer import Trainer
from labctl.learning.data import datasets
from labctl.learning.data.downloads import DOWNLOADS
from labctl.learning.data.images import Framing, rotated
from labctl.plotting.printing import draw
from labctl.plugins.procedures import find_procedure

SMALL = """
simulated = true
simulation = { device = "fe-diode" }
bulk_array = { rows = 64, columns = 64 }
pulses = { voltage_limit = "20 V", unlimited_current = true }
"""
TOY = {"dataset": "bars.npz", "hidden": 12, "epochs": 3, "batch": 16, "passes": 3}


def bars(count, seed):
    """Noisy 6 × 6 images whose label says which pair of rows is bright."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=count, dtype=np.uint8)
    bright = np.arange(6) // 2 == labels[:, None]
    return (rng.integers(120, size=(count, 6, 6)) + 120 * bright[..., None]).astype("u1"), labels


def save_bars(path="bars.npz", **changes):
    keys = "x_train", "y_train", "x_test", "y_test"
    np.savez(path, **dict(zip(keys, bars(600, 0) + bars(150, 1), strict=True)) | changes)


def write_idx(folder):
    folder.mkdir()
    for name, array in zip(
        DOWNLOADS["fashion-mnist"].checksums, bars(60, 0) + bars(20, 1), strict=True
    ):
        header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
        (folder / name).write_bytes(gzip.compress(header + array.tobytes()))


@pytest.fixture(autouse=True)
def files(isolated):
    Path("small.toml").write_text(SMALL)
    save_bars()


def test_a_users_data_is_learned_compared_and_drawn(measure):
    run = measure("bayesnn", "small.toml", **TOY, temperature=85)
    summary, streams = run.summary, run.streams
    assert min(summary[f"{k}_accuracy"] for k in ("test", "software", "deterministic")) > 0.95
    assert summary["outlier_auroc"] > 0.8
    assert summary["kl_tempering"] == pytest.approx(
        np.array(run.parameters["kl_weight"]) * 550 / np.r_[432, 36]
    )
    assert summary["timed_on"].startswith("an ideal chip")
    for control in ("", "entropy_off_", "deterministic_"):
        kinds = [summary[f"{control}{kind}_error_share"] for kind in ("rotated", "noisy")]
        assert summary[f"{control}shifted_error_share"] == pytest.approx(np.mean(kinds))
        assert summary[f"{control}shifted_nll"] > np.log(2) * np.mean(kinds)
    assert summary["temperature_degC"] == pytest.approx(85)
    assert summary["products"] == ["summed physically"] * 2
    assert streams["certain"]["entropy"].max() < streams["uncertain"]["entropy"].min()
    assert streams["noisy"]["bayesian_error"][-1] > streams["noisy"]["bayesian_error"][0]
    assert streams["maps"]["conductance"].shape == (4, 12, 6)
    assert streams["cells"].rows == 2 * (36 * 12 + 12 * 3)
    assert all(draw(figure_of(run, plot)).axes for plot in run.plots)


def test_without_weight_noise_every_pass_is_the_same(measure):
    values = TOY | {"epochs": 1, "placement": "software", "compare": False}
    summary = measure("bayesnn", "small.toml", **values, weight_noise=False).summary
    assert summary["shifted_nll"] == pytest.approx(summary["entropy_off_shifted_nll"], rel=1e-4)
    assert summary["disputed_share"] == 0


def test_software_bears_a_step_size_that_cells_bear():
    narrow = TOY | {"hidden": (12, 12, 12)}  # with one seed in ten, too many of its neurons die
    summary = labctl.run("bayesnn", "small.toml", seed=2, learning_rate=1.2, **narrow).summary
    assert min(summary[f"{k}_accuracy"] for k in ("test", "software", "deterministic")) > 0.9


def test_a_convolutional_network_trains_in_situ_on_colour_images(measure):
    with np.load("bars.npz") as grey:
        save_bars(**{k: np.stack([grey[k]] * 3, -1) for k in ("x_train", "x_test")})
    run = measure("bayesnn", network="cnn", **TOY | {"hidden": 0, "compare": False})
    assert run.parameters["augment"] and run.summary["pulsed_share"] > 0
    assert run.summary["test_accuracy"] > 0.9
    assert run.summary["products"] == ["summed physically"] * 4
    assert run.streams["model"]["2.weight"].shape == (1, 16, 3, 3, 3)
    assert run.streams["certain"]["image"].shape == (8, 6, 6)


def test_the_perceptron_takes_the_same_steps_in_pytorch_as_in_numpy(measure):
    """Software weights keep rounding from deciding a pulse, after which the two would part."""
    values = TOY | {"epochs": 1, "placement": "software", "compare": False}
    ours, theirs = (
        measure("bayesnn", "small.toml", **values, engine=e) for e in ("numpy", "torch")
    )
    for stream, column in (("epochs", "sigma"), ("predictions", "probabilities")):
        assert theirs.streams[stream][column] == pytest.approx(ours.streams[stream][column], 2e-3)


def test_vgg11_has_the_published_layers_and_fits_its_bench():
    kind = find_procedure("bayesnn")
    shapes = Architecture((32, 32, 3), STAGES["vgg11"], (10,)).shapes
    assert sum(rows * columns for rows, columns in shapes) == 9_217_728 + 5_120
    array = read_bench(kind(network="vgg11").default_bench).file.bulk_array
    assert array.rows * array.columns >= 2 * 9_222_848


@pytest.mark.parametrize(
    "values",
    [{}, {"engine": "torch"}, {"levels": 4, "temperature": 125}, {"placement": "simulated,array"}],
    ids=str,
)
def test_a_resumed_run_ends_exactly_as_an_unbroken_one(measure, monkeypatch, values):
    whole = measure("bayesnn", "small.toml", **TOY, **values)
    steps = Trainer.steps

    def cut_off(trainer, epoch):
        for step in steps(trainer, epoch):
            if step == 50:
                raise labctl.Aborted
            yield step

    with monkeypatch.context() as patch:
        patch.setattr("procedures.framework.procedure.checkpoint_pause", lambda saving: 0)
        patch.setattr(Trainer, "steps", cut_off)
        broken = measure("bayesnn", "small.toml", **TOY, **values)
    resumed = labctl.resume(broken.path)
    assert (broken.status, resumed.streams["epochs"]["epoch"].tolist()) == ("aborted", [2, 3])
    for stream, column in (("cells", "conductance"), ("predictions", "probabilities")):
        assert np.array_equal(resumed.streams[stream][column], whole.streams[stream][column])
    for key in whole.summary.keys() - {"train_samples_per_s", "companion_cost"}:
        assert resumed.summary[key] == whole.summary[key], key


def test_weights_from_elsewhere_are_programmed_and_scored(measure):
    rows = np.repeat(np.eye(3), 12, axis=0)
    np.savez("net.npz", weights_1=rows - 1 / 3, weights_2=np.eye(3), biases_2=[0, 0, -1e3])
    run = measure("bayesnn", "small.toml", dataset="bars.npz", weights="net.npz", epochs=0)
    expected = np.mean(bars(150, 1)[1] != 2)  # the bias rules out the last class
    assert run.summary["test_accuracy"] == run.summary["deterministic_accuracy"] == expected
    assert run.cost["pulses"] > 0 == run.streams["epochs"].rows


def test_the_chip_network_fits_the_chip():
    with labctl.open_bench("small.toml") as bench:
        shapes = labctl.make_procedure("bayesnn", bench, network="chip").shapes
    assert 3600 < sum(rows * columns for rows, columns in shapes) <= 3840


@pytest.mark.parametrize(
    ("arrays", "values", "cause"),
    [
        ({"x_test": np.full((150, 6, 6), 3.0)}, {}, "from 0 to 1"),
        ({"x_test": np.full((150, 6, 6), np.nan)}, {}, "from 0 to 1"),
        ({"x_test": np.zeros((150, 5, 5))}, {}, "one shape"),
        ({"y_test": np.zeros(149)}, {}, "one label"),
        ({"y_test": np.full(150, -1)}, {}, "whole numbers"),
        ({"y_test": np.full(150, None)}, {}, "plain numbers"),
        ({}, {"network": "cnn", "engine": "numpy"}, "needs engine=torch"),
        ({}, {"network": "vgg11"}, "over 16 pixels"),
        ({}, {"dataset": "small.toml"}, "not an NPZ"),
        ({}, {"dataset": "."}, "has no train-images"),
        ({}, {"dataset": "minst"}, "no data set"),
        ({}, {"weights": "bars.npz"}, "must hold weights_1"),
        ({}, {"weights": "none.npz"}, "cannot be read"),
        ({}, {"hidden": 2.5}, "whole numbers"),
        ({}, {"hidden": 100}, "7,800 cells"),
        ({}, {"placement": "array,array,array"}, "2 layers"),
        ({}, {"placement": "sofware"}, "Did you mean 'software'"),
        ({}, {"placement": "simulated", "companion": "fe-doide"}, "fe-diode"),
        ({}, {"levels": 3}, "levels=4"),
        ({}, {"crop": 3}, "too small"),
        ({}, {"validation": 600}, "below train_images"),
    ],
)
def test_bad_input_is_refused_before_a_run_starts(measure, arrays, values, cause):
    save_bars(**arrays)
    with pytest.raises(labctl.Refused, match=cause):
        measure("bayesnn", "small.toml", **TOY | values)
    assert not Path("runs").exists()


def test_a_cut_idx_file_is_refused(tmp_path):
    write_idx(tmp_path / "idx")
    labels = tmp_path / "idx" / "t10k-labels-idx1-ubyte.gz"
    labels.with_suffix("").write_bytes(gzip.decompress(labels.read_bytes())[:-1])
    labels.unlink()
    with pytest.raises(labctl.Refused, match="Copy it again"):
        datasets.load_dataset("idx")


def test_fashion_mnist_is_fetched_once_and_checked(tmp_path, monkeypatch):
    write_idx(mirror := tmp_path / "mirror")
    sums = {p.name: f"md5:{hashlib.md5(p.read_bytes()).hexdigest()}" for p in mirror.iterdir()}
    monkeypatch.setenv("LABCTL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=mirror)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        mirrored = DOWNLOADS["fashion-mnist"]._replace(
            source=f"http://127.0.0.1:{server.server_port}/"
        )
        monkeypatch.setitem(DOWNLOADS, "fashion-mnist", mirrored)
        with pytest.raises(labctl.Refused, match="checksum is wrong"):
            datasets.load_dataset("fashion-mnist")
        monkeypatch.setitem(DOWNLOADS, "fashion-mnist", mirrored._replace(checksums=sums))
        datasets.load_dataset("fashion-mnist")
        for file in mirror.iterdir():
            file.unlink()
        cached = datasets.load_dataset("fashion-mnist")
        monkeypatch.setenv("LABCTL_CACHE", str(tmp_path / "empty"))
        with pytest.raises(labctl.Refused, match="download failed"):
            datasets.load_dataset("fashion-mnist")
        server.shutdown()
    assert cached.test.inputs * 255 == pytest.approx(bars(20, 1)[0].reshape(20, 36))


def test_images_are_cropped_averaged_and_rotated():
    images = np.random.default_rng(0).random((2, 8, 8), np.float32)
    flat, blocks = images.reshape(2, 64), images[:, 1:7, 1:7].reshape(2, 3, 2, 3, 2)
    assert Framing((8, 8), 1, 3)(flat) == pytest.approx(blocks.mean(axis=(2, 4)).reshape(2, 9))
    assert Framing((8, 8), 0, 5)(flat).mean() == pytest.approx(flat.mean(), rel=1e-5)
    assert rotated(flat, 90, (8, 8)) == pytest.approx(np.rot90(images, 1, (1, 2)).reshape(2, 64))
