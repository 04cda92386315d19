"""Turns the steps of a solved circuit into a current that carries the right charge."""

import numpy as np

from instruments.core.roles import Floats


def at_both_ends(at_knots: Floats) -> Floats:
    """Values at the start and the end of each step in turn, so inner knots come twice."""
    return np.repeat(at_knots, 2)[1:-1]


def conserving_current(times: Floats, conduction: Floats, charging: Floats) -> Floats:
    """The current at both ends of each step, from `PortState`s.

    Conduction is known at each of the `times`. Charging is known as a mean over each step, and
    joining those means would add or lose charge. So each step keeps its mean, and slopes about it
    as gently as the gentler of its neighbours suggests.
    """
    steps = np.diff(times)
    slopes = np.diff(charging) / ((steps[:-1] + steps[1:]) / 2)
    before, after = np.r_[0.0, slopes], np.r_[slopes, 0.0]
    gentler = np.where(np.abs(before) < np.abs(after), before, after)
    tilt = gentler * (before * after > 0) * steps / 2
    tilted: Floats = np.column_stack([charging - tilt, charging + tilt]).ravel()
    return at_both_ends(conduction) + tilted
