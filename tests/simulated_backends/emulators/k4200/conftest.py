import numpy as np
import pytest

from instruments.core.clock import VirtualClock
from simulated_backends.circuit.sample import Circuit
from simulated_backends.devices.resistor import Resistor
from simulated_backends.emulators.k4200 import K4200Emulator

WIRING = {
    f"k4200.{port}": node
    for node, ports in enumerate([("smu1", "pmu1", "cvu.high"), ("smu2", "pmu2", "cvu.low")])
    for port in ports
}
FITTED = {"smus": 2, "pulse_cards": 1, "rpms": {1: 1, 2: 2}, "cvu": True}


class Rig:
    """A client on the socket. By default 10 kΩ lies between two RPMs."""

    def __init__(self, model=None, ohms=1e4, wiring=WIRING, seed=1, **options):
        rng = np.random.default_rng(seed)
        self.clock = VirtualClock()
        self.circuit = Circuit(model or Resistor(resistance=ohms), wiring, rng)
        self.circuit.resolution = 0.1  # two solver steps to an edge do for a resistor
        self.emulator = K4200Emulator(self.circuit, self.clock, rng, **FITTED | options)

    def raw(self, message):
        self.emulator.write(message.encode() + b"\0")
        return self.emulator.read(2**31, 0).data

    def ask(self, message):
        return self.raw(message).decode().removesuffix("\0")

    def tell(self, *messages):
        for message in messages:
            assert self.ask(message) == "ACK"

    def error(self, *messages):
        """The code that the messages leave behind, or 0."""
        self.tell(":ERROR:LAST:CLEAR", *messages)
        text = self.ask(":ERROR:LAST:GET")
        return int(text[text.index("(") + 1 : -1]) if text else 0

    def send(self, *messages):
        assert self.error(*messages) == 0

    def route(self, path):
        self.send(f":PMU:RPM:CONFIGURE PMU1-1, {path}", f":PMU:RPM:CONFIGURE PMU1-2, {path}")
        return self

    def readings(self, name):
        items = self.ask(f"DO '{name}'").split(",")
        return "".join(item[0] for item in items), np.array([float(item[1:]) for item in items])

    def execute(self, seconds=10):
        self.tell(":PMU:EXECUTE")
        self.clock.wait(seconds)
        assert self.ask(":PMU:TEST:STATUS?") == "0"
        assert self.ask(":ERROR:LAST:GET") == ""

    def points(self, channel=1):
        """Voltage, current, time and status of every point, with four fields to a row."""
        count = int(self.ask(f":PMU:DATA:COUNT? {channel}"))
        pages = [self.ask(f":PMU:DATA:GET {channel}, {n}, 2048") for n in range(0, count, 2048)]
        fields = ",".join(pages).replace(";", ",").split(",")
        return *(np.array(fields[n::4], float) for n in range(3)), fields[3::4]

    def level(self, port):
        """The voltage that the sample is being driven with, or None."""
        self.circuit.catch_up(self.clock.now())
        drive = self.circuit.drives.get(f"k4200.{port}")
        return drive and drive.voltage


@pytest.fixture(scope="session")
def make_rig():
    return Rig


@pytest.fixture
def rig():
    return Rig()


@pytest.fixture
def smus(rig):
    return rig.route(2)
