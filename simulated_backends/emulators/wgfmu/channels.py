"""A channel's settings, its output, and the RSU that joins it or an SMU to the probe."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from simulated_backends.circuit.sample import Drive
from simulated_backends.emulators.b1500.cabling import SelectorCabling
from simulated_backends.emulators.wgfmu.errors import firmware_expects
from simulated_backends.emulators.wgfmu.meter import RANGES
from simulated_backends.emulators.wgfmu.patterns import LibraryPattern
from simulated_backends.emulators.wgfmu.tracks import Period, Track

DC, FAST_IV, PG, SMU = range(2000, 2004)
AUTO, VOLTAGE, CURRENT, MEASURING = 3000, 4000, 4001, 7001
FORCE_RANGES = {3001: (-3.0, 3.0), 3002: (-5.0, 5.0), 3003: (-10.0, 0.0), 3004: (0.0, 10.0)}
FULL_SCALES = {5001: 5.0, 5002: 10.0, 6001: 1e-6, 6002: 1e-5, 6003: 1e-4, 6004: 1e-3, 6005: 1e-2}

_PG_RESISTANCE = 50.0
_FORCE_ERROR = 1e-3  # of the setting, and again of the range
_MOST_VECTORS, _MOST_ENTRIES, _MOST_LOOPS, _MOST_VALUES = 2048, 512, 2**40, 4_000_000

Entries = Sequence[tuple[LibraryPattern, int]]


@dataclass
class ChannelSettings:
    mode: int = SMU
    force_range: int = AUTO
    measures: int = VOLTAGE
    voltage_range: int = 5002
    current_range: int = 6005
    measuring: int = MEASURING

    @property
    def full_scale(self) -> float:
        return FULL_SCALES[self.current_range if self.measures == CURRENT else self.voltage_range]


class WgfmuChannel:
    """The RSU follows the mode in force. Out of SMU mode, a disconnected channel leaves its probe
    open."""

    def __init__(
        self, number: int, smu: int | None, cabling: SelectorCabling, rng: np.random.Generator
    ) -> None:
        self.number = number
        self.errors = {scale: rng.uniform(-0.5, 0.5, 2) for scale in RANGES}
        self._gain, self._offset = rng.uniform(-0.3, 0.3, 2).tolist()
        self._smu, self._cabling = smu, cabling
        self.reset()

    def reset(self) -> None:
        self.wanted, self.in_force = ChannelSettings(), ChannelSettings()
        self.connected = False
        self.force(0.0)

    @property
    def on(self) -> bool:
        return self.connected and self.in_force.mode != SMU

    @property
    def will_play(self) -> bool:
        return self.connected and self.wanted.mode in (FAST_IV, PG)

    def force(self, level: float) -> None:
        self.level, mode = level, self.in_force.mode
        if self._smu:
            self._cabling.cut(self._smu, mode != SMU)
        drive = Drive(level, resistance=_PG_RESISTANCE * (mode == PG))
        self._cabling.drive(self.number, drive if self.on else None)

    def apply(self, level: float) -> None:
        """Put the wanted settings in force."""
        self.in_force = replace(self.wanted)
        self.force(level)

    def track(self, entries: Entries) -> Track:
        """Check a sequence against the wanted settings, as the firmware does."""
        patterns = {id(pattern): pattern for pattern, _ in entries}
        self._check_sizes(entries, list(patterns.values()))
        settings = self.wanted
        measures_current = settings.measures == CURRENT
        firmware_expects(not (settings.mode == PG and measures_current), 3303, "PG has no current.")
        for pattern in patterns.values():
            pattern.check()
            firmware_expects(measures_current or not pattern.ranges, 3303, "No range to change.")
        span = self._span([level for each in patterns.values() for level in each.levels])
        step = 96e-6 if span == 3 else 160e-6

        def output(level: float) -> float:
            error = _FORCE_ERROR * (self._gain * level + self._offset * span)
            return round(level / step) * step + error if level else 0.0

        if settings.measuring != MEASURING:
            patterns = {key: replace(each, events=[]) for key, each in patterns.items()}
        periods = {key: Period(each, output) for key, each in patterns.items()}
        return Track([(periods[id(pattern)], count) for pattern, count in entries])

    def _check_sizes(self, entries: Entries, patterns: list[LibraryPattern]) -> None:
        """All of a channel's patterns share its vectors, and a run must fit in its memory."""
        values = sum(event.values * count for each, count in entries for event in each.events)
        vectors = sum(len(pattern.times) for pattern in patterns)
        firmware_expects(entries, 3201, f"Channel {self.number} has no sequence.")
        firmware_expects(len(entries) <= _MOST_ENTRIES, 3305, "The sequence is too long.")
        firmware_expects(max(n for _, n in entries) <= _MOST_LOOPS, 3309, "Too many loops.")
        firmware_expects(vectors <= _MOST_VECTORS, 3304, "Too many vectors.")
        firmware_expects(values <= _MOST_VALUES, 3050, "The memory would overflow.")

    def _span(self, levels: list[float]) -> float:
        settings = self.wanted
        usable = list(FORCE_RANGES)[: 2 if settings.mode == PG else None]
        firmware_expects(settings.force_range in (AUTO, *usable), 3302, "No such range for PG.")
        codes = usable if settings.force_range == AUTO else [settings.force_range]
        ranges = (FORCE_RANGES[code] for code in codes)
        spans = [
            max(-low, high) for low, high in ranges if low <= min(levels) <= max(levels) <= high
        ]
        firmware_expects(spans, 3301, "A voltage is outside the force range.")
        return spans[0]
