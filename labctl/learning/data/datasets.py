"""Labelled examples: a public data set, or a user's own images, IDX files or NPZ file."""

import gzip
import struct
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from instruments.core.errors import Refused
from instruments.core.roles import Singles
from labctl.learning.data.cifar import is_cifar, read_cifar
from labctl.learning.data.downloads import DOWNLOADS, fetched
from labctl.learning.data.image_folders import holds_image_folders, read_image_folders
from labctl.storage.bundled_data import data_folder

NAMES = "mnist", *DOWNLOADS
_IDX_FILES = {
    "x_train": "train-images-idx3-ubyte",
    "y_train": "train-labels-idx1-ubyte",
    "x_test": "t10k-images-idx3-ubyte",
    "y_test": "t10k-labels-idx1-ubyte",
}
_IDX_BYTES = b"\0\0\x08"
_MOST_CLASSES = 256

Arrays = dict[str, NDArray[Any]]


class Examples(NamedTuple):
    inputs: Singles  # examples × features, from 0 to 1
    labels: NDArray[np.uint8]

    def take(self, rows: slice | NDArray[np.integer]) -> Self:
        return self._replace(inputs=self.inputs[rows], labels=self.labels[rows])


class Dataset(NamedTuple):
    train: Examples
    test: Examples
    shape: tuple[int, ...]  # of one example, before it was flattened

    @property
    def classes(self) -> int:
        return int(max(self.train.labels.max(), self.test.labels.max())) + 1


def load_mnist() -> tuple[Examples, Examples]:
    """The training set and the test set."""
    return load_dataset("mnist")[:2]


def load_dataset(source: str) -> Dataset:
    """One of `NAMES`, or the path of one's own."""
    path = data_folder(source) if source == "mnist" else Path(source).expanduser()
    if source in DOWNLOADS:
        path = fetched(source)
    if not path.exists():
        raise Refused(
            f"There is no data set '{source}'. Give {', '.join(NAMES)}, a folder of images or of "
            "IDX files, or an NPZ file."
        )
    arrays = _read(path)
    if missing := [key for key in _IDX_FILES if key not in arrays]:
        raise Refused(f"{path} has no '{missing[0]}'. It needs the arrays {', '.join(_IDX_FILES)}.")
    train, test = (_examples(arrays, part, path) for part in ("train", "test"))
    shape, other = arrays["x_train"].shape[1:], arrays["x_test"].shape[1:]
    if shape != other:
        raise Refused(
            f"In {path}, training examples are {shape} and test ones {other}. Give them one shape."
        )
    return Dataset(train, test, shape)


def read_npz(path: Path) -> Arrays:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            return {name: np.asarray(array) for name, array in archive.items()}
    except OSError as error:
        raise Refused(f"{path} cannot be read: {error.strerror}. Check its name.") from None
    except MemoryError:
        raise Refused(f"{path} holds more than fits in memory. Save fewer examples.") from None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise Refused(
            f"{path} is not an NPZ file of plain numbers. Write it with numpy.savez."
        ) from None


def _read(path: Path) -> Arrays:
    if is_cifar(path):
        return read_cifar(path)
    if path.is_file():
        return read_npz(path)
    if holds_image_folders(path):
        return read_image_folders(path)
    return {key: _read_idx(path, name) for key, name in _IDX_FILES.items()}


def _read_idx(folder: Path, name: str) -> NDArray[np.uint8]:
    path = next((p for p in (folder / f"{name}.gz", folder / name) if p.is_file()), None)
    if path is None:
        raise Refused(
            f"{folder} has no {name}. It needs {', '.join(_IDX_FILES.values())}, plain or as .gz, "
            "or else images as train/CLASS/... and test/CLASS/..."
        )
    try:
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        if not data.startswith(_IDX_BYTES):
            raise ValueError("it is not an IDX file of unsigned bytes")
        shape = struct.unpack_from(f">{data[3]}I", data, 4)
        return np.frombuffer(data, np.uint8, offset=4 + 4 * len(shape)).reshape(shape)
    except (OSError, EOFError, IndexError, ValueError, struct.error, zlib.error) as error:
        raise Refused(f"{path} cannot be read: {error}. Copy it again.") from None


def _examples(arrays: Arrays, part: str, path: Path) -> Examples:
    inputs, labels = arrays[f"x_{part}"], arrays[f"y_{part}"]
    if inputs.ndim < 2 or inputs.size == 0 or labels.shape != inputs.shape[:1]:
        raise Refused(
            f"In {path}, the {part} inputs are {inputs.shape} and their labels {labels.shape}. "
            "Give one row or image, and one label, for each example."
        )
    if labels.dtype.kind not in "biuf" or not np.isin(labels, np.arange(_MOST_CLASSES)).all():
        raise Refused(f"In {path}, labels must be whole numbers from 0 to {_MOST_CLASSES - 1}.")
    full = 255 if inputs.dtype == np.uint8 else 1
    if inputs.dtype.kind not in "biuf" or not 0 <= inputs.min() <= inputs.max() <= full:
        raise Refused(
            f"In {path}, inputs must be uint8 pixels or numbers from 0 to 1, as they become the "
            "durations of read pulses. Scale them first."
        )
    flat = inputs.reshape(len(inputs), -1)
    return Examples(np.divide(flat, full, dtype=np.float32), labels.astype(np.uint8))
