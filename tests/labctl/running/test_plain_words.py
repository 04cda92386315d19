"""Refusals, as the window words them."""

import re

import pytest

from instruments.core.errors import Refused
from labctl.benches.bench_file import parse_bench
from labctl.plugins.procedures import find_procedure
from labctl.services.inspection import Inspector
from labctl.services.jobs import QueuedRun

BARE = """
analyser = { model = "b1500", address = "GPIB0::17::INSTR" }
terminals = { top = { smu = 3, pulser = 101, selector = 0 }, bottom = "ground" }
device.limits.top = { voltage = ["-2 V", "2 V"], current = "1 mA" }
"""
PULSES = {"amplitude": "1 V", "width": "1 us"}
TRAINS = {f"{way}_{name}": text for way in ("set", "reset") for name, text in PULSES.items()}
READS = {"read_voltage": "0.1 V", "read_compliance": "1 mA"}


@pytest.mark.parametrize(
    ("procedure", "values", "advice"),
    [
        ("iv", {}, "or give “Set voltage”"),
        ("iv", {"stop": "3 V", "compliance": "1 mA"}, "change the device's limits in the Set-up"),
        ("forming", {}, "Fill in “Give up at”"),
        ("contact", {}, "does not give the device's read voltage"),
        ("pulse", TRAINS | READS, "what limits their current in the Set-up tab, under Wiring"),
        ("epsc", {}, "needs a device with a gate"),
    ],
)
def test_a_refusal_names_the_field_to_fill(procedure, values, advice):
    job = QueuedRun(find_procedure(procedure), values)
    with pytest.raises(Refused) as refusal:
        Inspector(parse_bench(BARE, "bare.toml")).exposure([job])
    text = job.reworded(str(refusal.value))
    assert advice in text and not re.search(r"[_=\[]|device\.\w|bench file", text)
