"""Peak memory of simulated endurance runs of growing length, as tracemalloc sees it.

    python benchmarks/endurance_memory.py

Tracing slows a run severalfold, so the million cycles are timed in a run of their own.
"""

import tempfile
import time
import tracemalloc
from pathlib import Path

import labctl

RUNS = (("log", 100), ("log", 10_000), ("log", 1_000_000), ("every", 50), ("every", 400))


def cycle(reads: str, cycles: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "run.h5")
        run = labctl.run("endurance", "sim:b1500:rram", out=out, seed=1, reads=reads, cycles=cycles)
    if run.summary["cycles"] != cycles:
        raise RuntimeError(f"The cell failed after {run.summary['cycles']:,} cycles.")


def peak_bytes(reads: str, cycles: int) -> int:
    tracemalloc.start()
    try:
        cycle(reads, cycles)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


if __name__ == "__main__":
    cycle("log", 10)  # so that imports are not counted
    began = time.process_time()
    cycle("log", 1_000_000)
    print(f"A million cycles, log-spaced: {time.process_time() - began:.1f} s of processor time")
    for reads, cycles in RUNS:
        print(f"{cycles:>9,} cycles, reads={reads:5}: {peak_bytes(reads, cycles) / 1e6:.2f} MB")
