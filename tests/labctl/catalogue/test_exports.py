import zipfile
from pathlib import Path

import numpy as np
import pandas
import pytest
from python_calamine import CalamineWorkbook
from scipy.io import loadmat

import labctl
from labctl.storage.hdf5.create import Header
from labctl.storage.imported_runs import WholeStream, write_whole
from labctl.storage.labels import Labels

TEXTS = ['=HYPERLINK("x")', "007", "1-2", "<r><t>a&</r>", "@A1,-2\n+3", "µ 試料 # 5"]
SETS = [1.0, 1.2, 0.8]


def loop(set_voltage):
    """A cell of 100 kΩ that sets to 1 kΩ just after `set_voltage`, and resets at −1 V."""
    half = np.r_[0:30, 30:0:-1] / 20
    voltage = np.r_[half, -half]
    row = np.arange(len(voltage))
    is_on = (row >= round(20 * set_voltage)) & (row < 80)
    return voltage, voltage / np.where(is_on, 1e3, 1e5)


@pytest.fixture
def wafer(store):
    voltage, current = np.concatenate([loop(each) for each in SETS], axis=1)
    status = np.zeros(len(voltage), np.uint8)
    current[130], status[130] = np.nan, 4
    columns = {"voltage": voltage, "current": current, "status": status}
    columns["cycle"] = np.repeat(np.arange(3, dtype="u4"), 120)
    stream = WholeStream("iv", columns, {"voltage": "V", "current": "A", "status": "", "cycle": ""})
    header = Header(
        "iv",
        {},
        True,
        plots=(labctl.Plot("Current", "iv", "voltage", ("current",), split="cycle"),),
        labels=Labels("W3", "A1", area="25 um2"),
    )
    write_whole(Path("wafer/day 1/a.h5"), header, [stream], {"set_voltage_V": 1.0}, [])
    store("wafer/b.h5", procedure="noise", device="B1")
    return voltage, current


def sheets_in(path):
    book = CalamineWorkbook.from_path(str(path))
    return {
        name: book.get_sheet_by_name(name, load_merged_cells=False).to_python()
        for name in book.sheet_names
    }


def by_heading(rows):
    return {heading: cells for heading, *cells in zip(*rows, strict=True)}


def test_a_workbook_has_a_summary_each_cycles_values_and_a_pair_for_each_cycle(wafer, cli):
    assert "w.xlsx (SIMULATED data)" in cli("export", "wafer", "--out", "w.xlsx").out
    sheets = sheets_in("w.xlsx")
    summary, cycles = by_heading(sheets["summary"]), by_heading(sheets["cycles"])
    assert summary["set_voltage_V"] == [1.0, ""]
    assert list(sheets) == ["summary", "cycles", *summary["readings"]]
    assert cycles["cycle"] == [0, 1, 2]
    assert cycles["set_voltage_V"] == pytest.approx(SETS)
    assert cycles["on_resistance_ohm"] == pytest.approx([1e3] * 3)
    assert cycles["off_resistance_ohm"] == pytest.approx([1e5] * 3)
    names, units, comments, *rows = sheets["1 A1 iv"]
    assert (names, units) == (["voltage", "current"] * 3, ["V", "A"] * 3)
    assert comments[3] == "cycle 1, SIMULATED"
    numbers = np.array([[np.nan if cell == "" else cell for cell in row] for row in rows])
    assert numbers[:, 0::2].T.ravel() == pytest.approx(wafer[0])
    assert numbers[:, 1::2].T.ravel() == pytest.approx(wafer[1], nan_ok=True)
    assert "already exists" in cli("export", "wafer", "--out", "w.xlsx").err


def test_the_area_gives_the_current_density(wafer):
    peak = 1.5 / 1e3 / 25e-8  # A/cm²
    labctl.export("wafer", "device=A1", out="j.xlsx", density=True)
    rows = sheets_in("j.xlsx")["1 A1 iv"]
    assert (rows[1][1], rows[3 + 30][1]) == ("A/cm2", pytest.approx(peak))
    labctl.export("wafer", out="plain", plain=True)
    assert pandas.read_csv("plain/a-iv.csv")["current_density (A/cm2)"].max() == pytest.approx(peak)


def test_results_are_found_by_density(store):
    results = {"read_current_A": 1e-6, "on_resistance_ohm": 1e3}
    store("w/a.h5", results, area="25 um2"), store("w/b.h5", results)
    runs = labctl.find("w")
    assert runs.variable("read_current_density").values == [pytest.approx(4.0), None]
    assert runs.variable("on_resistance_area").values == [pytest.approx(25e-5), None]
    for bound in ("3.9", "3.9 A/cm2", "3900 mA/cm²", "0.0039kA/cm2"):
        assert len(labctl.find("w", f"read_current_density>{bound}")) == 1
    assert not labctl.find("w", "read_current_density_A_per_cm2>4.1")


def test_plain_csv_opens_with_no_options_and_stays_simulated(wafer):
    labctl.export("wafer", out="plain", plain=True)
    readings = pandas.read_csv("plain/a-iv.csv")
    assert readings["current (A)"].to_numpy() == pytest.approx(wafer[1], nan_ok=True)
    assert list(pandas.read_csv("plain/summary.csv")["readings"]) == ["a-iv.csv", "b-iv.csv"]
    assert list(pandas.read_csv("plain/cycles.csv")["set_voltage_V"]) == pytest.approx(SETS)
    assert labctl.import_file("plain/a-iv.csv", out="again.h5").simulated


@pytest.mark.parametrize("name", ["w.xlsx", "w.mat", "cycles.csv", "widened.csv", "sheet.csv"])
def test_simulated_data_stay_simulated_through_every_export(wafer, name):
    labctl.export("wafer/day 1", out=".", plain=True)
    pandas.read_csv("a-iv.csv").assign(power=0.5).to_csv("widened.csv", index=False)
    for out in ("w.xlsx", "w.mat"):
        labctl.export("wafer/day 1", out=out)
    *_, readings = sheets_in("w.xlsx").values()
    pandas.DataFrame(readings).to_csv("sheet.csv", header=False, index=False)
    assert labctl.import_file(name, out="again.h5").simulated


@pytest.mark.parametrize("values", [(0, 0), (0.5, 1)])
def test_a_column_named_simulated_need_not_say_that_the_data_are(values):
    pandas.DataFrame({"V": [0, 1], "simulated": values}).to_csv("t.csv", index=False)
    assert not labctl.import_file("t.csv", out="t.h5").simulated


def test_an_import_without_cycle_numbers_is_cut_into_pairs(wafer):
    np.savetxt("t.csv", np.nan_to_num(wafer).T, delimiter=",", header="V (V),I (A)", comments="")
    (path,) = labctl.export(labctl.import_file("t.csv", out="t.h5"), to="xlsx").files
    sheets = sheets_in(path)
    assert sheets["1 sweeps"][2][::2] == [f"cycle {n}, measured" for n in range(3)]
    assert by_heading(sheets["cycles"])["cycle"] == [0, 1, 2]


def test_a_mat_file_holds_doubles_in_structs(wafer, cli):
    (path,) = cli("export", "wafer", "--to", "mat", "--out", "m", "--json").json["files"]
    found = loadmat(path, simplify_cells=True)
    first = found["runs"][0]
    assert first["streams"]["iv"]["current"] == pytest.approx(wafer[1], nan_ok=True)
    assert first["streams"]["iv"]["cycle"].dtype == float
    assert (first["units"]["iv"]["current"], first["simulated"]) == ("A", 1)
    assert found["cycles"]["set_voltage_V"] == pytest.approx(SETS)
    assert list(found["summary"]["device"]) == ["A1", "B1"]


def test_users_text_stays_text(store):
    for number, text in enumerate(TEXTS):
        store(f"w/{number}.h5", device=text, notes=text, größe="a", größé="b")
    labctl.export("w", out="w.xlsx")
    assert sorted(by_heading(sheets_in("w.xlsx")["summary"])["device"]) == sorted(TEXTS)
    with zipfile.ZipFile("w.xlsx") as book:
        assert not any(b"<f>" in book.read(name) for name in book.namelist())
    labctl.export("w", out="w.mat")
    summary = loadmat("w.mat", simplify_cells=True)["summary"]
    assert sorted(summary["notes"]) == sorted(TEXTS)
    assert (summary["gr_e"][0], summary["gr"][0]) == ("a", "b")
    labctl.export("w", out="plain", readings=False)
    assert not any(text[0] in "=+-@" for text in pandas.read_csv("plain/summary.csv")["notes"])


def test_what_excel_cannot_hold_goes_on_in_further_sheets_or_is_refused(wafer, monkeypatch):
    monkeypatch.setattr("labctl.storage.workbooks.MOST_ROWS", 100)
    monkeypatch.setattr("labctl.storage.workbooks.MOST_COLUMNS", 4)
    labctl.export("wafer", "device=A1", out="w.xlsx")
    pieces = [rows for name, rows in sheets_in("w.xlsx").items() if name.startswith("1 A1")]
    assert [(len(rows) - 3, len(rows[0])) for rows in pieces] == [
        (100, 4),
        (20, 4),
        (100, 2),
        (20, 2),
    ]
    monkeypatch.setattr("labctl.exporting.exports._MOST_CELLS", 500)
    with pytest.raises(labctl.Refused, match="--no-readings"):
        labctl.export("wafer", out="big.xlsx")
    assert labctl.export("wafer", out="big.xlsx", readings=False).files


def test_a_folder_keeps_the_commented_layout_and_names_what_it_left_out(wafer, cli):
    Path("wafer/cut.h5").write_bytes(Path("wafer/b.h5").read_bytes()[:3000])
    outcome = cli("export", "wafer", "--out", "tables")
    assert "Left out cut.h5" in outcome.err
    assert len(pandas.read_csv("tables/a-iv.csv", comment="#")) == 360
