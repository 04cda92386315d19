"""`labctl resume`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from labctl.cli.running import add_run_options, run_and_print
from labctl.resuming import labels_of, resumed_procedure
from labctl.storage.reader import load


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE.h5", help="a run that was cut off")
    add_run_options(parser)


def main(arguments: Namespace) -> None:
    parent = load(arguments.file)
    with resumed_procedure(parent, arguments.bench) as procedure:
        run_and_print(procedure, labels_of(parent), arguments)
