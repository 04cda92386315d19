"""`labctl resume`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from labctl.campaigns.resuming import resume
from labctl.campaigns.running import PLAN
from labctl.cli import DONE
from labctl.cli.commands import plan
from labctl.cli.commands.running import add_run_options, at_the_terminal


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
    with at_the_terminal(arguments) as hooks:
        done = resume(
            arguments.file,
            arguments.bench,
            out=arguments.out,
            stopped_for=arguments.stopped_for,
            hooks=hooks,
            plan_options=plan.plan_options(arguments),
        )
    return plan.print_campaign(done, arguments.json) if done.procedure == PLAN else DONE
