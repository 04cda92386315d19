"""The results that a name stands for, and those that a researcher would look at first."""

from collections import Counter
from collections.abc import Sequence

from labctl.comparing.members import Member
from labctl.comparing.observations import LIFE

_STATES = ("off_resistance", "on_resistance")
_ALSO_CALLED = {
    "hrs": ("off_resistance",),
    "lrs": ("on_resistance",),
    "resistance": _STATES,
    "reset_voltage": ("reset_peak_voltage",),
    "switching_voltage": ("set_voltage", "reset_peak_voltage"),
}
PAIRS = {name: results[0] for name, results in _ALSO_CALLED.items() if len(results) > 1}
"""Names that stand for two results, each with the first of them."""
_KEY_RESULTS = {
    "iv": (*_STATES, "on_off_ratio", "set_voltage", "reset_peak_voltage", "hold_voltage"),
    "endurance": (LIFE, *_STATES, "on_off_ratio"),
    "retention": ("first_conductance", "drift_per_decade", "retention_time"),
    "fatigue": ("highest_remanent_polarisation", "wake_up_gain", "fatigued_after", "broken_by"),
}
_WITHOUT_SWITCHING = ("resistance", "read_current")
_BEST_FOR = {"weibull": (LIFE, "set_voltage"), "map": (LIFE, "on_off_ratio")}
_BEST_FOR |= {"arrhenius": ("retention_time", "decay_time")}
_MOST_KEY_RESULTS = 4


def results_in(members: Sequence[Member], tallies: bool = False) -> dict[str, str]:
    """The name and the unit of each."""
    return {
        found.name: found.unit
        for member in members
        for found in member.observed.by_name.values()
        if tallies or not found.is_tally
    }


def results_called(members: Sequence[Member], name: str) -> list[str]:
    """Empty if it is none. A name may end in its unit, as in `set_voltage_V`."""
    had = {
        called: found.name
        for member in members
        for found in member.observed.by_name.values()
        for called in (found.name, found.key)
    }
    others = [each for each in _ALSO_CALLED.get(name.lower(), ()) if each in had]
    return others or [had[each] for each in (name,) if each in had]


def key_results(members: Sequence[Member]) -> list[str]:
    had = results_in(members)
    known = [name for name in _KEY_RESULTS.get(members[0].test, ()) if name in had]
    if members[0].test == "iv" and not known:
        known = [name for name in _WITHOUT_SWITCHING if name in had]
    counts = Counter(name for member in members for name in member.observed.by_name if name in had)
    return known or [name for name, _ in counts.most_common(_MOST_KEY_RESULTS)]


def usual_results(members: Sequence[Member], kind: str) -> list[str]:
    """What a figure of this kind shows unless it is told."""
    had, first = results_in(members), key_results(members)
    if best := [name for name in _BEST_FOR.get(kind, ()) if name in had]:
        return best[:1]
    return first[:2] if tuple(first[:2]) == _STATES else first[:1]
