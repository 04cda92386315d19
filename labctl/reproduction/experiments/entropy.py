"""Random bits from the Fe-diodes' noise, and the CMOS latch that the paper compares them with."""

from collections.abc import Iterator
from typing import Any

from labctl.plotting import Axis
from labctl.reproduction.experiments.bayesnn import SMALL_TRAINING
from labctl.reproduction.experiments.fe_diode import ARRAY
from labctl.reproduction.lab import Lab
from labctl.reproduction.rows import BUILT_IN, NOT_GIVEN, OUTCOME, Row, at_least, exactly

_BITS = 5_000_000
_SOURCES = {"Fe-diode": ARRAY, "Latch": "array-latch:fe-diode"}
_BY_CHANCE = 90  # of 100 lags, fewer lie inside a 95 % band about once in 100 trials


def _tests_failed(found: dict[str, Any]) -> int:
    return len(found["sp800_22_tests_failed"] or ())


def random_bits(lab: Lab) -> Iterator[Row]:
    """Noise against read voltage, and 5 Mbit through the NIST tests.

    Simulated bits come from a seeded generator, so they test the pipeline and not a device. On
    5 Mbit the result of SP 800-90B cannot exceed 0.9984, so the paper's figure stands beside the
    plain min-entropy, which sees only bias.
    """
    run = lab.measure("entropy", ARRAY, bits=_BITS)
    lab.show(run)
    found, noise = run.summary, run.streams["calibration"]["noise"]
    yield Row("Range of σ by read voltage", "tunable", noise.max() / noise.min(), "", BUILT_IN)
    yield Row("SP 800-22 tests failed", 0, _tests_failed(found), "", BUILT_IN, exactly(0))
    yield Row("SP 800-22 tests passed", NOT_GIVEN, found["sp800_22_tests_passed"], "", BUILT_IN)
    yield Row("Plain min-entropy", 0.99965, found["plain_min_entropy"], "", BUILT_IN)
    yield Row("Min-entropy by SP 800-90B", 0.99965, found["sp800_90b_min_entropy"], "", BUILT_IN)
    for name, key in (("Lags", "autocorrelation"), ("Pairs of cells", "source_correlation")):
        inside = 100 * found[f"{key}_inside_band_share"]
        quantity = f"{name} with correlation inside the 95 % band"
        yield Row(quantity, "independent", inside, "%", BUILT_IN, at_least(_BY_CHANCE))


def temperature(lab: Lab) -> Iterator[Row]:
    """Min-entropy and MNIST accuracy against temperature, for Fe-diodes and for latches.

    Each point is 5 Mbit and a training of 3 epochs, with the weights at that temperature too. The
    Fe-diodes' bits are the same at every temperature by construction, and the latch's constants
    are assumed. The paper finds the latch worse in the cold. The last rows make that comparison
    with whole trainings, because a short one has too little weight noise for its source to matter.
    """
    across = Axis("temperature", "degC")
    entropies = lab.panel("Plain min-entropy", across, Axis("bits per bit"))
    accuracies = lab.panel("MNIST accuracy", across, Axis("accuracy", "%"))
    temperatures = lab.size((-40, 25, 85, 125), (-40, 125), "two temperatures")
    for source, bench in _SOURCES.items():
        entropy, accuracy = [], []
        for celsius in temperatures:
            label, where = f"{source}_{celsius}C", f"{source} at {celsius} °C"
            bits = lab.measure(
                "entropy", bench, label, {"bits": 100_000}, bits=_BITS, temperature=celsius
            ).summary
            training = lab.measure(
                "bayesnn",
                bench,
                label,
                SMALL_TRAINING,
                epochs=3,
                compare=False,
                temperature=celsius,
            ).summary
            entropy.append(bits["plain_min_entropy"])
            accuracy.append(100 * training["test_accuracy"])
            paper = "steady" if source == "Fe-diode" else "falls as it cools"
            yield Row(f"{where}: plain min-entropy", paper, entropy[-1], "", BUILT_IN)
            standard = bits["sp800_90b_min_entropy"]
            yield Row(f"{where}: by SP 800-90B", paper, standard, "", BUILT_IN)
            failed = _tests_failed(bits)
            yield Row(f"{where}: SP 800-22 tests failed", NOT_GIVEN, failed, "", BUILT_IN)
            yield Row(f"{where}: MNIST accuracy", "not printed", accuracy[-1], "%", OUTCOME)
        entropies.line(temperatures, entropy, source)
        accuracies.line(temperatures, accuracy, source)
    diode, latch = (
        lab.measure("bayesnn", bench, f"{source}_whole", SMALL_TRAINING, temperature=-40).summary
        for source, bench in _SOURCES.items()
    )
    loss = 100 * (diode["test_accuracy"] - latch["test_accuracy"])
    yield Row("Accuracy that the latch loses at -40 °C", "a loss", loss, "points", OUTCOME)
    loss = 100 * (latch["shifted_error_share"] - diode["shifted_error_share"])
    yield Row("What it loses on rotated and noisy images", NOT_GIVEN, loss, "points", OUTCOME)
    added = latch["calibration_error"] - diode["calibration_error"]
    yield Row("Calibration error that it adds there", NOT_GIVEN, added, "", OUTCOME)
