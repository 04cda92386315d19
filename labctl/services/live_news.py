"""What the window is told of a run while it is under way."""

import math
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from labctl.plotting.declared import plots_to_show
from labctl.plotting.sketches import Block
from labctl.running.runner import PartlySimulated
from labctl.running.sessions import Session
from labctl.services.process import WindowLink
from labctl.services.unattended import Unattended
from procedures.framework.procedure import Procedure
from procedures.framework.streams import Plot

_BEAT = 0.2  # seconds


class RunBegan(NamedTuple):
    path: Path
    simulated: bool
    units: dict[str, dict[str, str]]  # by stream and column
    plots: tuple[Plot, ...]


class Rows(NamedTuple):
    stream: str
    block: Block


class Progress(NamedTuple):
    path: Path  # the run's folder may have been moved
    fraction_done: float
    activity: str
    summary: dict[str, Any]
    cost: dict[str, float]


class Reporter:
    """Follows one run. If the window dies, it lets the next window see the run and stop it."""

    def __init__(self, window: WindowLink, stop: threading.Event) -> None:
        self._window, self._stop = window, stop
        self._ended = threading.Event()
        self._thread: threading.Thread | None = None

    def follow(self, procedure: Procedure, session: Session) -> None:
        units = {
            name: {key: column.units for key, column in columns.items()}
            for name, columns in procedure.declare_streams().items()
        }
        plots = plots_to_show(procedure.declare_plots(), units, live=True)
        simulated = procedure.bench.simulated or (
            isinstance(procedure, PartlySimulated) and procedure.partly_simulated()
        )
        self._window.tell(RunBegan(session.path, simulated, units, plots))
        drawn = {plot.stream for plot in plots}

        def pass_on(stream: str, block: Block) -> None:
            if stream in drawn:
                self._window.show(Rows(stream, block))

        session.subscribers.append(pass_on)
        self._cost_before = replace(procedure.bench.cost)
        self._thread = threading.Thread(target=self._report, args=[procedure, session], daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._ended.set()
        if self._thread:
            self._thread.join()

    def _report(self, procedure: Procedure, session: Session) -> None:
        note = Unattended.of_this_process()
        while not self._ended.wait(_BEAT):
            with suppress(Exception):  # a user's summary may hold anything, and change meanwhile
                self._window.show(self._progress(procedure, session, dict(procedure.summary)))
            if self._window.gone.is_set():
                note.renew(session.path)
                if note.is_asked_to_stop():
                    self._stop.set()
        note.remove()
        self._window.tell(self._progress(procedure, session, {}))

    def _progress(
        self, procedure: Procedure, session: Session, summary: dict[str, Any]
    ) -> Progress:
        now, before = procedure.bench.cost, self._cost_before
        cost: dict[str, float] = {
            "pulses": now.pulses - before.pulses,
            "reads": now.reads - before.reads,
        }
        if math.isfinite(energy := now.energy - before.energy):
            cost["energy_J"] = energy
        done, activity = float(procedure.fraction_done), str(procedure.activity)
        return Progress(session.path, done, activity, summary, cost)
