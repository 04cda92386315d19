"""Turns a plan that was written for an earlier release into today's.

A plan has no version. It is an old one if it uses a former name anywhere, or if an earlier release
began it. Then each of its runs applies exactly what it did then.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from instruments.bench import Bench
from instruments.core.errors import Refused
from labctl.campaigns.schedule import Item, Job
from labctl.plugins.procedures import all_procedures
from labctl.running.migration import (
    change_text,
    current_values,
    is_from_earlier_release,
    still_accepted,
    uses_former_names,
    with_endurance_mode,
)
from labctl.storage.reader import Run


def current_jobs(jobs: list[Job], bench: Bench, stored: Run | None) -> tuple[list[Job], list[str]]:
    """The jobs in today's names, and a sentence for the user about each change.

    `stored` is the campaign's first file, when the plan is being resumed. The steps stay the
    plan's own, so their parameters are renamed in place.
    """
    kinds, steps, profile = all_procedures(), _items_by_step(jobs), bench.profile
    # An unknown procedure is refused when the plan is checked.
    known = {n: items for n, items in enumerate(steps, 1) if items[0].step.procedure in kinds}
    is_old = bool(stored and is_from_earlier_release(stored)) or any(
        uses_former_names(kinds[item.step.procedure], item.values) for item, *_ in known.values()
    )
    changed, sentences = dict[int, Item](), []
    for position, items in known.items():
        name, old = items[0].step.procedure, [item.values for item in items]
        try:
            new = [
                current_values(kinds[name], values, profile)
                if is_old
                else with_endurance_mode(kinds[name], values)
                for values in old
            ]
            new = [still_accepted(kinds[name], values, bench) for values in new]
        except Refused as refusal:
            raise Refused(f"Step {position} ({name}): {refusal}") from None
        if new == old:
            continue
        changed |= {item.number: item for item in _with_values(items, new)}
        changes = (change_text(*pair, profile) for pair in zip(old, new, strict=True))
        if change := next(filter(None, changes), ""):
            others = " The rest of its grid changes alike." if items[0].step.grid else ""
            sentences.append(f"Step {position} ({name}): {change}{others}")
    return [
        job._replace(items=[changed.get(item.number, item) for item in job.items]) for job in jobs
    ], sentences


def _items_by_step(jobs: list[Job]) -> list[list[Item]]:
    steps = defaultdict(list)
    for item in sorted((item for job in jobs for item in job.items), key=lambda item: item.number):
        steps[id(item.step)].append(item)
    return list(steps.values())


def _with_values(items: list[Item], new: list[dict[str, Any]]) -> Iterator[Item]:
    """What differs from run to run is varied, and the rest goes to the step that they share."""
    varied = [
        name
        for name in dict.fromkeys(name for values in new for name in values)
        if name in items[0].varied or any(values.get(name) != new[0].get(name) for values in new)
    ]
    shared = items[0].step.parameters
    shared.clear()
    shared.update({name: value for name, value in new[0].items() if name not in varied})
    for item, values in zip(items, new, strict=True):
        yield item._replace(varied={name: values.get(name) for name in varied})
