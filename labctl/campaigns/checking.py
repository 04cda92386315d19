"""Checks a plan whole against its bench."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext

from instruments.bench import Bench
from instruments.core.errors import Refused
from instruments.safety.exposure import Exposure
from labctl.benches.connect import open_spec
from labctl.campaigns.jobs import Campaign
from labctl.campaigns.schedule import Item, Job
from labctl.plugins.procedures import find_procedure
from labctl.running.declared_names import check_declared_names
from labctl.running.spec import RunSpec
from labctl.storage.labels import MEASURED_LABELS
from procedures.dc.contact import contact_requests, read_request


def check_every_run(campaign: Campaign, jobs: list[Job], bench: Bench) -> Exposure:
    """Every run is checked before the first one starts. Returns the worst of them."""

    def kind_of(job: Job) -> object:
        return job.preset, *map(job.labels.fields.get, MEASURED_LABELS)

    worst = Exposure()
    for job, _ in one_of_each(jobs, kind_of):
        own = campaign.bench_for(job)
        with nullcontext(bench) if own is campaign.bench else open_spec(own, 0) as checked_on:
            for item in {(id(item.step), repr(item.varied)): item for item in job.items}.values():
                worst += _checked(campaign, job, item, checked_on)
    return worst


def one_of_each(jobs: list[Job], kind_of: Callable[[Job], object]) -> Iterator[tuple[Job, int]]:
    """Every device gets the same runs. So one job stands for a number of others of its kind."""
    alike: dict[object, list[Job]] = {}
    for job in jobs:
        first = job.items[0]
        key = kind_of(job), id(first.step), repr(first.varied), first.round
        alike.setdefault(key, []).append(job)
    return ((same[0], len(same)) for same in alike.values())


def position_of(item: Item, campaign: Campaign) -> int:
    return next(n for n, step in enumerate(campaign.plan.steps, 1) if step is item.step)


def _checked(campaign: Campaign, job: Job, item: Item, bench: Bench) -> Exposure:
    try:
        if item.step.fresh_device and not campaign.bench.emulated:
            raise Refused("fresh_device works only on a simulated bench.")
        if "bench" in item.values:
            raise Refused("A plan has one bench. Name it at the top, or with --bench.")
        kind = find_procedure(item.step.procedure)
        procedure = kind(bench, **RunSpec(kind, item.values, labels=job.labels).labelled_values())
        check_declared_names(procedure)
        exposure = procedure.check()
        if item.cell_on(bench) is None and item.step.when != "always":
            exposure += bench.check([read_request(bench.profile)])
        if item.cell_on(bench) is None and job.device and not campaign.bench.emulated:
            exposure += bench.check([read_request(bench.profile), *contact_requests(bench.profile)])
    except Refused as refusal:
        point = "".join(f", {name}={value}" for name, value in item.varied.items())
        step = f"Step {position_of(item, campaign)} ({item.step.procedure}{point})"
        raise Refused(f"{step}: {refusal}") from None
    return exposure
