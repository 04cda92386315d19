"""`labctl export`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from labctl.analysis.wording import origin
from labctl.reports.exporting import export_csv
from labctl.storage.reader import load


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE.h5")
    parser.add_argument("--to", choices=["csv"], default="csv", type=str.lower)
    parser.add_argument("--out", type=Path, metavar="FOLDER", help="default: beside the run")


def main(arguments: Namespace) -> None:
    for run in map(load, arguments.files):
        for path in export_csv(run, arguments.out or run.path.parent):
            print(f"{path} ({origin(run.simulated)} data)")
