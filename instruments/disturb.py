"""Refuses what would put more than the disturb limit on an array's unselected cells."""

import math
from collections.abc import Collection, Mapping

import numpy as np

from instruments.errors import Refused
from instruments.line_loading import Loading, worst_loading
from instruments.profile import Profile
from instruments.requests import Stress
from instruments.units import format_quantity
from instruments.wiring import (
    OTHER_COLUMNS,
    OTHER_ROWS,
    PULSER_RESISTANCE,
    ArrayWiring,
    Terminal,
)

_SLACK = 1 + 1e-9  # so that a limit can be met exactly
_ABOVE_NOMINAL = 2  # cells spread, and conduct more at a half-select voltage than at a read


class DisturbCheck:
    def __init__(
        self,
        wiring: ArrayWiring,
        terminals: Mapping[str, Terminal],
        profile: Profile,
        series_resistance: float,
    ) -> None:
        self.series_resistance = series_resistance  # in the lead of the selected row
        # What every cell of a row may be given together. Any read gives them the read voltage.
        limit, read = profile.disturb_limit or 0.0, profile.read.voltage or 0.0
        self._harmless = min(-limit, read) * _SLACK, max(limit, read) * _SLACK
        self._wiring = wiring
        self._terminals = terminals
        self._profile = profile
        self._limits = profile.limits[profile.drive]
        self._groups = (profile.drive, profile.reference, OTHER_ROWS, OTHER_COLUMNS)
        self._excess: dict[int, float] = {}  # of cells that were read above the highest conductance

    @property
    def limit(self) -> float:
        if self._profile.disturb_limit is None:
            raise Refused(
                "Cells without selectors feel what is done to their neighbours. State the most "
                "that a half-selected cell may see as device.disturb_limit in the bench file."
            )
        return self._profile.disturb_limit

    def note_read(self, cell: int, conductance: float) -> None:
        """A shorted cell loads its lines more than the profile says."""
        if self._profile.conductance and conductance > self._highest_conductance():
            self._excess[cell] = conductance - self._highest_conductance()
        else:
            self._excess.pop(cell, None)

    def spares_the_row(self, stress: Stress) -> bool:
        return self._harmless[0] <= stress.low and stress.high <= self._harmless[1]

    def check_whole_row(self, stress: Stress) -> None:
        if not self.spares_the_row(stress):
            peak = stress.low if stress.low < self._harmless[0] else stress.high
            low, high = (format_quantity(each, "V") for each in self._harmless)
            raise Refused(
                f"This puts {format_quantity(peak, 'V')} on every cell of the selected row, and "
                f"they may see {low} to {high}. Use a smaller voltage, or change "
                "device.disturb_limit in the bench file."
            )

    def check_half_select(self, voltage: float) -> None:
        """For a voltage on the selected cell, with every line at its level."""
        limit, half = self.limit, self._wiring.half_selected
        if abs(voltage) * half > limit * _SLACK:
            raise Refused(
                f"{format_quantity(voltage, 'V')} on a cell puts "
                f"{format_quantity(abs(voltage) * half, 'V', 3)} on the half-selected "
                f"ones under {self._wiring.scheme} biasing, over the disturb limit of "
                f"{format_quantity(limit, 'V')}. Stay within "
                f"{format_quantity(limit / half, 'V')}, or change array.scheme or "
                "device.disturb_limit in the bench file."
            )
        self._check_device_limits(voltage, voltage * (2 * half - 1))

    def check_pulse(
        self, voltage: float, shares: Mapping[str, float], pulsed: Collection[str]
    ) -> None:
        """Lines that are not `pulsed` stay at their share of the voltage, on an SMU or ground."""
        self.check_half_select(voltage)
        worst = self._loading(voltage, shares, pulsed)
        if (peak := max(-worst.lowest, worst.highest)) > self.limit * _SLACK:
            allowed = math.floor(1e3 * abs(voltage) * self.limit / peak) / 1e3
            raise Refused(
                f"A pulse of {format_quantity(voltage, 'V')} can put "
                f"{format_quantity(peak, 'V', 3)} on unselected cells, over the disturb limit of "
                f"{format_quantity(self.limit, 'V')}: {self._load()} pull the lines off their "
                f"levels. Stay within {format_quantity(allowed, 'V', 5)}, "
                f"{self._remedy(voltage, shares, pulsed)}."
            )
        self._check_device_limits(voltage, worst.lowest, worst.highest)
        for name, current in zip(self._groups, worst.current, strict=True):
            on_smu = name in self._terminals and name not in pulsed
            if on_smu and current > self._limits.current * _SLACK:
                raise Refused(
                    f"In a pulse of {format_quantity(voltage, 'V')}, {self._load()} can draw "
                    f"{format_quantity(current, 'A', 3)} from the SMU of '{name}'. It gives no "
                    f"more than the device's limit of {format_quantity(self._limits.current, 'A')}"
                    ", so it would lose hold of its lines. Use a smaller amplitude, or put them on "
                    "a pulse channel, or on array.ground if their level is 0 V."
                )

    def _check_device_limits(self, voltage: float, *unselected: float) -> None:
        low, high = self._limits.voltage
        for each in unselected:
            if not low * _SLACK - 1e-12 <= each <= high * _SLACK + 1e-12:
                raise Refused(
                    f"{format_quantity(voltage, 'V')} on a cell can put "
                    f"{format_quantity(each, 'V', 3)} on the unselected ones, outside the device's "
                    "limits. Use a smaller voltage, or change array.scheme or device.limits."
                )

    def _highest_conductance(self) -> float:
        if nominal := self._profile.conductance:
            return _ABOVE_NOMINAL * nominal[1]
        return self._limits.current / self.limit

    def _load(self) -> str:
        cells = f"cells of up to {format_quantity(self._highest_conductance(), 'S', 3)}"
        if not self._excess:
            return cells
        return f"{cells}, and {len(self._excess)} that read higher, such as {min(self._excess)},"

    def _loading(
        self,
        voltage: float,
        shares: Mapping[str, float],
        pulsed: Collection[str],
        buffer: float | None = None,
    ) -> Loading:
        """`buffer` takes the place of whatever drives the unselected lines."""
        top = np.array([shares.get(name, 0.0) * voltage for name in self._groups])
        is_pulsed = np.array([name in pulsed for name in self._groups])
        resistances = np.array([self.series_resistance, 0.0, 0.0, 0.0])
        for group in np.flatnonzero(is_pulsed):
            stated = self._terminals[self._groups[group]].buffer or PULSER_RESISTANCE
            resistances[group] += buffer if buffer and group > 1 else stated
        return worst_loading(
            np.array([top, top * ~is_pulsed]),  # and before the pulse rises
            resistances,
            (len(self._wiring.rows), len(self._wiring.columns)),
            self._highest_conductance(),
            sum(self._excess.values()),
        )

    def _remedy(self, voltage: float, shares: Mapping[str, float], pulsed: Collection[str]) -> str:
        lines = " and ".join(f"'{name}'" for name in self._groups[2:] if name in pulsed)
        for buffer in (20, 10, 5, 2, 1, 0.5, 0.2, 0.1, 0.05):
            worst = self._loading(voltage, shares, pulsed, buffer)
            if max(-worst.lowest, worst.highest) <= self.limit:
                return (
                    f"or drive {lines} through amplifiers of at most {buffer:g} Ω, and state "
                    "that as each terminal's buffer"
                )
        smaller = ", or use a smaller series resistor" if self.series_resistance else ""
        return f"or wire fewer lines{smaller}"
