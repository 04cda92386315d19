"""The Bayesian network's accuracy and uncertainty on simulated arrays, as the mean of three seeds.

python benchmarks/bayesnn_accuracy.py [ROW ...] [--fashion FOLDER]

Each row takes one to six minutes on one core.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import labctl

SEEDS = 1, 2, 3
FIGURES = (
    "test_accuracy",
    "software_accuracy",
    "deterministic_accuracy",
    "calibration_error",
    "outlier_auroc",
    "rotated_error_share",
    "deterministic_rotated_error_share",
    "noisy_error_share",
    "deterministic_noisy_error_share",
    "pulsed_share",
    "train_samples_per_s",
    "pulses",
    "energy_J",
    "bench_s",
)


def rows(fashion: str) -> dict[str, dict[str, object]]:
    return {
        "mnist": {"outliers": fashion},
        "fashion": {"dataset": fashion, "compare": False},
        "levels": {"levels": 4, "compare": False},
        "chip": {"network": "chip", "compare": False, "bench": "sim:array-stack:fe-diode"},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="ROW", help=", ".join(rows("")))
    parser.add_argument("--fashion", default="fashion-mnist", help="default: fetch it")
    arguments = parser.parse_args()
    table = rows(arguments.fashion)
    for name in arguments.names or table:
        values, results = {"bench": "sim:array:fe-diode"} | table[name], []
        for seed in SEEDS:
            with tempfile.TemporaryDirectory() as folder:
                run = labctl.run("bayesnn", out=Path(folder) / "run.h5", seed=seed, **values)
                results.append(run.summary | run.cost)
        print(f"{name} (SIMULATED): {values}")
        for key in filter(results[0].__contains__, FIGURES):
            each = [result[key] for result in results]
            listed = ", ".join(f"{value:.4g}" for value in each)
            print(f"  {key:34} {np.mean(each):<10.4g} ({listed})", flush=True)


if __name__ == "__main__":
    main()
