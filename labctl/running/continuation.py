"""Finds where a run goes on from, along a chain of stops and resumes.

A resumed run takes over its parent's checkpoint before it sends anything, and leaves its own name
in the parent's. So whichever file of a chain is resumed, the chain goes on from its end.
"""

import json
import math
import platform
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from instruments.core.errors import Refused
from instruments.safety.context import Bursts, RunContext
from labctl.running.migration import pulses_around_old_checkpoint
from labctl.storage.checkpoints import State, checkpoint_path, load_checkpoint, save_checkpoint
from labctl.storage.drafts import unwritable
from labctl.storage.reader import Run, load, load_bursts
from labctl.storage.recorder import Recorder
from procedures.framework.procedure import Resumption

_NO_BURSTS: Bursts = np.empty((0, 2), np.int64)
_CLOCK_DRIFT = 1e-3  # the share by which the computer's two clocks may differ, beyond 2 s


def run_state(
    start_time: str, context: RunContext, bursts_noted: int, rng: np.random.Generator | None
) -> dict[str, ArrayLike]:
    """The part of a checkpoint that describes the run itself."""
    return {
        "of": start_time,
        "time": time.time(),
        "uptime": time.monotonic(),
        "computer": platform.node(),
        "rng": json.dumps(rng.bit_generator.state if rng else None),
        "number": context.number or 0,
        "pulses": context.pulses.as_bursts(),
        "bursts_noted": bursts_noted,
        "read_mode": context.read_mode or "",
    }


@dataclass(frozen=True)
class Continuation(Resumption):
    """What a procedure needs to go on, together with the run and checkpoint that it comes from."""

    run: Run
    checkpoint: dict[str, State]

    def carry_into(self, context: RunContext) -> None:
        """The new run has the same random numbers, and what is left of the pulse budget."""
        about = self.checkpoint["run"]
        context.number = int(about.get("number", 0))
        context.read_mode = str(about.get("read_mode", "smu")) or None  # labctl 0.2 had no other
        context.pulses.add(*np.concatenate([about.get("pulses", _NO_BURSTS), self.bursts]).T)

    def hand_over(self, recorder: Recorder, start_time: str) -> None:
        """In this order, so that after a kill at any point only one of the two can go on."""
        about = self.checkpoint["run"]
        heir = {"continued_in": str(recorder.path.resolve()), "continued_at": start_time}
        try:
            save_checkpoint(self.run.path, {**self.checkpoint, "run": {**about, **heir}})
        except OSError as error:
            raise unwritable(checkpoint_path(self.run.path), error) from None
        own = {key: value for key, value in about.items() if key not in heir}
        taken: dict[str, Any] = {
            **own,
            "of": start_time,
            "bursts_noted": 0,
            "inherited_bursts": self.bursts,
        }
        recorder.checkpoint({**self.checkpoint, "run": taken})


def continuation_of(run: Run) -> Continuation:
    """Refuses a chain that has finished, is running, or has no checkpoint."""
    last = last_of_chain(run)
    if last.status in ("finished", "running"):
        which = "" if last is run else f"was continued in {last.path}, which "
        raise Refused(f"{run.path} {which}is {last.status}, so there is nothing to resume.")
    checkpoint = _checkpoint_of(last)
    about = checkpoint["run"]
    bursts, gap = _NO_BURSTS, 0.0  # a simulated sample stands still at its checkpoint
    if not checkpoint["bench"]:
        noted = load_bursts(last.path)[int(about.get("bursts_noted", 0)) :]
        bursts = np.concatenate([about.get("inherited_bursts", _NO_BURSTS), noted])
        gap = _time_since(about)
        if "of" not in about:
            about["pulses"], bursts = pulses_around_old_checkpoint(last, checkpoint["procedure"])
    parent, rng = str(last.path.resolve()), json.loads(str(about["rng"]))
    return Continuation(parent, checkpoint["procedure"], gap, rng, bursts, last, checkpoint)


def last_of_chain(run: Run) -> Run:
    """The furthest run of the chain that `run` belongs to."""
    seen = {run.path.resolve()}
    while _left_no_trace(run) and (parent := _find(run.parent, run)):
        if parent.path.resolve() in seen or parent.procedure != run.procedure:
            break  # a later run has taken its name
        seen.add((run := parent).path.resolve())
    while (heir := _heir_of(run)) and not _left_no_trace(heir):
        run = heir
    return run


def _left_no_trace(run: Run) -> bool:
    """True of a resumed run that was cut off before it had taken over the checkpoint."""
    return (
        bool(run.parent)
        and run.status not in ("finished", "running")
        and not checkpoint_path(run.path).exists()
        and not len(load_bursts(run.path))
    )


def _heir_of(run: Run) -> Run | None:
    if run.status in ("finished", "running") or not checkpoint_path(run.path).exists():
        return None
    checkpoint = _checkpoint_of(run)
    about = checkpoint["run"]
    if "continued_in" not in about:
        return None if "of" in about else _heir_in_folder(run)
    heir = _find(str(about["continued_in"]), run, str(about["continued_at"]))
    if heir is None and not checkpoint["bench"]:
        raise Refused(
            f"{run.path} was continued in {about['continued_in']}, which is no longer there. "
            "Only that file knows which pulses were sent: resume it, or put it beside this one."
        )
    return heir


def _heir_in_folder(run: Run) -> Run | None:
    """Checkpoints of labctl 0.2.0 do not name the run that continued them. It is looked for
    beside the run, and where `resume` puts it by default."""
    written = checkpoint_path(run.path).stat().st_mtime
    heirs = []
    for path in {*run.path.parent.glob("*.h5"), *Path("runs").glob("*.h5")}:
        later = _find(str(path), run) if path.stat().st_mtime > written else None
        if later and _file_name(later.parent) == run.path.name and not _left_no_trace(later):
            heirs += [later] * (later.start_time > run.start_time)
    return max(heirs, key=lambda heir: heir.start_time, default=None)


def _find(stored: str, relative: Run, start_time: str | None = None) -> Run | None:
    """A run by its stored path, or beside its relative if their folder has moved."""
    for path in (relative.path.with_name(_file_name(stored)), Path(stored)):
        if path.resolve() != relative.path.resolve():
            with suppress(Refused):
                found = load(path, streams=False)
                if start_time in (None, found.start_time):
                    return found
    return None


def _file_name(stored: str) -> str:
    return PureWindowsPath(stored).name  # it splits at both kinds of slash


def _checkpoint_of(run: Run) -> dict[str, State]:
    checkpoint = load_checkpoint(run.path)
    if str(checkpoint["run"].get("of", run.start_time)) != run.start_time:
        raise Refused(f"{checkpoint_path(run.path)} belongs to another run than {run.path}.")
    return checkpoint


def _time_since(about: State) -> float:
    """At least as much time has passed as the computer's uptime has grown. If the calendar shows
    less, it was set back."""
    passed, least = time.time() - float(about["time"]), 0.0
    if str(about.get("computer")) == platform.node():
        least = max(time.monotonic() - float(about["uptime"]), 0.0)
    return max(passed, least) if passed >= least * (1 - _CLOCK_DRIFT) - 2 else math.nan
