"""Current noise as a time series."""

import numpy as np

from instruments.roles import Floats, Singles

# Relaxations half a decade apart add up to 1/f from 1 mHz to 100 MHz.
_CORNERS = 10.0 ** np.arange(-3, 8.5, 0.5)
_RATES = 2 * np.pi * _CORNERS
_VARIANCE_EACH = np.log(10) / 2
_FORGOTTEN = 1e-3  # a relaxation that keeps less than this between samples is white


def gaussian(rng: np.random.Generator, rows: int, columns: int) -> Singles:
    """Standard normal samples by Box-Muller, which vectorises and so outruns NumPy's own."""
    count = rows * columns
    pairs = rng.random((2, (count + 1) // 2), np.float32)
    radius = np.sqrt(np.float32(-2) * np.log(1 - pairs[0]))
    angle = pairs[1] * np.float32(2 * np.pi)
    np.cos(angle, out=pairs[0])
    np.sin(angle, out=pairs[1])
    pairs *= radius
    return pairs.ravel()[:count].reshape(rows, columns)


class NoiseSource:
    """White plus 1/f noise, whose slow parts carry on from one record to the next."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._traps = rng.standard_normal(len(_RATES))
        self._time = 0.0

    def draw(
        self,
        white: float,
        flicker: float,
        start: float,
        count: int,
        interval: float,
        aperture: float,
    ) -> Floats:
        """Samples of the density `white + flicker / f`, each averaged over `aperture`."""
        rng = self._rng
        kept = np.exp(-_RATES * abs(start - self._time))
        self._traps = kept * self._traps + np.sqrt(1 - kept**2) * rng.standard_normal(len(kept))
        self._time = start + (count - 1) * interval
        weights = np.sqrt(flicker * _VARIANCE_EACH * _surviving_average(_RATES * aperture))
        variance = white / (2 * aperture)
        if count == 1 or flicker == 0:
            return rng.normal(float(weights @ self._traps), float(np.sqrt(variance)), count)

        from scipy.signal import lfilter  # slow to import, and single readings do without it

        memory = np.exp(-_RATES * interval)
        variance += np.sum(weights[memory < _FORGOTTEN] ** 2)
        total: Floats = np.sqrt(variance) * rng.standard_normal(count)
        for trap in np.flatnonzero(memory >= _FORGOTTEN):
            kicks = np.sqrt(1 - memory[trap] ** 2) * rng.standard_normal(count)
            kicks[0] = self._traps[trap]
            series = lfilter([1.0], [1.0, -memory[trap]], kicks)
            self._traps[trap] = series[-1]
            total += weights[trap] * series
        return total


def _surviving_average(lifetimes: Floats) -> Floats:
    """The share of a relaxation's variance left after averaging over so many lifetimes."""
    x = np.maximum(lifetimes, 1e-6)
    share: Floats = 2 * (x + np.expm1(-x)) / x**2
    return share
