"""The paper's network and its data, as the training and inference rows share them."""

from itertools import pairwise
from pathlib import Path

import numpy as np

SHAPES = list(pairwise((784, 480, 240, 120, 10)))
BATCH = 64


def save_mnist(folder: Path) -> None:
    from labctl.learning.data.datasets import load_dataset

    train, test, _ = load_dataset("mnist")
    np.savez(folder / "train.npz", **train._asdict())
    np.savez(folder / "test.npz", **test._asdict())


def batches(folder: Path, part: str, images: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Cut beforehand, so that no data loader is timed."""
    with np.load(folder / f"{part}.npz") as saved:
        inputs, labels = saved["inputs"][:images].copy(), saved["labels"][:images].astype(np.int64)
    return [(inputs[i : i + BATCH], labels[i : i + BATCH]) for i in range(0, images, BATCH)]


def with_relus(layers: list) -> list:
    from torch.nn import ReLU

    return [part for layer in layers for part in (layer, ReLU())][:-1]
