"""Dry runs: a procedure on the simulated counterpart of a bench. Nothing real is opened."""

import math
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from instruments.bench import Bench
from instruments.core.clock import never
from instruments.core.errors import LabctlError
from instruments.safety.context import RunContext
from instruments.safety.exposure import Exposure
from labctl.benches.bench_file import BenchSpec, simulated_counterpart
from labctl.benches.connect import open_spec
from labctl.running.pace import Pace, Spent
from labctl.running.runner import RunHooks, carry_out
from labctl.running.sessions import Session
from labctl.running.spec import RunSpec
from procedures.framework.measurement import Measurement
from procedures.framework.procedure import PROCEDURES, Procedure


def stand_in_for(bench: BenchSpec, kind: type[Procedure]) -> BenchSpec:
    """The same wiring and limits on emulators. The device is the one that the file names under
    [simulation], or else the procedure's usual one."""
    usual = "transistor" if bench.layout.profile.gate else kind.default_bench.split(":", 2)[2]
    return simulated_counterpart(bench, usual)


class RehearsedRun(NamedTuple):
    stress: Exposure
    spent: Spent
    is_extrapolated: bool
    ended_early: str  # the reason, if it did


def rehearse(spec: RunSpec) -> dict[str, Any]:
    """The stress that a run would apply, under the bench's own limits and wiring."""
    stand_in = stand_in_for(spec.bench_to_open(), spec.kind)
    assert stand_in.preset
    with open_spec(stand_in, spec.seed) as bench:
        done = rehearse_on(bench, spec)
    summary = stress_summary(done.stress, done.spent.bench_time)
    if done.is_extrapolated:
        summary["extrapolated"] = True
    if stand_in.layout.array:
        summary["relay_operations"] = round(done.spent.relay_operations)
    summary["stand_in_device"] = stand_in.preset.device.name
    return summary | ({"ended_early": done.ended_early} if done.ended_early else {})


def rehearse_on(bench: Bench, spec: RunSpec, unwanted: Callable[[], bool] = never) -> RehearsedRun:
    """Rehearse a run, or the start of a long one whose plan has proved to cover its stress.

    A stand-in device may switch or give up sooner than the real one, so voltages, current and
    pulses are the worse of what the procedure plans and what it did.
    """
    planned: list[Exposure] = []
    contexts: list[RunContext] = []
    is_built_in = spec.kind in PROCEDURES.built_in.values()

    def keeps_to_its_plan() -> bool:
        return is_built_in or planned[0].covers(replace(contexts[0].applied, pulses=0))

    def follow(procedure: Procedure, session: Session) -> None:
        session.summarise = dict  # nobody reads the results
        contexts.append(bench.context)
        pace.follow(procedure)

    pace, ending = Pace(keeps_to_its_plan, unwanted), ""
    hooks = RunHooks(lambda bench, what, exposure: planned.append(exposure), follow, pace, False)
    with tempfile.TemporaryDirectory() as folder:
        try:
            carry_out(replace(spec, bench=bench, seed=None, out=Path(folder, "dry.h5")), hooks)
        except LabctlError as error:
            if not contexts:  # the real run would be refused too
                raise
            ending = str(error)
    spent = pace.whole_run()
    # An array job's plan gives only the least that a cell gets, and a measurement's the most.
    counts_its_pulses = is_built_in and issubclass(spec.kind, Measurement)
    pulses = max(planned[0].pulses, pace.so_far().pulses if counts_its_pulses else spent.pulses)
    worst = replace(planned[0] + contexts[0].applied, pulses=round(pulses))
    return RehearsedRun(worst, spent, pace.was_cut_short, ending)


def stress_summary(stress: Exposure, seconds: float) -> dict[str, Any]:
    return {
        "peak_voltage_V": stress.peak,
        "lowest_voltage_V": stress.lowest,
        "highest_voltage_V": stress.highest,
        "worst_case_current_A": stress.current,
        "pulses": stress.pulses,
        "expected_duration_s": None if math.isnan(seconds) else seconds,
    }
