"""The tasks of the measuring process, which alone talks to the bench."""

import sys
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from queue import Empty
from typing import NamedTuple
from uuid import UUID, uuid4

from instruments.bench import Bench
from instruments.core.clock import never
from instruments.core.errors import Aborted, InstrumentError, OutputsUnknown, Refused
from labctl.benches.bench_file import BenchSpec, read_bench
from labctl.benches.connect import open_spec
from labctl.benches.driver_spec import end_heating
from labctl.running.runner import RunHooks, carry_out
from labctl.running.spec import RunSpec
from labctl.services.jobs import QueuedRun
from labctl.services.live_news import Reporter
from labctl.services.process import Call, WindowLink
from labctl.services.resuming import continuing_spec
from labctl.storage.drafts import unwritable

NO_BENCH = "No bench is connected. Choose one and press Connect."
_POLL = 0.05  # seconds


@dataclass(frozen=True, eq=False)
class Connection:
    """What may be known of an open bench without touching it."""

    name: str
    spec: BenchSpec
    instruments: dict[str, str]  # identities, by name
    array_shape: tuple[int, int, int] | None  # layers, rows, columns
    identity: UUID = field(default_factory=uuid4)  # the same in every process

    @property
    def simulated(self) -> bool:
        return self.spec.layout.simulated


class BenchWarning(NamedTuple):
    text: str


class Question(NamedTuple):
    text: str
    answers: tuple[str, ...]  # none withdraws the last question


class Reminder(NamedTuple):
    text: str


class OpenBench:
    """Keeps the bench from one task to the next, and stands for the operator at the window."""

    def __init__(self, window: WindowLink) -> None:
        self.bench: Bench | None = None
        self.name = ""
        self._window = window

    def require(self) -> Bench:
        if self.bench is None:
            raise Refused(NO_BENCH)
        return self.bench

    def close(self) -> None:
        bench, self.bench = self.bench, None
        if bench:
            bench.close()

    def is_present(self) -> bool:
        return not self._window.gone.is_set()

    def ask(
        self, question: str, answers: tuple[str, ...], give_up: Callable[[], bool]
    ) -> str | None:
        while not self._window.answers.empty():  # to a question that was withdrawn
            self._window.answers.get()
        self._window.tell(Question(question, answers))
        while self.is_present() and not give_up():
            with suppress(Empty):
                if (answer := self._window.answers.get(timeout=_POLL)) in answers:
                    return answer
        self._window.tell(Question("", ()))
        return None

    def tell(self, text: str) -> None:
        self._window.tell(Reminder(text))
        with suppress(OSError):
            print(f"labctl: {text}", file=sys.stderr)


def connect(name: str, seed: int | None, call: Call) -> Connection:
    kept, spec = call.keeper(OpenBench), read_bench(name)
    bench = open_spec(
        spec, seed, warn=lambda text: call.window.tell(BenchWarning(text)), operator=kept
    )
    kept.bench, kept.name = bench, name
    identities = {key: instrument.identity for key, instrument in bench.instruments.items()}
    return Connection(
        name, spec, identities, _stack_of(bench, spec) if bench.has("array") else None
    )


def disconnect(call: Call) -> None:
    call.keeper(OpenBench).close()


def measure(job: QueuedRun, folder: Path, call: Call) -> str:
    """Returns the run's status."""
    kept = call.keeper(OpenBench)
    spec = RunSpec(job.kind, job.values, kept.require(), job.labels, folder)
    if job.resumes:
        spec = continuing_spec(job, kept.name, kept.require(), folder)
    if call.stop.is_set():
        raise Aborted("The run was stopped before it began.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise unwritable(folder, error) from None
    with closing(Reporter(call.window, call.stop)) as reporter:
        hooks = RunHooks(on_start=reporter.follow, stop=call.stop, progress=False)
        return carry_out(spec, hooks).status


def make_safe(call: Call) -> str | None:
    """Returns the name of the bench, or None if none is connected."""
    kept = call.keeper(OpenBench)
    if kept.bench is None:
        return None
    try:
        kept.bench.make_safe()
    except OutputsUnknown:
        with suppress(InstrumentError):  # the alarm matters more
            rest_heater(call)
        raise
    rest_heater(call)
    return kept.name


def rest_heater(call: Call) -> None:
    if (bench := call.keeper(OpenBench).bench) and bench.has("thermal"):
        end_heating(bench.thermal)


def come_to_rest(call: Call) -> None:
    """Returns once the sample may be probed."""
    if (bench := call.keeper(OpenBench).bench) and bench.has("thermal"):
        bench.clock.should_stop = lambda: call.stop.is_set() or call.window.gone.is_set()
        try:
            bench.thermal.come_to_rest()
        finally:
            bench.clock.should_stop = never


def _stack_of(bench: Bench, spec: BenchSpec) -> tuple[int, int, int]:
    layers = spec.file.bulk_array.layers if spec.file.bulk_array else 1
    rows, columns = bench.array.shape
    return layers, rows // layers, columns
