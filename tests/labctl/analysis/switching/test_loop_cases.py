"""Small files that copy the traps of other labs' loops."""

from pathlib import Path

import pytest
from pytest import approx

import labctl
from labctl.analysis.core.registry import result_of

CASES = Path(__file__).parents[3] / "cases"
GRADUAL = {"reset": "gradual", "reset_peak_voltage_V": None, "reset_drop_voltage_V": None}
RIGHT = {
    "snap_back": {"cycles": 3, "cycles_that_set": 3, "set_voltage_V": approx(0.39, abs=0.01)},
    "gradual_loop": GRADUAL,
    "cycles_side_by_side": {
        "cycles": 3,
        "set_voltage_V": 1,
        "off_resistance_ohm": approx(3e5, rel=1e-4),
        "on_off_ratio": approx(30, rel=1e-4),
    },
    "reset_block": {"set_voltage_V": 1, "reset_drop_voltage_V": -1.1},
    "interface_loop": GRADUAL
    | {
        "set": "gradual",
        "on_resistance_ohm": approx(712e3, rel=0.01),
        "off_resistance_ohm": approx(9.18e6, rel=0.01),
    },
    "magnitude_offset": {
        "on_resistance_ohm": approx(5e3, rel=0.01),
        "off_resistance_ohm": approx(1e5, rel=0.01),
    },
}


def imported(cli, path):
    assert cli("import", path, "--out", "run.h5").code == 0
    return labctl.load("run.h5")


@pytest.mark.parametrize("name", RIGHT)
def test_each_case_gives_its_right_result(cli, name):
    result = result_of(imported(cli, CASES / f"{name}.csv"), "switching")
    found = result.summary()
    assert found["switching_mode"] == "bipolar"
    assert {key: found.get(key) for key in RIGHT[name]} == RIGHT[name]
    marked = {mark.label: mark.x[0] for mark in result.figure.panels[0].marks}
    set_at = next((x for label, x in marked.items() if label.startswith("set ")), None)
    assert set_at == found.get("set_voltage_V")


def test_a_record_that_was_left_out_is_mentioned(cli):
    loop = (CASES / "magnitude_offset.csv").read_text(encoding="utf-8")
    Path("two.csv").write_text(f"{loop}\n\nAlpha,Beta,Gamma\n1,2,3\n2,3,5\n3,4,9\n", "utf-8")
    assert "left out" in labctl.analyse(imported(cli, "two.csv"), "switching")["records_note"]


def test_pund_pulses_side_by_side(cli):
    run = imported(cli, CASES / "pund_side_by_side.dat")
    for options in ({}, {"area": 1e-8, "time": 1, "voltage": 2, "current": 3}):
        found = labctl.analyse(run, "polarisation", **options)
        assert found["switched_charge_C"] == approx(4e-9, rel=0.01)
        assert found["remanent_polarisation_uC_per_cm2"] == approx(20, rel=0.01)
