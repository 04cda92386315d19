"""Times labctl and its peers on the same work, taking turns on one thread."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from catalogue import ON_REQUEST, ROWS
from harness import Row, Turn
from threadpoolctl import threadpool_info
from worker import OURS

ONE_THREAD = {f"{pool}_NUM_THREADS": "1" for pool in ("OMP", "OPENBLAS", "MKL", "NUMBA")}


def blas_kernels() -> dict[str, str]:
    """NumPy's choice, for all. On a processor that is new to it, the old OpenBLAS in aihwkit's
    wheel would take its slowest kernels."""
    kinds = [lib["architecture"] for lib in threadpool_info() if lib["internal_api"] == "openblas"]
    return {"OPENBLAS_CORETYPE": kinds[0]} if kinds else {}


@contextmanager
def worker(python: str, name: str, folder: str, clock: str) -> Iterator[subprocess.Popen]:
    script = Path(__file__).resolve().with_name("worker.py")
    with subprocess.Popen(
        [Path(python).absolute(), script, name, folder, clock],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        cwd=folder,
        env=os.environ | ONE_THREAD | blas_kernels(),
    ) as process:
        yield process


def take_turn(process: subprocess.Popen, contender: str) -> Turn:
    print(contender, file=process.stdin, flush=True)
    if not (answer := process.stdout.readline()):
        sys.exit(f"The turn of {contender} failed.")
    return Turn(*json.loads(answer))


def race(name: str, row: Row, peers: str, rounds: int, clock: str) -> dict[str, list[Turn]]:
    """A first round, which imports and compiles, is not counted."""
    with (
        tempfile.TemporaryDirectory() as folder,
        row.server(Path(folder)),
        worker(sys.executable, name, folder, clock) as ours,
        worker(peers, name, folder, clock) as theirs,
    ):
        row.prepare(Path(folder))
        processes = {OURS: ours} | dict.fromkeys(row.peers, theirs)
        turns: dict[str, list[Turn]] = {contender: [] for contender in processes}
        for _ in range(1 + rounds):
            for contender, process in processes.items():
                turns[contender].append(take_turn(process, contender))
    return {contender: taken[1:] for contender, taken in turns.items()}


def report(row: Row, turns: dict[str, list[Turn]]) -> bool:
    """Returns whether every target was measured and met."""
    print(f"\n{row.title}")
    all_met, width = True, max(map(len, turns))
    for contender, taken in turns.items():
        seconds, evidence = [turn.seconds for turn in taken], taken[-1].evidence
        if None in seconds:
            print(f"  {contender:{width}}  {evidence}")
            all_met = False
            continue
        typical = median(seconds)
        parts = [f"{typical:.3g} s ({min(seconds):.3g} to {max(seconds):.3g})"]
        if row.amount:
            parts.append(f"{row.amount[0] / typical:,.0f} {row.amount[1]}/s")
        if contender == OURS:
            ours, target = typical, row.limit
            met = target is None or typical <= target
        else:
            parts.append(f"labctl is {typical / ours:.3g} times as fast")
            target = row.peers[contender].target
            met = target is None or typical / ours >= target
        if target:
            parts.append(f"target {target:g} {'met' if met else 'MISSED'}")
        all_met &= met
        print(f"  {contender:{width}}  {', '.join(parts)}; {evidence}", flush=True)
    return all_met


def main() -> int:
    known = ROWS | ON_REQUEST
    parser = argparse.ArgumentParser("python benchmarks/peers", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(known))
    parser.add_argument("--peers", default=sys.executable, metavar="PYTHON", help="has the peers")
    parser.add_argument("--rounds", type=int, default=3, help="the median counts (default 3)")
    parser.add_argument(
        "--clock", choices=["wall", "processor"], default="wall", help="processor, if it is busy"
    )
    arguments = parser.parse_args()
    if strange := set(arguments.rows) - set(known):
        parser.error(f"there is no row {min(strange)}. Choose from {', '.join(known)}.")
    print(
        f"Medians of {arguments.rounds} rounds, in {arguments.clock} time. Devices are simulated."
    )
    met = []
    for name in arguments.rows or ROWS:
        turns = race(name, known[name], arguments.peers, arguments.rounds, arguments.clock)
        met.append(report(known[name], turns))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
