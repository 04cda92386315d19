"""The CBRAM reservoir computer, beside the paper's. Simulated.

Usage: python benchmarks/rc_paper.py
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


def _train(out: Path, seed: int, bench: str, bits: str = "3") -> Run:
    return labctl.run("rc", bench, out=out, seed=seed, progress=False, bits=bits)


def reproduce(
    folder: Path, seeds: Iterable[int] = (1, 2, 3), bench: str = "sim:array-reservoir:cbram-fast"
) -> list[Row]:
    """Streams of 3 bits: means over the seeds. The runs are stored in `folder`."""
    runs = [_train(folder / f"rc-{seed}.h5", seed, bench) for seed in seeds]

    def mean(key: str) -> float:
        return float(np.mean([run.summary[key] for run in runs]))

    ours, software = 100 * mean("test_accuracy"), 100 * mean("software_accuracy")
    return [
        Row("accuracy, 3 bits (%)", "82.58", ours, "≥ 88"),
        Row("points under software", "", software - ours, "≤ 1.5"),
        Row("power (µW)", "287", 1e6 * mean("power_W")),
        Row("of which the reservoir (µW)", "", 1e6 * mean("reservoir_power_W")),
    ]


def trade_off(folder: Path, seed: int = 1) -> list[Row]:
    run = _train(folder / "rc-trade-off.h5", seed, "sim:array-reservoir:cbram-fast", "1:6:6")
    lengths, rows = run.streams["lengths"], []
    for name, label, scale in (("test_accuracy", "accuracy (%)", 100), ("power", "µW", 1e6)):
        pairs = zip(lengths["bits"], lengths[name], strict=True)
        rows += [Row(f"{bits}-bit streams: {label}", "", scale * value) for bits, value in pairs]
    return [*rows, Row("optimum (bits)", "2.78", run.summary["optimum_bits"])]


def main() -> None:
    with TemporaryDirectory() as folder:
        rows = reproduce(Path(folder)) + trade_off(Path(folder))
    print(f"{'SIMULATED':34}{'paper':>10}{'labctl':>10}{'target':>10}")
    for quantity, paper, ours, target in rows:
        print(f"{quantity:34}{paper:>10}{ours:>10.4g}{target:>10}")


if __name__ == "__main__":
    main()
