"""Waveforms played with the device's current recorded."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from instruments.bench import Bench
from instruments.core.requests import Waveform
from procedures.framework.streams import AMPERES, STATUS, TIME, VOLTS

CAPTURED = {"time": TIME, "voltage": VOLTS, "current": AMPERES, "status": STATUS}

Capture = dict[str, NDArray[Any]]
"""The columns `CAPTURED`, with times on the bench's clock."""


def sensed_at_return(bench: Bench, waveform: Waveform, biased: Iterable[str]) -> Waveform:
    """Add the reference terminal at 0 V, if its pulse channel carries just the device's current.

    The driven channel also measures the current that charges its cable, and that one does not.
    """
    profile, terminals = bench.profile, bench.layout.terminals
    driven, back = (terminals[name] for name in (profile.pulse_terminal, profile.reference))
    if (
        not back.pulser
        or back.instrument != driven.instrument
        or profile.reference in biased
        or profile.pulse_terminal != profile.drive
    ):
        return waveform
    at_rest = (0.0,) * len(waveform.times)
    return replace(waveform, levels={**waveform.levels, profile.reference: at_rest})


def capture(bench: Bench, waveform: Waveform) -> Capture:
    """Play a waveform from `sensed_at_return`. The current flows into the driven terminal."""
    *driven, sensed = waveform.levels
    sign = -1.0 if driven else 1.0
    blocks = [
        (block.time, block.voltage, sign * block.current[sensed], block.status)
        for block in bench.digitiser.capture(waveform)
    ]
    return dict(zip(CAPTURED, map(np.concatenate, zip(*blocks, strict=True)), strict=True))
