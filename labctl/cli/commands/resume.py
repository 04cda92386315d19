"""`labctl resume`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from labctl.campaigns.running import PLAN, resume_plan
from labctl.cli import DONE
from labctl.cli.commands import plan
from labctl.cli.commands.running import add_run_options, run_and_print
from labctl.running.resuming import labels_of, resumed_procedure
from labctl.storage.reader import load


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE.h5", help="a run, or a plan's plan.h5")
    add_run_options(parser)
    parser.add_argument(
        "--stopped-for",
        metavar="TIME",
        help="how long the run was stopped, such as 2.5h, if the computer's clock has been changed",
    )
    plan.add_spreading_options(parser)


def main(arguments: Namespace) -> int:
    parent = load(arguments.file)
    if parent.procedure == PLAN:
        done = resume_plan(parent, arguments.bench, plan.conduct(arguments))
        return plan.print_campaign(done, arguments.json)
    with resumed_procedure(parent, arguments.bench, arguments.stopped_for) as procedure:
        run_and_print(procedure, labels_of(parent), arguments)
    return DONE
