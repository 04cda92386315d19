"""The networks that `bayesnn` offers, and the settings that suit each."""

import math
from itertools import pairwise
from typing import NamedTuple

from instruments.core.errors import Refused
from labctl.learning.posterior.weight_noise import USUAL_SIGMA_LIMIT

Stages = tuple[tuple[int, ...], ...]
"""The channels of 3 × 3 convolutions. Each stage ends in a 2 × 2 maximum."""

KERNEL = 3
STAGES: dict[str, Stages] = {
    "mlp": (),
    "chip": (),
    "cnn": ((16,), (32,), (64,)),
    "vgg11": ((64,), (128,), (256, 256), (512, 512), (512, 512)),
}

_USUAL = {
    "hidden": (0,),
    "crop": 0,
    "side": 0,
    "batch": 64,
    "passes": 10,
    "compare": True,
    "resolution": 0.5,
}
_OWN: dict[str, dict[str, object]] = {
    "mlp": {"hidden": (480, 240, 120), "resolution": 1},
    "chip": {"hidden": (51,), "crop": 4, "side": 8},  # 3,774 weights
    "cnn": {"resolution": 0.125},
    "vgg11": {"batch": 128, "passes": 3, "compare": False, "resolution": 0.125},
}
MNIST_EPOCHS = 16
_TUNED = "epochs", "learning_rate", "weight_scale", "kl_weight", "sigma_limit"
_QUIET = (USUAL_SIGMA_LIMIT,)
_TUNINGS = {  # chosen on held-back training images
    # Noise in the first layer makes a network robust, and noise in later ones only makes it unsure.
    "mnist": (MNIST_EPOCHS, 0.4, 7, (1, 0.0005, 0.0005, 0.0005), (1.2, *_QUIET * 3)),
    "mnist, little noise": (10, 0.4, 7, (0.005,), _QUIET),
    "levels": (6, 0.4, 2.5, (0.005,), _QUIET),
    "chip": (10, 0.8, 20, (0.001,), _QUIET),
    "other data": (16, 0.6, 6, (0.002,), _QUIET),  # on Fashion-MNIST
    "cnn": (4, 0.02, 4.5, (0.0001,), (0.1,)),
    "vgg11": (16, 0.02, 4.5, (0.0001,), (0.1,)),
}
_FEWEST_NOISY_IMAGES = 900_000  # shown in a training; a shorter one loses accuracy to the noise
_NOISY_PASSES = 30  # loud noise takes more of them to average out
_MOST_CHANNELS = 4
_MOST_WEIGHTS = 5 * 10**7
_MOST_LAYERS, _MOST_NEURONS = 100, 200_000


def defaults_of(
    network: str, dataset: str, levels: int, hidden: tuple[float, ...] | None, images_shown: float
) -> dict[str, object]:
    bears_noise = hidden in (None, _OWN["mlp"]["hidden"]) and images_shown >= _FEWEST_NOISY_IMAGES
    mnist = "mnist" if bears_noise else "mnist, little noise"
    dense = "levels" if levels else mnist if dataset == "mnist" else "other data"
    tuning = _TUNINGS[dense if network == "mlp" else network]
    passes = {"passes": _NOISY_PASSES} if tuning is _TUNINGS["mnist"] else {}
    return _USUAL | _OWN[network] | passes | dict(zip(_TUNED, tuning, strict=True))


class Architecture(NamedTuple):
    example: tuple[int, ...]  # its shape; an image's channels are last
    stages: Stages
    dense: tuple[int, ...]  # neurons in each layer that follows

    @property
    def image(self) -> tuple[int, ...]:
        """Height, width and channels."""
        shape = (*self.example, 1) if len(self.example) == 2 else self.example
        if len(shape) != 3 or shape[2] > _MOST_CHANNELS:
            raise Refused(
                "A convolutional network needs images as height × width, or height × width × "
                f"channels, and these examples are {self.example}. Reshape them, or give "
                "network=mlp."
            )
        return shape

    @property
    def outputs(self) -> int:
        """The values that all layers together give for one example."""
        total = sum(self.dense)
        for number, stage in enumerate(self.stages):
            total += sum(stage) * math.prod(math.ceil(side / 2**number) for side in self.image[:2])
        return total

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """Inputs × outputs of each layer. A convolution's inputs are one patch."""
        shapes, features = [], math.prod(self.example)
        if self.stages:
            *sides, colours = self.image
            if max(sides) <= (least := 2 ** (len(self.stages) - 1)):  # one pixel has no variance
                raise Refused(f"This network needs images with a side of over {least} pixels.")
            channels = [colours, *(count for stage in self.stages for count in stage)]
            shapes = [(KERNEL**2 * before, after) for before, after in pairwise(channels)]
            pooled = (math.ceil(side / 2 ** len(self.stages)) for side in sides)
            features = channels[-1] * math.prod(pooled)
        shapes += pairwise((features, *self.dense))
        if len(self.dense) > _MOST_LAYERS or sum(self.dense) > _MOST_NEURONS:
            raise Refused(
                f"This network has over {_MOST_LAYERS} layers or {_MOST_NEURONS:,} neurons. Give "
                "fewer in hidden."
            )
        if (weights := sum(map(math.prod, shapes))) > _MOST_WEIGHTS:
            raise Refused(
                f"This network has {weights:,} weights, and the limit is {_MOST_WEIGHTS:,}. Use "
                "smaller layers in hidden, or smaller images."
            )
        return shapes
