"""Dry runs: a procedure on the simulated counterpart of a bench. Nothing real is opened."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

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


def rehearse(spec: RunSpec) -> dict[str, Any]:
    """The stress that a run would apply, under the bench's own limits and wiring.

    A stand-in device may switch or give up sooner than the real one, so voltages, current and
    pulses are the worse of what the procedure plans and what it did.
    """
    stand_in = stand_in_for(spec.bench_to_open(), spec.kind)
    assert stand_in.preset
    planned: list[Exposure] = []
    contexts: list[RunContext] = []
    hooks = RunHooks(
        confirm=lambda bench, what, exposure: planned.append(exposure),
        on_start=lambda procedure, _: contexts.append(procedure.bench.context),
    )
    with open_spec(stand_in, spec.seed) as bench, tempfile.TemporaryDirectory() as folder:
        start, ending = bench.clock.now(), {}
        try:
            carry_out(replace(spec, bench=bench, seed=None, out=Path(folder, "dry.h5")), hooks)
        except LabctlError as error:
            if not contexts:  # the real run would be refused too
                raise
            ending = {"ended_early": str(error)}
        worst = planned[0] + contexts[0].applied
        return {
            "peak_voltage_V": worst.peak,
            "lowest_voltage_V": worst.lowest,
            "highest_voltage_V": worst.highest,
            "worst_case_current_A": worst.current,
            "pulses": max(planned[0].pulses, bench.cost.pulses),
            "expected_duration_s": bench.clock.now() - start,
            "stand_in_device": stand_in.preset.device.name,
        } | ending
