"""Reads that decide whether a step runs, and whether the probes have landed."""

import math
from collections.abc import Callable

from instruments.bench import Bench
from instruments.core.requests import Acquisition, Spot
from instruments.core.units import format_quantity
from labctl.campaigns.plan_file import PlanFile

Ask = Callable[[str, tuple[str, ...]], str]
"""Puts a question to the operator, and returns one of the answers."""


def read_request(bench: Bench) -> Spot:
    profile = bench.profile
    conditions = profile.need("read.voltage"), profile.need("read.compliance")
    return Spot(profile.drive, *conditions, delay=0.02, acquisition=Acquisition(integration=0.02))


def resistance_of(bench: Bench, cell: int | None) -> float:
    """At the profile's read voltage. A flagged read is a short circuit, and gives 0."""
    try:
        if cell is None:
            request = read_request(bench)
            reading = bench.smu.spot(request)
            conductance, status = (
                reading.current[request.terminal] / request.voltage,
                reading.status,
            )
        else:
            conductance, status = bench.array.read([cell])
    finally:
        bench.make_safe()
    if status[0]:
        return 0.0
    return 1 / float(conductance[0]) if conductance[0] > 0 else math.inf


def land_probes(bench: Bench, device: str, cell: int | None, plan: PlanFile, ask: Ask) -> bool:
    """Have the operator move the probes. False if the device is to be skipped.

    Whenever they are asked, outputs are off, and the sample is at rest unless the plan probes hot.
    """
    bench.make_safe()
    state, open_resistance = "Outputs are off.", plan.open_resistance
    if bench.has("thermal") and plan.probe_hot:
        state += f" The sample is at {format_quantity(bench.thermal.temperature(), 'degC', 3)}."
    elif bench.has("thermal"):
        bench.thermal.come_to_rest()
    answer = ask(f"{state} Move the probes to {device}.", ("check", "skip"))
    while answer in ("check", "retry"):
        resistance = resistance_of(bench, cell)
        if 0 < resistance < open_resistance:
            return True
        found = (
            f"reads over {format_quantity(open_resistance, 'ohm')}, as if open"
            if resistance
            else "is shorted"
        )
        answer = ask(f"{device} {found}. {state}", ("retry", "skip", "measure anyway"))
    return answer != "skip"
