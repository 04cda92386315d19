"""`labctl recover`."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from labctl.storage.file_names import unused
from labctl.storage.recovery import recover


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file", type=Path, metavar="FILE.h5", help="the damaged run, which is not changed"
    )
    parser.add_argument(
        "--out", type=Path, metavar="COPY.h5", help="the copy (default: FILE-recovered.h5)"
    )


def main(arguments: Namespace) -> None:
    path: Path = arguments.file
    out = arguments.out or unused(path.with_stem(f"{path.stem}-recovered"))
    for loss in recover(path, out):
        print(f"labctl: {loss}", file=sys.stderr)
    print(out)
