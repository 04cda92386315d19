"""`labctl init`."""

import sys
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from instruments.core.errors import LabctlError
from labctl.benches.instrument_tables import all_drivers
from labctl.benches.operators import BY_HAND
from labctl.benches.setting_up.identifying import (
    FoundInstrument,
    identify,
    is_serial,
    list_addresses,
)
from labctl.benches.setting_up.proposing import (
    bench_text,
    check_is_new,
    describe,
    propose_wiring,
    write_bench,
)
from labctl.cli.asking import ask
from labctl.terminal import printable

EPILOG = """\
examples:
  labctl init                             ask every instrument that VISA can find
  labctl init --address GPIB0::17::INSTR  ask only this instrument
  labctl init --b1500 GPIB0::17::INSTR    write the file, and send nothing"""


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file",
        nargs="?",
        type=Path,
        default=Path("bench.toml"),
        metavar="FILE.toml",
        help="the new file (default: bench.toml)",
    )
    parser.add_argument(
        "--address",
        action="append",
        default=[],
        help="ask this instrument what it is and which modules it has",
    )
    for model, kind in all_drivers().items():
        add = partial(parser.add_argument, f"--{model}", help=kind.title, dest="instrument")
        if kind.model_fields["address"].default == BY_HAND:
            add(action="append_const", const=(model, BY_HAND), default=[])
        else:
            with_model = partial(lambda model, address: (model, address), model)
            add(action="append", metavar="ADDRESS", type=with_model, default=[])
    parser.add_argument(
        "--instrument",
        nargs=2,
        action="append",
        metavar=("MODEL", "ADDRESS"),
        help="any model, such as one from --plugin",
    )


def main(arguments: Namespace) -> None:
    path: Path = arguments.file
    check_is_new(path)
    found = [_told(identify(address)) for address in arguments.address]
    found += [FoundInstrument(model, address) for model, address in arguments.instrument]
    if all(each.address == BY_HAND for each in found) and sys.stdin and sys.stdin.isatty():
        found += filter(None, map(_offer, list_addresses()))
    write_bench(path, bench_text(found, propose_wiring(found)))
    print(f"Wrote {path}. Check its wiring, enter your limits, then: labctl doctor --bench {path}")


def _told(found: FoundInstrument) -> FoundInstrument:
    identity, *modules = describe(found)
    print(printable(f"{found.address} is a {found.kind.title or found.model}: {identity}"))
    for module in modules:
        print(printable(f"  {module}"))
    return found


def _offer(address: str) -> FoundInstrument | None:
    if is_serial(address) and ask(f"Ask the serial port {address}?", ("no", "yes")) == "no":
        return None
    try:
        found = _told(identify(address))
    except LabctlError as error:
        print(printable(str(error)))
        model = ask(f"What is {address}?", ("skip", *all_drivers()))
        return None if model == "skip" else FoundInstrument(model, address)
    return found if ask("Is it part of this bench?", ("yes", "no")) == "yes" else None
