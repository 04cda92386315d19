"""The choices of a `bayesnn` run, checked against its data and its bench before any output."""

import importlib
import math
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from instruments.bench import Bench
from instruments.core.errors import Refused
from instruments.core.requests import Request
from instruments.core.roles import Entropy, Singles
from labctl.learning.bayesnn.architectures import MNIST_EPOCHS, STAGES, Architecture, defaults_of
from labctl.learning.bayesnn.streams import (
    BIASES,
    TESTING_PLOTS,
    testing_streams,
)
from labctl.learning.data.datasets import NAMES, Dataset, load_dataset
from labctl.learning.data.images import Framing
from labctl.learning.posterior.noise_source import POOL, own_entropy
from labctl.learning.posterior.training_log import TRAINING_PLOTS, mapped_layer, training_streams
from labctl.learning.posterior.weight_noise import MOST_KL_WEIGHT, MOST_SIGMA, noise_settings
from labctl.learning.rules.choosing import FINEST_RESOLUTION, rule_parameter
from labctl.learning.weights.placement import (
    ARRAY,
    SIMULATED,
    SOFTWARE,
    cells_needed,
    cells_per_weight,
    check_fits,
    open_companion,
    places_of,
)
from labctl.learning.weights.trained_layers import TrainedLayer, load_layers
from procedures.arrays.write_verify import NominalPulses
from procedures.entropy_sources import entropy_requests
from procedures.framework.parameters import (
    Choice,
    Count,
    Flag,
    OptionalQuantity,
    OptionalText,
    Quantities,
    Quantity,
    Text,
)
from procedures.framework.procedure import Procedure
from procedures.framework.streams import Streams

SHUFFLED = "shuffled"

_BY_NETWORK = "to suit the network and data"
_HELD_BACK = 12  # one training example in so many
_MOST_VALUES = 3 * 10**8  # held at once, of which a step makes several copies
_LARGE_BENCH = "sim:array-large:fe-diode"


class BayesParameters(Procedure):
    default_bench = "sim:array:fe-diode"
    streams: ClassVar[Streams] = {
        **training_streams(4, (120, 20)),
        **testing_streams(10, (28, 28)),
        **BIASES,
    }
    plots = TRAINING_PLOTS + TESTING_PLOTS
    analyses = ("uncertainty",)

    dataset = Text("mnist, fashion-mnist, cifar10, or a folder or file of your own", "mnist")
    network = Choice(
        "The paper's perceptron, one that fits its 8 kb chip, a small convolutional one or VGG-11",
        STAGES,
        "mlp",
    )
    engine = Choice("What computes it", ("numpy", "torch"), automatic="torch for convolutions")
    epochs = Count(
        "Passes over the training images", minimum=0, maximum=10000, automatic=_BY_NETWORK
    )
    batch = Count("Images in a step", maximum=10000, automatic="64, or 128 for vgg11")
    hidden = Quantities(
        "Neurons in each hidden layer, or 0 for none", minimum=0, maximum=1e5, automatic=_BY_NETWORK
    )
    crop = Count("Pixels cut from each edge of an image", minimum=0, automatic=_BY_NETWORK)
    side = Count(
        "Side that an image is then shrunk to, or 0 to keep it", minimum=0, automatic=_BY_NETWORK
    )
    augment = Flag(
        "Shift and mirror the training images at random",
        automatic="for convolutions on colour images",
    )
    placement = Text("array, simulated or software: one for all layers, or one for each", ARRAY)
    rule = rule_parameter()
    resolution = OptionalQuantity(
        "Least change that earns a pulse, as a share of the profile's pulse",
        minimum=FINEST_RESOLUTION,
        maximum=1,
        automatic=_BY_NETWORK,
    )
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
    kl_weight = Quantities(
        "Weight in the loss of a layer's mean KL divergence from its prior: one for all layers, or "
        "one for each",
        minimum=0,
        maximum=MOST_KL_WEIGHT,
        automatic=_BY_NETWORK,
    )
    sigma_limit = Quantities(
        "Largest σ of the weight noise, as a share of a layer's largest weight: one for all "
        "layers, or one for each",
        positive=True,
        maximum=MOST_SIGMA,
        automatic=_BY_NETWORK,
    )
    weight_noise = Flag("Add the entropy source's noise. Without it, the run is a control", True)
    passes = Count("Noisy passes averaged in a prediction", maximum=1000, automatic=_BY_NETWORK)
    noise_pool = Count(
        "Captured noise samples kept for reuse at each voltage, or 0 for no reuse", POOL, minimum=0
    )
    train_images = Count("Training images used, with those held back", automatic="all")
    validation = Count(
        "Training images held back to follow progress", minimum=0, automatic="a twelfth"
    )
    test_images = Count("Test images scored", automatic="all")
    outliers = Text("A data set of things never taught, or the test images shuffled", SHUFFLED)
    compare = Flag(
        "Also train the network in software, with its noise and without",
        automatic="except for vgg11",
    )

    def __init__(self, bench: Bench | None = None, /, **values: object) -> None:
        super().__init__(bench, **values)
        if self.network == "vgg11":
            vars(self)["default_bench"] = _LARGE_BENCH

    def complete(self) -> None:
        # Whole paths let the run be resumed from any folder.
        self.dataset, self.outliers = map(_located, (self.dataset, self.outliers))
        convolutional = bool(STAGES[self.network])
        self._fill(engine="torch" if convolutional else "numpy")
        if convolutional and self.engine == "numpy":
            raise Refused(f"network={self.network} needs engine=torch.")
        if self.engine == "torch":  # refuses if it is not installed, before any data is fetched
            importlib.import_module("labctl.learning.deep")
        if self.weights and self.engine == "torch":
            raise Refused(
                "weights is for a perceptron with engine=numpy. Put a trained PyTorch model on "
                "the arrays with labctl.torch.place."
            )
        if self.weights:
            self.weights = _located(self.weights)
            hidden = tuple(len(layer.biases) for layer in self.imported[:-1]) or (0,)
            self._fill(hidden=hidden)
        train, test = len(self.data.train.labels), len(self.data.test.labels)
        self._fill(train_images=train, test_images=test)
        shown = self.train_images * (MNIST_EPOCHS if self.epochs is None else self.epochs)
        if self.weights or self.crop or self.side:
            shown = 0  # only whole images, shown here, teach a network to bear noise
        defaults = defaults_of(self.network, self.dataset, self.levels, self.hidden, shown)
        resolution = defaults.pop("resolution")
        self._fill(**defaults)
        if not self.levels and set(self.places) != {SOFTWARE}:
            self._fill(resolution=resolution)
        self._fill(augment=convolutional and self.data.shape[2:] == (3,))
        if self.augment and not self.framing.is_image:
            raise Refused("Only images can be shifted and mirrored. Give augment=false.")
        self._fill(validation=self.train_images // _HELD_BACK)
        if not self.validation < self.train_images <= train or self.test_images > test:
            raise Refused(
                f"The data set has {train:,} training and {test:,} test examples. Keep "
                "train_images and test_images within those, and validation below train_images."
            )
        self._check_sizes()
        noise_settings(self.kl_weight, self.sigma_limit, len(self.shapes))  # or refuses them

    def declare_streams(self) -> Streams:
        shapes, framing, digital = self.shapes, self.framing, BIASES
        if self.engine == "torch":
            from labctl.learning.bayesnn.torch_network import build_model
            from labctl.learning.deep.bridge import model_streams

            digital = model_streams(build_model(self.architecture))
        example = framing.framed[:2] if framing.is_image else (1, math.prod(framing.framed))
        training = training_streams(len(shapes), mapped_layer(shapes, self.places)[1])
        return {**training, **testing_streams(shapes[-1][1], example), **digital}

    def partly_simulated(self) -> bool:
        return SIMULATED in self.places or self.own_entropy is None

    def plan(self) -> Iterable[Request]:
        bench, cells_each = self.bench, cells_per_weight(self.rule)
        self._refuse_what_has_no_effect()
        check_fits(bench, self.shapes, self.places, cells_each)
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
                check_fits(beside, self.shapes, self.places, cells_each, SIMULATED)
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
        cells = cells_needed(self.shapes, self.places, cells_per_weight(self.rule))
        return own_entropy(self.bench, cells, self.noise_pool)

    @property
    def framing(self) -> Framing:
        framing = Framing(self.data.shape, self.crop, self.side)
        framing.check()
        return framing

    @property
    def architecture(self) -> Architecture:
        hidden = () if self.hidden == (0,) else self.hidden
        if not all(size >= 1 and size.is_integer() for size in hidden):
            raise Refused("hidden takes whole numbers above 0, such as 480,240,120, or 0 alone.")
        if self.data.classes < 2:
            raise Refused("Every example has the label 0. Give at least two classes.")
        dense = *map(int, hidden), self.data.classes
        return Architecture(self.framing.framed, STAGES[self.network], dense)

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return self.architecture.shapes

    @property
    def places(self) -> list[str]:
        return places_of(self.placement, len(self.shapes))

    @property
    def scales(self) -> list[float]:
        given = [layer.scale for layer in self.imported]
        return given or [self.weight_scale / math.sqrt(rows) for rows, _ in self.shapes]

    def _refuse_what_has_no_effect(self) -> None:
        if ARRAY not in self.places:
            self.refuse_unused("no layer is on the bench's array", "as_found")
        if self.weights:
            self.refuse_unused("the cells are programmed from the file of weights", "as_found")
        if set(self.places) == {SOFTWARE}:
            of_cells = "rule", "resolution", "levels", "tile_rows"
            self.refuse_unused("every layer is in software", *of_cells)
        if self.levels:
            self.refuse_unused("cells hold only verified states", "resolution")
        if not self.partly_simulated():
            self.refuse_unused("no layer is simulated beside the bench", "companion")

    def _check_sizes(self) -> None:
        """Before anything is allocated, since a process that runs out of memory may be killed."""
        classes, outputs = self.shapes[-1][1], self.architecture.outputs
        if min(self.batch, self.train_images) * outputs > _MOST_VALUES:
            raise Refused(
                f"A batch of {self.batch:,} in this network needs too much memory. Keep batch "
                f"within {_MOST_VALUES // outputs:,}, or use smaller layers."
            )
        if self.passes * self.test_images * classes > _MOST_VALUES:
            raise Refused(
                f"{self.passes:,} passes over {self.test_images:,} examples of {classes} classes "
                "need too much memory. Lower passes or test_images."
            )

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
