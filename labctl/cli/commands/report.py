"""`labctl report`."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from instruments.core.errors import Refused
from labctl.cli.commands.plot import add_style_options, style_of
from labctl.plotting import PrintStyle
from labctl.reports.contents import Contents
from labctl.reports.figure_files import Kind, write_files
from labctl.reports.html import require_page_name, write_page
from labctl.storage.file_names import unused


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "runs", nargs="+", metavar="RUNS", help="files, folders, and conditions such as sample=W3"
    )
    parser.add_argument(
        "--out", type=Path, metavar="FILE.html", help="the page (default: beside the first run)"
    )
    parser.add_argument(
        "--figures", type=Path, metavar="FOLDER", help="also write the main figures as files"
    )
    parser.add_argument(
        "--each-run", action="store_true", help="with --figures, also write every run's own figures"
    )
    parser.add_argument(
        "--format",
        choices=("svg", "pdf", "png"),
        help="the format of the figure files (default: svg)",
    )
    add_style_options(parser)


def main(arguments: Namespace) -> None:
    style = style_of(arguments)
    if (arguments.format or arguments.each_run or style != PrintStyle()) and not arguments.figures:
        raise Refused("Those options are for the figure files. Add --figures FOLDER.")
    if arguments.out:
        require_page_name(arguments.out)
    contents = Contents(arguments.runs)
    first = Path(arguments.runs[0])
    first = first if first.exists() else contents.runs[0][1].path.parent
    beside = first / "report.html" if first.is_dir() else first.with_suffix(".html")
    print(write_page(contents, arguments.out or unused(beside)))
    if arguments.figures:
        kind: Kind = arguments.format or "svg"
        for path in write_files(contents, arguments.figures, kind, style, arguments.each_run):
            print(path)
    for note in contents.notes:
        print(note, file=sys.stderr)
