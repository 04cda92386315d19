"""`labctl doctor`."""

import os
from argparse import ArgumentParser, Namespace

from instruments.core.errors import Refused
from labctl.benches.bench_file import read_bench
from labctl.benches.doctor import examine, parse_resistor
from labctl.cli import DONE, FAILED


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--bench", help="the bench file to check (default: LABCTL_BENCH)")
    parser.add_argument(
        "--resistor",
        metavar="OHMS",
        help="also measure a known resistor, such as 10k, that you have put in the sample's "
        "place; it gets at most 0.1 V",
    )
    parser.add_argument(
        "--cell", help="where the resistor is in an array: a number, or row,column (default: 0)"
    )


def main(arguments: Namespace) -> int:
    name = arguments.bench or os.environ.get("LABCTL_BENCH")
    if not name:
        raise Refused("Name the bench file to check with --bench. `labctl init` writes one.")
    resistor = None if arguments.resistor is None else parse_resistor(arguments.resistor)
    if arguments.cell and resistor is None:
        raise Refused("--cell says where the resistor is. Give its value with --resistor.")
    spec = read_bench(name)
    print(f"ok    bench file: {name} ({'SIMULATED' if spec.layout.simulated else 'LIVE'})")
    healthy = True
    for step, ok, detail in examine(spec, resistor, arguments.cell):
        print(f"{'ok  ' if ok else 'FAIL'}  {step}: {detail}", flush=True)
        healthy &= ok
    return DONE if healthy else FAILED
