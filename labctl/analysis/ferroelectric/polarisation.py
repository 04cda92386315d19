"""Remanent polarisation from a PUND waveform."""

from itertools import groupby
from typing import NamedTuple

import numpy as np
from pydantic import PositiveFloat

from instruments.core.errors import Refused
from instruments.core.units import format_quantity
from labctl.analysis.core.columns import table_with
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import (
    Method,
    Missing,
    Remark,
    Result,
    Value,
)
from labctl.analysis.pulses.waveforms import CapturedPulse, captured_pulses
from labctl.storage.reader import Run

_CLEAR = 5.0  # standard errors
# The most that the second pulse may conduct, in switched charges: where the leakage is the same in
# both states, and where it is not.
_LEAKY, _LEAKY_BY_STATE = 3.0, 0.3
_MICROCOULOMBS_PER_CM2 = 100.0  # in 1 C/m²


class Switched(NamedTuple):
    """Charges count in the direction of the pulses."""

    charge: float
    error: float
    leaked: float

    def problem(self, leaky: float) -> str | None:
        if np.isnan(self.charge):
            return "flagged samples; use a larger current range or longer pulses"
        if abs(self.leaked) > leaky * max(self.charge, _CLEAR * self.error):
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
    conducts over three times the switched charge. Leakage that depends on the state does not cancel
    between the pulses, so where a polarity shows it, as in a diode or a resistive cell, the limit
    is 0.3 times. What then remains is an upper bound.
    """
    records = captured_pulses(table_with(run, "time", "voltage", "current", optional=("cycle",)))
    found = {"positive": _pairs(records, 1), "negative": _pairs(records, -1)}
    sides = {name: _mean(pairs) for name, pairs in found.items() if pairs}
    if not sides or len({np.sign(pulse.amplitude) for each in records for pulse in each}) < 2:
        raise Refused(
            f"{run.path} does not have pulses of both signs, with two of one sign in a row. "
            "Measure it with pund."
        )
    method = "PUND: charge of the first pulse less the second"
    result = Result(Method("polarisation_method", method))
    by_state = any(side.charge < -_CLEAR * side.error for side in sides.values())
    usable, pairs = [], 0
    for name, side in sides.items():
        if problem := side.problem(_LEAKY_BY_STATE if by_state else _LEAKY):
            result.add(Missing(f"{name}_pulses", problem))
        else:
            whole = sum(1 for pair in found[name] if np.isfinite(pair.charge))
            result.add(Value(f"{name}_charge", side.charge, "C", side.error, whole))
            usable.append(side)
            pairs += whole
    if not usable:
        return result
    if by_state:
        note = "an upper bound, as the leakage depends on the state"
        result.add(Remark("switched_charge_note", note))
    charge, error, _ = _mean(usable)
    result.add(Value("switched_charge", charge, "C", error, pairs))
    if area := area or run.parameters.get("area") or run.profile.get("area"):
        scale = _MICROCOULOMBS_PER_CM2 / (2 * area)
        result.add(
            Value("area", area, "m²"),
            Value("remanent_polarisation", charge * scale, "µC/cm²", error * scale, pairs),
        )
    return result
