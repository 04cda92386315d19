"""The Bayesian network, trained in situ on simulated Fe-diodes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from labctl.plugins.procedures import find_procedure
from labctl.reproduction.experiments.fe_diode import ARRAY
from labctl.reproduction.lab import Lab
from labctl.reproduction.outside_data import NO_CIFAR10, NO_FASHION_MNIST
from labctl.reproduction.rows import (
    NOT_GIVEN,
    OUTCOME,
    NotRun,
    Row,
    Target,
    at_least,
    at_most,
    within,
)
from procedures.arrays.write_verify import NominalPulses

_ONE_EPOCH = {"epochs": 1, "test_images": 1000}
SMALL_TRAINING = _ONE_EPOCH | {"hidden": 32, "train_images": 20000}
_MAIN_FIGURES = "epochs", "maps", "predictions"
_SHIFTED = {  # each score's name, and how much of the deterministic network's it should save
    "error_share": ("Share of errors", 15),
    "nll": ("Negative log-likelihood", 40),
    "calibration_error": ("Calibration error", 50),
}
_MATRIX = "b1500-crossbar:fe-diode"


def _accuracy(found: dict[str, Any] | NotRun, paper: float | str, target: Target) -> Row:
    ours = found if isinstance(found, NotRun) else 100 * found["test_accuracy"]
    return Row("Test accuracy", paper, ours, "%", OUTCOME, target)


def _against_software(found: dict[str, Any], paper: str, target: Target | None) -> Iterator[Row]:
    software, ours = 100 * found["software_accuracy"], 100 * found["test_accuracy"]
    yield Row("The same network in software", NOT_GIVEN, software, "%", OUTCOME)
    yield Row("Gap to software", paper, software - ours, "points", OUTCOME, target)


def _outlier_errors(found: dict[str, Any], paper: str) -> Iterator[Row]:
    for kind in ("noisy", "rotated"):
        error, without = (100 * found[f"{p}{kind}_error_share"] for p in ("", "deterministic_"))
        yield Row(f"Error on {kind} images", NOT_GIVEN, error, "%", OUTCOME)
        quantity = f"Error on {kind} images that weight noise saves"
        yield Row(quantity, paper, without - error, "points", OUTCOME)


def _beside_controls(found: dict[str, Any], noiseless: dict[str, Any]) -> Iterator[Row]:
    for key, (name, saving) in _SHIFTED.items():
        ours, ordinary = found[f"shifted_{key}"], found[f"deterministic_shifted_{key}"]
        for which, value in {
            "on rotated and noisy images": ours,
            "there, with the entropy source off for the test": found[f"entropy_off_shifted_{key}"],
            "there, with it off for the training too": noiseless[f"shifted_{key}"],
            "there, of the deterministic network": ordinary,
        }.items():
            yield Row(f"{name} {which}", NOT_GIVEN, value, "", OUTCOME)
        quantity, saved = f"{name} saved against that network", 100 * (1 - ours / ordinary)
        yield Row(quantity, NOT_GIVEN, saved, "%", OUTCOME, at_least(saving))


def _seconds_a_pulse_behind_a_matrix(lab: Lab) -> float:
    """To select a cell, pulse it and read it, with an emulated B1500A."""
    with lab.bench(_MATRIX) as bench:
        cells = np.arange(0, bench.array.size, bench.array.shape[1] + 1)  # each on new lines
        pulses = NominalPulses.of(bench.profile)
        began = bench.clock.now()
        bench.array.pulse_and_read(cells, pulses.amplitude[1], pulses.width[1])
        return (bench.clock.now() - began) / len(cells)


def mnist(lab: Lab) -> Iterator[Row]:
    """The 784-480-240-120-10 network on MNIST.

    The paper does not say what its outliers were, so its reduction in error stands beside ours on
    both noisy and rotated images. A second training, with no weight noise, is a control.
    """
    outliers = lab.data.fashion_mnist
    quick = _ONE_EPOCH | {"train_images": 30000}
    run = lab.measure("bayesnn", ARRAY, "", quick, outliers=outliers or "shuffled")
    lab.show(run)
    found = run.summary
    yield _accuracy(found, "92.4 % and 93.2 %", at_least(98))
    yield from _against_software(found, "3 to 5 points", within(0, 0.5))
    yield Row(
        "Calibration error", NOT_GIVEN, found["calibration_error"], "", OUTCOME, at_most(0.02)
    )
    auroc, ordinary = (
        found[f"{whose}outlier_auroc"] if outliers else NO_FASHION_MNIST
        for whose in ("", "deterministic_")
    )
    yield Row("AUROC for Fashion-MNIST as outliers", NOT_GIVEN, auroc, "", OUTCOME, at_least(0.93))
    yield Row("That AUROC of the deterministic network", NOT_GIVEN, ordinary, "", OUTCOME)
    yield from _outlier_errors(found, "5.38 %")
    control = lab.measure("bayesnn", ARRAY, "no-noise", quick, weight_noise=False, compare=False)
    yield from _beside_controls(found, control.summary)
    pulsed, sigmas = 100 * found["pulsed_share"], found["sigma_over_rms"]
    yield Row("Cells pulsed in a step", NOT_GIVEN, pulsed, "%", OUTCOME, at_most(0.2))
    yield Row(
        "Least σ over a layer's RMS weight", NOT_GIVEN, min(sigmas), "", OUTCOME, at_least(0.05)
    )
    yield Row("First layer's σ over its RMS weight", NOT_GIVEN, sigmas[0], "", OUTCOME)
    changed = 100 * found["stuck_entropy_changed_share"]
    yield Row("Predictions that a stuck entropy source changes", NOT_GIVEN, changed, "%", OUTCOME)
    tempering = "First layer's KL term over that of an untempered posterior"
    yield Row(tempering, NOT_GIVEN, found["kl_tempering"][0], "", OUTCOME)
    yield Row("Pulses", NOT_GIVEN, run.cost["pulses"], "", OUTCOME, at_most(6.7e6))
    yield Row("Energy in the cells", NOT_GIVEN, run.cost["energy_J"], "J", OUTCOME)
    yield Row("Time on an ideal chip", NOT_GIVEN, run.cost["bench_s"], "s", OUTCOME)
    days = run.cost["pulses"] * _seconds_a_pulse_behind_a_matrix(lab) / 86400
    yield Row("Time for the pulses alone behind a switch matrix", NOT_GIVEN, days, "days", OUTCOME)


def four_levels(lab: Lab) -> Iterator[Row]:
    """MNIST with every cell held to the paper's four verified states."""
    run = lab.measure("bayesnn", ARRAY, "", SMALL_TRAINING, levels=4, compare=False)
    lab.show(run, streams=_MAIN_FIGURES)
    yield _accuracy(run.summary, NOT_GIVEN, at_least(97))


def one_chip(lab: Lab) -> Iterator[Row]:
    """MNIST on one 8 kb chip.

    Images are cropped and shrunk to 8 × 8, for a 64-51-10 network in 15 layers of the stack. The
    sixteenth is the entropy source.
    """
    run = lab.measure(
        "bayesnn", "array-stack:fe-diode", "", _ONE_EPOCH, network="chip", compare=False
    )
    lab.show(run, streams=_MAIN_FIGURES)
    yield _accuracy(run.summary, NOT_GIVEN, at_least(95))


def fashion(lab: Lab) -> Iterator[Row]:
    """The 784-480-240-120-10 network on Fashion-MNIST."""
    paper, target = 88.16, at_least(89)
    if lab.data.fashion_mnist is None:
        yield _accuracy(NO_FASHION_MNIST, paper, target)
        return
    run = lab.measure("bayesnn", ARRAY, "", SMALL_TRAINING, dataset=lab.data.fashion_mnist)
    lab.show(run)
    yield _accuracy(run.summary, paper, target)
    yield from _against_software(run.summary, NOT_GIVEN, None)
    yield Row("Calibration error", NOT_GIVEN, run.summary["calibration_error"], "", OUTCOME)
    yield from _outlier_errors(run.summary, "8.91 %")


def cifar(lab: Lab) -> Iterator[Row]:
    """VGG-11 on CIFAR-10."""
    paper = 88.31
    if lab.data.cifar10 is None:
        yield _accuracy(NO_CIFAR10, paper, at_least(paper))
        return
    quick = _ONE_EPOCH | {"train_images": 2000}
    large = find_procedure("bayesnn")(None, network="vgg11").default_bench.removeprefix("sim:")
    run = lab.measure("bayesnn", large, "", quick, network="vgg11", dataset=lab.data.cifar10)
    lab.show(run)
    yield _accuracy(run.summary, paper, at_least(paper))
