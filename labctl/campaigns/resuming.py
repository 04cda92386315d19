"""Resumes whatever a file holds: one run, or a whole campaign."""

from pathlib import Path

from instruments.core.errors import Refused
from labctl.campaigns.running import PLAN, PlanOptions, resume_plan
from labctl.running.resuming import resumed_spec
from labctl.running.runner import RunHooks, carry_out
from labctl.storage.reader import Run, load


def resume(
    path: str | Path,
    bench: str | Path | None = None,
    *,
    out: str | Path | None = None,
    stopped_for: float | str | None = None,
    hooks: RunHooks | None = None,
    plan_options: PlanOptions | None = None,
) -> Run:
    """Continue a run or a campaign that was cut off. Real hardware must be named again.

    `stopped_for` is the time since a run's last checkpoint, if the computer's clock cannot tell.
    """
    parent = load(path, streams=False)
    if parent.procedure != PLAN:
        return carry_out(resumed_spec(parent, bench, out, stopped_for), hooks)
    if out or stopped_for is not None:
        raise Refused(
            "A campaign goes on in its own folder, and each of its runs stopped at its own time. "
            "Leave out `out` and `stopped_for`, or resume the one run that they are meant for."
        )
    return resume_plan(parent, bench, plan_options)
