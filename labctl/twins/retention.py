"""Gives a twin the drift that retention data show."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.optimize import least_squares

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from instruments.core.units import value_text
from labctl.analysis.core.series import rms
from labctl.analysis.curves import scatter
from labctl.analysis.tables.temperature import nominal_temperatures
from labctl.twins.data.retention_data import RetentionCurve
from labctl.twins.data.traces import FEWEST_REPEATS
from labctl.twins.harness import conducting
from labctl.twins.parameters import changed
from labctl.twins.twin import RetentionFit, Twin
from simulated_backends.devices.base import DeviceModel, Stimulus
from simulated_backends.devices.forgetting import Forgetting
from simulated_backends.devices.pulse_response import PulseResponse

_USUAL_SPREAD = 0.3  # of the rate between cells, as the reference conditions have for a step
_DISTINCT = 0.2  # of the highest conductance: states so far apart show where they are heading
_LEAST_DECAY, _MOST_DECAY = 1e-7, 30.0  # e-foldings within the data
_HIGHEST_ENERGY, _LOOSE_ENERGY = 3.0, 0.3  # electronvolts
_CLEAR = 3.0  # standard errors
_FAR_OUTSIDE = 2.0  # times the twin's range

Curves = Sequence[RetentionCurve]
Bounded = dict[str, tuple[float, float, float]]  # the first guess, the least and the most


def fit_retention(twin: Twin, curves: Curves, read_voltage: float) -> None:
    nominal = nominal_temperatures(each.celsius for each in curves)
    curves = [each._replace(celsius=nominal[each.celsius]) for each in curves]
    if isinstance(twin.model, PulseResponse):
        fitted = _fit_forgetting(twin, twin.model, curves)
    elif hasattr(twin.model, "retention_energy"):
        fitted = _fit_lifetime(twin, curves, read_voltage)
    else:
        raise Refused(
            f"{twin.model.name} has no parameter for retention alone. Leave out the retention "
            "runs, or fit pulse-response to them and to pulses."
        )
    misfit = rms(_misses(curves, fitted))
    noise = rms(np.array([scatter(np.log(each.conductance)) for each in curves]))
    twin.retention = RetentionFit(list(curves), fitted, misfit, noise)
    temperatures = " and ".join(f"{each:g}" for each in sorted(set(nominal.values())))
    longest = value_text(max(each.time[-1] for each in curves), "s", 3)
    twin.notes.append(
        "THE FIT IS POOR. "
        * twin.retention.is_poor
        + f"The twin is {misfit:.1%} (RMS) from the retention reads (curves: {len(curves)}, at "
        f"{temperatures} °C). Its drift beyond {longest} is extrapolated."
    )


def _misses(curves: Curves, fitted: Sequence[Floats]) -> Floats:
    pairs = zip(curves, fitted, strict=True)
    return np.concatenate([own / each.conductance - 1 for each, own in pairs])


def _best(misses: Callable[..., Floats], free: Bounded) -> dict[str, float]:
    guess, least, most = np.transpose(list(free.values()))

    def named(values: Floats) -> dict[str, float]:
        return dict(zip(free, values.tolist(), strict=True))

    def residuals(values: Floats) -> Floats:
        return misses(**named(values))

    return named(least_squares(residuals, guess, bounds=(least, most)).x)


def _fits_as_well(
    misses: Callable[..., Floats], free: Bounded, best: dict[str, float], **fixed: float
) -> bool:
    """Whether the data cannot tell the best fit from one with some values fixed."""
    others = {name: each for name, each in free.items() if name not in fixed}
    least = np.square(misses(**best))
    refitted = np.square(misses(**fixed, **_best(partial(misses, **fixed), others)))
    return bool(refitted.sum() - least.sum() <= _CLEAR**2 * least.mean())


def _has_several_temperatures(curves: Curves) -> bool:
    return len({each.celsius for each in curves}) > 1 and any(each.drifts for each in curves)


def _has_two_states(curves: Curves) -> bool:
    """At one temperature, as a single state may read differently when it is hot."""
    starts = [
        [each.conductance[0] for each in curves if each.celsius == celsius]
        for celsius in {each.celsius for each in curves}
    ]
    return any(np.ptp(each) > _DISTINCT * max(each) for each in starts)


def _fit_lifetime(twin: Twin, curves: Curves, read_voltage: float) -> list[Floats]:
    """A physical model keeps its own law, and only its pace is fitted."""
    start, own = twin.model, dict(twin.model)

    def model(decades: float, energy: float = own["retention_energy"]) -> DeviceModel:
        values = {"retention_time": own["retention_time"] * 10**decades, "retention_energy": energy}
        return changed(start, values)

    def misses(**values: float) -> Floats:
        return _misses(curves, [_aged(model(**values), each, read_voltage) for each in curves])

    _, nearest = min((rms(misses(decades=decades)), decades) for decades in range(-11, 12))
    free: Bounded = {"decades": (nearest, -12, 12)}
    if _has_several_temperatures(curves):
        free["energy"] = own["retention_energy"], 0, _HIGHEST_ENERGY
    else:
        twin.notes.append("retention_energy is the preset's. It takes two temperatures to fit.")
    best = dict(model(**_best(misses, free)))
    twin.adopt({name: best[name] for name in ("retention_time", "retention_energy")[: len(free)]})
    return [_aged(twin.model, each, read_voltage) for each in curves]


def _aged(model: DeviceModel, curve: RetentionCurve, usual_voltage: float) -> Floats:
    """A cell that starts as the curve does, scaled to it, as one device is larger than another."""
    volts = usual_voltage if math.isnan(curve.read_voltage) else curve.read_voltage
    read = Stimulus(volts, 0.0, curve.kelvin)
    cells = conducting(model, len(curve.time), read, curve.conductance[0] * volts)
    cells |= model.advance(cells, read._replace(voltage=0.0), curve.time - curve.time[0])
    shape = model.current(cells, read) / volts
    return np.asarray(shape * np.mean(curve.conductance) / np.mean(shape))


def _fit_forgetting(twin: Twin, model: PulseResponse, curves: Curves) -> list[Floats]:
    coolest = min(each.kelvin for each in curves)
    onset = min(each.time[0] for each in curves if each.kelvin == coolest)
    starts = np.array([each.conductance[0] for each in curves])
    highest = max(each.conductance.max() for each in curves)
    drifts = any(each.drifts for each in curves)
    rises = drifts and sum(each.conductance[-1] / each.conductance[0] - 1 for each in curves) > 0
    end = max(model.on_conductance / highest, 1.1) if rises else 0.0

    def law(total: float, stretch: float = 0, energy: float = 0, rest: float = end) -> Forgetting:
        """`total` is the logarithm of the decay at the greatest age, and `rest` is a share."""
        shape = Forgetting(
            resting_conductance=rest * highest,
            rate=1,
            stretch=stretch,
            onset=onset,
            temperature=coolest,
            activation_energy=energy,
            spread=_USUAL_SPREAD,
        )
        oldest = max(each.time[-1] * shape.speed(each.kelvin) for each in curves)
        return changed(shape, {"rate": math.exp(total) / float(shape.decay(oldest))})

    def misses(**values: float) -> Floats:
        return _misses(curves, [_drifted(law(**values), each) for each in curves])

    free: Bounded = {"total": (-2.0, math.log(_LEAST_DECAY), math.log(_MOST_DECAY))}
    if drifts:  # otherwise any shape would fit, and a power law claims least
        free["stretch"] = 0.2, -1, 1.5
    if _has_several_temperatures(curves):
        free["energy"] = 0.5, 0, _HIGHEST_ENERGY
    # Hot reads far above the twin's range would put the end of the drift out there too.
    if drifts and _has_two_states(curves) and highest < _FAR_OUTSIDE * model.on_conductance:
        free["rest"] = end + 0.1, 0, 2 * max(end, 1)
    values = _best(misses, free)
    if "energy" in free:
        # One power law, for example, has the same slope however fast the cell ages.
        if _fits_as_well(misses, free, values, energy=0):
            del free["energy"]
            values = _best(misses, free)
        elif _fits_as_well(misses, free, values, energy=values["energy"] + _LOOSE_ENERGY):
            twin.notes.append(
                "The data allow a much higher activation energy, so the drift at any other "
                "temperature than theirs is a guess. Add a temperature at which the cell drifts."
            )
    best = law(**values)

    paces = [_own_pace(best, each) for each in curves]
    shown = [pace for pace, each in zip(paces, curves, strict=True) if each.drifts]
    # Each further state or temperature takes a curve to fit, and is no repeat.
    has_spread = len(shown) - len(free.keys() & {"energy", "rest"}) >= FEWEST_REPEATS
    if has_spread:
        best = changed(best, {"spread": float(np.std(shown, ddof=1) / np.mean(shown))})
    twin.model = changed(model, {"forgetting": best})
    names = {"total": "rate", "energy": "activation_energy", "rest": "resting_conductance"}
    twin.fitted += [f"forgetting.{names.get(n, n)}" for n in (*free, *["spread"] * has_spread)]
    twin.notes += _assumptions(model, best, free, has_spread, starts)
    paces = paces if has_spread else [1.0] * len(curves)
    return [_drifted(best, each, pace) for each, pace in zip(curves, paces, strict=True)]


def _drifted(law: Forgetting, curve: RetentionCurve, pace: float = 1.0) -> Floats:
    """From the start that suits the curve best."""
    decay = pace * law.decay(curve.time * law.speed(curve.kelvin))
    kept, rest = np.exp(decay[0] - decay), law.resting_conductance
    return np.asarray(rest + kept * (kept @ (curve.conductance - rest)) / (kept @ kept))


def _own_pace(law: Forgetting, curve: RetentionCurve) -> float:
    def misses(pace: float) -> Floats:
        return _misses([curve], [_drifted(law, curve, pace)])

    return _best(misses, {"pace": (1, 0, 10)})["pace"]


def _assumptions(
    model: PulseResponse, law: Forgetting, free: Bounded, has_spread: bool, starts: Floats
) -> list[str]:
    notes = [f"It does not drift in the {value_text(law.onset, 's', 2)} before the first read."]
    if "energy" not in free:
        notes.append(model.model_copy(update={"forgetting": law}).ageing_note())
    if "rest" not in free:
        notes.append(
            f"That every state drifts towards {value_text(law.resting_conductance, 'S', 3)} is "
            "assumed. It takes two states, read within the twin's range, to fit that."
        )
    if not has_spread:
        notes.append(
            f"That the rate of drift spreads by {law.spread:.0%} between cells is assumed."
        )
    low, high = model.off_conductance / _FAR_OUTSIDE, model.on_conductance * _FAR_OUTSIDE
    if not ((starts > low) & (starts < high)).any():
        notes.append(
            "DOUBTFUL INPUT. The retention reads lie far outside the range of the pulses. Check "
            "that they are of the same kind of device, and check read_voltage and range."
        )
    return notes
