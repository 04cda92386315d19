"""The runs that a plan comes to, and their order."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from instruments.bench import Bench
from instruments.core.errors import Refused
from labctl.campaigns.plan_file import PlanFile, Step
from labctl.storage.labels import Labels

_MOST_RUNS = 100_000


class Item(NamedTuple):
    """One run."""

    number: int
    step: Step
    varied: dict[str, Any]
    round: int = 0  # from 1, in a step that repeats

    @property
    def values(self) -> dict[str, Any]:
        return self.step.parameters | self.varied

    def cell_on(self, bench: Bench) -> int | None:
        """Whether the plan's `cells` chose it, or the step's own parameters or grid."""
        return bench.cell_number(str(self.values["cell"])) if "cell" in self.values else None


class Job(NamedTuple):
    """Runs that share a device, and so must keep their order."""

    number: int
    labels: Labels
    items: list[Item]
    preset: str = ""  # the simulated device, if it is not the bench's

    @property
    def device(self) -> str:
        return self.labels.device

    def labels_for(self, item: Item, bench: Bench) -> Labels:
        cell = item.cell_on(bench)
        device = " ".join(filter(None, (self.device, "" if cell is None else f"cell {cell}")))
        return self.labels.having(
            {"device": device} | ({"round": item.round} if item.round else {})
        )


def jobs_of(plan: PlanFile, array_size: int) -> list[Job]:
    """For each device: each temperature, each cell, each step, each round, each point of a grid.

    With temperature as the outer loop, the jobs are the same and their runs are numbered in turn.
    """
    cells = range(array_size) if plan.cells == "all" else plan.cells
    points = sum(
        (loop.repeat or 1) * math.prod(map(len, step.grid.values()))
        for loop in plan.step
        for step in loop.parts
    )
    runs = points * math.prod(len(each) or 1 for each in (plan.devices, plan.temperatures, cells))
    if runs > _MOST_RUNS:
        raise Refused(
            f"This plan comes to {runs:,} runs. Split it into plans of up to {_MOST_RUNS:,}."
        )
    devices = plan.devices or [{}]
    temperatures: Sequence[float | None] = plan.temperatures or [None]
    order = list(itertools.product(range(len(devices)), range(len(temperatures))))
    if plan.outer_loop == "temperature":
        order.sort(key=lambda pair: pair[1])
    numbers, items = itertools.count(1), [list[Item]() for _ in devices]
    for device, turn in order:
        items[device] += (Item(next(numbers), *x) for x in _runs(plan, temperatures[turn], cells))
    groups = []
    for row, own in zip(devices, items, strict=True):
        groups.append((row, [item for item in own if not item.step.fresh_device]))
        groups += [(row, [item]) for item in own if item.step.fresh_device]
    return [
        Job(number, plan.labels_of(row), own, row.get("preset", ""))
        for number, (row, own) in enumerate(groups, 1)
        if own
    ]


def visits_of(jobs: list[Job]) -> list[tuple[Job, list[Item]]]:
    """Each stretch of runs for which the probes stay on one device, in order."""
    runs = sorted(((job, item) for job in jobs for item in job.items), key=lambda x: x[1].number)
    stretches = (list(found) for _, found in itertools.groupby(runs, lambda run: run[0].number))
    return [(stretch[0][0], [item for _, item in stretch]) for stretch in stretches]


def _runs(
    plan: PlanFile, temperature: float | None, cells: Sequence[int | None]
) -> Iterator[tuple[Step, dict[str, Any], int]]:
    for cell, loop in itertools.product(cells or [None], plan.step):
        setting = {"cell": cell, "temperature": temperature}
        given = {name: value for name, value in setting.items() if value is not None}
        for turn, step in itertools.product(range(loop.repeat or 1), loop.parts):
            own = given | {name: values[turn] for name, values in step.each_round.items()}
            for point in itertools.product(*step.grid.values()):
                varied = own | dict(zip(step.grid, point, strict=True))
                yield step, varied, turn + 1 if loop.repeat else 0
