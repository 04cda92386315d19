"""The choices of a `bayesnn` run, checked against its data and its bench before any output."""

import math
from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from instruments.bench import Bench
from instruments.errors import Refused
from instruments.requests import Request
from instruments.roles import Entropy, Singles
from labctl.learning.bayesnn_streams import PLOTS, streams_for
from labctl.learning.datasets import NAMES, Dataset, load_dataset
from labctl.learning.images import Framing
from labctl.learning.imported import TrainedLayer, load_layers
from labctl.learning.placement import (
    ARRAY,
    SIMULATED,
    SOFTWARE,
    cells_needed,
    check_fits,
    open_companion,
    places_of,
)
from procedures.base import Procedure
from procedures.entropy_sources import entropy_of, entropy_requests
from procedures.parameters import (
    Choice,
    Count,
    Flag,
    OptionalQuantity,
    OptionalText,
    Quantities,
    Quantity,
    Text,
)
from procedures.streams import Streams
from procedures.write_verify import NominalPulses

SHUFFLED = "shuffled"

_NETWORKS: dict[str, dict[str, object]] = {
    "mlp": {"hidden": (480, 240, 120), "crop": 0, "side": 0},
    "chip": {"hidden": (51,), "crop": 4, "side": 8},  # 3,774 weights
}
_TUNED = "epochs", "learning_rate", "weight_scale", "kl_weight"
_TUNINGS = {  # each chosen on held-back training images
    "mnist": (10, 0.4, 4.5, 0.005),
    "levels": (6, 0.4, 2.5, 0.005),
    "chip": (10, 0.8, 20, 0.001),
    "other data": (16, 0.6, 6, 0.002),  # on Fashion-MNIST
}
_BY_NETWORK = "to suit the network and data"
_HELD_BACK = 12  # one training example in so many
_LARGEST_MAP = 128  # cells along a side
_MOST_WEIGHTS = 10**8


class BayesSetup(Procedure):
    default_bench = "sim:array:fe-diode"
    streams = streams_for(4, 10, (28, 28), (120, 20))
    plots = PLOTS
    analyses = ("uncertainty",)

    dataset = Text("mnist, fashion-mnist, a folder of IDX files or an NPZ file", "mnist")
    network = Choice("The paper's network, or one that fits its 8 kb chip", _NETWORKS, "mlp")
    epochs = Count(
        "Passes over the training images", minimum=0, maximum=10000, automatic=_BY_NETWORK
    )
    batch = Count("Images in a step", 64, maximum=10000)
    hidden = Quantities(
        "Neurons in each hidden layer, or 0 for none", minimum=0, maximum=1e5, automatic=_BY_NETWORK
    )
    crop = Count("Pixels cut from each edge of an image", minimum=0, automatic=_BY_NETWORK)
    side = Count(
        "Side that an image is then shrunk to, or 0 to keep it", minimum=0, automatic=_BY_NETWORK
    )
    placement = Text("array, simulated or software: one for all layers, or one for each", ARRAY)
    companion = Text("Device of the simulated layers", "fe-diode")
    levels = Count(
        "Verified states of a cell, as in device.levels, or 0 for analogue", 0, minimum=0
    )
    tile_rows = Count("Most rows in one physical sum, or 0 for all of the array's", 0, minimum=0)
    weights = OptionalText("An NPZ file of weights to start from", automatic="random")
    as_found = Flag("Start from what the bench's cells hold, not from random levels", False)
    temperature = OptionalQuantity(
        "Temperature of the bench's sample", "degC", minimum=-273.15, automatic="left as it is"
    )
    learning_rate = Quantity(
        "Highest step size; it falls along a cosine",
        positive=True,
        maximum=10,
        automatic=_BY_NETWORK,
    )
    weight_scale = Quantity(
        "A layer's largest weight times √inputs", positive=True, maximum=1000, automatic=_BY_NETWORK
    )
    kl_weight = Quantity(
        "Weight in the loss of each layer's mean KL divergence from its prior",
        minimum=0,
        maximum=1,
        automatic=_BY_NETWORK,
    )
    passes = Count("Noisy passes averaged in a prediction", 10, maximum=1000)
    noise_pool = Count(
        "Captured noise samples kept for reuse at each voltage, or 0 for no reuse", 20000, minimum=0
    )
    train_images = Count("Training images used, with those held back", automatic="all")
    validation = Count(
        "Training images held back to follow progress", minimum=0, automatic="a twelfth"
    )
    test_images = Count("Test images scored", automatic="all")
    outliers = Text("A data set of things never taught, or the test images shuffled", SHUFFLED)
    compare = Flag("Also train the network in software, with its noise and without", True)

    def complete(self) -> None:
        # Whole paths let the run be resumed from any folder.
        self.dataset, self.outliers = map(_located, (self.dataset, self.outliers))
        if self.weights:
            self.weights = _located(self.weights)
            hidden = tuple(len(layer.biases) for layer in self.imported[:-1]) or (0,)
            self._fill(hidden=hidden)
        tuning = "mnist" if self.dataset == "mnist" else "other data"
        tuning = "chip" if self.network == "chip" else "levels" if self.levels else tuning
        self._fill(**_NETWORKS[self.network], **dict(zip(_TUNED, _TUNINGS[tuning], strict=True)))
        train, test = len(self.data.train.labels), len(self.data.test.labels)
        self._fill(train_images=train, test_images=test)
        self._fill(validation=self.train_images // _HELD_BACK)
        if not self.validation < self.train_images <= train or self.test_images > test:
            raise Refused(
                f"The data set has {train:,} training and {test:,} test examples. Keep "
                "train_images and test_images within those, and validation below train_images."
            )

    def declare_streams(self) -> Streams:
        example = self.framing.framed if self.framing.is_image else (1, self.shapes[0][0])
        return streams_for(len(self.shapes), self.shapes[-1][1], example, self.mapped[1])

    def partly_simulated(self) -> bool:
        return SIMULATED in self.places or self.own_entropy is None

    def plan(self) -> Iterable[Request]:
        bench = self.bench
        check_fits(bench, self.shapes, self.places)
        if self.imported and (held := [x.weights.shape for x in self.imported]) != self.shapes:
            raise Refused(
                f"{self.weights} holds layers of {held}, and this run needs {self.shapes}. "
                "Check dataset, crop, side and hidden."
            )
        if self.foreign is not None and self.foreign.shape[1:] != self.data.test.inputs.shape[1:]:
            raise Refused(f"The outliers must have the data set's shape, {self.data.shape}.")
        if self.temperature is not None:
            bench.thermal.check(self.temperature)
        if ARRAY in self.places:
            yield from NominalPulses.of(bench.profile).requests(bench.profile)
            self._check_levels(bench)
        if self.partly_simulated():
            with open_companion(bench, self.companion) as beside:
                check_fits(beside, self.shapes, self.places, place=SIMULATED)
                if SIMULATED in self.places:
                    self._check_levels(beside)
        if self.own_entropy:
            yield from entropy_requests(self.own_entropy)

    @cached_property
    def data(self) -> Dataset:
        return load_dataset(self.dataset)

    @cached_property
    def foreign(self) -> Singles | None:
        """The outliers, if they are a data set."""
        return None if self.outliers == SHUFFLED else load_dataset(self.outliers).test.inputs

    @cached_property
    def imported(self) -> list[TrainedLayer]:
        return load_layers(Path(self.weights)) if self.weights else []

    @cached_property
    def own_entropy(self) -> Entropy | None:
        """Behind a matrix, the source is the last cell, so it must hold no weight."""
        bench = self.bench
        if bench.layout.array and cells_needed(self.shapes, self.places) >= bench.array.size:
            return None
        return entropy_of(bench, self.noise_pool or None)

    @property
    def framing(self) -> Framing:
        framing = Framing(self.data.shape, self.crop, self.side)
        framing.check()
        return framing

    @property
    def shapes(self) -> list[tuple[int, int]]:
        hidden = () if self.hidden == (0,) else self.hidden
        if not all(size >= 1 and size.is_integer() for size in hidden):
            raise Refused("hidden takes whole numbers above 0, such as 480,240,120, or 0 alone.")
        if self.data.classes < 2:
            raise Refused("Every example has the label 0. Give at least two classes.")
        sizes = math.prod(self.framing.framed), *map(int, hidden), self.data.classes
        if sum(map(math.prod, pairwise(sizes))) > _MOST_WEIGHTS:
            raise Refused(f"This network has over {_MOST_WEIGHTS:,} weights. Use smaller layers.")
        return list(pairwise(sizes))

    @property
    def places(self) -> list[str]:
        return places_of(self.placement, len(self.shapes))

    @property
    def scales(self) -> list[float]:
        given = [layer.scale for layer in self.imported]
        return given or [self.weight_scale / math.sqrt(rows) for rows, _ in self.shapes]

    @property
    def mapped(self) -> tuple[int, tuple[int, int]]:
        """The last layer in cells, the bench's own if it has one, and how much of it is drawn."""
        ranks = [(place == ARRAY, place != SOFTWARE, n) for n, place in enumerate(self.places)]
        rows, columns = self.shapes[layer := max(ranks)[-1]]
        return layer, (min(rows, _LARGEST_MAP), min(2 * columns, _LARGEST_MAP))

    def _check_levels(self, bench: Bench) -> None:
        if self.levels and (states := len(bench.profile.need("levels"))) != self.levels:
            raise Refused(
                f"device.levels of '{bench.name}' lists {states} states. Give levels={states}."
            )

    def _fill(self, **defaults: object) -> None:
        for name, value in defaults.items():
            if getattr(self, name) is None:
                setattr(self, name, value)


def _located(source: str) -> str:
    if source.lower() in (*NAMES, SHUFFLED):
        return source.lower()
    return str(Path(source).expanduser().resolve())
