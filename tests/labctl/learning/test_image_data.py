import hashlib
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import labctl
from labctl.learning.data.datasets import load_dataset
from labctl.learning.data.downloads import DOWNLOADS, Download
from labctl.learning.data.images import Framing

BATCHES = [f"data_batch_{n}.bin" for n in range(1, 6)] + ["test_batch.bin"]


def write_cifar():
    """By the published layout: a label, then the red, green and blue planes, row by row."""
    (folder := Path("cifar-10-batches-bin")).mkdir()
    for label, name in enumerate(BATCHES):
        planes = bytearray(3072)
        planes[1024 + 32 * 2 + 5] = 255  # green, in row 2 and column 5
        (folder / name).write_bytes((bytes([label]) + planes) * 2)
    with tarfile.open("cifar-10-binary.tar.gz", "w:gz") as archive:
        archive.add(folder)


@pytest.mark.parametrize("source", ["cifar10", "cifar-10-binary.tar.gz", "cifar-10-batches-bin"])
def test_cifar_is_read_by_name_packed_and_unpacked(tmp_path, monkeypatch, source):
    write_cifar()
    (name,) = DOWNLOADS["cifar10"].checksums
    checksum = f"md5:{hashlib.md5(Path(name).read_bytes()).hexdigest()}"
    monkeypatch.setitem(DOWNLOADS, "cifar10", Download("unused://", {name: checksum}))
    monkeypatch.setenv("LABCTL_CACHE", str(tmp_path))
    data = load_dataset(source)
    assert data.train.labels.tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]
    assert np.argwhere(data.test.inputs[0].reshape(data.shape)).tolist() == [[2, 5, 1]]


def test_a_cut_archive_and_the_pickled_version_are_refused():
    write_cifar()
    Path("cut.tar.gz").write_bytes(Path("cifar-10-binary.tar.gz").read_bytes()[:200])
    with pytest.raises(labctl.Refused, match="cannot be read"):
        load_dataset("cut.tar.gz")
    for path in list(Path("cifar-10-batches-bin").iterdir()):
        path.rename(path.with_suffix(""))
    with pytest.raises(labctl.Refused, match="pickle"):
        load_dataset("cifar-10-batches-bin")


@pytest.fixture
def pets():
    for part in ("Train", "val"):
        for name, grey in (("dog", 200), ("cät", 100)):
            (folder := Path("pets", part, name)).mkdir(parents=True)
            for number in range(12):
                Image.new("L", (5, 4), grey).save(folder / f"{number}.PNG")
            for clutter in ("Thumbs.db", "._0.png", ".DS_Store"):
                (folder / clutter).write_text("not an image")
    Path("pets/Train/.ipynb_checkpoints").mkdir()
    return Path("pets")


def test_image_folders_are_labelled_by_name_and_mixed(pets):
    data = load_dataset("pets")
    assert data.shape == (4, 5) and len(data.train.labels) == len(data.test.labels) == 24
    assert np.rint(data.train.inputs[:, 0] * 255).tolist() == [
        (100, 200)[label] for label in data.train.labels
    ]
    assert set(data.train.labels[-6:]) == {0, 1}  # the last are held back for validation

    turned = Image.Exif()
    turned[0x0112] = 6  # a camera held on its side
    Image.new("RGBA", (4, 5), (255, 0, 0, 255)).save(pets / "val/dog/red.png", exif=turned)
    data = load_dataset("pets")
    assert data.shape == (4, 5, 3) and [1, 0, 0] in data.test.inputs[:, :3].tolist()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda: Image.new("L", (9, 9)).save("pets/val/dog/big.png"), r"big.png is 9 × 9"),
        (lambda: Image.new("I;16", (5, 4)).save("pets/val/dog/deep.png"), "more than 8 bits"),
        (lambda: Path("pets/val/dog/cut.jpg").write_bytes(b"\xff\xd8"), "cut.jpg cannot be read"),
        (lambda: Path("pets/val/dog").rename("pets/val/dogs"), "same names"),
        (lambda: shutil.rmtree("pets/val"), "no test folder"),
    ],
)
def test_faulty_image_folders_are_refused_by_name(pets, spoil, cause):
    spoil()
    with pytest.raises(labctl.Refused, match=cause):
        load_dataset("pets")


def test_varied_images_are_whole_shifts_and_mirrors():
    image = np.zeros((11, 12, 3), np.float32)
    image[5, 5] = 1, 2, 3
    copies = np.tile(image.ravel(), (800, 1))
    varied = Framing(image.shape).shifted_and_mirrored(copies, np.random.default_rng(0))
    _, rows, columns = np.nonzero((varied.reshape(-1, 11, 12, 3) == (1, 2, 3)).all(axis=3))
    assert len(rows) == 800 and varied.sum() == 800 * 6
    assert set(rows) == set(range(3, 8)) and set(columns) == set(range(3, 9))
