"""Current noise as a time series."""

import math
from functools import cache, lru_cache
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from instruments.core.roles import Floats, Singles
from simulated_backends.devices.base import Trap
from simulated_backends.devices.maths import total

# Relaxations half a decade apart add up to 1/f from 1 mHz to 100 MHz.
_CORNERS = 10.0 ** np.arange(-3, 8.5, 0.5)
_RATES = 2 * np.pi * _CORNERS
_VARIANCE_EACH = np.log(10) / 2
_FORGOTTEN = 7.0  # lifetimes, after which a relaxation has lost its memory
_SMOOTH = 0.02  # lifetimes, over which a relaxation is as good as straight
_MOST_KNOTS = 4096


def gaussian(rng: np.random.Generator, rows: int, columns: int) -> Singles:
    """Standard normal samples at 16 bits, which reach 4.3 σ. Five times as fast as NumPy's."""
    return normal_quantiles().take(random_words(rng, rows, columns), mode="wrap")


def random_words(rng: np.random.Generator, rows: int, columns: int) -> NDArray[np.uint16]:
    words = rng.bit_generator.random_raw((rows * columns + 3) // 4).view(np.uint16)
    return words[: rows * columns].reshape(rows, columns)


@cache
def normal_quantiles() -> Singles:
    shares = (np.arange(2**16) + 0.5) / 2**16
    return np.fromiter(map(NormalDist().inv_cdf, shares.tolist()), np.float32)


class NoiseGenerator:
    """White, 1/f and telegraph noise, whose slow parts carry on from one record to the next."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._traps = rng.standard_normal(len(_RATES))
        self._time = 0.0
        self._telegraph = _Telegraph(rng)

    def draw(
        self,
        white: float,
        flicker: float,
        start: float,
        count: int,
        interval: float,
        aperture: float,
        trap: Trap | None = None,
    ) -> Floats:
        """Samples of the density `white + flicker / f`, each averaged over `aperture`."""
        series = self._gaussian_part(white, flicker, start, count, interval, aperture)
        if trap:
            # One trap stands for those of all cells, with the same spectrum.
            step = math.copysign(float(np.linalg.norm(trap.step)), total(trap.step))
            series += step * self._telegraph.draw(trap, start, count, interval, aperture)
        return series

    def _gaussian_part(
        self,
        white: float,
        flicker: float,
        start: float,
        count: int,
        interval: float,
        aperture: float,
    ) -> Floats:
        rng = self._rng
        began = start - interval * (count > 1)
        kept = np.exp(-_RATES * abs(began - self._time))
        self._traps = kept * self._traps + np.sqrt(1 - kept**2) * rng.standard_normal(len(kept))
        self._time = start + (count - 1) * interval
        variance = white / (2 * aperture)
        if count == 1 or flicker == 0:
            weights = math.sqrt(flicker) * _averaged_sizes(aperture)
            return rng.normal(float(weights @ self._traps), float(np.sqrt(variance)), count)

        shares, remainder = _shares_of_ends(interval, aperture)
        ends = self._trap_sum(math.sqrt(flicker) * shares, count + 1, interval)
        variance += flicker * remainder
        series: Floats = rng.normal(ends[:-1] + ends[1:], np.sqrt(variance))
        return series

    def _trap_sum(self, weights: Floats, count: int, interval: float) -> Floats:
        if count <= _MOST_KNOTS:
            return self._follow(weights > 0, weights, count, interval)
        # In a long record the slow traps need few points, and the quick ones have no memory that
        # matters beyond it, so they can be drawn together from their spectrum.
        knots = np.linspace(0, count - 1, _MOST_KNOTS)
        slow = _RATES * interval * knots[1] < _SMOOTH
        followed = self._follow(slow, weights, _MOST_KNOTS, knots[1] * interval)
        memory = np.exp(-_RATES[~slow] * interval)
        quick = _from_spectrum(self._rng, count, weights[~slow] ** 2, memory)
        return quick + np.interp(np.arange(count), knots, followed)

    def _follow(
        self, chosen: NDArray[np.bool_], weights: Floats, count: int, interval: float
    ) -> Floats:
        """The sum of some traps, each stepped on from where it stands."""
        memory = np.exp(-_RATES[chosen] * interval)[:, None]
        series = np.sqrt(1 - memory**2) * self._rng.standard_normal((len(memory), count))
        series[:, 0] = self._traps[chosen]
        # Each pass doubles how far back a sample remembers.
        for lag in 2 ** np.arange((count - 1).bit_length()):
            series[:, lag:] += memory**lag * series[:, :-lag]
        self._traps[chosen] = series[:, -1]
        summed: Floats = weights[chosen] @ series
        return summed


class _Telegraph:
    """One trap, which keeps its state between records."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._empty = False
        self._time = -math.inf

    def draw(
        self, trap: Trap, start: float, count: int, interval: float, aperture: float
    ) -> Floats:
        """The share of each aperture for which the trap is empty, less the long-term share."""
        rng, cycle = self._rng, trap.full_time + trap.empty_time
        usual, lifetime = trap.empty_time / cycle, trap.full_time * trap.empty_time / cycle
        if aperture > 2 * _FORGOTTEN * lifetime:  # many jumps average to a Gaussian
            left = _surviving_average(np.array(aperture / lifetime))
            return rng.normal(0.0, math.sqrt(usual * (1 - usual) * left), count)
        if rng.random() > math.exp(-abs(start - aperture - self._time) / lifetime):
            self._empty = rng.random() < usual
        self._time = start + (count - 1) * interval
        # Samples that are far apart are independent, so the jumps between them can be skipped.
        ends = aperture + min(interval, aperture + _FORGOTTEN * lifetime) * np.arange(count)
        means = (trap.full_time, trap.empty_time)[:: -1 if self._empty else 1]
        dwells = np.empty(0)
        while dwells.sum() <= ends[-1]:
            dwells = np.r_[dwells, rng.exponential(means, (int(ends[-1] / cycle) + 4, 2)).ravel()]
        empty = (np.arange(len(dwells)) + self._empty) % 2
        jumps, so_far = np.r_[0, dwells.cumsum()], np.r_[0, (dwells * empty).cumsum()]
        self._empty = bool(empty[np.searchsorted(jumps, ends[-1]) - 1])
        within = np.interp(ends, jumps, so_far) - np.interp(ends - aperture, jumps, so_far)
        return np.asarray(within / aperture - usual)


def _from_spectrum(
    rng: np.random.Generator, count: int, variances: Floats, memory: Floats
) -> Floats:
    """A sum of relaxations that each keep the share `memory` from sample to sample."""
    from scipy.fft import irfft, next_fast_len  # slow to import, and short records do without it

    length = 2 * next_fast_len((count + 1) // 2, real=True)
    bins = np.r_[0, np.geomspace(1, length // 2, 400)]
    apart = (1 - memory) ** 2 + 4 * memory * np.sin(np.pi * bins / length)[:, None] ** 2
    power = (variances * (1 - memory**2) / apart).sum(axis=1)
    size = np.interp(np.arange(length // 2 + 1), bins, np.sqrt(power * length / 2))
    series: Floats = irfft(size * gaussian(rng, len(size), 2).view(np.complex64)[:, 0], length)
    return series[:count]


@lru_cache
def _averaged_sizes(aperture: float) -> Floats:
    """Each relaxation's standard deviation over an aperture, for a flicker density of 1/f."""
    sizes: Floats = np.sqrt(_VARIANCE_EACH * _surviving_average(_RATES * aperture))
    return sizes


@lru_cache
def _shares_of_ends(interval: float, aperture: float) -> tuple[Floats, float]:
    """A trap's mean over an aperture has the statistics of a share of its value at each end of the
    interval, plus white noise. Gives those shares and that variance, for a density of 1/f."""
    sizes = _averaged_sizes(aperture)
    relaxing = _RATES * interval < _FORGOTTEN
    memory = np.exp(-_RATES[relaxing] * interval)
    half = _RATES[relaxing] * min(aperture, interval) / 2
    shares = np.zeros_like(sizes)
    shares[relaxing] = np.sqrt(_VARIANCE_EACH * memory) / (1 + memory) * np.sinh(half) / half
    return shares, max(float(sizes @ sizes - 2 * shares[relaxing] ** 2 @ (1 + memory)), 0.0)


def _surviving_average(lifetimes: Floats) -> Floats:
    """The share of a relaxation's variance left after averaging over so many lifetimes."""
    x = np.maximum(lifetimes, 1e-4)  # below this the formula is lost in rounding
    share: Floats = np.where(x > lifetimes, 1 - lifetimes / 3, 2 * (x + np.expm1(-x)) / x**2)
    return share
