"""Commands, each in a new process. The first round leaves the bytecode that pip would have."""

import json
import os
import subprocess
import sys
from pathlib import Path

from harness import Row, Stopwatch, Turn


def command(folder: Path, *words: str) -> tuple[float, str]:
    caching = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    with Stopwatch() as watch:
        printed = subprocess.check_output(
            [sys.executable, "-m", "labctl", *words], text=True, env=os.environ | caching
        )
    return watch.seconds, printed


def usage(folder: Path) -> Turn:
    seconds, printed = command(folder, "--help")
    assert printed.startswith("usage: labctl")
    return Turn(seconds, f"{len(printed.splitlines())} lines")


def first_curve(folder: Path) -> Turn:
    seconds, printed = command(folder, "run", "iv", "--bench", "sim:b1500:fe-diode", "--json")
    run = json.loads(printed)
    assert run["status"] == "finished"
    return Turn(seconds, f"{run['summary']['points']} points stored and analysed")


ROWS = {
    "help": Row("labctl --help", usage, limit=0.3),
    "iv": Row("labctl run iv, on an emulated B1500A", first_curve, limit=2),
}
