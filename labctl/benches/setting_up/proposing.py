"""Proposes the wiring of some instruments, and writes it as a commented bench file."""

import json
from collections.abc import Mapping, Sequence
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

import jinja2

from instruments.core.errors import Refused
from labctl.benches.driver_spec import Channels, DriverSpec, Survey
from labctl.benches.instrument_tables import SHORT_NAMES, all_drivers, check_roles
from labctl.benches.locks import digest_of
from labctl.benches.operators import BY_HAND
from labctl.benches.setting_up.identifying import FoundInstrument
from labctl.benches.toml_files import save_text
from labctl.storage.bundled_data import data_folder


class ProposedWiring(NamedTuple):
    """No instrument can see its cables, so only SMUs are wired, and the rest is offered."""

    terminals: dict[str, Channels | str]
    alternatives: dict[str, dict[str, Channels | str]]  # by what each is for


def name_for(kind: type[DriverSpec], taken: Mapping[str, type[DriverSpec] | None]) -> str:
    """The key of one more instrument's table."""
    short = [name for name, roles in SHORT_NAMES.items() if not roles.isdisjoint(kind.roles)]
    numbered = (f"{kind.model}-{number}" for number in count(1 + (kind in taken.values())))
    choices = chain([kind.model] if kind.pulses_from_smu else short, numbered)
    return next(name for name in choices if name not in taken)


def named(instruments: Sequence[FoundInstrument]) -> dict[str, FoundInstrument]:
    """By the key of each one's table. An analyser comes before a source meter."""
    names: dict[str, FoundInstrument] = {}
    for each in sorted(instruments, key=lambda each: each.kind.pulses_from_smu):
        names[name_for(each.kind, {name: other.kind for name, other in names.items()})] = each
    if not any(each.kind.is_source() for each in instruments):
        options = ", ".join(f"--{m}" for m, kind in all_drivers().items() if kind.is_source())
        raise Refused(
            "A bench needs an analyser or a source meter. Give its address, such as "
            f"GPIB0::17::INSTR, after --address or after one of {options}."
        )
    if len({digest_of(each.address) for each in instruments}) < len(instruments):
        raise Refused("Two of these instruments have one address. Name each only once.")
    check_roles({name: each.kind.roles for name, each in names.items()})
    return names


def propose_wiring(instruments: Sequence[FoundInstrument]) -> ProposedWiring | None:
    """None if the main source was not asked for its modules, or has no SMU."""
    sources = {name: each for name, each in named(instruments).items() if each.kind.is_source()}
    (main, first), *_ = sources.items()
    surveys = {
        name: each.survey or Survey(smus=(1,) * each.kind.pulses_from_smu)
        for name, each in sources.items()
    }
    if not surveys[main].smus:
        return None
    # A plain number is a channel of the analyser, or of the only source.
    plain = main if main == "analyser" or len(sources) == 1 else None
    smus: list[Channels] = [
        {"smu": number if name == plain else f"{name}.{number}"}
        for name, survey in surveys.items()
        for number in survey.smus
    ]
    # A source meter's return is its own LO.
    has_return = len(surveys[main].smus) > 1 and not first.kind.pulses_from_smu
    terminals = {"top": smus.pop(0), "bottom": smus.pop(0) if has_return else "ground"}
    alternatives: dict[str, dict[str, Channels | str]] = {
        _with_options(purpose, surveys[main]): {
            name: _with(terminals[name], more) for name, more in added.items()
        }
        for purpose, added in surveys[main].additions.items()
    }
    if smus:
        alternatives["For a gate, which also needs device.gate and its limits"] = {"gate": smus[0]}
    return ProposedWiring(terminals, alternatives)


def bench_text(instruments: Sequence[FoundInstrument], wiring: ProposedWiring | None) -> str:
    """Without `wiring`, the terminals are the main source's usual ones."""
    names = named(instruments)
    sources = [each.kind for each in names.values() if each.kind.is_source()]
    template = (data_folder("templates") / "bench.toml.jinja").read_text(encoding="utf-8")
    text: str = jinja2.Template(template, trim_blocks=True, keep_trailing_newline=True).render(
        tables=[
            {
                "heading": name if name in SHORT_NAMES else f"instruments.{name}",
                "kind": each.kind,
                "address": each.address != BY_HAND and _value(each.address.strip()),
                "notes": list(map(comment, describe(each) if each.identity else [])),
            }
            for name, each in names.items()
        ],
        terminals=_terminals(wiring) if wiring else sources[0].starter_terminals,
        several_sources=len(sources) > 1 and not wiring,
        slow_pulses=sources[0].pulses_from_smu,
    )
    return text


def describe(instrument: FoundInstrument) -> list[str]:
    """Its identity, and then a line for each module."""
    modules = instrument.survey.modules if instrument.survey else {}
    return [instrument.identity, *(f"{place}: {what}" for place, what in modules.items())]


def check_is_new(path: Path) -> None:
    if path.exists():
        raise Refused(f"{path} already exists. Edit it, or name another file.")


def write_bench(path: Path, text: str) -> None:
    check_is_new(path)
    save_text(path, text)


def _with_options(purpose: str, survey: Survey) -> str:
    needed = survey.options.get(purpose, {}).items()
    return purpose + "".join(f", and {key} = {_value(v)} in the table above" for key, v in needed)


def _with(channels: Channels | str, more: Channels) -> Channels:
    return more if isinstance(channels, str) else {**channels, **more}


def _value(value: Mapping[str, int | str] | int | str) -> str:
    if isinstance(value, Mapping):
        return f"{{ {', '.join(f'{key} = {_value(each)}' for key, each in value.items())} }}"
    return json.dumps(value, ensure_ascii=False)  # JSON's strings are TOML's too


def comment(text: str) -> str:
    """An instrument's words cannot start a line of their own."""
    return "# " + "".join(each if each.isprintable() else " " for each in text)


def _terminals(wiring: ProposedWiring) -> str:
    lines = [f"{name} = {_value(each)}" for name, each in wiring.terminals.items()]
    for purpose, terminals in wiring.alternatives.items():
        lines += [f"# {purpose}:", *(f"# {n} = {_value(each)}" for n, each in terminals.items())]
    return "\n".join(lines)
