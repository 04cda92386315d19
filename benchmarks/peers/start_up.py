"""Commands, each in a new process."""

import json
import subprocess
import sys
from pathlib import Path

from harness import Row, Stopwatch, Turn


def command(*words: str) -> tuple[float, str]:
    with Stopwatch() as watch:
        printed = subprocess.check_output([sys.executable, "-m", "labctl", *words], text=True)
    return watch.seconds, printed


def usage(folder: Path) -> Turn:
    seconds, printed = command("--help")
    assert printed.startswith("usage: labctl")
    return Turn(seconds, f"{len(printed.splitlines())} lines")


def first_curve(folder: Path) -> Turn:
    seconds, printed = command("run", "iv", "--bench", "sim:b1500:fe-diode", "--json")
    run = json.loads(printed)
    assert run["status"] == "finished"
    return Turn(seconds, f"{run['summary']['points']} points stored and analysed")


ROWS = {
    "help": Row("labctl --help", usage, limit=0.3),
    "iv": Row("labctl run iv, on an emulated B1500A", first_curve, limit=2),
}
