"""Threshold, hysteresis and on/off ratio from a transistor's transfer curve."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from instruments.core.roles import Floats, Indices
from instruments.core.settings import Amperes
from labctl.analysis.core.fitting import LineFit, NoFit, fit_line
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import Method, Missing, Remark, Result, ResultEntry, Value
from labctl.analysis.core.series import monotonic, noise_on_curve
from labctl.analysis.curves import scatter, turning_points
from labctl.analysis.tables.columns import table_with
from labctl.analysis.tables.table import Table
from labctl.plotting import Axis, Figure, Panel
from labctl.storage.reader import Run

Regime = Literal["linear", "saturation"]

_PINCHED_OFF = 1.5  # times the gate voltage beyond the tangent's foot; 2 in an ideal transistor
_WINDOW = 5  # the fewest points in a local line
_SLOPE_ERROR = 0.03  # a tangent is widened until its slope is this well known
_BY_CHANCE = 4.0  # standard errors, by which the steepest of many lines may be too steep
_TURN = 0.05  # of the gate's range
_LEAST_ON_OFF = 3.0
_CLEAR = 8.0  # standard deviations
_OFF_SHARE = 0.05  # of the points, whose lowest running median is the off current
_ROUGH = 0.4  # the scatter of ln I, where noise is all there is
_NO_BIAS = 5e-3  # volts
_HYSTERESIS_LEVEL = 0.1  # of the largest current
_NEAR_LEVEL = 0.3


class Crossing(NamedTuple):
    voltage: float
    error: float


class Tangent(NamedTuple):
    line: LineFit
    gate: Floats  # of the points that it goes through


def steepest_tangent(gate: Floats, drive: Floats) -> Tangent:
    """To the current, or to its root.

    In noise, the steepest of many short lines is too steep. So the line is widened for as long as
    noise can explain the slope that it loses.
    """
    window = max(_WINDOW, len(gate) // 10)
    x, y = gate - gate.mean(), drive - drive.mean()
    running = np.pad(np.cumsum([x, y, x * x, x * y], axis=1), ((0, 0), (1, 0)))
    conducting = drive[drive > (drive.min() + drive.max()) / 2]
    noise, chosen, least_slope = noise_on_curve(conducting), slice(None), 0.0
    while True:
        x, y, xx, xy = running[:, window:] - running[:, :-window]  # the sums over each window
        spread = window * xx - x * x
        # Where the gate is held, rounding is all that is left of the spread.
        slopes = (window * xy - x * y) / np.where(spread > 1e-9 * spread.max(), spread, np.inf)
        first = np.abs(slopes).argmax()
        slope, error = abs(slopes[first]), noise * np.sqrt(window / spread[first])
        if slope < least_slope:
            break
        chosen = slice(first, first + window)
        if 2 * window >= len(gate):
            break
        if error <= _SLOPE_ERROR * slope:
            least_slope = max(least_slope, slope - _BY_CHANCE * error)
        window += 1 + window // 5
    return Tangent(fit_line(gate[chosen], drive[chosen]), gate[chosen])


def voltage_at(gate: Floats, current: Floats, level: float) -> Crossing | None:
    """Where the current passes a level, from a line through the points near it."""
    curve = monotonic(current)
    if not (passes := np.flatnonzero(np.diff(curve > level))).size:
        return None
    near = np.abs(curve - level) < _NEAR_LEVEL * level
    near[max(passes[0] - 1, 0) : passes[0] + 3] = True
    return _crossing(fit_line(gate[near], current[near]), level)


def _crossing(line: LineFit, level: float) -> Crossing:
    voltage = (level - line.intercept) / line.slope
    variance = line.intercept_error**2 + (voltage * line.slope_error) ** 2
    return Crossing(
        voltage, float(np.sqrt(abs(variance + 2 * voltage * line.covariance))) / abs(line.slope)
    )


@register_analysis("transfer")
def transfer(run: Run, regime: Regime | None = None, level: Amperes | None = None) -> Result:
    """Threshold, hysteresis and on/off ratio of the last transfer curve.

    The threshold is where the steepest tangent to the current meets zero; in saturation, to its
    square root. By default the drain voltage tells which regime it is. The hysteresis is the gate
    voltage at which the rising sweep passes `level`, less that of the falling sweep, so it is
    positive for an anticlockwise n-type loop. The default level is a tenth of the largest current.
    Of an ambipolar curve, the stronger side is used.
    """
    optional = ("time", "gate_current", "cycle", "drain_voltage")
    table = table_with(run, "gate_voltage", "drain_current", optional=optional).unflagged()
    curves = len(np.unique(table.get("cycle", 0)))
    if "drain_voltage" in table and (biased := np.abs(table["drain_voltage"]) > _NO_BIAS).any():
        table = table.where(biased)
    if "cycle" in table:
        table = table.where(table["cycle"] == table["cycle"].max(initial=0))
    unsettled = _starts_unsettled(table["drain_current"])
    table = table.where(slice(unsettled, None))
    gate, current = table["gate_voltage"], np.abs(table["drain_current"])
    if 2 * np.count_nonzero(np.diff(gate)) < len(gate) - 1 and len(gate) >= _WINDOW:
        raise NoFit("The gate is held for most of these readings. For such curves, use output.")
    if len(gate) < _WINDOW or not (branches := _branches(gate)):
        raise NoFit(f"A transfer curve needs {_WINDOW} unflagged points. Measure more of them.")
    used = table.where(np.unique(np.concatenate(list(branches.values()))))
    regime = regime or _regime_of(table.where(max(branches.values(), key=len)))
    drive = np.sqrt(current) if regime == "saturation" else current
    tangents: dict[str, Tangent] = {}
    result = Result(
        Method("transfer_method", f"steepest tangent in the {regime} regime"),
        Value("transfer_curves", curves),
        Value("transfer_points", used.rows),
        *_extremes(used),
    )
    if unsettled:
        result.add(Remark("note", "The first reading lies far off the curve, and is left out."))
    result.figure = partial(_figure, table, branches, drive, regime, tangents, result)
    on, off = result.number("on_current_A"), result.number("off_current_A")
    if on - off <= _CLEAR * noise_on_curve(used["drain_current"]):
        return result.add(Missing("transfer", "did not turn on"))
    if on <= _LEAST_ON_OFF * off:
        return result.add(Missing("transfer", "did not turn off, so there is no threshold"))
    sides = {}
    for name, rows in branches.items():
        side = _on_side(gate, current, rows, result.number("on_voltage_V"))
        if len(side) < _WINDOW or current[side].max() <= _LEAST_ON_OFF * current[side].min():
            result.add(Missing(f"{name}_threshold", "this sweep does not turn on and off"))
            continue
        sides[name], tangents[name] = side, steepest_tangent(gate[side], drive[side])
        voltage, error = _crossing(tangents[name].line, 0.0)
        result.add(Value(f"{name}_threshold", voltage, "V", error, len(tangents[name].gate)))
    if len(branches) == 2:
        level = level or _HYSTERESIS_LEVEL * current.max()
        passed = [voltage_at(gate[rows], current[rows], level) for rows in sides.values()]
        result.add(Value("hysteresis_level", level, "A"), _hysteresis(passed, used.rows))
    return result


def _regime_of(sweep: Table) -> Regime:
    """A tangent to a saturated current meets zero half way from the threshold to its own place."""
    if "drain_voltage" not in sweep or not np.ptp(current := np.abs(sweep["drain_current"])):
        return "linear"
    line, gate = steepest_tangent(sweep["gate_voltage"], current)
    overdrive = abs(gate.mean() + line.intercept / line.slope) if line.slope else np.inf
    is_pinched_off = np.median(np.abs(sweep["drain_voltage"])) > _PINCHED_OFF * overdrive
    return "saturation" if is_pinched_off else "linear"


def _starts_unsettled(current: Floats) -> bool:
    """A channel may still be charging when the first reading is taken."""
    if len(current) < 3 * _WINDOW:
        return False
    first, *bends = np.abs(np.diff(current[: 2 * _WINDOW], 2))
    return bool(first > max(_NEAR_LEVEL * np.ptp(current[1:]), _CLEAR * np.median(bends)))


def _hysteresis(passed: list[Crossing | None], points: int) -> ResultEntry:
    match passed:
        case [Crossing() as rising, Crossing() as falling]:
            error = np.hypot(rising.error, falling.error)
            return Value("hysteresis", rising.voltage - falling.voltage, "V", error, points)
    return Missing("hysteresis", "one sweep does not pass the level")


def _branches(gate: Floats) -> dict[str, Indices]:
    """The rows of the widest rising and the widest falling sweep. Of equal ones, the last."""
    found: dict[str, Indices] = {}
    for start, end in pairwise(turning_points(gate, _TURN * float(np.ptp(gate)))):
        # A reading that is repeated at the turn belongs to the sweep before it.
        rows = np.arange(start + np.argmax(gate[start : end + 1] != gate[start]) - 1, end + 1)
        name = "rising" if gate[end] > gate[start] else "falling"
        widest = np.ptp(gate[found[name]]) if name in found else 0.0
        if len(rows) >= _WINDOW and np.ptp(gate[rows]) > (1 - _TURN) * widest:
            found[name] = rows
    return dict(sorted(found.items(), reverse=True))


def _on_side(gate: Floats, current: Floats, rows: Indices, on_voltage: float) -> Indices:
    """Without the far side of an ambipolar curve, where the current rises again."""
    rows = rows[np.argsort(np.abs(gate[rows] - on_voltage), kind="stable")]
    lowest = int(current[rows].argmin())
    rises_again = np.ptp(current[rows[lowest:]]) > _HYSTERESIS_LEVEL * np.ptp(current[rows])
    return rows[: lowest + 1] if rises_again else rows


def _extremes(table: Table) -> Iterator[ResultEntry]:
    from scipy.ndimage import median_filter

    gate, current = table["gate_voltage"], np.abs(table["drain_current"])
    # In a loop the current goes on rising after the turn, so "on" is at the end of the sweep.
    on = max(gate.argmax(), gate.argmin(), key=lambda row: current[row])
    width = max(3, round(_OFF_SHARE * table.rows)) | 1
    smoothed = median_filter(current, width, mode="nearest")
    off, valley = float(smoothed.min()), smoothed.argmin()
    yield Value("on_voltage", gate[on], "V")
    yield Value("on_current", current[on], "A", count=1)
    yield Value("off_current", off, "A", count=table.rows)
    # Neighbours, since the lowest readings of all are more alike than the noise is.
    low = table["drain_current"][max(valley - width, 0) :][: 2 * width + 1]
    if abs(np.sign(low).sum()) == len(low) and _roughness(np.abs(low)) < _ROUGH:
        yield Value("on_off_ratio", current[on] / off, count=table.rows)
    else:
        yield Missing("on_off", "the off current is lost in the noise")
        quiet = table["drain_current"][current <= np.quantile(current, 4 * _OFF_SHARE)]
        if floor := max(off, np.abs(quiet).mean(), 2 * noise_on_curve(quiet)):
            yield Value("on_off_ratio_at_least", current[on] / floor, count=table.rows)
    lowest = current.argmin()
    if min(current[[gate.argmin(), gate.argmax()]]) - off > max(
        _CLEAR * scatter(current), _HYSTERESIS_LEVEL * (current[on] - off)
    ):
        yield Value("ambipolar_minimum", gate[lowest], "V", count=1)
    if "drain_voltage" in table:
        yield Value("drain_voltage", table["drain_voltage"][on], "V")
    if "gate_current" in table:
        yield Value("on_gate_current", table["gate_current"][on], "A", count=1)
    if "time" in table:
        steps = np.abs(np.diff(gate))
        waits = np.diff(table["time"])[steps > 0]
        if (waits >= 0).all() and waits.any():
            yield Value("sweep_rate", steps.sum() / waits.sum(), "V/s", count=table.rows)
        else:
            yield Missing("sweep_rate", "the time stands still or runs backwards")


def _roughness(current: Floats) -> float:
    """The scatter of ln I. It is an RMS value, since a median of so few points is often too low."""
    return float(np.sqrt(np.mean(np.diff(np.log(current), 3) ** 2) / 20))


def _figure(
    table: Table,
    branches: dict[str, Indices],
    drive: Floats,
    regime: str,
    tangents: dict[str, Tangent],
    result: Result,
) -> Figure:
    gate, across = table["gate_voltage"], Axis("gate voltage", "V")
    size = Axis("drain current", "A") if regime == "linear" else Axis("√(drain current)", "√A")
    linear, log = Panel(across, size), Panel(across, Axis("drain current", "A", log=True))
    for name, rows in branches.items():
        linear.points(gate[rows], drive[rows], name)
        log.points(gate[rows], table["drain_current"][rows], name)
    said = []
    for name, (line, through) in tangents.items():
        threshold = result.number(f"{name}_threshold_V")
        ends = np.sort(np.r_[through, threshold])[[0, -1]]
        linear.line(ends, line.intercept + line.slope * ends, "tangent", "fit")
        linear.marker(threshold, 0)
        said.append(f"{name} {threshold:.3g} V")
    linear.title = f"threshold: {', '.join(said)}" * bool(said)  # labels at the rings would collide
    for name in ("on", "off"):
        log.horizontal(result.number(f"{name}_current_A"), name)
    return Figure("Transfer curve", linear, log)
