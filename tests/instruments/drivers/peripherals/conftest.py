from collections import deque

import numpy as np
import pytest

from instruments.core.clock import VirtualClock
from instruments.core.roles import Cost
from instruments.transport.link import Link
from simulated_backends.circuit.sample import Circuit, Drive
from simulated_backends.devices.resistor import Resistor
from simulated_backends.emulators.base import Emulator, InProcessSession, Reply
from simulated_backends.emulators.faults import Faulty

FAULTS = ("time-out", "late reply", "cut reply", "dropped link", "queued error")


class Wire:
    """A device between two ideal sources, and a cable to one emulator that can be made to fail."""

    def __init__(self, model=None, volts=0.0):
        self.clock, self.cost, self.rng = VirtualClock(), Cost(), np.random.default_rng(1)
        model = model or Resistor(resistance=1e8)
        self.circuit = Circuit(model, {"top": 0, "bottom": 1}, self.rng)
        self.circuit.drive("top", Drive(volts))
        self.circuit.drive("bottom", Drive(0.0))

    def link(self, emulator):
        self.emulator, self.cable = emulator, Faulty(emulator, self.clock)
        return Link("GPIB0::1::INSTR", lambda: InProcessSession(self.cable), self.cost)

    def meddle(self, line):
        """What another program, or a hand on the panel, does."""
        self.emulator.write(f"{line}\n".encode())

    def meddle_at(self, message, line):
        write = self.emulator.write

        def meddling(data):
            if data.startswith(message.encode()):
                write(f"{line}\n".encode())
            write(data)

        self.emulator.write = meddling


class Script(Emulator):
    """Answers from a table, where a list is used up in turn. Other queries get the value set."""

    def __init__(self, replies):
        self.replies, self.heard, self.waiting = dict(replies), [], deque()
        self.values = {}

    def write(self, data):
        self.heard.append(line := data.decode().removesuffix("\n"))
        if line in self.replies or line.endswith("?"):
            reply = self.replies[line] if line in self.replies else self.values[line[:-1]]
            if isinstance(reply, list):
                reply = reply.pop(0) if len(reply) > 1 else reply[0]
            self.waiting.append((reply if isinstance(reply, bytes) else reply.encode()) + b"\n")
        else:
            self.values |= dict(unit.partition(" ")[::2] for unit in line.split(";"))

    def read(self, count, timeout, terminator=None):
        if not self.waiting:
            raise TimeoutError
        reply = self.waiting.popleft()
        if reply[count:]:
            self.waiting.appendleft(reply[count:])
        return Reply(reply[:count], not reply[count:])

    def clear(self):
        self.waiting.clear()

    def status_byte(self):
        return 0


@pytest.fixture
def wire():
    return Wire


@pytest.fixture
def scripted():
    def connect(driver, replies, *arguments):
        bench, script = Wire(), Script(replies)
        return driver(bench.link(script), bench.clock, *arguments), script

    return connect


@pytest.fixture(params=FAULTS)
def fault(request):
    return request.param
