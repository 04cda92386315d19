"""Spreads tasks over processes. One that dies costs only its own task, unlike in a stock pool."""

import multiprocessing
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any, Generic, TypeVar

from instruments.core.errors import LabctlError, Terminated
from labctl.benches.signals import exiting_on_signals
from labctl.running.worker_process import Oversight, serve

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

_REFRESH = 0.25  # seconds
_MOST_PROCESSES = 61  # as many as Windows can wait for
_PREPARING = "preparing"


class WorkerDied(LabctlError):
    """A worker's process ended in the middle of a task."""


class _Worker:
    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        (self.tasks, their_tasks), (self._status, their_status) = context.Pipe(), context.Pipe()
        self._process = context.Process(target=serve, args=(their_tasks, their_status), daemon=True)
        with their_tasks, their_status:
            self._process.start()
        self._activity = _PREPARING

    def give(self, perform: object, task: object) -> None:
        self._activity = _PREPARING
        with suppress(OSError):  # `outcome` reports a dead process
            self.tasks.send((perform, task))

    def activity(self) -> str:
        with suppress(EOFError, OSError):
            while self._status.poll():
                self._activity = self._status.recv()
        return self._activity

    def outcome(self) -> Any:
        try:
            return self.tasks.recv()
        except (EOFError, OSError):
            return WorkerDied("Its process died. If memory ran out, give a lower --processes.")

    def ask_to_stop(self) -> None:
        self._status.close()

    def end(self) -> None:
        self._process.kill()
        self._process.join()
        self._status.close()
        self.tasks.close()


class WorkerPool(Generic[Task, Outcome]):
    """Tasks start in the order given. `ended` holds each one's outcome or error, by its number."""

    def __init__(
        self, perform: Callable[[Task, Oversight], Outcome], tasks: Sequence[Task], processes: int
    ) -> None:
        self.ended: dict[int, Outcome | Exception] = {}
        self._perform, self._waiting = perform, deque(enumerate(tasks))
        self._processes = min(processes, _MOST_PROCESSES)
        self._busy: dict[int, _Worker] = {}
        self._idle: list[_Worker] = []

    def run(self, watch: Callable[[dict[int, str]], None]) -> None:
        """`watch` is told a few times a second what each running task is doing.

        On Ctrl-C, or an error in `watch`, the runs stop in good order before that is raised. A
        second Ctrl-C ends them at once.
        """
        try:
            with exiting_on_signals():
                try:
                    self._work(watch)
                except (KeyboardInterrupt, Terminated, Exception):
                    self._waiting.clear()
                    for worker in self._busy.values():
                        worker.ask_to_stop()
                    self._work(lambda doing: None)
                    raise
        finally:
            for worker in (*self._busy.values(), *self._idle):
                worker.end()

    def _work(self, watch: Callable[[dict[int, str]], None]) -> None:
        while self._waiting or self._busy:
            while self._waiting and len(self._busy) < self._processes:
                number, task = self._waiting.popleft()
                self._busy[number] = self._idle.pop() if self._idle else _Worker()
                self._busy[number].give(self._perform, task)
            ready = wait([worker.tasks for worker in self._busy.values()], _REFRESH)
            for number in [n for n, worker in self._busy.items() if worker.tasks in ready]:
                self.ended[number] = outcome = self._busy[number].outcome()
                worker = self._busy.pop(number)
                if isinstance(outcome, WorkerDied):
                    worker.end()
                else:
                    self._idle.append(worker)
            watch({number: worker.activity() for number, worker in self._busy.items()})
