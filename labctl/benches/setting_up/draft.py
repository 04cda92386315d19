"""A bench file while it is being edited. It may be incomplete: `saving.review` checks it."""

from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import Any, NamedTuple, Self

import tomli_w
from tomlkit.exceptions import TOMLKitError

from instruments.core.errors import Refused
from instruments.core.profile import STEP_UNITS, Profile
from instruments.core.settings import validated
from instruments.core.units import format_quantity
from instruments.core.wiring import Terminal
from labctl.benches.driver_spec import DriverSpec, Survey
from labctl.benches.instrument_tables import SHORT_NAMES, all_drivers, check_roles
from labctl.benches.locks import digest_of, is_served
from labctl.benches.operators import BY_HAND
from labctl.benches.presets import preset_names
from labctl.benches.setting_up.identifying import FoundInstrument
from labctl.benches.setting_up.proposing import comment, describe, name_for, propose_wiring
from labctl.benches.setting_up.toml_edits import Place, value_at, with_section, with_value
from labctl.benches.toml_files import parse_toml, read_text
from labctl.storage.bundled_data import data_folder


class ListedInstrument(NamedTuple):
    place: Place
    kind: type[DriverSpec] | None  # None for a model with no driver
    model: str
    address: str

    @property
    def name(self) -> str:
        return self.place[-1]

    @property
    def title(self) -> str:
        title = (self.kind and self.kind.title) or self.model
        return title[:1].upper() + title[1:]


class BenchDraft:
    """Its text is all that there is, so nothing that a person wrote in the file is lost."""

    def __init__(self, path: Path, text: str, stored: str | None) -> None:
        self.path = path
        self.stored = stored  # the file's text when it was read; None if there is no file yet
        self.surveys: dict[str, Survey] = {}  # of the instruments that were asked, by name
        self._notes: dict[str, str] = {}  # the comments that were written for each of them
        self.rewrite(text)

    @classmethod
    def new(cls, path: Path) -> Self:
        return cls(path, read_text(data_folder("templates") / "empty-bench.toml"), None)

    @classmethod
    def of_file(cls, path: Path) -> Self:
        text = read_text(path)
        return cls(path, text, text)

    @property
    def is_saved(self) -> bool:
        return self.text == self.stored

    def rewrite(self, text: str) -> None:
        self.text, self.is_toml = text, False
        self._tables: dict[str, Any] = {}
        with suppress(Refused):
            self._tables, self.is_toml = parse_toml(text, self.path.name), True

    def get(self, *place: str) -> Any:
        return value_at(self._tables, place)

    def put(self, place: Place, value: object) -> None:
        """None removes the value."""
        if value != self.get(*place):
            with suppress(TOMLKitError, Refused):
                text = with_value(self.text.replace("\xa0", " "), place, value)
                if value_at(parse_toml(text, self.path), place) == value:
                    self.rewrite(text)
                    return
            raise Refused(f"{'.'.join(place)} can be changed only in the text of this file.")

    def instruments(self) -> list[ListedInstrument]:
        places: list[Place] = [(key,) for key in SHORT_NAMES if key in self._tables]
        places += [("instruments", key) for key in self._keys("instruments")]
        listed = []
        for place in places:
            model, address = str(self.get(*place, "model")).lower(), self.get(*place, "address")
            listed.append(
                ListedInstrument(place, all_drivers().get(model), model, str(address or BY_HAND))
            )
        return listed

    def sources(self) -> list[ListedInstrument]:
        return [each for each in self.instruments() if each.kind and each.kind.is_source()]

    def add_instrument(self, found: FoundInstrument) -> None:
        """The first source is wired as `labctl init` would propose."""
        listed, wiring = self.instruments(), self.terminals()
        name = name_for(found.kind, {each.name: each.kind for each in listed})
        roles = {each.name: each.kind.roles for each in listed if each.kind}
        check_roles(roles | {name: found.kind.roles})
        options = {"model": found.kind.model}
        if found.address != BY_HAND:
            options["address"] = found.address.strip()
            self._admit(options["address"], [e.address for e in listed if e.address != BY_HAND])
        notes = describe(found) if found.identity else []
        self._notes[name] = "".join(f"{comment(each)}\n" for each in notes)
        lines = [
            f"[{name}]" if name in SHORT_NAMES else f"[instruments.{name}]",
            self._notes[name] + tomli_w.dumps(options) + found.kind.starter_options,
        ]
        self.rewrite(with_section(self.text, "\n".join(lines).strip(), before="terminals"))
        if found.survey:
            self.surveys[name] = found.survey
        if found.kind.is_source() and not any(each.has_source for each in wiring.values()):
            wiring = self._proposed(found, name)
        for terminal, channels in wiring.items():  # a plain number may now mean another source
            self.wire(terminal, channels)

    def remove_instrument(self, instrument: ListedInstrument) -> None:
        wiring = self.terminals()
        self.put(instrument.place, None)
        if notes := self._notes.pop(instrument.name, ""):
            self.rewrite(self.text.replace(notes, "", 1))
        self.surveys.pop(instrument.name, None)
        for name, each in wiring.items():
            self.wire(name, Terminal() if each.instrument == instrument.name else each)
        if not self.instruments():
            self.put(("clock",), None)

    def terminal_for(self, role: str) -> str:
        """The name of the "drive", "reference" or "gate" terminal. Empty if there is none."""
        return str(self.get("device", role) or Profile.model_fields[role].default or "")

    def terminals(self) -> dict[str, Terminal]:
        """Each with the name of its instrument. One that cannot be read counts as open."""
        names = [self.terminal_for("drive"), self.terminal_for("gate"), *self._keys("terminals")]
        reference = self.terminal_for("reference")
        wiring = {name: Terminal() for name in names if name and name != reference}
        wiring[reference] = Terminal()
        for name in wiring:
            with suppress(Refused):
                wiring[name] = self._owned(validated(Terminal, self.get("terminals", name)))
        return wiring

    def wire(self, name: str, terminal: Terminal) -> None:
        with suppress(Refused):
            if self._owned(validated(Terminal, self.get("terminals", name))) == terminal:
                return
        channels = terminal.model_dump(exclude_defaults=True)
        if terminal.instrument == self._usual_source():
            channels.pop("instrument", None)
        is_plain = channels.keys() <= {"ground"}
        self.put(("terminals", name), ("ground" if channels else "open") if is_plain else channels)

    def connect(self, name: str, end: str | Terminal) -> None:
        """Lead a terminal to ground, to nothing, or to a free SMU of the source called `end`."""
        wiring = self.terminals()
        if isinstance(end, Terminal):
            self.wire(name, end)
        elif wiring[name].instrument != end:
            taken = {each.smu for each in wiring.values() if each.instrument == end}
            smus = chain(self.surveys.get(end, Survey()).smus, count(1))
            self.wire(name, Terminal(instrument=end, smu=next(n for n in smus if n not in taken)))

    def set_channels(self, name: str, channels: dict[str, Any]) -> None:
        values = dict(self.terminals()[name]) | channels
        has_source = any(values[kind] for kind in ("smu", "pulser", "cmu"))
        self.wire(name, validated(Terminal, values) if has_source else Terminal())

    def wire_as_suggested(self, source: ListedInstrument, purpose: str) -> None:
        """`purpose` names one of the additions in the source's survey."""
        survey, wiring = self.surveys[source.name], self.terminals()
        for usual, channels in survey.additions[purpose].items():
            name = self.terminal_for("drive" if usual == "top" else "reference")
            kept = dict(wiring[name]) if wiring[name].instrument == source.name else {}
            self.wire(name, validated(Terminal, {**kept, **channels, "instrument": source.name}))
        for key, value in survey.options.get(purpose, {}).items():
            self.put((*source.place, key), value)

    def set_gate(self, has_gate: bool) -> None:
        gate = self.terminal_for("gate")
        if has_gate and not gate:
            self.put(("device", "gate"), "gate")
            self.wire("gate", self.terminals()["gate"])
        elif gate and not has_gate:
            for step in ("read", "set", "reset", "forming"):
                self.put(("device", step, "gate"), None)
            if self.get("device", "pulsed") == gate:
                self.put(("device", "pulsed"), None)
            for place in (("device", "limits", gate), ("terminals", gate), ("device", "gate")):
                self.put(place, None)
            self._rehearse_on(None)  # a preset with a gate would no longer fit

    def start_from(self, preset: str, profile: Profile) -> None:
        """Take a preset's ways to read, set and reset. Its limits, of which the forming voltage
        is one, say nothing of the user's sample, so they are never taken."""
        if profile.gate:
            self.set_gate(True)
        pulses_gate = profile.gate and not profile.select_gate
        self.put(("device", "pulsed"), self.terminal_for("gate") if pulses_gate else None)
        for step in ("read", "set", "reset"):
            values = getattr(profile, step).model_dump(exclude_defaults=True)
            for key in values.keys() & STEP_UNITS.keys():
                values[key] = format_quantity(values[key], STEP_UNITS[key])
            self.put(("device", step), values or None)
        conductance = [format_quantity(each, "S") for each in profile.conductance or ()]
        self.put(("device", "conductance"), conductance or None)
        self.put(("device", "name"), profile.name)
        self._rehearse_on(preset)

    def label_emulators(self) -> None:
        """A bench on the addresses of `labctl serve` must say that it is simulated."""
        addresses = [each.address for each in self.instruments() if each.address != BY_HAND]
        if served := list(filter(is_served, addresses)):
            if others := [each for each in addresses if each not in served]:
                raise _mixture(served[0], others[0])
            self.put(("simulated",), True)
            self.put(("simulation",), None)

    def _rehearse_on(self, preset: str | None) -> None:
        """Name the stand-in for dry runs. A simulated bench keeps its device, and so does one
        that has a fitted twin."""
        now = self.get("simulation", "device")
        if not self.get("simulated") and now in (None, *preset_names()):
            self.put(("simulation", "device") if preset else ("simulation",), preset)

    def _admit(self, address: str, others: list[str]) -> None:
        if digest_of(address) in map(digest_of, others):
            raise Refused(f"{address} is already on this bench.")
        emulated, served = bool(self.get("simulated")), is_served(address)
        if others and served and not emulated:
            raise _mixture(address, others[0])
        if others and not served and is_served(others[0]):
            raise _mixture(others[0], address)
        if not others:
            self.put(("simulated",), served or None)
        if served:
            self.put(("simulation",), None)

    def _proposed(self, found: FoundInstrument, name: str) -> dict[str, Terminal]:
        proposal = propose_wiring([found])
        usual = proposal.terminals if proposal else parse_toml(found.kind.starter_terminals, name)
        wiring = {}
        for role, key in (("drive", "top"), ("reference", "bottom")):
            terminal = validated(Terminal, usual.get(key, "open"))  # type: ignore[arg-type]
            owner = name if terminal.has_source else None
            wiring[self.terminal_for(role)] = terminal.model_copy(update={"instrument": owner})
        return wiring

    def _usual_source(self) -> str | None:
        """The one that a plain channel number means."""
        names = [each.name for each in self.sources()]
        return "analyser" if "analyser" in names else names[0] if len(names) == 1 else None

    def _owned(self, terminal: Terminal) -> Terminal:
        owner = (terminal.instrument or self._usual_source()) if terminal.has_source else None
        return terminal.model_copy(update={"instrument": owner})

    def _keys(self, table: str) -> list[str]:
        return list(found) if isinstance(found := self.get(table), dict) else []


def _mixture(served: str, other: str) -> Refused:
    return Refused(
        f"{served} is an emulator, and {other} is not. A bench is either all real or all "
        "simulated, so remove one of them."
    )
