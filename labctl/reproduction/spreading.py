"""Spreads jobs over processes. One that dies costs only its own job, unlike in a standard pool."""

import multiprocessing
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import wait

from instruments.core.errors import Terminated
from labctl.benches.signals import exiting_on_signals
from labctl.reproduction.jobs import INTERRUPTED, ExperimentJob, JobOutcome
from labctl.reproduction.rows import Judgement
from labctl.reproduction.worker import serve

_REFRESH = 0.25  # seconds
_PREPARING = "preparing"

Watcher = Callable[[dict[int, JobOutcome], dict[int, str]], None]
"""Is given the jobs that have ended, and what the running ones are doing, by job number."""


class _Worker:
    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        (self.jobs, their_jobs), (self._status, their_status) = context.Pipe(), context.Pipe()
        self._process = context.Process(target=serve, args=(their_jobs, their_status), daemon=True)
        with their_jobs, their_status:
            self._process.start()
        self._activity = _PREPARING
        self.alive = True

    def give(self, job: ExperimentJob) -> None:
        self._activity = _PREPARING
        with suppress(OSError):  # `outcome` reports a dead process
            self.jobs.send(job)

    def activity(self) -> str:
        with suppress(EOFError, OSError):
            while self._status.poll():
                self._activity = self._status.recv()
        return self._activity

    def outcome(self) -> JobOutcome:
        try:
            outcome: JobOutcome = self.jobs.recv()
        except (EOFError, OSError):
            self.alive = False
            reason = "Its process died. If memory ran out, give a lower --processes."
            return JobOutcome(cut_short=Judgement.FAILED, reason=reason)
        return outcome

    def ask_to_stop(self) -> None:
        self._status.close()

    def end(self) -> None:
        self._process.kill()
        self._process.join()
        self._status.close()
        self.jobs.close()


class _Pool:
    def __init__(self, jobs: Sequence[ExperimentJob], processes: int, watch: Watcher) -> None:
        self._jobs, self._processes, self._watch = jobs, processes, watch
        self._waiting = deque(sorted(range(len(jobs)), key=lambda n: not jobs[n].experiment.long))
        self._busy: dict[int, _Worker] = {}
        self._idle: list[_Worker] = []
        self.ended: dict[int, JobOutcome] = {}

    def work(self) -> None:
        while self._waiting or self._busy:
            while self._waiting and len(self._busy) < self._processes:
                worker = self._idle.pop() if self._idle else _Worker()
                number = self._waiting.popleft()
                worker.give(self._jobs[number])
                self._busy[number] = worker
            ready = wait([worker.jobs for worker in self._busy.values()], _REFRESH)
            for number in [n for n, worker in self._busy.items() if worker.jobs in ready]:
                worker = self._busy.pop(number)
                self.ended[number] = worker.outcome()
                if worker.alive:
                    self._idle.append(worker)
                else:
                    worker.end()
            self._watch(self.ended, {n: worker.activity() for n, worker in self._busy.items()})

    def wind_down(self) -> None:
        self._waiting.clear()
        for worker in self._busy.values():
            worker.ask_to_stop()
        self.work()

    def close(self) -> None:
        for worker in (*self._busy.values(), *self._idle):
            worker.end()


def spread(jobs: Sequence[ExperimentJob], processes: int, watch: Watcher) -> list[JobOutcome]:
    """An outcome for each job. Ctrl-C stops the runs in good order, and a second one at once."""
    pool = _Pool(jobs, processes, watch)
    try:
        with exiting_on_signals(), suppress(KeyboardInterrupt, Terminated):
            try:
                pool.work()
            except (KeyboardInterrupt, Terminated):
                pool.wind_down()
    finally:
        pool.close()
    unfinished = JobOutcome(cut_short=Judgement.STOPPED, reason=INTERRUPTED)
    return [pool.ended.get(number, unfinished) for number in range(len(jobs))]
