"""`labctl find`."""

import json
import os
import sys
from argparse import ArgumentParser, Namespace
from typing import Any

from instruments.core.units import value_text
from labctl.catalogue.listed_runs import ListedRun
from labctl.catalogue.selecting import RunSelection, search
from labctl.catalogue.variables import Variable
from labctl.terminal import printable

_ALWAYS = ("start_time", "date", "sample", "device", "procedure", "status", "simulated", "file")
_MOST_LEFT_OUT = 5
_WIDEST = 40  # characters

EPILOG = """\
example:
  labctl find runs sample=W3 procedure=iv "set_voltage_V<-0.5"

A condition names a label, a setting or a result. Put it in quotes if it has
<, > or *.
  sample=W3, sample!=W3    equal, or not; temperatures within 1 K are equal
  device=A1,A2             one of these
  "device=A*"              * stands for any text
  notes~leak               contains this text, in upper or lower case
  "set_compliance>=200uA"  also <, <= and >
  date=2027-01             also date=today, date=yesterday, "date>=2027-01-15"
  area=                    has no such value"""


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "words",
        nargs="*",
        metavar="FOLDER|CONDITION",
        help="the folders to search (default: runs/), and the conditions that a run must meet",
    )
    parser.add_argument(
        "--show",
        default="",
        metavar="NAME,NAME",
        help="also list these labels, settings or results",
    )
    parser.add_argument(
        "--history", action="store_true", help="count each run's pulses and sweeps, and add them up"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def main(arguments: Namespace) -> None:
    runs = search(
        arguments.words, default_folder=True, processes=os.cpu_count() or 1
    ).in_time_order()
    columns = runs.named_variables(filter(None, map(str.strip, arguments.show.split(","))))
    columns = [each for each in columns if each.name not in _ALWAYS]
    totals: dict[str, Any] = {}
    if arguments.history:
        from labctl.catalogue.history import history  # slow to import

        counts, totals = history(runs)
        columns = [each for each in columns if each.name != "pulses"] + counts
    if arguments.json:
        rows = [_row(run, place, columns) for place, run in enumerate(runs)]
        left_out = [{"name": name, "reason": reason} for name, reason in runs.left_out]
        print(json.dumps({"runs": rows, "left_out": left_out} | totals))
        return
    _print_runs(runs, columns)
    counted = "".join(f", {count:,} {name.replace('_', ' ')}" for name, count in totals.items())
    print(f"{len(runs):,} {'run' if len(runs) == 1 else 'runs'}{counted}")
    for name, reason in runs.left_out[:_MOST_LEFT_OUT]:
        print(printable(f"Left out {name}: {reason}"), file=sys.stderr)
    if len(runs.left_out) > _MOST_LEFT_OUT:
        print(f"--json lists all {len(runs.left_out):,} that are left out.", file=sys.stderr)


def _row(run: ListedRun, place: int, columns: list[Variable]) -> dict[str, Any]:
    about = {"file": run.file, **run.facts, "fields": run.fields, "cost": run.cost}
    return about | {each.name: each.values[place] for each in columns}


def _print_runs(runs: RunSelection, columns: list[Variable]) -> None:
    table = {
        "started": [run.start_time[:19].replace("T", " ") for run in runs],
        **{name: [_text(run.facts[name]) for run in runs] for name in _ALWAYS[2:6]},
        "data": ["SIMULATED" if run.simulated else "measured" for run in runs],
        **{each.name: [_text(value, each.unit) for value in each.values] for each in columns},
        "file": [printable(run.file) for run in runs],
    }
    shown = [[name, *cells] for name, cells in table.items() if any(cells)]
    form = "".join(f"{{:{max(map(len, cells)) + 2}}}" for cells in shown[:-1]) + "{}"
    if shown:
        print("\n".join(form.format(*row) for row in zip(*shown, strict=True)))


def _text(value: Any, unit: str = "") -> str:
    if isinstance(value, list):
        return ", ".join(_text(each, unit) for each in value)
    if isinstance(value, float):
        return printable(value_text(value, unit))
    text = "" if value is None else " ".join(str(value).split())
    return printable(text if len(text) <= _WIDEST else f"{text[: _WIDEST - 3]}...")
