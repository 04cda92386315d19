"""Times `labctl find` over many runs, each time as a whole command.

    python benchmarks/catalogue_scaling.py [RUNS] [FOLDER]

The runs are copies of 20 simulated ones of four procedures. 10,000 take about 3 GB, in a temporary
folder unless one is named. Processor time includes that of workers, and is known on POSIX only.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import labctl

PROCEDURES = {
    "iv": {"points": 21},
    "endurance": {"cycles": 10},
    "retention": {"duration": "10 s", "points": 5},
    "pulse": {},
}
QUERY = ["sample=W3", "procedure=iv", "set_voltage_V<-0.5"]


def fill(folder: Path, count: int) -> None:
    originals = [
        labctl.run(
            name,
            "sim:b1500:rram",
            out=folder / f"{name}-{wafer}.h5",
            seed=wafer,
            sample=f"W{wafer}",
            device="A1",
            labels={"area": "25 um2", "position": (wafer, 0)},
            **values,
        ).path
        for name, values in PROCEDURES.items()
        for wafer in range(5)
    ]
    for number in range(count - len(originals)):
        (day := folder / f"day-{number // 300}").mkdir(exist_ok=True)
        shutil.copyfile(originals[number % len(originals)], day / f"{number}.h5")
    time.sleep(3)  # the index does not trust a file that has only just changed


def timed(what: str, *words: object) -> None:
    before, began = os.times(), time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, words)], capture_output=True, check=True)
    wall, processor = time.perf_counter() - began, sum(os.times()[2:4]) - sum(before[2:4])
    print(f"{what:34}{wall:7.2f} s{processor:7.2f} s of processor{len(done.stdout):12,} bytes")


def main(count: str = "10000", kept: str = "") -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["LABCTL_CACHE"] = scratch
        if not (folder := Path(kept or Path(scratch, "runs"))).exists():
            fill(folder, int(count))
        find = "-m", "labctl", "find", folder
        timed("first find", *find, *QUERY)
        timed("repeated find", *find, *QUERY)
        timed("repeated find, every run listed", *find)
        timed("the same with --json", *find, "--json")
        timed("labctl.table of every run", "-c", f"import labctl; labctl.table({str(folder)!r})")


if __name__ == "__main__":
    main(*sys.argv[1:])
