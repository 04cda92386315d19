"""The kind and the size of a device's current noise."""

import math

import numpy as np

from instruments.errors import Refused
from instruments.settings import Hertz, Seconds
from labctl.analysis.core.constants import CHARGE
from labctl.analysis.core.registry import Result, register_analysis
from labctl.analysis.noise.conditions import FLOOR_ERROR, VISIBLE, Condition, Hidden, conditions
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
_ALWAYS = ("voltage_V", "temperature_degC", "current_A", "noise_type", "slope", "fano")


@register_analysis("noise")
def noise(run: Run, aperture: Seconds | None = None, bandwidth: Hertz | None = None) -> Result:
    """Slope, white level, Fano factor and telegraph levels of current noise.

    Each result is a list, with one entry for each bias and temperature. Where the floor hides the
    device there is no slope and no Fano factor. For a trace from elsewhere, give `aperture` (the
    integration time of a sample) or `bandwidth` (of the amplifier). `apparent_fano` stands in for
    `fano` when the chain or its floor is not known.
    """
    rows = [_describe(each) for each in conditions(run, aperture, bandwidth)]
    if not rows:
        raise Refused(f"{run.path} holds no data.")
    keys = dict.fromkeys([*_ALWAYS, *(key for row in rows for key in row)])
    return {key: [row.get(key) for row in rows] for key in keys} | {"noise_method": _METHOD}


def _describe(condition: Condition) -> Result:
    """One condition that has no result must not cost the others theirs."""
    result: Result = {"voltage_V": condition.voltage, "temperature_degC": condition.temperature}
    try:
        result |= _moments(condition)
        if result["samples_flagged"] > _MOST_FLAGGED * condition.biased.samples.count:
            raise Refused("Too many samples are flagged. Check the range and the compliance.")
        result |= _spectral(condition)
    except Refused as reason:
        kind = "hidden" if isinstance(reason, Hidden) else "unknown"
        return result | {"noise_type": kind, "note": str(reason)}
    return result | _telegraph(condition)


def _moments(condition: Condition) -> Result:
    extent = condition.biased.extent
    drift = {"drift_share": extent.drift / condition.current} if condition.has_current else {}
    return drift | {
        "current_A": condition.current,
        "deviation_A": extent.deviation,
        "samples": extent.good,
        "samples_flagged": condition.biased.samples.count - extent.good,
    }


def _telegraph(condition: Condition) -> Result:
    if (found := condition.biased.telegraph) is None:
        return {}
    result: Result = {"noise_type": "telegraph", "jumps": found.jumps}
    offset = condition.biased.extent.mean - condition.current
    for n, level in enumerate(("low", "high")):
        result |= {
            f"{level}_level_A": found.levels[n] - offset,
            f"{level}_dwell_s": found.dwell[n],
            f"{level}_dwell_error_s": found.dwell_error[n],
        }
    return result


def _spectral(condition: Condition) -> Result:
    fit, chain, (bands, lines, _) = condition.fit, condition.biased.chain, condition.biased.welch
    terms, errors, sampled = fit.terms, fit.errors, chain.sampler(bands.frequency)
    result: Result = {
        "floor_share": np.median(condition.floor / (sampled(terms) + condition.floor))
    }
    if len(lines):
        result["lines_Hz"] = lines[:_MOST_LINES]
    if condition.hidden:
        best = "an amplifier output just under 1 V" if chain.bandwidth else "nearly full scale"
        raise Hidden(
            f"The chain's floor is {result['floor_share']:.0%} of the noise, and hides the device. "
            f"Use a larger device, or a current that gives {best}."
        )

    sloped = fit if terms.flicker else fit_tilt(bands, chain, condition.floor, terms.white)
    result |= {"slope": sloped.terms.slope, "slope_error": sloped.errors.slope}
    if terms.flicker:
        result["flicker_at_1Hz_A2_per_Hz"] = terms.flicker
        result["flicker_at_1Hz_error_A2_per_Hz"] = errors.flicker
    if terms.plateau:
        result |= {"lorentzian_Hz": terms.knee, "lorentzian_error_Hz": errors.knee}
    if condition.has_current and bands.frequency[0] <= 10 <= bands.frequency[-1]:
        result["relative_at_10Hz_per_Hz"] = terms.density(np.array(10.0)) / condition.current**2

    kinds = ["Lorentzian"] * bool(terms.plateau) + ["1/f"] * bool(terms.flicker)
    rest = sampled(terms._replace(white=0.0)) + condition.floor
    clearance = (sampled(Terms(white=terms.white)) / np.maximum(rest, 1e-300)).max()
    if clearance > VISIBLE and errors.white < terms.white / 3:
        error = math.hypot(errors.white, terms.white * FLOOR_ERROR / clearance)
        result |= _white(condition, terms.white, error)
        kinds.append(result["noise_type"])
        if terms.flicker:
            result["corner_Hz"] = (terms.flicker / terms.white) ** (1 / terms.slope)
    elif kinds:
        result["note"] = "No white noise stands clear of the floor and the slower noise."
    return result | {"noise_type": " + ".join(kinds) or "unknown"}


def _white(condition: Condition, white: float, error: float) -> Result:
    result: Result = {
        "noise_type": "white",
        "white_A2_per_Hz": white,
        "white_error_A2_per_Hz": error,
    }
    known = condition.biased.chain.known
    if not known:
        result["note"] = "The integration time is not known, so aliasing is left in the levels."
    elif condition.input_floor is None:
        result["note"] = "There is no reference record, so the chain's floor is left in the levels."
    conductance = condition.zero_bias_conductance
    if condition.voltage != 0:
        conductance = abs(float(condition.current) / condition.voltage)
    if known and conductance > 0:
        result["thermal_ratio"] = white / condition.thermal_noise(conductance)
        if abs(result["thermal_ratio"] - 1) < _LIKE_THERMAL:
            return result | {"noise_type": "thermal"}
    if not condition.has_current:
        return result
    shot = 2 * CHARGE * abs(condition.current)
    if "note" in result:
        return result | {"apparent_fano": white / shot}
    if white > _LARGEST_FANO * shot:
        return result | {
            "note": "The level is far above shot noise, as from a trap that is quicker than the "
            "samples. Use a shorter interval."
        }
    is_shot = white < _LARGEST_SHOT * shot and result.get("thermal_ratio", math.inf) > 1
    kind = "shot" if is_shot else "white"
    return result | {"noise_type": kind, "fano": white / shot, "fano_error": error / shot}
