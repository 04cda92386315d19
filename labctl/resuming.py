"""Continues a run from its last checkpoint, in a new file that names its parent."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from instruments.errors import Refused
from labctl.benches.bench_file import BenchPlan, read_bench
from labctl.benches.connect import open_plan
from labctl.benches.tables import parse_toml
from labctl.migration import current_parameters
from labctl.progress import progress_bar
from labctl.registry import find_procedure
from labctl.runner import execute
from labctl.storage.checkpoints import State, checkpoint_path, load_checkpoint
from labctl.storage.create import Labels
from labctl.storage.reader import Run, load
from procedures.base import Procedure, Resumption


def resume(
    path: str | Path, bench: str | Path | None = None, *, out: str | Path | None = None
) -> Run:
    """A run on real hardware needs its bench file named again."""
    from labctl.campaigns.running import PLAN, resume_plan  # which builds on this module

    parent = load(path, streams=False)
    if parent.procedure == PLAN:
        return resume_plan(parent, bench)
    with resumed_procedure(parent, bench) as procedure, progress_bar(procedure):
        return execute(procedure, out, labels_of(parent))


def labels_of(run: Run) -> Labels:
    return Labels(run.sample, run.device, run.operator, run.notes)


@contextmanager
def resumed_procedure(parent: Run, bench: str | Path | None) -> Iterator[Procedure]:
    if parent.status in ("finished", "running"):
        raise Refused(f"{parent.path} is {parent.status}, so there is nothing to resume.")
    parent = _latest_with_checkpoint(parent)
    checkpoint = load_checkpoint(parent.path)
    plan = bench_to_resume_on(parent, bench)
    with open_plan(plan, parent.seed, checkpoint["bench"]) as opened:
        procedure = find_procedure(parent.procedure)(opened, **current_parameters(parent))
        procedure.resumption = resumption_of(parent, checkpoint, plan)
        yield procedure


def _latest_with_checkpoint(run: Run) -> Run:
    """A resumed run that was cut off before its first checkpoint starts again from its parent's."""
    while run.parent and not checkpoint_path(run.path).exists():
        earlier = load(run.parent, streams=False)
        if datetime.fromisoformat(earlier.start_time) >= datetime.fromisoformat(run.start_time):
            break  # a later run has taken its name
        run = earlier
    return run


def bench_to_resume_on(parent: Run, named: str | Path | None) -> BenchPlan:
    # A run on real instruments is marked simulated too if some of its layers were.
    was_simulated = bool(parse_toml(parent.bench_file, parent.path).get("simulated"))
    named = named or (parent.bench if was_simulated else os.environ.get("LABCTL_BENCH"))
    if not named:
        raise Refused(f"{parent.path} ran on real instruments. Name their bench file with --bench.")
    plan = read_bench(named)
    if plan.layout.simulated != was_simulated:
        raise Refused("One run cannot mix simulated and measured data. Resume on the same bench.")
    return plan


def resumption_of(parent: Run, checkpoint: dict[str, State], plan: BenchPlan) -> Resumption:
    return Resumption(
        parent=str(parent.path.resolve()),
        state=checkpoint["procedure"],
        # A simulated sample stands still while nothing runs.
        gap=0.0 if plan.preset else max(time.time() - float(checkpoint["run"]["time"]), 0.0),
        rng=json.loads(str(checkpoint["run"]["rng"])),
    )
