"""`labctl deploy`."""

from argparse import ArgumentParser, Namespace

from labctl.cli.commands import running


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "weights", metavar="WEIGHTS.npz", help="the weights of a trained multilayer perceptron"
    )
    parser.add_argument(
        "values",
        nargs="*",
        metavar="NAME=VALUE",
        help="such as times=1h,1d,1y; see `labctl describe deploy`",
    )
    running.add_new_run_options(parser)


def main(arguments: Namespace) -> None:
    arguments.name = "deploy"
    arguments.values = [f"weights={arguments.weights}", *arguments.values]
    running.main(arguments)
