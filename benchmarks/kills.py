"""Kills a running measurement at random moments, and checks what each file still holds.

python benchmarks/kills.py [COUNT]
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import labctl

WRITER = """
import sys, time, labctl
with labctl.open_bench("sim:b1500:resistor") as bench:
    streams, session = {"rows": {"number": "", "time": "s", "current": "A"}}, labctl.session
    print(flush=True)
    with session(bench, "kill", streams, out=sys.argv[1]) as run:
        for number in range(10**9):
            current = bench.smu.spot(labctl.Spot("top", 1, 1e-3)).current["top"]
            run.record("rows", number=number, time=time.time(), current=current)
"""


def kill_once(path: Path, delay: float) -> float | None:
    """The age of the newest row that is missing, or None if the kill came before the file."""
    with subprocess.Popen([sys.executable, "-c", WRITER, path], stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        began = time.time()
        time.sleep(delay)
        writer.kill()
        killed = time.time()
    if not path.exists():
        return None
    run = labctl.load(path)
    rows = run.streams["rows"]
    assert run.status == "interrupted"
    assert np.array_equal(rows["number"], np.arange(rows.rows))
    assert np.allclose(rows["current"], 1e-4, rtol=0.01)
    return killed - max(rows["time"], default=began)


def main() -> None:
    count = int(sys.argv[1]) if sys.argv[1:] else 60
    with tempfile.TemporaryDirectory() as folder:
        # A third of the kills fall while the file is being made.
        delays = [random.uniform(0, 0.04 if kill % 3 == 0 else 2) for kill in range(count)]
        ages = [kill_once(Path(folder) / f"{n}.h5", delay) for n, delay in enumerate(delays)]
    opened = [age for age in ages if age is not None]
    print(
        f"{count} kills: {count - len(opened)} before the file existed, {len(opened)} files opened"
    )
    print(f"Oldest row lost: {max(opened):.2f} s before the kill")


if __name__ == "__main__":
    main()
