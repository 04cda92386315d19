"""Sorts the data in some runs into sweeps, pulse responses, noise levels and retention."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from instruments.core.errors import Refused
from labctl.analysis.core.stimulus import PULSE_COLUMNS, goes_by_time
from labctl.analysis.curves import varies
from labctl.analysis.noise.conditions import conditions as noise_conditions
from labctl.analysis.noise.levels import noise_at
from labctl.analysis.tables.choosing import choose
from labctl.analysis.tables.columns import holds, table_with
from labctl.analysis.tables.series_resistor import series_resistor_of
from labctl.analysis.tables.temperature import temperature_of
from labctl.importers.devices import each_device
from labctl.storage.reader import Run, Stream
from labctl.twins.data.conditions import AssumedConditions
from labctl.twins.data.doubts import pulse_doubts, sweep_doubts
from labctl.twins.data.pulse_data import in_siemens, pulse_cycles, rising_sign
from labctl.twins.data.retention_data import RetentionCurve, is_retention, retention_curves
from labctl.twins.data.sweep_data import sweep_cycles, transfer_curves
from labctl.twins.data.traces import NoiseLevel, StimulusResponse, pooled


@dataclass
class FitData:
    traces: list[StimulusResponse] = field(default_factory=list)
    noise: list[NoiseLevel] = field(default_factory=list)
    retention: list[RetentionCurve] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # each names its file
    polarity: int = 0  # that sets; 0 if nothing switched

    @property
    def pulsed(self) -> list[StimulusResponse]:
        return [each for each in self.traces if each.is_pulsed]


def gather(runs: Sequence[Run], conditions: AssumedConditions, model: str) -> FitData:
    """Files with one device label are one device. Each file without a label is another."""
    data, cycles, votes = FitData(), [], 0
    for run in _parts(runs):
        device = f"{run.sample}/{run.device}" if run.device else str(run.path)
        if not any(stream.rows for stream in run.streams.values()):
            raise Refused(f"{run.path} holds no data. Leave it out.")
        is_own_retention = run.procedure == "retention"  # whatever the other files are said to be
        kind = "retention" if is_own_retention else conditions.options.data or _kind_of(run)
        if kind == "noise":
            data.noise += _noise_levels(run, conditions)
            continue
        if kind == "retention":
            data.retention += retention_curves(run, conditions)
            continue
        doubts: Iterable[str] = ()
        if kind == "pulses":
            doubts = pulse_doubts(run)
            found = list(pulse_cycles(run, device, conditions))
            votes += sum(rising_sign(each.voltage, each.readings[0]) for each in found)
        elif holds(run, "gate_voltage", "drain_current"):
            found = list(transfer_curves(run, device, conditions))
        else:
            doubts = sweep_doubts(run, model)
            found, polarity = sweep_cycles(choose(run, series_resistor=0), device, conditions)
            votes += polarity * len(found)
        if not found:
            raise Refused(f"{run.path} has too few good readings to fit. Leave it out.")
        if not any(np.nan_to_num(each.readings).any() for each in found):
            raise Refused(f"{run.path} shows no current at all. Leave it out.")
        data.doubts += [f"{run.path.name}: {each}" for each in doubts]
        celsius = conditions.temperature(temperature_of(run))
        # A transistor's resistor is at its drain, whose voltage is known without it.
        ohms = 0.0 if found[0].kind == "transfer" else series_resistor_of(run)
        cycles += [replace(each, celsius=celsius, series_resistor=ohms) for each in found]
    if data.retention and not (cycles or data.noise):
        raise Refused("Retention alone does not make a twin. Add the device's pulses or sweeps.")
    data.traces, data.polarity = pooled(cycles), int(np.sign(votes))
    if data.pulsed:
        others = [each for each in data.traces if not each.is_pulsed]
        data.traces = in_siemens(data.pulsed, conditions) + others
    return data


def _parts(runs: Sequence[Run]) -> Iterator[Run]:
    """An import may hold the records of several devices, and of several temperatures."""
    for run in (device for each in runs for device in each_device(each)):
        records: dict[str, dict[str, Stream]] = defaultdict(dict)
        for name, stream in run.streams.items():
            stated = stream.source.quantities.get("temperature", "") if stream.source else ""
            records[stated * stated.endswith(" degC")][name] = stream
        if len(stated_ones := [each for stated, each in records.items() if stated]) < 2:
            yield run
        else:
            yield from (replace(run, streams=each) for each in stated_ones)


def _kind_of(run: Run) -> str:
    if holds(run, "gate_voltage", "drain_current"):
        return "iv"
    if holds(run, "conductance") and not goes_by_time(
        table_with(run, "conductance", optional=(*PULSE_COLUMNS, "time"))
    ):
        return "pulses"
    if holds(run, "voltage", "current") and varies(
        table_with(run, "voltage", "current")["voltage"]
    ):
        return "iv"
    if is_retention(run):
        return "retention"
    if run.procedure == "import" and not holds(run, "time", "current"):
        raise Refused(
            f"It is not clear what {run.path} holds. Name its columns: voltage=COLUMN "
            "current=COLUMN for sweeps, conductance=COLUMN or potentiation=COLUMN "
            "depression=COLUMN for pulses, or time=COLUMN current=COLUMN for noise."
        )
    if run.procedure != "import" and "records" not in run.streams:
        raise Refused(
            f"{run.path} is a run of {run.procedure}. A fit takes sweeps, pulse responses, "
            "noise and retention, as from iv, transfer, pulse, noise and retention."
        )
    return "noise"


def _noise_levels(run: Run, conditions: AssumedConditions) -> list[NoiseLevel]:
    found, levels = list(map(noise_at, noise_conditions(run))), []
    names = ("voltage_V", "current_A", "white_A2_per_Hz", "flicker_at_1Hz_A2_per_Hz")
    for result in found:
        voltage, current, white, flicker = map(result.number, names)
        voltage = result.number("device_voltage_V") if "device_voltage_V" in result else voltage
        if voltage and current and not (math.isnan(white) and math.isnan(flicker)):
            voltage = conditions.get("read_voltage") if math.isnan(voltage) else voltage
            celsius = conditions.temperature(result.number("temperature_degC"))
            current = math.copysign(current, voltage)
            levels.append(NoiseLevel(voltage, current, white, flicker, celsius))
    if not levels:
        reason = next((each["note"].stored for each in found if "note" in each), "It has no bias.")
        raise Refused(
            f"{run.path} shows no noise of the device. {reason} Leave it out, or pass data=pulses "
            "if it holds reads between pulses."
        )
    return levels
