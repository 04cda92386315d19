"""`labctl init`."""

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain, count
from pathlib import Path

import jinja2

from instruments.core.errors import Refused, unknown
from labctl.benches.driver_spec import DriverSpec
from labctl.benches.instrument_tables import SHORT_NAMES, all_drivers, check_roles
from labctl.storage.bundled_data import data_folder


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "With no address, it lists what VISA can find and asks what each one is."
    parser.add_argument(
        "file", nargs="?", type=Path, default=Path("bench.toml"), metavar="FILE.toml"
    )
    for model in all_drivers():
        parser.add_argument(
            f"--{model}",
            metavar="ADDRESS",
            dest="instrument",
            action="append",
            type=partial(lambda model, address: (model, address), model),
        )
    parser.add_argument(
        "--instrument",
        nargs=2,
        action="append",
        metavar=("MODEL", "ADDRESS"),
        help="any model, such as one from --plugin",
    )


def main(arguments: Namespace) -> None:
    path: Path = arguments.file
    if path.exists():
        raise Refused(f"{path} already exists. Edit it, or name another file.")
    chosen = arguments.instrument or (_pick_from_visa() if sys.stdin.isatty() else [])
    text = _bench_text(chosen)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise Refused(f"{path} cannot be written: {error.strerror}.") from None
    print(f"Wrote {path}. Enter your wiring and limits, then: labctl doctor --bench {path}")


def _bench_text(chosen: Iterable[Sequence[str]]) -> str:
    """For some models, each with its address."""
    drivers = all_drivers()
    kinds: dict[str, type[DriverSpec]] = {}
    tables = []
    for model, address in chosen:
        if (kind := drivers.get(model.lower())) is None:
            raise unknown("instrument model", model, drivers)
        short = (name for name, roles in SHORT_NAMES.items() if not roles.isdisjoint(kind.roles))
        numbered = (f"{kind.model}-{number}" for number in count(1 + (kind in kinds.values())))
        name = next(each for each in chain(short, numbered) if each not in kinds)
        kinds[name] = kind
        heading = name if name in SHORT_NAMES else f"instruments.{name}"
        # JSON's strings are TOML's too.
        tables.append((heading, kind, json.dumps(address.strip(), ensure_ascii=False)))
    if "analyser" not in kinds:
        options = ", ".join(f"--{model}" for model, kind in drivers.items() if kind.is_source())
        raise Refused(
            f"Give the analyser's address, such as GPIB0::17::INSTR, after one of {options}."
        )
    check_roles({name: kind.roles for name, kind in kinds.items()})
    template = (data_folder("templates") / "bench.toml.jinja").read_text(encoding="utf-8")
    text: str = jinja2.Template(template, trim_blocks=True, keep_trailing_newline=True).render(
        tables=tables,
        analyser=kinds["analyser"],
        several_sources=sum(kind.is_source() for kind in kinds.values()) > 1,
    )
    return text


def _pick_from_visa() -> list[tuple[str, str]]:
    import pyvisa

    picked, models = [], list(all_drivers())
    for address in pyvisa.ResourceManager().list_resources():
        answer = None
        while answer not in ("", *models):
            question = f"What is {address}? ({', '.join(models)}, or Enter to skip) "
            answer = input(question).strip().lower()
        if answer:
            picked.append((answer, address))
    return picked
