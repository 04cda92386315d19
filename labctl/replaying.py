"""Runs today's drivers against the bus traffic that was stored with a run."""

import math
from dataclasses import replace
from pathlib import Path

from instruments.clock import VirtualClock
from instruments.errors import InstrumentError, LabctlError, Refused
from instruments.link import Session
from instruments.roles import Cost, Roles, Thermal
from instruments.transcript import Replay, ReplaySession
from labctl.benches.bench_file import stored_bench
from labctl.benches.connect import connect
from labctl.migration import current_parameters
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
        roles = Roles()
        bench = connect(plan, opener, roles, clock, Cost(energy=math.nan), original.seed)
        if roles.thermal:
            _ask_only_recorded_temperatures(roles.thermal, traffic)
        kind = find_procedure(original.procedure)
        return execute(kind(bench, **current_parameters(original)), out)
    finally:
        if traffic.departure:
            raise LabctlError(traffic.departure) from None


def _ask_only_recorded_temperatures(thermal: Thermal, traffic: Replay) -> None:
    """Runs of labctl 0.2 did not read the thermometer at their start and end, as today's do."""
    ask, recorded = thermal.temperature, list[float]()

    def temperature() -> float:
        if traffic.entries and traffic.entries[0].get("sent", "").strip() == "TEMP?":
            recorded.append(ask())
        if not recorded:
            raise InstrumentError("The transcript holds no reading of the thermometer here.")
        return recorded[-1]

    thermal.temperature = temperature  # type: ignore[method-assign]
