"""`labctl report`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from labctl.paths import unused
from labctl.reports.html import write_report
from labctl.storage.reader import load


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE.h5")
    parser.add_argument(
        "--out", type=Path, metavar="FILE.html", help="default: beside the first run"
    )


def main(arguments: Namespace) -> None:
    runs = [load(path) for path in arguments.files]
    print(write_report(runs, arguments.out or unused(runs[0].path.with_suffix(".html"))))
