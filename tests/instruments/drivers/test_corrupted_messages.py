"""Real conversations with one message changed, so that every parser is reached in its context.

`--effort` tries more.
"""

import re
from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from instruments.core.clock import VirtualClock
from instruments.core.errors import LabctlError
from instruments.core.requests import ImpedanceSweep, PulseTrain, Sampling, Spot, Sweep, Waveform
from instruments.transport.scpi import finite
from labctl.benches.bench_file import Simulation, read_bench
from labctl.benches.connect import open_rig
from labctl.benches.rig import Rig
from simulated_backends.circuit.sample import ShortCircuit
from simulated_backends.emulators.base import Emulator

MOST_MESSAGES = 3000  # a driver may wait patiently for work that a changed number made long
FIELD = re.compile(rb"[+-]?[\d.]+(?:[eE][+-]?\d+)?|[A-Za-z]+|[^\0\r\n]")
ODD = "0 1 -1 2 7 99 1e3 1e30 1e308 -1e308 1e999 1e-320 nan inf 1e 0.5 99999999999999999999 , ; # ²"
JUNK = st.sampled_from([b"", *ODD.encode("latin-1").split()]) | st.binary(max_size=4)


def smu(bench):
    bench.smu.spot(Spot("top", 0.5, 1e-3, also=("bottom",)))
    list(bench.smu.sweep(Sweep("top", 0.5, 1, 3, 1e-3, delay=0.3)))
    list(bench.smu.sample(Sampling("top", 1, 1e-3, 0.3, 3)))


def source_meter(bench):
    bench.smu.spot(Spot("top", 0.5, 1e-3))
    list(bench.smu.sweep(Sweep("top", 0.5, 1, 3, 1e-3)))
    bench.pulser.fire(PulseTrain("top", 2, 5e-3))


def pulses(bench):
    bench.pulser.fire(PulseTrain("top", 2, 1e-3))
    if bench.has("digitiser"):
        step = Waveform((0, 1e-6, 9e-6, 10e-6), {"top": (0, 2, 2, 0)}, 1, 1e-3, 2e-6)
        list(bench.digitiser.capture(step))


def impedance(bench):
    list(bench.impedance.measure(ImpedanceSweep("top", (1e4, 1e5), 0.5)))


def scope(bench):
    bench.scope.capture(0.01, 1000, 1e-8)


def matrix(bench):
    bench.matrix.connect({1: 1, 14: 2})
    bench.matrix.connect({2: 1})


def thermal(bench):
    bench.thermal.settle(26)
    bench.thermal.temperature()


GPIB = {"address": "GPIB0::17::INSTR"}
CASES = {
    "B1500A SMU": ("b1500", smu, {}),
    "B1500A binary": ("b1500", smu, {"binary": True}),
    "B1500A SPGU": ("b1500", pulses, {}),
    "B1500A WGFMU": ("b1500-wgfmu", pulses, {}),
    "B1500A CMU": ("b1500", impedance, {}),
    "4200 SMU": ("k4200", smu, {}),
    "4200 SMU on GPIB": ("k4200", smu, GPIB),
    "4200 PMU": ("k4200", pulses, {}),
    "4200 older PMU": ("k4200", pulses, {"clarius": "1.12"}),
    "4200 CVU": ("k4200", impedance, {}),
    "2400": ("k2400", source_meter, {}),
    "2450": ("k2450", source_meter, {}),
    "2600": ("k2600", source_meter, {}),
    "Lake Shore": ("k2450", thermal, {}),
    "InfiniiVision": ("b1500", scope, {}),
    "Tektronix": ("k4200", scope, {}),
    "B2200": ("b1500", matrix, {}),
    "707B": ("k4200", matrix, {}),
    "ThermoStream": ("b1500", thermal, {}),
}


class Corrupting(Emulator):
    """Replaces one field of one command or reply, and keeps what the emulator wrongly raises."""

    def __init__(self, emulator, direction, position=None, field=0, junk=b""):
        self.emulator, self.crashes, self.counts = emulator, [], {"command": 0, "reply": 0}
        self._change = direction, position, field, junk

    def _passed(self, direction, data):
        which, position, field, junk = self._change
        self.counts[direction] += 1
        if (direction, self.counts[direction] - 1) != (which, position):
            return data
        fields = [match.span() for match in FIELD.finditer(data[:400])] or [(0, 0)]
        start, end = fields[field % len(fields)]
        return data[:start] + junk + data[end:]

    def _call(self, name, *arguments):
        if sum(self.counts.values()) > MOST_MESSAGES:
            raise ConnectionResetError
        try:
            return getattr(self.emulator, name)(*arguments)
        except (TimeoutError, ShortCircuit):
            raise
        except Exception as crash:
            self.crashes.append(crash)
            raise

    def write(self, data):
        self._call("write", self._passed("command", data))

    def read(self, count, *arguments):
        reply = self._call("read", count, *arguments)
        return reply._replace(data=self._passed("reply", reply.data)[:count])

    def clear(self):
        self._call("clear")

    def status_byte(self):
        self.counts["poll"] = self.counts.get("poll", 0) + 1
        return self._call("status_byte")


def plan_of(model, work, options):
    plan, options = read_bench(f"sim:{model}:resistor"), dict(options)
    changes = dict.fromkeys({"scope", "matrix", "thermal"} - {work.__name__}) | {
        "simulation": Simulation(device="resistor", clarius=options.pop("clarius", "1.13"))
    }
    if plan.file.analyser:
        changes["analyser"] = plan.file.analyser.model_copy(update=options)
    return replace(plan, file=plan.file.model_copy(update=changes))


def converse(plan, work, *change, expected=LabctlError):
    rig = Rig(plan, plan.preset, VirtualClock(), 1)
    name = list(rig.emulators)[-1]
    cable = rig.emulators[name] = Corrupting(rig.emulators[name], *change)
    with suppress(expected), open_rig(plan, rig, 1) as bench:
        work(bench)
    if cable.crashes:
        raise cable.crashes[0]
    return cable


@pytest.mark.parametrize("direction", ["reply", "command"])
@pytest.mark.parametrize("case", CASES)
def test_any_changed_message_gives_a_result_or_a_clear_error(case, direction, effort):
    plan, work = plan_of(*CASES[case]), CASES[case][1]
    messages = converse(plan, work, direction, expected=()).counts[direction]
    examples = 8 * effort

    @settings(max_examples=examples)
    @given(st.integers(0, messages - 1), st.integers(0, 60), JUNK)
    def check(position, field, junk):
        cable = converse(plan, work, direction, position, field, junk)
        if direction == "reply":
            assert not getattr(cable.emulator, "outputs_on", False)

    check()


@pytest.mark.parametrize("reply", ["9.9E+37", "9.91E+37", "-1e308", "nan"])
def test_scpis_infinity_is_no_reading(reply):
    with pytest.raises(ValueError, match=re.escape(reply)):
        finite(reply)
