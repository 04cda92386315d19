"""Measurements that a training makes of its own hardware before it starts."""

import math
from typing import NamedTuple

import numpy as np

from instruments.core.errors import InstrumentError
from instruments.core.roles import Entropy, Floats, Indices
from procedures.entropy_sources import VOLTAGE_LEVELS, OutOfReach, ProbedCell

_SETTINGS = 1000  # steps of the read voltage across the curve, about a millivolt each
_NOISE_SAMPLES = 131072  # at each voltage, over all sources


class NoiseCurve(NamedTuple):
    """RMS noise current against read voltage, for the sources that behave like the rest."""

    sources: Indices
    voltage: Floats
    noise: Floats

    def voltage_for(self, noise: float) -> float:
        """The nearest that the sources can come."""
        rising = np.maximum.accumulate(self.noise)
        voltage = float(np.interp(math.log(noise), np.log(rising), self.voltage))
        first, last = float(self.voltage[0]), float(self.voltage[-1])
        share = round((voltage - first) / (last - first) * _SETTINGS) / _SETTINGS
        return (1 - share) * first + share * last


def measure_noise_curve(entropy: Entropy) -> NoiseCurve:
    """Sources that are silent, or far louder than the median as shorted cells are, are left out.

    The curve ends early if the instruments lose sight of the noise, as an amplifier does when
    the current saturates it.
    """
    voltages = np.linspace(*entropy.voltage_range, VOLTAGE_LEVELS)
    sources = np.arange(entropy.size)
    rounds = max(_NOISE_SAMPLES // entropy.size, 256)
    if isinstance(entropy, ProbedCell):
        rounds = entropy.shortest_record
    variances: list[Floats] = []
    for voltage in voltages:
        try:
            samples = entropy.sample(sources, float(voltage), rounds)
        except OutOfReach:
            if len(variances) < 3:
                raise
            variances.pop()  # so near the edge, a later record could fall beyond it
            break
        variances.append(samples.var(axis=0, dtype=np.float64))
    spread = np.sqrt(variances[-1])
    typical = np.median(spread)
    sources = sources[(spread > typical / 1.5) & (spread < typical * 1.5)]
    if sources.size == 0:
        raise InstrumentError(
            "The entropy source gives no noise. Check its bias and its amplifier."
        )
    noise = np.sqrt(np.array(variances)[:, sources].mean(axis=1))
    return NoiseCurve(sources, voltages[: len(noise)], noise)
