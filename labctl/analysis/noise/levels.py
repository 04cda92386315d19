"""The kind and the size of a device's current noise."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from instruments.core.errors import Refused
from instruments.core.settings import Celsius, Hertz, Seconds
from labctl.analysis.core.constants import CHARGE
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import (
    SHARE,
    Conclusion,
    Method,
    Missing,
    Remark,
    Result,
    Value,
    Verdict,
)
from labctl.analysis.noise.conditions import (
    FLOOR_ERROR,
    VISIBLE,
    Filtered,
    Hidden,
    NoiseCondition,
    conditions,
)
from labctl.analysis.noise.evidence import noise_figure
from labctl.analysis.noise.filters import STEEPEST
from labctl.analysis.noise.spectrum_fit import Terms, fit_tilt
from labctl.storage.reader import Run

_LIKE_THERMAL = 0.25
_LARGEST_SHOT, _LARGEST_FANO = 3.0, 100.0  # Fano factors
_MOST_FLAGGED = 0.2
_MOST_LINES = 10

_METHOD = (
    "Welch spectrum (Hann, half overlap, lines left out); maximum-likelihood fit of white, 1/f^β "
    "and Lorentzian terms through the chain's response and aliasing, above the floor of the 0 V "
    "reference; F = S/2qI"
)
_NO_TEMPERATURE = (
    "The temperature is not known, so there is no thermal ratio, and thermal noise is taken as "
    "that of a room. Pass it, as in temperature=25."
)
_FILTERED = (
    "The spectrum falls too steeply for a device, which points to a filter. Only the bands below "
    "its corner are fitted. Pass bandwidth if you know it."
)
_TOO_STEEP = (
    "The slowest noise falls too steeply for a device, which points to a drift or a filter."
)


class NoiseType(Verdict):
    LORENTZIAN = "Lorentzian"
    FLICKER = "1/f"
    WHITE = "white"
    THERMAL = "thermal"
    SHOT = "shot"
    MIXED = "{} + {}"
    TELEGRAPH = "telegraph"
    HIDDEN = "hidden"
    UNKNOWN = "unknown"


@register_analysis("noise")
def noise(
    run: Run,
    aperture: Seconds | None = None,
    bandwidth: Hertz | None = None,
    temperature: Celsius | None = None,
) -> Result:
    """Slope, white level, Fano factor and telegraph levels of current noise.

    Each result is a list, with one entry for each bias and temperature. Where the floor hides the
    device there is no slope and no Fano factor. For a trace from elsewhere, give `aperture` (the
    integration time of a sample) or `bandwidth` (of the amplifier). `apparent_fano` stands in for
    `fano` when the chain or its floor is not known. `temperature` is the run's own. Such a
    trace is split at its bias steps, and is fitted only below any filter's roll-off that it shows.
    """
    if not (found := list(conditions(run, aperture, bandwidth, temperature))):
        raise Refused(f"{run.path} holds no data.")
    result = Result.side_by_side([noise_at(each) for each in found])
    result.figure = partial(noise_figure, found)
    return result.add(Method("noise_method", _METHOD))


def noise_at(condition: NoiseCondition) -> Result:
    """The result of one bias and temperature. One that has none must not cost the others theirs."""
    result = Result(
        Value("voltage", condition.voltage, "V"),
        Value("temperature", condition.temperature, "degC"),
        Value("current", None, "A"),
        _noise_type(),
        Value("slope", None),
        Value("fano", None),
    )
    try:
        result.add(*_moments(condition))
        result.add(*_behind_resistor(condition))
        if result.number("samples_flagged") > _MOST_FLAGGED * condition.biased.samples.count:
            raise Refused("Too many samples are flagged. Check the range and the compliance.")
        result.add(*_spectral(condition).values())
    except Filtered as reason:  # levels and dwells need no spectrum
        result.add(Missing("note", str(reason)))
    except Refused as reason:
        kind = NoiseType.HIDDEN if isinstance(reason, Hidden) else NoiseType.UNKNOWN
        return result.add(_noise_type(kind), Missing("note", str(reason)))
    return result.add(*_telegraph(condition))


def _noise_type(*kinds: NoiseType) -> Conclusion:
    words = " + ".join(kinds or [NoiseType.UNKNOWN])
    return Conclusion("noise_type", NoiseType(words), words)


def _moments(condition: NoiseCondition) -> Iterator[Value | Remark]:
    extent = condition.biased.extent
    if condition.has_current:
        yield Value("drift", extent.drift / condition.current, SHARE, count=extent.good)
    yield Value("current", condition.current, "A", count=extent.good)
    yield Value("deviation", extent.deviation, "A", count=extent.good)
    yield Value("samples", extent.good)
    yield Value("samples_flagged", condition.biased.samples.count - extent.good)
    if restarts := condition.biased.samples.restarts:
        yield Remark(
            "time_note", f"The time runs backwards {restarts} times. A record starts at each."
        )


def _behind_resistor(condition: NoiseCondition) -> Iterator[Value | Remark]:
    if not condition.series_resistor:
        return
    if math.isnan(condition.voltage):
        yield Remark("resistor_note", "With no voltage known, the series resistor is left in.")
    else:
        yield Value("device_voltage", condition.voltage * condition.device_share, "V")


def _telegraph(condition: NoiseCondition) -> Iterator[Value | Conclusion]:
    if (found := condition.biased.telegraph) is None:
        return
    yield _noise_type(NoiseType.TELEGRAPH)
    yield Value("jumps", found.jumps)
    offset = condition.biased.extent.mean - condition.current
    for n, level in enumerate(("low", "high")):
        yield Value(f"{level}_level", found.levels[n] - offset, "A", count=found.jumps)
        yield Value(f"{level}_dwell", found.dwell[n], "s", found.dwell_error[n], found.jumps)


def _spectral(condition: NoiseCondition) -> Result:
    fit, chain = condition.fit, condition.biased.chain
    bands, lines = condition.biased.bands, condition.biased.welch.lines
    terms, errors, sampled = fit.terms, fit.errors, chain.sampler(bands.frequency)
    value = partial(Value, count=condition.biased.extent.good)
    floor = np.median(condition.floor / (sampled(terms) + condition.floor))
    result = Result(value("floor", floor, SHARE))
    if len(lines):
        result.add(value("lines", lines[:_MOST_LINES].tolist(), "Hz"))
    if chain.roll_off:
        result.add(value("roll_off", chain.roll_off.corner, "Hz"), Remark("filter_note", _FILTERED))
    if condition.hidden:
        best = "an amplifier output just under 1 V" if chain.bandwidth else "nearly full scale"
        raise Hidden(
            f"The chain's floor is {floor:.0%} of the noise, and hides the device. "
            f"Use a larger device, or a current that gives {best}."
        )

    own, own_errors = condition.at_device(terms), condition.at_device(errors, are_errors=True)
    sloped = fit if terms.flicker else fit_tilt(bands, chain, condition.floor, terms.white)
    slope_error = max(sloped.errors.slope, chain.roll_off.doubt if chain.roll_off else 0.0)
    if sloped.terms.slope - 2 * slope_error > STEEPEST:
        result.add(Missing("slope_note", _TOO_STEEP))
        terms = terms._replace(flicker=0.0)
    elif slope_error > 1:
        result.add(Missing("slope_note", "The spectrum follows no one power law."))
    else:
        result.add(value("slope", sloped.terms.slope, "", slope_error))
    if terms.flicker:
        result.add(value("flicker_at_1Hz", own.flicker, "A²/Hz", own_errors.flicker))
    if terms.plateau:
        result.add(value("lorentzian", terms.knee, "Hz", errors.knee))
    if condition.has_current and bands.frequency[0] <= 10 <= bands.frequency[-1]:
        relative = own.density(np.array(10.0)) / condition.current**2
        result.add(value("relative_at_10Hz", float(relative), "1/Hz"))

    kinds = [NoiseType.LORENTZIAN] * bool(terms.plateau) + [NoiseType.FLICKER] * bool(terms.flicker)
    rest = sampled(fit.terms._replace(white=0.0)) + condition.floor
    clearance = (sampled(Terms(white=terms.white)) / np.maximum(rest, 1e-300)).max()
    if clearance > VISIBLE and own_errors.white < own.white / 3:
        error = math.hypot(own_errors.white, own.white * FLOOR_ERROR / clearance)
        result.add(value("white", own.white, "A²/Hz", error))
        kinds.append(_explain_white(condition, own.white, error, result))
        if terms.flicker:
            result.add(value("corner", (own.flicker / own.white) ** (1 / terms.slope), "Hz"))
    elif kinds:
        result.add(
            Missing("note", "No white noise stands clear of the floor and the slower noise.")
        )
    return result.add(_noise_type(*kinds))


def _explain_white(
    condition: NoiseCondition, white: float, error: float, result: Result
) -> NoiseType:
    """What kind of noise a white level is. Adds to `result` how it compares with each kind."""
    known, value = condition.biased.chain.known, partial(Value, count=condition.biased.extent.good)
    if not known:
        note = "The integration time is not known, so aliasing is left in the levels."
        result.add(Remark("note", note))
    elif condition.input_floor is None:
        note = "There is no reference record, so the chain's floor is left in the levels."
        result.add(Remark("note", note))
    conductance, thermal_ratio = condition.conductance / condition.device_share, math.inf
    if known and conductance > 0:
        thermal_ratio = white / condition.thermal_noise(conductance)
        result.add(value("thermal_ratio", thermal_ratio))
        if math.isnan(condition.temperature):
            result.add(Value("thermal_ratio", None), Missing("temperature_note", _NO_TEMPERATURE))
        if abs(thermal_ratio - 1) < _LIKE_THERMAL:
            return NoiseType.THERMAL
    if not condition.has_current:
        return NoiseType.WHITE
    shot = 2 * CHARGE * abs(condition.current)
    if "note" in result:
        if white <= _LARGEST_FANO * shot:
            result.add(value("apparent_fano", white / shot))
    elif white > _LARGEST_FANO * shot:
        reason = (
            "The level is far above shot noise, as from a trap that is quicker than the samples. "
            "Use a shorter interval."
        )
        result.add(Missing("note", reason))
    else:
        result.add(value("fano", white / shot, "", error / shot))
        if white < _LARGEST_SHOT * shot and thermal_ratio > 1:
            return NoiseType.SHOT
    return NoiseType.WHITE
