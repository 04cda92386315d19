"""Runs today's drivers against the bus traffic that was stored with a run."""

import math
from dataclasses import replace
from pathlib import Path

from instruments.clock import VirtualClock
from instruments.errors import LabctlError, Refused
from instruments.link import Session
from instruments.roles import Cost, Roles
from instruments.transcript import Replay, ReplaySession
from labctl.benches.bench_file import stored_bench
from labctl.benches.connect import connect
from labctl.registry import find_procedure
from labctl.runner import execute
from labctl.storage.reader import Run, load, load_transcript


def replay(path: str | Path, out: str | Path | None = None) -> Run:
    """Repeat a run that was made with a transcript, sending nothing anywhere.

    Raises if a driver departs from the recorded conversation, or fails on a recorded reply.
    """
    original, clock = load(path), VirtualClock()
    traffic = Replay(load_transcript(path), clock)
    if not traffic.entries:
        raise Refused(f"{path} has no transcript. Make the run again with --transcript.")

    def opener(name: str, address: str) -> Session:
        return ReplaySession(traffic, name)

    plan = stored_bench(original.bench, original.bench_file, original.profile)
    name = f"a replay of {original.path.name}"
    plan = replace(plan, layout=replace(plan.layout, name=name, simulated=original.simulated))
    try:
        # The bench is left open: the transcript ends with the run, and there is nothing to close.
        bench = connect(plan, opener, Roles(), clock, Cost(energy=math.nan), original.seed)
        return execute(find_procedure(original.procedure)(bench, **original.parameters), out)
    finally:
        if traffic.departure:
            raise LabctlError(traffic.departure) from None
