"""Spreads a simulated campaign's jobs over local processes or a Dask cluster."""

import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor, as_completed
from contextlib import contextmanager

from instruments.errors import LabctlError, Refused
from labctl.campaigns.jobs import Campaign, Row, run_simulated
from labctl.campaigns.plan_file import Job


def spread(
    campaign: Campaign,
    jobs: list[Job],
    processes: int,
    scheduler: str | None,
    tell: Callable[[Row], None],
) -> None:
    waiting = [job for job in jobs if len(campaign.rows(job)) < len(job.items)]
    if not scheduler and min(processes, len(waiting)) <= 1:
        for job in waiting:
            run_simulated(campaign, job, tell)
        return
    with _cluster(scheduler) if scheduler else _local(min(processes, len(waiting))) as executor:
        futures = {executor.submit(run_simulated, campaign, job): job for job in waiting}
        for future in as_completed(futures):
            future.result()
            if len(rows := campaign.rows(futures[future])) < len(futures[future].items):
                raise LabctlError(
                    f"A worker's files did not appear in {campaign.folder}. Workers must share it."
                )
            for row in rows:
                tell(row)


@contextmanager
def _local(processes: int) -> Iterator[Executor]:
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
        try:
            yield pool
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()  # its run ends as aborted
            raise


@contextmanager
def _cluster(scheduler: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise Refused("--scheduler needs Dask. Install labctl with its `cluster` extra.") from None
    try:
        client = Client(scheduler, timeout=10)
    except (OSError, ValueError) as error:
        raise Refused(f"No Dask scheduler answers at {scheduler}: {error}") from None
    with client:
        yield client.get_executor(pure=False)
