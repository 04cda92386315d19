"""`labctl run` and `labctl train`."""

import gc
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from labctl.analysis.wording import result_rows
from labctl.cli.asking import confirm_if_live
from labctl.cli.output import print_json, print_outcome, print_table
from labctl.plugins.procedures import find_procedure
from labctl.running.assignments import parse_assignments
from labctl.running.dry_run import rehearse
from labctl.running.runner import RunHooks, carry_out
from labctl.running.sessions import Session
from labctl.running.spec import RunSpec
from labctl.storage.labels import TEXT_LABELS, Labels
from labctl.storage.layout import to_json
from labctl.storage.reader import load

BENCH_HELP = "your bench file, or a simulated bench such as sim:b1500:rram"
_LABEL_HELP = {
    "sample": "the name of the wafer or chip, such as W3",
    "device": "the name of the device on it, such as A1",
    "operator": "who is measuring",
}

gc.freeze()  # walking the imported libraries would add 0.2 s to the end of the command

EPILOG = """\
examples:
  labctl run iv stop=2V compliance=150uA --bench sim:b1500:resistor
  labctl run endurance cycles=1000 --bench bench.toml --dry-run
  labctl train bayesnn epochs=1

Values take SI prefixes, as in 100ns. Write a list as 1V,2V,3V, as
FIRST:LAST:COUNT, or as FIRST:LAST:COUNT:log."""


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("name", help="a procedure or network from `labctl list`")
    parser.add_argument(
        "values",
        nargs="*",
        metavar="NAME=VALUE",
        help="its settings, which `labctl describe` lists",
    )
    add_new_run_options(parser)


def add_new_run_options(parser: ArgumentParser) -> None:
    add_run_options(parser)
    parser.add_argument("--seed", type=int, help="the same number repeats a simulated run exactly")
    parser.add_argument(
        "--dry-run",
        action="store_true",
        help="show the largest voltage and current and the duration, and send nothing",
    )
    parser.add_argument(
        "--transcript",
        action="store_true",
        help="store every message to and from the instruments, for `labctl replay`",
    )
    for label in TEXT_LABELS:
        parser.add_argument(
            f"--{label}", default="", help=_LABEL_HELP.get(label, "stored with the run")
        )
    parser.add_argument(
        "--label",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help='a further label, such as area="25 um2" or position=3,4',
    )


def add_run_options(parser: ArgumentParser) -> None:
    parser.add_argument("--bench", help=BENCH_HELP)
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE.h5",
        help="a new file, or a folder (default: runs/)",
    )
    parser.add_argument("--json", action="store_true", help="print the outcome as one JSON object")
    parser.add_argument(
        "--yes", action="store_true", help="on real instruments, start without asking"
    )


def main(arguments: Namespace) -> None:
    labels = Labels(**{label: getattr(arguments, label) for label in TEXT_LABELS})
    spec = RunSpec(
        find_procedure(arguments.name),
        parse_assignments(arguments.values),
        arguments.bench,
        labels.having(parse_assignments(arguments.label)),
        arguments.out,
        arguments.seed,
        arguments.transcript,
    )
    if arguments.dry_run:
        bench = spec.bench_to_open().layout.name
        _print_rehearsal(spec.kind.name, bench, rehearse(spec), arguments.json)
        return
    with at_the_terminal(arguments) as hooks:
        carry_out(spec, hooks)


@contextmanager
def at_the_terminal(arguments: Namespace) -> Iterator[RunHooks]:
    """Asks before a live run, and prints the outcome however the run ends."""
    started: list[Session] = []
    try:
        yield RunHooks(
            confirm=partial(confirm_if_live, yes=arguments.yes),
            on_start=lambda procedure, session: started.append(session),
        )
    finally:
        for recording in started:
            (print_json if arguments.json else print_outcome)(load(recording.path))


def _print_rehearsal(procedure: str, bench: str, summary: dict[str, Any], as_json: bool) -> None:
    if as_json:
        about = {"file": None, "procedure": procedure, "status": "rehearsed", "simulated": True}
        print(to_json(about | {"summary": summary}))
    else:
        print(f"Dry run of {procedure} on a SIMULATED counterpart of {bench}. Nothing was sent.")
        print_table(result_rows(summary))
