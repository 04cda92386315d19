"""Reads that decide whether a step runs, and whether the probes have landed."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from instruments.bench import Bench
from instruments.core.requests import Acquisition, Spot
from instruments.core.units import format_quantity
from labctl.campaigns.plan_file import PlanFile

_PLAINLY_CONDUCTS = 1e8  # ohms. Above it, one quick read may be a source meter's offset and noise.
_OPEN_IN_AN_ARRAY = 1e12
# Standard errors that prove a current after so many pairs of reads. Noise passes 1 check in 3,500.
_CLEAR = {4: 25.0, 16: 4.5}

Ask = Callable[[str, tuple[str, ...]], str]
"""Puts a question to the operator, and returns one of the answers."""


def read_request(bench: Bench) -> Spot:
    profile = bench.profile
    conditions = profile.need("read.voltage"), profile.need("read.compliance")
    return Spot(profile.drive, *conditions, delay=0.02, acquisition=Acquisition(integration=0.02))


def contact_requests(bench: Bench) -> tuple[Spot, Spot]:
    """Slow reads at the read voltage and at 0 V. Their difference is free of the meter's offset."""
    slow = replace(read_request(bench), delay=0.1, acquisition=Acquisition(integration=0.1))
    return slow, replace(slow, voltage=0.0)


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
    return resistance < _PLAINLY_CONDUCTS or _passes_any_current(bench)


def _passes_any_current(bench: Bench) -> bool:
    """A pristine oxide passes some tens of femtoamperes, and a probe in the air none."""
    requests, extra = contact_requests(bench), list[float]()
    try:
        for pairs in range(1, max(_CLEAR) + 1):
            biased, unbiased = (bench.smu.spot(each).current[each.terminal][0] for each in requests)
            extra.append((biased - unbiased) * np.sign(requests[0].voltage))
            if pairs in _CLEAR and np.mean(extra) > _CLEAR[pairs] * _standard_error(extra):
                return True
    finally:
        bench.make_safe()
    return False


def _standard_error(values: list[float]) -> float:
    return float(np.std(values, ddof=1)) / math.sqrt(len(values))
