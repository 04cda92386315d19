"""Jobs as a command line or a script, on the clipboard."""

import re
import shlex
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PyQt6.QtWidgets import QApplication, QMenu

from instruments.core.errors import Refused
from labctl.gui.bench.station import Station
from labctl.gui.widgets import add_action
from labctl.plugins.loading import LOADED
from labctl.plugins.procedures import NETWORKS
from labctl.services.jobs import QueuedRun


def add_copy_actions(menu: QMenu, jobs: Callable[[], list[QueuedRun]], station: Station) -> None:
    def copy(write: Callable[[list[QueuedRun], str], str]) -> None:
        try:
            chosen = jobs()
        except Refused as error:
            station.problem.emit(str(error))
            return
        bench = station.connection.name if station.connection else chosen[0].default_bench
        if clipboard := QApplication.clipboard():
            clipboard.setText(write(chosen, bench))

    add_action(menu, "Copy as Python", partial(copy, as_python))
    add_action(menu, "Copy as command", partial(copy, as_command))


def as_command(jobs: list[QueuedRun], bench: str) -> str:
    quote = quoted_for_windows if sys.platform == "win32" else shlex.quote
    lines = []
    for job in jobs:
        verb = "train" if job.kind.name in NETWORKS else "run"
        values = [f"{name}={value}" for name, value in job.values.items()]
        given = {"bench": bench, "plugin": _plugin_of(job), **job.labels.texts()}
        options = [f"--{name}={text}" for name, text in given.items() if text]
        lines.append(" ".join(map(quote, ["labctl", verb, job.kind.name, *values, *options])))
    return "\n".join(lines)


def as_python(jobs: list[QueuedRun], bench: str) -> str:
    lines = ["import labctl", ""]
    lines += [f"labctl.load_plugin({path!r})"] if (path := _plugin_of(jobs[0])) else []
    lines.append(f"with labctl.open_bench({bench!r}) as bench:")
    for job in jobs:
        given = job.values | job.labels.texts()
        keywords = "".join(f", {name}={text!r}" for name, text in given.items())
        lines.append(f"    run = labctl.run({job.kind.name!r}, bench{keywords})")
    return "\n".join(lines) + "\n"


def quoted_for_windows(word: str) -> str:
    """For cmd.exe. `subprocess.list2cmdline` would leave & and | for the shell to act on."""
    if re.fullmatch(r"[\w=:./\\+-]+", word):
        return word
    doubled = re.sub(r'(\\+)(?=["%]|$)|"', lambda match: 2 * match[0], word)
    return '"' + doubled.replace("%", '"^%"') + '"'


def _plugin_of(job: QueuedRun) -> str:
    path = getattr(sys.modules.get(job.kind.__module__), "__file__", None) or ""
    return path if Path(path) in LOADED else ""
