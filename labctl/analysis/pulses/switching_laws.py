"""Laws for the share that a pulse switches, and for the switching time against voltage."""

from typing import NamedTuple

import numpy as np

from instruments.core.roles import Floats
from labctl.analysis.core.fitting import CurveFit, LineFit, NoFit, fit_curve, fit_line

_DECADES = np.linspace(-3, 1, 161)  # of the width over a region's own switching time
_POWERS, _FEWEST_FOR_A_POWER, _MUCH_BETTER = np.arange(1, 8.01, 0.1), 5, 4.0
_REGIONS = -np.expm1(-((10.0**_DECADES) ** 2))


def exponential(log_width: Floats, log_time: float, exponent: float, height: float) -> Floats:
    """The Kolmogorov-Avrami-Ishibashi (KAI) law. Times are given as log₁₀ of seconds."""
    return np.asarray(
        -height * np.expm1(-(10.0 ** np.minimum(exponent * (log_width - log_time), 9)))
    )


def nucleation_limited(log_width: Floats, log_time: float, spread: float, height: float) -> Floats:
    """Regions that each switch as 1 − exp(−(t/τ)²), with a Lorentzian spread of log₁₀ τ."""
    middles = (_DECADES[1:] + _DECADES[:-1]) / 2
    faster = 0.5 + np.arctan((log_width[:, None] - middles - log_time) / spread) / np.pi
    return np.asarray(height * faster @ np.diff(_REGIONS))


LAWS = {"nucleation_limited": nucleation_limited, "exponential": exponential}


def fit_law(law: str, log_width: Floats, share: Floats, log_time: float) -> CurveFit | None:
    """Its values are those that the law takes after the widths. `log_time` is a first guess."""
    shape = 1.0 if law == "exponential" else 0.3
    bounds = (log_time - 3, 0.005, 0.7), (log_time + 3, 6.0, 1.3)
    try:
        return fit_curve(LAWS[law], log_width, share, (log_time, shape, 1.0), bounds)
    except NoFit:
        return None


class VoltageLaw(NamedTuple):
    """ln τ as a straight line against −V for a `power` of 0, and else against V^−power."""

    line: LineFit
    power: float

    def time(self, volts: Floats) -> Floats:
        return np.asarray(np.exp(self.line.intercept + self.line.slope * _along(volts, self.power)))


def fit_voltage_laws(volts: Floats, times: Floats, resolution: float) -> dict[str, VoltageLaw]:
    """Merz's power of 1 is kept unless another fits far better.

    `resolution` is how well ln τ is known. A few points may lie closer than that by chance.
    """

    def fitted(power: float) -> VoltageLaw:
        along = _along(volts, power)
        line = fit_line(along, np.log(times))
        least = resolution / float(np.linalg.norm(along - along.mean()))
        return VoltageLaw(line._replace(slope_error=max(line.slope_error, least)), power)

    merz = fitted(1.0)
    if len(volts) >= _FEWEST_FOR_A_POWER:
        best = max(map(fitted, _POWERS.round(1).tolist()), key=lambda law: law.line.r_squared)
        if 1 - merz.line.r_squared > _MUCH_BETTER**2 * (1 - best.line.r_squared):
            merz = best
    return {"nucleation_limited": merz, "exponential": fitted(0.0)}


def _along(volts: Floats, power: float) -> Floats:
    return volts**-power if power else -volts
