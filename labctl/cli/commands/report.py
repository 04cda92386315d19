"""`labctl report`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from instruments.core.errors import Refused
from labctl.reports.figure_files import write_figures
from labctl.reports.html import write_report
from labctl.storage.file_names import unused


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
    parser.add_argument("--format", choices=("svg", "pdf"), help="of those files; default: svg")


def main(arguments: Namespace) -> None:
    if arguments.format and not arguments.figures:
        raise Refused("--format is that of the figure files. Add --figures FOLDER.")
    first: Path = arguments.files[0]
    beside = first / "report.html" if first.is_dir() else first.with_suffix(".html")
    print(write_report(arguments.files, arguments.out or unused(beside)))
    if arguments.figures:
        for path in write_figures(arguments.files, arguments.figures, arguments.format or "svg"):
            print(path)
