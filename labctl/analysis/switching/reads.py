"""The resistance of one branch at the read voltage, or why it has none."""

import math
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from instruments.core.roles import Floats
from labctl.analysis.switching.branches import Branch, ReadingNoise, despiked

_NEAR = 0.25  # of the read voltage
_ENOUGH_TO_AVERAGE = 7
_NOISY = 0.03
_CLEAR_OF_NOISE, _CLEAR_OF_OFFSET = 2, 4
_CLEAR_BEND = 3  # standard errors


class Unread(StrEnum):
    NO_WAY_BACK = "the sweep has no way back"
    NOT_SWEPT = "the sweep does not pass the read voltage. Pass another read_voltage"
    IN_COMPLIANCE = "in compliance at the read voltage. Pass a smaller read_voltage"
    IN_NOISE = "the current is lost in the noise or the offset. Pass a larger read_voltage"
    SWITCHED = "the cell switches below the read voltage. Pass a smaller read_voltage"
    FELL_OFF = "the cell is off again at the read voltage"
    NO_WINDOW = "the set does not raise the current at the read voltage. Pass another read_voltage"
    UNFORMED = "the cell was not yet formed"
    NOT_ON = "the run began with a reset, on a cell that was not in its LRS"
    NOT_OFF = "the run began with a set, on a cell that was not in its HRS"


class BranchRead(NamedTuple):
    resistance: float = math.nan
    error: float = math.nan  # as a share
    reason: Unread | None = None


def read_branch(branch: Branch | None, noise: ReadingNoise, voltage: float) -> BranchRead:
    """Interpolated, or from a fit to the nearby points where they are many and noisy."""
    if branch is None:
        return BranchRead(reason=Unread.NO_WAY_BACK)
    current = float(branch.interpolate(branch.current, voltage))
    if branch.is_coarse and voltage < branch.voltage[0] < 1.5 * branch.step:
        current = branch.current.item(0) * voltage / branch.voltage.item(0)
    if math.isnan(current):
        return BranchRead(reason=Unread.NOT_SWEPT)
    error = float(noise.at(current))
    near = np.abs(branch.voltage - voltage) <= _NEAR * voltage
    near &= np.maximum.accumulate(branch.voltage) <= (1 + _NEAR) * voltage
    if error > _NOISY * current and len(np.unique(branch.voltage[near])) >= _ENOUGH_TO_AVERAGE:
        current, error = _fitted(branch.voltage[near] / voltage - 1, branch.current[near], error)
    offset = max(branch.offset - 2 * noise.fixed, 0.0)
    if current <= max(_CLEAR_OF_NOISE * error, _CLEAR_OF_OFFSET * offset):
        return BranchRead(reason=Unread.IN_NOISE)
    # A transistor's limit, or a noisy one, is not flat enough to have been marked.
    at_its_largest = current > (0.98 - 5 * min(noise.share, 0.06)) * despiked(branch.current).max()
    if branch.interpolate(branch.limited, voltage) > 0 or (
        at_its_largest and voltage < branch.voltage.max() / 2
    ):
        return BranchRead(reason=Unread.IN_COMPLIANCE)
    return BranchRead(voltage / current, math.hypot(error, offset) / current)


def _fitted(distance: Floats, current: Floats, noise: float) -> tuple[float, float]:
    """The current at no distance, and its error. On a clear bend, a line would lie too high."""
    (bend, _, middle), variances = np.polyfit(distance, current, 2, cov="unscaled")
    if abs(bend) > _CLEAR_BEND * noise * math.sqrt(variances[0, 0]):
        return float(middle), noise * math.sqrt(variances[2, 2])
    return float(np.polyfit(distance, current, 1)[1]), noise / math.sqrt(len(current))
