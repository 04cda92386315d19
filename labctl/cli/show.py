"""`labctl show`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from labctl.cli.output import print_json, print_outcome, print_table
from labctl.storage.reader import load
from labctl.wording import result_rows

_DETAILS = ("start_time", "sample", "device", "operator", "notes", "parent", "bench", "instruments")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE.h5")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def main(arguments: Namespace) -> None:
    run = load(arguments.file)
    details = {name: getattr(run, name) for name in _DETAILS}
    if arguments.json:
        streams = {name: {"rows": s.rows, "units": s.units} for name, s in run.streams.items()}
        print_json(run, **details, streams=streams, log=run.log.splitlines())
        return
    print_outcome(run)
    stated = {name: value for name, value in details.items() if value}
    print_table(result_rows(stated | {"seed": str(run.seed)}), "Run")
    print_table(result_rows(run.parameters), "Parameters, in SI units")
    print_table(
        (
            (
                name,
                f"{stream.rows:,} rows",
                ", ".join(f"{c} ({u})" if u else c for c, u in stream.units.items()),
            )
            for name, stream in run.streams.items()
        ),
        "Streams",
    )
    print_table(([line] for line in run.log.splitlines()), "Log")
