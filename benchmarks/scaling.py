"""Processor time and peak memory of each measurement and analysis, at one size and ten times it.

    python benchmarks/scaling.py [--via api|cli] [--keep FOLDER] [A ROW'S NAME, OR ITS START ...]

Rows are `run NAME`, `analyze NAME` and `randomness`, at the usual size, and `odd NAME` for awkward
inputs. `odd long-noise` ends at 100 million samples, and `odd wear` at a million cycles.

Each figure comes from a process of its own. The command's is the whole process. The call's leaves
out imports, and its memory is the rise above theirs. Growth is the call's at ten times the size
over that at the first, or else the command's. Anything that grows faster than the job is marked.
"""

import argparse
import contextlib
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from scaling_rows import ROWS, Job, Made, Measure

SCALES = (1, 10)
TOO_FAST = 13  # times; what is beyond ten allows for scatter
LEAST_SECONDS, LEAST_MB = 0.05, 10  # a smaller figure is mostly scatter
MB = 1e6 if sys.platform == "darwin" else 1e6 / 1024  # in the units of ru_maxrss


def apart(function, *arguments):
    """A child inherits its parent's peak memory, so this process never imports labctl."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def missing_rows() -> set[str]:
    from labctl.analysis.core.registry import all_analyses
    from labctl.plugins.procedures import NETWORKS, all_procedures

    runs = {f"run {name}" for name in all_procedures() if name not in NETWORKS}
    return (runs | {f"analyze {name}" for name in all_analyses()}) - ROWS.keys()


def call(job: Job, path: Path) -> tuple[float, float]:
    import importlib

    import numpy as np

    import labctl
    from labctl.analysis.core.registry import all_analyses
    from labctl.plugins.procedures import all_procedures

    all_procedures(), all_analyses()
    for module in ("scipy.optimize", "scipy.ndimage", "labctl.running.runner"):
        importlib.import_module(module)
    if job.name in ("entropy", "randomness"):
        from labctl.randomness.assessment import assess

        assess(np.resize(np.uint8([0, 1, 1]), 10_000))  # loads the compiled loops
    began, held = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    if isinstance(job, Measure):
        labctl.run(job.name, job.bench, out=path, seed=1, progress=False, **job.values)
    elif job.name == "randomness":
        assess(np.unpackbits(np.fromfile(path, np.uint8)))
    else:
        labctl.analyse(labctl.load(path), job.name, **job.values)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.process_time() - began, (peak - held) / MB


def command(job: Job, path: Path) -> tuple[float, float]:
    words = [f"{name}={value}" for name, value in job.values.items()]
    if isinstance(job, Measure):
        bench = ["--bench", job.bench] if job.bench else []
        words = ["run", job.name, *words, *bench, "--out", path, "--seed", "1"]
    else:
        words = (
            [job.name, path] if job.name == "randomness" else ["analyze", path, job.name, *words]
        )
    with tempfile.TemporaryFile("w+") as output:
        line = [sys.executable, "-m", "labctl", *words]
        process = subprocess.Popen(line, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        _, process.returncode, used = os.wait4(process.pid, 0)
        if process.returncode:
            output.seek(0)
            raise RuntimeError(output.read())
    return used.ru_utime + used.ru_stime, used.ru_maxrss / MB


def input_of(source: Measure | Made, folder: Path) -> Path:
    if not (path := folder / source.file_name).exists():
        apart(call, source, path) if isinstance(source, Measure) else apart(source.write, path)
    return path


def cost(job: Job, via: str, folder: Path) -> tuple[float, float]:
    if isinstance(job, Measure):
        (path := folder / job.file_name).unlink(missing_ok=True)
    else:
        path = input_of(job.source, folder)
    return apart(call, job, path) if via == "api" else command(job, path)


def row(name: str, ways: list[str], folder: Path) -> str:
    costs = [[cost(ROWS[name](scale), via, folder) for scale in SCALES] for via in ways]
    cells = "".join(f"{seconds:8.2f}{peak:6.0f}" for way in costs for seconds, peak in way)
    growth = [
        large / max(small, least)
        for small, large, least in zip(*costs[0], (LEAST_SECONDS, LEAST_MB), strict=True)
    ]
    mark = "  TOO FAST" if max(growth) > TOO_FAST else ""
    return f"{name:28}{cells}{growth[0]:8.1f}{growth[1]:6.1f}{mark}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("rows", nargs="*", default=[""], help="such as odd, or 'run iv'")
    parser.add_argument("--via", choices=("api", "cli"), help="only one of the two")
    parser.add_argument("--keep", type=Path, help="keep the input files here, for the next time")
    arguments = parser.parse_args()
    os.environ.pop("LABCTL_BENCH", None)
    if missing := apart(missing_rows):
        sys.exit(f"scaling_rows.py has no row for: {', '.join(sorted(missing))}.")
    starts = tuple(word for word in arguments.rows if word not in ROWS)
    if not (names := [name for name in ROWS if name in arguments.rows or name.startswith(starts)]):
        sys.exit(f"There is no such row. Choose from: {', '.join(ROWS)}.")
    ways = [arguments.via] if arguments.via else ["api", "cli"]
    headings = [f"{via} × {scale}" for via in ways for scale in SCALES] + ["growth"]
    print(f"{'Simulated':28}" + "".join(f"{heading:>14}" for heading in headings))
    print(" " * 28 + f"{'s':>8}{'MB':>6}" * len(headings))
    kept = contextlib.nullcontext(arguments.keep)
    with kept if arguments.keep else tempfile.TemporaryDirectory() as folder:
        Path(folder).mkdir(exist_ok=True)
        for name in names:
            print(row(name, ways, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
