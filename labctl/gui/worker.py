"""A process that works for the window, as the window sees it."""

import itertools
import multiprocessing
import pickle
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, TypeVar

from PyQt6.QtCore import QObject, Qt, pyqtSignal

from instruments.core.errors import LabctlError
from labctl.plugins.loading import LOADED
from labctl.services.messages import (
    MAIN_LANE,
    Dismissal,
    Farewell,
    OperatorAnswer,
    Order,
    Outcome,
    Stop,
)
from labctl.services.process import Call, serve, without_call

T = TypeVar("T")
Failed = Callable[[LabctlError], object]


class ProcessEnded(LabctlError):
    """A process that worked for the window ended before its task did."""


@dataclass(eq=False)
class Ticket:
    """Stands for one task. A task that is stopped still gives its outcome."""

    _send_stop: Callable[[], object]
    stopped: bool = False

    def stop(self) -> None:
        self.stopped = True
        self._send_stop()


class _Result(NamedTuple):
    number: int
    value: object
    error: LabctlError | None


def _unpacked(message: object) -> object:
    if not isinstance(message, Outcome):
        return message
    try:
        value = None if message.error else pickle.loads(message.value)
    except Exception as error:
        return _Result(message.number, None, LabctlError(f"A result cannot be read: {error}"))
    return _Result(message.number, value, message.error)


def start_process() -> tuple[Connection, Callable[[], object]]:
    """Returns our end of the pipe, and a call that waits for the process to end."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=serve, args=[theirs])
    with theirs:
        process.start()
    return ours, process.join


class Worker(QObject):
    """Sends tasks to its process, and starts a new one if that has ended.

    A task is a module's function, or a `partial` of one. Outcomes and news arrive on the window's
    thread.
    """

    news = pyqtSignal(object)
    lost = pyqtSignal(object)  # the process's Farewell, or None if it died
    _received = pyqtSignal(object, object)

    def __init__(self, purpose: str, parent: QObject) -> None:
        super().__init__(parent)
        self.farewell: Farewell | None = None
        self._purpose = purpose
        self._numbers = itertools.count()
        self._pending: dict[int, tuple[Callable[[Any], object], Failed]] = {}
        self._pipe: Connection | None = None
        self._ended = False
        self._received.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    @property
    def busy(self) -> bool:
        return bool(self._pending)

    def submit(
        self,
        task: Callable[[Call], T],
        done: Callable[[T], object],
        failed: Failed,
        lane: str = MAIN_LANE,
    ) -> Ticket:
        number, packed = next(self._numbers), pickle.dumps(task)
        if not self._ended:
            if self._pipe is None:
                self._start()
            self._pending[number] = done, failed
            self._send(Order(number, lane, list(LOADED), packed))
        return Ticket(partial(self._send, Stop(number)))

    def compute(
        self,
        function: Callable[[], T],
        done: Callable[[T], object],
        failed: Failed,
        lane: str = MAIN_LANE,
    ) -> Ticket:
        """For a function that knows nothing of the window. Once begun, it cannot be stopped."""
        return self.submit(partial(without_call, function), done, failed, lane)

    def answer(self, text: str) -> None:
        self._send(OperatorAnswer(text))

    def end(self) -> None:
        """Drop the tasks that have not begun, and wait for the main lane's task in hand."""
        self._ended = True
        self._pending.clear()
        self._send(Dismissal())
        self._retire()

    def _start(self) -> None:
        self._pipe, self._join = start_process()
        self.farewell = None
        self._reader = threading.Thread(target=self._read, args=[self._pipe], daemon=True)
        self._reader.start()

    def _retire(self) -> None:
        if pipe := self._pipe:
            self._pipe = None
            self._reader.join()
            pipe.close()
            self._join()

    def _send(self, message: object) -> None:
        if self._pipe:
            with suppress(OSError):  # the reader reports a process that has ended
                self._pipe.send(message)

    def _read(self, pipe: Connection) -> None:
        with suppress(EOFError, OSError):
            while not isinstance(message := pipe.recv(), Farewell):
                self._received.emit(pipe, _unpacked(message))
            self.farewell = message
        self._received.emit(pipe, None)

    def _deliver(self, pipe: Connection, message: object) -> None:
        if pipe is not self._pipe:
            return
        if message is None:
            self._give_up()
        elif isinstance(message, _Result):
            done, failed = self._pending.pop(message.number)
            failed(message.error) if message.error else done(message.value)
        else:
            self.news.emit(message)

    def _give_up(self) -> None:
        self._retire()
        unfinished, self._pending = self._pending, {}
        self.lost.emit(self.farewell)
        for _, failed in unfinished.values():
            failed(ProcessEnded(f"The process that does the {self._purpose} has ended."))
