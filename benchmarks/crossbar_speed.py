"""Line resistance against badcrossbar: agreement and speed, taking turns on one thread.

    python benchmarks/crossbar_speed.py PYTHON

PYTHON is the interpreter of an environment that has badcrossbar. Times are processor times.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from simulated_backends.line_resistance import effective_conductance

SIZE, VECTORS, SEGMENT, TURNS = 256, 1000, 1.0, 2

PEER = """
import logging, os, sys, time
os.environ["OPENBLAS_NUM_THREADS"] = "1"
import badcrossbar, numpy as np
logging.disable()
job = np.load(sys.argv[1])
voltages, resistances, segment = job["voltages"].T, 1 / job["conductance"], float(job["segment"])
start = time.process_time()
solution = badcrossbar.compute(
    voltages, resistances, segment, node_voltages=False, all_currents=False
)
np.savez(sys.argv[1], seconds=time.process_time() - start, currents=solution.currents.output)
"""


def main(python: str) -> None:
    rng = np.random.default_rng(1)
    effective_conductance(np.ones((2, 2)), SEGMENT)  # imports scipy
    for _ in range(TURNS):
        conductance = rng.uniform(10e-6, 400e-6, (SIZE, SIZE))
        voltages = rng.uniform(0, 0.2, (VECTORS, SIZE))
        with tempfile.TemporaryDirectory() as folder:
            job = Path(folder) / "job.npz"
            np.savez(job, conductance=conductance, voltages=voltages, segment=SEGMENT)
            subprocess.run([python, "-c", PEER, job], check=True)
            with np.load(job) as answer:
                theirs, expected = float(answer["seconds"]), answer["currents"]
        with threadpool_limits(1):
            start = time.process_time()
            currents = voltages @ effective_conductance(conductance, SEGMENT)
            ours = time.process_time() - start
        print(
            f"badcrossbar {theirs:.1f} s, labctl {ours:.2f} s: {theirs / ours:.0f} times faster. "
            f"Largest relative difference {np.abs(currents / expected - 1).max():.1e}."
        )


if __name__ == "__main__":
    main(sys.argv[1])
