"""Reads of states that were left alone."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from instruments.core.roles import Floats
from instruments.core.units import ZERO_CELSIUS
from labctl.analysis.reliability.retention import reads_by_state
from labctl.analysis.tables.columns import holds, table_with
from labctl.analysis.tables.temperature import temperature_of
from labctl.storage.reader import Run
from labctl.twins.data.conditions import AssumedConditions

_SLOW_READS = 0.5  # seconds apart on average; a noise trace is read faster
# As in "bake_85C.csv". Not kelvin, since "LRS_10K" is more often a resistance.
_NAMED_CELSIUS = re.compile(
    r"(?<![A-Za-z\d.])T?=?((?:(?<![^_ =T])-)?\d{2,3}) ?(?:°|deg)?C(?![^\W_])"
)
_MOST_READS = 60  # of a curve, spread evenly over the logarithm of time


class RetentionCurve(NamedTuple):
    time: Floats  # since programming
    conductance: Floats
    celsius: float
    read_voltage: float  # NaN if the file does not say
    drifts: bool  # clear of its noise

    @property
    def kelvin(self) -> float:
        return self.celsius + ZERO_CELSIUS


def is_retention(run: Run) -> bool:
    """Whether an imported run that holds neither sweeps nor pulses is retention, not noise."""
    if run.procedure != "import":
        return False
    for column in ("conductance", "current", "on_conductance", "on_current", "off_current"):
        if holds(run, "time", column):
            time = table_with(run, "time", column)["time"]
            return bool(np.nanmax(time) - np.nanmin(time) >= _SLOW_READS * len(time))
    return False


def _stated_celsius(run: Run) -> float | None:
    """An imported file often has its temperature in its name alone."""
    if (celsius := temperature_of(run)) is None and run.procedure == "import":
        return next(map(float, _NAMED_CELSIUS.findall(run.path.stem)), None)
    return celsius


def retention_curves(run: Run, conditions: AssumedConditions) -> Iterator[RetentionCurve]:
    celsius = conditions.temperature(_stated_celsius(run))
    stated = float(run.parameters.get("read_voltage") or np.nan)
    for reads in reads_by_state(run)[0].values():
        volts = abs(conditions.get("read_voltage")) if reads.unit == "A" else 1.0
        # A read at 0 s was somewhat later, and would count for ever on a logarithmic axis.
        time, siemens = reads.time[reads.time > 0], reads.level[reads.time > 0] / volts
        edges = np.geomspace(time[0], time[-1], _MOST_READS)
        _, bins, counts = np.unique(np.digitize(time, edges), False, True, True)
        time, siemens = (np.bincount(bins, each) / counts for each in (time, siemens))
        yield RetentionCurve(time, siemens, celsius, stated, reads.drift.is_clear)
