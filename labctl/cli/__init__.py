"""The command line. Each command is a module with `configure(parser)` and `main(arguments)`,
imported only when it is used. Its `EPILOG`, if it has one, ends its help."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from instruments.core.errors import LabctlError, Refused, Terminated, unknown
from labctl.terminal import printable_output

_GROUPS = {  # each command's module and purpose, under the headings of `labctl --help`
    "Start here": {
        "demo": ("demo", "measure a simulated cell, train a network on it, and write a report"),
        "gui": ("gui", "open the measurement window"),
        "list": ("listing", "list the procedures, networks, analyses and simulated benches"),
        "describe": ("describe", "explain a name from `labctl list`, with all its settings"),
    },
    "Set up instruments": {
        "init": ("init", "write a bench file, which describes your instruments and device"),
        "doctor": ("doctor", "check a bench file against the instruments"),
        "serve": ("serve", "give simulated instruments VISA addresses on this computer"),
        "replay": ("replay", "test the drivers against the messages that a run recorded"),
    },
    "Measure": {
        "run": ("running", "run one measurement, such as an IV sweep"),
        "plan": ("plan", "run a list of measurements on many devices, from a plan file"),
        "resume": ("resume", "continue a run or a plan that was stopped"),
        "recover": ("recover", "copy the readings that are left in a damaged run to a new file"),
    },
    "Work with results": {
        "import": ("importing", "turn files from other programs into runs"),
        "show": ("show", "show the results, settings and labels of a run"),
        "find": ("find", "find runs by label, date, setting or result"),
        "label": ("label", "correct the sample, device, area or other labels of runs"),
        "analyze": ("analyze", "calculate results from a run, such as its set voltage"),
        "plot": ("plot", "draw a figure that compares runs, ready for a journal"),
        "report": ("report", "sum up runs on one web page, which opens offline"),
        "export": ("export", "write runs as CSV, as a workbook or for MATLAB"),
        "randomness": ("randomness", "run NIST's tests on a run's bits, or on a file of bits"),
    },
    "Model devices and train networks": {
        "fit": ("fit", "fit a twin: a simulated device that behaves like yours"),
        "train": ("running", "train a neural network whose weights are held in cells"),
        "deploy": ("deploy", "program trained weights, and follow their accuracy as the cells age"),
        "sensitivity": ("sensitivity", "find which flaws of a device cost a network most accuracy"),
        "reproduce": ("reproduce", "rerun three papers on simulated benches, and write a report"),
    },
}
COMMANDS = {name: command for group in _GROUPS.values() for name, command in group.items()}

DONE, FAILED, REFUSED, INTERRUPTED = 0, 1, 2, 130


@printable_output()
def main(argv: Sequence[str] | None = None) -> int:
    try:
        return _dispatch(list(sys.argv[1:] if argv is None else argv))
    except LabctlError as error:
        print(f"labctl: {error}", file=sys.stderr)
        return REFUSED if isinstance(error, Refused) else FAILED
    except MemoryError:
        print("labctl: This computer ran out of memory. Choose smaller sizes.", file=sys.stderr)
        return FAILED
    except (KeyboardInterrupt, Terminated):
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # as in `labctl list | head`
        return FAILED


def _dispatch(argv: list[str]) -> int:
    if not argv or argv[0] in ("-h", "--help"):
        print(_usage())
        return DONE
    if argv[0] == "--version":
        from importlib.metadata import version

        print(f"labctl {version('labctl')}")
        return DONE
    if argv[0] not in COMMANDS:
        raise unknown("command", argv[0], COMMANDS)
    module_name, purpose = COMMANDS[argv[0]]
    command = importlib.import_module(f"labctl.cli.commands.{module_name}")
    parser = argparse.ArgumentParser(
        f"labctl {argv[0]}",
        description=f"{purpose[0].upper()}{purpose[1:]}.",
        epilog=getattr(command, "EPILOG", None),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
        conflict_handler="resolve",
    )
    vars(parser)["color"] = False  # Python 3.14 would colour the help with escape codes
    parser.add_argument(
        "--plugin",
        action="append",
        default=[],
        metavar="FILE.py",
        help="load your own procedures, analyses or drivers from this file",
    )
    command.configure(parser)
    arguments = parser.parse_intermixed_args(argv[1:])
    for path in arguments.plugin:
        importlib.import_module("labctl.plugins.loading").load_plugin(path)
    return command.main(arguments) or DONE


def _usage() -> str:
    commands = "\n\n".join(
        "\n".join([f"{heading}:", *(f"  {name:<13}{text}" for name, (_, text) in group.items())])
        for heading, group in _GROUPS.items()
    )
    return (
        "usage: labctl COMMAND [--help]\n\n"
        "Measure memristive devices, program arrays and train networks on them in situ.\n\n"
        f"{commands}\n\n"
        "Real instruments are used only when a bench file is named, by --bench or LABCTL_BENCH."
    )
