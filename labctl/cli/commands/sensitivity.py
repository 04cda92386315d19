"""`labctl sensitivity`."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from rich.console import Console

from labctl.cli.output import print_table
from labctl.running.assignments import parse_assignments
from labctl.storage.layout import to_json
from labctl.tolerances.evidence import FOOTNOTE, HEADINGS
from labctl.tolerances.options import StudyOptions
from labctl.tolerances.study import USUAL_BENCH, checked_options, run_study

_SCORES = {
    "software": "in software",
    "perfect": "with every imperfection taken away",
    "your": "your device",
    "improved": "improved as needed, tried on new seeds",
}

EPILOG = """\
examples:
  labctl sensitivity --bench sim:array:my-device.toml
  labctl sensitivity task=deploy accuracy=93% after=1y --bench sim:array:rram"""


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "values",
        nargs="*",
        metavar="NAME=VALUE",
        help=f"options of the study: {', '.join(StudyOptions.model_fields)}",
    )
    parser.add_argument(
        "--bench",
        help="a simulated array: sim:array:PRESET, or a bench file with a [bulk_array] table",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FIGURE.png",
        help="the figure, as .png, .svg or .pdf (default: sensitivity.png)",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def main(arguments: Namespace) -> None:
    bench = arguments.bench or os.environ.get("LABCTL_BENCH") or USUAL_BENCH
    options = checked_options(parse_assignments(arguments.values))
    with Console(stderr=True).status("sensitivity (simulated)", spinner="line") as status:
        found = run_study(
            bench, options, arguments.out, lambda doing: status.update(f"simulating {doing}")
        )
    if arguments.json:
        print(to_json(found))
    else:
        _print(found)


def _print(found: dict[str, Any]) -> None:
    print(f"sensitivity of {found['bench']} (SIMULATED)\n{found['task']}")
    rows = [
        (text, f"{100 * mean:.2f} ± {100 * found[f'{key}_accuracy_error']:.2f} %")
        for key, text in _SCORES.items()
        if (mean := found[f"{key}_accuracy"]) is not None
    ]
    title = f"Accuracy, as the mean of {found['seeds']} seeds ± its standard error"
    print_table([*rows, ("wanted", f"{100 * found['wanted_accuracy']:.2f} %")], title)
    print_table([HEADINGS, *found["table"]], "Imperfections, the costliest first")
    if any(each["within_spread"] for each in found["imperfections"]):
        print(f"  {FOOTNOTE}")
    if found["simulated_ageing"]:
        print(f"\n{found['simulated_ageing']}")
    print_table([[found["conclusion"]]], "The answer")
    print(f"\nWrote {found['figure']} and {found['table_file']}.")
