"""Keeps the runs that have not begun, so that the queue survives a restart or a crash."""

from contextlib import suppress
from typing import Any

from PyQt6.QtCore import QObject

from instruments.core.errors import Refused
from labctl.gui.memory import Memory
from labctl.gui.queue.run_queue import RunQueue
from labctl.gui.widgets import timer
from labctl.services.jobs import QueuedRun
from labctl.services.queued_recipe import Queued, QueuedRecipe

_SAVE_AFTER = 1000  # milliseconds; a long queue takes a while to write
_PENDING, _BEGUN = "queue/pending", "queue/begun"


class SavedQueue(QObject):
    """A run is struck off before it starts, so no crash brings back one that was applied.

    A recipe returns once it has begun, since its own journal then tells what is left to do.
    """

    def __init__(self, queue: RunQueue, memory: Memory) -> None:
        super().__init__(queue)
        self._queue, self._memory = queue, memory
        self._begun: list[str] = memory.get(_BEGUN, [])
        self._unread: list[dict[str, Any]] = [
            each for each in memory.get(_PENDING, []) if each["identity"] not in self._begun
        ]
        self._soon = timer(self, _SAVE_AFTER, self.save, once=True)
        queue.changed.connect(lambda: self._soon.isActive() or self._soon.start())
        queue.starting.connect(self._strike_off)
        queue.recipes.began.connect(self.save)

    def restore(self) -> str:
        """Put the saved runs in the queue, paused. Returns what to tell the user of them."""
        jobs, saved, self._unread = list[Queued](), self._unread, []
        for each in saved:
            with suppress(Refused):
                jobs.append((QueuedRecipe if "recipe" in each else QueuedRun).from_saved(each))
                continue
            self._unread.append(each)
        self._queue.hold(jobs)
        names = ", ".join(dict.fromkeys(each["procedure"] for each in self._unread))
        told = f"Runs left in the queue last time: {len(jobs):,}. They are paused." * bool(jobs)
        missing = f"Runs of {names} come back once you load their file from the File menu."
        return f"{told} {missing * bool(names)}".strip()

    def save(self) -> None:
        begun = [job for job in self._queue.having("running") if isinstance(job, QueuedRecipe)]
        jobs = [job for job in begun if job.resumes] + self._queue.having("waiting", "paused")
        pending = [job.saved() for job in jobs]
        self._memory.set(_PENDING, pending + self._unread)
        self._begun = []
        self._memory.set(_BEGUN, self._begun)
        self._memory.flush()

    def _strike_off(self, job: Queued) -> None:
        self._begun.append(job.identity)
        self._memory.set(_BEGUN, self._begun)
        self._memory.flush()
