"""Turns the steps of a solved circuit into a current that carries the right charge."""

from collections.abc import Sequence


def at_both_ends(at_knots: Sequence[float]) -> list[float]:
    """Values at the start and the end of each step in turn, so inner knots come twice."""
    return [each for each in at_knots for _ in range(2)][1:-1]


def conserving_current(
    times: Sequence[float], conduction: Sequence[float], charging: Sequence[float]
) -> list[float]:
    """The current at both ends of each step, from `PortState`s.

    Conduction is known at each of the `times`. Charging is known as a mean over each step, and
    joining those means would add or lose charge. So each step keeps its mean, and slopes about it
    as gently as the gentler of its neighbours suggests.
    """
    inner = range(1, len(charging))
    slopes = [2 * (charging[n] - charging[n - 1]) / (times[n + 1] - times[n - 1]) for n in inner]
    slopes, current = [0.0, *slopes, 0.0], []
    for n, mean in enumerate(charging):
        before, after = slopes[n : n + 2]
        tilt = min(before, after, key=abs) * (times[n + 1] - times[n]) / 2 * (before * after > 0)
        current += [conduction[n] + mean - tilt, conduction[n + 1] + mean + tilt]
    return current
