"""Says in today's names what labctl 0.2 applied for the values of `iv` and `pulse-iv`.

It serves what was stored then, and tells those who type a former name what to write instead.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from instruments.bench import Bench
from instruments.core.errors import Refused
from instruments.core.profile import Profile
from instruments.core.units import format_quantity
from procedures.dc.iv_path import completed_path
from procedures.dc.loops import (
    PULSES,
    SWEEPS,
    LoopNames,
    Values,
    has_two_limits,
    set_polarity,
    word,
)
from procedures.framework.parameters import Choice, Parameter, Quantity

_UNITS = {
    **dict.fromkeys(("start", "stop", "negative_stop", *SWEEPS.levels, *PULSES.levels), "V"),
    **dict.fromkeys(("compliance", "negative_compliance", *SWEEPS.limits), "A"),
    **dict.fromkeys(("current_range", *PULSES.limits), "A"),
}
_READERS: dict[str, Parameter[Any]] = {
    **{name: Quantity("", unit, positive=unit == "A") for name, unit in _UNITS.items()},
    "shape": Choice("", ("single", "double", "bipolar")),
    "sense": Choice("", ("during", "after", "both")),
}
for _name, _reader in _READERS.items():
    _reader.name = _name


@dataclass(frozen=True)
class FormerNames:
    names: tuple[str, ...]
    loop: LoopNames
    changes: Callable[[Values, Profile], dict[str, Any]]  # None for a value that goes

    def current(self, values: Values, profile: Profile) -> dict[str, Any]:
        """Values that already use a name of today's loops are left as they are."""
        if modern := [name for name in self.loop.own if name in values]:
            if former := [name for name in self.names if name in values]:
                raise Refused(
                    f"{former[0]} is no longer a parameter, and cannot go with {modern[0]}. "
                    f"Describe the loop with {', '.join(self.loop.own)}."
                )
            return dict(values)
        given = {name: reader.convert(values.get(name)) for name, reader in _READERS.items()}
        one_way = given["stop"] is not None and given["negative_stop"] is None
        given["shape"] = given["shape"] or ("single" if one_way else "bipolar")
        if given["shape"] != "bipolar" and any(given[name] is not None for name in self.names):
            raise Refused(
                f"A {given['shape']} sweep has no second half. Leave out "
                f"{' and '.join(self.names)}. For a loop give shape=bipolar, and "
                f"{' and '.join(self.loop.levels)}."
            )
        changes = dict.fromkeys(self.names) | self.changes(given, profile)
        kept = {name: value for name, value in values.items() if name not in changes}
        return kept | {name: value for name, value in changes.items() if value is not None}

    def refuse(self, values: Values, bench: Bench | None) -> dict[str, Any]:
        """The other values, until there is a bench: what to write depends on its device."""
        if bench and (former := [name for name in self.names if name in values]):
            gone, come, caution = difference(
                values, self.current(values, bench.profile), bench.profile
            )
            remedy = f"In place of {gone} write {come}" if come else "Leave it out"
            raise Refused(f"{former[0]} is no longer a parameter. {remedy}.{caution}")
        return {name: value for name, value in values.items() if name not in self.names}


def difference(old: Values, new: Values, profile: Profile) -> tuple[str, str, str]:
    """The words that went, those that came, and a sentence if the cell is set too hard."""

    def words(values: Values, others: Values) -> str:
        return " ".join(
            word(name, _READERS[name].parse(value), _UNITS[name])
            if name in _UNITS and _READERS[name].convert(value) is not None
            else f"{name}={value}".replace(" ", "")
            for name, value in values.items()
            if value is not None and others.get(name) != value
        )

    own, caution = profile.set.compliance, ""
    came = new.get("set_compliance") if "set_compliance" not in old else None
    if own and came and came > own and came == new.get("reset_compliance"):
        caution = (
            f" That sets the cell with more than the device's own {format_quantity(own, 'A')}, "
            "which leaving out set_compliance would keep."
        )
    return words(old, new), words(new, old), caution


def _ways(first: float, second: float, profile: Profile) -> tuple[str, str]:
    """The half that goes further towards the device's own set level is the one that sets."""
    to_set, to_reset = profile.set.voltage, profile.reset.voltage
    towards = to_set - to_reset if to_set and to_reset else set_polarity(profile) or 1
    return ("set", "reset") if (first - second) * towards >= 0 else ("reset", "set")


def _former_compliance(start: float, stop: float, profile: Profile) -> float | None:
    sign = set_polarity(profile) or 1
    if stop == profile.reset.voltage and stop * sign > 0 and start * sign <= 0:
        return profile.reset.compliance or profile.set.compliance
    resets_only = sign * stop < 0 and sign * start <= abs(profile.read.voltage or 0.0)
    return (profile.reset.compliance if resets_only else None) or profile.set.compliance


def _former_sweeps(given: Values, profile: Profile) -> list[tuple[float, float]]:
    start, stop, both = given["start"] or 0.0, given["stop"], given["compliance"]
    own = None if stop is None else _former_compliance(start, stop, profile)
    first = profile.need("set.voltage") if stop is None else stop
    sweeps = [(first, both or own or profile.need("set.compliance"))]
    if given["shape"] == "bipolar":
        if (turn := given["negative_stop"]) is None:
            turn = profile.need("reset.voltage") if stop is None else -stop
        limit = given["negative_compliance"] or both or _former_compliance(start, turn, profile)
        sweeps.append((turn, limit or profile.need("set.compliance")))
    return sweeps


def _iv_changes(given: Values, profile: Profile) -> dict[str, Any]:
    sweeps = _former_sweeps(given, profile)

    def applies_the_same(changes: Values) -> bool:
        today = {**given, "start": given["start"] or 0.0, "first": None, **changes}
        with suppress(Refused):
            return SWEEPS.halves(completed_path(today, profile)) == sweeps
        return False

    if given["negative_stop"] is given["negative_compliance"] is None and applies_the_same({}):
        return {}
    if len(sweeps) == 1:
        return {"compliance": sweeps[0][1]}
    (first, _), (second, _) = sweeps
    ways = ("set", "reset") if given["stop"] is None else _ways(first, second, profile)
    changes: dict[str, Any] = {"stop": None, "compliance": None}
    changes["first"] = "reset" if ways[0] == "reset" else None
    for way, (turn, limit) in zip(ways, sweeps, strict=True):
        changes |= {f"{way}_voltage": turn, f"{way}_compliance": limit}
    # What was left to the device's profile stays so, wherever that comes to the same.
    sources = {
        f"{ways[0]}_compliance": ("compliance",),
        f"{ways[1]}_compliance": ("compliance", "negative_compliance"),
        f"{ways[0]}_voltage": ("stop",),
        f"{ways[1]}_voltage": ("stop", "negative_stop"),
    }
    for name, typed in sources.items():
        if all(given[each] is None for each in typed) and applies_the_same(changes | {name: None}):
            changes[name] = None
    return changes


def _pulse_iv_changes(given: Values, profile: Profile) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    stop, turn, limit = given["stop"], given["negative_stop"], given["current_range"]
    if turn is not None:
        first = profile.need("set.amplitude") if stop is None else stop
        resets_first = stop is not None and (first - turn) * (set_polarity(profile) or 1) < 0
        changes = {"stop": None, "first": "reset" if resets_first else None}
        changes |= zip(PULSES.levels, (turn, first) if resets_first else (first, turn), strict=True)
        if stop is None:
            del changes["set_amplitude"]  # it stays the device's own
    if given["sense"] == "after":
        changes["current_range"] = None  # it had no effect
    elif limit and given["shape"] == "bipolar" and has_two_limits(profile):
        changes |= {"current_range": None} | dict.fromkeys(PULSES.limits, limit)
    return changes


FORMER_IV = FormerNames(("negative_stop", "negative_compliance"), SWEEPS, _iv_changes)
FORMER_PULSE_IV = FormerNames(("negative_stop",), PULSES, _pulse_iv_changes)
