"""Checks that the drivers share, so that each refuses in the same words."""

import math
from collections.abc import Callable, Collection, Mapping

from instruments.core.errors import Refused, unknown
from instruments.core.units import format_quantity
from instruments.core.wiring import Terminal


def check_range(what: str, value: float, low: float, high: float, unit: str, owner: str) -> None:
    if not low - abs(low) * 1e-9 <= value <= high + abs(high) * 1e-9:
        given, least, most = (format_quantity(each, unit, 7) for each in (value, low, high))
        allowed = f"{least} to {most}" if math.isfinite(high) else f"at least {least}"
        raise Refused(f"{what} is {given}, but {owner} takes {allowed}.")


def channel_of(terminals: Mapping[str, Terminal], name: str, kind: str) -> int:
    """The `smu` or `pulser` channel of a terminal."""
    if name not in terminals:
        raise unknown("terminal", name, terminals)
    channel: int | None = getattr(terminals[name], kind)
    if channel is None:
        raise Refused(f"Terminal '{name}' has no {kind} channel. Give it one in the bench file.")
    return channel


def pulsed_channels(
    terminals: Mapping[str, Terminal], driven: Collection[str], biased: Callable[[Terminal], bool]
) -> dict[str, int]:
    """The channels of the driven terminals, and of those at 0 V too: an SMU is too slow to hold
    the return of a fast pulse. A terminal with a bias stays on its SMU."""
    returns = [name for name, each in terminals.items() if each.pulser and not biased(each)]
    return {name: channel_of(terminals, name, "pulser") for name in (*driven, *returns)}
