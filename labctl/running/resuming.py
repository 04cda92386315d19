"""Continues a run from its last checkpoint, in a new file that names its parent."""

import os
from dataclasses import replace
from pathlib import Path

from instruments.core.errors import Refused
from labctl.benches.bench_file import BenchSpec, read_bench
from labctl.benches.toml_files import parse_toml
from labctl.plugins.procedures import find_procedure, replacing_plugin
from labctl.running.continuation import continuation_of
from labctl.running.migration import current_parameters
from labctl.running.spec import RunSpec
from labctl.storage.reader import Run
from procedures.framework.parameters import Quantity


def resumed_spec(
    parent: Run,
    bench: str | Path | None = None,
    out: str | Path | None = None,
    stopped_for: float | str | None = None,
) -> RunSpec:
    continuation = continuation_of(parent)
    if stopped_for is not None:
        gap = Quantity("", "s", minimum=0).parse(stopped_for)
        continuation = replace(continuation, gap=gap)
    last, kind = continuation.run, find_procedure(parent.procedure)
    if bool(plugin := last.summary.get("plugin")) != bool(replacing_plugin(kind)):
        maker = f"the plug-in {plugin}. Load it" if plugin else "the built-in one. Leave that out"
        raise Refused(f"A plug-in can replace {kind.name}, and this run came from {maker}.")
    values, chosen = current_parameters(last), bench_to_resume_on(last, bench)
    return RunSpec(kind, values, chosen, last.labels, out, last.seed, continuation=continuation)


def bench_to_resume_on(parent: Run, named: str | Path | None) -> BenchSpec:
    # A run on real instruments is marked simulated too if some of its layers were.
    was_simulated = bool(parse_toml(parent.bench_file, parent.path).get("simulated"))
    named = named or (parent.bench if was_simulated else os.environ.get("LABCTL_BENCH"))
    if not named:
        raise Refused(f"{parent.path} ran on real instruments. Name their bench file with --bench.")
    bench = read_bench(named)
    if bench.layout.simulated != was_simulated:
        raise Refused("One run cannot mix simulated and measured data. Resume on the same bench.")
    return bench
