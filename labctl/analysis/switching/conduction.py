"""Which conduction mechanism describes a branch of an I-V curve."""

import math
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from pydantic import NonNegativeInt

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from instruments.core.settings import Celsius, PositiveVolts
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
from labctl.analysis.core.series import strays, widening
from labctl.analysis.core.stimulus import sweep_table
from labctl.analysis.switching.branches import Branch
from labctl.analysis.switching.excursions import cycles_in
from labctl.analysis.switching.transitions import judge
from labctl.analysis.tables.dimensions import Thickness, thickness_of
from labctl.analysis.tables.temperature import ROOM_CELSIUS, temperature_of
from labctl.plotting import Axis, Figure, Panel
from labctl.plotting.axes import spoken
from labctl.storage.reader import Run

_FEWEST_POINTS = 5
_GOOD_FIT, _NOISY_FIT = 0.98, 0.8  # of the variance; the second where only noise is left over
_UNPATTERNED = 1.5
_OHMIC_UP_TO = 1.2  # exponent of the power law
_SPACE_CHARGE_FROM = 1.8
_AMBIGUOUS, _OUTCLASSED = 1.5, 3.0  # one fit's residual over another's
_CLEAR = 3.0  # standard deviations
_CLOSE, _WORST_STRAY = 0.01, 0.1  # from the line, beyond the noise, in ln I
_EMISSION = ("schottky", "poole_frenkel")
_PERMITTIVITIES = 1.0, 30.0  # optical: of a vacuum, and of a crystalline telluride
_FILMS = 1e-9, 1e-5  # metres
_NO_THICKNESS = (
    "Only its permittivity can confirm an emission law. Pass thickness=10nm or the like."
)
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
    x: Floats
    y: Floats
    line: LineFit
    rejected: str = ""  # why the mechanism cannot give this slope

    @property
    def residuals(self) -> Floats:
        """In ln I."""
        return self.y - self.line.intercept - self.line.slope * self.x

    @property
    def residual(self) -> float:
        return float(np.std(self.residuals))


def rank_mechanisms(
    voltage: Floats, current: Floats, kelvin: float, thickness: float | None = None
) -> list[MechanismFit]:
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
    fits = [MechanismFit(name, axes, x, y, fit_line(x, y)) for name, (axes, x, y) in plots.items()]
    fits = [fit._replace(rejected=_objection(fit, exponent, kelvin, thickness)) for fit in fits]
    return sorted(fits, key=lambda fit: (bool(fit.rejected), fit.residual))


def _objection(fit: MechanismFit, exponent: float, kelvin: float, thickness: float | None) -> str:
    is_ohmic = abs(exponent - 1) < _OHMIC_UP_TO - 1
    is_steep_enough = {
        "tat": exponent >= _OHMIC_UP_TO,
        # Over a narrow window every law mimics Ohm's, so only a sound permittivity speaks for it.
        "schottky": fit.line.slope > 0 and (bool(thickness) or not is_ohmic),
        "poole_frenkel": fit.line.slope > 0 and exponent >= _OHMIC_UP_TO,
        "ohmic": is_ohmic,
        "sclc": exponent >= _SPACE_CHARGE_FROM,
    }[fit.name]
    if not is_steep_enough:
        return f"the current goes as V to the power {exponent:.2g}"
    if fit.name not in _EMISSION:
        return ""
    kelvin = ROOM_CELSIUS + ZERO_CELSIUS if math.isnan(kelvin) else kelvin
    highest, lowest = (optical_permittivity(fit, kelvin, thickness or each) for each in _FILMS)
    if highest < _PERMITTIVITIES[0] or lowest > _PERMITTIVITIES[1]:
        where = "" if thickness else ", in a film of any likely thickness"
        found = f"{highest:.2g} or less" if highest < 1 else f"{lowest:,.0f} or more"
        return f"its slope needs an optical permittivity of {found}{where}"
    return ""


def optical_permittivity(fit: MechanismFit, kelvin: float, thickness: float) -> float:
    """What a Schottky or Poole-Frenkel slope implies. It should be near the index squared."""
    lowering = fit.line.slope * BOLTZMANN * kelvin / CHARGE
    image = 4 if fit.name == "schottky" else 1
    return CHARGE / (image * math.pi * VACUUM_PERMITTIVITY * thickness * lowering**2)


def _steady_branch(run: Run, cycle: int, polarity: str, branch: str) -> Branch:
    """The points that are clear of compliance, and that the cell passed in one state."""
    cycles = cycles_in(sweep_table(run))
    for excursion in cycles[cycle] if cycle < len(cycles) else ():
        found = excursion.out if branch == "out" else excursion.back
        if not found or (excursion.polarity > 0) != (polarity == "positive"):
            continue
        change = judge(excursion).transition
        kept = ~found.limited & (found.current > 0)
        if branch == "back":
            kept[-1] = (
                False  # the turning point was read on the way out, perhaps in the other state
            )
            kept &= ~(found.voltage <= abs(change.hold_voltage if change else math.nan))
        elif change:
            switched = np.fmin(abs(change.voltage), abs(change.drop_voltage))
            kept &= ~(np.maximum.accumulate(found.voltage) >= switched)
        return Branch._make(each[kept] for each in found)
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
    if fit.rejected:
        result.add(Missing("rejected", fit.rejected))
    elif thickness and fit.name in _EMISSION:
        permittivity = optical_permittivity(fit, kelvin, thickness)
        error = abs(2 * permittivity * line.slope_error / line.slope)
        result.add(Value("optical_permittivity", permittivity, "", error, points))
    return result


def _mechanism(fits: list[MechanismFit], current: Floats) -> Conclusion:
    """The best fit, and any that the data cannot tell from it."""
    best = fits[0]
    chance = math.sqrt(1 + (_CLEAR * widening(best.residuals)) ** 2 / len(current))
    most = max(_AMBIGUOUS, chance) * best.residual
    rivals = [fit.name for fit in fits if not fit.rejected and fit.residual <= most]
    explained = 1 - best.residual**2 / (np.log(current).var() or math.nan)
    is_noise = widening(best.residuals) < _UNPATTERNED and explained >= _NOISY_FIT
    fits_well = is_noise or (explained >= _GOOD_FIT and strays(best.residuals) < _WORST_STRAY)
    # A law that is left only because better fits were unphysical does not describe the curve.
    fits_well &= min(fit.residual for fit in fits) > best.residual / _OUTCLASSED or (
        strays(best.residuals) < _CLOSE
    )
    words = " or ".join(rivals) if rivals and fits_well else Mechanism.NONE.value
    return Conclusion("mechanism", Mechanism(words), words)


def _figure(fits: list[MechanismFit], verdict: Conclusion) -> Figure:
    panels = []
    for fit in fits:
        up, across = fit.axes.split(" against ")
        title = spoken(fit.name) + ", rejected" * bool(fit.rejected)
        panel = Panel(Axis(across), Axis(up), title).points(fit.x, fit.y)
        panels.append(
            panel.line(fit.x, fit.y - fit.residuals, f"slope {fit.line.slope:.3g}", "fit")
        )
    return Figure(f"Conduction: {spoken(verdict.stored)}", *panels, across=2)


@register_analysis("conduction")
def conduction(
    run: Run,
    branch: Literal["out", "back"] = "out",
    polarity: Literal["positive", "negative"] = "positive",
    cycle: NonNegativeInt = 0,
    low: PositiveVolts | None = None,
    high: PositiveVolts | None = None,
    temperature: Celsius | None = None,
    thickness: Thickness | None = None,
) -> Result:
    """Trap-assisted tunnelling, Schottky, Poole-Frenkel and SCLC fits to one branch, ranked.

    `low` and `high` bound the voltage's magnitude. By default the window ends at the device's
    disturb limit, or where the cell switches or the sweep turns, and starts at half of that.
    `temperature` and `thickness` are the run's own. With them, emission slopes also give the
    optical permittivity, and a fit that needs one below 1 or above 30 is rejected.
    """
    voltage, current, _ = _steady_branch(run, cycle, polarity, branch)
    high = high or min(run.profile.get("disturb_limit", math.inf), voltage.max(initial=0))
    low = low or high / 2
    inside = (low <= voltage * (1 + 1e-9)) & (voltage <= high * (1 + 1e-9)) & (voltage > 0)
    voltage, current, points = voltage[inside], current[inside], int(inside.sum())
    if len(np.unique(voltage)) < _FEWEST_POINTS:
        raise Refused(
            f"The '{branch}' branch has under {_FEWEST_POINTS} points from {low:g} V to {high:g} V "
            "that are clear of compliance and switching. Widen the window with low and "
            "high, or choose another branch."
        )
    celsius = temperature_of(run) if temperature is None else temperature
    kelvin = math.nan if celsius is None else celsius + ZERO_CELSIUS
    thickness = thickness or thickness_of(run)
    fits = rank_mechanisms(voltage, current, kelvin, thickness)
    verdict = _mechanism(fits, current)
    result = Result(
        Method("conduction_method", _METHOD),
        verdict,
        Remark("ranking", [fit.name for fit in fits]),
        Value("window", [voltage.min(), voltage.max()], "V"),
        Value("points_fitted", points),
        Value("temperature", celsius, "degC"),
        figure=partial(_figure, fits, verdict),
    )
    if celsius is None:
        result.add(Missing("temperature_note", _NO_TEMPERATURE))
    if not thickness and any(each in verdict.stored for each in _EMISSION):
        result.add(Missing("thickness_note", _NO_THICKNESS))
    return result.add(*(Part(fit.name, _describe(fit, kelvin, thickness, points)) for fit in fits))
