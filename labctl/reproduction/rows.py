"""One line of the table: the paper's value, ours and the target."""

import math
from collections.abc import Sequence
from enum import StrEnum
from statistics import fmean
from typing import NamedTuple

from instruments.core.units import format_quantity

NOT_GIVEN = "not given"
_UNPREFIXED = ("%", "points", "decades", "bits", "eV", "/Hz", "µC/cm²", "std. errors")


class Basis(StrEnum):
    FITTED = "fitted"  # a parameter, or a condition that the paper leaves open, was chosen for it
    BUILT_IN = "built in"  # the model's own law or constant, measured back
    OUTCOME = "outcome"


FITTED, BUILT_IN, OUTCOME = Basis


class Judgement(StrEnum):
    MET = "met"
    MISSED = "missed"
    NO_TARGET = "no target"
    REDUCED = "reduced"
    NOT_RUN = "not run"
    FAILED = "failed"
    STOPPED = "stopped"


class NotRun(NamedTuple):
    """Stands in place of a value."""

    reason: str


class Target(NamedTuple):
    wording: str  # with {} where the value goes
    value: float | str
    low: float = -math.inf
    high: float = math.inf

    def is_met_by(self, ours: float | str | None) -> bool:
        if isinstance(self.value, str):
            return ours == self.value
        return isinstance(ours, int | float) and self.low <= ours <= self.high


def at_least(value: float) -> Target:
    return Target("≥ {}", value, low=value)


def at_most(value: float) -> Target:
    return Target("≤ {}", value, high=value)


def above(value: float) -> Target:
    return Target("> {}", value, low=math.nextafter(value, math.inf))


def within(value: float, margin: float) -> Target:
    return Target(f"{{}} ± {margin:g}", value, value - margin, value + margin)


def near(value: float, percent: float = 15) -> Target:
    margin = abs(value) * percent / 100
    return Target(f"{{}} ± {percent:g} %", value, value - margin, value + margin)


def between(low: float, high: float, unit: str) -> Target:
    return Target(f"{written(low, unit)} to {{}}", high, low, high)


def exactly(value: float | str) -> Target:
    return Target("{}", value) if isinstance(value, str) else Target("{}", value, value, value)


class Row(NamedTuple):
    quantity: str
    paper: float | str
    ours: float | str | NotRun | None  # None where the analysis had no result
    unit: str
    basis: Basis
    target: Target | None = None
    error: float | None = None
    reduced: str = ""  # how the runs behind it were made smaller
    each_seed: tuple[float, ...] = ()

    @property
    def verdict(self) -> Judgement:
        if isinstance(self.ours, NotRun):
            return Judgement.NOT_RUN
        if self.reduced:
            return Judgement.REDUCED
        if self.target is None:
            return Judgement.NO_TARGET
        return Judgement.MET if self.target.is_met_by(self.ours) else Judgement.MISSED


def fitted_to(quantity: str, paper: float, ours: float | None, unit: str) -> Row:
    """A number that the paper prints, and that the model was fitted to."""
    return Row(quantity, paper, ours, unit, FITTED, near(paper))


def averaged(rows: Sequence[Row]) -> Row:
    """One quantity over several seeds. The mean is judged, and one seed with no result voids it."""
    first = rows[0]
    if len(rows) == 1 or isinstance(first.ours, NotRun):
        return first
    values = tuple(row.ours if isinstance(row.ours, int | float) else math.nan for row in rows)
    return first._replace(ours=fmean(values), error=None, each_seed=values)


def written(value: float | str | None, unit: str, digits: int = 4) -> str:
    if isinstance(value, str):
        return value
    if value is None or math.isnan(value):
        return "no result"
    if unit and unit not in _UNPREFIXED:
        return format_quantity(value, unit, digits)
    if 1e3 <= abs(value) < 1e9:
        return f"{value:,.0f} {unit}".strip()
    nearly_one = 0.999 < value < 1  # an R² or an entropy, which must not read as 1
    return f"{value:.{digits + 2 * nearly_one}g} {unit}".strip()
