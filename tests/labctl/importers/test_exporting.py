import csv
from pathlib import Path

import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

import labctl
from labctl.storage.formulas import as_text, as_written
from labctl.storage.hdf5.create import Header
from labctl.storage.labels import Labels
from labctl.storage.recorder import Recorder
from procedures.framework.streams import Column

HOSTILE = '=HYPERLINK("x");+1,\n@SUM(1)\\n\t-2'


@pytest.fixture
def stored():
    columns = {
        "time": Column("s"),
        "count": Column(dtype="i8"),
        "good": Column(dtype="?"),
        "weights": Column("S", "f4", (2, 3)),
    }
    header = Header("own", {"a": columns, "empty": columns}, True, labels=Labels(notes=HOSTILE))
    recorder = Recorder(Path("own.h5"), header)
    weights = np.random.default_rng(0).normal(size=(4, 2, 3))
    time = [0.1 + 0.2, np.nan, -np.inf, 5e-324]
    recorder.record("a", time=time, count=2**62 + 1, good=[1, 0, 1, 1], weights=weights)
    recorder.close()
    return labctl.load("own.h5")


def assert_same_streams(run, other):
    assert run.streams.keys() == other.streams.keys()
    for name, stream in run.streams.items():
        assert other.streams[name].units == stream.units
        np.testing.assert_equal(other.streams[name].flags, stream.flags)
        for column, values in stream.items():
            np.testing.assert_array_equal(other.streams[name][column], values, strict=True)


def test_an_export_imports_back_bit_for_bit(stored, monkeypatch):
    monkeypatch.setattr("labctl.exporting.stream_files._CELLS_AT_ONCE", 30)
    labctl.export_csv(stored, "out")
    back = labctl.import_file("out")
    assert_same_streams(stored, back)
    assert back.simulated and back.notes == HOSTILE


def test_pandas_reads_the_export_as_the_same_table(stored):
    path = labctl.export_csv(stored, "out")[0]
    assert "SIMULATED" in path.read_text(encoding="utf-8").splitlines()[0]
    read = pandas.read_csv(path, comment="#")
    table = stored.streams["a"].to_pandas()
    assert list(read)[:4] == ["time (s)", "count", "good", "weights[0][0] (S)"]
    np.testing.assert_array_equal(read["time (s)"], table["time"])
    np.testing.assert_array_equal(table["weights[1][2]"], stored.streams["a"]["weights"][:, 1, 2])
    assert table.attrs["units"]["weights[1][2]"] == "S"


def test_a_measurement_gives_the_same_results_from_its_export(cli, measure):
    run = measure("iv", "sim:b1500:resistor", stop="1 V", points=11, compliance="70 uA")
    for _ in range(2):
        assert "SIMULATED" in cli("export", run.path, "--to", "csv", "--out", "out").out
    first, second = sorted(Path("out").iterdir())
    assert first.read_bytes() == second.read_bytes()
    back = labctl.import_file(first)
    assert labctl.analyse(back, "resistance") == labctl.analyse(run, "resistance")
    assert back.plots == run.plots


def test_an_edited_export_is_still_simulated(measure):
    run = measure("iv", "sim:b1500:resistor", stop="1 V", points=3)
    (path,) = labctl.export_csv(run, "out")
    path.write_bytes(path.read_bytes().replace(b"current (A)", b"I (mA)"))
    back = labctl.import_file(path)
    assert back.simulated
    assert labctl.analyse(back, "resistance")["resistance_ohm"] == pytest.approx(1e7, 0.01)
    path.write_text("Wafer 3\n" + path.read_text("utf-8-sig"), "utf-8")
    assert labctl.import_file(path).simulated


def test_text_from_a_file_cannot_become_a_formula(imported):
    text = "=cmd,@x\nV,I (mA),=1+1\n1,0.5,=2+2\n2,1,a;-3\n3,1,+4\n"
    run = imported(text, name="=evil.csv", compliance="1 mA", sample=HOSTILE)
    (path,) = labctl.export_csv(run, "out")
    assert path == Path("out/_evil-data.csv")
    for mark in ",;\t":
        with path.open(encoding="utf-8-sig", newline="") as file:
            cells = [cell.strip() for row in csv.reader(file, delimiter=mark) for cell in row]
        assert not [cell for cell in cells if cell.startswith(("=", "+", "-", "@"))]
    back = labctl.import_file(path)
    assert_same_streams(run, back)
    assert not back.simulated and back.sample == HOSTILE
    assert back.streams["data"].source == run.streams["data"].source


@given(st.text("=+-@',;\" \t\na"))
def test_the_guard_against_formulas_can_be_undone(text):
    assert as_written(as_text(text)) == text
    assert not as_text(text).lstrip().startswith(("=", "+", "-", "@"))
