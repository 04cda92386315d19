"""One noisy pass over MNIST's test images, in batches of 64, with the same trained weights.

Every contender has 8-bit converters and draws fresh noise for each output of each layer.
"""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
from harness import Peer, Row, Stopwatch, Turn
from mlp import SHAPES, batches, save_mnist, with_relus

IMAGES = 9984
EIGHT_BITS = 254
EQUAL_WITHIN = 0.01  # of the accuracy with exact weights and no noise

Predictor = Callable[[np.ndarray], np.ndarray]


def prepare(folder: Path) -> None:
    """Weights from a little plain gradient descent."""
    save_mnist(folder)
    rng = np.random.default_rng(1)
    weights = [rng.normal(0, (2 / shape[0]) ** 0.5, shape).astype(np.float32) for shape in SHAPES]
    for inputs, labels in batches(folder, "train", 25_600):
        seen = [inputs]
        for matrix in weights[:-1]:
            seen.append(np.maximum(seen[-1] @ matrix, 0))
        odds = np.exp(seen[-1] @ weights[-1])
        error = odds / odds.sum(axis=1, keepdims=True) - np.eye(10, dtype=np.float32)[labels]
        for matrix, before in zip(weights[::-1], seen[::-1], strict=True):
            gradient, error = before.T @ error, (error @ matrix.T) * (before > 0)
            matrix -= 0.05 / len(labels) * gradient
    np.savez(folder / "weights.npz", *weights)


def trained_weights(folder: Path) -> list[np.ndarray]:
    with np.load(folder / "weights.npz") as saved:
        return list(saved.values())


def forward(layers: list[Predictor], values: np.ndarray) -> np.ndarray:
    for layer in layers[:-1]:
        values = np.maximum(layer(values), 0)
    return layers[-1](values)


def infer(build: Callable[[Path], Predictor], folder: Path) -> Turn:
    predict, test = build(folder), batches(folder, "test", IMAGES)
    with Stopwatch() as watch:
        outputs = [predict(inputs) for inputs, _ in test]
    images, labels = map(np.concatenate, zip(*test, strict=True))
    exact = forward([matrix.__rmatmul__ for matrix in trained_weights(folder)], images)
    software = np.mean(exact.argmax(axis=1) == labels)
    accuracy = np.mean(np.concatenate(outputs).argmax(axis=1) == labels)
    assert accuracy > software - EQUAL_WITHIN, f"{accuracy:.1%} are right, not {software:.1%}."
    assert not np.array_equal(outputs[0], predict(test[0][0])), "There is no noise."
    return Turn(
        watch.seconds, f"{accuracy:.1%} right ({software:.1%} exactly), and two passes differ"
    )


@cache
def ours(folder: Path) -> Predictor:
    """The noise is that of reading the cells. As in the peers, there is no Bayesian noise."""
    import labctl
    from labctl.learning.softmax import softmax
    from labctl.learning.weights.trained_layers import fitting_scale

    bench, values = labctl.open_bench("sim:array:fe-diode", seed=1), trained_weights(folder)
    weights = labctl.ArrayWeights(bench, SHAPES, list(map(fitting_scale, values)), bench.new_rng())
    weights.program(values)
    return lambda inputs: softmax(forward([layer.multiply for layer in weights.matrices], inputs))


def torch_predictor(folder: Path, convert: Callable) -> Predictor:
    import torch

    layers = [torch.nn.Linear(*shape) for shape in SHAPES]
    for layer, matrix in zip(layers, trained_weights(folder), strict=True):
        layer.load_state_dict({"weight": torch.tensor(matrix.T), "bias": layer.bias * 0})
    model = convert(torch.nn.Sequential(*with_relus(layers)))

    @torch.inference_mode()
    def predict(inputs: np.ndarray) -> np.ndarray:
        return model(torch.from_numpy(inputs)).softmax(1).numpy()

    return predict


@cache
def aihwkit(folder: Path, tile: str) -> Predictor:
    """Without its repeats of products that reach the converter's limit, which cost time."""
    from aihwkit.nn.conversion import convert_to_analog
    from aihwkit.simulator import configs

    config = getattr(configs, tile)()
    config.mapping.max_input_size = config.mapping.max_output_size = 0  # one tile a layer
    config.forward.inp_res = config.forward.out_res = EIGHT_BITS
    config.forward.bound_management = configs.BoundManagementType.NONE
    return torch_predictor(folder, lambda model: convert_to_analog(model, config).eval())


@cache
def aihwkit_lightning(folder: Path) -> Predictor:
    """It adds its noise only in training mode, which costs nothing with gradients off."""
    from aihwkit_lightning.nn.conversion import convert_to_analog
    from aihwkit_lightning.simulator.configs import TorchInferenceRPUConfig

    config = TorchInferenceRPUConfig()
    config.forward.inp_res = config.forward.out_res = EIGHT_BITS
    config.forward.out_noise, config.forward.out_bound = 0.02, 12
    config.pre_post.input_range.enable = config.pre_post.input_range.fast_mode = True
    return torch_predictor(folder, lambda model: convert_to_analog(model, config).train())


ROWS = {
    "inference": Row(
        "Noisy inference with 784-480-240-120-10, batch 64",
        partial(infer, ours),
        {
            "aihwkit, C++ tile": Peer(
                partial(infer, partial(aihwkit, tile="InferenceRPUConfig")), 2
            ),
            "aihwkit, torch tile": Peer(
                partial(infer, partial(aihwkit, tile="TorchInferenceRPUConfig")), 2
            ),
            "aihwkit-lightning": Peer(partial(infer, aihwkit_lightning), 2),
        },
        prepare,
        (IMAGES, "samples"),
    )
}
