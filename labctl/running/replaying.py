"""Runs today's drivers against the bus traffic that was stored with a run."""

import math
from dataclasses import replace
from pathlib import Path

from instruments.core.clock import VirtualClock
from instruments.core.errors import LabctlError, Refused
from instruments.core.roles import Cost, Roles, Thermal
from instruments.transport.link import BusSession
from instruments.transport.transcript import Replay, ReplaySession
from labctl.benches.bench_file import stored_bench
from labctl.benches.connect import connect
from labctl.plugins.procedures import find_procedure
from labctl.running.migration import current_parameters, is_from_earlier_release
from labctl.running.runner import carry_out
from labctl.running.spec import RunSpec
from labctl.storage.reader import Run, load, load_transcript


def replay(path: str | Path, out: str | Path | None = None) -> Run:
    """Repeat a run that was made with a transcript, sending nothing anywhere.

    Raises if a driver departs from the recorded conversation, or fails on a recorded reply.
    """
    original, clock = load(path), VirtualClock()
    traffic = Replay(load_transcript(path), clock)
    if not traffic.entries:
        raise Refused(f"{path} has no transcript. Make the run again with --transcript.")

    def opener(name: str, address: str) -> BusSession:
        return ReplaySession(traffic, name)

    spec = stored_bench(original.bench, original.bench_file, original.profile)
    name = f"a replay of {original.path.name}"
    spec = replace(spec, layout=replace(spec.layout, name=name, simulated=original.simulated))
    try:
        # The bench is left open: the transcript ends with the run, and there is nothing to close.
        roles = Roles()
        bench = connect(spec, opener, roles, clock, Cost(energy=math.nan), original.seed)
        if roles.thermal and is_from_earlier_release(original):
            _ask_only_recorded_temperatures(roles.thermal, traffic)
        kind = find_procedure(original.procedure)
        return carry_out(RunSpec(kind, current_parameters(original), bench, out=out))
    finally:
        if traffic.departure:
            raise LabctlError(traffic.departure) from None


def _ask_only_recorded_temperatures(thermal: Thermal, traffic: Replay) -> None:
    """Runs of labctl 0.2 did not read the thermometer at their start and end, as today's do."""
    recorded: list[float] = []

    def sample_temperature() -> float | None:
        if traffic.entries and traffic.entries[0].get("sent", "").strip() == "TEMP?":
            recorded.append(thermal.temperature())
        return recorded[-1] if recorded else None

    vars(thermal).update(sample_temperature=sample_temperature, wait_until_steady=lambda: None)
