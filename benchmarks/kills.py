"""Kills runs of several kinds at random moments, and checks what each file still holds.

    python benchmarks/kills.py [COUNT]

A run reports each block once it is flushed, with a checksum of all its rows so far. After the kill
the file must open and hold those rows, its checkpoint must load, and a recovered copy must open in
plain h5py. Half of the runs are also read while they are written.
"""

import itertools
import multiprocessing
import random
import sys
import tempfile
import time
import zlib
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np

import labctl
from labctl.plugins.procedures import find_procedure
from labctl.running.resuming import resumed_spec
from labctl.running.runner import RunHooks, carry_out
from labctl.running.sessions import Session
from labctl.running.spec import RunSpec
from labctl.storage.checkpoints import checkpoint_path, load_checkpoint
from labctl.storage.recovery import recover

COUNTED = {"number": "", "time": "s", "pair": labctl.Column(dtype="i8", shape=(2,))}
OWN_LOOPS = {  # rows at a time, and blocks between checkpoints
    "single rows": (1, None),
    "large blocks": (20_000, None),
    "checkpoints": (100, 3),
}
PROCEDURES = {
    "iv": ("sim:b1500:resistor", {"cycles": 10**5}),
    "endurance": ("sim:b1500:fe-diode", {"cycles": 10**9}),
    "pulse": ("sim:k4200:resistor", {"set_pulses": 1, "reset_pulses": 1}),  # so short that it ends
}
STATE = 500_000  # numbers in a checkpoint


def report_flushes(session: Session, pipe) -> None:
    rows, sums = Counter(), defaultdict(dict)

    def report(stream, block):
        for name, values in block.items():
            sums[stream][name] = zlib.crc32(values.tobytes(), sums[stream].get(name, 0))
        rows[stream] += len(values)
        pipe.send((stream, rows[stream], sums[stream]))

    session.subscribers.append(report)


def count_up(path: Path, pipe, step: int, checkpoint_every: int | None) -> None:
    with labctl.open_bench("sim:b1500:resistor") as bench:
        pipe.send(None)
        with labctl.session(bench, "count", {"rows": COUNTED}, out=path) as session:
            report_flushes(session, pipe)
            for block in itertools.count():
                number = np.arange(block * step, (block + 1) * step)
                pair = np.column_stack([number, -number])
                session.record("rows", number=number, time=time.time(), pair=pair)
                if checkpoint_every and block % checkpoint_every == 0:
                    session.log(f"Block {block}")
                    session.checkpoint({"rows": np.full(STATE, number[-1] + 1)})


def write(kind: str, path: Path, pipe) -> None:
    if kind in OWN_LOOPS:
        count_up(path, pipe, *OWN_LOOPS[kind])
        return
    name, values = PROCEDURES[kind]
    with labctl.open_bench(name) as bench:
        spec = RunSpec(find_procedure(kind), values, bench, out=path)
        pipe.send(None)
        carry_out(spec, RunHooks(on_start=lambda _, session: report_flushes(session, pipe)))


def check_counting(run: labctl.Run) -> None:
    """Every row that a reader gets must be right, flushed or not."""
    if stream := run.streams.get("rows"):
        number = np.arange(stream.rows)
        assert np.array_equal(stream["number"], number)
        assert np.array_equal(stream["pair"], np.column_stack([number, -number]))


def check(kind: str, path: Path, flushed: dict) -> labctl.Run:
    run = labctl.load(path)
    assert run.status in ("interrupted", "finished")
    check_counting(run)
    for name, (rows, sums) in flushed.items():
        assert run.streams[name].rows >= rows
        for column, checksum in sums.items():
            assert zlib.crc32(run.streams[name][column][:rows].tobytes()) == checksum
    if checkpoint_path(path).exists() and kind in PROCEDURES:
        with resumed_spec(run).prepared() as procedure:
            procedure.check()
    elif checkpoint_path(path).exists():
        (rows,) = np.unique(load_checkpoint(path)["procedure"]["rows"])
        assert run.streams["rows"].rows >= rows
    recover(path, copy := path.with_stem("copy"))
    with h5py.File(copy) as file:
        for name, stream in run.streams.items():
            assert {len(column) for column in file["streams"][name].values()} == {stream.rows}
    return run


def kill_once(context, kind: str, path: Path, tally: Counter) -> float:
    """Returns the age of the oldest row that was lost, where rows carry their time."""
    reports, pipe = context.Pipe(duplex=False)
    writer = context.Process(target=write, args=(kind, path, pipe))
    writer.start()
    pipe.close()
    try:
        reports.recv()
        # A third of the kills fall while the file is being made, or soon after.
        due = time.time() + random.uniform(0, random.choice([0.04, 0.4, 0.9]))
        reading = random.random() < 0.5
        while time.time() < due:
            if reading and path.exists():
                check_counting(labctl.load(path))
                tally["reads during a run"] += 1
            time.sleep(0.002)
    finally:
        writer.kill()
        killed = time.time()
        writer.join()
    flushed = {}
    with reports, suppress(EOFError):
        while True:
            stream, *flushed[stream] = reports.recv()
    if not path.exists():
        assert not flushed
        tally["kills before the file had its name"] += 1
        return 0
    run = check(kind, path, flushed)
    tally[f"files that opened as {run.status}"] += 1
    tally["flushed rows found"] += sum(rows for rows, _ in flushed.values())
    tally["checkpoints that loaded"] += checkpoint_path(path).exists()
    return killed - run.streams["rows"]["time"][-1] if flushed and kind in OWN_LOOPS else 0


def main(count: str = "300") -> None:
    # A fork starts at once, with all that this process has imported.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    with tempfile.TemporaryDirectory() as folder:
        for analyser in ("b1500", "k4200"):
            labctl.run("iv", f"sim:{analyser}:resistor", out=Path(folder, analyser), points=3)
    tally, oldest = Counter(), 0.0
    for kind in itertools.islice(itertools.cycle([*OWN_LOOPS, *PROCEDURES]), int(count)):
        with tempfile.TemporaryDirectory(suffix=" Å") as folder:
            oldest = max(oldest, kill_once(context, kind, Path(folder, "run µ.h5"), tally))
    print(f"{count} kills, and no flushed row lost. Oldest other row lost: {oldest:.2f} s.")
    print(*(f"{number:>12,} {what}" for what, number in sorted(tally.items())), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
