"""Cuts run files short, or zeroes their ends, and checks that no reader invents a value or hangs.

    python benchmarks/truncations.py [CUTS_A_FILE] [RUN.h5 ...]

Without files, it makes runs of every kind. Each damaged file is loaded, with its rows in memory and
left on disk, and recovered. Every twentieth also goes through `show`, `export` and `report`.
"""

import io
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import chdir, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np

import labctl
from labctl.cli import main as command
from labctl.storage import reader
from labctl.storage.hdf5.create import Header
from labctl.storage.recorder import Recorder
from labctl.storage.recovery import recover

PLAN = 'bench = "sim:b1500:resistor"\n[[step]]\nprocedure = "iv"\n'


def make_runs() -> list[Path]:
    rng = np.random.default_rng(0)
    columns = {name: labctl.Column() for name in ("time", "current")}
    columns["status"] = labctl.Column(dtype="u1")
    recorder = Recorder(Path("aborted.h5"), Header("own", {"rows": columns}, True))
    for block in range(12):
        times = np.arange(block * 5000, (block + 1) * 5000)
        recorder.record("rows", time=times, current=rng.normal(size=5000), status=times == 777)
        recorder.note_burst(block, 100)
        recorder.flush()
    shutil.copy("aborted.h5", "killed.h5")  # as a kill would leave it
    recorder.conclude("aborted", {}, {})
    recorder.close()
    recover(Path("killed.h5"), Path("recovered.h5"))
    labctl.run("iv", "sim:b1500:rram", cycles=3, out="finished.h5")
    rows = "".join(f"{n / 100},{n + 1}e-6,note {n}\n" for n in range(2000))
    Path("table.csv").write_text(f"V,I,remark\n{rows}")
    Path("plan.toml").write_text(PLAN)
    quietly("import", "table.csv", "--out", "imported.h5")
    quietly("plan", "plan.toml", "--out", "campaign")
    return [*sorted(Path().glob("*.h5")), Path("campaign/plan.h5")]


def quietly(*words: str) -> int:
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        return command(words)


def verdict(path: Path, whole: labctl.Run, bursts: np.ndarray) -> str:
    with suppress(labctl.Refused):
        if not np.array_equal(reader.load_bursts(path), bursts):
            return "WRONG BURSTS"
    try:
        run = labctl.load(path)
        for name, stream in run.streams.items():
            for column, values in stream.items():
                true = whole.streams[name][column][: stream.rows]
                if not np.array_equal(values, true, equal_nan=values.dtype.kind == "f"):
                    return "FALSE ROWS"
    except labctl.Refused:
        return "refused"
    return "true rows" if any(each.rows for each in run.streams.values()) else "no rows"


def try_cuts(original: Path, count: int, slowest: Counter) -> None:
    data, whole, bursts = original.read_bytes(), labctl.load(original), reader.load_bursts(original)

    def timed(job, *arguments):
        began = time.process_time()  # which a busy machine does not stretch
        result = job(*arguments)
        name = "load" if job is verdict else arguments[0]
        slowest[name] = max(slowest[name], round(time.process_time() - began, 2))
        return result

    for damage in ("cut", "zeroed"):
        tally = Counter()
        for number in range(count):
            near_the_end = len(data) - 1 - int(len(data) ** random.random() - 1)
            kept = near_the_end if number % 2 else random.randrange(len(data))
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                path = Path("run.h5")
                path.write_bytes(data[:kept].ljust(len(data) if damage == "zeroed" else 0, b"\0"))
                tally[f"load: {(found := timed(verdict, path, whole, bursts))}"] += 1
                with patch.object(reader, "_LOADED_AT_ONCE", 0):
                    assert timed(verdict, path, whole, bursts) == found
                if number % 20 == 0:
                    for words in (("show", "run.h5"), ("export", "run.h5"), ("report", ".")):
                        code = timed(quietly, *words)
                        assert code == 2 if found == "refused" else code in (0, 2), (words, kept)
                if timed(quietly, "recover", "run.h5", "--out", "copy.h5") == 0:
                    tally[f"recover: {verdict(Path('copy.h5'), whole, bursts)}"] += 1
        print(f"{original}, {damage}: {dict(sorted(tally.items()))}", flush=True)


def main(count: str = "300", *files: str) -> None:
    given = [Path(file).resolve() for file in files]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        runs = given or make_runs()
        quietly("report", str(runs[0]), "--out", "first.html")  # imports are not timed
        slowest = Counter()
        for path in runs:
            try_cuts(path, int(count), slowest)
    print(f"{2 * int(count) * len(runs):,} damaged files. Most CPU seconds: {dict(slowest)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
