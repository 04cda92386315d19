"""The temperature at which a run was made, and which runs were made at the same one."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from labctl.analysis.tables.imported_records import readings_of
from labctl.storage.reader import Run

ROOM_CELSIUS = 25.0
_SAME = 2.0  # degrees: a room or a chuck wanders this far, and a series takes larger steps


def temperature_of(run: Run) -> float | None:
    """The sample's temperature in °C: as measured, or else as stated. None if it is not known.

    A run that went through several temperatures has none of its own.
    """
    if (measured := _numbers(run.summary.get("temperature_degC"))).size:
        return _steady(measured)
    if any(
        each.source and "temperature" in each.source.quantities for each in run.streams.values()
    ):
        with suppress(Refused):
            return _steady(_numbers(readings_of(run, "temperature")))
        return None
    return _steady(_numbers(run.parameters.get("temperature")))


def nominal_temperatures(temperatures: Iterable[float]) -> dict[float, float]:
    """For each temperature, the middle of those that count as the same.

    No group spans more than 2 °C. Groups are cut at the widest gap, and not at round numbers,
    which would part 24.9 °C from 25.1 °C.
    """
    nominal: dict[float, float] = {}
    groups = [np.unique(list(temperatures))]
    while groups:
        if (group := groups.pop()).size and np.ptp(group) > _SAME:
            groups += np.split(group, [np.diff(group).argmax() + 1])
        elif group.size:
            nominal |= dict.fromkeys(group.tolist(), round(float(np.median(group)), 1))
    return nominal


def _numbers(values: ArrayLike | None) -> Floats:
    """The finite ones. A user's own summary or parameter may hold anything."""
    with suppress(TypeError, ValueError):
        numbers = np.asarray(values, float).ravel()
        return np.compress(np.isfinite(numbers), numbers)
    return np.empty(0)


def _steady(readings: Floats) -> float | None:
    return float(np.median(readings)) if readings.size and np.ptp(readings) <= _SAME else None
