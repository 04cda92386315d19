"""Spot, staircase, pulsed and sampling measurements against Ohm's law."""

import numpy as np
import pytest

from simulated_backends.devices.base import BOLTZMANN, ROOM_TEMPERATURE
from simulated_backends.devices.resistor import Resistor

MISSING = 199.999e99


def test_ohms_law_on_both_terminals(live):
    heads, values = live.table(2, "DV 3,0,0.5,1e-3", "MM 1,3,4", "XE")
    assert heads.tolist() == [["NCI", "NDI"]]
    assert values[0] == pytest.approx([50e-6, -50e-6], rel=0.002)


def test_a_channel_that_is_off_floats(rig):
    assert abs(rig.value("CN 3", "DV 3,0,1,1e-3", "TI 3")) < 1e-10


def test_compliance(live):
    heads, values = live.table(2, "DV 3,0,2,50e-6", "TIV 3")
    assert heads.tolist() == [["CCI", "CCV"]]
    assert values[0] == pytest.approx([50e-6, 0.5], rel=0.003)
    assert live.ask("TI 4")[:3] == "TDI"
    assert live.ask("LOP?") == "LOP00,00,11,01,00,00,00,00,00,00"


@pytest.mark.parametrize(("amperes", "head", "volts"), [(-1e-4, "NCV", -1), (1e-3, "CCV", 2)])
def test_forcing_current(live, amperes, head, volts):
    heads, values = live.table(1, f"DI 3,0,{amperes},2", "MM 1,3", "XE")
    assert (heads.item(), values.item()) == (head, pytest.approx(volts, rel=0.002))


def test_overflow_hides_compliance_except_in_format_21(live):
    assert live.ask("DV 3,0,2,50e-6", "TI 3,-14") == "VCI+199.999E+99"
    assert live.ask("FMT 21", "TI 3,-14")[:5] == "009CI"


def test_layout_and_steps_follow_the_range(live):
    live.send("DV 3,0,0.05,0.1")
    assert live.ask("TI 3")[4:].index(".") == 2  # 10 µA
    assert live.ask("TI 3,16")[4:8] in ("004.", "005.")
    counts = np.array([live.value("TI 3,-17") for _ in range(20)]) / 50e-9
    assert counts == pytest.approx(counts.round())
    assert counts.std() > 0.3


def test_longer_integration_is_quieter_and_slower(live):
    live.send("MM 2,3;RI 3,-17;WV 3,1,0,1,1,100,1e-3;TSC 1")
    _, quick = live.table(2, "XE")
    _, slow = live.table(2, "AAD 3,1;AIT 1,2,1", "XE")
    assert slow[:, 1].std() < quick[:, 1].std() / 10
    assert np.diff(slow[:, 0]).mean() == pytest.approx(0.02, abs=0.001)


def test_source_values_match_a_captured_sweep(live):
    live.send("FMT 11,1", "MM 2,3;WV 3,1,0,0,1,20,1e-3")
    levels = live.ask("XE").split(",")[1::2]
    assert levels[:3] == ["WCV+0.000000E+00", "WCV+0.052600E+00", "WCV+0.105300E+00"]
    assert levels[-1] == "ECV+1.000000E+00"


def test_double_sweep_with_time_stamps(live):
    live.send("FMT 21,1", "TSC 1;MM 2,3;WT 0.5,0.01,0.02;WM 1,2;WV 3,3,0,1,3,3,1e-3")
    heads, values = live.table(3, "TSR;XE")
    time, current, voltage = values.T
    assert voltage.tolist() == [1, 2, 3, 3, 2, 1]
    assert current == pytest.approx(voltage / 1e4, rel=0.003)
    assert time == pytest.approx(0.51 + 0.03 * np.arange(6), abs=0.003)
    assert heads[-2:].tolist() == [["000CT", "000CI", "  WCv"], ["000CT", "000CI", "  ECv"]]
    assert live.level(3) == 3


def test_synchronous_source(live):
    live.send("FMT 1,2", "MM 2,3;WV 3,2,0,0.01,1,3,1e-3;WSV 4,0,-0.01,-1")
    _, values = live.table(2, "XE")
    assert values[:, 1].tolist() == [-0.01, -0.1, -1]
    assert values[:, 0] == pytest.approx([2e-6, 2e-5, 2e-4], rel=0.003)


@pytest.mark.parametrize("setup", ["WM 2,2;WV 3,1,0,1,5,5,2.5e-4", "WV 3,1,0,2,8,5,1e-2,2e-3"])
def test_automatic_abort_pads_and_returns_to_start(live, setup):
    heads, values = live.table(1, "MM 2,3", setup, "XE")
    assert [head[0] for head in heads.ravel()] == list("NNCVV")
    assert values[-1] == MISSING
    assert live.level(3) == pytest.approx(values[0].item() * 1e4, rel=0.003)
    assert live.errors() == [227]


def test_pulsed_spot_lasts_its_width_and_uses_the_compliance_range(live):
    assert live.ask("MM 3,3;PT 0,0.002;PV 3,0,0,1.5,0.01", "XE")[:8] == "NCI+00.1"
    assert live.level(3) == 0
    assert live.circuit.cost.energy == pytest.approx(1.5**2 / 1e4 * 0.002)


def test_pulsed_sweep(live):
    live.send("FMT 1,1", "TSC 1;MM 4,3;PT 0,0.001,0.02;PWV 3,1,0,0,1,3,3,1e-3")
    time, current, voltage = live.table(3, "XE")[1].T
    assert np.diff(time) == pytest.approx(0.02, abs=1e-4)
    assert current == pytest.approx(voltage / 1e4, rel=0.005)
    assert live.circuit.cost.energy == pytest.approx((1 + 4 + 9) / 1e4 * 0.001)


def test_staircase_with_pulsed_bias(live):
    _, current = live.table(1, "MM 5,3;WV 3,1,0,0,1,2,1e-3;PV 4,0,0,-1", "XE")
    assert current.ravel() == pytest.approx([1e-4, 2e-4], rel=0.005)
    assert live.level(4) == 0


def test_fast_sampling_in_pieces(live):
    live.send("FMT 21,1", "TSC 1;MM 10,3;MT 0,1e-4,3000;MV 3,0,0,0.05,1e-3")
    live.write("TSR;XE")
    pieces = [live.emulator.read(57 * 1000 + last, 1) for last in (0, 0, 1)]
    assert [piece.end for piece in pieces] == [False, False, True]
    elements = b"".join(piece.data for piece in pieces).split(b",")
    index, time, current = np.array([float(e[5:]) for e in elements]).reshape(-1, 3).T
    assert index.tolist() == list(range(1, 3001))
    assert time == pytest.approx((index - 1) * 1e-4, abs=1e-6)
    assert current.mean() == pytest.approx(5e-6, abs=2e-7)
    assert elements[2].endswith(b"E-03")  # the range that covers the compliance
    assert live.level(3) == pytest.approx(0.05)


def test_sampling_can_start_before_the_step(live):
    _, current = live.table(1, "MM 10,3;MT -0.0005,1e-4,10;MSC 1,1;MV 3,0,0.1,0.5,1e-4", "XE")
    assert current.ravel() == pytest.approx([1e-5] * 5 + [5e-5] * 5, rel=0.01)
    assert live.level(3) == pytest.approx(0.1)


def test_a_busy_channel_skips_samples(live):
    _, values = live.table(2, "FMT 1,1", "AIT 0,2,1;MM 10,3;MT 0,0.015,4;DV 3,0,1,1e-3", "XE")
    assert values[:, 0].tolist() == [1, 3, 5, 7]


def test_log_sampling(live):
    _, values = live.table(2, "FMT 1,1", "MM 10,3;ML 2;MT 0,0.01,21;DV 3,0,1,1e-3", "XE")
    assert values[[0, 1, -1], 0].tolist() == [1, 2, 100]


def test_sampling_stops_when_a_cell_reaches_compliance(make_rig, fe_diode):
    rig = make_rig(fe_diode)
    rig.send("CN 3,4", "MM 10,3;MT 0,1e-3,2000;MSC 2,1;MV 3,0,0,2.3,1e-9")
    status = "".join(head[0] for head in rig.table(1, "XE")[0].ravel())
    normal = status.index("C")
    assert normal > 10
    assert status == "N" * normal + "C" + "V" * (1999 - normal)
    assert (rig.errors(), rig.level(3)) == ([227], 0)


def test_sampling_shows_thermal_noise(make_rig):
    rig = make_rig(Resistor(resistance=1e5))
    _, current = rig.table(1, "CN 3,4", "RI 3,-11;AIT 0,3,0.001;MM 10,3;MT 0,0.002,4000", "XE")
    expected = np.sqrt(4 * BOLTZMANN * ROOM_TEMPERATURE / 1e5 / (2 * 0.001))
    assert current.std() == pytest.approx(expected, rel=0.05)
