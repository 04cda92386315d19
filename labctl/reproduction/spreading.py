"""Spreads the experiments over processes, the long ones first."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from instruments.core.errors import Terminated
from labctl.reproduction.jobs import INTERRUPTED, ExperimentJob, JobOutcome, perform
from labctl.reproduction.rows import Judgement
from labctl.running.workers import WorkerPool

Watcher = Callable[[dict[int, JobOutcome], dict[int, str]], None]
"""Is given the jobs that have ended, and what the running ones are doing, by job number."""


def spread(jobs: Sequence[ExperimentJob], processes: int, watch: Watcher) -> list[JobOutcome]:
    """An outcome for each job, also after Ctrl-C."""
    order = sorted(range(len(jobs)), key=lambda number: not jobs[number].experiment.long)
    pool = WorkerPool(perform, [jobs[number] for number in order], processes)

    def ended() -> dict[int, JobOutcome]:
        return {order[place]: _as_outcome(each) for place, each in pool.ended.items()}

    with suppress(KeyboardInterrupt, Terminated):
        pool.run(lambda doing: watch(ended(), {order[place]: now for place, now in doing.items()}))
    outcomes, unfinished = ended(), JobOutcome(cut_short=Judgement.STOPPED, reason=INTERRUPTED)
    return [outcomes.get(number, unfinished) for number in range(len(jobs))]


def _as_outcome(result: JobOutcome | Exception) -> JobOutcome:
    if isinstance(result, Exception):
        return JobOutcome(cut_short=Judgement.FAILED, reason=str(result))
    return result
