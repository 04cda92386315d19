"""Chooses each channel's mode and ranges for what it is to play and measure."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from instruments.b1500.wgfmu.programs import OWNER, WgfmuLoop
from instruments.core.checks import check_range
from instruments.core.errors import Refused
from instruments.core.units import format_quantity

FAST_IV, PG, SMU = 2001, 2002, 2003
SHORTEST_WIDTH = 50e-9  # in PG mode
RANGE_CHANGE = 150e-6  # seconds

_SHORTEST_IN_FAST_IV = 145e-9
_FORCE_RANGES = {3001: (-3, 3), 3002: (-5, 5), 3003: (-10, 0), 3004: (0, 10)}
_UP_TO_5_VOLTS = (3001, 3002)
_VOLTAGE, _CURRENT = 4000, 4001
_VOLTAGE_RANGES = {5.0: 5001, 10.0: 5002}


class CurrentRange(NamedTuple):
    code: int
    settling: float  # of a channel that stays at 0 V
    own_settling: float  # of one that also drives
    noise: float  # amperes rms, averaged over 10 µs


CURRENT_RANGES = {
    1e-6: CurrentRange(6001, 37e-6, 80e-6, 170e-12),
    1e-5: CurrentRange(6002, 5.8e-6, 10e-6, 800e-12),
    1e-4: CurrentRange(6003, 820e-9, 1e-6, 5.4e-9),
    1e-3: CurrentRange(6004, 200e-9, 250e-9, 18e-9),
    1e-2: CurrentRange(6005, 125e-9, 125e-9, 85e-9),
}
WIDEST = max(CURRENT_RANGES)


def covering(current: float) -> float:
    """The smallest range that holds it, or else the widest."""
    return next((scale for scale in CURRENT_RANGES if current <= scale * (1 + 1e-9)), WIDEST)


class ChannelSetup(NamedTuple):
    channel: int
    mode: int
    force_range: int
    amperes: float | None  # the range on which it measures current
    volts: float | None  # or voltage
    starting_range: float

    @property
    def full_scale(self) -> float | None:
        return self.amperes or self.volts

    def settings(self) -> dict[str, int]:
        """The library's setters, with their values."""
        settings = {"setOperationMode": self.mode, "setForceVoltageRange": self.force_range}
        if self.volts or self.mode == PG:
            scale = _VOLTAGE_RANGES[self.volts or 5.0]
            settings |= {"setMeasureMode": _VOLTAGE, "setMeasureVoltageRange": scale}
        else:
            settings["setMeasureMode"] = _CURRENT
        if self.mode == FAST_IV:
            settings["setMeasureCurrentRange"] = CURRENT_RANGES[self.starting_range].code
        return settings


def setups_for(
    loops: Sequence[WgfmuLoop],
    channels: Mapping[str, int],
    currents: Mapping[str, float],
    voltage_of: str | None = None,
) -> dict[str, ChannelSetup]:
    """`currents` has the terminals that measure theirs, each with its range."""
    changes_range = any(loop.range_changes for loop in loops)
    setups = {}
    for name, channel in channels.items():
        driving = [loop for loop in loops if name in loop.levels]
        force_range = _force_range(name, [v for loop in driving for v in loop.levels[name]])
        low_voltage = force_range in _UP_TO_5_VOLTS
        width = min((loop.shortest_pulse(name) for loop in driving), default=1.0)
        mode = _mode(name, width, low_voltage, name in currents)
        volts = (5.0 if low_voltage else 10.0) if name == voltage_of else None
        starting = WIDEST if changes_range else currents.get(name, WIDEST)
        setups[name] = ChannelSetup(channel, mode, force_range, currents.get(name), volts, starting)
    return setups


def _force_range(terminal: str, levels: list[float]) -> int:
    least, most = min(levels, default=0.0), max(levels, default=0.0)
    check_range("The peak voltage", max(-least, most), 0, 10, "V", OWNER)
    for code, (low, high) in _FORCE_RANGES.items():
        if low <= least and most <= high:
            return code
    raise Refused(
        f"'{terminal}' would go from {format_quantity(least, 'V')} to "
        f"{format_quantity(most, 'V')}, but beyond 5 V {OWNER} gives only one polarity in a "
        "waveform. Stay within ±5 V, or play each polarity by itself."
    )


def _mode(terminal: str, width: float, low_voltage: bool, measures_current: bool) -> int:
    """Fast IV gives the device the voltage that was asked for. PG is quicker, behind 50 Ω."""
    check_range("The pulse width", width, SHORTEST_WIDTH, float("inf"), "s", OWNER)
    if width >= _SHORTEST_IN_FAST_IV:
        return FAST_IV
    if low_voltage and not measures_current:
        return PG
    cause = "while it measures its own current" if low_voltage else "beyond 5 V"
    raise Refused(
        f"A pulse on '{terminal}' is {format_quantity(width, 's')} wide, but {cause} a channel of "
        f"{OWNER} needs {format_quantity(_SHORTEST_IN_FAST_IV, 's')}. Use wider pulses."
    )
