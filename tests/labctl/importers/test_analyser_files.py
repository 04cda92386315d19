"""EasyEXPERT's CSV, and the workbooks of Clarius and KITE."""

import numpy as np
import pytest

import labctl
from labctl.analysis.tables.columns import table_with


def record(title, names, *values, settings=(), second=0, entry="true", device="D1"):
    rows = zip(*values, strict=True)
    lines = [
        f"SetupTitle, {title}",
        "PrimitiveTest, I/V Sweep",
        *(f"TestParameter, {each}" for each in settings),
        f"MetaData, TestRecord.EntryPoint, {entry}",
        f"MetaData, TestRecord.RecordTime, 01/02/2024 10:00:{second:02}",
        f"MetaData, TestRecord.TestTarget, {device}",
        "MetaData, TestRecord.LinkKey, 1-a",
        'AnalysisSetup, Analysis.Setup.Vector.Graph.Notes, 6" wafer, Start=0 V,\tStop=1 V',
        *([f"DataName, {names}"] if names else []),
        *("DataValue, " + ", ".join(map(str, row)) for row in rows),
    ]
    return "\r\n".join(lines) + "\r\n"


def test_records_saved_newest_first_are_cycles_in_time_order(imported, loop):
    oldest_first = [
        record(title, "V1, I1, Spare", *sweep, [""] * 62, second=2 * cycle + half)
        for cycle, set_at in enumerate((0.9, 1.0, 1.2))
        for half, (title, sweep) in enumerate(zip(("Set", "Reset"), loop(set_at), strict=True))
    ]
    run = imported("\ufeff\r\n" + "".join(reversed(oldest_first)))
    assert list(run.streams) == ["Reset", "Set", "Reset_2", "Set_2", "Reset_3", "Set_3"]
    assert np.isnan(run.streams["Set"]["Spare"]).all() and run.device == "D1"
    result = labctl.analyse(run, "cycle-statistics")
    assert result["modes"] == {"bipolar": 3}
    assert result["set_voltage"]["each_cycle_V"] == [0.9, 1.0, 1.2]
    assert labctl.analyse(labctl.choose(run, record="1-2"), "switching")["set_voltage_V"] == 1.2


@pytest.mark.parametrize("parent_holds", ["nothing", "the reset", "both"])
def test_an_application_test_counts_each_sweep_once(imported, loop, parent_holds):
    setting, resetting = loop()
    held = {"nothing": (), "the reset": resetting, "both": np.hstack([setting, resetting])}
    text = record("SET-RESET", "V, I" if parent_holds != "nothing" else "", *held[parent_holds])
    text += record("Reset", "V1, I1", *resetting, entry="false")
    text += record("Set", "V1, I1", *setting, entry="false")
    run = imported(text)
    assert len(run.streams) == 3
    assert list(table_with(run, "voltage", "current")["voltage"]) == [*setting[0], *resetting[0]]


def test_stepped_voltage_and_compliance_come_from_the_settings(imported):
    settings = (
        "Channel.IName, Ig, Iout, Is",
        "Channel.VName, Vg, Vout, Vs",
        "Channel.Mode, V, V, COMMON",
        "Channel.Func, VAR2, VAR1, CONST",
        "Measurement.Primary.Compliance, 0.006",
        "Measurement.Secondary.Start, 1",
        "Measurement.Secondary.Step, 0.5",
    )
    drain = np.tile([0.0, 1, 2, 3], 2)
    current = drain * np.repeat([1e-3, 2e-3], 4)
    text = record("Out", "Vout, Is, Iout", drain, -current, current, settings=settings)
    run = imported(text.replace("DataName", "Dimension1, 4, 4\nDimension2, 2, 2\nDataName"))
    assert list(table_with(run, "current")["status"]) == [0] * 7 + [1]
    result = labctl.analyse(run, "output")
    assert result["gate_voltages_V"] == [1, 1.5]
    assert result["channel_conductance_S"] == pytest.approx([1e-3, 2e-3])
    assert run.streams["Out"].source.settings["Channel.Func"] == "VAR2, VAR1, CONST"


def test_an_application_test_has_a_compliance_for_each_polarity(imported):
    settings = ("Name, Vstop1, Compliance1, Vstop2, Compliance2", "Value, 2, 1E-4, -2, 0.01")
    run = imported(record("Double", "V1, I1", [1, 2, -2], [1e-6, 1e-4, 5e-3], settings=settings))
    assert list(table_with(run, "current")["status"]) == [0, 1, 0]


ROWS = "0, 1\n0.5, 2\n1, 3\n1.5, 4\n"
TAGGED = "".join(f"DataValue, {row}\n" for row in ROWS.splitlines())


@pytest.mark.parametrize(
    "text",
    [
        f"DataName, V1, I1 (mA)\n{TAGGED}",
        f"SetupTitle, T\nDataName, V1, I1\nDataUnit, V, mA\n{TAGGED}",
        f"SetupTitle, T\nDataName, V1, I1\nDataValue, V, mA\n{TAGGED}",
        f"T\nI/V Sweep\nChannel.VName, V1\nChannel.IName, I1\n4, 4\n1, 1\nV1, I1\nV, mA\n{ROWS}",
        f'Setup title,"T"\nTest date,1/2/2024\nDevice ID,\nCount,1\nV1,I1\nV,mA\n{ROWS}',
        "SetupTitle, T\nDimension1, 4, 4\nV1, V, 0, 0.5, 1, 1.5\nI1, mA, 1, 2, 3, 4\n",
        "SetupTitle, T\nDataName" + ", DataValue" * 4 + "\nV1, 0, .5, 1, 1.5\nI (mA), 1, 2, 3, 4\n",
    ],
)
def test_export_options(imported, text):
    table = table_with(imported(text), "voltage", "current")
    assert list(table["voltage"]) == [0, 0.5, 1, 1.5]
    assert table["current"] == pytest.approx([1e-3, 2e-3, 3e-3, 4e-3])


def test_a_cut_off_or_damaged_record_says_so(imported):
    text = f"SetupTitle, T\nDimension1, 9, 9\nDimension2, 1, 1\nDataName, V1, I1\n{TAGGED}"
    assert "gives 9 rows, but there are 4" in imported(text).log
    for row, line in (("0,", 5), ("1,", 7), ("1.5,", 8)):
        with pytest.raises(labctl.Refused, match=f"line {line} is among"):
            imported(text.replace(f"DataValue, {row}", f"Dat, {row}"))


def test_records_that_do_not_belong_together_are_not_joined_unasked(imported, loop):
    run = imported("".join(record("IV", "V, I", *loop()[0], device=each) for each in "AB"))
    with pytest.raises(labctl.Refused, match="several devices: A, B"):
        table_with(run, "voltage", "current")
    assert list(labctl.analyse(run, "switching")) == ["A", "B"]
    assert labctl.analyse(labctl.choose(run, record="B"), "switching")["set_voltage_V"] == 1
    run = imported(record("Sampling", "Time, I1", [0, 1, 3], [1e-6, 2e-6, 3e-6]) * 2)
    with pytest.raises(labctl.Refused, match="own clock: Sampling_2, Sampling"):
        table_with(run, "time", "current")


def terminals(compliance, executed="01/02/2024 10:00:00", kite=False):
    return [
        ["Test Name", "iv#1"],
        ["Last Executed", executed],
        ["KTEI Version" if kite else "Clarius+ Version", "V1"],
        [],
        ["Device Terminal", "Drain", "Gate"],
        ["Name", "DrainV", "GateV"],
        ["Forcing Function" if kite else "Operation Mode", "Voltage Sweep", "Voltage Step"],
        ["Start/Level" if kite else "Start/Bias", "0", "2"],
        ["Step", "1", "-0.5"],
        ["Compliance", str(compliance), "0.1"],
    ]


def test_a_kite_sheet_with_curves_side_by_side(workbook):
    names = ["Time", "Time", "DrainI(1)", "DrainV(1)", "DrainI(2)", "DrainV(2)", "GM", "VT"]
    rows = [[v, v, v * 1e-3, v, v * 2e-3, v, "#REF", None if v else 0.7] for v in range(4)]
    sheets = {"Data": [names, *rows], "Calc": [], "Settings": terminals(0.006, kite=True)}
    run = labctl.import_file(workbook(sheets))
    stream = run.streams["Data"]
    assert list(stream) == ["Time", "Time_2", *names[2:]] and run.bench == "KITE"
    assert list(stream["GM"]) == ["#REF"] * 4
    np.testing.assert_equal(stream["VT"], [0.7, np.nan, np.nan, np.nan])
    assert stream.flags.T.tolist() == [[0, 0, 0, 0], [0, 0, 0, 1]]
    result = labctl.analyse(run, "output")
    assert result["gate_voltages_V"] == [1.5, 2]
    assert result["channel_conductance_S"] == pytest.approx([2e-3, 1e-3])


@pytest.mark.parametrize("heading", [[], [["Cycle 1"]], [["Cycle 1"], ["=" * 30]]])
def test_each_clarius_run_has_its_own_settings(workbook, heading):
    def sheet(run):
        return [["DrainI", "DrainV"], [0, 0], [run * 1e-3, 1]]

    settings = []
    for run in (3, 2, 1):
        settings += [["=" * 30], [f"Run{run}"], ["=" * 30], *heading]
        settings += [*terminals(0.002, f"01/0{run}/2024 10:00:00"), [], ["Formulas"], [f"R={run}"]]
    sheets = {
        "Run3": sheet(3),
        "Calc": [],
        "Settings": settings,
        "best": sheet(2),
        "Run1": sheet(1),
    }
    run = labctl.import_file(workbook(sheets))
    assert list(run.streams) == ["Run3", "best", "Run1"]
    assert run.streams["best"].source.settings["Formulas"] == "R=2"
    table = table_with(run, "voltage", "current")
    assert list(table["current"][1::2]) == [1e-3, 2e-3, 3e-3]
    assert list(table["status"][1::2]) == [0, 1, 1]


def test_a_workbook_with_names_only_holds_no_data(workbook):
    run = labctl.import_file(workbook({"Run1": [["AI", "AV"]], "Settings": terminals(1)}))
    assert run.summary["data"] == "no data" and list(run.streams["Run1"]) == ["AI", "AV"]
    with pytest.raises(labctl.Refused, match="holds no data"):
        labctl.analyse(run, "switching")


def test_a_bad_cell_is_named_by_sheet_and_row(workbook):
    with pytest.raises(labctl.Refused, match="sheet IV, row 4: 'open'"):
        labctl.import_file(workbook({"IV": [[], ["V", "I"], [0, 1e-3], [1, "open"]]}))


def test_a_small_workbook_that_would_fill_the_memory_is_refused(workbook, monkeypatch):
    corners = '<row r="1"><c r="A1"><v>1</v></c></row><row><c r="XFD1048576"><v>1</v></c></row>'
    with pytest.raises(labctl.Refused, match="unpacks to over"):
        labctl.import_file(workbook({"far": corners}))
    monkeypatch.setattr("labctl.importers.formats.workbooks.LARGEST_INPUT", 10**5)
    with pytest.raises(labctl.Refused, match="unpacks to over"):
        labctl.import_file(workbook({"padded": " " * 10**5}))
