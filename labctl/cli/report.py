"""`labctl report`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from instruments.errors import Refused
from labctl.paths import unused
from labctl.reports.figure_files import write_figures
from labctl.reports.html import write_report
from labctl.storage.reader import Run, load


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="+", type=Path, metavar="FILE.h5", help="runs, or folders of them"
    )
    parser.add_argument(
        "--out", type=Path, metavar="FILE.html", help="default: beside the first run"
    )
    parser.add_argument(
        "--figures", type=Path, metavar="FOLDER", help="also write each figure as a file"
    )
    parser.add_argument("--format", choices=("svg", "pdf"), default="svg", help="of those files")


def main(arguments: Namespace) -> None:
    runs: list[Run] = []
    unreadable = []
    for named in dict.fromkeys(arguments.files):
        if not named.is_dir():
            runs.append(load(named))
        for path in sorted(named.glob("*.h5")):
            try:
                runs += [run] if (run := load(path)).procedure != "plan" else []
            except Refused as refusal:
                unreadable.append((path.name, str(refusal)))
    first: Path = arguments.files[0]
    if not runs:
        raise Refused(f"There are no runs in {first}.")
    out = arguments.out or unused(
        first / "report.html" if first.is_dir() else first.with_suffix(".html")
    )
    print(write_report(runs, out, unreadable=unreadable))
    if arguments.figures:
        print(*write_figures(runs, arguments.figures, arguments.format), sep="\n")
