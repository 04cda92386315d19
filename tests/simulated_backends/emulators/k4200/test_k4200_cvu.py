"""The CVU, on 1 MΩ in parallel with 10 pF."""

import math

import pytest

from simulated_backends.devices.resistor import Resistor

Z = 1 / (1e-6 + 2j * math.pi * 1e5 * 1e-11)


class Leaky(Resistor):
    def charge(self, cells, at):
        return 1e-11 * at.voltage


@pytest.fixture
def cvu(make_rig):
    rig = make_rig(Leaky(resistance=1e6)).route(1)
    rig.send(":CVU:RESET", ":CVU:ACV 0.1", ":CVU:FREQ 1e5", ":CVU:SPEED 2")
    return rig


def numbers(rig, query):
    return [float(field) for field in rig.ask(query).split(",")]


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (0, [abs(Z), math.degrees(math.atan2(Z.imag, Z.real))]),
        (1, [Z.real, Z.imag]),
        (2, [1e-11, 1e-6]),
        (3, [-1 / (2 * math.pi * 1e5 * Z.imag), Z.real]),
        (4, [1e-11, 1 / (2 * math.pi)]),
    ],
)
def test_models(cvu, model, expected):
    cvu.send(f":CVU:MODEL {model}")
    assert numbers(cvu, ":CVU:MEASZ?") == pytest.approx(expected, rel=5e-3, abs=0)


def test_the_rpm_must_select_the_cvu(cvu):
    assert abs(numbers(cvu.route(2), ":CVU:MEASZ?")[0]) < 1e-14


def test_a_bias_stays_on_until_it_is_taken_off(cvu):
    cvu.send(":CVU:DCV 2")
    assert cvu.level("cvu.high") == 2
    cvu.send(":CVU:DCV 0")
    assert not cvu.emulator.outputs_on


def test_sweeps(cvu):
    cvu.send(":CVU:MODE 1", ":CVU:SWEEP:DCV -1, 1, 1", ":CVU:TEST:RUN")
    assert cvu.ask("SP") == "16"
    cvu.clock.wait(10)
    assert cvu.ask("SP") == "1"
    assert numbers(cvu, ":CVU:DATA:VOLT?") == [-1, 0, 1]
    pairs = [pair.split(";") for pair in cvu.ask(":CVU:DATA:Z?").split(",")]
    assert [float(c) for c, _ in pairs] == pytest.approx([1e-11] * 3, rel=1e-3, abs=0)
    cvu.send(":CVU:SWEEP:FREQ 8e4, 2e5", ":CVU:TEST:RUN")
    cvu.clock.wait(10)
    assert numbers(cvu, ":CVU:DATA:FREQ?") == [8e4, 9e4, 1e5, 2e5]
    assert not cvu.emulator.outputs_on


def test_limits(cvu, make_rig):
    assert {cvu.error(f":CVU:{x}") for x in ("DCV 31", "FREQ 999", "ACV 0.005")} == {-993}
    cvu.send(":CVU:ACZ:RANGE 1e-6", ":CVU:FREQ 1e6")
    assert min(numbers(cvu, ":CVU:MEASZ?")) > 1e37
    assert make_rig(cvu=False).error(":CVU:RESET") == -992
