"""Checks a plan whole against its bench."""

from instruments.bench import Bench
from instruments.core.errors import Refused
from instruments.safety.exposure import Exposure
from labctl.campaigns.jobs import Campaign
from labctl.campaigns.plan_file import Job
from labctl.campaigns.probing import read_request
from labctl.plugins.procedures import find_procedure
from labctl.running.declared_names import check_declared_names


def check_every_run(campaign: Campaign, jobs: list[Job], bench: Bench) -> Exposure:
    """Every run is checked before the first one starts. Returns the worst of them."""
    plan, worst = campaign.plan, Exposure()
    # Every device gets the same runs.
    for item in (item for job in jobs if job.device == jobs[0].device for item in job.items):
        try:
            if item.step.fresh_device and not campaign.bench.emulated:
                raise Refused("fresh_device works only on a simulated bench.")
            if "bench" in item.values:
                raise Refused("A plan has one bench. Name it at the top, or with --bench.")
            procedure = find_procedure(item.step.procedure)(bench, **item.values)
            check_declared_names(procedure)
            one = procedure.check()
            if item.cell_on(bench) is None and (
                item.step.when != "always" or (plan.devices and not campaign.bench.emulated)
            ):
                one += bench.check([read_request(bench)])
        except Refused as refusal:
            position = next(n for n, step in enumerate(plan.step, 1) if step is item.step)
            point = "".join(f", {name}={value}" for name, value in item.varied.items())
            raise Refused(f"Step {position} ({item.step.procedure}{point}): {refusal}") from None
        worst += one
    return worst
