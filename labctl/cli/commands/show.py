"""`labctl show`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from labctl.analysis.tables.dimensions import area_of
from labctl.analysis.tables.quantities import heading_of
from labctl.analysis.tables.temperature import temperature_of
from labctl.analysis.wording import result_rows
from labctl.cli.output import print_json, print_outcome, print_table
from labctl.storage.reader import Run, load

_DETAILS = ("start_time", "sample", "device", "operator", "notes", "parent", "bench", "instruments")
_MOST_COLUMNS = 24


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE.h5", help="a measured or imported run")
    parser.add_argument(
        "--settings",
        action="store_true",
        help="also list the settings that an imported file recorded",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def main(arguments: Namespace) -> None:
    run = load(arguments.file)
    details = {name: getattr(run, name) for name in _DETAILS}
    details["temperature_degC"] = temperature_of(run)
    details["area_m2"] = area_of(run)
    if arguments.json:
        details |= {"fields": run.fields, "corrections": run.corrections}
        print_json(run, **details, streams=stream_details(run), log=run.log.splitlines())
        return
    print_outcome(run)
    stated = {name: value for name, value in details.items() if value or value == 0}
    print_table(result_rows(stated | {"seed": str(run.seed)}), "Run")
    print_table(run.fields.items(), "Labels")
    print_table(_correction_rows(run), "Corrected labels")
    print_table(result_rows(run.parameters), "Parameters, in SI units")
    print_table(stream_rows(run), "Streams")
    for name, stream in run.streams.items():
        if arguments.settings and stream.source:
            print_table(stream.source.settings.items(), f"Settings of {name}")
    print_table(([line] for line in run.log.splitlines()), "Log")


def _correction_rows(run: Run) -> list[tuple[str, str, str]]:
    return [
        (each["time"], name, f"{text or '(none)'} -> {each['later'][name] or '(none)'}")
        for each in run.corrections
        for name, text in each["earlier"].items()
    ]


def stream_details(run: Run) -> dict[str, dict[str, object]]:
    return {
        name: {"rows": each.rows, "units": each.units} | (vars(each.source) if each.source else {})
        for name, each in run.streams.items()
    }


def stream_rows(run: Run) -> list[tuple[str, str, str]]:
    rows = []
    for name, stream in run.streams.items():
        listed = [heading_of(*column) for column in stream.units.items()]
        if len(listed) > _MOST_COLUMNS:
            listed[_MOST_COLUMNS:] = [f"… ({len(listed)} in all)"]
        rows.append((name, f"{stream.rows:,} rows", ", ".join(listed)))
    return rows
