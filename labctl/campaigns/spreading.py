"""Spreads a simulated campaign's jobs over local processes or a Dask cluster."""

from collections.abc import Callable
from concurrent.futures import as_completed
from dataclasses import replace
from functools import partial
from pathlib import Path

from instruments.core.errors import LabctlError, Refused
from labctl.campaigns.jobs import Campaign, Supervision, run_simulated
from labctl.campaigns.journal import Row
from labctl.campaigns.schedule import Job
from labctl.running.workers import WorkerDied, WorkerPool


def spread(
    campaign: Campaign,
    jobs: list[Job],
    processes: int,
    scheduler: str | None,
    tell: Callable[[Row], None],
    supervision: Supervision,
) -> None:
    """`supervision` reaches only the jobs that are run in this process."""
    waiting = [job for job in jobs if campaign.waiting(job)]
    if not scheduler and min(processes, len(waiting)) <= 1:
        for job in waiting:
            run_simulated(campaign, job, tell=tell, supervision=supervision)
        return

    def report(job: Job) -> None:
        if len(rows := campaign.journal(job).rows.values()) < len(job.items):
            raise LabctlError(
                f"A worker's files did not appear in {campaign.folder}. Workers must share it."
            )
        for row in rows:
            tell(row)

    portable = replace(campaign, locate=partial(Path, campaign.folder))  # it can be pickled
    if scheduler:
        _on_cluster(portable, waiting, scheduler, report)
    else:
        _on_this_computer(portable, waiting, processes, report)


def _on_this_computer(
    campaign: Campaign, jobs: list[Job], processes: int, report: Callable[[Job], None]
) -> None:
    pool = WorkerPool(partial(run_simulated, campaign), jobs, processes)

    def watch(doing: dict[int, str]) -> None:
        for number in list(pool.ended):
            if isinstance(outcome := pool.ended.pop(number), WorkerDied):
                raise LabctlError(
                    "A worker process was killed, as when memory runs out. Resume the campaign's "
                    "plan.h5 with fewer --processes."
                )
            if outcome:
                raise outcome
            report(jobs[number])

    pool.run(watch)


def _on_cluster(
    campaign: Campaign, jobs: list[Job], scheduler: str, report: Callable[[Job], None]
) -> None:
    try:
        from distributed import Client
    except ImportError:
        raise Refused("--scheduler needs Dask. Install labctl with its `cluster` extra.") from None
    try:
        client = Client(scheduler, timeout=10)
    except (OSError, ValueError) as error:
        raise Refused(f"No Dask scheduler answers at {scheduler}: {error}") from None
    with client:
        executor = client.get_executor(pure=False)
        futures = {executor.submit(run_simulated, campaign, job): job for job in jobs}
        for future in as_completed(futures):
            future.result()
            report(futures[future])
