"""An analysis sees SI units, whoever wrote the file and however they spelt the unit."""

from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import labctl
from instruments.core.units import Scale, base_of, parse_quantity, scale_to


def test_millihertz_is_not_megahertz():
    run = labctl.import_file(Path(__file__).with_name("impedance_millihertz.csv"))
    circuit = labctl.analyse(run, "equivalent-circuit")["at 0 V"]
    assert circuit["resistances_ohm"] == approx([1e6], rel=1e-4)
    assert circuit["capacitances_F"] == approx([100e-9], rel=1e-4)


@pytest.mark.parametrize("unit", ["Hz", "ohm", "V", "A", "S", "s", "F"])
def test_a_heading_and_a_typed_value_agree(unit):
    for prefix, exponent in zip("fpnuµmkG", (-15, -12, -9, -6, -6, -3, 3, 9), strict=True):
        written = prefix + unit
        assert scale_to(unit, written).factor == parse_quantity(f"1 {written}", unit)
        assert scale_to(unit, written).factor == approx(10.0**exponent, abs=0)
        assert base_of(written) == unit


@pytest.mark.parametrize(
    ("unit", "written", "scale"),
    [
        ("Hz", "MHz", Scale(1e6)),
        ("Hz", "MHZ", Scale(1e6)),
        ("Hz", "mhz", None),
        ("ohm", "MΩ", Scale(1e6)),
        ("ohm", "KOHMS", Scale(1e3)),
        ("A", "MA", Scale(1e-3)),
        ("A", "Micro Amps", Scale(1e-6)),
        ("s", "Hours", Scale(3600)),
        ("degC", "K", Scale(1, -273.15)),
        ("", "%", Scale(0.01)),
        ("A", "mV", None),
    ],
)
def test_the_spellings_of_other_programs(unit, written, scale):
    assert scale_to(unit, written) == scale


def test_a_run_recorded_in_milliamperes_is_analysed_in_amperes(sim_bench):
    volts, streams = np.linspace(0, 1, 5), {"iv": {"voltage": "V", "current": "mA"}}
    with labctl.session(sim_bench("sim:b1500:resistor"), "mine", streams, out="a.h5") as log:
        log.record("iv", voltage=volts, current=volts / 2)
    run = labctl.load("a.h5")
    assert labctl.table_with(run, "current").units == {"status": "", "current": "A"}
    assert labctl.analyse(run, "resistance")["resistance_ohm"] == approx(2000)
