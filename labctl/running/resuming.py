"""Continues a run from its last checkpoint, in a new file that names its parent."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from instruments.core.errors import Refused
from labctl.benches.bench_file import BenchSpec, read_bench
from labctl.benches.connect import open_spec
from labctl.benches.toml_files import parse_toml
from labctl.plugins.procedures import find_procedure, replacing_plugin
from labctl.running.continuation import continuation_of
from labctl.running.migration import current_parameters
from labctl.running.progress import progress_bar
from labctl.running.runner import execute
from labctl.storage.hdf5.create import Labels
from labctl.storage.reader import Run, load
from procedures.framework.parameters import Quantity
from procedures.framework.procedure import Procedure


def resume(
    path: str | Path,
    bench: str | Path | None = None,
    *,
    out: str | Path | None = None,
    stopped_for: float | str | None = None,
) -> Run:
    """Continue a run that was cut off. One on real hardware needs its bench file named again.

    `stopped_for` is the time since its last checkpoint, if the computer's clock cannot tell.
    """
    from labctl.campaigns.running import PLAN, resume_plan  # which builds on this module

    parent = load(path, streams=False)
    if parent.procedure == PLAN:
        return resume_plan(parent, bench)
    with resumed_procedure(parent, bench, stopped_for) as procedure, progress_bar(procedure):
        return execute(procedure, out, labels_of(parent))


def labels_of(run: Run) -> Labels:
    return Labels(run.sample, run.device, run.operator, run.notes)


@contextmanager
def resumed_procedure(
    parent: Run, bench: str | Path | None, stopped_for: float | str | None = None
) -> Iterator[Procedure]:
    continuation = continuation_of(parent)
    if stopped_for is not None:
        gap = Quantity("", "s", minimum=0).parse(stopped_for)
        continuation = replace(continuation, gap=gap)
    last, kind = continuation.run, find_procedure(parent.procedure)
    if bool(plugin := last.summary.get("plugin")) != bool(replacing_plugin(kind)):
        maker = f"the plug-in {plugin}. Load it" if plugin else "the built-in one. Leave that out"
        raise Refused(f"A plug-in can replace {kind.name}, and this run came from {maker}.")
    plan = bench_to_resume_on(last, bench)
    with open_spec(plan, last.seed, continuation.checkpoint["bench"]) as opened:
        procedure = kind(opened, **current_parameters(last))
        procedure.resumption = continuation
        yield procedure


def bench_to_resume_on(parent: Run, named: str | Path | None) -> BenchSpec:
    # A run on real instruments is marked simulated too if some of its layers were.
    was_simulated = bool(parse_toml(parent.bench_file, parent.path).get("simulated"))
    named = named or (parent.bench if was_simulated else os.environ.get("LABCTL_BENCH"))
    if not named:
        raise Refused(f"{parent.path} ran on real instruments. Name their bench file with --bench.")
    plan = read_bench(named)
    if plan.layout.simulated != was_simulated:
        raise Refused("One run cannot mix simulated and measured data. Resume on the same bench.")
    return plan
