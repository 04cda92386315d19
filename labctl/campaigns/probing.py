"""Reads that decide whether a step runs, and whether the probes have landed."""

import math
from collections.abc import Callable

from instruments.bench import Bench
from instruments.requests import Acquisition, Spot
from instruments.units import format_quantity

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


def land_probes(
    bench: Bench, device: str, cell: int | None, open_resistance: float, ask: Ask
) -> bool:
    """Outputs are off whenever the operator is asked. False if the device is to be skipped."""
    bench.make_safe()
    answer = ask(f"Outputs are off. Move the probes to {device}.", ("check", "skip"))
    while answer in ("check", "retry"):
        resistance = resistance_of(bench, cell)
        if 0 < resistance < open_resistance:
            return True
        found = (
            f"reads over {format_quantity(open_resistance, 'ohm')}, as if open"
            if resistance
            else "is shorted"
        )
        answer = ask(f"{device} {found}. Outputs are off.", ("retry", "skip", "measure anyway"))
    return answer != "skip"
