"""The pulse generator and the selector."""

import math
from typing import ClassVar

import numpy as np
import pytest

from simulated_backends.devices.resistor import Resistor


@pytest.fixture
def pulser(rig):
    rig.send("CN 101,4", "DV 4,0,0,0.01")
    return rig


@pytest.mark.parametrize("declared", [50, 1e4, 1e6])
def test_the_declared_load_scales_the_voltage(pulser, declared):
    pulser.send(f"SER 101,{declared};SPM 101,0;SPV 101,0,1;SPUPD 101")
    volts = (declared + 50) / declared * 1e4 / (1e4 + 50)
    assert pulser.value("TI 4") == pytest.approx(-volts / 1e4, rel=0.002)


def test_the_defaults_are_dangerous(pulser):
    pulser.send("SPUPD 101")
    assert pulser.level(101) == -1
    pulser.send("SPPER 0.01", "SRP", "DZ", "AB")
    assert pulser.ask("SPST?") == "1"
    assert pulser.ask("SPP", "SPST?") == "0"
    assert pulser.level(101) == -1
    assert pulser.emulator.outputs_on


@pytest.mark.parametrize("count", [3, 500])
def test_a_burst_delivers_its_energy_in_its_time(pulser, count):
    pulser.send(f"SER 101,1e4;SPV 101,1,0,2;SPT 101,1,0,1e-3,8e-5;SPPER 0.01;SPRM 1,{count}")
    pulser.circuit.resolution = 0.04
    pulser.write("SRP")
    pulser.clock.wait(count * 0.01 - 0.003)
    assert [pulser.ask("SPST?") for _ in range(2)] == ["1", "0"]
    # Each 100 µs edge counts for a third of its length.
    one = 2**2 / 1e4 * (0.9e-3 + 2e-4 / 3)
    assert pulser.circuit.cost.energy == pytest.approx(count * one, rel=0.002)


def test_three_levels(pulser):
    pulser.send("SER 101,1e6;SPM 101,3;SPPER 1;SPRM 2,1", "SPV 101,1,0,2;SPT 101,1,0,0.2,1e-6")
    pulser.write("SPV 101,2,0,-3;SPT 101,2,0.4,0.2,1e-6", "SRP")
    seen = []
    for wait in (0.1, 0.2, 0.2, 0.2):
        pulser.clock.wait(wait)
        seen.append(pulser.level(101))
    assert seen == pytest.approx([2, 0, -3, 0], abs=1e-3)


def test_settings_read_back_on_their_grids(pulser):
    pulser.send("SPT 101,1,0,1.04e-7,2.1e-8;SPV 101,1,0,1.2349;SPPER 1.019e-6;SPRM 1,7")
    queries = ["SPT? 101,1", "SPV? 101,1", "SPPER?", "SPRM?", "SER? 101", "SPM? 101", "SIM?"]
    assert [[float(x) for x in pulser.ask(query).split(",")] for query in queries] == [
        [0, 102.5e-9, 20e-9, 20e-9], [0, 1.234], [1.01e-6], [1, 7], [50], [1], [0],
    ]  # fmt: skip


def test_the_selector_connects_one_source_at_a_time(make_rig):
    rig = make_rig(selectors={0: (3, 101)})
    rig.send("CN 3,4,101", "DV 3,0,0.5", "SER 101,1e4;SPM 101,0;SPV 101,0,-0.2;SPUPD 101;ERMOD 1")
    seen = [rig.value(f"ERSSP 0,{state}", "TI 4") for state in (0, 1, 2, 3)]
    assert seen == pytest.approx([0, -50e-6, 20e-6, 0], rel=0.003, abs=1e-10)
    assert abs(rig.value("TI 3")) < 1e-12


class Wearing(Resistor):
    """Follows the sign of a voltage within microseconds, and wears as it does."""

    steady_for: ClassVar[float] = 0.0

    def create(self, level, rng):
        return super().create(level, rng) | {"state": level.copy(), "wear": level.copy()}

    def advance(self, cells, at, duration):
        moved = ((at.voltage > 0) - cells["state"]) * -np.expm1(-duration * abs(at.voltage) * 1e6)
        return {"state": cells["state"] + moved, "wear": cells["wear"] + abs(moved) / 2}


def test_a_long_bipolar_train_counts_every_cycle(make_rig):
    rig = make_rig(Wearing(resistance=1e4))
    rig.circuit.resolution = 0.2
    rig.send("CN 101,4;DV 4,0,0,0.01;SPV 101,1,-1,1;SPT 101,1,0,5e-5,1e-7;SPPER 1e-4;SPRM 1,100000")
    assert rig.ask("SRP;PA 11;SPST?") == "0"
    assert rig.circuit.cells["wear"].item() == pytest.approx(100000, rel=1e-3)


def test_a_long_train_of_one_sign_adds_up_its_dose(make_rig):
    rig = make_rig(Wearing(resistance=1e4))
    rig.circuit.resolution = 0.2
    rig.send("CN 101,4;SER 101,1e4;SPV 101,1,0,0.001;SPT 101,1,0,1e-6,8e-9;SPPER 2e-6;SPRM 1,1000")
    assert rig.ask("SRP;PA 1;SPST?") == "0"
    assert rig.circuit.cells["state"].item() == pytest.approx(1 - math.exp(-1), rel=0.01)
