"""The PyTorch bridge beside NumPy and plain PyTorch. Everything in situ is simulated.

python benchmarks/torch_bridge.py mlp               accuracy of each engine, three seeds
python benchmarks/torch_bridge.py step DATASET      seconds for a step of VGG-11
python benchmarks/torch_bridge.py plain DATASET [NAME=VALUE ...]
                                                    VGG-11's accuracy with no cells and no noise
"""

import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np
import torch

import labctl
from labctl.learning.bayesnn.torch_network import (
    build_model,
    build_optimiser,
    descend,
    probabilities,
)
from labctl.learning.schedule import Schedule
from labctl.running.assignments import parse_assignments
from labctl.torch import place

BENCH = "sim:array-large:fe-diode"
WARM_UP, TURNS = 20, 15


def mlp(folder: Path) -> None:
    for engine in ("numpy", "torch"):
        values = {"engine": engine, "compare": False, "progress": False}
        runs = [
            labctl.run("bayesnn", "sim:array:fe-diode", seed=seed, **values, out=folder / name)
            for seed, name in ((seed, f"{engine}{seed}.h5") for seed in (1, 2, 3))
        ]
        scores = [100 * run.summary["test_accuracy"] for run in runs]
        print(f"{engine}: {np.mean(scores):.2f} %, from {np.round(scores, 2)}", flush=True)


def vgg11(bench, dataset: str, words: tuple[str, ...] = ()):
    """The settings that `labctl train bayesnn network=vgg11` would use, and its schedule."""
    values = parse_assignments(words)
    setup = labctl.make_procedure("bayesnn", bench, network="vgg11", dataset=dataset, **values)
    train = setup.data.train.take(slice(setup.train_images - setup.validation))
    vary = setup.framing.shifted_and_mirrored if setup.augment else None
    return setup, Schedule(train, setup.epochs, setup.batch, setup.learning_rate, 0, 1, vary)


def step(folder: Path, dataset: str) -> None:
    """The two take turns on the same batches, at the highest step size, which pulses most."""
    with labctl.open_bench(BENCH, seed=1) as bench:
        setup, schedule = vgg11(bench, dataset)
        models = [build_model(setup.architecture) for _ in range(2)]
        optimisers = [build_optimiser(model, setup.architecture, setup.scales) for model in models]
        options = {"start": "random", "weight_scale": setup.weight_scale}
        with place(models[1], bench, out=folder / "step.h5", **options) as placed:
            models[0].load_state_dict(models[1].state_dict())
            placed.pulsed(optimisers[1])
            seconds, pulses = [], []
            for batch in islice(schedule.batches(1), WARM_UP + TURNS):
                pulses.append(bench.cost.pulses)
                for model, optimiser in zip(models, optimisers, strict=True):
                    began = time.perf_counter()
                    descend(model, optimiser, *batch, setup.learning_rate)
                    seconds.append(time.perf_counter() - began)
    plain, pulsed = np.reshape(seconds, (-1, 2))[WARM_UP:].T
    print(
        f"Batch {setup.batch}, {torch.get_num_threads()} threads: plain {np.median(plain):.3f} s, "
        f"pulsed {np.median(pulsed):.3f} s, {np.median(pulsed / plain):.2f} times as long, "
        f"with {np.diff(pulses)[WARM_UP:].mean():,.0f} pulses a step"
    )


def plain(folder: Path, dataset: str, *words: str) -> None:
    torch.manual_seed(1)
    with labctl.open_bench("sim:array-9x3:fe-diode") as bench:  # no cell of it is used
        setup, schedule = vgg11(bench, dataset, words)
    model = build_model(setup.architecture)
    optimiser = build_optimiser(model, setup.architecture, setup.scales)
    batches = (batch for epoch in range(setup.epochs) for batch in schedule.batches(epoch + 1))
    for number, batch in enumerate(batches, 1):
        descend(model, optimiser, *batch, schedule.rate(number))
    inputs, labels = setup.data.test.take(slice(setup.test_images))
    guesses = [probabilities(model, part).argmax(axis=1) for part in np.array_split(inputs, 20)]
    print(f"Plain PyTorch, {setup.epochs} epochs: {np.mean(np.concatenate(guesses) == labels):.2%}")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (mlp, step, plain)}
    if len(sys.argv) < 2 or sys.argv[1] not in jobs:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        jobs[sys.argv[1]](Path(scratch), *sys.argv[2:])
