"""A recording session: one run file, with the bench made safe however the session ends."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from datetime import datetime
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from instruments.bench import Bench
from instruments.core.errors import Aborted, InstrumentError, OutputsUnknown, Refused, Terminated
from instruments.safety.context import Bursts, RunContext
from labctl.benches.signals import stopping_on_signals
from labctl.running.continuation import Continuation, continuation_of, run_state
from labctl.running.declared_names import check_plot_sources
from labctl.storage import file_names
from labctl.storage.checkpoints import State, checkpoint_path
from labctl.storage.drafts import FileTaken
from labctl.storage.file_names import numbered, stem_of
from labctl.storage.hdf5.create import Header
from labctl.storage.labels import Labels
from labctl.storage.reader import load
from labctl.storage.recorder import Recorder
from procedures.framework.streams import Column, Plot

_STEADY = 1.0  # kelvin


class Session:
    """Records your own loop into one file. `session` gives it.

    `record` adds a block of rows, `record_row` one row of numbers, and `log` a line of text. What
    is put in `summary` is stored when the session ends.
    """

    def __init__(self, recorder: Recorder, bench: Bench, context: RunContext) -> None:
        self.record = recorder.record
        self.record_row = recorder.record_row
        self.log = recorder.log
        self.subscribers = recorder.subscribers
        self.summary: dict[str, Any] = {}
        self.summarise: Callable[[], Mapping[str, Any]] = dict  # runs once the data is safe
        self.resumed: State = {}  # what the earlier run gave to `checkpoint`, if this resumes one
        self.resumed_bursts: Bursts = np.empty((0, 2), np.int64)  # and what it sent after that
        self._recorder = recorder
        self._context = context
        self._bursts_noted = 0
        self._bench = bench
        self._began = time.perf_counter(), bench.clock.now(), replace(bench.cost)

    @property
    def path(self) -> Path:
        return self._recorder.path

    def checkpoint(
        self, state: Mapping[str, ArrayLike], rng: np.random.Generator | None = None
    ) -> None:
        """Save `state` and the bench's snapshot beside the run, after the rows recorded so far."""
        run = run_state(self._start_time, self._context, self._bursts_noted, rng)
        self._recorder.checkpoint({"procedure": state, "bench": self._bench.snapshot(), "run": run})

    def note_temperature(self) -> None:
        """Store what the thermometer reads now as the run's temperature."""
        if (celsius := self._temperature()) is not None:
            self.note(temperature_degC=celsius)

    def note(self, **conditions: object) -> None:
        """Add to the summary at once, so that even a run that is killed has it."""
        self.summary |= conditions
        self._recorder.conclude("running", self.summary, {})

    def cost(self) -> dict[str, float]:
        wall, bench_time, before = self._began
        now = self._bench.cost
        of_array = {
            "relay_operations": now.relay_operations - before.relay_operations,
            "drifted_cells": now.drifted_cells - before.drifted_cells,
        }
        return {
            "wall_s": time.perf_counter() - wall,
            "bench_s": self._bench.clock.now() - bench_time,
            "bus_messages": now.bus_messages - before.bus_messages,
            "pulses": now.pulses - before.pulses,
            "reads": now.reads - before.reads,
            "energy_J": now.energy - before.energy,
        } | (of_array if self._bench.layout.array else {})

    @cached_property
    def _start_time(self) -> str:
        return load(self.path, streams=False).start_time

    def _begin(self, continuation: Continuation | None) -> None:
        if not self._bench.rewinds:
            self._context.note_burst = self._note_burst
        if continuation:
            continuation.hand_over(self._recorder, self._start_time)
            self.resumed, self.resumed_bursts = continuation.state, continuation.bursts
            self.log(f"Resumed from {continuation.run.path} after {continuation.gap:.0f} s.")
        self.note_temperature()

    def _note_burst(self, cell: int, pulses: int) -> None:
        self._recorder.note_burst(cell, pulses)
        self._bursts_noted += 1

    def _temperature(self) -> float | None:
        """A thermometer that fails does not cost the measurement."""
        try:
            return self._bench.thermal.sample_temperature() if self._bench.has("thermal") else None
        except InstrumentError as error:
            self.log(f"The temperature is not known: {error}")
            return None

    def _leave_temperature(self, error: BaseException | None) -> None:
        """After a stop or a fault there may be no next run, and nobody there."""
        at_first = self.summary.get("temperature_degC")
        at_last = None if at_first is None else self._temperature()
        if at_first is not None and at_last is not None and abs(at_last - at_first) > _STEADY:
            self.summary["final_temperature_degC"] = at_last
        if error and not isinstance(error, Refused) and self._bench.has("thermal"):
            try:
                self._bench.thermal.rest()
            except InstrumentError as unrested:
                self.log(f"The heater may still be on: {unrested}")


@contextmanager
def session(
    bench: Bench,
    name: str,
    streams: Mapping[str, Mapping[str, Column | str]],
    *,
    out: str | Path | None = None,
    parameters: Mapping[str, Any] | None = None,
    plots: tuple[Plot, ...] = (),
    labels: Labels | None = None,
    stop: threading.Event | None = None,
    simulated: bool = False,
    resume: str | Path | Continuation | None = None,
    resumes_after_pulses: bool = False,
    may_form: bool = False,
) -> Iterator[Session]:
    """Record your own loop as a run. A column given as a unit, such as "V", holds floats.

    Setting `stop` makes the next call to the bench raise Aborted. Ctrl-C and SIGTERM do the same,
    and leave the session as KeyboardInterrupt and SystemExit. Give `simulated=True` if any of the
    data will come from a simulated array beside the bench.

    `resume` names an earlier session that was cut off. What it last gave to `checkpoint` comes
    back as `resumed`, and its pulses count against this one's budget. If it sent pulses after that
    checkpoint, it is refused until `resumes_after_pulses` says that your loop skips them.
    """
    check_plot_sources(name, plots, streams)
    if isinstance(resume, str | Path):
        resume = resumed_on(bench, resume)
        if resume.pulses and not resumes_after_pulses:
            raise Refused(
                f"{resume.parent} sent up to {resume.pulses:,} pulses after its last checkpoint. "
                "Leave out those that `session.resumed_bursts` lists, and then give "
                "resumes_after_pulses=True."
            )
    header = Header(
        procedure=name,
        streams={
            stream: {key: Column(c) if isinstance(c, str) else c for key, c in columns.items()}
            for stream, columns in streams.items()
        },
        simulated=bench.simulated or simulated,
        seed=bench.seed,
        parameters=parameters or {},
        plots=plots,
        labels=labels or Labels(),
        parent=resume.parent if resume else "",
        bench=bench.name,
        bench_file=bench.layout.text,
        profile=bench.profile.model_dump(exclude_none=True),
        instruments={key: instrument.identity for key, instrument in bench.instruments.items()},
    )
    stop = stop or threading.Event()
    context = RunContext(stop.is_set, may_form, may_simulate=header.simulated)
    if resume:
        resume.carry_into(context)
    with stopping_on_signals(stop, bench) as signals, _staying_awake(bench):
        recorder = _start_recording(out, header, bench)
        checkpoint_path(recorder.path).unlink(missing_ok=True)  # of a deleted run of this name
        current = Session(recorder, bench, context)
        error: BaseException | None = None
        try:
            with bench.running(context):
                current._begin(resume)
                yield current
        except BaseException as raised:
            error = raised
        finally:
            with bench.clock.uninterrupted():
                error = _end(current, recorder, bench, error)
    if signals and not isinstance(error, OutputsUnknown):
        raise KeyboardInterrupt if signals[0] == signal.SIGINT else Terminated(signals[0])
    if error:
        raise error


def resumed_on(bench: Bench, path: str | Path) -> Continuation:
    """Where a session goes on from, on a bench that is open already. A simulated sample is put
    back as it was."""
    continuation = continuation_of(load(path, streams=False))
    parent, snapshot = continuation.run, continuation.checkpoint["bench"]
    if bench.layout.text != parent.bench_file or (
        snapshot and (bench.name, bench.seed) != (parent.bench, parent.seed)
    ):
        raise Refused(
            f"{parent.path} ran on {parent.bench} with seed={parent.seed}. Open that bench, "
            "unchanged, to resume it."
        )
    if snapshot:
        bench.restore(snapshot)
    return continuation


def _staying_awake(bench: Bench) -> AbstractContextManager[object]:
    """A PC that sleeps in the middle of a live run leaves the sample biased."""
    if bench.simulated:
        return nullcontext()
    from wakepy import keep

    return keep.running(on_fail=lambda result: _warn_of_sleep())


@cache  # once, not at each run of a plan
def _warn_of_sleep() -> None:
    logging.getLogger("labctl").warning(
        "labctl cannot keep this computer awake, so turn off sleep in its power settings."
    )


def _end(
    current: Session, recorder: Recorder, bench: Bench, error: BaseException | None
) -> BaseException | None:
    """Outputs first, then the data, then the analysis. Returns the error that matters most."""
    if error:
        recorder.log(str(error) or type(error).__name__)
    try:
        bench.make_safe()
    except OutputsUnknown as unsafe:
        recorder.log(str(unsafe))
        unsafe.__cause__, error = error, unsafe
    current._leave_temperature(error)
    if current._context.read_mode:
        current.summary["read_mode"] = current._context.read_mode
    stopped = isinstance(error, Aborted | KeyboardInterrupt | SystemExit)
    status = "finished" if error is None else "aborted" if stopped else "failed"
    try:
        with closing(recorder):
            cost = current.cost()
            recorder.conclude(status, current.summary, cost)
            if analysed := current.summarise():
                recorder.conclude(status, current.summary | dict(analysed), cost)
    except Exception as unsaved:
        error = error if isinstance(error, OutputsUnknown) else unsaved
    return error


def _start_recording(out: str | Path | None, header: Header, bench: Bench) -> Recorder:
    """In a folder, the run gets a name of its own."""
    place = Path(out).expanduser() if out else file_names.RUNS_FOLDER
    if out and not os.path.isdir(place):  # noqa: PTH112, as the write names any error
        return Recorder(place, header, bench.transcript)
    labels = header.labels
    words = [f"{datetime.now():%Y%m%d-%H%M%S}", labels.sample, labels.device, header.procedure]
    words += ["simulated"] if header.simulated else []
    names = numbered(place / f"{stem_of(words, 24)}.h5")
    while True:
        with suppress(FileTaken):
            return Recorder(next(names), header, bench.transcript)
