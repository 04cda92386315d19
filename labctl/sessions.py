"""A recording session: one run file, with the bench made safe however the session ends."""

import json
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from instruments.bench import Bench
from instruments.clock import never
from instruments.errors import Aborted, OutputsUnknown, Refused, Terminated
from labctl.paths import stem_of
from labctl.shutdown import stopping_on_signals
from labctl.storage.checkpoints import checkpoint_path
from labctl.storage.create import Header, Labels
from labctl.storage.drafts import FileTaken
from labctl.storage.recorder import Recorder
from procedures.streams import Column, Plot

RUNS_FOLDER = Path("runs")


class Session:
    """Records into one file. What is put in `summary` is stored when the session ends."""

    def __init__(self, recorder: Recorder, bench: Bench) -> None:
        self.record = recorder.record
        self.record_row = recorder.record_row
        self.log = recorder.log
        self.subscribers = recorder.subscribers
        self.summary: dict[str, Any] = {}
        self.summarise: Callable[[], Mapping[str, Any]] = dict  # runs once the data is safe
        self._recorder = recorder
        self._bench = bench
        self._began = time.perf_counter(), bench.clock.now(), replace(bench.cost)

    @property
    def path(self) -> Path:
        return self._recorder.path

    def checkpoint(
        self, state: Mapping[str, ArrayLike], rng: np.random.Generator | None = None
    ) -> None:
        """Save `state` and the bench's snapshot beside the run, after the rows recorded so far."""
        run: dict[str, ArrayLike] = {
            "time": time.time(),
            "rng": json.dumps(rng.bit_generator.state if rng else None),
        }
        self._recorder.checkpoint({"procedure": state, "bench": self._bench.snapshot(), "run": run})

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
    parent: str = "",
    simulated: bool = False,
) -> Iterator[Session]:
    """Record your own loop as a run. A column given as a unit, such as "V", holds floats.

    Setting `stop` makes the next call to the bench raise Aborted. Ctrl-C and SIGTERM do the same,
    and leave the session as KeyboardInterrupt and SystemExit. Give `simulated=True` if any of the
    data will come from a simulated array beside the bench.
    """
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
        parent=parent,
        bench=bench.name,
        bench_file=bench.layout.text,
        profile=bench.profile.model_dump(exclude_none=True),
        instruments={key: instrument.identity for key, instrument in bench.instruments.items()},
    )
    stop = stop or threading.Event()
    with (
        stopping_on_signals(stop, bench.clock) as signals,
        _staying_awake(bench),
        nullcontext() if header.simulated else _without_companions(bench),
    ):
        recorder = _start_recording(out, header, bench)
        checkpoint_path(recorder.path).unlink(missing_ok=True)  # of a deleted run of this name
        current = Session(recorder, bench)
        error: BaseException | None = None
        try:
            bench.begin_run()
            bench.clock.should_stop = stop.is_set
            yield current
        except BaseException as raised:
            error = raised
        finally:
            bench.clock.should_stop = never
            error = _end(current, recorder, bench, error)
    if signals and not isinstance(error, OutputsUnknown):
        raise KeyboardInterrupt if signals[0] == signal.SIGINT else Terminated(signals[0])
    if error:
        raise error


@contextmanager
def _without_companions(bench: Bench) -> Iterator[None]:
    """A run that is labelled as measured cannot take in simulated data."""

    def refuse(device: str) -> Bench:
        raise Refused("This run has simulated layers. Give simulated=True to labctl.session.")

    allowed, bench.open_companion = bench.open_companion, refuse
    try:
        yield
    finally:
        bench.open_companion = allowed


def _staying_awake(bench: Bench) -> AbstractContextManager[object]:
    """A PC that sleeps in the middle of a live run leaves the sample biased."""
    if bench.simulated:
        return nullcontext()
    from wakepy import keep

    return keep.running(on_fail="warn")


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
    if out:
        return Recorder(Path(out).expanduser(), header, bench.transcript)
    labels = header.labels
    words = [f"{datetime.now():%Y%m%d-%H%M%S}", labels.sample, labels.device, header.procedure]
    words += ["simulated"] if header.simulated else []
    stem = stem_of(words, 24)
    name, attempt = stem, 1
    while True:
        with suppress(FileTaken):
            return Recorder(RUNS_FOLDER / f"{name}.h5", header, bench.transcript)
        attempt += 1
        name = f"{stem}_{attempt}"
