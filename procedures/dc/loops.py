"""The two halves of a loop, one that sets and one that resets, as `iv` and `pulse-iv` name them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from instruments.core.errors import Refused
from instruments.core.profile import Profile
from instruments.core.units import format_quantity, typed_quantity

WAYS = ("set", "reset")

Values = Mapping[str, Any]


def word(name: str, value: float, unit: str) -> str:
    """A value as it is typed on a command line, such as `compliance=100uA`."""
    return f"{name}={typed_quantity(value, unit, 12)}"


def set_polarity(profile: Profile) -> int:
    """1 or -1, or 0 where the profile does not say."""
    level = profile.set.voltage or profile.set.amplitude or 0.0
    return (level > 0) - (level < 0)


def has_two_limits(profile: Profile) -> bool:
    return profile.reset.compliance not in (None, profile.set.compliance)


@dataclass(frozen=True)
class LoopNames:
    """Settles a loop's parameters, such as set_voltage and set_compliance, from those given."""

    level: str
    limit: str

    @property
    def levels(self) -> tuple[str, ...]:
        return tuple(f"{way}_{self.level}" for way in WAYS)

    @property
    def limits(self) -> tuple[str, ...]:
        return tuple(f"{way}_{self.limit}" for way in WAYS)

    @property
    def own(self) -> tuple[str, ...]:
        """The parameters that only a loop has."""
        return (*self.levels, *self.limits, "first")

    def halves(self, values: Values) -> list[tuple[float, Any]]:
        """Where each part of a cycle turns or ends, and its limit, in the order that they run."""
        if values["shape"] != "bipolar":
            return [(values["stop"], values[self.limit])]
        ways = WAYS if values["first"] == "set" else reversed(WAYS)
        return [(values[f"{way}_{self.level}"], values[f"{way}_{self.limit}"]) for way in ways]

    def shape(self, given: Values) -> str:
        shape: str = given["shape"] or ("bipolar" if given["stop"] is None else "single")
        named = " and ".join(name for name in self.own if given[name] is not None)
        if shape != "bipolar" and named:
            raise Refused(
                f"A {shape} sweep has no second half, and takes stop and {self.limit}. Leave out "
                f"{named}. Or, for a loop, give shape=bipolar, with "
                f"{' and '.join(self.levels)} in place of stop."
            )
        return shape

    def turns(self, given: Values, profile: Profile) -> dict[str, Any]:
        """The order and levels. A loop to `stop` goes there first, and then to minus `stop`."""
        if (stop := given["stop"]) is None:
            turns = {"first": given["first"] or "set"}
            for way, name in zip(WAYS, self.levels, strict=True):
                turns[name] = given[name]
                if turns[name] is None:
                    turns[name] = profile.get(f"{way}.{self.level}")
                if turns[name] is None:
                    raise Refused(
                        f"The bench file has no device.{way}.{self.level}. Add it to the [device] "
                        f"table, or give {name}=..., or stop=... for a plain sweep."
                    )
            return turns
        if named := [name for name in (*self.levels, "first") if given[name] is not None]:
            raise Refused(
                f"stop and {named[0]} both say where the loop goes. Give "
                f"{' and '.join(self.levels)} in place of stop."
            )
        sets = stop * (set_polarity(profile) or 1) >= 0
        levels = dict(zip(self.levels, (stop, -stop) if sets else (-stop, stop), strict=True))
        return {"stop": None, "first": "set" if sets else "reset"} | levels

    def opposed(self, given: Values, profile: Profile) -> list[str]:
        """The halves that were given the other sign than the profile's."""
        return [
            way
            for way, name in zip(WAYS, self.levels, strict=True)
            if (given[name] or 0.0) * (profile.get(f"{way}.{self.level}") or 0.0) < 0
        ]

    def check_signs(self, given: Values, profile: Profile, *, with_limits: bool) -> None:
        """A profile with another polarity is not this cell's, so it cannot supply the rest."""
        needed = self.levels + (self.limits if with_limits else ())
        missing = [name for name in needed if given[name] is None]
        if missing and (opposed := self.opposed(given, profile)):
            name = f"{opposed[0]}_{self.level}"
            raise Refused(
                f"{name} has the opposite sign to device.{opposed[0]}.{self.level}. Write "
                f"{word(name, -given[name], 'V')}. If the sign is meant, also give "
                f"{', '.join(missing)}."
            )

    def split_limit(self, given: Values, profile: Profile, *, binding: bool) -> dict[str, Any]:
        """Each half's limit, as far as given. One that is not `binding` may always be shared."""
        if (both := given[self.limit]) is None:
            return {name: given[name] for name in self.limits}
        if named := [name for name in self.limits if given[name] is not None]:
            raise Refused(
                f"{self.limit} and {named[0]} both limit one half of the loop. Give "
                f"{' and '.join(self.limits)}, and leave out {self.limit}."
            )
        if binding and has_two_limits(profile):
            to_set, to_reset = (word(name, both, "A") for name in self.limits)
            own = (profile.get(f"{way}.compliance") for way in WAYS)
            up, down = (format_quantity(each, "A") if each else "none" for each in own)
            raise Refused(
                f"{self.limit} is ambiguous in a loop, as this device has one limit to set ({up}) "
                f"and another to reset ({down}). In place of {word(self.limit, both, 'A')} write "
                f"{to_set}, or {to_reset}, or both."
            )
        return {self.limit: None} | dict.fromkeys(self.limits, both)


SWEEPS = LoopNames("voltage", "compliance")
PULSES = LoopNames("amplitude", "current_range")
