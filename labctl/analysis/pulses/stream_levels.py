"""The levels that streams of bits leave in a cell, and how well they can be told apart."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from instruments.core.errors import Refused
from instruments.core.roles import Floats, Indices
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import (
    Method,
    Remark,
    Result,
    Value,
)
from labctl.analysis.tables.columns import table_with
from labctl.analysis.tables.table import Table, groups
from labctl.plotting import Axis, Figure, Panel
from labctl.storage.reader import Run

_APART = 2  # standard deviations of the difference between two single shots
_FEWEST_SHOTS = 5  # for a spread good enough to tell levels apart
_SIGNIFICANT = 3  # standard errors
_MOST_NAMED = 16
_METHOD = (
    "mean and standard error over repeats; distinct levels: means at least 2 standard deviations "
    "of a single-shot difference apart; slot effect: mean difference between streams that differ "
    "in that slot alone; ending ratio: lowest level that ends in 1 over highest that ends in 0"
)


class Level(NamedTuple):
    """The spread is that of single shots. With one shot it is NaN, and so is the error."""

    mean: float
    spread: float
    shots: int

    @property
    def error(self) -> float:
        return self.spread / math.sqrt(self.shots)


def levels_of(pattern: Indices, response: Floats) -> dict[int, Level]:
    levels = {}
    for (each,), rows in groups(pattern):
        shots = response[rows]
        spread = float(shots.std(ddof=1)) if len(shots) > 1 else math.nan
        levels[each] = Level(float(shots.mean()), spread, len(shots))
    return levels


def count_distinct(levels: dict[int, Level]) -> int:
    """Going up from the lowest, the levels that one shot can tell from the last one counted."""
    last, *others = sorted(levels.values())
    count = 1
    for level in others:
        if level.mean - last.mean > _APART * math.hypot(level.spread, last.spread):
            last, count = level, count + 1
    return count


def slot_effect(levels: dict[int, Level], bit: int) -> tuple[float, float]:
    """What a pulse adds, `bit` slots before the last one, and its error. NaN without a pair."""
    mask = 1 << bit
    pairs = [(on, levels[n ^ mask]) for n, on in levels.items() if n & mask and n ^ mask in levels]
    if not pairs:
        return math.nan, math.nan
    error = math.hypot(*(level.error for pair in pairs for level in pair))
    return sum(on.mean - off.mean for on, off in pairs) / len(pairs), error / len(pairs)


def ending_ratio(levels: dict[int, Level]) -> Result:
    """Only a lower bound, if the streams that end in 0 are lost in the noise."""
    ones, zeros = ([v for n, v in levels.items() if n % 2 == last] for last in (1, 0))
    if not ones or not zeros:
        return Result()
    one, zero = min(ones, key=lambda v: abs(v.mean)), max(zeros, key=lambda v: abs(v.mean))
    high, low = abs(one.mean), abs(zero.mean)
    shots = one.shots + zero.shots
    if low <= _SIGNIFICANT * zero.error or low == 0:
        if (ceiling := low + _SIGNIFICANT * zero.error) > 0:
            return Result(Value("ending_ratio_at_least", high / ceiling, count=shots))
        return Result()
    error = math.hypot(one.error, high / low * zero.error) / low
    return Result(Value("ending_ratio", high / low, "", error, shots))


@register_analysis("stream-levels")
def stream_levels(run: Run) -> Result:
    """The level that each stream of bits leaves, and how many of them one shot can tell apart.

    Slot effects are listed first slot first. They show how far back the cell remembers. Counting
    distinct levels takes five repeats.
    """
    table = table_with(run, "pattern", "bits", "response").unflagged()
    if len(table["bits"]) == 0:
        raise Refused(
            "Every response is flagged. Make read_time longer if the reads did not settle, or "
            "current_range larger if they overflowed."
        )
    bits = int(table["bits"].max())
    levels = levels_of(table["pattern"].astype(np.intp), table["response"])
    effects, effect_errors = np.array([slot_effect(levels, n) for n in reversed(range(bits))]).T
    means, spreads, shots = map(list, zip(*levels.values(), strict=True))
    result = Result(
        Remark("pattern", [f"{each:0{bits}b}" for each in levels]),
        Value("level", means, "A", [level.error for level in levels.values()], shots),
        Value("level_spread", spreads, "A", count=shots),
        Value("slot_effect", effects.tolist(), "A", effect_errors.tolist(), table.rows),
        Value("shots", shots),
        figure=partial(_figure, table, levels, bits),
    )
    if min(shots) >= _FEWEST_SHOTS:
        result.add(Value("distinct_levels", count_distinct(levels), count=table.rows))
    return result.add(*ending_ratio(levels).values(), Method("stream_levels_method", _METHOD))


def _figure(table: Table, levels: dict[int, Level], bits: int) -> Figure:
    names = tuple(f"{each:0{bits}b}" for each in levels) if len(levels) <= _MOST_NAMED else ()
    panel = Panel(Axis("stream", whole=True, names=names), Axis("response", "A"))
    places = np.searchsorted(list(levels), table["pattern"])
    means, spreads, _ = np.array(list(levels.values())).T
    panel.points(places, table["response"], "single shots", "background")
    panel.points(np.arange(len(levels)), means, "mean and spread", error=np.nan_to_num(spreads))
    return Figure("Stream levels", panel)
