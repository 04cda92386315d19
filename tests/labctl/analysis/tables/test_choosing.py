"""Spans, series resistors, shunts, clocks and columns side by side, as an analysis sees them."""

from pathlib import Path

import numpy as np
import pytest

import labctl
from labctl.analysis.tables import table_with
from labctl.analysis.tables.dimensions import area_of, thickness_of
from labctl.storage.bundled_data import data_folder

UP = np.linspace(0, 1, 11)
LOOP = np.r_[UP, UP[-2::-1], -UP[1:], -UP[-2:0:-1]]


def imported(headings, *columns, top="", **options):
    rows = ("\t".join(map(str, row)).replace("nan", "") for row in zip(*columns, strict=True))
    lines = [top, headings.replace(",", "\t"), *rows, ""]
    Path("table.txt").write_text("\n".join(lines), encoding="utf-8")
    return labctl.import_file("table.txt", **options)


def seen(run, *names, optional=(), **choices):
    return table_with(labctl.choose(run, **choices), *names, optional=optional)


def ohms(run, **options):
    return labctl.analyse(run, "resistance", **options)["resistance_ohm"]


def test_iv_reports_the_device_and_not_the_declared_resistor():
    Path("bench.toml").write_text(
        'simulated = true\n[analyser]\nmodel = "b1500"\naddress = "GPIB0::17::INSTR"\n'
        '[terminals]\ntop = { smu = 3 }\nbottom = "ground"\n[simulation]\ndevice = "resistor"\n'
        '[pulses]\nvoltage_limit = "3 V"\nseries_resistor = "1 kohm"\n'
    )
    run = labctl.run("iv", "bench.toml", stop="1 V", points=21, compliance="50 uA")
    assert run.summary["points_in_compliance"] > 5
    assert run.summary["resistance_ohm"] == pytest.approx(10e3, rel=2e-3)
    assert ohms(run, series_resistor=0) == pytest.approx(11e3, rel=2e-3)
    (exported,) = labctl.export_csv(run, "tables")
    assert ohms(labctl.import_file(exported)) == pytest.approx(10e3, rel=2e-3)
    table = table_with(run, "voltage", "current")
    assert table.applied == pytest.approx(np.linspace(0, 1, 21))
    reads = table_with(labctl.run("retention", "bench.toml", duration="10 s"), "conductance")
    assert reads["conductance"] == pytest.approx(1e-4, rel=5e-3)


@pytest.mark.parametrize("saved", [np.positive, np.negative, np.abs])
def test_a_resistor_is_taken_off_however_the_current_was_saved(saved):
    run = imported("V,I", LOOP, saved(LOOP / 3e3), series_resistor="1k")
    assert seen(run, "voltage", "current")["voltage"] == pytest.approx(LOOP * 2 / 3)


def test_a_resistor_is_taken_off_resistances_and_conductances():
    run = imported("Cycle,LRS,HRS", [1, 2, 3], [3e3] * 3, [101e3] * 3)
    table = seen(run, "on_conductance", "off_resistance", series_resistor="1 kohm")
    assert table["on_conductance"] == pytest.approx(1 / 2e3)
    assert table["off_resistance"] == pytest.approx(1e5)


def test_a_resistor_is_taken_off_an_impedance():
    run = imported("Freq,Z',Z''", [1, 2], [1500, 1200], [-3, -4], series_resistor="1k")
    assert seen(run, "frequency", "resistance", "reactance")["resistance"].tolist() == [500, 200]


def test_a_resistor_in_an_arrays_row_is_taken_off_once():
    built_in = (data_folder("benches") / "b1500-crossbar.toml").read_text("utf-8")
    text = built_in.replace("[pulses]\n", '[pulses]\nseries_resistor = "1 kohm"\n')
    text += '\n[simulation]\ndevice = "resistor"\n[device]\n'
    text += 'disturb_limit = "1 V"\ndc_disturb_limit = "1 V"\n'
    text += 'read = { voltage = "0.2 V", compliance = "1 mA" }\n'
    text += 'limits.top = { voltage = ["-1 V", "1 V"], current = "10 mA" }\n'
    Path("array.toml").write_text(text, "utf-8")
    run = labctl.run("iv", "array.toml", cell=4, stop="0.2 V", points=5, compliance="1 mA")
    assert run.summary["resistance_ohm"] == pytest.approx(10e3, rel=5e-3)


def test_a_resistor_that_cannot_have_been_there_is_refused():
    with pytest.raises(labctl.Refused, match="More current flows"):
        ohms(imported("V,I", LOOP, LOOP / 3e3), series_resistor="10k")


def test_two_channels_and_a_shunt_make_a_loop():
    columns = "Time (s),CH1 (mV),CH2 (V)", np.arange(40), 1e3 * LOOP * 50 / 2050, LOOP
    assert ohms(imported(*columns, shunt="50ohm")) == pytest.approx(2000)
    assert ohms(imported(*columns), shunt=50) == pytest.approx(2000)
    assert ohms(imported(*columns), shunt=50, current=2, voltage=3) == pytest.approx(2000)
    assert ohms(imported(*columns), shunt=50, series_resistor=0) == pytest.approx(2050)
    with pytest.raises(labctl.Refused, match="pass shunt="):
        ohms(imported(*columns), current=2, voltage=3)


def test_spans_keep_their_rows():
    voltage = np.tile(LOOP, 3)
    run = imported("Time,V,I", np.arange(120) / 10, voltage, voltage / np.repeat([1, 2, 3], 40))
    assert ohms(run, cycle_span=1) == pytest.approx(2)
    assert ohms(run, time_span="8s..") == pytest.approx(3)
    assert ohms(run, time_span=(None, 3.9)) == pytest.approx(1)
    assert seen(run, "voltage", "current", cycle_span="1..2").rows == 80
    assert seen(run, "current", voltage_span="-300mV..-0.1V").rows == 18
    assert seen(run, "current", voltage_span="0.3V", cycle_span=2)["current"] == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"time_span": "1..2"}, "have no time"),
        ({"voltage_span": "2V..3V"}, "goes from -1 to 1 V"),
        ({"voltage_span": "1-2"}, r"written like 2V\.\.5V"),
        ({"series_resistor": -1}, "cannot be negative"),
    ],
)
def test_a_choice_that_cannot_be_met_says_why(choice, message):
    with pytest.raises(labctl.Refused, match=message):
        ohms(imported("V,I", LOOP, LOOP), **choice)


@pytest.mark.parametrize(
    "headings",
    ["V,I,V,I,V,I", "V1,I1,V2,I2,V3,I3", "Voltage 1 (V),Current 1 (A),Voltage 2 (V),Current 2 (A)"],
)
def test_cycles_side_by_side_follow_each_other(headings):
    count = len(headings.split(",")) // 2
    columns = [each for n in range(1, count + 1) for each in (LOOP, LOOP / n)]
    run = imported(headings, *columns)
    table = seen(run, "voltage", "current", optional=["cycle"])
    assert table["current"] == pytest.approx(np.concatenate(columns[1::2]))
    assert table["cycle"].tolist() == np.repeat(range(count), 40).tolist()
    assert ohms(run, current=4) == pytest.approx(2)


@pytest.mark.parametrize("choices", [("odd", "even"), ("1,3", "2,4"), ("1", "column2,4")])
def test_unnamed_columns_side_by_side_can_be_named(choices):
    short = np.where(np.arange(40) < 30, LOOP, np.nan)
    run = imported("", LOOP, LOOP, short, short / 2)
    table = seen(run, "voltage", "current", voltage=choices[0], current=choices[1])
    assert table["current"] == pytest.approx(np.r_[LOOP, LOOP[:30] / 2])


def test_the_terminals_of_one_device_are_not_cycles():
    for second in (0 * LOOP, -LOOP):
        run = imported("V1,I1,V2,I2", LOOP, LOOP / 5, second, -LOOP / 5)
        assert ohms(run, voltage="V1", current="I1") == pytest.approx(5)
        assert not run.streams["data"].source.beside


def test_each_curve_keeps_its_own_flags_through_an_export():
    run = imported("V,I,V,I", LOOP, LOOP / 2, LOOP, LOOP, compliance="0.85A")
    (path,) = labctl.export_csv(run, "tables")
    for each in (run, labctl.import_file(path)):
        status = seen(each, "voltage", "current")["status"]
        assert [np.count_nonzero(half) for half in np.split(status, 2)] == [0, 6]
        assert np.count_nonzero(seen(each, "voltage", "current", current=4)["status"]) == 6


@pytest.mark.parametrize(("start", "tick"), [(1.6e9, 1), (3.7e9, 1), (1.6e12, 1e3)])
def test_a_calendar_clock_is_counted_from_its_first_reading(start, tick):
    run = imported("Time,R", start + tick * np.arange(5), np.arange(5) + 1)
    assert seen(run, "time", "conductance")["time"] == pytest.approx(np.arange(5))


def test_a_time_that_runs_backwards_is_not_used():
    run = imported("Time,R", [0, 1, 2, 0, 1], [1, 2, 3, 4, 5])
    with pytest.raises(labctl.Refused, match="runs backwards at reading 4"):
        seen(run, "time", "conductance")
    assert "time" not in seen(run, "conductance", optional=["time"])
    newest_first = imported("Time,R", [2, 1, 0], [3, 2, 1])
    assert seen(newest_first, "time", "resistance")["resistance"].tolist() == [1, 2, 3]


@pytest.mark.parametrize("units", ["uC/cm2", "µC/cm²", "µC/cm^2", "µC cm-2"])
def test_polarisation_area_and_thickness_come_in_si_units(units):
    top = "Area [mm2]: 0.01\nSample Thickness (µm): 0.25"
    run = imported(f"V [V],P [{units}]", LOOP, 20 * LOOP, top=top)
    assert seen(run, "voltage", "polarisation")["polarisation"] == pytest.approx(0.2 * LOOP)
    assert (area_of(run), thickness_of(run)) == (1e-8, 2.5e-7)
    assert area_of(imported("V,I", LOOP, LOOP, top=top, area="400um2")) == 4e-10
    assert area_of(imported("V,I", LOOP, LOOP, top="Area: 3")) is None
