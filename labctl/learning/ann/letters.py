"""The 3 × 3 images of z, v and n, as drain voltages."""

import numpy as np

from labctl.learning.data.datasets import Examples

BITMAPS = np.array([[bit == "1" for bit in x] for x in ("110010011", "101101010", "010101101")])
VOLTAGE_STEPS = 10


def letters(count: int, noise: float, rng: np.random.Generator) -> Examples:
    """The letters in turn. Each pixel moves towards the other colour by up to `noise`, and is then
    rounded up to one of ten voltages from 0.1 to 1 V."""
    labels = (np.arange(count) % len(BITMAPS)).astype(np.uint8)
    black = BITMAPS[labels]
    grey = np.abs(black - noise * rng.random(black.shape))
    volts = np.maximum(np.ceil(grey * VOLTAGE_STEPS), 1) / VOLTAGE_STEPS
    return Examples(volts.astype(np.float32), labels)
