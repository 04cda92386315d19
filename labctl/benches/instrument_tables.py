"""The instruments of a bench file: their specs, their terminals, and the order they go off in."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated

from pydantic import AfterValidator, ConfigDict

from instruments.core.errors import Refused, unknown
from instruments.core.profile import Profile
from instruments.core.roles import SOURCE_ROLES
from instruments.core.settings import Settings, validated
from instruments.core.wiring import (
    CHANNEL_KINDS,
    DirectlyPulsedTerminal,
    SelfPulsingTerminal,
    Terminal,
)
from labctl.benches import specs
from labctl.benches.driver_spec import DRIVERS, DriverSpec, NamedInstrument, Terminals
from labctl.plugins.discovery import import_modules_of

SHORT_NAMES = {"analyser": SOURCE_ROLES} | {
    role: frozenset({role}) for role in ("scope", "matrix", "thermal")
}
"""The names that need no `instruments.` before them, and the roles that each stands for."""

_ROLE_OF_CHANNEL = {"smu": "smu", "pulser": "pulser", "cmu": "impedance"}
_WITHOUT_DRIVER = {
    "array": "An SMU and pulses on one device would do, or an [array] behind a switch matrix.",
    "entropy": "Only a simulated array has one, such as sim:array:fe-diode.",
}


def all_drivers() -> Mapping[str, type[DriverSpec]]:
    """The built-in specs, and those of the user's plug-ins."""
    import_modules_of(specs)
    return DRIVERS


class InstrumentTable(Settings):
    """As it was written. It is plain data, so a bench can be sent to another process."""

    model_config = ConfigDict(extra="allow")

    model: Annotated[str, AfterValidator(str.lower)]

    def name_under(self, key: str) -> str:
        """Runs, transcripts and messages call the analyser by its model."""
        return self.model if key == "analyser" else key

    def spec_under(self, key: str) -> DriverSpec:
        place = key if key in SHORT_NAMES else f"instruments.{key}"
        if not re.fullmatch(r"[\w-]+", key):
            raise Refused(f"'{key}' cannot name an instrument. Use letters, digits, - and _")
        wanted = SHORT_NAMES.get(key)
        models = {
            model: kind
            for model, kind in all_drivers().items()
            if wanted is None or not wanted.isdisjoint(kind.roles)
        }
        if self.model not in models:
            what = unknown(key if wanted else "instrument model", self.model, models)
            raise Refused(f"{place}.model: {what} A driver of your own needs --plugin")
        return validated(models[self.model], self.model_extra or {}, place)


def check_roles(roles: Mapping[str, Iterable[str]]) -> None:
    """Only sources may share a role. `roles` has those of each instrument."""
    fillers: dict[str, str] = {}
    for name, filled in roles.items():
        for role in sorted(set(filled) - SOURCE_ROLES):
            if fillers.setdefault(role, name) != name:
                raise Refused(f"'{fillers[role]}' and '{name}' are both the {role}. Keep one.")


def which_would_fill(role: str, units: Mapping[str, DriverSpec]) -> str:
    """The remedy for a bench of these instruments, none of which fills the role."""

    def fitted(kind: type[DriverSpec]) -> str:
        return f" with {kind.needs_for[role]}" if role in kind.needs_for else ""

    advice = [
        f"Its '{name}' would do{fitted(type(unit))}, once [terminals] names that channel."
        for name, unit in units.items()
        if role in unit.roles
    ]
    others = [
        f'a {kind.title or model}{fitted(kind)} (model = "{model}")'
        for model, kind in all_drivers().items()
        if role in kind.roles and kind not in map(type, units.values())
    ]
    if others:
        listed = " or ".join(filter(None, [", ".join(others[:-1]), others[-1]]))
        advice.append(f"{'Or add' if advice else 'Add'} to the bench file {listed}.")
    return " ".join(advice) or _WITHOUT_DRIVER.get(role, "Choose another bench.")


def assigned(
    terminals: Terminals, units: Mapping[str, DriverSpec], analyser: str | None
) -> dict[str, Terminal]:
    """The terminals, each with the name of the instrument that its channels are of."""
    sources = [name for name, spec in units.items() if spec.is_source()]
    usual = analyser or (sources[0] if len(sources) == 1 else None)
    result = dict(terminals)
    for name, terminal in terminals.items():
        if not (terminal.has_source and units):  # an array in bulk has no use for them
            continue
        owner = {None: usual, "analyser": analyser or "analyser"}.get(
            terminal.instrument, terminal.instrument
        )
        if owner is None:
            example = f'Write them as in smu = "{sources[0]}.1"' if sources else "Add an [analyser]"
            raise Refused(f"the channels of terminal '{name}' name no instrument. {example}")
        if owner not in sources:
            raise Refused(f"terminals.{name}: {unknown('source', owner, sources)}")
        for kind, role in _ROLE_OF_CHANNEL.items():
            if getattr(terminal, kind) and role not in units[owner].roles:
                raise Refused(f"terminal '{name}' names a {kind} of '{owner}', which has none")
        if units[owner].pulses_from_smu and (terminal.pulser or terminal.selector is not None):
            raise Refused(
                f"'{owner}' pulses through its smu channel, so terminal '{name}' needs no pulser "
                "and no selector. Leave them out"
            )
        wired = DirectlyPulsedTerminal if units[owner].has_direct_pulses() else Terminal
        result[name] = wired(**dict(terminal) | {"instrument": owner})
    _check_channels(result)
    return result


def with_pulse_compliance(
    terminals: Terminals, units: Mapping[str, DriverSpec], profile: Profile
) -> dict[str, Terminal]:
    """The terminals, where those on a source meter know the compliance of their pulses."""
    meters = {name for name, unit in units.items() if unit.pulses_from_smu}
    return {
        name: SelfPulsingTerminal.of(name, each, profile) if each.instrument in meters else each
        for name, each in terminals.items()
    }


def _check_channels(terminals: Terminals) -> None:
    taken = set()
    for terminal in terminals.values():
        for kind in (*CHANNEL_KINDS, "input"):
            channel = getattr(terminal, kind)
            use = kind, channel, None if kind == "input" else terminal.instrument
            if channel is not None and use in taken:
                raise Refused(f"{kind} {channel} is wired to more than one terminal")
            taken.add(use)
    if len({each.instrument for each in terminals.values() if each.cmu}) > 1:
        raise Refused("the two sides of cmu are on different instruments. Wire both to one")


def in_shutdown_order(
    units: Mapping[str, DriverSpec], terminals: Terminals, profile: Profile
) -> list[NamedInstrument]:
    """Sources come before relays. The drive goes off first, and the gate after all but the
    return path, which is how one instrument does it."""
    rank = {profile.drive: 0, profile.gate: 2, profile.reference: 3}

    def turn(name: str) -> int:
        own = (rank.get(key, 1) for key, each in terminals.items() if each.instrument == name)
        return min(own, default=4) if units[name].is_source() else 5

    def seen_by(name: str) -> Terminals:
        return {
            key: each if each.instrument in (name, None) else Terminal(input=each.input)
            for key, each in terminals.items()
        }

    return [NamedInstrument(name, units[name], seen_by(name)) for name in sorted(units, key=turn)]
