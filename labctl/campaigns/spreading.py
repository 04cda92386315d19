"""Spreads a simulated campaign's jobs over local processes or a Dask cluster."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from instruments.core.errors import LabctlError, Refused
from labctl.campaigns.jobs import Campaign, run_simulated
from labctl.campaigns.journal import Row
from labctl.campaigns.plan_file import Job

_MOST_PROCESSES = 61  # as many as Windows can wait for


def spread(
    campaign: Campaign,
    jobs: list[Job],
    processes: int,
    scheduler: str | None,
    tell: Callable[[Row], None],
) -> None:
    waiting = [job for job in jobs if campaign.waiting(job)]
    if not scheduler and min(processes, len(waiting)) <= 1:
        for job in waiting:
            run_simulated(campaign, job, tell)
        return
    campaign = replace(campaign, locate=partial(Path, campaign.folder))  # which can be pickled
    with _cluster(scheduler) if scheduler else _local(min(processes, len(waiting))) as executor:
        futures = {executor.submit(run_simulated, campaign, job): job for job in waiting}
        for future in as_completed(futures):
            future.result()
            rows = campaign.journal(futures[future]).rows.values()
            if len(rows) < len(futures[future].items):
                raise LabctlError(
                    f"A worker's files did not appear in {campaign.folder}. Workers must share it."
                )
            for row in rows:
                tell(row)


@contextmanager
def _local(processes: int) -> Iterator[Executor]:
    others, context = set(multiprocessing.active_children()), multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(min(processes, _MOST_PROCESSES), context, _follow_parent) as pool:
        try:
            yield pool
        except BrokenExecutor:
            raise LabctlError(
                "A worker process was killed, as when memory runs out. Resume the campaign's "
                "plan.h5 with fewer --processes."
            ) from None
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()  # its run ends as aborted
            raise


def _follow_parent() -> None:
    """A worker that outlived a killed campaign would go on writing beside the resumed one."""

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()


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
