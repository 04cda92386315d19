"""The PyTorch bridge beside NumPy and plain PyTorch. Everything in situ is simulated.

python benchmarks/torch_bridge.py mlp               accuracy of each engine, three seeds
python benchmarks/torch_bridge.py step DATASET      seconds for a step of VGG-11
python benchmarks/torch_bridge.py plain DATASET [NAME=VALUE ...]
                                                    VGG-11's accuracy with no cells and no noise
python benchmarks/torch_bridge.py proxy DATASET [NAME=VALUE ...]
                                                    the small CNN in cells and plain, three seeds
python benchmarks/torch_bridge.py trained           a trained perceptron, placed with defaults
"""

import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np
import torch

import labctl
from labctl.learning.bayesnn.architectures import Architecture
from labctl.learning.bayesnn.torch_network import (
    build_model,
    build_optimiser,
    descend,
    probabilities,
)
from labctl.learning.data.datasets import load_dataset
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


def configured(bench, dataset: str, words=()):
    """The settings that `labctl train bayesnn` would use, by default for VGG-11."""
    values = {"network": "vgg11"} | parse_assignments(words)
    setup = labctl.make_procedure("bayesnn", bench, dataset=dataset, **values)
    train = setup.data.train.take(slice(setup.train_images - setup.validation))
    vary = setup.framing.shifted_and_mirrored if setup.augment else None
    return setup, Schedule(train, setup.epochs, setup.batch, setup.learning_rate, 1, vary)


def step(folder: Path, dataset: str) -> None:
    """The two take turns on the same batches, at the highest step size, which pulses most."""
    with labctl.open_bench(BENCH, seed=1) as bench:
        setup, schedule = configured(bench, dataset)
        models = [build_model(setup.architecture) for _ in range(2)]
        optimisers = [build_optimiser(model, setup.architecture, setup.scales) for model in models]
        options = {"start": "random", "bayesian": True, "weight_scale": setup.weight_scale}
        options["resolution"] = setup.resolution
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


def plain_accuracy(dataset: str, words, seed: int) -> float:
    torch.manual_seed(seed)
    with labctl.open_bench("sim:array-9x3:fe-diode") as bench:  # no cell of it is used
        setup, schedule = configured(bench, dataset, words)
    schedule = schedule._replace(seed=seed)
    model = build_model(setup.architecture)
    optimiser = build_optimiser(model, setup.architecture, setup.scales)
    batches = (batch for epoch in range(setup.epochs) for batch in schedule.batches(epoch + 1))
    for number, batch in enumerate(batches, 1):
        descend(model, optimiser, *batch, schedule.rate(number))
    inputs, labels = setup.data.test.take(slice(setup.test_images))
    guesses = [probabilities(model, part).argmax(axis=1) for part in np.array_split(inputs, 20)]
    return float(np.mean(np.concatenate(guesses) == labels))


def plain(folder: Path, dataset: str, *words: str) -> None:
    print(f"Plain PyTorch: {plain_accuracy(dataset, words, 1):.2%}")


def proxy(folder: Path, dataset: str, *words: str) -> None:
    words = "network=cnn", "compare=false", *words
    values = parse_assignments(words) | {"dataset": dataset, "progress": False}
    for seed in (1, 2, 3):
        run = labctl.run("bayesnn", seed=seed, out=folder / f"{seed}.h5", **values)
        ours, software = run.summary["test_accuracy"], plain_accuracy(dataset, words, seed)
        print(f"Seed {seed}: {ours:.2%} in cells, {software:.2%} in plain PyTorch", flush=True)


def trained(folder: Path) -> None:
    """784-480-240-120-10, after three epochs of Adam in plain PyTorch."""
    train, test, _ = load_dataset("mnist")
    inputs, labels, scores = torch.tensor(test.inputs), torch.tensor(test.labels), []
    for seed in (1, 2, 3):
        torch.manual_seed(seed)
        model = build_model(Architecture((784,), (), (480, 240, 120, 10)))
        optimiser = torch.optim.Adam([{"params": model.parameters(), "factor": 1}], fused=True)
        schedule = Schedule(train, 3, 128, 0.002, seed)
        batches = (batch for epoch in (1, 2, 3) for batch in schedule.batches(epoch))
        for number, batch in enumerate(batches, 1):
            descend(model, optimiser, *batch, schedule.rate(number))
        with torch.no_grad(), labctl.open_bench("sim:array:fe-diode", seed=seed) as bench:
            outputs = [model(inputs)]
            with place(model.eval(), bench, out=folder / f"{seed}.h5"):
                outputs.append(model(inputs))
        scores.append([100 * float((each.argmax(1) == labels).float().mean()) for each in outputs])
    for name, each in zip(("In software", "In cells"), np.transpose(scores), strict=True):
        print(f"{name}: {each.mean():.2f} %, from {each.round(2)}")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (mlp, step, plain, proxy, trained)}
    if len(sys.argv) < 2 or sys.argv[1] not in jobs:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        jobs[sys.argv[1]](Path(scratch), *sys.argv[2:])
