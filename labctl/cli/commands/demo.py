"""`labctl demo`: the main job from end to end, always on simulated benches."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from instruments.core.errors import Refused
from labctl.cli.output import print_table
from labctl.demo.tour import run_demo
from labctl.storage.file_names import unused


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FOLDER",
        help="where the runs and the report go (default: labctl-demo)",
    )
    parser.add_argument("--seed", type=int, default=1, help="another seed gives another cell")
    parser.add_argument(
        "--epochs", type=int, default=3, help="passes over the training images (default: 3)"
    )


def main(arguments: Namespace) -> None:
    if arguments.epochs < 1:
        raise Refused("The demo trains a network. Give --epochs 1 or more.")
    folder: Path = arguments.out or unused(Path("labctl-demo"))
    demo = run_demo(
        folder, arguments.seed, arguments.epochs, lambda question: print(question, file=sys.stderr)
    )
    rows = ((each.question, ". ".join(each.answer)) for each in demo.steps)
    print_table(rows, "Answers for a SIMULATED RRAM cell")
    print(f"\nOpen {demo.report} to see the evidence.")
