"""The laws of drift that a series of reads allows."""

from typing import NamedTuple

import numpy as np

from instruments.core.roles import Floats
from labctl.analysis.core.series import widening

_STRETCHES = (-4.0, 2.0)
_TRIALS, _ZOOMS, _AGES = 41, 3, 32
_BINS = 150  # evenly spaced, and as many again that are log-spaced
_NEARLY_ZERO = 1e-9
_CLEAR_DRIFT = 1e-4  # the chance that noise gives as much
_LARGEST_EXPONENT = 200.0


class DriftLaws(NamedTuple):
    """ln G = start + change · (u^β − first^β) / (last^β − first^β), where u = time + age.

    The stretch β is above 0 for a stretched exponential, 0 for a power law, and below 0 for a
    drift that levels off. Each array has a place for each law.
    """

    start: Floats
    change: Floats
    stretch: Floats
    age: Floats
    first: float  # the times of the first and last read
    last: float

    def at(self, time: Floats | float) -> Floats:
        """ln G, with a row for each time."""
        return np.asarray(self.start + self.change * self._grown(time) / self._grown(self.last))

    def time_to(self, loss: float) -> Floats:
        """When G will have moved by the share `loss`. Infinite for a law that levels off first."""
        with np.errstate(divide="ignore"):
            needed = np.log1p(np.sign(self.change) * loss) / self.change * self._grown(self.last)
            log = np.log1p(np.maximum(needed, -1)) / self.stretch
            log[log > _LARGEST_EXPONENT] = np.inf
        return np.asarray((self.first + self.age) * np.exp(log) - self.age)

    def _grown(self, time: Floats | float) -> Floats:
        log = np.log((np.asarray(time)[..., None] + self.age) / (self.first + self.age))
        return np.asarray(np.expm1(np.minimum(self.stretch * log, _LARGEST_EXPONENT)))


class DriftFit(NamedTuple):
    best: DriftLaws  # one law
    allowed: DriftLaws  # those that bound the 95 % interval
    is_clear: bool  # of the noise. If not, the laws are power laws.


def fit_drift(time: Floats, log: Floats) -> DriftFit:
    """Least squares for ln G against time, which rises from 0 s or later.

    A law has a kink at the time of programming, so a first read at 0 s must have been somewhat
    later. How much later is fitted too, as the age.
    """
    from scipy.special import fdtri

    reads = _Binned.of(time, log)
    step = time[time > time[0]][0]
    ages = np.zeros(1) if time[0] > 0 else np.geomspace(1e-4 * step, 3 * time[-1], _AGES)
    stretch, age = np.concatenate([_trials(reads, each) for each in ages], axis=1)
    drift, gain, freedom = _bounded(reads, stretch, age, 3 + (len(ages) > 1))
    if gain > 2 * fdtri(2, freedom, 1 - _CLEAR_DRIFT):
        return drift
    age = np.array([0.0 if time[0] > 0 else step])
    power, gain, freedom = _bounded(reads, np.array([_NEARLY_ZERO]), age, 2)
    if gain <= fdtri(1, freedom, 1 - _CLEAR_DRIFT):
        return power._replace(is_clear=False)
    # A faint drift does not show its shape, so the other laws are still allowed.
    both = map(np.concatenate, zip(power.allowed[:4], drift.allowed[:4], strict=True))
    return power._replace(allowed=DriftLaws._make([*both, *power.allowed[4:]]))


class _Binned(NamedTuple):
    """Means of neighbouring reads, so that a million of them fit as quickly as a hundred."""

    time: Floats
    log: Floats
    size: Floats

    @classmethod
    def of(cls, time: Floats, log: Floats) -> "_Binned":
        edges = np.r_[np.linspace(0, len(time), _BINS + 1), np.geomspace(1, len(time), _BINS)]
        edges = np.unique(edges.round().astype(int))
        size = np.diff(edges).astype(float)
        time, log = (np.add.reduceat(each, edges[:-1]) / size for each in (time, log))
        return cls(time, log, size)

    def fitted(self, stretch: Floats, age: Floats) -> tuple[DriftLaws, Floats, Floats]:
        """The best law of each shape, its weighted residuals, and its shape at each bin."""
        zero = np.zeros_like(stretch)
        laws = DriftLaws(zero, zero + 1, stretch, age, self.time[0], self.time[-1])
        shape, share = laws.at(self.time), self.size / self.size.sum()
        centred = shape - share @ shape
        change = (share * self.log) @ centred / (share @ centred**2)
        start = share @ self.log - change * (share @ shape)
        residuals = (self.log[:, None] - start - change * shape) * np.sqrt(self.size)[:, None]
        return laws._replace(start=start, change=change), residuals, shape


def _trials(reads: _Binned, age: float) -> Floats:
    """Stretches from all over their range, and ever closer ones round the best. With the age."""
    tried, (low, high) = [], _STRETCHES
    for _ in range(_ZOOMS):
        stretch = np.linspace(low, high, _TRIALS)
        stretch[np.abs(stretch) < _NEARLY_ZERO] = _NEARLY_ZERO
        best = (reads.fitted(stretch, np.array([age]))[1] ** 2).sum(axis=0).argmin()
        low, high = stretch[np.clip([best - 3, best + 3], 0, _TRIALS - 1)]
        tried.append(stretch)
    return np.array([np.concatenate(tried), np.full(_ZOOMS * _TRIALS, age)])


def _bounded(
    reads: _Binned, stretch: Floats, age: Floats, parameters: int
) -> tuple[DriftFit, float, int]:
    """The profile-likelihood interval; by how much χ² beats no drift; and its freedom."""
    from scipy.special import stdtrit

    laws, residuals, shape = reads.fitted(stretch, age)
    misfit = (residuals**2).sum(axis=0)
    best, freedom = misfit.argmin(), len(reads.time) - parameters
    variance = max(misfit[best] / freedom * widening(residuals[:, best]) ** 2, _NEARLY_ZERO**2)
    spare = misfit[best] + variance * stdtrit(freedom, 0.975) ** 2 - misfit
    kept, total = np.flatnonzero(spare >= 0), reads.size.sum()
    middle = reads.size @ shape[:, kept] / total
    tilt = np.sqrt(spare[kept] / (reads.size @ (shape[:, kept] - middle) ** 2))
    # For each shape, the laws as far from the best as χ² allows lie on an ellipse.
    angle = np.linspace(0, 2 * np.pi, 8, endpoint=False)[:, None]
    tilted, lifted = tilt * np.cos(angle), np.sqrt(spare[kept] / total) * np.sin(angle)
    allowed = laws._replace(
        start=(laws.start[kept] + lifted - tilted * middle).ravel(),
        change=(laws.change[kept] + tilted).ravel(),
        stretch=np.tile(stretch[kept], len(angle)),
        age=np.tile(age[kept], len(angle)),
    )
    steady = reads.size @ (reads.log - reads.size @ reads.log / total) ** 2
    drift = DriftFit(reads.fitted(stretch[[best]], age[[best]])[0], allowed, True)
    return drift, float((steady - misfit[best]) / variance), freedom
