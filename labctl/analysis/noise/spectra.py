"""Welch's estimate of a spectrum, for records with gaps and missing samples."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from instruments.core.roles import Floats
from labctl.analysis.core.fitting import NoFit

_SHORTEST_SEGMENT, _LONGEST_SEGMENT = 32, 2**17
_FIRST_BIN = 2  # taking out each segment's drift also empties the bins below
_BANDS_PER_DECADE = 8
# Hann windows: how power correlates between neighbouring bins, and half-overlapping segments.
_NEXT_BIN, _SECOND_BIN, _NEXT_SEGMENT = 4 / 9, 1 / 36, 1 / 36
_NEIGHBOURS, _LINE_WIDTH = 41, 5  # bins
_FALSE_LINES = 1e-3  # in a whole spectrum


class Spectrum(NamedTuple):
    """One-sided. Each density scatters like the mean of `averages` independent periodograms."""

    frequency: Floats
    density: Floats
    averages: Floats

    def band(self, confidence: float = 0.95) -> tuple[Floats, Floats]:
        """The chi-squared interval of each density."""
        from scipy.special import gammaincinv

        low, high = (
            self.density * self.averages / gammaincinv(self.averages, (1 + side * confidence) / 2)
            for side in (1, -1)
        )
        return low, high


class Welch(NamedTuple):
    bands: Spectrum  # evenly spaced in log frequency, without the lines
    lines: Floats  # the frequencies of narrow peaks, such as mains pick-up
    correlation: Floats  # at lags of 0, 1, 2... intervals


def segment_length(longest_piece: int) -> int:
    """A power of two that gives at least seven segments, if the piece allows."""
    return int(
        np.clip(2 ** (longest_piece // 4).bit_length() // 2, _SHORTEST_SEGMENT, _LONGEST_SEGMENT)
    )


def welch(pieces: Iterable[Floats], interval: float, length: int) -> Welch:
    """No segment spans two pieces. NaN marks a missing sample. Raises NoFit.

    Missing samples count as zero, and each lag's covariance is then scaled up for the pairs that
    it lost, which leaves the spectrum unbiased.
    """
    window = np.hanning(length + 1)[:-1]
    whole = _power(window[None])
    power, exposure, segments = np.zeros_like(whole), np.zeros_like(whole), 0.0
    for piece in pieces:
        if len(piece) < length:
            continue
        starts = np.linspace(0, len(piece) - length, 2 * len(piece) // length - 1).astype(int)
        rows = sliding_window_view(piece, length)[starts]
        present = np.isfinite(rows)
        if present.all():
            exposure += len(rows) * whole
        else:
            usable = present.mean(axis=1) > 0.25
            rows, present = rows[usable], present[usable]
            exposure += _power(present * window)
        power += _power(_without_drift(rows, present) * window)
        segments += present.sum() / length
    if segments < 2:
        raise NoFit(f"A spectrum needs {2 * length} good samples without a long gap. Record more.")
    pairs, ideal = np.fft.irfft(exposure), np.fft.irfft(whole)
    covariance = np.fft.irfft(power) / np.maximum(pairs, 0.02 * pairs[0])
    density = 2 * interval * np.fft.rfft(covariance * ideal / ideal[0]).real[_FIRST_BIN:-1]
    frequency = np.arange(_FIRST_BIN, length // 2, dtype=float) / (length * interval)
    averages = segments / (1 + 2 * _NEXT_SEGMENT * (1 - 1 / segments))
    peaks, covered = _find_lines(density, averages)
    return Welch(
        _in_bands(frequency[~covered], density[~covered], averages),
        frequency[peaks],
        covariance[: length // 8] / (covariance[0] or 1.0),
    )


def _power(rows: Floats) -> Floats:
    transform = np.fft.rfft(rows)
    power: Floats = (transform.real**2 + transform.imag**2).sum(axis=0)
    return power


def _without_drift(rows: Floats, present: NDArray[np.bool_]) -> Floats:
    """Each row less its least-squares line, and zero where a sample is missing."""
    ramp = np.linspace(-1, 1, rows.shape[1])
    rows[~present] = 0.0
    count, middle, spread = present.sum(axis=1), present @ ramp, present @ ramp**2
    mean, middle = rows.sum(axis=1) / count, middle / count
    slope = (rows @ ramp - count * mean * middle) / (spread - count * middle**2)
    rows -= (mean - slope * middle)[:, None]
    rows -= slope[:, None] * ramp
    rows[~present] = 0.0
    return rows


def _find_lines(density: Floats, averages: float) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """The tops of peaks that are too high for chance, and the bins that they cover."""
    from scipy.ndimage import maximum_filter1d, median_filter
    from scipy.special import gammainccinv

    # The median of the neighbours scatters too, hence the margin.
    chance = 1.3 * gammainccinv(averages, _FALSE_LINES / len(density)) / gammainccinv(averages, 0.5)
    usual = median_filter(density, _NEIGHBOURS, mode="nearest")
    high = (density > chance * usual) & (usual > 0)
    tops = high & (density == maximum_filter1d(density, _LINE_WIDTH))
    return tops, maximum_filter1d(high, _LINE_WIDTH)


def _in_bands(frequency: Floats, density: Floats, averages: float) -> Spectrum:
    band = np.floor(_BANDS_PER_DECADE * np.log10(frequency[-1] / frequency))
    _, starts, bins = np.unique(-band, return_index=True, return_counts=True)
    shared = 1 + 2 * _NEXT_BIN * (1 - 1 / bins) + 2 * _SECOND_BIN * np.maximum(1 - 2 / bins, 0)
    return Spectrum(
        np.exp(np.add.reduceat(np.log(frequency), starts) / bins),
        np.add.reduceat(density, starts) / bins,
        averages * bins / shared,
    )
