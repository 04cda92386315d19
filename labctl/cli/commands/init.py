"""`labctl init`."""

import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

import jinja2

from instruments.core.errors import Refused
from labctl.storage.bundled_data import data_folder

_MODELS = {
    "analyser": ("b1500", "k4200"),
    "scope": ("infiniivision", "tektronix"),
    "matrix": ("b2200", "707b"),
    "thermal": ("temptronic",),
}
_TABLE_OF = {model: table for table, models in _MODELS.items() for model in models}


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "With no address, it lists what VISA can find and asks what each one is."
    parser.add_argument(
        "file", nargs="?", type=Path, default=Path("bench.toml"), metavar="FILE.toml"
    )
    for models in _MODELS.values():
        either = parser.add_mutually_exclusive_group()
        for model in models:
            either.add_argument(f"--{model}", metavar="ADDRESS")


def main(arguments: Namespace) -> None:
    path: Path = arguments.file
    if path.exists():
        raise Refused(f"{path} already exists. Edit it, or name another file.")
    addresses = {model: address for model in _TABLE_OF if (address := getattr(arguments, model))}
    if not addresses and sys.stdin.isatty():
        addresses = _pick_from_visa()
    # JSON's strings are TOML's too.
    tables = {
        _TABLE_OF[model]: {
            "model": model,
            "address": json.dumps(address.strip(), ensure_ascii=False),
        }
        for model, address in addresses.items()
    }
    if "analyser" not in tables:
        raise Refused(
            "Give the analyser's address, as in --b1500 GPIB0::17::INSTR or --k4200 ADDRESS."
        )
    template = (data_folder("templates") / "bench.toml.jinja").read_text(encoding="utf-8")
    text = jinja2.Template(template, trim_blocks=True, keep_trailing_newline=True).render(tables)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise Refused(f"{path} cannot be written: {error.strerror}.") from None
    print(f"Wrote {path}. Enter your wiring and limits, then: labctl doctor --bench {path}")


def _pick_from_visa() -> dict[str, str]:
    import pyvisa

    picked = {}
    for address in pyvisa.ResourceManager().list_resources():
        answer = None
        while answer not in ("", *_TABLE_OF):
            answer = (
                input(f"What is {address}? ({', '.join(_TABLE_OF)}, or Enter to skip) ")
                .strip()
                .lower()
            )
        if answer:
            picked[answer] = address
    return picked
