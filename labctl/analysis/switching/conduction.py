"""Which conduction mechanism describes a branch of an I-V curve."""

import math
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeInt

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from instruments.core.settings import Celsius, PositiveVolts, measured_in
from instruments.core.units import ZERO_CELSIUS
from labctl.analysis.core.constants import BOLTZMANN, CHARGE, VACUUM_PERMITTIVITY
from labctl.analysis.core.fitting import LineFit, fit_line
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import (
    Conclusion,
    Method,
    Missing,
    Part,
    Remark,
    Result,
    Value,
    Verdict,
)
from labctl.analysis.core.stimulus import sweep_table
from labctl.analysis.core.temperature import temperature_of
from labctl.analysis.switching.excursions import Branch, split_cycles
from labctl.storage.reader import Run

Metres = Annotated[float, Field(gt=0), measured_in("m")]

_FEWEST_POINTS = 5
_GOOD_FIT = 0.98
_OHMIC_UP_TO = 1.2  # exponent of the power law
_SPACE_CHARGE_FROM = 1.8
_AMBIGUOUS = 1.2  # the runner-up's residual over the best one's
_METHOD = "straight lines on each mechanism's axes, ranked by residual in ln I"
_NO_TEMPERATURE = (
    "The temperature is not known, so there is no Schottky intercept and no optical permittivity. "
    "Pass it, as in temperature=25."
)


class Mechanism(Verdict):
    TRAP_ASSISTED_TUNNELLING = "tat"
    SCHOTTKY = "schottky"
    POOLE_FRENKEL = "poole_frenkel"
    OHMIC = "ohmic"
    SPACE_CHARGE_LIMITED = "sclc"
    AMBIGUOUS = "{} or {}"
    NONE = "none fits"


class MechanismFit(NamedTuple):
    name: str
    axes: str
    line: LineFit
    residual: float  # RMS, in ln I
    possible: bool  # whether the mechanism can give this slope


def rank_mechanisms(voltage: Floats, current: Floats, kelvin: float) -> list[MechanismFit]:
    """Best first, from magnitudes. R² depends on the axes, so the residual in ln I decides."""
    log, root = np.log(current), np.sqrt(voltage)
    exponent = fit_line(np.log(voltage), log).slope
    power_law = "ohmic" if exponent < _OHMIC_UP_TO else "sclc"
    # The temperature only shifts Schottky's line, so the ranking can do without it.
    shift = 0.0 if math.isnan(kelvin) else 2 * math.log(kelvin)
    plots = {
        "tat": ("ln I against 1/V", 1 / voltage, log),
        "schottky": ("ln(I/T²) against √V", root, log - shift),
        "poole_frenkel": ("ln(I/V) against √V", root, log - np.log(voltage)),
        power_law: ("ln I against ln V", np.log(voltage), log),
    }
    fits = []
    for name, (axes, x, y) in plots.items():
        line = fit_line(x, y)
        residual = float(np.std(y - line.slope * x))
        possible = {
            "tat": line.slope < 0,
            "schottky": line.slope > 0,
            # With no field lowering this is Ohm's law, which the power law already covers.
            "poole_frenkel": exponent >= _OHMIC_UP_TO,
            "ohmic": exponent > 2 - _OHMIC_UP_TO,
            "sclc": exponent >= _SPACE_CHARGE_FROM,
        }[name]
        fits.append(MechanismFit(name, axes, line, residual, possible))
    return sorted(fits, key=lambda fit: (not fit.possible, fit.residual))


def optical_permittivity(fit: MechanismFit, kelvin: float, thickness: float) -> float:
    """What a Schottky or Poole-Frenkel slope implies. It should be near the index squared."""
    lowering = fit.line.slope * BOLTZMANN * kelvin / CHARGE
    image = 4 if fit.name == "schottky" else 1
    return CHARGE / (image * math.pi * VACUUM_PERMITTIVITY * thickness * lowering**2)


def _find_branch(run: Run, cycle: int, polarity: str, branch: str) -> Branch:
    table = sweep_table(run)
    cycles = split_cycles(table["voltage"], table["current"], table["status"], table.get("cycle"))
    for excursion in cycles[cycle] if cycle < len(cycles) else ():
        found = excursion.out if branch == "out" else excursion.back
        if found and (excursion.polarity > 0) == (polarity == "positive"):
            # The turning point was read on the way out, perhaps in the other state.
            return found if branch == "out" else Branch._make(each[:-1] for each in found)
    raise Refused(
        f"Cycle {cycle} has no {polarity} '{branch}' branch. Choose another cycle, polarity or "
        "branch."
    )


def _describe(fit: MechanismFit, kelvin: float, thickness: float | None, points: int) -> Result:
    """`kelvin` is NaN if it is not known, and then so is all that depends on it."""
    line = fit.line
    if fit.name == Mechanism.SCHOTTKY and math.isnan(kelvin):
        line = line._replace(intercept=math.nan, intercept_error=math.nan)
    result = Result(
        Remark("axes", fit.axes),
        Value("r_squared", line.r_squared, count=points),
        Value("residual", fit.residual / math.log(10), "decades", count=points),
        Value("slope", line.slope, "", line.slope_error, points),
        Value("intercept", line.intercept, "", line.intercept_error, points),
    )
    if thickness and fit.possible and fit.name in (Mechanism.SCHOTTKY, Mechanism.POOLE_FRENKEL):
        permittivity = optical_permittivity(fit, kelvin, thickness)
        error = abs(2 * permittivity * line.slope_error / line.slope)
        result.add(Value("optical_permittivity", permittivity, "", error, points))
    return result


def _mechanism(rivals: list[str]) -> Conclusion:
    words = " or ".join(rivals) or Mechanism.NONE.value
    return Conclusion("mechanism", Mechanism(words), words)


@register_analysis("conduction")
def conduction(
    run: Run,
    branch: Literal["out", "back"] = "out",
    polarity: Literal["positive", "negative"] = "positive",
    cycle: NonNegativeInt = 0,
    low: PositiveVolts | None = None,
    high: PositiveVolts | None = None,
    temperature: Celsius | None = None,
    thickness: Metres | None = None,
) -> Result:
    """Trap-assisted tunnelling, Schottky, Poole-Frenkel and SCLC fits to one branch, ranked.

    `low` and `high` bound the voltage's magnitude. By default the window ends at the device's
    disturb limit, or else where the sweep turns, and starts at half of that. `temperature` is the
    run's own. With it and `thickness`, emission slopes also give the optical permittivity.
    """
    voltage, current, limited = _find_branch(run, cycle, polarity, branch)
    high = high or min(run.profile.get("disturb_limit", math.inf), voltage.max())
    low = low or high / 2
    inside = (low <= voltage * (1 + 1e-9)) & (voltage <= high * (1 + 1e-9))
    inside &= ~limited & (current > 0)
    if len(np.unique(voltage[inside])) < _FEWEST_POINTS:
        raise Refused(
            f"The '{branch}' branch has under {_FEWEST_POINTS} good points from {low:g} V to "
            f"{high:g} V. Widen the window with low and high, or choose another branch."
        )
    celsius = temperature_of(run) if temperature is None else temperature
    kelvin = math.nan if celsius is None else celsius + ZERO_CELSIUS
    fits, points = rank_mechanisms(voltage[inside], current[inside], kelvin), int(inside.sum())
    best = fits[0]
    rivals = [
        fit.name for fit in fits if fit.possible and fit.residual <= _AMBIGUOUS * best.residual
    ]
    explained = 1 - best.residual**2 / (np.log(current[inside]).var() or math.nan)
    result = Result(
        Method("conduction_method", _METHOD),
        _mechanism(rivals if explained >= _GOOD_FIT else []),
        Remark("ranking", [fit.name for fit in fits]),
        Value("window", [voltage[inside].min(), voltage[inside].max()], "V"),
        Value("points_fitted", points),
        Value("temperature", celsius, "degC"),
    )
    if celsius is None:
        result.add(Missing("temperature_note", _NO_TEMPERATURE))
    return result.add(*(Part(fit.name, _describe(fit, kelvin, thickness, points)) for fit in fits))
