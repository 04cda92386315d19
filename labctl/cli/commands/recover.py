"""`labctl recover`."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from labctl.storage.file_names import unused
from labctl.storage.recovery import recover


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE.h5")
    parser.add_argument("--out", type=Path, metavar="COPY.h5", help="default: beside the run")


def main(arguments: Namespace) -> None:
    path: Path = arguments.file
    out = arguments.out or unused(path.with_stem(f"{path.stem}-recovered"))
    for loss in recover(path, out):
        print(f"labctl: {loss}", file=sys.stderr)
    print(out)
