"""Sorts the data in some runs into sweeps, pulse responses and noise levels."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from instruments.errors import Refused
from labctl.analysis.core.columns import columns
from labctl.analysis.core.curves import varies
from labctl.analysis.core.registry import analyse
from labctl.importers.devices import each_device
from labctl.storage.reader import Run
from labctl.twins.conditions import Conditions
from labctl.twins.pulse_data import in_siemens, pulse_cycles, rising_sign
from labctl.twins.sweep_data import sweep_cycles, transfer_curves
from labctl.twins.traces import NoiseLevel, Trace, pooled


@dataclass
class Data:
    traces: list[Trace] = field(default_factory=list)
    noise: list[NoiseLevel] = field(default_factory=list)
    polarity: int = 0  # that sets; 0 if nothing switched

    @property
    def pulsed(self) -> list[Trace]:
        return [each for each in self.traces if each.is_pulsed]


def gather(runs: Sequence[Run], conditions: Conditions) -> Data:
    """Files with one device label are one device. Each file without a label is another."""
    data, cycles, votes = Data(), [], 0
    for run in chain.from_iterable(map(each_device, runs)):
        device = f"{run.sample}/{run.device}" if run.device else str(run.path)
        if not any(stream.rows for stream in run.streams.values()):
            raise Refused(f"{run.path} holds no data. Leave it out.")
        kind = conditions.options.data or _kind_of(run)
        if kind == "noise":
            data.noise += _noise_levels(run, conditions)
            continue
        if kind == "pulses":
            found = list(pulse_cycles(run, device, conditions))
            votes += sum(rising_sign(each.voltage, each.readings[0]) for each in found)
        elif _has(run, "gate_voltage", "drain_current"):
            found = list(transfer_curves(run, device, conditions))
        else:
            found, polarity = sweep_cycles(run, device, conditions)
            votes += polarity * len(found)
        if not found:
            raise Refused(f"{run.path} has too few good readings to fit. Leave it out.")
        if not any(np.nan_to_num(each.readings).any() for each in found):
            raise Refused(f"{run.path} shows no current at all. Leave it out.")
        cycles += found
    data.traces, data.polarity = pooled(cycles), int(np.sign(votes))
    if data.pulsed:
        others = [each for each in data.traces if not each.is_pulsed]
        data.traces = in_siemens(data.pulsed, conditions) + others
    return data


def _has(run: Run, *names: str) -> bool:
    with suppress(Refused):
        return bool(columns(run, *names))
    return False


def _kind_of(run: Run) -> str:
    if _has(run, "gate_voltage", "drain_current"):
        return "iv"
    if _has(run, "conductance"):
        table = columns(run, "conductance", optional=("pulse", "amplitude", "polarity", "time"))
        if "time" not in table or table.keys() & {"pulse", "amplitude", "polarity"}:
            return "pulses"
    if _has(run, "voltage", "current") and varies(columns(run, "voltage", "current")["voltage"]):
        return "iv"
    if run.procedure == "import" and not _has(run, "time", "current"):
        raise Refused(
            f"It is not clear what {run.path} holds. Name its columns: voltage=COLUMN "
            "current=COLUMN for sweeps, conductance=COLUMN or potentiation=COLUMN "
            "depression=COLUMN for pulses, or time=COLUMN current=COLUMN for noise."
        )
    if run.procedure != "import" and "records" not in run.streams:
        raise Refused(
            f"{run.path} is a run of {run.procedure}. A fit takes sweeps, pulse responses and "
            "noise, as from iv, transfer, pulse and noise."
        )
    return "noise"


def _noise_levels(run: Run, conditions: Conditions) -> list[NoiseLevel]:
    found = analyse(run, "noise")
    names = ("voltage_V", "current_A", "white_A2_per_Hz", "flicker_at_1Hz_A2_per_Hz")
    rows = zip(*(found.get(name, [None] * len(found["voltage_V"])) for name in names), strict=True)
    levels = []
    for row in rows:
        voltage, current, white, flicker = (math.nan if each is None else each for each in row)
        if voltage and current and not (math.isnan(white) and math.isnan(flicker)):
            voltage = conditions.get("read_voltage") if math.isnan(voltage) else voltage
            levels.append(NoiseLevel(voltage, math.copysign(current, voltage), white, flicker))
    if not levels:
        reason = next(filter(None, found.get("note", ())), "It has no bias.")
        raise Refused(
            f"{run.path} shows no noise of the device. {reason} Leave it out, or pass data=pulses "
            "if it holds reads between pulses."
        )
    return levels
