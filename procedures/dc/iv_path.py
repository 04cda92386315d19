"""Where the sweeps of `iv` go, and the compliance of each.

The reset compliance would overgrow a filament, so no sweep that can set gets it by default.
"""

from typing import Any

from instruments.core.errors import Refused
from instruments.core.profile import Profile
from instruments.core.units import format_quantity
from procedures.dc.loops import SWEEPS, Values, has_two_limits, set_polarity, word


def completed_path(given: Values, profile: Profile) -> dict[str, Any]:
    """A plain sweep ends up with stop and compliance, and a loop with only its own names."""
    values = {**given, "shape": SWEEPS.shape(given)}
    if values["shape"] != "bipolar":
        return values | _plain_sweep(given, profile)
    values |= SWEEPS.turns(given, profile)
    values |= SWEEPS.split_limit(given, profile, binding=True)
    SWEEPS.check_signs(given, profile, with_limits=has_two_limits(profile))
    values["set_compliance"] = values["set_compliance"] or profile.set.compliance
    if values["reset_compliance"] is None:
        values["reset_compliance"] = (
            _reset_compliance(values, profile)
            if given["stop"] is None
            else _own_compliance(given["start"], values["reset_voltage"], profile)
        )
    if missing := [name for name in SWEEPS.limits if values[name] is None]:
        raise _needs(*missing, entry="set.compliance")
    _refuse_swapped_halves(values, profile)
    return values


def _plain_sweep(given: Values, profile: Profile) -> dict[str, float]:
    stop, own = profile.set.voltage, profile.set.compliance
    if given["stop"] is not None:
        stop, own = given["stop"], _own_compliance(given["start"], given["stop"], profile)
    if stop is None:
        raise _needs("stop", entry="set.voltage")
    if (compliance := given["compliance"] or own) is None:
        raise _needs("compliance", entry="set.compliance")
    return {"stop": stop, "compliance": compliance}


def _needs(*names: str, entry: str) -> Refused:
    return Refused(
        f"iv needs a value for {' and '.join(names)}. Give "
        f"{' '.join(f'{name}=...' for name in names)}, or add device.{entry} to the bench file."
    )


def _is_unipolar(profile: Profile) -> bool:
    return (profile.reset.voltage or 0.0) * set_polarity(profile) > 0


def _can_set(start: float, stop: float, polarity: float, profile: Profile) -> bool:
    if _is_unipolar(profile):  # such a cell may set in either polarity
        return start != 0 or abs(stop) > abs(profile.need("reset.voltage"))
    harmless = abs(profile.read.voltage or 0.0)
    return polarity * stop >= 0 or (polarity * start > 0 and abs(start) > harmless)


def _own_compliance(start: float, stop: float, profile: Profile) -> float | None:
    """For a sweep that the user has not called a set or a reset."""
    resets = not _can_set(start, stop, set_polarity(profile), profile) and (
        stop == profile.reset.voltage or not _is_unipolar(profile)
    )
    return (profile.reset.compliance if resets else None) or profile.set.compliance


def _reset_compliance(values: Values, profile: Profile) -> float | None:
    start, turn = values["start"], values["reset_voltage"]
    own = profile.reset.compliance or profile.set.compliance
    polarity = set_polarity(profile) or values["set_voltage"]
    is_higher = own and own > (profile.set.compliance or 0.0)
    if own and is_higher and _can_set(start, turn, polarity, profile):
        raise Refused(
            f"A reset sweep from {format_quantity(start, 'V')} to {format_quantity(turn, 'V')} "
            f"could set this cell, and the device's {format_quantity(own, 'A')} for a reset could "
            "then harm it. Change start or reset_voltage, or give reset_compliance."
        )
    return own


def _refuse_swapped_halves(values: Values, profile: Profile) -> None:
    """With both signs wrong, the cell would be set under the higher limit of its reset."""
    safe = max(values["set_compliance"], profile.set.compliance or 0.0)
    swapped = len(SWEEPS.opposed(values, profile)) == 2 and not _is_unipolar(profile)
    if swapped and values["reset_compliance"] > safe:
        raise Refused(
            f"This device sets at {'positive' if set_polarity(profile) > 0 else 'negative'} "
            "voltages, so it would be set under reset_compliance. Write "
            f"{' '.join(word(name, -values[name], 'V') for name in SWEEPS.levels)}, or correct "
            "device.set.voltage and device.reset.voltage in the bench file."
        )
