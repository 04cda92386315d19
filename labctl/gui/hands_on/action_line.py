"""Hands the actions to the queue one at a time, in the order that they were asked for."""

from PyQt6.QtCore import QObject, pyqtSignal

from instruments.core.errors import Refused
from labctl.gui.queue.run_queue import RunQueue
from labctl.services.jobs import QueuedRun

_MOST_AHEAD = 4


class ActionLine(QObject):
    """An action is meant for now. So none waits behind other work, or for a paused queue to start,
    and one that is refused, declined or stopped takes those after it along."""

    changed = pyqtSignal()

    def __init__(self, queue: RunQueue, parent: QObject) -> None:
        super().__init__(parent)
        self.asked: list[tuple[str, QueuedRun]] = []  # the first is in the queue
        self._queue = queue
        queue.changed.connect(self._advance)
        queue.held.connect(self.drop_waiting)

    def add(self, action: str, job: QueuedRun) -> None:
        own = [each for _, each in self.asked]
        if any(each not in own for each in self._queue.having("running", "waiting", "checking")):
            raise Refused("The bench is busy with other runs. Let them finish, or abort them.")
        if len(own) > _MOST_AHEAD:
            raise Refused(f"{_MOST_AHEAD} actions are waiting already, so this one was left out.")
        self.asked.append((action, job))
        if not own:
            self._queue.run([job], by_hand=True)
        self.changed.emit()

    def drop_waiting(self) -> None:
        """The run under way goes on."""
        if self.asked:
            del self.asked[1:]
            self._queue.remove([job for _, job in self.asked if job.pending])
            self.changed.emit()

    def _advance(self) -> None:
        if not self.asked:
            return
        _, job = self.asked[0]
        if job in self._queue.jobs and (job.pending or job.state == "running"):
            return
        self.asked = self.asked[1:] if job.state == "finished" else []
        if self.asked:
            self._queue.run([self.asked[0][1]], by_hand=True)
        self.changed.emit()
