"""`labctl analyze`."""

import inspect
import textwrap
from argparse import ArgumentParser, Namespace
from pathlib import Path

from instruments.core.errors import Refused
from labctl.analysis.core.registry import all_analyses, result_of
from labctl.analysis.tables.choosing import CHOICES, choose
from labctl.analysis.tables.quantities import QUANTITIES
from labctl.analysis.wording import origin, result_rows
from labctl.cli.output import print_table
from labctl.running.assignments import parse_assignments
from labctl.storage.drafts import require_free_name
from labctl.storage.layout import to_json
from labctl.storage.reader import load
from labctl.storage.sources import columns_by_quantity

EPILOG = """\
examples:
  labctl analyze loops.h5 switching --figure loops.png
  labctl analyze imported.h5 switching voltage=V1 "current=2 (mA)"

Every analysis also takes these options. Either end of a span may be left out.
  time_span=2s..30s     only the readings in that time
  cycle_span=10..       only these cycles; sweeps count from 0
  voltage_span=0V..1V   only these applied voltages, or within 2 % of a single one
  record=2-5            only these tables of an import; also names, such as Set*
  series_resistor=1k    subtract this resistor, and the voltage across it
  shunt=50ohm           turn two scope channels into a voltage and a current
  QUANTITY=COLUMN       say which column of an import holds the quantity"""


def configure(parser: ArgumentParser) -> None:
    parser.epilog = f"{EPILOG}\n\n" + textwrap.fill(
        f"The quantities are {', '.join(QUANTITIES)}.", 79
    )
    parser.add_argument("file", type=Path, metavar="FILE.h5", help="a measured or imported run")
    parser.add_argument("analysis", help="an analysis from `labctl list`, such as switching")
    parser.add_argument(
        "options",
        nargs="*",
        metavar="NAME=VALUE",
        help="its options, which `labctl describe` lists, and those below",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "--figure",
        type=Path,
        metavar="FILE.png",
        help="also draw the results on the data, as .png, .svg or .pdf",
    )


def main(arguments: Namespace) -> None:
    run, name = load(arguments.file), arguments.analysis
    options = parse_assignments(arguments.options)
    own = inspect.signature(all_analyses()[name]).parameters if name in all_analyses() else {}
    choices = {key: options.pop(key) for key in CHOICES if key in options.keys() - own}
    run = choose(run, **choices)
    if arguments.figure:
        from labctl.plotting.printing import kind_of  # matplotlib takes a while to import

        kind_of(arguments.figure)
        require_free_name(arguments.figure)
    result = result_of(run, name, **options)
    if arguments.figure:
        if not result.figure:
            raise Refused(f"The analysis '{name}' gave no figure. Leave out --figure.")
        result.figure.save(arguments.figure)
    if arguments.json:
        about = {"file": str(run.path), "procedure": run.procedure, "simulated": run.simulated}
        drawn = {"figure": str(arguments.figure)} if arguments.figure else {}
        print(to_json(about | drawn | {"analysis": name, "summary": result.summary()}))
        return
    rows = result_rows(result)
    print_table(rows, f"{name} of {run.path} ({origin(run.simulated)} data)")
    sources = (stream.source for stream in run.streams.values() if stream.source)
    print_table(result_rows(columns_by_quantity(sources)), "Columns")
    if arguments.figure:
        print(f"\nFigure: {arguments.figure}")
