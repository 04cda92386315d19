"""The MFCMU against a resistor and a capacitor in parallel."""

import math
from typing import ClassVar

import numpy as np
import pytest

from simulated_backends.devices.resistor import Resistor

OMEGA = 2 * math.pi * 1e5
Y = 1e-4 + 1j * OMEGA * 1e-10


class Varactor(Resistor):
    """100 pF, and 10 pF more for each volt."""

    def charge(self, cells, at):
        return 1e-10 * at.voltage + 5e-12 * at.voltage**2


@pytest.fixture
def bridge(make_rig):
    rig = make_rig(Varactor(resistance=1e4), {"b1500.6": 0, "b1500.6.low": 1})
    rig.send("CN 6;FC 6,1e5;ACV 6,0.03")
    return rig


@pytest.mark.parametrize(
    ("mode", "letters", "expected"),
    [
        (100, "CY", [1e-10, 1e-4]),
        (101, "CD", [1e-10, Y.real / Y.imag]),
        (1, "ZZ", [(1 / Y).real, (1 / Y).imag]),
        (21, "YP", [abs(Y), math.degrees(math.atan(Y.imag / Y.real))]),
        (200, "CZ", [abs(Y) ** 2 / (OMEGA * Y.imag), (1 / Y).real]),
    ],
)
def test_impedance_models(bridge, mode, letters, expected):
    heads, values = bridge.table(2, f"IMP {mode}", "TC 6,0")
    assert heads[0].tolist() == [f"NF{letter}" for letter in letters]
    assert values[0] == pytest.approx(expected, rel=0.002, abs=0)


def test_series_resistance_is_part_of_the_impedance(bridge):
    bridge.circuit.series_resistance[0] = 1e3
    z = 1 / Y + 1e3
    assert bridge.table(2, "IMP 1", "TC 6,0")[1][0] == pytest.approx([z.real, z.imag], rel=0.002)


def test_no_signal_is_flagged(bridge):
    assert bridge.ask("ACV 6,0", "TC 6,0") == "UFC+199.999E+99,UFY+199.999E+99"


def test_bias_sweep_with_monitors(bridge):
    _, values = bridge.table(5, "FMT 21,1", "LMN 1;MM 18,6;WMDCV 1,2;WDCV 6,1,-2,2,5", "XE")
    capacitance, _, signal, bias, source = values.T
    assert source.tolist() == bias.tolist() == [-2, -1, 0, 1, 2]
    assert capacitance * 1e12 == pytest.approx(100 + 10 * source, rel=0.002)
    assert signal == pytest.approx(0.03)
    assert bridge.ask("*LRN? 6") == "DCV6,2.000;ACV6,0.030;FC6,100000.000"


def test_frequency_sweep(bridge):
    heads, values = bridge.table(3, "FMT 21,1", "IMP 2;MM 22,6;WFC 6,2,1e4,1e6,3", "XE")
    assert heads[-1, -1] == "  EFf"
    assert values[:, 2].tolist() == [1e4, 1e5, 1e6]
    assert values[:, 1] == pytest.approx(2 * np.pi * values[:, 2] * 1e-10, rel=0.005)


def test_binary_data_is_resistance_and_reactance(bridge):
    words = np.frombuffer(bridge.raw("FMT 14", "TC 6,0"), "u1,u1,>i4,u1,u1")
    ohms = words["f2"] * 10.0 ** words["f1"] / 2**24
    assert ohms == pytest.approx([(1 / Y).real, (1 / Y).imag], rel=0.002)


class Gated(Resistor):
    terminals: ClassVar[tuple[str, ...]] = ("drain", "source", "gate")

    def gate_charge(self, cells, at):
        return 2e-11 * at.gate


def test_gate_capacitance_with_the_drain_open(make_rig):
    rig = make_rig(Gated(resistance=1e4), {"b1500.6": 2, "b1500.6.low": 1})
    _, values = rig.table(2, "CN 6;FC 6,1e6;ACV 6,0.1", "TC 6,0")
    assert values[0, 0] * 1e12 == pytest.approx(20, rel=0.002)
