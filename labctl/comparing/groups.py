"""Which runs may be pooled, and what each pool is called."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from labctl.comparing.factors import AREA, ORIGIN, TEMPERATURE, Factor, in_order
from labctl.comparing.members import Member
from labctl.plotting.marks import Symbol

MOST_COLOURS = 8

_SYMBOLS: tuple[Symbol, ...] = ("circle", "square", "triangle", "diamond")
_ALWAYS_NAMED = (ORIGIN, TEMPERATURE, AREA)
_IN_A_GRADIENT = 4  # or more levels of one number


class Group(NamedTuple):
    label: str
    members: list[Member]
    colour: int | float = 0
    symbol: Symbol = "circle"  # so that it shows without colour too


@dataclass
class Grouping:
    groups: list[Group]
    factors: list[Factor]  # that the groups are parted by
    alongside: list[Factor]  # others that differ between the groups, or along x
    key_title: str = ""

    @property
    def members(self) -> list[Member]:
        return [member for group in self.groups for member in group.members]

    def full_label(self, group: Group) -> str:
        """For a place that does not show the key's title."""
        return f"{self.key_title} {group.label}".strip()


def grouped(
    members: Sequence[Member],
    conditions: Sequence[Factor],
    by: Sequence[Factor] = (),
    along: Factor | None = None,
) -> Grouping:
    """Part the members by `by`, and then by each condition that still differs within a part.

    A condition that only follows `along`, as the sample follows the thickness, parts nothing.
    """
    factors, alongside = list(by), list[Factor]()
    for each in conditions:
        if each.name in {other.name for other in (*by, along) if other}:
            continue
        parts = parted(members, factors).values()
        mixed = [part for part in parts if len(each.levels(part)) > 1]
        follows = along and each.name != ORIGIN and all(_in_step(each, along, p) for p in mixed)
        if mixed and not follows:
            factors.append(each)
        elif len(each.levels(members)) > 1:
            is_named = not mixed and each.name in _ALWAYS_NAMED
            (factors if is_named else alongside).append(each)
    parts_by_values = parted(members, factors)
    shown = [each for each in factors if len(each.levels(members)) > 1]
    is_one = len(shown) == 1
    count = len(parts_by_values)
    is_graded = count > MOST_COLOURS or (is_one and shown[0].is_numeric and count >= _IN_A_GRADIENT)
    groups = []
    for rank, part in enumerate(parts_by_values.values()):
        words = ((f.text if is_one else f.called)(f.values[part[0]]) for f in shown)
        colour = rank / (count - 1) if is_graded else rank
        groups.append(Group(", ".join(words), part, colour, _SYMBOLS[rank % len(_SYMBOLS)]))
    return Grouping(
        groups, shown, alongside, shown[0].words if is_one and shown[0].needs_naming else ""
    )


def parted(
    members: Iterable[Member], factors: Sequence[Factor]
) -> dict[tuple[Any, ...], list[Member]]:
    """By their values of these factors, in order."""
    parts = defaultdict(list)
    for member in members:
        parts[tuple(each.values[member] for each in factors)].append(member)
    return {key: parts[key] for key in sorted(parts, key=lambda key: list(map(in_order, key)))}


def _in_step(first: Factor, second: Factor, members: Sequence[Member]) -> bool:
    """Whether each value of one goes with exactly one value of the other."""
    pairs = {(first.values[each], second.values[each]) for each in members}
    return len(pairs) == len(first.levels(members)) == len(second.levels(members))
