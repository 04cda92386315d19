"""A note, which goes to the run that it was typed for and to no other."""

from functools import partial

from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QLineEdit, QWidget

from instruments.core.errors import LabctlError
from labctl.gui.bench.station import Station
from labctl.gui.queue.run_queue import RunQueue
from labctl.gui.widgets import button, label, row
from labctl.services.jobs import QueuedRun
from labctl.services.notes import add_note


class NoteField(QWidget):
    """Typed during a run, it is added to that run. Otherwise it goes with the next one."""

    problem = pyqtSignal(str)
    told = pyqtSignal(str)

    def __init__(self, station: Station, queue: RunQueue) -> None:
        super().__init__()
        self._station = station
        self._subject: QueuedRun | None = None  # the run during which the typing began
        self._last: QueuedRun | None = None  # of the device that is named now
        self.title, self.text = label(), QLineEdit()
        self.title.setMinimumWidth(self.fontMetrics().horizontalAdvance("Note on next run"))
        self.text.setAccessibleName("notes")
        self.to_last = button("Add to last run", self._add_to_last)
        self.setLayout(row(self.title, self.text, self.to_last, grow=self.text))
        self._was_empty = True
        self.text.textChanged.connect(self._typed)
        self.text.editingFinished.connect(self.deliver)
        queue.accepted.connect(self._taken)
        station.started.connect(self._describe)
        station.ended.connect(self._ended)
        self._describe()

    def for_next_run(self) -> str:
        return "" if self._subject else self.text.text()

    def deliver(self) -> None:
        """Store a note on a run that has ended by now."""
        if self._subject and self._subject.state != "running":
            self._store(self._subject)

    def leave_device(self) -> None:
        """What was typed before another device is named is about the last one."""
        self._add_to_last()
        self._last = None
        self._describe()

    def _typed(self, text: str) -> None:
        if self._was_empty or not text:
            self._subject = self._station.job if text else None
        self._was_empty = not text
        self._describe()

    def _taken(self, jobs: list[QueuedRun]) -> None:
        if any(job.labels.notes == self.for_next_run() != "" for job in jobs):
            self.text.clear()

    def _ended(self, job: QueuedRun) -> None:
        self._last = job if job.path else self._last
        if not self.text.hasFocus():
            self.deliver()
        self._describe()

    def _add_to_last(self) -> None:
        if self._subject:
            self.deliver()
        elif self._last and self.text.text():
            self._store(self._last)

    def _store(self, job: QueuedRun) -> None:
        note, path, self._subject = self.text.text(), job.path, None
        if path is None:  # the run never began, so the note waits for the next
            self._describe()
            return

        def failed(error: LabctlError) -> None:
            self.problem.emit(f"The note '{note}' was not stored. {error}")

        self.text.clear()
        self._station.computing.compute(
            partial(add_note, path, note),
            lambda _: self.told.emit(f"The note was added to {path.name}."),
            failed,
        )

    def _describe(self) -> None:
        is_for_this = self._subject or (self._station.job and not self.text.text())
        self.title.setText(f"Note on {'this' if is_for_this else 'next'} run")
        self.to_last.setEnabled(bool(self._last and self.text.text() and not self._subject))
