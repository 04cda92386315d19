"""Processor time of each procedure with its defaults, on its own emulated bench, beyond start-up.

python benchmarks/default_runs.py [NAME ...]

The time includes the run's file and its analyses. Each procedure is run twice in one process, and
the second run is judged, so that imports and the loading of compiled loops are left out.
"""

import sys
import tempfile
import time
from pathlib import Path

import labctl
from labctl.plugins.procedures import NETWORKS, all_procedures

TARGET = 1.0  # seconds


def processor_time(name: str, file: Path, seed: int) -> float:
    began = time.process_time()
    labctl.run(name, out=file, seed=seed, progress=False)
    return time.process_time() - began


def main(names: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name in names or sorted(all_procedures().keys() - set(NETWORKS)):
            first, second = (processor_time(name, Path(folder, f"{name}{n}.h5"), 1) for n in (0, 1))
            mark = "  SLOW" if second > TARGET else ""
            print(f"{name:<16}{second:6.2f} s  (the first run {first:.2f} s){mark}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
