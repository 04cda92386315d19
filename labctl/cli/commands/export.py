"""`labctl export`."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from labctl.exporting.exports import FORMATS, export
from labctl.storage.layout import to_json
from labctl.terminal import printable


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "runs", nargs="+", metavar="RUNS", help="files, folders and conditions, as in `labctl find`"
    )
    parser.add_argument(
        "--to",
        choices=FORMATS,
        type=str.lower,
        help="the format (default: by the ending of --out, or else csv)",
    )
    parser.add_argument(
        "--out", type=Path, metavar="PATH", help="a folder, or the workbook or MAT file itself"
    )
    parser.add_argument(
        "--plain",
        action="store_true",
        help="write CSV with one row of headings, and add summary.csv and cycles.csv",
    )
    parser.add_argument(
        "--no-readings",
        action="store_true",
        help="write only the results of each run and of each cycle",
    )
    parser.add_argument(
        "--density",
        action="store_true",
        help="in a workbook, give each cycle's current as a current density",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def main(arguments: Namespace) -> None:
    done = export(
        arguments.runs,
        to=arguments.to,
        out=arguments.out,
        plain=arguments.plain,
        readings=not arguments.no_readings,
        density=arguments.density,
    )
    if arguments.json:
        left_out = [{"name": name, "reason": reason} for name, reason in done.left_out]
        print(to_json({"files": list(map(str, done.files)), "left_out": left_out}))
        return
    for path, origin in done.files.items():
        print(printable(f"{path} ({origin} data)"))
    for name, reason in done.left_out:
        print(printable(f"Left out {name}: {reason}"), file=sys.stderr)
