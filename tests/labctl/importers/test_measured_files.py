"""Other labs' files, against values that were worked out without labctl."""

import pytest
from pytest import approx

import labctl

# fmt: off
FILES = {
    "easyexpert_gfet_output.csv": (1111, 2, "Id", 0.44677839, "output", {
        "gate_voltages_V": approx(list(range(-5, 6)))}),
    "clarius_transistor_output.xls": (48, 84, "DrainI(1)", 0.0039233699, "output", {
        "gate_voltages_V": approx([0.4 + 0.02 * n for n in range(20)]),
        "gate_voltages_left_out_V": approx([0.8])}),  # the gate is in compliance there
    "kite_header_only.xls": (0, 42, "GateI(1)", 0, None, {}),
    "k4200_cbram_forming.csv": (201, 5, "AI", 0.0023562434, "forming", {"forming_voltage_V": 3.85}),
    "k4200_cbram_reset.csv": (101, 5, "AI", -0.1264076, "switching", {
        "reset_drop_voltage_V": -1.3, "on_resistance_ohm": approx(120, 0.01)}),
    "k4200_cbram_set.csv": (101, 5, "AI", 0.00070706514, "switching", {
        "set_voltage_V": 4.35, "off_resistance_ohm": None}),
    "k4200_cbram_failed_reset.csv": (161, 3, "AI", -0.39334255, "switching", {"reset": "no reset"}),
    "plain_rram_loop.csv": (313, 2, "I", -0.0078254528, "switching", {
        "set_voltage_V": approx(-0.89, abs=0.03), "on_off_ratio": approx(17.1, 0.15)}),
    "plain_rram_50_cycles.csv": (15675, 3, "I", -0.40215262, "switching", {
        "cycles": 50, "reset_peak_voltage_V": approx(1.12, abs=0.03)}),
    "pulses_rram_up_down.csv": (1000, 2, "column2", -424.77716, "nonlinearity", {
        "potentiation_nonlinearity": approx(0.05, abs=0.3),
        "depression_nonlinearity": approx(2.6, abs=0.3)}),
    "pulses_analog_10_repeats.json": (2010, 6, "Gset", 0.091353221, "nonlinearity", {
        "potentiation_nonlinearity": approx(2.7, abs=0.3),
        "depression_nonlinearity": approx(2.9, abs=0.3)}),
    "plain_oect_transfer.txt": (73, 5, "I_DS (A)", -0.03086153, "transfer", {
        "on_current_A": approx(2.51e-3, 0.01)}),  # the first reading, 4.11 mA, had not settled
    "scope_keysight_infiniivision.csv": (2000, 3, "1", -1.3710553, None, {}),
    "scope_agilent_infiniium.csv": (16030, 2, "column2", 14819.412, None, {}),
    "scope_tektronix_mso64.csv": (7250, 2, "REF6", 61.553906, None, {}),
}
# fmt: on


@pytest.mark.parametrize("name", FILES)
def test_shape_checksum_and_result(cli, shared, name):
    rows, width, column, total, analysis, expected = FILES[name]
    assert cli("import", shared / "measured" / name, "--out", "run.h5").code == 0
    (stream,) = labctl.load("run.h5").streams.values()
    assert (stream.rows, len(stream), stream[column].sum()) == (rows, width, approx(total, 1e-7))
    if analysis:
        result = cli("analyze", "run.h5", analysis, "--json").json["summary"]
        assert {key: result.get(key) for key in expected} == expected
