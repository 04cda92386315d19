"""The one thread that talks to the bench."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from PyQt6.QtCore import QObject, pyqtSignal

from instruments.bench import Bench
from instruments.core.clock import never
from instruments.core.errors import Aborted, InstrumentError, OutputsUnknown, Refused
from labctl.benches.bench_file import BenchSpec, read_bench
from labctl.benches.connect import open_spec
from labctl.benches.driver_spec import end_heating
from labctl.gui.background import Background, explain
from labctl.gui.bench.garbage_collection import GarbageCollector
from labctl.gui.bench.inspection import Inspector
from labctl.gui.bench.operator_dialogs import WindowOperator
from labctl.gui.bench.simulation_throttle import ThrottlingStop
from labctl.gui.jobs import QueuedRun
from labctl.gui.plots.feed import Feed
from labctl.running.runner import RunHooks, carry_out
from labctl.running.sessions import Session
from labctl.running.spec import RunSpec
from labctl.storage.reader import Run
from procedures.framework.procedure import Procedure


@dataclass(frozen=True, eq=False)
class Connection:
    """What the window may know of an open bench without touching it."""

    name: str
    spec: BenchSpec
    instruments: dict[str, str]
    array_shape: tuple[int, int, int] | None  # layers, rows, columns
    inspector: Inspector

    @property
    def simulated(self) -> bool:
        return self.spec.layout.simulated


class BenchWorker(QObject):
    changed = pyqtSignal()  # the connection, or the health of its instruments
    started = pyqtSignal(Feed)
    ended = pyqtSignal(QueuedRun)
    made_safe = pyqtSignal(str)
    problem = pyqtSignal(str)
    unsafe = pyqtSignal(str)

    def __init__(self, parent: QObject, seed: int | None = None) -> None:
        super().__init__(parent)
        self.connection: Connection | None = None
        self.connecting = ""
        self.fault = ""  # the last instrument error, until the bench answers again
        self.unconfirmed: set[str] = set()  # benches whose outputs may still be on
        self.job: QueuedRun | None = None
        self.feed: Feed | None = None
        self._checks: dict[str, Background] = {}
        self._seed = seed
        self._name = ""
        self._turning_off = False
        self._may_be_heated = False  # a run has begun since the heater was sent to rest
        self._stop = threading.Event()
        self._worker = Background("bench", self, must_finish=True)
        self._bench: Bench | None = None  # only the worker uses it
        self._opened_as = ""
        self.operator = WindowOperator(parent)
        self.tidier = GarbageCollector(self)

    @property
    def idle(self) -> bool:
        return self.job is None and not self.connecting

    def connect_to(self, name: str) -> None:
        if not self.idle:
            self.problem.emit("The bench is busy. Let it finish, or abort the run, then connect.")
            return
        self._stop.set()
        self.connection, self.connecting, self.fault = None, name, ""
        self.changed.emit()
        self._worker.submit(self._close, lambda _: None, partial(self._report, bench=self._name))
        self._name = name
        self._worker.submit(partial(self._open, name), self._connected, self._not_connected)

    def run(self, job: QueuedRun) -> None:
        self._stop.set()  # ends any wait for the sample to come to rest
        emulated = self.connection is not None and self.connection.spec.emulated
        self.job, self._stop = job, ThrottlingStop() if emulated else threading.Event()
        self._may_be_heated = True
        self._worker.submit(partial(self._execute, job, self._stop), self._end, self._fail)

    def checks_of(self, job: QueuedRun) -> Background:
        """A thread for each procedure, so that one which is loading its data holds up no other."""
        if job.kind.name not in self._checks:
            self._checks[job.kind.name] = Background("checks", self)
        return self._checks[job.kind.name]

    def abort(self) -> None:
        self._stop.set()

    def outputs_off(self) -> None:
        self._stop.set()
        if not self._turning_off:
            self._turning_off = True
            self._worker.submit(self._make_safe, self._turned_off, self._not_turned_off)

    def rest_heater(self) -> None:
        if self._may_be_heated:
            self._may_be_heated = False
            self._worker.submit(self._rest, lambda _: None, self._report)

    def come_to_rest(self, then: Callable[[], object]) -> None:
        """Calls `then` once the sample may be probed, unless something else is asked for first."""
        self._stop = stop = threading.Event()

        def arrived(_: None) -> None:
            if not stop.is_set():
                then()

        def failed(error: BaseException) -> None:
            if not isinstance(error, Aborted):
                self._report(error)

        self._worker.submit(partial(self._come_to_rest, stop), arrived, failed)

    def close(self, then: Callable[[], object]) -> None:
        """Calls `then` once the run's file is closed and the bench is released."""
        self._stop.set()
        self._worker.submit(self._close, lambda _: None, self._report)
        self._worker.submit(lambda: None, lambda _: then(), self._report)

    def end(self) -> None:
        """The same as `close`, for when no event loop is left."""
        self._stop.set()
        self._worker.end()
        self._close()

    # On the worker's thread.

    def _open(self, name: str) -> Connection:
        spec = read_bench(name)
        self._bench = bench = open_spec(spec, self._seed, warn=self._warn, operator=self.operator)
        self._opened_as = name
        return Connection(
            name,
            spec,
            {key: instrument.identity for key, instrument in bench.instruments.items()},
            _stack_of(bench, spec) if bench.has("array") else None,
            Inspector(spec),
        )

    def _close(self) -> None:
        bench, self._bench = self._bench, None
        if bench:
            bench.close()

    def _make_safe(self) -> str | None:
        if self._bench is None:
            return None
        try:
            self._bench.make_safe()
        except OutputsUnknown:
            with suppress(InstrumentError):  # the alarm matters more
                self._rest()
            raise
        self._rest()
        return self._opened_as

    def _rest(self) -> None:
        if self._bench and self._bench.has("thermal"):
            end_heating(self._bench.thermal)

    def _come_to_rest(self, stop: threading.Event) -> None:
        if (bench := self._bench) and bench.has("thermal"):
            bench.clock.should_stop = stop.is_set
            try:
                bench.thermal.come_to_rest()
            finally:
                bench.clock.should_stop = never

    def _warn(self, text: str) -> None:
        self._worker.post(partial(self.problem.emit, text))

    def _execute(self, job: QueuedRun, stop: threading.Event) -> Run:
        if self._bench is None:
            raise Refused("No bench is connected. Choose one and press Connect.")
        if stop.is_set():
            raise Aborted("The run was stopped before it began.")

        def announce(procedure: Procedure, session: Session) -> None:
            self._worker.post(partial(self._begin, Feed(procedure, session)))

        spec = RunSpec(job.kind, job.values, self._bench, job.labels)
        return carry_out(spec, RunHooks(on_start=announce, stop=stop, progress=False))

    # On the window's thread.

    def _connected(self, connection: Connection | None) -> None:
        self.connection, self.connecting = connection, ""
        self.changed.emit()
        self.tidier.bench_closed()
        if connection and connection.name in self.unconfirmed:
            self._confirm_safe(connection.name)

    def _not_connected(self, error: BaseException) -> None:
        self._connected(None)
        self._report(error)

    def _turned_off(self, bench: str | None) -> None:
        self._turning_off = False
        if bench is None:
            self.problem.emit("No bench is connected, so nothing was turned off.")
        else:
            self._confirm_safe(bench)

    def _not_turned_off(self, error: BaseException) -> None:
        self._turning_off = False
        self._report(error)

    def _confirm_safe(self, bench: str) -> None:
        self.unconfirmed.discard(bench)
        self._set_fault("")
        self.made_safe.emit(bench)

    def _begin(self, feed: Feed) -> None:
        assert self.job
        self.feed, self.job.path = feed, feed.path
        self.started.emit(feed)

    def _end(self, run: Run) -> None:
        assert self.job
        self.job.state = "finished" if run.status == "finished" else "aborted"
        self._set_fault("")
        self._release()

    def _fail(self, error: BaseException) -> None:
        assert self.job
        if isinstance(error, Aborted):
            self.job.state = "aborted"
        else:
            self.job.state, self.job.problem = "failed", self._report(error)
        self._release()

    def _release(self) -> None:
        if self.job and self.feed:
            self.job.path = self.feed.path  # its folder may have been moved meanwhile
        job, self.job, self.feed = self.job, None, None
        self.ended.emit(job)
        self.tidier.soon()

    def _report(self, error: BaseException, bench: str = "") -> str:
        text = explain(error)
        if isinstance(error, OutputsUnknown):
            self.unconfirmed.add(bench or self._name)
        if isinstance(error, InstrumentError):
            self._set_fault(text)
        (self.unsafe if isinstance(error, OutputsUnknown) else self.problem).emit(text)
        return text

    def _set_fault(self, text: str) -> None:
        if text != self.fault:
            self.fault = text
            self.changed.emit()


def _stack_of(bench: Bench, spec: BenchSpec) -> tuple[int, int, int]:
    layers = spec.file.bulk_array.layers if spec.file.bulk_array else 1
    rows, columns = bench.array.shape
    return layers, rows // layers, columns
