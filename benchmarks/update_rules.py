"""The accuracy of each update rule on a simulated soft-bounds device, beside aihwkit's.

python benchmarks/update_rules.py prepare FOLDER           with labctl's Python: saves MNIST there
python benchmarks/update_rules.py labctl FOLDER RULE ...   stochastic or tiki-taka
python benchmarks/update_rules.py aihwkit FOLDER RULE ...  with the peers' Python

Both train 784-128-10 with ReLU and no biases, from the same first weights and on the same batches.
`--validate` scores the held-back images, on which `--rate` is chosen, in place of the test set.

A labctl weight is a pair of the cells in soft_bounds.toml, which take turns. On average, that is
one soft-bounds device from −1 to 1 whose step at 0 is half a cell's first step. aihwkit is given
that device. Its steps and bounds have the same spreads, and its converters have 8 bits too.
"""

import argparse
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

SHAPES = (784, 128), (128, 10)
BATCH, EPOCHS, TRAINED_ON = 64, 2, 55_000
STEP, CELL_SPREAD, PULSE_SPREAD = 0.005, 0.1, 0.3
RULES = "stochastic", "tiki-taka"
RATE = 0.3  # on the held-back images, 0.1 is no better for either rule in either program


def first_weights(seed: int) -> list[np.ndarray]:
    rng = np.random.default_rng(seed)
    return [rng.normal(0, shape[0] ** -0.5, shape).astype(np.float32) for shape in SHAPES]


def steps(data, seed: int, rate: float) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
    """Batches, with a step size that falls along a cosine."""
    rng = np.random.default_rng(seed)
    order = np.concatenate([rng.permutation(TRAINED_ON) for _ in range(EPOCHS)])
    for first in range(0, len(order), BATCH):
        chosen, falling = order[first : first + BATCH], math.cos(math.pi / 2 * first / len(order))
        yield data["inputs"][chosen], data["labels"][chosen].astype(np.int64), rate * falling**2


def labctl_scores(rule: str, seed: int, batches, inputs: np.ndarray) -> np.ndarray:
    import labctl
    from labctl.learning.softmax import softmax_errors

    device, rng = Path(__file__).with_name("soft_bounds.toml"), np.random.default_rng(seed)
    with (
        labctl.open_bench(f"sim:array:{device}", seed=seed) as bench,
        labctl.ArrayWeights(bench, SHAPES, [1, 1], rng, rule=rule, resolution=1) as weights,
    ):
        weights.program(first_weights(seed))
        first, last = weights.matrices
        for images, labels, rate in batches:
            hidden = np.maximum(first.multiply(images), 0)
            errors = softmax_errors(last.multiply(hidden), labels)
            first.descend(images, last.backward(errors) * (hidden > 0), rate)
            last.descend(hidden, errors, rate)
            weights.apply()
        return last.multiply(np.maximum(first.multiply(inputs), 0))


def aihwkit_config(rule: str):
    """Its preset for the rule, on our device, and with no more noise in a product than ours."""
    from aihwkit.simulator import presets
    from aihwkit.simulator.configs import SoftBoundsReferenceDevice

    cell = SoftBoundsReferenceDevice(
        dw_min=STEP,
        w_min=-1,
        w_max=1,
        dw_min_dtod=CELL_SPREAD,
        w_min_dtod=CELL_SPREAD,
        w_max_dtod=CELL_SPREAD,
        up_down_dtod=0,
        dw_min_std=PULSE_SPREAD,
        subtract_symmetry_point=True,
    )
    if rule == "stochastic":
        config = presets.ReRamSBPreset(device=cell)
        products = [config.forward, config.backward]
    else:
        config = presets.ChoppedTTv2ReRamSBPreset()  # with a digital buffer and changes of sign
        config.device.unit_cell_devices = [cell, cell]
        products = [config.forward, config.backward, config.device.transfer_forward]
    config.mapping.max_input_size = config.mapping.max_output_size = 0  # one tile a layer
    for way in products:
        way.inp_res = way.out_res = 254
        way.out_noise = 0.001
    return config


def aihwkit_scores(rule: str, seed: int, batches, inputs: np.ndarray) -> np.ndarray:
    import torch
    from aihwkit.nn import AnalogLinear, AnalogSequential
    from aihwkit.optim import AnalogSGD

    torch.manual_seed(seed)
    layers = [AnalogLinear(*shape, False, aihwkit_config(rule)) for shape in SHAPES]
    for layer, values in zip(layers, first_weights(seed), strict=True):
        layer.set_weights(torch.tensor(values.T.copy()))
    model = AnalogSequential(layers[0], torch.nn.ReLU(), layers[1])
    optimiser = AnalogSGD(model.parameters(), lr=0.1)
    for images, labels, rate in batches:
        optimiser.set_learning_rate(rate)
        optimiser.zero_grad()
        outputs = model(torch.from_numpy(images))
        torch.nn.functional.cross_entropy(outputs, torch.from_numpy(labels)).backward()
        optimiser.step()
    with torch.no_grad():
        return model.eval()(torch.from_numpy(inputs)).numpy()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("job", choices=["prepare", "labctl", "aihwkit"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("rules", nargs="*")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rate", type=float, default=RATE)
    parser.add_argument("--validate", action="store_true")
    arguments = parser.parse_args()
    if arguments.job == "prepare":
        from peers.mlp import save_mnist

        save_mnist(arguments.folder)
        return
    train, test = (dict(np.load(arguments.folder / f"{part}.npz")) for part in ("train", "test"))
    scored = {k: v[TRAINED_ON:] for k, v in train.items()} if arguments.validate else test
    scores = labctl_scores if arguments.job == "labctl" else aihwkit_scores
    for rule in arguments.rules or RULES:
        rate, right = arguments.rate, []
        for seed in range(1, arguments.seeds + 1):
            guesses = scores(rule, seed, steps(train, seed, rate), scored["inputs"]).argmax(axis=1)
            right.append(100 * np.mean(guesses == scored["labels"]))
        about = f"{arguments.job}, {rule}, rate {rate:g}"
        print(f"{about}: {np.mean(right):.2f} %, from {np.round(right, 2)}", flush=True)


if __name__ == "__main__":
    main()
