"""Checks and times runs on a bench's simulated counterpart, so that a running one is left alone."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple
from uuid import UUID

import numpy as np
from numpy.typing import ArrayLike

from instruments.bench import Bench
from instruments.core.clock import never
from instruments.core.errors import Aborted, Refused
from instruments.core.requests import Request
from instruments.safety.context import RunContext
from instruments.safety.exposure import Exposure
from labctl.benches.bench_file import BenchSpec
from labctl.benches.connect import open_spec
from labctl.running.dry_run import rehearse_on, stand_in_for
from labctl.running.spec import RunSpec
from labctl.services.jobs import QueuedRun, typed
from labctl.services.measuring import Connection
from labctl.services.outlines import WIDEST, Outline, outline, width_of
from labctl.services.process import Call, WindowLink
from procedures.framework.procedure import Procedure

_TRACING_TIME = 0.7  # seconds of this thread's work
_MOST_OUTLINED = 200  # requests


class Inspection(NamedTuple):
    values: dict[str, str]  # with every default filled in, as far as that got
    problem: str = ""
    exposure: Exposure | None = None
    outline: Outline | None = None
    better_bench: str = ""  # a simulated one, when the problem lies with this one


class Duration(NamedTuple):
    on_hardware: float
    on_this_bench: float
    extrapolated: bool


def inspect_jobs(connection: Connection, jobs: list[QueuedRun], call: Call) -> Inspection:
    return _inspector(connection, call).inspect(jobs, call.stop.is_set)


def exposure_of(connection: Connection, jobs: list[QueuedRun], call: Call) -> Exposure:
    return _inspector(connection, call).exposure(jobs)


def duration_of_first(connection: Connection, jobs: list[QueuedRun], call: Call) -> Duration | None:
    return _inspector(connection, call).duration(jobs[0], call.stop.is_set)


def outline_of_first(connection: Connection, jobs: list[QueuedRun], call: Call) -> Outline:
    return _inspector(connection, call).trace(jobs[0], call.stop.is_set)


def _inspector(connection: Connection, call: Call) -> "Inspector":
    if call.stop.is_set():
        raise Aborted("The answer is no longer wanted.")
    return call.keeper(_LatestInspector).of(connection)


class _LatestInspector:
    """Only one is kept, as its simulated array may be large."""

    def __init__(self, window: WindowLink) -> None:
        self._by_identity: dict[UUID, Inspector] = {}

    def of(self, connection: Connection) -> "Inspector":
        inspector = self._by_identity.get(connection.identity) or Inspector(connection.spec)
        self._by_identity = {connection.identity: inspector}
        return inspector

    def close(self) -> None:
        self._by_identity = {}


class Inspector:
    """Several threads may use it at once."""

    def __init__(self, spec: BenchSpec) -> None:
        self._is_simulated_here = spec.emulated
        self._spec = spec
        self._opened: dict[str, Bench] = {}  # by the procedures' usual benches
        self._using_bench = threading.Lock()
        self._suited: dict[type[Procedure], bool] = {}

    def inspect(self, jobs: list[QueuedRun], unwanted: Callable[[], bool] = never) -> Inspection:
        """The first job's values and waveform, and the stress of them all."""
        values: dict[str, str] = {}
        requests: list[Request] = []

        def look(number: int, procedure: Procedure) -> None:
            if unwanted():
                raise Aborted("The form has changed.")
            if number == 1:
                values.update(typed(jobs[0].kind, procedure.values()))
                requests.extend(islice(procedure.plan(), _MOST_OUTLINED))

        try:
            exposure = self.exposure(jobs, look)
        except Refused as error:
            return Inspection(values, str(error), better_bench=self._better_bench(jobs))
        return Inspection(values, "", exposure, outline(requests)._replace(in_order=False))

    def exposure(
        self, jobs: list[QueuedRun], look: Callable[[int, Procedure], None] | None = None
    ) -> Exposure:
        each = []
        for number, job in enumerate(jobs, 1):
            try:
                with _bound(job, self._bench(job.kind)) as procedure:
                    if look:
                        look(number, procedure)
                    with self._using_bench:
                        each.append(procedure.check())
            except Refused as error:
                where = f"Run {number} of {len(jobs)}: " if len(jobs) > 1 else ""
                raise Refused(f"{where}{error}") from None
        return sum(each, Exposure())

    def duration(self, job: QueuedRun, unwanted: Callable[[], bool]) -> Duration | None:
        """None if it is no longer wanted, or the run gives nothing to go by."""
        with self._open(job.kind) as bench:
            done = rehearse_on(bench, RunSpec(job.kind, job.values, labels=job.labels), unwanted)
        if done.ended_early or unwanted() or math.isnan(done.spent.bench_time):
            return None
        hardware, simulation = done.spent.bench_time, done.spent.processor_time
        here = simulation if self._is_simulated_here else hardware
        return Duration(hardware, here, done.is_extrapolated)

    def trace(self, job: QueuedRun, unwanted: Callable[[], bool] = never) -> Outline:
        """The requests that the run really makes, from its start until the preview is full."""
        requests: list[Request] = []
        width = 0

        def note(request: Request) -> None:
            nonlocal width
            requests.append(request)
            width += width_of(request)

        def should_stop() -> bool:
            return unwanted() or width > WIDEST or time.thread_time() > deadline

        with self._open(job.kind) as bench, _bound(job, bench) as procedure:
            procedure.sink, deadline = _Discard(), time.thread_time() + _TRACING_TIME
            try:
                with bench.running(RunContext(should_stop, procedure.may_form, note_request=note)):
                    procedure.perform()
            except Aborted:
                return outline(requests)._replace(goes_on=True)
        return outline(requests)

    def _better_bench(self, jobs: list[QueuedRun]) -> str:
        """The one that the values ask for, or the usual one if even the defaults are refused."""
        kind = jobs[0].kind
        asked = (job.default_bench for job in jobs if job.default_bench != kind.default_bench)
        bench = next(asked, kind.default_bench)
        if not self._spec.layout.simulated or bench == self._spec.layout.name:
            return ""
        return "" if bench == kind.default_bench and self._suits(kind) else bench

    def _suits(self, kind: type[Procedure]) -> bool:
        if kind not in self._suited:
            try:
                self.exposure([QueuedRun(kind, {})])
                self._suited[kind] = True
            except Refused:
                self._suited[kind] = False
        return self._suited[kind]

    def _bench(self, kind: type[Procedure]) -> Bench:
        key = "" if self._is_simulated_here else kind.default_bench
        with self._using_bench:
            if key not in self._opened:
                self._opened[key] = self._open(kind)
            return self._opened[key]

    def _open(self, kind: type[Procedure]) -> Bench:
        return open_spec(stand_in_for(self._spec, kind), 0)


@contextmanager
def _bound(job: QueuedRun, bench: Bench) -> Iterator[Procedure]:
    """A procedure refers to itself, and would keep its data set until the next full collection."""
    procedure = job.kind.__new__(job.kind)
    try:
        job.kind.__init__(procedure, bench, **job.values)
        yield procedure
    finally:
        vars(procedure).clear()


class _Discard:
    def record(self, stream: str, /, **columns: ArrayLike) -> None:
        pass

    def log(self, message: str) -> None:
        pass

    def note_temperature(self) -> None:
        pass

    def checkpoint(self, state: Mapping[str, ArrayLike], rng: np.random.Generator) -> None:
        pass
