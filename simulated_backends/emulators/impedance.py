"""What an impedance bridge makes of an admittance. The noise is an estimate."""

import cmath
import math

import numpy as np

_CURRENT_NOISE = 2e-12  # A/√Hz
_CHARGE_NOISE = 1e-18  # C/√Hz, which takes over above 300 kHz
_RELATIVE_NOISE = 1e-4


def with_noise(
    y: complex, frequency: float, amplitude: float, duration: float, rng: np.random.Generator
) -> complex:
    density = math.hypot(_CURRENT_NOISE, 2 * math.pi * frequency * _CHARGE_NOISE)
    floor = density / math.sqrt(2 * duration) / max(amplitude, 1e-3)
    return y + complex(*rng.normal(0, math.hypot(floor, _RELATIVE_NOISE * abs(y)), 2))


def parameters(y: complex, omega: float) -> dict[str, float]:
    z = 1 / y
    angle = cmath.phase(z)
    return {
        "R": z.real, "X": z.imag, "Z": abs(z), "rad": angle, "deg": math.degrees(angle),
        "G": y.real, "B": y.imag, "Y": abs(y), "-rad": -angle, "-deg": -math.degrees(angle),
        "Cp": y.imag / omega, "Lp": -1 / (omega * y.imag), "Rp": 1 / y.real,
        "Cs": -1 / (omega * z.imag), "Ls": z.imag / omega,
        "D": y.real / abs(y.imag), "Q": abs(y.imag) / y.real,
    }  # fmt: skip
