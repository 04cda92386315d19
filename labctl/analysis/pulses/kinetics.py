"""Switching time against voltage, from the share that pulses of each height and width switch."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from instruments.core.units import format_quantity
from labctl.analysis.core.fitting import CurveFit
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import (
    SHARE,
    Conclusion,
    Method,
    Missing,
    Part,
    Result,
    ResultEntry,
    Value,
    Verdict,
)
from labctl.analysis.pulses.switching_laws import LAWS, VoltageLaw, fit_law, fit_voltage_laws
from labctl.analysis.tables.columns import holds, table_with
from labctl.analysis.tables.table import Table, groups
from labctl.plotting import Axis, Figure, Heatmap, Panel
from labctl.storage.reader import Run

_FEWEST_WIDTHS, _FEWEST_VOLTAGES = 5, 3
_PARTLY = (0.1, 0.9)  # the shares between which a point tells the shape of a curve
_LEVEL = 0.03  # of the whole change, from one width to the next
_DECISIVE = 10.0  # twice the log of the ratio of two laws' likelihoods
_WORST_SHARE, _WORST_DECADES = 0.1, 0.25  # the rms misfits beyond which a law does not hold
_METHOD = "mean log time of the repeats, interpolated in width; least squares for the laws"


class KineticLaw(Verdict):
    NUCLEATION_LIMITED = "nucleation-limited"
    EXPONENTIAL = "exponential"
    EITHER = "the data do not tell the two laws apart"
    NEITHER = "neither law fits"


class SwitchingCurve(NamedTuple):
    """Of one amplitude. The time is NaN unless the widths lie on both sides of it."""

    amplitude: float
    widths: Floats
    shares: Floats
    time: float
    fits: dict[str, CurveFit]
    resolution: float = math.nan  # of ln time: a jump may lie anywhere between two widths
    scatter: float = 0.0  # the standard error of ln time, from the repeats

    @property
    def error(self) -> float:
        return math.hypot(self.resolution, self.scatter)


@register_analysis("kinetics")
def kinetics(run: Run, share: Annotated[float, Field(gt=0, lt=1)] = 0.5) -> Result:
    """The time in which each amplitude switches `share` of the device, and the laws that fit.

    Against width, it fits nucleation-limited switching and the exponential (KAI) law. Against
    voltage, it fits the nucleation-limited τ₀·exp((Vₐ/V)ⁿ) and the exponential τ₀·exp(−V/V₀).
    """
    table = _shares(run)
    result = Result(Method("kinetics_method", _METHOD), Value("pulses", table.rows))
    if not table.rows:
        return result.add(Missing("switching_time", "every reading is flagged"))
    curves = [_curve(a, table.where(rows), share) for (a,), rows in groups(table["amplitude"])]
    curves.sort(key=lambda each: abs(each.amplitude))
    listed = Result.side_by_side([Result(*_of_curve(each)) for each in curves])
    result.add(Value("switched", share, SHARE), Part("each_amplitude", listed))
    if fitted := [each.fits for each in curves if each.fits]:
        misfits = {law: np.concatenate([fits[law].residuals for fits in fitted]) for law in LAWS}
        result.add(Conclusion("width_law", _better(misfits, 3 * len(fitted), _WORST_SHARE)))
    else:
        reason = "no amplitude has five widths, two of which switch a part. Give more widths"
        result.add(Missing("width_law", reason))
    timed = [(abs(each.amplitude), each.time) for each in curves if each.time > 0]
    volts, times = np.reshape(timed, (-1, 2)).T
    laws = _voltage_laws(curves, volts, times)
    result.add(*_of_voltage_laws(laws, volts, times))
    result.figure = partial(_figure, curves, laws, volts, times)
    return result


def _shares(run: Run) -> Table:
    """Other programs save the polarisation, whose two plateaus are then 0 and 1."""
    if holds(run, "switched") or not holds(run, "polarisation"):
        table = table_with(run, "amplitude", "width", "switched").unflagged()
        return table.where(np.isfinite(table["switched"]))
    table = table_with(run, "amplitude", "width", "polarisation").unflagged()
    values = table["polarisation"][np.lexsort((table["width"], np.abs(table["amplitude"])))]
    span = np.diff(values[[0, -1]]).item() if table.rows >= _FEWEST_WIDTHS else 0.0
    if not span or max(np.ptp(values[:2]), np.ptp(values[-2:])) > _LEVEL * abs(span):
        raise Refused(
            f"The polarisation in {run.path} does not level off at both the weakest and the "
            "strongest pulses, so the share that switched is not known. Pass switched=COLUMN."
        )
    return table.having(switched=((table["polarisation"] - values[0]) / span, ""))


def _curve(amplitude: float, table: Table, level: float) -> SwitchingCurve:
    tries = {width: table["switched"][rows] for (width,), rows in groups(table["width"])}
    widths, shares = np.transpose([(width, np.median(each)) for width, each in tries.items()])
    below = np.flatnonzero(shares < level)
    if not len(below) or below[-1] + 1 == len(widths):
        return SwitchingCurve(amplitude, widths, shares, math.nan, {})
    rows, decades = slice(below[-1], below[-1] + 2), np.log10(widths)
    repeats = max(map(len, tries.values()))
    logs = _log_times(decades, np.array([np.resize(s, repeats) for s in tries.values()]), level)
    log_time, fits = float(logs.mean()), {}
    scatter = math.log(10) * float(logs.std(ddof=repeats > 1)) / math.sqrt(repeats)
    if len(widths) >= _FEWEST_WIDTHS and np.sum((shares > _PARTLY[0]) & (shares < _PARTLY[1])) > 1:
        fits = {law: fit for law in LAWS if (fit := fit_law(law, decades, shares, log_time))}
    resolution = float(np.ptp(np.log(widths[rows])) * min(np.ptp(shares[rows]), 1) / 12**0.5)
    fits = fits if len(fits) == len(LAWS) else {}
    return SwitchingCurve(amplitude, widths, shares, 10**log_time, fits, resolution, scatter)


def _log_times(decades: Floats, shares: Floats, level: float) -> Floats:
    """For each column of `shares`, the first width plus the decades over which it is below `level`.

    That is where a rising curve crosses the level. For a filament that switches by chance, it is
    the Spearman-Kärber estimate, in which every pulse counts.
    """
    low, high = np.sort([shares[:-1], shares[1:]], axis=0)
    below = np.clip((level - low) / np.maximum(high - low, 1e-12), 0, 1)
    return np.asarray(decades[0] + np.diff(decades) @ below)


def _of_curve(curve: SwitchingCurve) -> Iterator[ResultEntry]:
    yield Value("amplitude", curve.amplitude, "V")
    yield Value("switching_time", curve.time, "s", curve.time * curve.error)
    for law, fit in curve.fits.items():
        if _rms(fit.residuals) <= _WORST_SHARE:
            time, (_, shape, _), (decades, error, _) = 10 ** fit.values[0], fit.values, fit.errors
            yield Value(f"{law}_time", time, "s", time * math.log(10) * decades)
            if law == "exponential":
                yield Value("avrami_exponent", shape, "", error)
            else:
                yield Value("nucleation_spread", shape, "decades", error)


def _rms(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _better(misfits: dict[str, Floats], fitted: int, worst: float) -> KineticLaw:
    """Both laws have as many parameters, so their misfits can be compared as they are."""
    sizes = {law: max(_rms(each), 1e-9) for law, each in misfits.items()}
    best, other = sorted(sizes, key=sizes.__getitem__)
    if sizes[best] > worst:
        return KineticLaw.NEITHER
    evidence = 2 * (len(misfits[best]) - fitted) * math.log(sizes[other] / sizes[best])
    return KineticLaw[best.upper()] if evidence > _DECISIVE else KineticLaw.EITHER


def _voltage_laws(
    curves: list[SwitchingCurve], volts: Floats, times: Floats
) -> dict[str, VoltageLaw]:
    if len(volts) < _FEWEST_VOLTAGES:
        return {}
    resolution = _rms(np.array([each.error for each in curves if each.time > 0]))
    laws = fit_voltage_laws(volts, times, resolution)
    return laws if all(line.slope > 2 * line.slope_error for line, _ in laws.values()) else {}


def _of_voltage_laws(
    laws: dict[str, VoltageLaw], volts: Floats, times: Floats
) -> Iterator[ResultEntry]:
    if not laws:
        reason = "it takes three amplitudes that switch within the widths, the higher ones sooner"
        yield Missing("voltage_law", f"{reason}. Give other amplitudes, or more repeats")
        return
    misfits = {name: np.log10(times / law.time(volts)) for name, law in laws.items()}
    fitted = 2 + (laws["nucleation_limited"].power != 1)
    yield Conclusion("voltage_law", _better(misfits, fitted, _WORST_DECADES))
    for name, (line, power) in laws.items():
        if _rms(misfits[name]) > _WORST_DECADES:
            continue
        scale = line.slope ** (1 / power) if power else 1 / line.slope
        error = scale * line.slope_error / line.slope / (power or 1)
        yield Value("activation_voltage" if power else "exponential_voltage", scale, "V", error)
        if power:
            yield Value("field_exponent", power)
        yield Value(f"{name}_prefactor", math.exp(line.intercept), "s", count=len(volts))


def _figure(
    curves: list[SwitchingCurve], laws: dict[str, VoltageLaw], volts: Floats, times: Floats
) -> Figure:
    panels = []
    for law in LAWS if any(each.fits for each in curves) else [""]:
        title = f"{KineticLaw[law.upper()]} fits" if law else ""
        panels.append(Panel(Axis("pulse width", "s", log=True), Axis("switched share"), title))
        for number, each in enumerate(curves):
            label = format_quantity(each.amplitude, "V")
            panels[-1].points(each.widths, each.shares, label, colour=number)
            if fit := each.fits.get(law):
                decades = np.log10(np.geomspace(each.widths[0], each.widths[-1], 100))
                shares = LAWS[law](decades, *fit.values)
                panels[-1].line(10**decades, shares, role="fit", colour=number)
            else:
                panels[-1].line(each.widths, each.shares, role="background")
    if len(volts):
        panels.append(Panel(Axis("size of the pulse", "V"), Axis("switching time", "s", log=True)))
        panels[-1].points(volts, times, "measured")
    for number, (law, fitted) in enumerate(laws.items(), 1):
        span = np.linspace(volts.min(), volts.max())
        name = KineticLaw[law.upper()]
        panels[-1].line(span, fitted.time(span), name, "fit", colour=number)
    return Figure("Switching kinetics", *panels, _map(curves[::-1]), across=2)


def _map(curves: list[SwitchingCurve]) -> Heatmap:
    widths = np.unique(np.concatenate([each.widths for each in curves]))
    shares = np.full((len(curves), len(widths)), np.nan)
    for row, each in zip(shares, curves, strict=True):
        row[np.searchsorted(widths, each.widths)] = each.shares
    across = _named("pulse width", widths.tolist(), "s", most=5)
    down = _named("amplitude", [each.amplitude for each in curves], "V", most=10)
    return Heatmap(across, down, Axis("switched share"), shares)


def _named(quantity: str, values: list[float], unit: str, most: int) -> Axis:
    places = tuple(range(0, len(values), math.ceil(len(values) / most)))
    names = tuple(format_quantity(values[n], unit, 3) for n in places)
    return Axis(quantity, names=names, places=places)
