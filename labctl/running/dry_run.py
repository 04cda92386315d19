"""Dry runs: a procedure on the simulated counterpart of a bench. Nothing real is opened."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from instruments.bench import Bench
from instruments.core.errors import LabctlError
from instruments.safety.context import RunContext
from instruments.safety.exposure import Exposure
from labctl.benches.bench_file import BenchSpec, simulated_counterpart
from labctl.benches.connect import open_spec
from labctl.running.runner import RunHooks, carry_out
from labctl.running.spec import RunSpec
from procedures.framework.procedure import Procedure


def stand_in_for(bench: BenchSpec, kind: type[Procedure]) -> BenchSpec:
    """The same wiring and limits on emulators. The device is the one that the file names under
    [simulation], or else the procedure's usual one."""
    usual = "transistor" if bench.layout.profile.gate else kind.default_bench.split(":", 2)[2]
    return simulated_counterpart(bench, usual)


class RehearsedRun(NamedTuple):
    stress: Exposure
    seconds: float
    ended_early: str  # the reason, if it did


def rehearse(spec: RunSpec) -> dict[str, Any]:
    """The stress that a run would apply, under the bench's own limits and wiring."""
    stand_in = stand_in_for(spec.bench_to_open(), spec.kind)
    assert stand_in.preset
    with open_spec(stand_in, spec.seed) as bench:
        done = rehearse_on(bench, spec)
        relays = {"relay_operations": bench.cost.relay_operations} if bench.layout.array else {}
    ending = {"ended_early": done.ended_early} if done.ended_early else {}
    device = {"stand_in_device": stand_in.preset.device.name}
    return stress_summary(done.stress, done.seconds) | relays | device | ending


def rehearse_on(bench: Bench, spec: RunSpec) -> RehearsedRun:
    """A stand-in device may switch or give up sooner than the real one, so voltages, current and
    pulses are the worse of what the procedure plans and what it did."""
    planned: list[Exposure] = []
    contexts: list[RunContext] = []
    hooks = RunHooks(
        confirm=lambda bench, what, exposure: planned.append(exposure),
        on_start=lambda procedure, _: contexts.append(procedure.bench.context),
    )
    start, earlier, ending = bench.clock.now(), bench.cost.pulses, ""
    with tempfile.TemporaryDirectory() as folder:
        try:
            carry_out(replace(spec, bench=bench, seed=None, out=Path(folder, "dry.h5")), hooks)
        except LabctlError as error:
            if not contexts:  # the real run would be refused too
                raise
            ending = str(error)
    pulses = max(planned[0].pulses, bench.cost.pulses - earlier)
    worst = replace(planned[0] + contexts[0].applied, pulses=pulses)
    return RehearsedRun(worst, bench.clock.now() - start, ending)


def stress_summary(stress: Exposure, seconds: float) -> dict[str, Any]:
    return {
        "peak_voltage_V": stress.peak,
        "lowest_voltage_V": stress.lowest,
        "highest_voltage_V": stress.highest,
        "worst_case_current_A": stress.current,
        "pulses": stress.pulses,
        "expected_duration_s": seconds,
    }
