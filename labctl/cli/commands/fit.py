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

EPILOG = """\
example:
  labctl fit pulse-response pulses.csv set_amplitude=2.5V --out my-device.toml

Give the conditions that your files do not record. Defaults are in brackets. A
starting preset brings its own pulses and read voltage.
  set_amplitude=, reset_amplitude=  heights of the pulses (1 V and -1 V)
  set_width=, reset_width=  their widths (1 us)
  read_voltage=   voltage of the reads, of a noise trace or on the drain (0.2 V)
  read_time=      integration time of a read, for pulse-response (1 ms)
  step_time=      time at each level of a sweep (10 ms)
  temperature=    the sample's temperature (25 C)
  range=LOW,HIGH  true conductances of a response that was saved normalised
                  (25 to 100 uS; data above 0 keep their on/off ratio)

Other options:
  data=           iv, pulses, noise or retention. Without it, reads over time are
                  retention if they average 0.5 s apart or more, and else noise.
  burst=          pulses in one programming step, for a cell that needs many
  free=NAME,NAME  the parameters of a physical model to fit
  time_limit=     processor time for the search (20 s)
  record=, voltage=, ...  choose tables and columns, as in `labctl analyze`"""


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="pulse-response, or a preset to start from, such as rram"
    )
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="FILE",
        help="runs, files of other programs or folders, and the options below",
    )
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="PRESET.toml",
        help="the twin's file, to use as in --bench sim:array:PRESET.toml",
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
