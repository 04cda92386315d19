"""Fits a device's noise to the spectrum of its samples, through the chain that took them."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from instruments.core.roles import Floats
from labctl.analysis.core.fitting import NoFit, fit_curve
from labctl.analysis.noise.spectra import Spectrum

_IMAGES = 6  # aliases summed one by one on each side; the rest are integrated
_MODEL_ERROR = 0.02  # no band is trusted more closely than this
WORTH_A_PARAMETER = 10.0  # in chi-squared: a little over three standard deviations
_SLOPES = (0.25, 4.0)  # of a 1/f term
_TILTS = (-2.0, 4.0)


class Terms(NamedTuple):
    """white + flicker / f^slope + plateau / (1 + (f / knee)²), with f in hertz."""

    white: float = 0.0
    flicker: float = 0.0
    slope: float = 0.0
    plateau: float = 0.0
    knee: float = 1.0

    def density(self, frequency: Floats) -> Floats:
        lorentzian = self.plateau / (1 + (frequency / self.knee) ** 2)
        return np.asarray(self.white + self.flicker * frequency**-self.slope + lorentzian)


class RollOff(NamedTuple):
    """A low-pass filter of any order, from a chain of RC stages to a Butterworth filter."""

    corner: float  # where it passes half of the power
    fall: float  # the exponent of frequency far above that
    sharpness: float
    doubt: float = 0.0  # the error of a slope below the corner, as the filter is not known

    def passed(self, frequency: Floats) -> Floats:
        power = self.fall / self.sharpness
        log = self.sharpness * np.log(frequency / self.corner) + math.log(2 ** (1 / power) - 1)
        return np.asarray(np.exp(-power * np.logaddexp(0, log)))


class Chain(NamedTuple):
    """How samples are made from a current. With neither filter, they are taken at face value."""

    interval: float
    aperture: float | None = None  # each sample is the mean over this time
    bandwidth: float | None = None  # of one pole
    roll_off: RollOff | None = None  # one that the spectrum shows, and nobody declared

    @property
    def known(self) -> bool:
        return bool(self.aperture or self.bandwidth)

    def sampler(self, frequency: Floats) -> Callable[[Terms], Floats]:
        """Gives the density that samples show, with all that is aliased onto each frequency."""
        if not self.known:
            passed = self._passed(frequency)
            return lambda terms: terms.density(frequency) * passed
        rate = 1 / self.interval
        images = np.abs(frequency[:, None] + rate * np.arange(-_IMAGES, _IMAGES + 1))
        cut_off = min(self.bandwidth or math.inf, 1 / self.aperture if self.aperture else math.inf)
        first = (_IMAGES + 0.5) * rate
        edges = np.geomspace(first, 1e3 * max(first, cut_off), 301)
        beyond = np.sqrt(edges[1:] * edges[:-1])
        near, far = self._passed(images), self._passed(beyond) * np.diff(edges) * 2 / rate
        return lambda terms: (
            (terms.density(images) * near).sum(axis=1) + terms.density(beyond) @ far
        )

    def _passed(self, frequency: Floats) -> Floats:
        share = 1 / (1 + (frequency / (self.bandwidth or math.inf)) ** 2)
        if self.aperture:
            cycles = frequency * self.aperture
            # Far out, the ripples of the sinc are finer than the grid, so take their mean.
            share *= np.where(cycles < 8, np.sinc(cycles) ** 2, 0.5 / (np.pi * cycles) ** 2)
        return share * self.roll_off.passed(frequency) if self.roll_off else share


class NoiseFit(NamedTuple):
    terms: Terms
    errors: Terms
    misfit: float  # chi-squared
    parameters: int


def fit_noise(spectrum: Spectrum, chain: Chain, floor: Floats | float = 0.0) -> NoiseFit:
    """The fewest terms that explain the spectrum above `floor`. Raises NoFit."""
    frequency, density = spectrum.frequency, spectrum.density
    sampled = chain.sampler(frequency)
    flat = np.maximum(density - floor, 0.05 * np.abs(density)) / sampled(Terms(white=1))
    white, low = float(np.median(flat[-4:])), float(flat[:3].mean())
    knee = float(frequency[np.argmax(flat * frequency * (flat > min(3 * white, low / 2)))])
    slope = float(np.clip(np.log(low / white) / np.log(frequency[-2] / frequency[1]), 1, 3))
    flicker = {"flicker": low * frequency[1] ** slope, "slope": slope}
    lorentzian = {"plateau": float(flat[frequency <= knee].mean()), "knee": knee}
    flat_part = {"white": white}
    fits: list[NoiseFit] = []
    for guess in (
        flat_part,
        flicker,
        flat_part | flicker,
        flat_part | lorentzian,
        flat_part | flicker | lorentzian,
    ):
        # More terms cannot earn their place once a fit is this close.
        if len(frequency) > len(guess) and all(
            _score(each) > WORTH_A_PARAMETER * len(guess) for each in fits
        ):
            with suppress(NoFit):
                fit = _fit(spectrum, lambda terms: sampled(terms) + floor, guess, _SLOPES)
                fits += [fit] if _is_distinct(fit.terms, frequency[0]) else []
    if not fits:
        raise NoFit("No sum of white, 1/f and Lorentzian noise fits this spectrum.")
    scatter = max(min(each.misfit / (len(density) - each.parameters) for each in fits), 1.0)
    return min(fits, key=lambda each: _score(each, scatter))


def fit_tilt(spectrum: Spectrum, chain: Chain, floor: Floats, level: float) -> NoiseFit:
    """One power law through the spectrum, with the floor and the response to white noise out."""
    response = chain.sampler(spectrum.frequency)(Terms(white=1))

    def expected(terms: Terms) -> Floats:
        return np.asarray(terms.density(spectrum.frequency) * response + floor)

    return _fit(spectrum, expected, {"flicker": level, "slope": 0.0}, _TILTS)


def _is_distinct(terms: Terms, lowest: float) -> bool:
    """A 1/f term that is all but flat, or a Lorentzian with no plateau in view, mimics another."""
    sloped = not terms.flicker or terms.slope > 1.01 * _SLOPES[0]
    return sloped and (not terms.plateau or terms.knee > 1.5 * lowest)


def _score(fit: NoiseFit, scatter: float = 1.0) -> float:
    return fit.misfit / scatter + WORTH_A_PARAMETER * fit.parameters


def _fit(
    spectrum: Spectrum,
    expected: Callable[[Terms], Floats],
    guess: dict[str, float],
    slopes: tuple[float, float],
) -> NoiseFit:
    found, errors, misfit = fit_bands(
        spectrum, lambda values: expected(Terms(**values)), guess, {"slope": slopes}
    )
    return NoiseFit(Terms(**found), Terms(**errors), misfit, len(guess))


def fit_bands(
    spectrum: Spectrum,
    expected: Callable[[dict[str, float]], Floats],
    guess: dict[str, float],
    exponents: dict[str, tuple[float, float]],
    model_error: float = _MODEL_ERROR,
) -> tuple[dict[str, float], dict[str, float], float]:
    """Values, errors and chi-squared by Whittle's likelihood, as least squares. Raises NoFit.

    `exponents` are searched within their bounds, and the rest as logarithms of their guesses.
    """
    weight = 1 / (1 / spectrum.averages + model_error**2)
    is_exponent = np.array([name in exponents for name in guess])
    start = np.array(list(guess.values()))

    def named(values: Floats) -> dict[str, float]:
        return dict(zip(guess, values.tolist(), strict=True))

    def values(offsets: Floats) -> Floats:
        return np.asarray(np.where(is_exponent, start + offsets, start * np.exp(offsets)))

    def deviance(_: Floats, *offsets: float) -> Floats:
        ratio = np.maximum(spectrum.density / expected(named(values(np.array(offsets)))), 1e-3)
        return np.asarray(
            np.sign(ratio - 1) * np.sqrt(2 * weight * np.abs(ratio - 1 - np.log(ratio)))
        )

    low, high = np.transpose(
        [np.subtract(exponents[k], at) if k in exponents else (-25, 25) for k, at in guess.items()]
    )
    zeros = np.zeros_like(weight)
    curve = fit_curve(deviance, spectrum.frequency, zeros, np.zeros_like(start), (low, high))
    misfit, found = float(curve.residuals @ curve.residuals), values(curve.values)
    # The scatter of each band is known, so a lucky fit does not get smaller errors.
    luck = math.sqrt(max((len(zeros) - len(start)) / (misfit or math.inf), 1.0))
    return named(found), named(luck * curve.errors * np.where(is_exponent, 1.0, found)), misfit
