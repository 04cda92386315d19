"""Weights that were trained elsewhere."""

from itertools import count, takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from instruments.core.errors import Refused
from instruments.core.roles import Singles
from labctl.learning.data.datasets import Arrays, read_npz

_PYTORCH_SUFFIXES = ".pt", ".pth", ".ckpt", ".safetensors"
_KEPT = 99.9  # percent of the weights that fit the range; the rest would waste most of it


class TrainedLayer(NamedTuple):
    weights: Singles  # inputs × outputs
    biases: Singles

    @property
    def scale(self) -> float:
        return fitting_scale(self.weights) or 1.0


def fitting_scale(weights: Singles) -> float:
    sizes = np.abs(weights)
    return float(np.percentile(sizes, _KEPT) or sizes.max())


def load_layers(path: Path) -> list[TrainedLayer]:
    """From an NPZ file of `weights_1`, `weights_2`... and, optionally, `biases_1`...

    It may instead hold the state dict of a PyTorch model whose layers are all `Linear`.
    """
    if path.suffix.lower() in _PYTORCH_SUFFIXES:
        raise Refused(
            f"{path} is PyTorch's own format. Save the weights with "
            "numpy.savez('net.npz', **model.state_dict()), or use labctl.torch.deploy."
        )
    arrays = read_npz(path)
    if any(name.rpartition(".")[2] == "weight" for name in arrays):
        arrays = _from_state_dict(arrays, path)
    layers: list[TrainedLayer] = []
    for number in takewhile(lambda n: f"weights_{n}" in arrays, count(1)):
        weights = arrays.pop(f"weights_{number}")
        biases = arrays.pop(f"biases_{number}", np.zeros(weights.shape[1:]))
        if not all(a.dtype.kind in "iuf" and np.isfinite(a).all() for a in (weights, biases)):
            raise Refused(f"In {path}, layer {number} must hold finite numbers only.")
        follows = not layers or weights.shape[:1] == layers[-1].biases.shape
        if (
            weights.ndim != 2
            or not weights.size
            or biases.shape != weights.shape[1:]
            or not follows
        ):
            raise Refused(
                f"In {path}, weights_{number} is {weights.shape}, which does not fit its biases or "
                "the layer before. Give inputs × outputs; PyTorch's weights need transposing."
            )
        layers.append(TrainedLayer(weights.astype(np.float32), biases.astype(np.float32)))
    if arrays or not layers:
        raise Refused(
            f"{path} must hold weights_1, biases_1, weights_2 and so on, and nothing else. "
            f"Rename or remove: {', '.join(arrays) or 'it is empty'}."
        )
    return layers


def _from_state_dict(state: Arrays, path: Path) -> Arrays:
    """Layers follow in the order of the file, and PyTorch's weights are outputs × inputs."""
    arrays, number = {}, 0
    for name, values in state.items():
        layer, _, kind = name.rpartition(".")
        if kind == "weight" and values.ndim == 2:
            number += 1
            arrays[f"weights_{number}"] = values.T
            if (bias := f"{layer}.bias".lstrip(".")) in state:
                arrays[f"biases_{number}"] = state[bias]
        elif kind != "bias" or f"{layer}.weight".lstrip(".") not in state:
            raise Refused(
                f"In {path}, {name} is not part of a Linear layer. For other layers, give the "
                "model itself to labctl.torch.deploy."
            )
    return arrays
