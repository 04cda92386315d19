"""Reads that decide whether a step runs, and whether the probes have landed."""

import math

from instruments.bench import Bench
from instruments.core.units import format_quantity
from labctl.benches.operators import Ask
from labctl.campaigns.plan_file import PlanFile
from procedures.dc.contact import PLAINLY_CONDUCTS, passes_any_current, read_request

_OPEN_IN_AN_ARRAY = 1e12


def resistance_of(bench: Bench, cell: int | None) -> float:
    """At the profile's read voltage. A flagged read is a short circuit, and gives 0."""
    try:
        if cell is None:
            request = read_request(bench.profile)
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


def change_temperature(bench: Bench, celsius: float, ask: Ask) -> None:
    """A chuck expands as it warms, and would drag the probes across their pads."""
    bench.make_safe()
    goal = format_quantity(celsius, "degC")
    ask(f"Outputs are off. Lift the probes, as the sample now goes to {goal}.", ("lifted",))
    bench.thermal.settle(celsius)


def land_probes(
    bench: Bench, device: str, cell: int | None, plan: PlanFile, ask: Ask, may_be_pristine: bool
) -> bool:
    """Have the operator move the probes. False if the device is to be skipped.

    Whenever they are asked, outputs are off, and the sample is at rest unless the plan probes hot.
    """
    bench.make_safe()
    state = "Outputs are off."
    if bench.has("thermal") and plan.probe_hot:
        state += f" The sample is at {format_quantity(bench.thermal.temperature(), 'degC', 3)}."
    elif bench.has("thermal"):
        bench.thermal.come_to_rest()
    answer = ask(f"{state} Move the probes to {device}.", ("check", "skip"))
    while answer in ("check", "retry"):
        resistance, answers = resistance_of(bench, cell), ("retry", "skip", "measure anyway")
        if not resistance:
            found = "is shorted"
        elif _has_contact(bench, cell, resistance, plan.open_resistance):
            return True
        elif plan.open_resistance:
            found = f"reads over {format_quantity(plan.open_resistance, 'ohm')}, as if open"
        else:
            found = (
                "passes too little current to prove the contact. Either the cell is unformed, or a "
                "probe has not landed"
            )
            answers = answers[::-1] if may_be_pristine else answers
        answer = ask(f"{device} {found}. {state}", answers)
    return answer != "skip"


def _has_contact(bench: Bench, cell: int | None, resistance: float, limit: float | None) -> bool:
    if limit or cell is not None:
        return resistance < (limit or _OPEN_IN_AN_ARRAY)
    try:
        return resistance < PLAINLY_CONDUCTS or passes_any_current(bench.profile, bench.smu.spot)
    finally:
        bench.make_safe()
