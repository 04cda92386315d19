"""One result over the members of a group, with its statistics and what they rest on."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from instruments.core.roles import Floats
from instruments.core.units import value_text
from labctl.analysis.core.distributions import Weibull, fit_weibull, kaplan_meier
from labctl.analysis.core.results import SHARE
from labctl.analysis.switching.cycles import CYCLE_UNITS
from labctl.comparing.members import Member
from labctl.comparing.observations import LIFE, Observation
from labctl.plotting.axes import Axis, spoken

_WORDS = {"on_resistance": "LRS", "off_resistance": "HRS", "on_off_ratio": "on/off ratio"}
_WORDS |= {"reset_peak_voltage": "reset voltage"}
_WORDS |= {"on_resistance_area": "LRS × area", "off_resistance_area": "HRS × area"}
_SHARED_AXES = {"ohm": "resistance", "V": "voltage", "A": "current", "S": "conductance"}
_SHARED_AXES |= {"s": "time", "µC/cm²": "polarisation", "ohm·cm²": "resistance × area"}
_FAR = 1e300  # stands for a value beyond reach, in arithmetic
_MOST_BEYOND_REACH = 0.1  # of the values, for a Weibull fit to the rest
_FEWEST_FOR_SPREAD = 3


def words_for(name: str) -> str:
    return _WORDS.get(name) or spoken(name)


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


def devices_of(members: Sequence[Member]) -> str:
    return counted(len({each.identity for each in members}), "device")


@dataclass(eq=False)
class Series:
    parts: list[tuple[Member, Observation]]
    polarity: str = ""  # of switching voltages that were found with both signs

    @property
    def name(self) -> str:
        return self.parts[0][1].name

    @property
    def unit(self) -> str:
        return self.parts[0][1].unit

    @property
    def words(self) -> str:
        return f"{self.polarity} {words_for(self.name)}".strip()

    @property
    def members(self) -> list[Member]:
        return [member for member, _ in self.parts]

    @cached_property
    def values(self) -> Floats:
        return np.concatenate([each.values for _, each in self.parts])

    @cached_property
    def censored(self) -> NDArray[np.bool_]:
        return np.concatenate([np.full(len(e.values), e.censored) for _, e in self.parts])

    @property
    def beyond_reach(self) -> int:
        return int(np.isinf(self.values).sum())

    @property
    def extrapolated(self) -> int:
        return sum(each.extrapolated for _, each in self.parts)

    @cached_property
    def quartiles(self) -> tuple[float, float, float]:
        """The middle one is the median. NaN for one that lies beyond reach, or after the test."""
        values, shares = self.values.clip(-_FAR, _FAR), np.array([0.25, 0.5, 0.75])
        if self.name == LIFE or self.censored.any():
            value, surviving = kaplan_meier(values, self.censored)
            ranked = np.r_[value, np.nan][np.searchsorted(1 - surviving, shares - 1e-12)]
        else:
            ranked = np.quantile(values, shares)
        lower, median, upper = np.where(np.abs(ranked) < 1e-100 * _FAR, ranked, np.nan).tolist()
        return lower, median, upper

    @property
    def median(self) -> float:
        return self.quartiles[1]

    @property
    def variation(self) -> float:
        """σ/µ. NaN if there are too few values, or any is only a bound, or their signs differ."""
        values = self.values
        is_exact = np.isfinite(values).all() and not self.censored.any()
        if len(values) < _FEWEST_FOR_SPREAD or not is_exact or values.min() * values.max() <= 0:
            return math.nan
        return float(values.std(ddof=1) / abs(values.mean()))

    @property
    def variation_text(self) -> str:
        """Such as `σ/µ = 12 %`, or else empty."""
        share = self.variation
        return "" if math.isnan(share) else f"σ/µ = {100 * share:.{int(share < 0.1)}f} %"

    @cached_property
    def weibull(self) -> Weibull | None:
        """The fit is to magnitudes, which mean nothing where the signs differ."""
        known = self.values[np.isfinite(self.values)]
        if not known.size or self.beyond_reach > _MOST_BEYOND_REACH * len(self.values):
            return None
        return None if known.min() < 0 < known.max() else fit_weibull(self.values, self.censored)

    @property
    def support(self) -> str:
        """What it rests on, such as `60 cycles of 6 devices`."""
        devices, count = devices_of(self.members), len(self.values)
        if self.parts[0][1].cycles is not None:
            devices = f"{counted(count, 'cycle')} of {devices}"
        elif count > len({each.identity for each in self.members}):
            devices = f"{counted(count, 'run')} of {devices}"
        bounded = "still working" if self.name == LIFE else "with only a lower bound"
        bounds = {bounded: int(self.censored.sum()), "beyond reach": self.beyond_reach}
        bounds["extrapolated"] = self.extrapolated
        return devices + "".join(f", {n:,} {why}" for why, n in bounds.items() if n)

    def text(self, value: float) -> str:
        if not math.isnan(value):
            return value_text(value, self.unit, 3)
        if self.censored.any() and not self.beyond_reach:  # it lies after the longest test
            return f"over {self.text(self.values.max())}"
        return "beyond reach"

    def rows(self) -> Iterator[dict[str, Any]]:
        """Every value, for a table."""
        for member, found in self.parts:
            about = {"sample": member.listed.sample, "device": member.device, "file": member.name}
            for place, value in enumerate(found.values.tolist()):
                cycle = {} if found.cycles is None else {"cycle": int(found.cycles[place])}
                has_bounds = self.name == LIFE or self.censored.any()
                bound = {"censored": found.censored} if has_bounds else {}
                number = {"quantity": found.key, "value": value}
                yield about | cycle | number | bound | {"simulated": member.listed.simulated}


def series_of(members: Sequence[Member], name: str) -> list[Series]:
    """None, one, or one for each polarity: a median over both would describe no cell."""
    parts = [(m, found) for m in members if (found := m.observed.by_name.get(name))]
    if name == LIFE:
        parts = _lives(parts)
    sides = {"": (-np.inf, np.inf)}
    signs = {sign for _, found in parts for sign in np.sign(found.values).tolist()}
    if CYCLE_UNITS.get(name) == "V" and signs >= {-1, 1}:
        sides = {"negative": (-np.inf, 0), "positive": (0, np.inf)}
    every = (Series(_between(parts, *ends), side) for side, ends in sides.items())
    return [each for each in every if each.parts]


def _between(
    parts: list[tuple[Member, Observation]], low: float, high: float
) -> list[tuple[Member, Observation]]:
    found = []
    for member, each in parts:
        if (kept := (each.values >= low) & (each.values <= high)).any():
            cycles = None if each.cycles is None else each.cycles[kept]
            found.append((member, each._replace(values=each.values[kept], cycles=cycles)))
    return found


def _lives(parts: list[tuple[Member, Observation]]) -> list[tuple[Member, Observation]]:
    """A device that was cycled in several runs has one life: their sum."""
    by_device = defaultdict(list)
    for member, life in parts:
        by_device[member.identity].append((member, life))
    lives = []
    for runs in by_device.values():
        cycles = np.sum([life.values for _, life in runs], axis=0)
        survived = all(life.censored for _, life in runs)
        lives.append((runs[-1][0], runs[-1][1]._replace(values=cycles, censored=survived)))
    return lives


def axis_for(every: Sequence[Series], log: bool | None = None) -> Axis:
    """By default logarithmic for values of one sign that span over a decade."""
    first, names = every[0], {each.name for each in every}
    if log is None:
        values = np.concatenate([each.values[np.isfinite(each.values)] for each in every])
        low, high = sorted(np.abs([values.min(), values.max()])) if values.size else (0, 0)
        is_one_sided = values.size and values.min() * values.max() > 0
        log = bool(is_one_sided and high > 8 * low and first.unit not in ("V", SHARE))
    words = words_for(first.name) if len(names) == 1 else _SHARED_AXES.get(first.unit, "value")
    return Axis(words + " resistance" * (words in ("HRS", "LRS")), first.unit, log)
