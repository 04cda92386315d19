"""What `labctl doctor` asks of a WGFMU, and of what its documents leave open."""

from collections.abc import Iterator

import numpy as np

from instruments.bench import Bench
from instruments.core.errors import Refused
from instruments.core.requests import Waveform
from instruments.core.roles import Floats
from instruments.core.units import format_quantity
from labctl.benches.driver_spec import Finding

_TOLERANCE = 0.05
_LOWEST_RANGE, _WIDEST_RANGE = 1e-6, 10e-3


def examine_channels(found: list[int], slots: tuple[int, ...]) -> Finding:
    listed = ", ".join(map(str, found)) or "none"
    if {100 * slot + n for slot in slots for n in (1, 2)} <= set(found):
        return Finding("WGFMU channels", True, listed)
    advice = "Check the sync cables between the modules, and wgfmu.slots."
    return Finding("WGFMU channels", False, f"Its library finds {listed}. {advice}")


def examine_pulsed_current(
    bench: Bench, ohms: float, voltage: float, sign: int
) -> Iterator[Finding]:
    """`ohms` is all that lies between the probes. An SMU has just measured that."""
    expected = voltage / ohms
    try:
        measured = _step_in_current(bench, voltage, min(1.5 * abs(expected), _WIDEST_RANGE))
    except Refused as refusal:
        yield Finding("WGFMU current", False, f"Its sign could not be checked. {refusal}")
        return
    given, wanted = (format_quantity(each, "A") for each in (measured, expected))
    reading = f"measured {given}, expected {wanted}"
    if abs(measured / expected + 1) <= _TOLERANCE:
        remedy = f"Its sign is wrong: give current_sign = {-sign} in the bench file's wgfmu table."
        yield Finding("WGFMU current", False, f"{reading}. {remedy}")
    elif not abs(measured / expected - 1) <= _TOLERANCE:
        remedy = "Check that each RSU is on the channel that the bench file names."
        yield Finding("WGFMU current", False, f"{reading}. {remedy}")
    else:
        yield Finding("WGFMU current", True, f"{reading}, so current_sign = {sign} is right")
        if abs(expected) > 2 * _LOWEST_RANGE:
            yield _examine_overflow(_step_in_current(bench, voltage, _LOWEST_RANGE))


def _examine_overflow(current: float) -> Finding:
    if np.isnan(current):
        return Finding("WGFMU overflow", True, "a current beyond the range is flagged")
    return Finding(
        "WGFMU overflow",
        False,
        f"A current beyond the 1 µA range read as {format_quantity(current, 'A')}, with no flag. "
        "Always give a current_range with room to spare, and please report this.",
    )


def _step_in_current(bench: Bench, voltage: float, current_range: float) -> float:
    """From 0 V to the top of a 1 ms pulse, which takes the meter's offset away."""
    terminal, times = bench.profile.drive, (0, 1e-3, 1.01e-3, 2e-3, 2.01e-3)
    pulse = Waveform(times, {terminal: (0, 0, voltage, voltage, 0)}, 1, current_range, 20e-6)
    current: Floats = np.concatenate([b.current[terminal] for b in bench.digitiser.capture(pulse)])
    return float(current[75:100].mean() - current[25:50].mean())
