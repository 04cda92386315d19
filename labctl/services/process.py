"""A process that performs the window's tasks, and finishes the one in hand if the window dies."""

import gc
import pickle
import signal
import threading
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from queue import Empty, SimpleQueue
from typing import Protocol, TypeVar, cast

from instruments.core.errors import (
    Aborted,
    InstrumentError,
    LabctlError,
    OutputsUnknown,
    Refused,
    Terminated,
)
from labctl.plugins.loading import load_plugin
from labctl.services.messages import (
    MAIN_LANE,
    Dismissal,
    Farewell,
    OperatorAnswer,
    Order,
    Outcome,
    Stop,
)

_IDLE = 2.0  # seconds after a task, when a collection of garbage delays nothing
_BACKLOG = 100  # messages that a frozen window has not read
_LAST_WORDS = 5.0  # seconds
_EXPECTED = (OutputsUnknown, InstrumentError, Aborted, Refused, LabctlError)


class Keeper(Protocol):
    """Holds what lasts from one task to the next, such as an open bench."""

    def __init__(self, window: "WindowLink") -> None: ...

    def close(self) -> None: ...


K = TypeVar("K", bound=Keeper)
T = TypeVar("T")


class WindowLink:
    """The window, as a task sees it. Nothing here waits for the window."""

    def __init__(self, pipe: Connection) -> None:
        self.gone = threading.Event()
        self.answers: SimpleQueue[str] = SimpleQueue()
        self._pipe = pipe
        self._outbox: SimpleQueue[bytes] = SimpleQueue()
        self._sender = threading.Thread(target=self._send, name="sender", daemon=True)
        self._sender.start()

    def tell(self, news: object) -> None:
        self._outbox.put(pickle.dumps(news, pickle.HIGHEST_PROTOCOL))

    def show(self, news: object) -> None:
        """For news that is only looked at. It is dropped when the window cannot keep up."""
        if not self.gone.is_set() and self._outbox.qsize() < _BACKLOG:
            self.tell(news)

    def close(self) -> None:
        self._outbox.put(b"")
        self._sender.join(_LAST_WORDS)

    def _send(self) -> None:
        while message := self._outbox.get():
            with suppress(OSError):
                self._pipe.send_bytes(message)


@dataclass(frozen=True)
class Call:
    """What every task is given."""

    window: WindowLink
    stop: threading.Event
    _service: "_Service"

    def keeper(self, kind: type[K]) -> K:
        """The process's one keeper of this kind. It is closed when the process ends."""
        return self._service.keeper(kind)


Task = Callable[[Call], object]
_Lane = SimpleQueue[Order | None]


def without_call(function: Callable[[], T], call: Call) -> T:
    if call.stop.is_set():
        raise Aborted("The task was stopped before it began.")
    return function()


def serve(pipe: Connection) -> None:
    """Perform orders until the window closes or dies."""
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the window gets it too, and passes it on
    _Service(pipe).run()


class _Service:
    def __init__(self, pipe: Connection) -> None:
        self._pipe, self._window = pipe, WindowLink(pipe)
        self._lanes = {MAIN_LANE: _Lane()}
        self._stops: dict[int, threading.Event] = {}
        self._keepers: dict[type[Keeper], Keeper] = {}
        self._loading, self._making_keeper = threading.Lock(), threading.Lock()
        self._closing = ExitStack()

    def run(self) -> None:
        threading.Thread(target=self._listen, name="listener", daemon=True).start()
        farewell = Farewell()
        try:
            with self._closing, suppress(Terminated):
                self._work(self._lanes[MAIN_LANE])
        except Exception as error:
            farewell = Farewell(_portable(error))
        self._window.tell(farewell)
        self._window.close()

    def keeper(self, kind: type[K]) -> K:
        with self._making_keeper:
            if kind not in self._keepers:
                self._keepers[kind] = kind(self._window)
                self._closing.callback(self._keepers[kind].close)
            return cast(K, self._keepers[kind])

    def _listen(self) -> None:
        with suppress(EOFError, OSError):
            while not isinstance(message := self._pipe.recv(), Dismissal):
                match message:
                    case Order():
                        self._stops[message.number] = threading.Event()
                        self._lane(message.lane).put(message)
                    case Stop(number) if stop := self._stops.get(number):
                        stop.set()
                    case OperatorAnswer(text):
                        self._window.answers.put(text)
        self._window.gone.set()
        for lane in self._lanes.values():
            lane.put(None)

    def _lane(self, name: str) -> _Lane:
        if name not in self._lanes:
            self._lanes[name] = lane = _Lane()
            threading.Thread(target=self._work, args=[lane], name=name, daemon=True).start()
        return self._lanes[name]

    def _work(self, lane: _Lane) -> None:
        order = lane.get()
        while order and not self._window.gone.is_set():
            self._perform(order)
            try:
                order = lane.get(timeout=_IDLE)
            except Empty:
                gc.collect()  # procedures and benches refer to themselves, and hold large arrays
                order = lane.get()

    def _perform(self, order: Order) -> None:
        try:
            with self._loading:
                for path in order.plugins:
                    load_plugin(path)
            task: Task = pickle.loads(order.task)
            value = task(Call(self._window, self._stops[order.number], self))
            self._window.tell(Outcome(order.number, pickle.dumps(value, pickle.HIGHEST_PROTOCOL)))
        except BaseException as error:  # a user's procedure may even call sys.exit
            self._window.tell(Outcome(order.number, error=_portable(error)))
            if isinstance(error, Terminated):
                raise
        finally:
            del self._stops[order.number]


def _portable(error: BaseException) -> LabctlError:
    """Not every exception can be pickled."""
    if isinstance(error, Terminated):
        return Aborted("The process was told to end.")
    for kind in _EXPECTED:
        if isinstance(error, kind):
            return kind(str(error))
    return LabctlError(explain(error))


def explain(error: BaseException) -> str:
    """An expected error is already a sentence. Any other also goes to the console in full."""
    if isinstance(error, LabctlError):
        return str(error)
    traceback.print_exception(error)
    return f"{type(error).__name__}: {error}"
