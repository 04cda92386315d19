"""Remanent polarisation from a PUND waveform."""

from itertools import groupby
from typing import NamedTuple

import numpy as np
from pydantic import PositiveFloat

from instruments.errors import Refused
from instruments.units import format_quantity
from labctl.analysis.captured_pulses import CapturedPulse, captured_pulses
from labctl.analysis.catalogue import Result, register_analysis
from labctl.analysis.columns import columns
from labctl.storage.reader import Run

_CLEAR = 5.0  # standard errors
_LEAKY = 3.0  # the most that the second pulse may conduct, in switched charges
_MICROCOULOMBS_PER_CM2 = 100.0  # in 1 C/m²


class Switched(NamedTuple):
    """Charges count in the direction of the pulses."""

    charge: float
    error: float
    leaked: float

    @property
    def problem(self) -> str | None:
        if np.isnan(self.charge):
            return "flagged samples; use a larger current range or longer pulses"
        if abs(self.leaked) > _LEAKY * max(self.charge, _CLEAR * self.error):
            return "leakage hides any switching"
        if self.charge <= (least := _CLEAR * self.error):
            return f"did not switch more than {format_quantity(least, 'C', 2)}"
        return None


def _pairs(records: list[list[CapturedPulse]], sign: int) -> list[Switched]:
    """The first two pulses of this sign after each pulse of the other."""
    found = []
    for record in records:
        for side, group in groupby(record, lambda pulse: np.sign(pulse.amplitude)):
            if side == sign and len(pulses := list(group)) >= 2:
                first, second = pulses[:2]
                error = float(np.hypot(first.charge_error, second.charge_error))
                found.append(Switched(sign * (first.charge - second.charge), error, second.charge))
    return found


def _mean(pairs: list[Switched]) -> Switched:
    whole = np.array([pair for pair in pairs if np.isfinite(pair.charge)] or pairs)
    charge, error, leaked = whole.mean(axis=0)
    spread = whole[:, 0].std(ddof=1) if len(whole) > 1 else 0.0
    return Switched(charge, max(error, spread) / np.sqrt(len(whole)), leaked)


@register_analysis("polarisation")
def polarisation(run: Run, area: PositiveFloat | None = None) -> Result:
    """Switched charge and remanent polarisation, from the pairs of pulses in a PUND waveform.

    `area` is in m², and by default the run's own. A polarity is left out if its second pulse
    conducts over three times the switched charge: leakage that depends on the state does not cancel
    between the pulses. In a diode that leaves the blocking polarity, which reads a little high.
    """
    records = captured_pulses(columns(run, "time", "voltage", "current", optional=("cycle",)))
    found = {"positive": _pairs(records, 1), "negative": _pairs(records, -1)}
    sides = {name: _mean(pairs) for name, pairs in found.items() if pairs}
    if not sides:
        raise Refused(f"{run.path} has no two pulses of one sign in a row. Measure it with pund.")
    result: Result = {"polarisation_method": "PUND: charge of the first pulse less the second"}
    for name, side in sides.items():
        if side.problem:
            result[f"{name}_pulses"] = side.problem
        else:
            result |= {f"{name}_charge_C": side.charge, f"{name}_charge_error_C": side.error}
    if not (usable := [side for side in sides.values() if not side.problem]):
        return result
    if any(side.charge < -_CLEAR * side.error for side in sides.values()):
        result["switched_charge_note"] = "an upper bound, as the leakage depends on the state"
    charge, error, _ = _mean(usable)
    result |= {"switched_charge_C": charge, "switched_charge_error_C": error}
    if area := area or run.parameters.get("area") or run.profile.get("area"):
        scale = _MICROCOULOMBS_PER_CM2 / (2 * area)
        result |= {
            "area_m2": area,
            "remanent_polarisation_uC_per_cm2": charge * scale,
            "remanent_polarisation_error_uC_per_cm2": error * scale,
        }
    return result
