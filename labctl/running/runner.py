"""Runs a procedure on a bench: check, confirm, record, make safe, summarise."""

import threading
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from instruments.bench import Bench
from instruments.core.errors import Aborted
from instruments.safety.exposure import Exposure
from labctl.analysis.core.registry import analyse
from labctl.plugins.procedures import find_procedure, replacing_plugin, title_of
from labctl.running.declared_names import check_declared_names
from labctl.running.progress import progress_bar
from labctl.running.sessions import Session, session
from labctl.running.spec import RunSpec
from labctl.storage.checkpoints import checkpoint_path
from labctl.storage.labels import Labels
from labctl.storage.reader import Run, load
from procedures.framework.procedure import Procedure

Confirm = Callable[[Bench, str, Exposure], None]
"""Is told the bench, what is about to run and its worst stress. It raises to call that off."""


@runtime_checkable
class PartlySimulated(Protocol):
    """A procedure that may use a simulated array beside its bench, as a training may."""

    def partly_simulated(self) -> bool: ...


@dataclass(frozen=True)
class RunHooks:
    """How a caller follows a run, and stops it. None of it changes the data."""

    confirm: Confirm = lambda bench, what, exposure: None
    on_start: Callable[[Procedure, Session], None] = lambda procedure, session: None
    stop: threading.Event | None = None  # setting it ends the run as aborted
    progress: bool = True  # a bar, if stderr is a terminal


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
    labels: Mapping[str, object] | None = None,
    progress: bool = True,
    **parameters: object,
) -> Run:
    """Run a procedure or a training, and return its stored run.

    `bench` is an open bench, or the name of one to open with `seed` for this run alone. The
    default is `LABCTL_BENCH`, or else the procedure's simulated bench. `labels` are further labels,
    such as `{"area": "25 um2"}`.
    """
    kind = find_procedure(procedure) if isinstance(procedure, str) else procedure
    stated = Labels(sample, device, operator, notes).having(labels or {})
    spec = RunSpec(kind, parameters, bench, stated, out, seed)
    return carry_out(spec, RunHooks(progress=progress))


def make_procedure(name: str, bench: Bench, **parameters: object) -> Procedure:
    """Make a procedure that is ready to run, for instance in pymeasure's own Worker."""
    return find_procedure(name)(bench, **parameters)


def carry_out(spec: RunSpec, hooks: RunHooks | None = None) -> Run:
    """Every run goes through here. An error is raised once the file is closed."""
    hooks = hooks or RunHooks()
    with spec.prepared() as procedure:
        check_declared_names(procedure)
        hooks.confirm(procedure.bench, title_of(spec.kind), procedure.check())
        with progress_bar(procedure) if hooks.progress else nullcontext():
            stored = load(_record(procedure, spec, hooks))
    if stored.status == "finished":  # only now are its last rows safe
        checkpoint_path(stored.path).unlink(missing_ok=True)
    return stored


def _record(procedure: Procedure, spec: RunSpec, hooks: RunHooks) -> Path:
    with (
        suppress(Aborted),
        session(
            procedure.bench,
            procedure.name,
            procedure.declare_streams(),
            out=spec.out,
            parameters=procedure.values(),
            plots=procedure.declare_plots(),
            labels=spec.labels,
            stop=hooks.stop,
            resume=spec.continuation,
            may_form=procedure.may_form,
            simulated=isinstance(procedure, PartlySimulated) and procedure.partly_simulated(),
        ) as recording,
    ):
        procedure.sink = recording
        procedure.summary = recording.summary
        recording.summarise = partial(_summarise, recording, procedure.declare_analyses())
        if plugin := replacing_plugin(spec.kind):
            recording.note(plugin=plugin)
            recording.log(f"This is {title_of(spec.kind)}.")
        hooks.on_start(procedure, recording)
        procedure.perform()
    return recording.path


def _summarise(recording: Session, analyses: tuple[str, ...]) -> dict[str, Any]:
    """An analysis that fails is logged. It cannot cost the measurement."""
    summary: dict[str, Any] = {}
    for name in analyses:
        try:
            summary |= analyse(load(recording.path), name)
        except Exception as error:
            recording.log(f"The analysis '{name}' gave no result: {error}")
    return summary
