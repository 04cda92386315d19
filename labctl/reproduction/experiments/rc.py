"""The CBRAM reservoir computer."""

from collections.abc import Iterator

from labctl.reproduction.lab import Lab
from labctl.reproduction.rows import NOT_GIVEN, OUTCOME, Row, at_least, at_most, within

_RESERVOIR = "array-reservoir:cbram-fast"
_PAPERS_WIDTH = "100 ns"
_SMALLER = {"epochs": 2, "test_images": 1000, "cells": 8, "shots": 16}


def rc(lab: Lab) -> Iterator[Row]:
    """MNIST by reservoir computing with streams of 3 bits, at the paper's 100 ns and at 50 ns.

    The images reuse a pool of responses of working cells. Power is by our own definition: the
    streams, their reads and the readout's products. The control has no cells: its readout is given
    the mean of each three pixels.
    """
    run = lab.measure("rc", _RESERVOIR, "100ns", _SMALLER, width=_PAPERS_WIDTH)
    lab.show(run)
    found = run.summary
    yield Row("Test accuracy", 82.58, 100 * found["test_accuracy"], "%", OUTCOME, at_least(82.58))
    yield Row("With no reservoir", NOT_GIVEN, 100 * found["no_reservoir_accuracy"], "%", OUTCOME)
    yield Row("Power", 287e-6, found["power_W"], "W", OUTCOME)
    yield Row("Of which the reservoir", NOT_GIVEN, found["reservoir_power_W"], "W", OUTCOME)
    found = lab.measure("rc", _RESERVOIR, "50ns", _SMALLER).summary
    ours, software = 100 * found["test_accuracy"], 100 * found["software_accuracy"]
    yield Row("At 50 ns: test accuracy", NOT_GIVEN, ours, "%", OUTCOME, at_least(88))
    yield Row("At 50 ns: the same readout in software", NOT_GIVEN, software, "%", OUTCOME)
    gap = software - ours
    yield Row("At 50 ns: gap to software", NOT_GIVEN, gap, "points", OUTCOME, within(0, 1.5))
    yield Row("At 50 ns: power", NOT_GIVEN, found["power_W"], "W", OUTCOME)


def series(lab: Lab) -> Iterator[Row]:
    """The next value of the Hénon map, with the cells driven in parallel.

    Errors are RMS, over the standard deviation of the series. Unlike MNIST, this needs memory.
    """
    run = lab.measure("rc", _RESERVOIR, "henon", {"samples": 300}, series="henon")
    lab.show(run)
    found = run.summary
    for quantity, key in (
        ("Error", "test"),
        ("The same readout with no cells", "no_reservoir"),
        ("A linear readout of the last 20 inputs", "linear"),
        ("The same readout with a digital memory", "software"),
    ):
        yield Row(quantity, NOT_GIVEN, found[f"{key}_nrmse"], "", OUTCOME)
    share = found["test_nrmse"] / min(found["no_reservoir_nrmse"], found["linear_nrmse"])
    yield Row("Error over the better control's", NOT_GIVEN, share, "", OUTCOME, at_most(0.5))


def trade_off(lab: Lab) -> Iterator[Row]:
    """Accuracy against power, for streams of 1 to 6 bits, at the paper's timing.

    As in the paper, the optimum is where a line fitted to the scaled loss of accuracy, plus a
    cubic fitted to the scaled power, is least.
    """
    quick = _SMALLER | {"epochs": 1, "train_images": 20000, "cells": 4}
    run = lab.measure("rc", _RESERVOIR, "", quick, bits="1:6:6", width=_PAPERS_WIDTH)
    lab.show(run, streams=("epochs", "levels", "lengths", "trade-off"))
    lengths = run.streams["lengths"]
    accuracy, power = (
        dict(zip(lengths["bits"].tolist(), lengths[name], strict=True))
        for name in ("test_accuracy", "power")
    )
    yield Row("Optimum", 2.78, run.summary["optimum_bits"], "bits", OUTCOME)
    loss = 100 * (1 - accuracy[3] / accuracy[2])
    yield Row("Relative loss of accuracy from 2 bits to 3", 1.24, loss, "%", OUTCOME)
    yield Row("Power at 3 bits over that at 2", "about 0.5", power[3] / power[2], "", OUTCOME)
    for bits, share in accuracy.items():
        paper = 82.58 if bits == 3 else "in Table I"
        yield Row(f"Accuracy of {bits}-bit streams", paper, 100 * share, "%", OUTCOME)
    for bits, watts in power.items():
        paper = 287e-6 if bits == 3 else "in Table I"
        yield Row(f"Power of {bits}-bit streams", paper, watts, "W", OUTCOME)
