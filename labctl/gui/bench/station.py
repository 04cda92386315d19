"""The bench, as the window sees it. Another process talks to the instruments."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from PyQt6.QtCore import QObject, pyqtSignal

from instruments.core.errors import Aborted, InstrumentError, LabctlError, OutputsUnknown, Refused
from labctl.benches.bench_file import BenchSpec
from labctl.benches.driver_spec import Finding
from labctl.gui.bench.operator_dialogs import OperatorDialogs
from labctl.gui.plots.feed import Feed
from labctl.gui.worker import Failed, ProcessEnded, Ticket, Worker
from labctl.services import measuring
from labctl.services.jobs import QueuedRun
from labctl.services.live_news import Progress, Rows, RunBegan
from labctl.services.measuring import BenchWarning, Connection, Question, Reminder
from labctl.services.messages import Farewell
from labctl.services.process import Call
from labctl.services.queued_recipe import QueuedRecipe, StepBegan, StepEnded
from labctl.storage import file_names

T = TypeVar("T")

_BUSY = "The bench is busy. Let it finish, or abort the run"


class Station(QObject):
    changed = pyqtSignal()  # the connection, or the health of its instruments
    folder_changed = pyqtSignal(Path)
    started = pyqtSignal(Feed)
    ended = pyqtSignal(QueuedRun)
    found = pyqtSignal(Finding)  # by `examine`
    step_began = pyqtSignal(QueuedRun)  # a run of a recipe, which `ended` tells of in turn
    made_safe = pyqtSignal(str)
    problem = pyqtSignal(str)
    unsafe = pyqtSignal(str)

    def __init__(self, parent: QObject, seed: int | None = None) -> None:
        super().__init__(parent)
        self.connection: Connection | None = None
        self.connecting = ""
        self.examined: BenchSpec | None = None  # the bench that is being checked
        self.fault = ""  # the last instrument error, until the bench answers again
        self.unconfirmed: set[str] = set()  # benches whose outputs may still be on
        self.job: QueuedRun | None = None
        self.recipe: QueuedRecipe | None = None  # it has the bench, also between its runs
        self.feed: Feed | None = None
        self.folder: Path = file_names.RUNS_FOLDER  # where the next run is stored
        self.measuring = Worker("measuring", self)
        self.computing = Worker("computing", self)  # for all that does not need the bench
        self.operator = OperatorDialogs(parent, self.measuring.answer)
        self._seed = seed
        self._name = ""
        self._turning_off = False
        self._may_be_heated = False  # a run has begun since the heater was sent to rest
        self._stoppable: Ticket | None = None
        self._enquiry: Ticket | None = None
        self.measuring.news.connect(self._hear)
        self.measuring.lost.connect(self._lose_bench)
        self.share_plugins()

    @property
    def idle(self) -> bool:
        return not (self.job or self.recipe or self.connecting or self.examined)

    def connect_to(self, name: str) -> None:
        if not self.idle:
            self.problem.emit(f"{_BUSY}, then connect.")
            return
        self.abort()
        self.connection, self.connecting, self.fault = None, name, ""
        self.changed.emit()
        self._disconnect()
        self._name = name
        task = partial(measuring.connect, name, self._seed)
        self.measuring.submit(task, self._connected, self._not_connected)

    def store_in(self, folder: Path) -> None:
        """Make this the data folder. A run that is under way stays where it began."""
        if (folder := folder.resolve()) == self.folder.resolve():
            return
        if folder.exists() and not os.access(folder, os.W_OK):
            self.problem.emit(f"{folder} is read-only, so new runs still go to {self.folder}.")
            return
        self.folder = folder
        self.folder_changed.emit(folder)

    def run(self, job: QueuedRun) -> None:
        self.abort()  # ends any wait for the sample to come to rest
        self.job, self._may_be_heated = job, True
        task = partial(measuring.measure, job, self.folder)
        self._stoppable = self.measuring.submit(task, self._end, self._fail)

    def enquire(
        self, ask: Callable[[Call], T], done: Callable[[T], object], failed: Failed
    ) -> None:
        """Put questions to instruments, between runs. `ask` must turn nothing on."""
        if self.idle:
            self._enquiry = self.measuring.submit(ask, done, failed)
        else:
            failed(Refused(f"{_BUSY}, then try again."))

    def examine(
        self,
        spec: BenchSpec,
        task: Callable[[Call], T],
        done: Callable[[T], object],
        failed: Failed,
    ) -> None:
        """Leave the connected bench, for a task that opens this one and closes it again."""

        def finish(tell: Callable[[Any], object], outcome: object) -> None:
            if isinstance(outcome, OutputsUnknown):
                self._report(outcome)
            self.examined = None
            self.changed.emit()
            tell(outcome)

        if not self.idle:
            failed(Refused(f"{_BUSY}, then try again."))
            return
        self.abort()
        self.connection, self.examined, self.fault = None, spec, ""
        self.changed.emit()
        self._disconnect()
        self._name = spec.layout.name
        self._stoppable = self.measuring.submit(
            task, partial(finish, done), partial(finish, failed)
        )

    def run_recipe(
        self,
        recipe: QueuedRecipe,
        task: Callable[[Call], T],
        done: Callable[[T], object],
        stopped: Failed,
    ) -> None:
        def finished(outcome: T) -> None:
            self.recipe = None
            done(outcome)

        def failed(error: LabctlError) -> None:
            if self.job:  # its process has died
                self.job.state, self.job.problem = "failed", str(error)
                self._release()
            if not isinstance(error, Aborted):
                self._report(error)
            self.recipe = None
            stopped(error)

        self.abort()
        self.recipe, self._may_be_heated = recipe, True
        self._stoppable = self.measuring.submit(task, finished, failed)

    def check(
        self,
        task: Callable[[Connection, list[QueuedRun], Call], T],
        jobs: list[QueuedRun],
        done: Callable[[T], object],
        failed: Failed,
        lane: str = "",
    ) -> Ticket:
        """On the connected bench's simulated counterpart. Each procedure has a lane of its own, so
        that one which is loading its data holds up no other."""
        assert self.connection
        order = partial(task, self.connection, jobs)
        return self.computing.submit(order, done, failed, lane or f"checks of {jobs[0].kind.name}")

    def share_plugins(self) -> None:
        """Both processes load them now, so that what is checked and what runs is the same code."""
        for worker in (self.measuring, self.computing):
            worker.compute(tuple, _ignore, self._report)

    def abort(self) -> None:
        for ticket in filter(None, (self._stoppable, self._enquiry)):
            ticket.stop()

    def outputs_off(self) -> None:
        self.abort()
        if not self._turning_off:
            self._turning_off = True
            done = partial(self._turned_off, self.examined is not None)
            self.measuring.submit(measuring.make_safe, done, self._not_turned_off)

    def rest_heater(self) -> None:
        if self._may_be_heated and self.connection:
            self._may_be_heated = False
            self.measuring.submit(measuring.rest_heater, _ignore, self._report)

    def come_to_rest(self, then: Callable[[], object]) -> None:
        """Calls `then` once the sample may be probed, unless something else is asked for first."""

        def arrived(_: None) -> None:
            if not ticket.stopped:
                then()

        def failed(error: LabctlError) -> None:
            if not isinstance(error, Aborted):
                self._report(error)

        self._stoppable = ticket = self.measuring.submit(measuring.come_to_rest, arrived, failed)

    def close(self, then: Callable[[], object]) -> None:
        """Calls `then` once the run's file is closed and the bench is released."""
        self.abort()
        self._disconnect(then)

    def end(self) -> None:
        """The same as `close`, for when no event loop is left."""
        self.abort()
        self.measuring.end()
        self.computing.end()
        if (farewell := self.measuring.farewell) and farewell.error:
            self._report(farewell.error)

    def _disconnect(self, then: Callable[[], object] = lambda: None) -> None:
        name = self._name

        def failed(error: LabctlError) -> None:
            self._report(error, left=name)
            then()

        self.measuring.submit(measuring.disconnect, lambda _: then(), failed)

    def _hear(self, news: object) -> None:
        match news:
            case RunBegan() if self.job:
                self.feed, self.job.path = Feed(news), news.path
                self.started.emit(self.feed)
            case Rows() if self.feed:
                self.feed.accept(news)
            case Progress() if self.feed and self.job:
                self.feed.progress, self.job.path = news, news.path
            case Finding():
                self.found.emit(news)
            case StepBegan(job):
                self.job = job
                self.step_began.emit(job)
            case StepEnded(state, problem) if self.job:
                problem = self.job.reworded(problem)
                self.job.state, self.job.problem = state, problem
                self._release()
                if problem:
                    self.problem.emit(problem)
            case BenchWarning(text):
                self.problem.emit(text)
            case Question(text, answers):
                self.operator.ask(text, answers)
            case Reminder(text):
                self.operator.remind(text)

    def _lose_bench(self, farewell: Farewell | None) -> None:
        """A process that dies leaves real instruments to their guardian, which cannot tell us."""
        spec = self.connection.spec if self.connection else self.examined
        was_emulated = spec.emulated if spec else self._name.startswith("sim:")
        was_open = self.connection is not None or bool(self.connecting or self.examined)
        self.connection = None
        self.operator.ask("", ())
        self.changed.emit()
        if farewell and farewell.error:
            self._report(farewell.error)
        elif was_open and not (farewell or was_emulated):
            text = (
                "OUTPUTS MAY STILL BE ON, as the measuring process has died. Its guardian is "
                "turning them off. Press Connect to confirm that."
            )
            self._report(OutputsUnknown(text))
        elif was_open:
            self.problem.emit("The measuring process has ended. Press Connect to go on.")

    def _connected(self, connection: Connection | None) -> None:
        self.connection, self.connecting = connection, ""
        self.changed.emit()
        if connection and connection.name in self.unconfirmed:
            self._confirm_safe(connection.name)

    def _not_connected(self, error: LabctlError) -> None:
        self._connected(None)
        self._report(error)

    def _turned_off(self, was_examining: bool, bench: str | None) -> None:
        """A check closes its bench itself, and says how that went."""
        self._turning_off = False
        if bench:
            self._confirm_safe(bench)
        elif not was_examining:
            self.problem.emit("No bench is connected, so nothing was turned off.")

    def _not_turned_off(self, error: LabctlError) -> None:
        self._turning_off = False
        self._report(error)

    def _confirm_safe(self, bench: str) -> None:
        self.unconfirmed.discard(bench)
        self._set_fault("")
        self.made_safe.emit(bench)

    def _end(self, status: str) -> None:
        assert self.job
        self.job.state = "finished" if status == "finished" else "aborted"
        self._set_fault("")
        self._release()

    def _fail(self, error: LabctlError) -> None:
        assert self.job
        if isinstance(error, Aborted):
            self.job.state = "aborted"
        else:
            if type(error) is Refused:
                error = Refused(self.job.reworded(str(error)))
            self.job.state, self.job.problem = "failed", str(error)
            self._report(error)
        self._release()

    def _release(self) -> None:
        job, self.job, self.feed = self.job, None, None
        self.ended.emit(job)

    def _report(self, error: LabctlError, left: str = "") -> None:
        """The lamps of the present bench show no fault of one that was `left`."""
        if isinstance(error, ProcessEnded):  # `_lose_bench` has said so
            return
        if isinstance(error, OutputsUnknown):
            self.unconfirmed.add(left or self._name)
        if isinstance(error, InstrumentError) and not left:
            self._set_fault(str(error))
        (self.unsafe if isinstance(error, OutputsUnknown) else self.problem).emit(str(error))

    def _set_fault(self, text: str) -> None:
        if text != self.fault:
            self.fault = text
            self.changed.emit()


def _ignore(outcome: object) -> None:
    pass
