"""Min-entropy and MNIST accuracy against temperature, for simulated Fe-diode cells and latches.

Each row is 5 Mbit and one training, with the source and the array of weights at that temperature.
An argument gives the number of epochs, by default 3.
"""

import sys
import tempfile
from pathlib import Path

import labctl

BENCHES = {"Fe-diode": "sim:array:fe-diode", "Latch": "sim:array-latch:fe-diode"}
TEMPERATURES = (-40, 25, 85, 125)


def summary(procedure, name, celsius, **parameters):
    with tempfile.TemporaryDirectory() as folder, labctl.open_bench(name, seed=1) as bench:
        bench.thermal.settle(celsius)
        out = Path(folder) / "run.h5"
        return labctl.run(procedure, bench, out=out, progress=False, **parameters).summary


def main(epochs=3):
    print("| Source | °C | Plain | SP 800-90B | SP 800-22 tests failed | MNIST |")
    print("| --- " * 6 + "|")
    for source, bench in BENCHES.items():
        for celsius in TEMPERATURES:
            bits = summary("entropy", bench, celsius, bits=5_000_000)
            training = summary("bayesnn", bench, celsius, epochs=epochs)
            failed = len(bits["sp800_22_tests_failed"] or ())
            print(
                f"| {source} | {celsius} | {bits['plain_min_entropy']:.5f} "
                f"| {bits['sp800_90b_min_entropy']:.3f} "
                f"| {failed} of {failed + bits['sp800_22_tests_passed']} "
                f"| {100 * training['test_accuracy']:.2f} % |",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
