"""The transistor network on the emulated B1500A and matrix, beside the paper's. Simulated.

Usage: python benchmarks/ann_paper.py
"""

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

import labctl
from labctl.storage.reader import Run


class Row(NamedTuple):
    quantity: str
    paper: str
    ours: float
    target: str = ""


def _percent(run: Run, epoch: int, noise: float) -> float:
    rows = run.streams["epochs"]
    return 100 * float(rows["accuracy"][(rows["epoch"] == epoch) & (rows["noise"] == noise)][0])


def _rows(run: Run) -> list[Row]:
    summary = run.summary
    return [
        Row("clean, epoch 4 (%)", "100", _percent(run, 4, 0), "100"),
        Row("σ = 0.4, epoch 10 (%)", "85 by epoch 19", _percent(run, 10, 0.4), "≥ 99"),
        Row("σ = 0.4, at the end (%)", "85", 100 * summary["test_accuracy"]),
        Row("σ = 0.4, in software (%)", "100", 100 * summary["software_accuracy"]),
        Row("highest conductance (µS)", "5", 1e6 * summary["highest_conductance_S"]),
        Row("ΔG", "about 100", summary["conductance_ratio"]),
        Row("contrast of the character map", "about 10,000", summary["map_contrast"]),
        Row("pulses, the map's included", "", run.cost["pulses"]),
        Row("bench time (s)", "", run.cost["bench_s"]),
    ]


def reproduce(
    folder: Path, seeds: Iterable[int] = (1, 2, 3), bench: str = "sim:b1500-9x3:transistor"
) -> list[Row]:
    """Means over the seeds. The runs are stored in `folder`."""
    tables = []
    for seed in seeds:
        out = folder / f"ann-{seed}.h5"
        run = labctl.run("ann", bench, out=out, seed=seed, progress=False, character_map=True)
        tables.append(_rows(run))
    return [
        rows[0]._replace(ours=float(np.mean([row.ours for row in rows])))
        for rows in zip(*tables, strict=True)
    ]


def main() -> None:
    with TemporaryDirectory() as folder:
        rows = reproduce(Path(folder))
    print(f"{'SIMULATED':34}{'paper':>16}{'labctl':>10}{'target':>10}")
    for quantity, paper, ours, target in rows:
        print(f"{quantity:34}{paper:>16}{ours:>10.5g}{target:>10}")


if __name__ == "__main__":
    main()
