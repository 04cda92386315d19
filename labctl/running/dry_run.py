"""Dry runs: a procedure on the simulated counterpart of a bench. Nothing real is opened."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from instruments.core.errors import LabctlError
from labctl.benches.bench_file import read_bench, simulated_counterpart
from labctl.benches.connect import open_spec
from labctl.running.progress import progress_bar
from labctl.running.runner import execute
from procedures.framework.procedure import Procedure


def rehearse(
    kind: type[Procedure], bench: str | Path, values: Mapping[str, object], seed: int | None = None
) -> dict[str, Any]:
    """The stress that a run would apply, under the bench's own limits and wiring.

    A stand-in device may switch or give up sooner than the real one, so voltages, current and
    pulses are the worse of what the procedure plans and what it did.
    """
    plan = read_bench(bench)
    usual = "transistor" if plan.layout.profile.gate else kind.default_bench.split(":", 2)[2]
    plan = simulated_counterpart(plan, usual)
    assert plan.preset
    with open_spec(plan, seed) as opened, tempfile.TemporaryDirectory() as folder:
        procedure = kind(opened, **values)
        planned, start = procedure.check(), opened.clock.now()
        ended_early, contexts = None, []
        try:
            with progress_bar(procedure):
                execute(
                    procedure,
                    Path(folder) / "rehearsal.h5",
                    on_start=lambda _: contexts.append(opened.context),
                )
        except LabctlError as error:
            ended_early = str(error)
        worst = sum((context.applied for context in contexts), planned)
        return {
            "peak_voltage_V": worst.peak,
            "lowest_voltage_V": worst.lowest,
            "highest_voltage_V": worst.highest,
            "worst_case_current_A": worst.current,
            "pulses": max(planned.pulses, opened.cost.pulses),
            "expected_duration_s": opened.clock.now() - start,
            "stand_in_device": plan.preset.device.name,
        } | ({"ended_early": ended_early} if ended_early else {})
