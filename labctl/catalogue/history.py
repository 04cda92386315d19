"""All that has been done to a device, run by run."""

import math
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from instruments.core.errors import Refused
from labctl.analysis.core.stimulus import sweep_table
from labctl.analysis.switching.excursions import cycles_in
from labctl.catalogue.listed_runs import ListedRun
from labctl.catalogue.variables import Variable
from labctl.storage.reader import Run, load_bursts

_COLUMNS = {"pulses": "", "sweeps": "", "lowest_voltage_V": "V", "highest_voltage_V": "V"}


def history(runs: Iterable[ListedRun]) -> tuple[list[Variable], dict[str, int]]:
    """The pulses, sweeps and extreme voltages of each run, and the sums of the first two.

    A sweep goes out from 0 V and back, so a bipolar cycle has two. A count is None where the file
    cannot tell, and `uncounted_runs` then says that the sums are the least there were. Each run's
    readings are read, so this is meant for the runs of one device.
    """
    rows = [_treatment(each, each.load()) for each in runs]
    columns = [
        Variable(name, "cost", unit, [row[place] for row in rows])
        for place, (name, unit) in enumerate(_COLUMNS.items())
    ]
    totals = {each.name: sum(filter(None, each.values)) for each in columns[:2]}
    uncounted = sum(None in row[:2] for row in rows)
    return columns, totals | ({"uncounted_runs": uncounted} if uncounted else {})


def _treatment(listed: ListedRun, run: Run) -> tuple[float | None, ...]:
    pulses = run.cost.get("pulses")
    if pulses is None:  # it was killed, or imported. Each burst was noted before it was sent.
        pulses = int(load_bursts(run.path)[:, 1].sum()) or None
    sweeps, volts = _sweeps(listed, run), _voltages(listed, run, bool(pulses))
    return pulses, sweeps, min(volts, default=None), max(volts, default=None)


def _sweeps(listed: ListedRun, run: Run) -> int | None:
    if listed.settings.get("mode") == "dc":  # endurance keeps only some of its sweeps
        cycles = listed.results.get("cycles")
        return None if cycles is None else 2 * int(cycles)
    if not run.cost.get("pulses"):
        with suppress(Refused):
            return sum(map(len, cycles_in(sweep_table(run))))
    return None if run.procedure == "import" else 0


def _voltages(listed: ListedRun, run: Run, has_pulsed: bool) -> list[float]:
    """The extremes that were recorded, and the amplitudes of pulses that leave no record."""
    found = []
    for stream in run.streams.values():
        for name in ("voltage", "amplitude"):
            if stream.rows and stream.units.get(name) == "V":
                found += [np.fmin.reduce(stream[name], None), np.fmax.reduce(stream[name], None)]
    is_dc = listed.settings.get("mode") == "dc"
    if is_dc or (has_pulsed and not any("amplitude" in each for each in run.streams.values())):
        ending = ("set_voltage",) if is_dc else ("amplitude",)
        found += [value for name, value in listed.settings.items() if name.endswith(ending)]
    return [float(each) for each in found if isinstance(each, float) and math.isfinite(each)]
