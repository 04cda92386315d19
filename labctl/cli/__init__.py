"""The command line. Each command is a module with `configure(parser)` and `main(arguments)`,
imported only when it is used."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from instruments.core.errors import LabctlError, Refused, Terminated, unknown
from labctl.terminal import printable_output

COMMANDS = {
    "demo": ("demo", "measure a simulated cell, fit its twin, train on it, and write a report"),
    "reproduce": ("reproduce", "rerun three papers on simulated benches, and write a report"),
    "list": ("listing", "list procedures, networks and simulated benches"),
    "describe": ("describe", "show the parameters of a procedure, or a bench"),
    "run": ("running", "run a procedure"),
    "train": ("running", "train a network in situ"),
    "deploy": ("deploy", "program trained weights, and follow their accuracy as the cells age"),
    "resume": ("resume", "continue a run that was cut off, from its last checkpoint"),
    "analyze": ("analyze", "run an analysis on a stored run"),
    "show": ("show", "show a stored run"),
    "find": ("find", "find stored runs by label, date, setting or result"),
    "label": ("label", "correct the sample, device, area or other labels of stored runs"),
    "plot": ("plot", "draw a figure that compares runs, ready for a journal"),
    "report": ("report", "write runs as one self-contained HTML page"),
    "export": ("export", "write runs as CSV, as a workbook or for MATLAB"),
    "import": ("importing", "turn files from other programs into runs"),
    "fit": ("fit", "fit a device model to your data, and write a preset"),
    "sensitivity": ("sensitivity", "find what limits a device's accuracy, and the spec to reach"),
    "randomness": ("randomness", "run the NIST tests on a run's bits, or on a file of bits"),
    "plan": ("plan", "run a campaign from a TOML file"),
    "gui": ("gui", "open the measurement window"),
    "recover": ("recover", "copy a cut-off or damaged run into a file that any HDF5 program opens"),
    "init": ("init", "write a bench file for your instruments"),
    "doctor": ("doctor", "check a bench file against the instruments"),
    "replay": ("replay", "run the drivers against the bus traffic stored with a run"),
    "serve": ("serve", "serve a bench's emulated instruments on loopback"),
}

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
        f"labctl {argv[0]}", description=purpose, allow_abbrev=False, conflict_handler="resolve"
    )
    vars(parser)["color"] = False  # Python 3.14 would colour the help with escape codes
    parser.add_argument(
        "--plugin", action="append", default=[], metavar="FILE.py", help="load your own code first"
    )
    command.configure(parser)
    arguments = parser.parse_intermixed_args(argv[1:])
    for path in arguments.plugin:
        importlib.import_module("labctl.plugins.loading").load_plugin(path)
    return command.main(arguments) or DONE


def _usage() -> str:
    commands = "\n".join(f"  {name:<12}{purpose}" for name, (_, purpose) in COMMANDS.items())
    return (
        "usage: labctl COMMAND [--help]\n\n"
        "Measure memristive devices, program arrays and train networks on them in situ.\n\n"
        f"commands:\n{commands}\n\n"
        "Real instruments are used only when a bench file is named, by --bench or LABCTL_BENCH."
    )
