"""Peak memory of the noise analysis of one record of 100 million samples.

    python benchmarks/noise_memory.py [SAMPLES]

It writes 400 MB of white noise to a temporary run, and analyses that in a process of its own.
The peak is the whole process's resident memory, Python and its libraries included.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import labctl
from labctl.storage.create import Header
from labctl.storage.recorder import Recorder
from procedures.streams import Column

INTERVAL, DEVIATION, BLOCK = 1e-6, 1e-11, 1_000_000


def write(path: Path, samples: int) -> None:
    record = {"first": 0, "condition": 0, "reference": 0, "interval": INTERVAL}
    streams = {
        "samples": {"current": Column("A", "f4")},
        "records": {name: Column(dtype=type(value).__name__) for name, value in record.items()},
    }
    recorder, rng = Recorder(path, Header("white-noise", streams, True)), np.random.default_rng(1)
    recorder.record("records", **record)
    for first in range(0, samples, BLOCK):
        recorder.record("samples", current=rng.normal(1e-8, DEVIATION, min(BLOCK, samples - first)))
    recorder.close()


def analyse(path: Path) -> None:
    result = labctl.analyse(labctl.load(path), "noise")
    unit = 1 if sys.platform == "darwin" else 1024
    peak = unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    ratio = result["white_A2_per_Hz"][0] / (2 * INTERVAL * DEVIATION**2)
    print(
        f"{result['samples'][0]:,} samples: peak {peak / 1e6:.0f} MB, "
        f"{time.process_time():.0f} s of processor time, density {ratio:.4f} of the true one"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "run.h5")
        samples = int(float(sys.argv[1])) if len(sys.argv) > 1 else 100_000_000
        for target, arguments in ((write, (path, samples)), (analyse, (path,))):
            process = multiprocessing.get_context("spawn").Process(target=target, args=arguments)
            process.start()
            process.join()
