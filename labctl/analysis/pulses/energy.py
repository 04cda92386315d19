"""The energy that each pulse leaves in the device."""

import numpy as np

from instruments.errors import Refused
from instruments.roles import Floats
from labctl.analysis.core.columns import find_stream, is_imported
from labctl.analysis.core.registry import Result, register_analysis
from labctl.analysis.core.stimulus import is_swept
from labctl.analysis.core.table import Columns, Table
from labctl.analysis.pulses.waveforms import captured_pulses
from labctl.storage.reader import Run, Stream

_TOO_FEW = 0.05  # of the pulses, to stand for them


def _table(stream: Stream | Table) -> Columns:
    return {"status": np.zeros(stream.rows, np.uint8)} | dict(stream)


def _integrated(table: Columns) -> Floats:
    pulses = [pulse for record in captured_pulses(table) for pulse in record]
    return np.array([(p.amplitude, p.energy, p.energy_error) for p in pulses]).reshape(-1, 3).T


def _rectangular(table: Columns) -> Floats:
    energy = np.abs(table["voltage"] * table["current"]) * table["width"]
    unknown = np.full(len(energy), np.nan)
    return np.array([table["voltage"], np.where(table["status"] == 0, energy, np.nan), unknown])


@register_analysis("pulse-energy")
def pulse_energy(run: Run) -> Result:
    """Energy per pulse, from the voltage and current during the pulses.

    A captured waveform is integrated, bridging its unsettled samples. One reading for each pulse
    gives V × I × width, with no error. A pulse is left out if it overflows, is in compliance, or
    is largely unsettled.
    """
    # A stream with a conductance holds reads, whose current is not that of the pulse.
    during: list[Stream | Table] = [
        stream
        for stream in run.streams.values()
        if stream.rows and {"voltage", "current"} <= set(stream) and "conductance" not in stream
    ]
    if any(map(is_imported, run.streams.values())):
        during = [find_stream(run, "voltage", "current")]
    if captured := [each for each in during if "time" in each and "width" not in each]:
        if is_swept(captured[0]["voltage"]):
            raise Refused(
                f"{run.path} holds sweeps, not pulses. Run pulse-iv with sense=during, or analyse "
                "the sweeps with switching."
            )
        method, pulses = "integral of V × I", _integrated(_table(captured[0]))
    elif spots := [each for each in during if "width" in each]:
        method, pulses = "V × I at the pulse's end × width", _rectangular(_table(spots[0]))
    else:
        raise Refused(
            f"{run.path} holds no current during a pulse. Run pulse-iv with sense=during."
        )
    amplitude, energy, error = pulses[:, np.isfinite(pulses[1])]
    result: Result = {
        "pulse_energy_method": method,
        "pulses_flagged": pulses.shape[1] - len(energy),
    }
    if len(energy) <= _TOO_FEW * pulses.shape[1]:
        flagged = "nearly all flagged" if len(energy) else "all flagged"
        return result | {"pulse_energy": f"{flagged}; use a larger current range or longer pulses"}
    return result | {
        "energy_per_pulse_J": energy.mean(),
        "energy_per_pulse_error_J": np.linalg.norm(error) / len(energy),
        "largest_pulse_energy_J": energy.max(),
        "largest_pulse_energy_at_V": amplitude[energy.argmax()],
        "total_pulse_energy_J": energy.sum(),
    }
