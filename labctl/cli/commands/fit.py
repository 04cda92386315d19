"""`labctl fit`."""

import re
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

import numpy as np

from labctl.analysis.wording import origin
from labctl.cli.output import print_table
from labctl.running.assignments import parse_assignments
from labctl.storage.layout import to_json
from labctl.twins.fitting import fit
from labctl.twins.options import FitOptions


def configure(parser: ArgumentParser) -> None:
    options = ", ".join(FitOptions.model_fields)
    parser.add_argument(
        "model", metavar="MODEL", help="pulse-response, or a preset to start from, such as rram"
    )
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="FILE",
        help=f"runs, other files or folders; also NAME=VALUE for a column, or for {options}",
    )
    parser.add_argument(
        "--out", type=Path, required=True, metavar="PRESET.toml", help="the new preset"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def main(arguments: Namespace) -> None:
    words = [w for w in arguments.inputs if re.match(r"[\w-]+=", w) and not Path(w).exists()]
    files = [word for word in arguments.inputs if word not in words]
    result = fit(arguments.model, files, arguments.out, **parse_assignments(words))
    if arguments.json:
        print(to_json(result))
    else:
        print(f"{result['file']}: {result['model']}, fitted to {origin(result['simulated'])} data")
        print(result["overlay"])
        fitted = result["fitted"].items()
        rows = ((name, ", ".join(f"{v:.4g}" for v in np.ravel(value))) for name, value in fitted)
        print_table(rows, "Fitted, in SI units")
        print_table(([line] for line in result["basis"].splitlines()[1:]), "Basis")
    if result["poor"]:
        print(
            f"labctl: the fit is poor. Look at {result['overlay']}, then try another model, or "
            "other parameters with free=NAME,NAME.",
            file=sys.stderr,
        )
