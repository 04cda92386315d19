"""Runs a procedure on a bench: check, record, make safe, summarise."""

import os
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from instruments.bench import Bench
from instruments.core.errors import Aborted, Refused
from labctl.analysis.core.registry import analyse
from labctl.benches.connect import open_bench
from labctl.plugins.procedures import find_procedure, replacing_plugin, title_of
from labctl.running.continuation import Continuation
from labctl.running.progress import progress_bar
from labctl.running.sessions import Session, session
from labctl.storage.checkpoints import checkpoint_path
from labctl.storage.hdf5.create import Labels
from labctl.storage.reader import Run, load
from procedures.framework.procedure import Procedure


@runtime_checkable
class PartlySimulated(Protocol):
    """A procedure that may use a simulated array beside its bench, as a training may."""

    def partly_simulated(self) -> bool: ...


def run(
    procedure: str | type[Procedure],
    bench: Bench | str | Path | None = None,
    *,
    out: str | Path | None = None,
    seed: int | None = None,
    sample: str = "",
    device: str = "",
    operator: str = "",
    notes: str = "",
    progress: bool = True,
    **parameters: object,
) -> Run:
    """Run a procedure or a training, and return its stored run.

    `bench` is an open bench, or the name of one to open with `seed` for this run alone. The
    default is `LABCTL_BENCH`, or else the procedure's simulated bench.
    """
    kind = find_procedure(procedure) if isinstance(procedure, str) else procedure
    unbound = kind(None, **parameters)  # a misspelt parameter is refused before connecting
    with ExitStack() as opened:
        if not isinstance(bench, Bench):
            bench = opened.enter_context(open_bench(bench or default_bench(unbound), seed))
        elif seed is not None:
            raise Refused("This bench is already open. Give the seed to open_bench.")
        ready = kind(bench, **parameters)
        if progress:
            opened.enter_context(progress_bar(ready))
        return execute(ready, out, Labels(sample, device, operator, notes))


def make_procedure(name: str, bench: Bench, **parameters: object) -> Procedure:
    """A procedure that is ready to run, for instance in pymeasure's own Worker."""
    return find_procedure(name)(bench, **parameters)


def default_bench(procedure: Procedure) -> str:
    return os.environ.get("LABCTL_BENCH") or procedure.default_bench


def execute(
    procedure: Procedure,
    out: str | Path | None = None,
    labels: Labels | None = None,
    stop: threading.Event | None = None,
    on_start: Callable[[Session], None] | None = None,
) -> Run:
    """Setting `stop` ends the run as aborted. An error is raised once the file is closed."""
    procedure.check()
    with (
        suppress(Aborted),
        session(
            procedure.bench,
            procedure.name,
            procedure.declare_streams(),
            out=out,
            parameters=procedure.values(),
            plots=procedure.declare_plots(),
            labels=labels,
            stop=stop,
            resume=procedure.resumption if isinstance(procedure.resumption, Continuation) else None,
            may_form=procedure.may_form,
            simulated=isinstance(procedure, PartlySimulated) and procedure.partly_simulated(),
        ) as recording,
    ):
        procedure.sink = recording
        procedure.summary = recording.summary
        recording.summarise = partial(_summarise, recording, procedure.declare_analyses())
        if plugin := replacing_plugin(type(procedure)):
            recording.note(plugin=plugin)
            recording.log(f"This is {title_of(type(procedure))}.")
        if on_start:
            on_start(recording)
        procedure.perform()
    stored = load(recording.path)
    if stored.status == "finished":  # only now are its last rows safe
        checkpoint_path(stored.path).unlink(missing_ok=True)
    return stored


def _summarise(recording: Session, analyses: tuple[str, ...]) -> dict[str, Any]:
    """An analysis that fails is logged. It cannot cost the measurement."""
    summary: dict[str, Any] = {}
    for name in analyses:
        try:
            summary |= analyse(load(recording.path), name)
        except Exception as error:
            recording.log(f"The analysis '{name}' gave no result: {error}")
    return summary
