"""Refuses what would put more than a disturb limit on an array's unselected cells."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import numpy as np

from instruments.arrays.heat import WARM_ROOM
from instruments.arrays.line_loading import Loading, LoadingCells, along_lines, worst_loading
from instruments.core.errors import Refused
from instruments.core.profile import Profile
from instruments.core.requests import Stress
from instruments.core.units import format_quantity
from instruments.core.wiring import (
    OTHER_COLUMNS,
    OTHER_ROWS,
    PULSER_RESISTANCE,
    ArrayWiring,
    Terminal,
)

_SLACK = 1 + 1e-9  # so that a limit can be met exactly
_ABOVE_NOMINAL = 2  # cells spread, and conduct more at a half-select voltage than at a read
_PULSES_IN_A_BURST = 1000  # of the profile's own; a burst that is on for longer counts as DC
LONGEST_DC = 600.0  # seconds for which the limit for DC holds
_USUAL_WIDTH = 1e-6  # for a profile that gives none
_THIN_FILM_LINE = 100.0  # ohms, for lines whose resistance is not stated


class Limit(NamedTuple):
    """The most that an unselected cell may see, and the key of the bench file that says so."""

    volts: float
    key: str

    def __str__(self) -> str:
        return f"the disturb limit of {format_quantity(self.volts, 'V')} ({self.key})"


class DisturbCheck:
    def __init__(
        self,
        wiring: ArrayWiring,
        terminals: Mapping[str, Terminal],
        profile: Profile,
        series_resistance: float,
    ) -> None:
        self.series_resistance = series_resistance  # in the lead of the selected row
        self.celsius: Callable[[], float] = lambda: WARM_ROOM  # of the sample
        self._in_a_room = _stated_limits(profile, gated=bool(wiring.gates))
        widths = filter(None, (profile.set.width, profile.reset.width))
        self._longest_burst = _PULSES_IN_A_BURST * max(widths, default=_USUAL_WIDTH)
        stated = wiring.line_resistance
        self._line_resistance = _THIN_FILM_LINE if stated is None else stated
        self._wiring = wiring
        self._terminals = terminals
        self._profile = profile
        self._limits = profile.limits[profile.drive]
        self._groups = (profile.drive, profile.reference, OTHER_ROWS, OTHER_COLUMNS)
        self._excess: dict[int, float] = {}  # of cells that were read above the highest conductance

    def note_read(self, cell: int, conductance: float) -> None:
        """A shorted cell loads its lines more than the profile says."""
        if self._profile.conductance and conductance > self._highest_conductance():
            self._excess[cell] = conductance - self._highest_conductance()
        else:
            self._excess.pop(cell, None)

    def spares_the_row(self, stress: Stress) -> bool:
        low, high = self._harmless()
        return low <= stress.low and stress.high <= high

    def dose(self, peak: float, seconds: float) -> float:
        """The share that this uses up of the time for which its limit holds.

        Just above the limit for DC, a cell may last little longer than at the limit for pulses.
        So nothing is interpolated between the two.
        """
        for_dc = self._stated()[1]
        is_dc = for_dc and peak <= for_dc.volts * _SLACK
        return seconds / (LONGEST_DC if is_dc else self._longest_burst)

    def dc_dose(self, stress: Stress, seconds: float) -> float:
        """The same for one measurement. One within the read voltage costs nothing."""
        read = abs(self._profile.read.voltage or 0.0)
        return seconds / LONGEST_DC if max(-stress.low, stress.high) > read * _SLACK else 0.0

    def check_duration(self, stress: Stress, seconds: float) -> None:
        if self.dc_dose(stress, seconds) > _SLACK:
            raise Refused(
                f"This holds unselected cells at a voltage for {seconds:,.0f} s on end, and the "
                f"disturb limit holds for {LONGEST_DC:.0f} s. Take it in shorter parts, or stay "
                "within the read voltage."
            )

    def check_whole_row(self, stress: Stress) -> None:
        for voltage in (stress.low, stress.high):
            self._check_harmless(voltage, "on every cell of the selected row")

    def check_half_select(self, voltage: float) -> None:
        """For a DC voltage on the selected cell, which its row and its column share equally.

        When the cell switches on, a line in compliance can go as far as the other line's level.
        """
        limit, half = self._dc_limit("A sweep or a reading"), abs(voltage) / 2
        peak = max(along_lines(half, 0.0, self._cells(), self._line_resistance))
        if peak > limit.volts * _SLACK:
            lines = f", {self._line_remedy()}" if half <= limit.volts * _SLACK else ""
            raise Refused(
                f"{format_quantity(voltage, 'V')} DC on a cell puts "
                f"{format_quantity(peak, 'V', 3)} on the half-selected ones, over {limit}. DC is "
                "always shared as V/2, because V/3 cannot be held once the cell switches on. "
                f"{_stay_within(voltage, peak, limit)}{lines}, or use pulses."
            )
        self._check_device_limits(voltage, -peak, peak)

    def check_pulse(
        self, voltage: float, time_on: float, shares: Mapping[str, float], pulsed: Collection[str]
    ) -> float:
        """Lines that are not `pulsed` stay at their share of the voltage, on an SMU or ground.

        `time_on` is that of the whole burst. Returns the most that an unselected cell can see.
        """
        limit, half = self._burst_limit(time_on), self._wiring.half_selected
        if (peak := abs(voltage) * half) > limit.volts * _SLACK:
            raise Refused(
                f"{format_quantity(voltage, 'V')} on a cell puts {format_quantity(peak, 'V', 3)} "
                f"on the half-selected ones under {self._wiring.scheme} biasing, over {limit}. "
                f"{_stay_within(voltage, peak, limit)}, or change array.scheme or that limit."
            )
        self._check_held_lines({n: s * voltage for n, s in shares.items() if n not in pulsed})
        worst = self._loading(voltage, shares, pulsed, self._line_resistance)
        if worst.peak > limit.volts * _SLACK:
            raise Refused(
                f"A pulse of {format_quantity(voltage, 'V')} can put "
                f"{format_quantity(worst.peak, 'V', 3)} on unselected cells, over {limit}: "
                f"{self._load()} pull the lines off their levels. "
                f"{_stay_within(voltage, worst.peak, limit)}, "
                f"{self._remedy(voltage, shares, pulsed, limit)}."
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
        return worst.peak

    def _stated(self) -> tuple[Limit | None, Limit | None]:
        """The limits for pulses and for DC, at the sample's temperature."""
        celsius, hot = self.celsius(), self._profile.hot_disturb_limit
        if celsius <= WARM_ROOM:
            return self._in_a_room
        if hot is None or celsius > hot.temperature:
            return None, None
        own = Limit(hot.voltage, "device.hot_disturb_limit")
        for_pulses, for_dc = (min(each or own, own) for each in self._in_a_room)
        return for_pulses, for_dc

    def _harmless(self) -> tuple[float, float]:
        """What any cell may be given for minutes. Every read gives a whole row the read voltage."""
        for_dc, read = self._stated()[1], self._profile.read.voltage or 0.0
        limit = for_dc.volts if for_dc else 0.0
        return min(0.0, -limit, read) * _SLACK, max(limit, read) * _SLACK

    def _check_temperature(self) -> None:
        celsius, hot = self.celsius(), self._profile.hot_disturb_limit
        if celsius > (most := max(hot.temperature, WARM_ROOM) if hot else WARM_ROOM):
            raise Refused(
                f"Heat lowers the voltage that disturbs unselected cells, and the device's limits "
                f"hold up to {most:g} °C. At {celsius:g} °C only read the array, or state what "
                "they may see there as device.hot_disturb_limit, with a voltage and a temperature."
            )

    def _pulse_limit(self) -> Limit:
        self._check_temperature()
        if (limit := self._stated()[0]) is None:
            raise Refused(
                "Cells without selectors feel what is done to their neighbours. State the most "
                "that a half-selected cell may see as device.disturb_limit in the bench file."
            )
        return limit

    def _dc_limit(self, what: str) -> Limit:
        self._check_temperature()
        if (limit := self._stated()[1]) is None:
            raise Refused(
                f"{what} holds unselected cells at a voltage for longer than device.disturb_limit "
                "allows for. State the most that they may see for minutes as "
                "device.dc_disturb_limit in the bench file."
            )
        return limit

    def _burst_limit(self, time_on: float) -> Limit:
        for_pulses = self._pulse_limit()
        if time_on <= self._longest_burst * _SLACK:
            return for_pulses
        longest = format_quantity(self._longest_burst, "s")
        limit = self._dc_limit(f"A burst that is on for over {longest} in all")
        return limit._replace(key=f"{limit.key}, as this burst is on for over {longest} in all")

    def _check_held_lines(self, levels: Mapping[str, float]) -> None:
        """Their levels come on one at a time, and stay for as long as the computer takes."""
        for row in (0.0, levels.get(OTHER_ROWS, 0.0)):
            for column in (0.0, *(levels.get(name, 0.0) for name in self._groups[1::2])):
                self._check_harmless(
                    row - column, "on the cells of a line that has no pulse channel"
                )

    def _check_harmless(self, voltage: float, where: str) -> None:
        ends = self._harmless()
        if not ends[0] <= voltage <= ends[1]:
            self._check_temperature()
            low, high = (format_quantity(each, "V") for each in ends)
            remedy = (
                f"change {for_dc.key}"
                if (for_dc := self._stated()[1])
                else "state the most that they may see for minutes as device.dc_disturb_limit"
            )
            raise Refused(
                f"This puts {format_quantity(voltage, 'V')} DC {where}, and they may see {low} to "
                f"{high}. Use a smaller voltage, or {remedy} in the bench file."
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
        return self._limits.current / self._pulse_limit().volts

    def _cells(self) -> LoadingCells:
        rows, columns = len(self._wiring.rows), len(self._wiring.columns)
        return LoadingCells(rows, columns, self._highest_conductance(), sum(self._excess.values()))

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
        line_resistance: float,
        buffer: float | None = None,
    ) -> Loading:
        """`buffer` takes the place of whatever drives the unselected lines."""
        top = np.array([shares.get(name, 0.0) * voltage for name in self._groups])
        is_pulsed = np.array([name in pulsed for name in self._groups])
        resistances = np.array([self.series_resistance, 0.0, 0.0, 0.0])
        for group in np.flatnonzero(is_pulsed):
            stated = self._terminals[self._groups[group]].buffer or PULSER_RESISTANCE
            resistances[group] += buffer if buffer and group > 1 else stated
        levels = np.array([top, top * ~is_pulsed])  # and before the pulse rises
        return worst_loading(levels, resistances, self._cells(), line_resistance)

    def _remedy(
        self, voltage: float, shares: Mapping[str, float], pulsed: Collection[str], limit: Limit
    ) -> str:
        if self._loading(voltage, shares, pulsed, 0.0).peak <= limit.volts * _SLACK:
            return self._line_remedy()
        lines = " and ".join(f"'{name}'" for name in self._groups[2:] if name in pulsed)
        stated = self._wiring.line_resistance or 0.0
        for buffer in (20, 10, 5, 2, 1, 0.5, 0.2, 0.1, 0.05):
            if self._loading(voltage, shares, pulsed, stated, buffer).peak <= limit.volts:
                return (
                    f"or drive {lines} through amplifiers of at most {buffer:g} Ω, and state "
                    "that as each terminal's buffer"
                )
        smaller = ", or use a smaller series resistor" if self.series_resistance else ""
        return f"or wire fewer lines{smaller}"

    def _line_remedy(self) -> str:
        ohms = format_quantity(self._line_resistance, "ohm")
        if self._wiring.line_resistance is None:
            return f"or state array.line_resistance, which is otherwise taken as {ohms}"
        return f"or wire fewer lines, as each has {ohms}"


def _stated_limits(profile: Profile, *, gated: bool) -> tuple[Limit | None, Limit | None]:
    """For pulses and for DC. A limit for DC holds for pulses too, and is never the higher."""
    pulses, dc = (
        Limit(volts, f"device.{key}") if (volts := profile.get(key)) else None
        for key in ("disturb_limit", "dc_disturb_limit")
    )
    if dc is None:
        # Each transistor's pulses reach it alone, so its one limit is that of the drain's bias.
        return pulses, pulses if gated else None
    return pulses or dc, pulses if pulses and pulses.volts < dc.volts else dc


def _stay_within(voltage: float, peak: float, limit: Limit) -> str:
    allowed = math.floor(1e3 * abs(voltage) * limit.volts / peak * _SLACK) / 1e3
    return f"Stay within {format_quantity(allowed, 'V', 5)}"
