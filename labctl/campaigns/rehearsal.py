"""A plan's dry run: the stress and the duration of the whole campaign. Nothing real is opened."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from instruments.bench import Bench
from instruments.core.clock import never
from instruments.safety.exposure import Exposure
from labctl.benches.bench_file import BenchSpec
from labctl.benches.connect import open_spec
from labctl.campaigns.checking import check_every_run, one_of_each, position_of
from labctl.campaigns.jobs import Campaign
from labctl.campaigns.plan_file import PlanFile
from labctl.campaigns.running import PlanOptions, campaign_of, jobs_for
from labctl.campaigns.schedule import Job, visits_of
from labctl.plugins.procedures import find_procedure
from labctl.running.dry_run import RehearsedRun, rehearse_on, stand_in_for, stress_summary
from labctl.running.spec import RunSpec
from labctl.storage.reader import Run

_REPEATS_REHEARSED = 2  # the first may start from another state than the rest


@dataclass
class _StepTotal:
    """Over all the devices."""

    runs: int = 0
    stress: Exposure = Exposure()  # noqa: RUF009 - it is frozen
    seconds: float = 0.0
    is_extrapolated: bool = False
    ended_early: str = ""


def rehearse_plan(
    plan: str | Path | PlanFile,
    bench: str | Path | None = None,
    *,
    seed: int | None = None,
    options: PlanOptions | None = None,
) -> dict[str, Any]:
    """Give the stress and the duration of a whole campaign, and of each step. Nothing is sent.

    One device goes through the plan on the bench's simulated counterpart, with no step skipped,
    and stands for the others. The time that a person takes to move the probes is not counted.
    """
    campaign, _ = campaign_of(plan, bench, seed)
    return rehearse_campaign(campaign, (options or PlanOptions()).notify)


def check_on_stand_in(
    campaign: Campaign, notify: Callable[[str], None], stored: Run | None = None
) -> tuple[list[Job], Exposure]:
    """Its jobs and their worst stress. `stored` is its first file, if it is to be resumed."""
    with open_spec(_stand_in(campaign), campaign.seed) as opened:
        jobs = jobs_for(campaign, opened, stored, notify)
        return jobs, check_every_run(campaign, jobs, opened)


def _stand_in(campaign: Campaign) -> BenchSpec:
    return stand_in_for(campaign.bench, find_procedure(campaign.plan.steps[0].procedure))


def rehearse_campaign(
    campaign: Campaign, notify: Callable[[str], None], should_stop: Callable[[], bool] = never
) -> dict[str, Any]:
    """Raises Aborted once `should_stop` holds."""
    steps, stand_in = campaign.plan.steps, _stand_in(campaign)
    jobs, checked = check_on_stand_in(campaign, notify)
    totals, heating, most_pulses, names = [_StepTotal() for _ in steps], [0.0], 0, []
    is_shared = campaign.plan.outer_loop == "temperature"
    for job, count in one_of_each(jobs, lambda job: job.preset * campaign.bench.emulated):
        own = campaign.bench_for(job) if campaign.bench.emulated else stand_in
        assert own.preset
        with open_spec(own, campaign.seed) as opened:
            opened.clock.should_stop = should_stop
            pulses, seconds = _go_through(campaign, job, count, opened, totals)
        heating.append(seconds * (1 if is_shared else count))
        most_pulses = max(most_pulses, pulses)
        names.append(own.preset.device.name)
    worst = sum((each.stress for each in totals), replace(checked, pulses=0))
    heating_time = max(heating) if is_shared else sum(heating)
    return {
        "runs": sum(each.runs for each in totals),
        "devices": len(campaign.plan.devices) or 1,
        "probe_moves": len(visits_of(jobs))
        if jobs[0].device and not campaign.bench.emulated
        else 0,
        **stress_summary(worst, heating_time + sum(each.seconds for each in totals)),
        "most_pulses_on_a_device": most_pulses,
        **({"heating_and_cooling_s": heating_time} if campaign.plan.temperatures else {}),
        "stand_in_device": ", ".join(dict.fromkeys(names)),
        "steps": [
            {"step": number, "procedure": step.procedure, "runs": total.runs}
            | stress_summary(total.stress, total.seconds)
            | ({"extrapolated": True} if total.is_extrapolated else {})
            | ({"ended_early": total.ended_early} if total.ended_early else {})
            for number, (step, total) in enumerate(zip(steps, totals, strict=True), 1)
        ],
    }


def _go_through(
    campaign: Campaign, job: Job, count: int, bench: Bench, totals: list[_StepTotal]
) -> tuple[int, float]:
    """Adds `count` such devices to the totals. Returns one's pulses, and its heating time."""
    plan, pulses, heating, reached = campaign.plan, 0, 0.0, None
    rehearsed: dict[str, list[RehearsedRun]] = {}
    for item in job.items:
        if plan.temperatures and item.varied["temperature"] != reached:
            began = bench.clock.now()
            bench.thermal.settle(reached := item.varied["temperature"])
            heating += bench.clock.now() - began
        earlier = rehearsed.setdefault(repr((item.step.procedure, item.values)), [])
        if len(earlier) < _REPEATS_REHEARSED:
            kind = find_procedure(item.step.procedure)
            earlier.append(rehearse_on(bench, RunSpec(kind, item.values, labels=job.labels)))
        bench.clock.check_stop()
        done, total = earlier[-1], totals[position_of(item, campaign) - 1]
        total.runs += count
        total.stress += replace(done.stress, pulses=count * done.stress.pulses)
        total.seconds += count * done.spent.bench_time
        total.is_extrapolated |= done.is_extrapolated
        total.ended_early = total.ended_early or done.ended_early
        pulses += done.stress.pulses
    began = bench.clock.now()
    if job.device and bench.has("thermal") and not plan.probe_hot:
        bench.thermal.come_to_rest()
    return pulses, heating + bench.clock.now() - began
