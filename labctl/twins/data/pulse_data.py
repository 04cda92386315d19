"""Finds the cycles of a pulse response in a run."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, zip_longest

import numpy as np
from numpy.typing import NDArray

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from instruments.core.units import typed_quantity
from labctl.analysis.pulses.trains import pulse_trains
from labctl.analysis.tables.columns import table_with
from labctl.analysis.tables.table import Table
from labctl.storage.reader import Run
from labctl.twins.data.conditions import AssumedConditions
from labctl.twins.data.traces import StimulusResponse

_FEWEST_READS = 6
_NOT_SIEMENS = 0.1  # no cell conducts this well
_USUAL_RANGE = 25e-6, 100e-6


def pulse_cycles(
    run: Run, device: str, conditions: AssumedConditions
) -> Iterator[StimulusResponse]:
    """Each cycle starts with the read before its first pulse."""
    optional = ("pulse", "amplitude", "polarity", "width", "voltage", "time")
    table = table_with(run, "conductance", optional=optional)
    if not table.keys() & {"amplitude", "polarity"}:
        table = _by_direction(run)
    conductance = np.where(table["status"] == 0, table["conductance"], np.nan)
    if (amplitude := table.get("amplitude")) is None:
        amplitude = _either(table["polarity"] > 0, "amplitude", conditions) * abs(table["polarity"])
    sign = np.sign(np.nan_to_num(amplitude))
    sign[0] = 0  # nothing is known of the state before the first read
    if not sign.any():
        return
    if (width := table.get("width")) is None:
        width = _either(sign == rising_sign(sign, conductance), "width", conditions)
    counted = np.diff(table.get("pulse", np.arange(len(sign))).astype(float), prepend=0)
    pulses = np.where(counted > 0, counted, 1.0) * np.abs(sign)
    duration = np.nan_to_num(width) * pulses
    bias = np.nanmedian(table["voltage"]) if "voltage" in table else conditions.get("read_voltage")
    read_time = sum(run.parameters.get(name, 0.0) for name in ("read_delay", "integration"))
    period = np.nanmedian(np.diff(table["time"]) - duration[1:]) if "time" in table else 0.0

    opening = sign == sign[sign != 0][0]
    starts = np.flatnonzero(opening[1:] & ~opening[:-1]) + 1
    for part in np.split(np.arange(len(sign)), starts)[1:]:
        rows = np.r_[part[0] - 1, part[sign[part] != 0]]
        after_pulses = rows >= part[0]
        if np.isfinite(conductance[rows]).sum() >= _FEWEST_READS:
            yield StimulusResponse(
                "pulses",
                amplitude[rows] * after_pulses,
                duration[rows] * after_pulses,
                conductance[None, rows],
                (device,),
                np.full(len(rows), bias),
                np.full(len(rows), np.inf),
                pulses[rows] * after_pulses,
                max(float(period) - read_time, 0.0),
                read_time,
            )


def rising_sign(amplitude: Floats, conductance: Floats) -> int:
    """The polarity of the pulses that raise the conductance."""
    return 1 if np.nansum(np.sign(amplitude[1:]) * np.diff(conductance)) >= 0 else -1


def in_siemens(
    traces: list[StimulusResponse], conditions: AssumedConditions
) -> list[StimulusResponse]:
    """A response that was rescaled is laid onto `range`. One above 0 keeps its on/off ratio."""
    curves = np.concatenate([each.mean_curve for each in traces])
    low, high = float(np.nanmin(curves)), float(np.nanmax(curves))
    if low == high:
        raise Refused("The conductance is the same after every pulse, so there is nothing to fit.")
    if (wanted := conditions.options.range) is None:
        if max(high, -low) < _NOT_SIEMENS:
            return traces
        lowest, highest = _USUAL_RANGE
        wanted = highest * low / high if low > 0 else lowest, highest
        conditions.assumed["range"] = ",".join(typed_quantity(each, "S") for each in wanted)
    gain = (wanted[1] - wanted[0]) / (high - low)
    return [replace(each, readings=wanted[0] + gain * (each.readings - low)) for each in traces]


def _either(is_set: NDArray[np.bool_], quantity: str, conditions: AssumedConditions) -> Floats:
    return np.where(is_set, conditions.get(f"set_{quantity}"), conditions.get(f"reset_{quantity}"))


def _by_direction(run: Run) -> Table:
    """For a file that records no pulses: each rise and each fall is a train."""
    found = pulse_trains(run)
    in_turn = zip_longest(*found.values())
    if not (trains := [train for train in chain(*in_turn) if train]):
        raise Refused(f"The conductance in {run.path} neither rises nor falls beyond its noise.")
    polarity = np.concatenate([np.sign(each.change) * (each.pulse > 0) for each in trains])
    return Table(
        conductance=(np.concatenate([each.conductance for each in trains]), "S"),
        pulse=(np.concatenate([each.pulse for each in trains]), ""),
        polarity=(polarity, ""),
        status=(np.zeros(len(polarity), np.uint8), ""),
    )
