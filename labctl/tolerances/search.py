"""Ranks a device's imperfections, and finds the level of each that keeps an accuracy."""

import math
from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from instruments.core.roles import Floats
from labctl.tolerances.imperfections import Imperfection
from labctl.tolerances.variant import Variant

_RUNG = math.sqrt(2)  # between neighbouring levels that may be tried
_MOST_RUNGS = 100
_LOWEST = 1 / 250  # of the device's own level

Factors = Mapping[str, float]
"""By an imperfection's name. One that is left out is as in the device."""


class Need(StrEnum):
    LOWER = "must improve"
    ENOUGH = "good enough"
    ANY = "no limit found"
    UNKNOWN = "accuracy out of reach"


class AccuracyCost(NamedTuple):
    """What the accuracy gains without an imperfection, with the half-width of a 95 % interval."""

    gain: float
    margin: float

    @property
    def is_clear(self) -> bool:
        return bool(abs(self.gain) > self.margin)


def costs_of(yours: Floats, without: list[Floats]) -> list[AccuracyCost]:
    """From each seed's accuracy with the device, and with each imperfection taken away.

    A seed draws the same cells for every variant, so its luck is no part of a difference. What is
    left after taking out each seed's mean and each variant's is the error, as in a two-way ANOVA.
    """
    scores = np.array([yours, *without])
    errors = scores - scores.mean(axis=0) - scores.mean(axis=1, keepdims=True) + scores.mean()
    freedom = max(len(without) * (len(yours) - 1), 1)
    margin = stdtrit(freedom, 0.975) * math.sqrt(2 * np.sum(errors**2) / freedom / len(yours))
    return [AccuracyCost(float(each.mean() - yours.mean()), float(margin)) for each in without]


class Tolerance(NamedTuple):
    imperfection: Imperfection
    yours: float
    cost: AccuracyCost
    need: Need = Need.UNKNOWN
    kept_accuracy: float = math.nan
    needed: float = math.nan  # the highest level that kept it
    failing: float = math.nan  # the next one up
    tried: Mapping[float, Floats] = {}  # each seed's accuracy, by level


class Search:
    def __init__(
        self,
        device: Variant,
        imperfections: list[Imperfection],
        accuracies: Callable[[Variant, str], Floats],
    ) -> None:
        """`accuracies` scores a variant with each seed. It is also told what is being tried."""
        self._device, self._imperfections, self._accuracies = device, imperfections, accuracies
        self._known: dict[frozenset[tuple[str, float]], Floats] = {}

    def variant(self, factors: Factors) -> Variant:
        variant = self._device
        for each in self._imperfections:
            if factors.get(each.name, 1) != 1:
                variant = each.scaled(variant, factors[each.name])
        return variant

    def scores(self, factors: Factors, doing: str = "") -> Floats:
        key = frozenset((name, factor) for name, factor in factors.items() if factor != 1)
        if key not in self._known:
            self._known[key] = self._accuracies(self.variant(factors), doing)
        return self._known[key]

    def without_any(self) -> Floats:
        return self.scores({each.name: 0 for each in self._imperfections}, "a perfect device")

    def findings(self, target: float) -> tuple[list[Tolerance], Factors | None]:
        """The costliest first, and the factors of those that must improve, if any will do."""
        yours = self.scores({}, "your device")
        without = [self.scores({each.name: 0}, f"no {each.name}") for each in self._imperfections]
        found = {
            each.name: Tolerance(each, each.level(self._device), cost)
            for each, cost in zip(self._imperfections, costs_of(yours, without), strict=True)
        }
        ranked = sorted(found, key=lambda name: -found[name].cost.gain)
        if (removed := self._fewest_removed(ranked, target)) is None:
            return [found[name] for name in ranked], None
        # Those that must improve come back one by one, and share the accuracy that is to spare.
        improved, spare = dict(removed), float(self.scores(removed).mean()) - target
        for left, name in reversed(list(enumerate(removed))):
            least = min(target + spare * left / len(removed), self.scores(improved).mean())
            found[name], improved[name] = self._tolerance(found[name], improved, float(least))
        for name in ranked:
            if name not in removed:
                found[name], _ = self._tolerance(found[name], improved, target)
        return [found[name] for name in ranked], improved

    def _fewest_removed(self, ranked: list[str], target: float) -> dict[str, float] | None:
        """Take away whichever helps most next, as one fault can hide what another costs."""
        removed: dict[str, float] = {}
        while self.scores(removed).mean() < target:
            left = [name for name in ranked if name not in removed]
            if not left or self.without_any().mean() < target:
                return None
            tried = {n: self.scores(removed | {n: 0}, f"no {n} either").mean() for n in left}
            removed[max(left, key=tried.__getitem__)] = 0
        return removed

    def _tolerance(
        self, finding: Tolerance, improved: Factors, target: float
    ) -> tuple[Tolerance, float]:
        """Bisects a ladder of levels. Also gives the factor of the level that is needed."""
        each, name = finding.imperfection, finding.imperfection.name
        ladder = self._ladder(each, falling=name in improved)
        factors, levels, tried = list(ladder), list(ladder.values()), {}

        def keeps_accuracy(rung: int) -> bool:
            scores = self.scores({**improved, name: factors[rung]}, f"the {name} that is needed")
            tried[levels[rung]] = scores
            return bool(scores.mean() >= target)

        keeps_accuracy(good := 0)
        if keeps_accuracy(bad := len(ladder) - 1):
            good = bad
        while bad - good > 1:
            middle = (good + bad) // 2
            good, bad = (middle, bad) if keeps_accuracy(middle) else (good, middle)
        need = Need.ANY if good == bad and name not in improved else Need.ENOUGH
        need = Need.LOWER if factors[good] < 1 else need
        failing = math.nan if good == bad else levels[bad]
        return Tolerance(*finding[:3], need, target, levels[good], failing, tried), factors[good]

    def _ladder(self, each: Imperfection, falling: bool) -> dict[float, float]:
        """Levels by their factors: from none to the device's own, or from that to the worst."""
        own = each.level(self._device)
        ladder = {1.0: own} | ({0.0: each.level(each.scaled(self._device, 0))} if falling else {})
        for factor in (_RUNG ** np.arange(1, _MOST_RUNGS)) ** (-1 if falling else 1):
            level = each.level(each.scaled(self._device, factor))
            if level > each.worst and not falling:
                break
            if level < own or not falling:
                ladder[float(factor)] = level
            if falling and level < _LOWEST * own:  # drift can take many decades of its factor
                break
        rising: dict[float, float] = {}
        for factor, level in sorted(ladder.items()):  # a level may stop rising, or be in bits
            if not rising or factor == 1 or level > 1.01 * max(rising.values()):
                rising[factor] = level
        return rising
