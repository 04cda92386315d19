"""Labelled images."""

import gzip
import struct
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from instruments.roles import Singles
from labctl.resources import data_folder


class Examples(NamedTuple):
    inputs: Singles  # examples × features, from 0 to 1
    labels: NDArray[np.uint8]

    def take(self, rows: slice | NDArray[np.integer]) -> Self:
        return self._replace(inputs=self.inputs[rows], labels=self.labels[rows])


def load_mnist() -> tuple[Examples, Examples]:
    """The training set and the test set."""
    train, test = (_examples(data_folder("mnist"), part) for part in ("train", "t10k"))
    return train, test


def _examples(folder: Path, part: str) -> Examples:
    images = _read_idx(folder / f"{part}-images-idx3-ubyte.gz")
    labels = _read_idx(folder / f"{part}-labels-idx1-ubyte.gz")
    return Examples(np.divide(images.reshape(len(images), -1), 255, dtype=np.float32), labels)


def _read_idx(path: Path) -> NDArray[np.uint8]:
    data = gzip.decompress(path.read_bytes())
    dimensions = data[3]
    shape = struct.unpack_from(f">{dimensions}I", data, 4)
    return np.frombuffer(data, np.uint8, offset=4 + 4 * dimensions).reshape(shape)
