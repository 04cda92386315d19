from pathlib import Path

import numpy as np
import pytest

import labctl
from instruments.core.errors import Refused
from procedures.pulsed.waveform_files import read_corners

FAST = ["k4200", "b1500-wgfmu"]


@pytest.mark.parametrize("instrument", [*FAST, "k2450"])
def test_a_read_of_a_resistor_follows_ohms_law(measure, instrument):
    summary = measure("read", f"sim:{instrument}:resistor", read_voltage=0.5, reads=3).summary
    assert summary["resistance_ohm"] == pytest.approx(1e4, rel=0.003)


def test_a_read_in_compliance_or_in_noise_gives_no_resistance(measure):
    held = measure("read", "sim:b1500:resistor", read_voltage=1, read_compliance="1uA").summary
    assert "compliance" in held["resistance"]
    lost = measure("read", "sim:k2450:fe-diode", read_voltage=0.1).summary
    assert "noise" in lost["resistance"] and lost["resistance_at_least_ohm"] > 1e9


@pytest.mark.parametrize("instrument", FAST)
def test_a_waveform_on_a_resistor_moves_the_charge_and_energy_of_its_shape(measure, instrument):
    corners = {"times": "0us,30us,40us,40us,60us,100us", "voltages": "0,2,2,-1,-1,0"}
    run = measure("waveform", f"sim:{instrument}:resistor", **corners, repeats=2)
    rows, share = run.streams["waveform"], 1e4 / 10_100 if instrument == "k4200" else 1
    area, square = (30 + 20 - 20 - 20) * 1e-6, (40 + 40 + 20 + 40 / 3) * 1e-6
    assert run.summary["net_charge_C"] * 1e4 / share / area == pytest.approx(1, abs=0.06)
    assert run.summary["energy_J"] * 1e4 / share**2 / square == pytest.approx(1, abs=0.02)
    assert np.median(np.abs(rows["voltage"] - share * rows["programmed_voltage"])) < 0.01
    assert np.bincount(rows["repeat"]).tolist() == [1000, 1000]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("0,0\n1.5e-6,0.5\n3e-6,0\n", "utf-8"),
        ("Time (µs);Voltage (mV)\r\n0;0\r\n1,5;500\r\n3;0\r\n;\r\n", "cp1252"),
        ('"V","t [us]"\n"0","0"\n"0.5","1.5"\n"0","3"', "utf-8-sig"),
        ("time_ms\tvoltage_V\n0\t0\n0,0015\t0,5\n0,003\t0\n", "utf-16"),
        ("# a note\ntime (s) voltage (V)\n0 s 0 V\n1.5 us 500 mV\n3us 0\n", "utf-8"),
    ],
)
def test_corners_are_read_however_they_were_saved(text, encoding):
    Path("shape.csv").write_bytes(text.encode(encoding))
    times, volts = read_corners(Path("shape.csv"))
    assert (times * 1e6, volts) == (pytest.approx([0, 1.5, 3]), pytest.approx([0, 0.5, 0]))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("0,0\n1e-6,oops\n2e-6,0\n", "line 2"),
        ("0,0\n1e-6,\n2e-6,0\n", "line 2"),
        ("0,0,0\n1,1,1\n", "3 columns"),
        ("time,current\n0,0\n", "heading 'current'"),
        ("0\n0,5\n0\n", "line 2"),
        ("0\n0.5\n0\n", "interval"),
        ("0,0\n1e-6,1\n", "ends there"),
        ("0,0\n2e-6,1\n1e-6,0\n", "Sort the times"),
        ("0,0\n1e-6,2.5\n2e-6,0\n", "outside the device's limits"),
        ("", "empty"),
    ],
)
def test_a_doubtful_waveform_file_is_refused(measure, text, reason):
    Path("shape.csv").write_text(text)
    with pytest.raises(Refused, match=reason):
        measure("waveform", file="shape.csv")


@pytest.mark.parametrize(("instrument", "mode"), [("k2450", "dc"), ("b1500-wgfmu", "pulsed")])
def test_a_cell_survives_its_read_voltage_and_not_a_far_higher_one(measure, instrument, mode):
    values = {"voltages": "-0.2,-0.9", "state": "reset", "reads": 5e4, "points_per_decade": 1}
    run = measure("read-disturb", f"sim:{instrument}:rram", **values, mode=mode)
    low, high = run.summary["each_stress"]["outcome"]
    assert low == "survived" and high.startswith("disturbed")
    assert run.summary["each_stress"]["reads_given"][0] == pytest.approx(5e4, rel=0.01)


@pytest.mark.parametrize("instrument", FAST)
def test_kinetics_of_equal_grains_is_the_avrami_law(measure, instrument):
    Path("film.toml").write_text('extends = "fe-capacitor"\nparameters = { grain_spread = 0 }')
    values = {
        "amplitudes": 1.2,
        "widths": "1us,2us,3us,4us,6us,8us,12us,20us,100us",
        "current_range": "1mA",
    }
    run = measure("kinetics", f"sim:{instrument}:film.toml", **values)
    assert run.summary["each_amplitude"]["avrami_exponent"] == pytest.approx([1.92], abs=0.15)
    assert run.streams["kinetics"]["width"].max() < 100e-6  # it ended once the film had switched


def test_kinetics_by_reads_finds_the_time_of_a_formula():
    """The example model moves by 1 − exp(−4e-4 · sinh(V / 0.1 V) · t)."""
    examples = Path(__file__).parents[2] / "examples"
    labctl.load_plugin(examples / "own_model.py")
    values = {"amplitudes": "1.7,1.8,1.9", "widths": "8us:256us:6:log", "preset_pulses": 200}
    run = labctl.run("kinetics", f"sim:b1500:{examples / 'own_model.toml'}", **values, repeats=1)
    expected = np.log(2) / 4e-4 / np.sinh(np.array([17, 18, 19]))
    assert run.summary["each_amplitude"]["switching_time_s"] == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize(
    ("name", "device", "values", "reason"),
    [
        ("kinetics", "rram", {"amplitudes": 1}, "way=reset"),
        ("kinetics", "rram", {"amplitudes": -2.5}, "outside the device's limits"),
        ("read-disturb", "rram", {"voltages": "0.3,0.4"}, "state=set"),
        ("read-disturb", "rram", {"voltages": 3}, "outside the device's limits"),
        ("waveform", "rram", {"voltages": "0,1,0", "times": "0,1e-6"}, "Pair them"),
    ],
)
def test_what_cannot_be_done_is_refused_before_anything_is_applied(name, device, values, reason):
    with labctl.open_bench(f"sim:k4200:{device}", seed=1) as bench:
        with pytest.raises(Refused, match=reason):
            labctl.run(name, bench, **values)
        assert (bench.cost.pulses, bench.cost.reads) == (0, 0)
