"""One epoch of pulsed training, on the first images of MNIST. Only the steps are timed."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from harness import Peer, Row, Stopwatch, Turn
from mlp import BATCH, SHAPES, batches, save_mnist, with_relus

IMAGES = 12_800
TEST_IMAGES = 1024
RATE = 0.02  # the peers'; aihwkit sends fewer pulses, and is quicker, the lower it is
GUESSING = math.log(10)  # the loss before training


def learnt(loss: float, accuracy: float) -> bool:
    return loss < 0.9 * GUESSING and accuracy > 0.5


def outcome(seconds: float, loss: float, accuracy: float) -> Turn:
    verdict = "" if learnt(loss, accuracy) else ": it does not learn"
    return Turn(seconds, f"mean loss {loss:.2f}, then {accuracy:.0%} right{verdict}")


def ours(folder: Path) -> Turn:
    import labctl

    sizes = {"train_images": IMAGES, "validation": 0, "test_images": TEST_IMAGES}
    run = labctl.run(
        "bayesnn", "sim:array:fe-diode", seed=1, epochs=1, compare=False, progress=False, **sizes
    )
    scores = run.streams["epochs"]["loss"][-1], run.summary["test_accuracy"]
    assert run.parameters["batch"] == BATCH and run.summary["pulsed_share"] > 0 and learnt(*scores)
    return outcome(IMAGES / run.summary["train_samples_per_s"], *scores)


def train(folder: Path, forward: Callable, optimiser) -> Turn:
    """`forward` gives the logits, and any further term of the loss."""
    import torch

    steps, test = (
        [tuple(map(torch.from_numpy, batch)) for batch in batches(folder, *part)]
        for part in (("train", IMAGES), ("test", TEST_IMAGES))
    )
    losses = []
    with Stopwatch() as watch:
        for inputs, labels in steps:
            optimiser.zero_grad()
            logits, penalty = forward(inputs)
            loss = torch.nn.functional.cross_entropy(logits, labels)
            (loss + penalty).backward()
            optimiser.step()
            losses.append(loss.item())
    with torch.no_grad():
        right = [(forward(inputs)[0].argmax(1) == labels).numpy() for inputs, labels in test]
    return outcome(watch.seconds, np.mean(losses), np.mean(right))


def aihwkit(folder: Path, preset: str, tuned: bool = True) -> Turn:
    """`tuned` drops what labctl does not do either: its backward pass is digital, and it does not
    repeat a product that reached the converter's limit."""
    import torch
    from aihwkit.nn import AnalogLinear, AnalogSequential
    from aihwkit.optim import AnalogSGD
    from aihwkit.simulator import presets
    from aihwkit.simulator.configs import BoundManagementType

    torch.manual_seed(1)
    config = getattr(presets, preset)()
    if tuned:
        config.backward.is_perfect = True
        config.forward.bound_management = BoundManagementType.NONE
    layers = [AnalogLinear(*shape, rpu_config=config) for shape in SHAPES]
    for layer, (inputs, outputs) in zip(layers, SHAPES, strict=True):
        # From its own smaller first weights, this deep a network is slow to start learning.
        layer.set_weights(torch.randn(outputs, inputs) * (2 / inputs) ** 0.5, torch.zeros(outputs))
    model = AnalogSequential(*with_relus(layers))
    return train(folder, lambda inputs: (model(inputs), 0), AnalogSGD(model.parameters(), lr=RATE))


def bayesian_torch(folder: Path) -> Turn:
    """Reparameterisation is quicker than its Flipout, and plain SGD than Adam."""
    import torch
    from bayesian_torch.layers import LinearReparameterization

    torch.manual_seed(1)
    layers = [LinearReparameterization(*shape) for shape in SHAPES]

    def forward(values):
        divergence = 0
        for layer in layers:
            values, kl = layer(values if layer is layers[0] else values.relu())
            divergence += kl
        return values, divergence / BATCH

    return train(folder, forward, torch.optim.SGD(torch.nn.ModuleList(layers).parameters(), RATE))


def aihwkit_peers(*presets: str, tuned: bool = True) -> dict[str, Peer]:
    return {
        f"aihwkit {preset}{'' if tuned else ', as shipped'}": Peer(
            partial(aihwkit, preset=f"{preset}Preset", tuned=tuned), 3
        )
        for preset in presets
    }


def row(peers: dict[str, Peer]) -> Row:
    title = "Pulsed training of 784-480-240-120-10, batch 64"
    return Row(title, ours, peers, save_mnist, (IMAGES, "samples"))


# By the survey, ReRamSB is aihwkit's fastest, and Capacitor its fastest that learns.
ROWS = {
    "training": row(
        aihwkit_peers("ReRamSB", "Capacitor") | {"bayesian-torch": Peer(bayesian_torch, 3)}
    )
}
SURVEY = {
    "training-survey": row(
        aihwkit_peers("ReRamSB", "Capacitor", tuned=False)
        | aihwkit_peers("ReRamSB", "ReRamES", "Capacitor", "EcRam", "GokmenVlasov", "Idealized")
        | aihwkit_peers("MixedPrecisionGokmenVlasov", "TikiTakaReRamSB")
    )
}
