"""Notices a low-pass filter that nobody declared, by a fall too steep for a device."""

from contextlib import suppress

import numpy as np

from instruments.core.roles import Floats
from labctl.analysis.core.fitting import NoFit
from labctl.analysis.noise.spectra import Spectrum
from labctl.analysis.noise.spectrum_fit import WORTH_A_PARAMETER, Chain, RollOff, Terms, fit_bands

STEEPEST = 2.3  # a trap or a random walk falls as 1/f², and no device much faster

_CLEAR = 4.5  # standard deviations
_MODEL_ERROR = 0.1  # the filter's shape is only approximate
_EXPONENTS = {"slope": (-0.5, STEEPEST), "fall": (2.0, 40.0), "sharpness": (2.0, 16.0)}


def find_roll_off(spectrum: Spectrum, chain: Chain) -> RollOff | None:
    """The filter that best explains a steep fall, fitted along with the device and a floor."""
    frequency = spectrum.frequency
    response = chain.sampler(frequency)(Terms(white=1))
    density = np.maximum(spectrum.density / response, 1e-12 * np.max(spectrum.density / response))
    if (top := _start_of_fall(spectrum._replace(density=density))) is None:
        return None

    def expected(values: dict[str, float]) -> Floats:
        device = Terms(**{name: values[name] for name in Terms._fields if name in values})
        passed = _roll_off(values).passed(frequency)
        return np.asarray(device.density(frequency) * passed * response + values["floor"])

    white = {"white": density[top]}
    flicker = {"flicker": float(np.median((density * frequency)[: top + 1])), "slope": 1.0}
    trap = {"plateau": density[:3].mean(), "knee": float(np.sqrt(frequency[0] * frequency[top]))}
    floor, fits, power_laws = density[-1] * response[-1] / 2, [], []
    for device in (white, flicker, white | flicker, white | trap, flicker | trap):
        for corner in frequency[top] * np.array([1, 2]):
            guess = device | {"corner": corner, "fall": 6.0, "sharpness": 4.0, "floor": floor}
            with suppress(NoFit):
                values, errors, misfit = fit_bands(
                    spectrum, expected, guess, _EXPONENTS, _MODEL_ERROR
                )
                fits.append((misfit + WORTH_A_PARAMETER * len(guess), _roll_off(values)))
                if device is flicker:
                    power_laws.append((fits[-1][0], errors["slope"]))
    if not fits:
        return None
    (best, roll_off), (score, doubt) = min(fits), min(power_laws, default=(np.inf, 0.0))
    # A gentler filter on a steeper spectrum looks much the same.
    return roll_off._replace(doubt=doubt if score < best + 1.5 * WORTH_A_PARAMETER else 0.0)


def _start_of_fall(spectrum: Spectrum) -> int | None:
    """The band from which a later one lies furthest below the steepest slope, if clearly so."""
    tilted = np.log(spectrum.density) + STEEPEST * np.log(spectrum.frequency)
    variance = 1 / spectrum.averages + _MODEL_ERROR**2 / 2
    fall = np.triu(tilted[:, None] - tilted)
    clear = fall > _CLEAR * np.sqrt(variance[:, None] + variance)
    return int(np.where(clear, fall, 0).max(axis=1).argmax()) if clear.any() else None


def _roll_off(values: dict[str, float]) -> RollOff:
    return RollOff(values["corner"], values["fall"], values["sharpness"])
