"""The 9 × 3 transistor network."""

from collections.abc import Iterator

import numpy as np

from labctl.benches.connect import open_bench
from labctl.learning.ann.letters import letters
from labctl.plotting import Axis
from labctl.reproduction.lab import Lab
from labctl.reproduction.rows import FITTED, NOT_GIVEN, OUTCOME, Row, at_least
from labctl.storage.reader import Run

_ARRAYS = 20


def ann(lab: Lab) -> Iterator[Row]:
    """The 9 × 3 network on z, v and n.

    Trained through the B1500A's and the switch matrix's emulators, on devices with spread. The
    paper prints no bitmaps, so they are ours. Images are applied to the drains, as in the paper.
    One array can be right by luck, so the means are over further arrays, simulated in bulk and
    scored on read-back conductances.
    """
    run = lab.measure("ann", "b1500-9x3:transistor", character_map=True, images="drains")
    lab.show(run)
    _draw_outputs(lab, run)
    found, epochs = run.summary, run.streams["epochs"]

    def accuracy(epoch: int, noise: float) -> float:
        rows = (epochs["epoch"] == epoch) & (epochs["noise"] == noise)
        return 100 * float(epochs["accuracy"][rows][0])

    # Random conductances can tell three letters apart by luck.
    yield Row("Clean images, before training", NOT_GIVEN, accuracy(0, 0), "%", OUTCOME)
    yield Row("Clean images, epoch 4", 100, accuracy(4, 0), "%", OUTCOME, at_least(100))
    late = "85 % by epoch 19"
    yield Row("σ = 0.4, epoch 10", late, accuracy(10, 0.4), "%", OUTCOME, at_least(99))
    yield Row("σ = 0.4, at the end", 85, 100 * found["test_accuracy"], "%", OUTCOME)
    yield Row("σ = 0.4, in software", 100, 100 * found["software_accuracy"], "%", OUTCOME)
    yield Row("Highest conductance", "about 5 µS", found["highest_conductance_S"], "S", FITTED)
    yield Row("ΔG at the end", "helps up to 100", found["conductance_ratio"], "", FITTED)
    yield Row("Contrast of the character map", "about 10,000", found["map_contrast"], "", FITTED)
    yield Row("Pulses, with the map's", NOT_GIVEN, run.cost["pulses"], "", OUTCOME)
    yield Row("Bench time", NOT_GIVEN, run.cost["bench_s"], "s", OUTCOME)
    yield from _means(lab)


def _means(lab: Lab) -> Iterator[Row]:
    found = []
    for number in range(count := lab.size(_ARRAYS, 2, "2 arrays in the means")):
        with open_bench("sim:array-9x3:transistor", (_ARRAYS * lab.seed + number) % 2**32) as bench:
            found.append(lab.measure("ann", bench, f"array {number + 1}", epochs=10).summary)
    for quantity, key in (
        ("clean, before training", "untrained_clean_accuracy"),
        ("σ = 0.4, before training", "untrained_accuracy"),
        ("σ = 0.4, epoch 10", "test_accuracy"),
    ):
        scores = 100 * np.array([each[key] for each in found])
        error = float(scores.std(ddof=1) / np.sqrt(count))
        yield Row(
            f"Mean of arrays: {quantity}", NOT_GIVEN, scores.mean(), "%", OUTCOME, error=error
        )


def _draw_outputs(lab: Lab, run: Run) -> None:
    """From the read-back conductances. The run's own figure has the drain currents for z."""
    clean, maps = letters(3, 0, np.random.default_rng(0)), run.streams["maps"]
    for label, letter in ((1, "v"), (2, "n")):
        currents = clean.inputs[clean.labels == label][0] @ maps["map"]
        title = f"Summed currents for a clean {letter}, from the conductances"
        panel = lab.panel(title, Axis("epoch", whole=True), Axis("current", "A"))
        for output, current in zip("zvn", currents.T, strict=True):
            panel.line(maps["epoch"], current, f"output {output}")
