"""The CBRAM reservoir computer."""

from collections.abc import Iterator

from labctl.reproduction.lab import Lab
from labctl.reproduction.rows import NOT_GIVEN, OUTCOME, Row, at_least, within

_RESERVOIR = "array-reservoir:cbram-fast"
_SMALLER = {"epochs": 2, "test_images": 1000, "cells": 8, "shots": 16}


def rc(lab: Lab) -> Iterator[Row]:
    """MNIST by reservoir computing with streams of 3 bits.

    The images reuse a pool of responses of working cells, to pulses of 50 ns where the paper has
    100 ns. Power is by our own definition: the streams, their reads and the readout's products.
    """
    run = lab.measure("rc", _RESERVOIR, "", _SMALLER)
    lab.show(run)
    found = run.summary
    ours, software = 100 * found["test_accuracy"], 100 * found["software_accuracy"]
    yield Row("Test accuracy", 82.58, ours, "%", OUTCOME, at_least(88))
    yield Row("The same readout in software", NOT_GIVEN, software, "%", OUTCOME)
    yield Row("Gap to software", NOT_GIVEN, software - ours, "points", OUTCOME, within(0, 1.5))
    yield Row("Power", 287e-6, found["power_W"], "W", OUTCOME)
    yield Row("Of which the reservoir", NOT_GIVEN, found["reservoir_power_W"], "W", OUTCOME)


def trade_off(lab: Lab) -> Iterator[Row]:
    """Accuracy against power, for streams of 1 to 6 bits.

    As in the paper, the optimum is where a line fitted to the scaled loss of accuracy, plus a
    cubic fitted to the scaled power, is least.
    """
    quick = _SMALLER | {"epochs": 1, "train_images": 20000, "cells": 4}
    run = lab.measure("rc", _RESERVOIR, "", quick, bits="1:6:6")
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
