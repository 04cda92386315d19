import tomllib
from pathlib import Path

import numpy as np
import pytest

from instruments.core.clock import VirtualClock
from simulated_backends.circuit.sample import Circuit
from simulated_backends.devices.fe_diode import FeDiode
from simulated_backends.devices.resistor import Resistor
from simulated_backends.emulators.b1500 import B1500Emulator

MODULES = {1: "B1525A", 3: "B1517A", 4: "B1517A", 5: "B1511B", 6: "B1520A"}
WIRING = {"b1500.3": 0, "b1500.101": 0, "b1500.4": 1}


class Rig:
    """A controller on the bus. By default 10 kΩ lies between channel 3 (or 101) and channel 4."""

    def __init__(self, model=None, wiring=WIRING, modules=MODULES, clock=None, seed=1, **options):
        rng = np.random.default_rng(seed)
        self.clock = clock or VirtualClock()
        self.circuit = Circuit(model or Resistor(resistance=1e4), wiring, rng)
        self.emulator = B1500Emulator(self.circuit, self.clock, rng, modules, **options)

    def write(self, *lines):
        for line in lines:
            self.emulator.write(f"{line}\r\n".encode())

    def send(self, *lines):
        self.write(*lines)
        assert self.errors() == []

    def raw(self, *lines, timeout=100):
        self.write(*lines)
        reply = self.emulator.read(2**31, timeout)
        assert reply.end
        return reply.data

    def ask(self, *lines):
        return self.raw(*lines).decode().removesuffix("\r\n")

    def table(self, columns, *lines):
        """The heads and the values of ASCII data, with a row for each point."""
        elements = self.ask(*lines).split(",")
        cut = -12 if len(elements[0]) == 15 else -13
        heads = np.array([element[:cut] for element in elements])
        values = np.array([float(element[cut:]) for element in elements])
        return heads.reshape(-1, columns), values.reshape(-1, columns)

    def value(self, *lines):
        return self.table(1, *lines)[1].item()

    def errors(self):
        return list(iter(lambda: int(self.ask("ERRX? 1")), 0))

    def level(self, channel):
        """The voltage that the sample is being driven with."""
        self.circuit.catch_up(self.clock.now())
        return self.circuit.drives[f"b1500.{channel}"].voltage


@pytest.fixture(scope="session")
def make_rig():
    return Rig


@pytest.fixture
def rig():
    return Rig()


@pytest.fixture
def live(rig):
    rig.send("CN 3,4", "DV 4,0,0,0.01")
    return rig


@pytest.fixture(scope="session")
def fe_diode():
    preset = Path(__file__).parents[4] / "data" / "presets" / "fe-diode.toml"
    return FeDiode(**tomllib.loads(preset.read_text(encoding="utf-8"))["parameters"])
