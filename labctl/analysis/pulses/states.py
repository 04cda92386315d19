"""How many states one cell has, and whether programmed states stay apart over an array."""

from functools import partial
from itertools import pairwise

import numpy as np
from pydantic import PositiveFloat

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import (
    Method,
    Missing,
    Remark,
    Result,
    Value,
)
from labctl.analysis.core.series import monotonic
from labctl.analysis.curves import scatter
from labctl.analysis.pulses.trains import (
    DIRECTIONS,
    TrainLength,
    TrainResponse,
    Trains,
    colour_of,
    pulse_reads,
    pulse_trains,
    trains_panel,
    whole_trains,
    why_no_train,
)
from labctl.analysis.tables.columns import table_with
from labctl.analysis.tables.table import groups
from labctl.plotting import Axis, Figure, Panel
from labctl.storage.reader import Run
from procedures.arrays.write_verify import WriteOutcome

_MOST_LEVELS = 256


def distinct_levels(conductance: Floats, spacing: float) -> list[float]:
    """The most points of the monotonic fit to a curve that lie at least `spacing` apart."""
    lowest, *others = np.unique(monotonic(conductance)).tolist()
    levels = [lowest]
    for level in others:
        if level - levels[-1] >= spacing:
            levels.append(level)
    return levels


def _curve_and_noise(trains: list[TrainResponse]) -> tuple[Floats, float, int]:
    """The mean curve, the standard deviation of a read about it, and its degrees of freedom."""
    if len(trains) == 1:
        curve = trains[0].conductance
        return curve, scatter(curve), len(curve) // 4  # a median of overlapping differences
    reads = np.concatenate([train.conductance for train in trains])
    _, pulse = np.unique(np.concatenate([train.pulse for train in trains]), return_inverse=True)
    curve = np.bincount(pulse, reads) / np.bincount(pulse)
    freedom = max(len(reads) - len(curve), 1)
    return curve, float(np.sqrt(np.sum((reads - curve[pulse]) ** 2) / freedom)), freedom


@register_analysis("state-count")
def state_count(
    run: Run, separation: PositiveFloat = 4.0, train_length: TrainLength | None = None
) -> Result:
    """How many levels of a pulse train lie `separation` standard deviations apart.

    With several cycles, the deviation is that between cycles at the same pulse, so the levels are
    those that can be reached blind. With one, it is the scatter of the reads about a smooth curve.
    `train_length` is as in nonlinearity.
    """
    trains = pulse_trains(run, train_length)
    unit = pulse_reads(run).units["conductance"] or "S"
    method = f"levels {separation:g} σ apart on the monotonic fit"
    result = Result(Method("state_count_method", method))
    result.figure = partial(_count_figure, run, trains, separation)
    for direction in DIRECTIONS:
        if direction not in trains:
            result.add(Missing(direction, why_no_train(run)))
            continue
        curve, noise, freedom = _curve_and_noise(whole := whole_trains(trains[direction]))
        most, count, fewest = (
            len(distinct_levels(curve, separation * noise * np.exp(side / np.sqrt(2 * freedom))))
            for side in (-1, 0, 1)
        )
        reads = sum(len(each.conductance) for each in whole)
        result.add(
            Value(f"{direction}_states", count, "", (most - fewest + 1) // 2, reads),
            Value(f"{direction}_scatter", noise, unit, count=reads),
            Value(f"{direction}_reads", reads),
        )
    return result


def _count_figure(run: Run, trains: Trains, separation: float) -> Figure:
    reads = trains_panel(run, trains)
    panel = Panel(Axis("read of the train"), reads.y)
    for direction, each in trains.items():
        curve, noise, _ = _curve_and_noise(whole_trains(each))
        levels, fit = distinct_levels(curve, separation * noise), monotonic(curve)
        places = np.flatnonzero(np.isin(fit, levels) & (np.diff(fit, prepend=np.nan) != 0))
        label, colour = f"{direction}: {len(levels)} states", colour_of(direction)
        panel.line(np.arange(len(curve)), curve, role="background")
        panel.points(places, fit[places], label, colour=colour, error=separation * noise / 2)
    return Figure("States", reads, panel)


@register_analysis("state-separation")
def state_separation(run: Run) -> Result:
    """Whether the cells programmed to each target stay clear of those of the next.

    A margin is the lowest cell of a state less the highest of the state below, so a negative one is
    an overlap. Dead cells are left out; cells that missed their target are not.
    """
    table = table_with(run, "target", "conductance", optional=("outcome",))
    good = table.unflagged()
    working = good.get("outcome", good["status"]) != WriteOutcome.DEAD
    target, conductance = good["target"][working], good["conductance"][working]
    levels, counts = np.unique(target, return_counts=True)
    if not 2 <= len(levels) <= _MOST_LEVELS or counts.min() < 2:
        raise Refused(
            f"{run.path} does not hold 2 to {_MOST_LEVELS} states with several working cells "
            "each. Program the array to a few fixed levels."
        )
    states = [conductance[rows] for _, rows in groups(target)]
    margins = np.array([above.min() - below.max() for below, above in pairwise(states)])
    means = np.array([state.mean() for state in states])
    spreads = np.array([state.std(ddof=1) for state in states])
    read_as = np.searchsorted((means[1:] + means[:-1]) / 2, conductance)
    return Result(
        Method(
            "state_separation_method", "extremes of neighbouring states, over the working cells"
        ),
        Value("states", len(levels)),
        Remark("states_overlap", bool((margins <= 0).any())),
        Value("state_margins", margins.tolist(), "S", count=len(target)),
        Value(
            "state_means",
            means.tolist(),
            "S",
            (spreads / np.sqrt(counts)).tolist(),
            counts.tolist(),
        ),
        Value("state_spreads", spreads.tolist(), "S", count=counts.tolist()),
        Value("cells_nearer_another_state", np.count_nonzero(levels[read_as] != target)),
        Value("working_cells", len(target)),
        Value("cells_left_out", table.rows - len(target)),
        figure=partial(_separation_figure, levels, states),
    )


def _separation_figure(levels: Floats, states: list[Floats]) -> Figure:
    panel = Panel(Axis("conductance", "S"), Axis("cells below", "share"))
    for number, state in enumerate(states):
        share = np.arange(1, len(state) + 1) / len(state)
        panel.line(np.sort(state), share, colour=number / (len(states) - 1))
    panel.points(levels, 0.5, "targets", "finding")
    overlaps = [(b.min(), a.max()) for a, b in pairwise(states) if b.min() <= a.max()]
    for number, (low, high) in enumerate(overlaps):
        panel.vertical(low, "" if number else "overlap", "flagged", to=high)
    return Figure("State separation", panel)
