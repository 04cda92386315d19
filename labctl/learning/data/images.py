"""Changes to flattened images."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from instruments.core.errors import Refused
from instruments.core.roles import Singles

_LARGEST_SHIFT = 2  # pixels


class Framing(NamedTuple):
    """How an example becomes the network's inputs."""

    shape: tuple[int, ...]
    crop: int = 0  # pixels cut from each edge
    side: int = 0  # of the square that the rest is averaged down to, or 0 to keep every pixel

    @property
    def is_image(self) -> bool:
        return len(self.shape) == 2 or self.shape[2:] in ((1,), (3,))

    @property
    def framed(self) -> tuple[int, ...]:
        return tuple(self.side or length - 2 * self.crop for length in self.shape)

    def check(self) -> None:
        if (self.crop or self.side) and len(self.shape) != 2:
            raise Refused("Only grey images can be cropped or shrunk. Give crop=0 side=0.")
        if min(self.shape) - 2 * self.crop < max(self.side, 1):
            raise Refused(
                f"Images of {self.shape} pixels are too small for crop={self.crop} and "
                f"side={self.side}. Lower them."
            )

    def __call__(self, inputs: Singles) -> Singles:
        if not (self.crop or self.side):
            return inputs
        down, across = map(self._averages, self.shape, self.framed)
        images = down @ inputs.reshape(-1, *self.shape) @ across.T
        return images.reshape(len(inputs), len(down) * len(across))

    def in_grey(self, framed: Singles) -> Singles:
        """Images × height × width."""
        grey: Singles = framed.reshape(len(framed), *self.framed[:2], -1).mean(axis=3)
        return grey

    def shifted_and_mirrored(self, framed: Singles, rng: np.random.Generator) -> Singles:
        """Each image moved a little at random, and half of them turned left for right."""
        sides, margin = self.framed[:2], (_LARGEST_SHIFT, _LARGEST_SHIFT)
        images = framed.reshape(len(framed), *sides, -1)
        padded = np.pad(images, ((0, 0), margin, margin, (0, 0)), "reflect")
        down, across = rng.integers(2 * _LARGEST_SHIFT + 1, size=(2, len(images)))
        windows = np.moveaxis(sliding_window_view(padded, sides, axis=(1, 2)), 3, -1)
        moved: Singles = windows[np.arange(len(images)), down, across]
        mirrored = rng.random(len(images)) < 0.5
        moved[mirrored] = moved[mirrored, :, ::-1]
        return moved.reshape(framed.shape)

    def _averages(self, length: int, count: int) -> Singles:
        """New pixels × old ones: how much of each new pixel an old one covers."""
        edges = np.linspace(self.crop, length - self.crop, count + 1)
        covered = np.diff(np.clip(edges[:, None] - np.arange(length), 0, 1), axis=0)
        shares: Singles = (covered / (edges[1] - edges[0])).astype(np.float32)
        return shares


def rotated(inputs: Singles, degrees: float, shape: tuple[int, ...]) -> Singles:
    from scipy.ndimage import rotate

    images = rotate(inputs.reshape(-1, *shape), degrees, axes=(2, 1), reshape=False, order=1)
    return np.asarray(images, np.float32).reshape(inputs.shape)


def noisy(inputs: Singles, sigma: float, rng: np.random.Generator) -> Singles:
    return np.clip(inputs + np.float32(sigma) * rng.standard_normal(inputs.shape, np.float32), 0, 1)
